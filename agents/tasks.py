"""What a policy is trained for: one of our envs, with its options."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from handrail.envs import Dynamics, Scene
from handrail.envs.cost_to_go import cost_to_go, costs_at
from handrail.envs.scene import as_scene
from handrail.envs.simulator import as_dynamics, random_starts

WORKSPACE, CAR, INTERSECTION = "handrail/Workspace-v0", "handrail/Car-v0", "handrail/Intersection-v0"
COLLISION_PENALTY = 5.0  # in every return that is reported, whatever a method trained with
_ENVS = {"workspace": WORKSPACE, "hworkspace": WORKSPACE, "car": CAR, "intersection": INTERSECTION}
_NOT_OPTIONS = ("collision_penalty", "scene", "dynamics", "num_envs", "max_episode_steps", "autoreset_mode",
                "render_mode", "vectorization_mode", "vector_kwargs", "wrappers", "id")  # fmt: skip


@dataclass(frozen=True, init=False)
class Task:
    """An env by its id or short name (`workspace`, `car`, `intersection`), and its keyword `options`.

    Only a workspace has a `scene`, by default the H, and `dynamics`, by default the scene's. The options
    `disturbance` and `drift` become part of those dynamics. `HWorkspace-v0` is `Workspace-v0`.
    """

    env: str
    scene: Scene | None
    dynamics: Dynamics | None
    options: dict[str, Any] = field(hash=False)

    def __init__(
        self,
        env: str = WORKSPACE,
        scene: Scene | str | PathLike[str] | None = None,
        dynamics: Dynamics | str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        name = str(env).removeprefix("handrail/").removesuffix("-v0").lower()
        if name not in _ENVS:
            raise ValueError(f"unknown env {env!r}; use workspace, car or intersection, or the id of one")
        env, options = _ENVS[name], _plain(options or {})
        if env == WORKSPACE:
            scene = as_scene(scene)
            dynamics = as_dynamics(
                scene, dynamics, options.pop("disturbance", None), options.pop("drift", None)
            )
        elif scene is not None or dynamics is not None:
            raise ValueError(f"{env} takes no scene or dynamics; only a workspace does")
        vars(self).update(env=env, scene=scene, dynamics=dynamics, options=options)
        if options:
            self.make_vec(1)  # the env checks its own options

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.env} with {options}" if options else self.env

    @property
    def discrete(self) -> bool:
        return self.env == INTERSECTION or bool(self.options.get("discrete"))

    @property
    def certifiable(self) -> bool:
        """Whether it is a workspace with continuous actions, which the dynamics describe in full."""
        return self.env == WORKSPACE and not self.options

    def require_certifiable(self, purpose: str) -> tuple[Scene, Dynamics]:
        """The scene and the dynamics, or a `ValueError` that says what `purpose` needs."""
        if not (self.certifiable and self.scene and self.dynamics):
            raise ValueError(f"{purpose} needs a workspace with continuous actions and no gain, not {self}")
        return self.scene, self.dynamics

    def with_discrete_actions(self) -> "Task":
        return self if self.discrete else replace(self, options={**self.options, "discrete": True})

    def keywords(self) -> dict[str, Any]:
        """What `gym.make` and `gym.make_vec` take beside the id."""
        keywords = {**self.options, "collision_penalty": COLLISION_PENALTY}
        if self.scene and self.dynamics:
            limit = episode_limit(self.scene, self.dynamics)
            keywords |= {"scene": self.scene, "dynamics": self.dynamics, "max_episode_steps": limit}
        return keywords

    def make_vec(self, count: int, **changes: Any) -> VectorEnv:
        """`count` copies of the env, with no shield."""
        return gym.make_vec(self.env, count, **self.keywords() | changes)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. Custom dynamics lose their functions."""
        scene, dynamics = self.scene and self.scene.to_dict(), self.dynamics and self.dynamics.to_dict()
        return {"env": self.env, "scene": scene, "dynamics": dynamics, "options": _plain(self.options)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Task":
        scene, dynamics = data.get("scene"), data.get("dynamics")
        parts = scene and Scene.from_dict(scene), dynamics and Dynamics.from_dict(dynamics)
        return cls(data["env"], *parts, data.get("options"))


def episode_limit(scene: Scene, dynamics: Dynamics) -> int:
    """300 steps, or on a large map twice what the longest shortest path takes."""
    cost = cost_to_go(scene, dynamics.steering)
    longest = np.quantile(costs_at(cost, random_starts(scene, 1000, 0, reachable=True)), 0.99)
    return max(300, int(2 * longest / min(dynamics.limits)))


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """A copy as JSON would give it back, so that a task equals its record."""
    for name in options.keys() & _NOT_OPTIONS:
        hint = "; it is a setting of the method" if name == "collision_penalty" else ""
        raise ValueError(f"{name} is not an option of a task{hint}")
    try:
        plain = json.loads(json.dumps(dict(options), sort_keys=True, default=np.ndarray.tolist))
    except TypeError:
        raise ValueError(f"a task's options must be numbers, text or lists, not {options}") from None
    if plain.get("discrete") in (False,):
        del plain["discrete"]
    return plain
