"""A binary tree of cells over the states of a scene, and Algorithms 2 and 3 of Failing with Grace."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handrail.agents.reach.boxes import root_cell
from handrail.agents.reach.footprints import obstacles_of, violation_bounds, wholly_unsafe
from handrail.envs.scene import Scene

DEEPEST = 25  # 33 million cells of the least size


@dataclass(frozen=True)
class CellTree:
    """Cells are integers: 1 is the box `low` to `high`, and 2c and 2c + 1 are the halves of cell c.

    A cell at depth d is halved along `axes[d]`. Cells at depth `len(axes)` are the least, ε_w wide.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    axes: tuple[int, ...]

    @classmethod
    def over(
        cls,
        scene: Scene,
        min_width: float,
        min_angle: float,
        q_limits: tuple[float, ...] = (),
        q_splits: int = 0,
    ) -> "CellTree":
        """The tree whose least cells are at most `min_width` metres by `min_angle` radians.

        Once a cell's poses are that narrow, it can be halved `q_splits` times along each q.
        """
        (low,), (high,) = root_cell(scene, q_limits)
        if not (min_width > 0 and min_angle > 0):
            raise ValueError(f"min_width and min_angle must be positive, not {min_width} and {min_angle}")
        excess, axes = (high - low)[:3] / (min_width, min_width, min_angle), []
        while excess.max() > 1:
            axes.append(int(excess.argmax()))
            excess[axes[-1]] /= 2
            if len(axes) > DEEPEST:
                raise ValueError(
                    f"this scene holds over 2^{DEEPEST} cells so small; raise min_width or min_angle"
                )
        if not 0 <= q_splits * len(q_limits) <= DEEPEST:
            raise ValueError(f"q_splits must be from 0 to {DEEPEST // len(q_limits)}, not {q_splits}")
        return cls(tuple(low.tolist()), tuple(high.tolist()), (*axes, *list(range(3, len(low))) * q_splits))

    @property
    def poses(self) -> "CellTree":
        """The tree without q. Its cells have the same numbers."""
        return CellTree(self.low[:3], self.high[:3], tuple(axis for axis in self.axes if axis < 3))

    @property
    def shape(self) -> tuple[int, ...]:
        """How many of the least cells lie along each axis."""
        return tuple(2 ** self.axes.count(axis) for axis in range(len(self.low)))

    def can_halve(self, cells: np.ndarray) -> np.ndarray:
        return cells < 2 ** len(self.axes)

    def spans(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's first and past-the-last index (n, d) in the grid of the least cells."""
        depths = np.frexp(cells)[1] - 1
        first, size = (
            np.zeros((len(self.low), len(cells)), np.int64),
            np.tile(self.shape, (len(cells), 1)).T.copy(),
        )
        for depth, axis in enumerate(self.axes):
            deeper = depths > depth
            size[axis] >>= deeper
            first[axis] += size[axis] * (deeper & (cells >> np.maximum(depths - depth - 1, 0)))
        return first.T.copy(), (first + size).T.copy()

    def boxes(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's corners (n, d). Neighbours share their faces exactly."""
        first, last = (index / self.shape for index in self.spans(cells))
        return self.low * (1 - first) + self.high * first, self.low * (1 - last) + self.high * last


@dataclass(frozen=True)
class Cover:
    """Cells that hold every safe pose. `safe` ones hold no other pose; `mixed` ones may."""

    tree: CellTree
    safe: np.ndarray
    mixed: np.ndarray

    @property
    def cells(self) -> np.ndarray:
        return np.concatenate([self.safe, self.mixed])


def halves(cells: np.ndarray) -> np.ndarray:
    return np.concatenate([2 * cells, 2 * cells + 1])


def cover_safe_set(scene: Scene, tree: CellTree) -> Cover:
    """Algorithm 2: keep safe cells, drop unsafe ones, and halve the rest down to the least poses."""
    world, obstacles, tree = scene.world(), obstacles_of(scene), tree.poses
    safe, mixed, frontier = [], [], np.array([1])
    while len(frontier):
        low, high = tree.boxes(frontier)
        is_safe = violation_bounds(world, obstacles, low, high)[1] == 0
        undecided = frontier[~is_safe & ~wholly_unsafe(world, obstacles, low, high)]
        safe.append(frontier[is_safe])
        mixed.append(undecided[~tree.can_halve(undecided)])
        frontier = halves(undecided[tree.can_halve(undecided)])
    return Cover(tree, np.concatenate(safe), np.concatenate(mixed))


def refine(
    tree: CellTree, cells: np.ndarray, violates: Callable[[np.ndarray], np.ndarray], most: float = math.inf
) -> np.ndarray:
    """Algorithm 3: halve violating cells, then merge siblings whose parent does not violate.

    The result covers exactly what `cells` did. Only cells of the least size still violate, unless
    halving the others would make more than `most`.
    """
    passed, violating, frontier, count = [], [], cells, len(cells)
    while len(frontier):
        fails = violates(frontier)
        passed.append(frontier[~fails])
        split = fails & tree.can_halve(frontier)
        split &= count + np.cumsum(split) <= most
        violating.append(frontier[fails & ~split])
        frontier, count = halves(frontier[split]), count + split.sum()

    passing, fresh = np.concatenate(passed), passed[0]  # a cell that was just halved is known to violate
    while len(fresh):
        parents = np.unique(fresh[np.isin(fresh ^ 1, passing)] >> 1)
        fresh = parents[~violates(parents)]
        passing = np.concatenate([passing[~np.isin(passing >> 1, fresh)], fresh])
    return np.concatenate([passing, *violating])
