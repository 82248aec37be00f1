"""A scene: a polygon workspace with holes, a polygon robot and a goal pose."""

import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import shapely
import yaml
from numpy.typing import ArrayLike
from shapely import Polygon

from handrail.envs.checks import field_errors, finite_numbers
from handrail.envs.dynamics import Dynamics
from handrail.envs.geometry import World, are_safe
from handrail.envs.world import build_world, ring_points

LARGEST_FILE = 20_000_000  # bytes


@dataclass(frozen=True)
class Scene:
    """Where the robot moves, its shape, and where it should go. Metres and radians.

    A pose (x, y, θ) turns `robot` by θ about its origin and moves that origin to (x, y). The goal is
    reached within `tolerance`, a distance and an angle. Episodes begin at `start`, at rest, or without
    one at random. `dynamics` holds the robot's limits.
    """

    workspace: Polygon
    robot: Polygon
    goal: tuple[float, float, float]
    tolerance: tuple[float, float] = (0.15, 0.2)
    start: tuple[float, float, float] | None = None
    dynamics: Dynamics = field(default_factory=Dynamics)

    def __post_init__(self) -> None:
        for name in ("workspace", "robot"):
            polygon = getattr(self, name)
            if not isinstance(polygon, Polygon) or polygon.is_empty:
                raise ValueError(f"the {name} must be one shapely Polygon, not {polygon!r}")
            if not polygon.is_valid:
                raise ValueError(f"the {name} is not a valid polygon: {shapely.is_valid_reason(polygon)}")
        if self.robot.interiors:
            raise ValueError("the robot must have no holes")
        object.__setattr__(self, "goal", tuple(finite_numbers("the goal", self.goal, 3).tolist()))
        object.__setattr__(self, "tolerance", tuple(finite_numbers("tolerance", self.tolerance, 2).tolist()))
        if min(self.tolerance) <= 0:
            raise ValueError(f"tolerance must be positive, not {self.tolerance}")
        self.require_safe("the goal", self.goal)
        if self.start is not None:
            object.__setattr__(self, "start", tuple(finite_numbers("the start", self.start, 3).tolist()))
            self.require_safe("the start", self.start)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """(left, bottom, right, top) of a box that holds the position of every safe pose."""
        slack = self.robot.distance(shapely.Point(0, 0))
        left, bottom, right, top = self.workspace.bounds
        return left - slack, bottom - slack, right + slack, top + slack

    def world(self, travel: float = 0.0) -> World:
        """The scene as arrays, for steps that move the robot's origin by at most `travel`."""
        return _world(self.workspace, self.robot, travel)

    def footprint(self, pose: ArrayLike) -> Polygon:
        """The robot at a pose."""
        x, y, heading = np.asarray(pose, dtype=float)[:3]
        cos, sin = np.cos(heading), np.sin(heading)
        return shapely.transform(self.robot, lambda points: points @ [[cos, sin], [-sin, cos]] + (x, y))

    def is_safe(self, poses: ArrayLike) -> np.ndarray:
        """For poses (n, 3), whether the footprint is inside the workspace. Touching a wall is safe."""
        poses = np.array(poses, dtype=float, order="C")
        if poses.ndim != 2 or poses.shape[1] != 3 or not np.isfinite(poses).all():
            raise ValueError(f"poses must be finite and have shape (n, 3); got shape {poses.shape}")
        return are_safe(self.world(), poses)

    def require_safe(self, name: str, poses: ArrayLike) -> None:
        """Raise a `ValueError` that names the first of these poses that is not safe."""
        poses = np.atleast_2d(np.asarray(poses, dtype=float))
        for pose in poses[~self.is_safe(poses)][:1]:
            area = self.footprint(pose).difference(self.workspace).area
            raise ValueError(
                f"{name} {tuple(pose.tolist())} puts the robot in a wall: "
                f"{area:.3g} m² of it is outside the workspace"
            )

    def to_dict(self) -> dict[str, Any]:
        """The scene as a scene file holds it."""
        outline, *obstacles = (ring_points(ring).tolist() for ring in shapely.get_rings(self.workspace))
        return {
            "version": 1,
            "workspace": {"outline": outline, "obstacles": obstacles},
            "robot": ring_points(self.robot.exterior).tolist(),
            "goal": list(self.goal),
            "tolerance": list(self.tolerance),
            "start": self.start and list(self.start),
            "dynamics": self.dynamics.to_dict(),
        }

    @classmethod
    def from_dict(cls, data: Any) -> "Scene":
        try:
            fields = _SceneFile.model_validate(data)
        except pydantic.ValidationError as error:
            raise ValueError(field_errors(error)) from None
        workspace = Polygon(fields.workspace.outline, fields.workspace.obstacles)
        return cls(
            workspace,
            Polygon(fields.robot),
            fields.goal,
            fields.tolerance,
            fields.start,
            Dynamics.from_dict(fields.dynamics),
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Scene":
        """Read a scene from a YAML or JSON file."""
        path = Path(path)
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"{path}: a scene file may hold at most {LARGEST_FILE:,} bytes")
        try:
            parse = json.loads if path.suffix.lower() == ".json" else yaml.safe_load
            return cls.from_dict(parse(path.read_bytes()))
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


_world = lru_cache(maxsize=16)(build_world)
_Ring = Annotated[list[tuple[pydantic.FiniteFloat, pydantic.FiniteFloat]], pydantic.Field(min_length=3)]


class _WorkspaceField(pydantic.BaseModel, extra="forbid", defer_build=True):
    outline: _Ring
    obstacles: list[_Ring] = []


class _SceneFile(pydantic.BaseModel, extra="forbid", defer_build=True):
    version: Literal[1] = 1
    workspace: _WorkspaceField
    robot: _Ring
    goal: tuple[float, float, float]
    tolerance: tuple[float, float] = Scene.tolerance
    start: tuple[float, float, float] | None = None
    dynamics: str | dict[str, Any] = "holonomic"


@lru_cache(maxsize=1)
def h_scene() -> Scene:
    """The H-shaped workspace of Failing with Grace. The paper gives no dimensions; these are ours."""
    lower = [(0, 0), (1.5, 0), (1.5, 1.5), (3.5, 1.5), (3.5, 0), (5, 0)]
    upper = [(5, 4), (3.5, 4), (3.5, 2.5), (1.5, 2.5), (1.5, 4), (0, 4)]
    return Scene(Polygon(lower + upper), shapely.box(-0.6, -0.2, 0.6, 0.2), (4.25, 3.2, np.pi / 2))


def as_scene(scene: "Scene | str | PathLike[str] | None") -> Scene:
    """A scene as given, read from its file, or the H for `None`."""
    if scene is None:
        return h_scene()
    return scene if isinstance(scene, Scene) else Scene.load(scene)
