"""A robot's actions: their space, and how they are checked on the way in."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from handrail.envs.compiled import kernel
from handrail.envs.dynamics import clipped
from handrail.envs.geometry import Step


class Actions:
    """Points of [−1, 1]^size or, if `discrete`, indices into `points`, which lists {−1, 0, 1}^size."""

    def __init__(self, size: int, discrete: bool) -> None:
        self.size, self.discrete = size, discrete
        self.points = np.array(list(itertools.product((-1, 0, 1), repeat=size)), dtype=np.float32)
        self._digits = 3.0 ** np.arange(size)[::-1]

    def space(self) -> spaces.Space:
        return spaces.Discrete(len(self.points)) if self.discrete else spaces.Box(-1, 1, (self.size,))

    def rows(self, actions: Any, batch: tuple[int, ...]) -> np.ndarray:
        """Actions for a batch of shape () or (n,), as float32 with a row for each env. It may be a view."""
        if self.discrete:
            return self.points.take(self._indices(actions, batch), axis=0)
        try:
            rows = np.asarray(actions, np.float32, "C")
        except (TypeError, ValueError):
            raise ValueError(f"the action must be numbers, not {actions!r}") from None
        if rows.shape != (*batch, self.size):
            raise ValueError(f"the action must have shape {(*batch, self.size)}, not {rows.shape}")
        return rows if batch else rows[None]

    def from_rows(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`, for one row or a batch."""
        return (rows @ self._digits).astype(np.int64) + len(self.points) // 2 if self.discrete else rows

    def _indices(self, actions: Any, batch: tuple[int, ...]) -> np.ndarray:
        indices = np.asarray(actions)
        if indices.shape != batch:
            raise ValueError(f"a discrete action must have shape {batch}, not {indices.shape}")
        if indices.dtype.kind in "iu":
            least, most = (indices.min(), indices.max()) if batch else (int(indices),) * 2
            if least >= 0 and most < len(self.points):
                return indices.ravel()
        raise ValueError(f"a discrete action is an integer from 0 to {len(self.points) - 1}, not {actions!r}")


@kernel
def action_of(actions: np.ndarray, i: int) -> Step:
    """A row of actions, clipped and in float64. An action of two components gets a third, zero."""
    third = clipped(np.float64(actions[i, 2])) if actions.shape[1] > 2 else 0.0
    return clipped(np.float64(actions[i, 0])), clipped(np.float64(actions[i, 1])), third


@kernel
def require_no_nan(actions: np.ndarray) -> None:
    found = False
    for k in range(actions.size):
        found |= math.isnan(actions.flat[k])
    if found:
        raise ValueError("the action holds NaN")
