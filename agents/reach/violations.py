"""Algorithm 4 of Failing with Grace, and the bound on one-step violations that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike

import numpy as np
import shapely
from pydantic import ConfigDict

from handrail.agents.policy import Policy
from handrail.agents.reach.cells import CellTree
from handrail.agents.reach.footprints import obstacles_of, violation_bounds, wholly_unsafe
from handrail.agents.reach.reach_sets import reach_sets
from handrail.envs.files import atomic


@dataclass(frozen=True)
class Region:
    """A polygon of robot positions where violations count `weight` times, beyond their own `tolerance`.

    `outline` is a list of points or a shapely polygon. `tolerance` is in m²; None keeps the general one.
    A cell takes the greatest weight and the least tolerance of the regions that it meets.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")  # when it is read from a setting

    outline: Sequence[tuple[float, float]]
    weight: float = 1.0
    tolerance: float | None = None

    def __post_init__(self) -> None:
        polygon = shapely.Polygon(self.outline)
        if polygon.is_empty or not polygon.is_valid or polygon.interiors:
            raise ValueError(f"a region's outline must be a simple polygon, not {polygon.wkt}")
        if not (0 <= self.weight < math.inf and (self.tolerance or 0) >= 0):
            raise ValueError(
                f"a region's weight and tolerance must be 0 or more: {self.weight}, {self.tolerance}"
            )
        object.__setattr__(self, "outline", tuple(polygon.exterior.coords[:-1]))

    def meets(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        polygon = shapely.Polygon(self.outline)
        shapely.prepare(polygon)
        return shapely.intersects(polygon, shapely.box(low[:, 0], low[:, 1], high[:, 0], high[:, 1]))


def cell_weights(regions: Sequence[Region], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    weights = np.full(len(low), np.nan)
    for region in regions:
        weights = np.where(region.meets(low, high), np.fmax(weights, region.weight), weights)
    return np.nan_to_num(weights, nan=1.0)


def cell_tolerances(
    regions: Sequence[Region], general: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    tolerances = np.full(len(low), np.nan)
    for region in regions:
        if region.tolerance is not None:
            tolerances = np.where(region.meets(low, high), np.fmin(tolerances, region.tolerance), tolerances)
    return np.where(np.isnan(tolerances), general, tolerances)


@dataclass(frozen=True)
class ViolationBound:
    """Proved for each cell: from any of its poses, one step ends within its reach set, with at most `area`
    of the robot (m²) outside the workspace and no point farther from it than `depth` (m)."""

    low: np.ndarray  # (n, 3), as are the next three
    high: np.ndarray
    reach_low: np.ndarray
    reach_high: np.ndarray
    area: np.ndarray  # (n,), as are the next two
    depth: np.ndarray
    tolerance: np.ndarray

    @property
    def violating(self) -> np.ndarray:
        """The penalty test."""
        return self.area > self.tolerance

    def summary(self) -> dict[str, float]:
        """`violating_volume` is that of the violating cells, in m² with a full turn counted as 1."""
        volumes = (self.high - self.low).prod(axis=1) / (2 * math.pi)
        return {
            "cells": len(volumes),
            "violating_cells": int(self.violating.sum()),
            "violating_volume": float(volumes[self.violating].sum()),
            "max_area": float(self.area.max()),
            "max_depth": float(self.depth.max()),
        }

    def save(self, path: str | PathLike[str]) -> None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, version=1, **vars(self))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "ViolationBound":
        names = [field.name for field in fields(cls)]
        with np.load(path) as stored:
            if set(stored) != {"version", *names} or stored["version"] != 1:
                raise ValueError(f"{path}: not a violation bound of version 1")
            return cls(*(stored[name] for name in names))


@dataclass(frozen=True)
class PenaltyTest:
    """A cell violates if its reach set's footprint has more than the tolerance ε_Vp outside the workspace."""

    policy: Policy
    tree: CellTree
    tolerance: float
    regions: Sequence[Region] = ()
    method: str = "affine"

    def bound(self, cells: np.ndarray) -> ViolationBound:
        scene, (low, high) = self.policy.scene, self.tree.boxes(cells)
        reach = reach_sets(self.policy, low, high, self.method)
        area, depth = violation_bounds(scene.world(), obstacles_of(scene), *reach)
        return ViolationBound(
            low, high, *reach, area, depth, cell_tolerances(self.regions, self.tolerance, low, high)
        )

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return self.bound(cells).violating

    def tight_bound(self, cells: np.ndarray, rounds: int = 24, boxes_per_round: int = 4000) -> ViolationBound:
        """The bound for the safe poses alone. A cell on a wall holds unsafe ones too, which `bound` counts.

        Each round halves the worst boxes and drops the halves that are wholly unsafe.
        """
        whole, scene = self.bound(cells), self.policy.scene
        owner, low, high, area, depth = np.arange(len(cells)), whole.low, whole.high, whole.area, whole.depth
        metres = np.array([1, 1, scene.world().radius])
        for _ in range(rounds):
            worst = np.zeros(len(owner), bool)
            worst[np.argsort(-depth)[:boxes_per_round]] = worst[np.argsort(-area)[:boxes_per_round]] = True
            worst &= depth > 0
            parent, half_low, half_high = (
                np.tile(np.flatnonzero(worst), 2),
                *_halved(low[worst], high[worst], metres),
            )
            kept = ~wholly_unsafe(scene.world(), obstacles_of(scene), half_low, half_high)
            parent, half_low, half_high = parent[kept], half_low[kept], half_high[kept]
            reach = reach_sets(self.policy, half_low, half_high)
            half_area, half_depth = violation_bounds(scene.world(), obstacles_of(scene), *reach)
            new = (
                owner[parent],
                half_low,
                half_high,
                np.minimum(half_area, area[parent]),
                np.minimum(half_depth, depth[parent]),
            )
            old = owner, low, high, area, depth
            owner, low, high, area, depth = (
                np.concatenate([a[~worst], b]) for a, b in zip(old, new, strict=True)
            )
        cell_area, cell_depth = np.zeros(len(cells)), np.zeros(len(cells))
        np.maximum.at(cell_area, owner, area)
        np.maximum.at(cell_depth, owner, depth)
        return replace(whole, area=cell_area, depth=cell_depth)


def _halved(low: np.ndarray, high: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower halves of the boxes and then the upper ones, each cut across its widest side."""
    widest = np.arange(low.shape[1]) == ((high - low) * scale).argmax(axis=1)[:, None]
    middle = (low + high) / 2
    return np.concatenate([low, np.where(widest, middle, low)]), np.concatenate(
        [np.where(widest, middle, high), high]
    )
