"""The actions of handrail's envs: their space, and how they are checked on the way in."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from handrail.envs.runtime.compiled import entry, kernel

FLOAT32 = np.dtype(np.float32)  # numpy takes a dtype sooner than a type
_INTEGERS = int, np.int64


class Actions:
    """Points of [−1, 1]ᵐ or, if `discrete`, indices into `points`.

    Those are all combinations of each component's rising `levels`, the last component changing fastest.
    """

    def __init__(self, levels: ArrayLike, discrete: bool, meaning: str = "") -> None:
        self.levels, self.discrete = np.array(levels, FLOAT32), discrete
        self.size, self.points = len(self.levels), np.array(list(itertools.product(*self.levels)))
        self._meaning = meaning or f"an integer from 0 to {len(self.points) - 1}"
        self._index_of = {tuple(point): np.int64(k) for k, point in enumerate(self.points.tolist())}
        self._shape, self._row_of = (self.size,), dict(enumerate(self.points[:, None]))

    def space(self) -> spaces.Space:
        return spaces.Discrete(len(self.points)) if self.discrete else spaces.Box(-1, 1, (self.size,))

    def rows(self, actions: Any, batch: tuple[int, ...]) -> np.ndarray:
        """Actions for a batch of shape () or (n,), as float32 with a row for each env. It may be a view."""
        if self.discrete:
            row = self._row_of.get(actions) if type(actions) in _INTEGERS and not batch else None
            return self._points_of(actions, batch) if row is None else row
        try:
            rows = np.asarray(actions, FLOAT32, "C")
        except (TypeError, ValueError):
            raise ValueError(f"the action must be numbers, not {actions!r}") from None
        if rows.shape != batch + self._shape:
            raise ValueError(f"the action must have shape {(*batch, self.size)}, not {rows.shape}")
        return rows if batch else rows[None]

    def from_rows(self, rows: np.ndarray) -> Any:
        """The inverse of `rows`, for one row or a batch."""
        if not self.discrete:
            return rows
        return self._index_of[tuple(rows.tolist())] if rows.ndim == 1 else _indices(self.levels, rows)

    def _points_of(self, actions: Any, batch: tuple[int, ...]) -> np.ndarray:
        indices = np.asarray(actions)
        if indices.shape != batch:
            raise ValueError(f"a discrete action must have shape {batch}, not {indices.shape}")
        if indices.dtype.kind in "iu":
            least, most = (indices.min(), indices.max()) if batch else (int(indices),) * 2
            if least >= 0 and most < len(self.points):
                return self.points.take(indices, axis=0) if batch else self._row_of[least]
        raise ValueError(f"a discrete action is {self._meaning}, not {actions!r}")


@kernel
def index_of(levels: np.ndarray, point: Any) -> int:
    """Of a discrete action, given as its components."""
    index = 0
    for k in range(len(levels)):
        index *= levels.shape[1]
        for level in range(levels.shape[1] - 1):
            index += point[k] > levels[k, level]
    return index


@entry
def _indices(levels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    indices = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        indices[i] = index_of(levels, rows[i])
    return indices


@kernel
def require_no_nan(actions: np.ndarray) -> None:
    found = False
    for k in range(actions.size):
        found |= math.isnan(actions.flat[k])
    if found:
        raise ValueError("the action holds NaN")
