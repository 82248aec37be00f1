"""An env's actions as the model sees them. Only an action in the form that is executed is ever checked."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from handrail.envs.runtime.batches import Binds, prepared
from handrail.envs.runtime.compiled import entry
from handrail.shield.binding.functions import Translation, rounding_of
from handrail.shield.binding.terms import CompiledTerms, Menu


class DiscreteActions:
    """A row is an action's index from 0. `table` has what `control` makes of each."""

    def __init__(self, control: Callable[[Any], Any], space: spaces.Discrete, batched: bool) -> None:
        self._start, self._dtype = int(space.start), space.dtype
        every = np.arange(int(space.n)) + (0 if isinstance(control, Menu) else self._start)
        translation = Translation("control", control, every[:1] if batched else int(every[0]), batched)
        if batched:
            translation.require_rowwise(every, list(every[:, None]))
        self.names, self.rounding = translation.names, translation.rounding
        self.table = translation.many(every if batched else every.tolist(), len(every))

    def rows(self, actions: Any, batch: tuple[int, ...], role: str = "action") -> np.ndarray:
        given = np.asarray(actions)
        if given.shape != batch:
            raise ValueError(f"a discrete {role} must have shape {batch}, not {given.shape}")
        if given.dtype.kind in "iu":
            rows = given.astype(np.int64).reshape(-1)
            if _shifted_into_range(rows, self._start, len(self.table)):
                return rows
        last = self._start + len(self.table) - 1
        raise ValueError(f"a discrete {role} is an integer from {self._start} to {last}, not {actions!r}")

    def snapped(self, rows: np.ndarray) -> np.ndarray:
        return rows % len(self.table)

    def chosen(self, rows: np.ndarray) -> np.ndarray:
        """The model's values (rows, names)."""
        return self.table.take(rows, axis=0)

    def executed(self, rows: np.ndarray, batch: tuple[int, ...]) -> Any:
        return (rows + self._start).astype(self._dtype) if batch else rows[0] + self._start


class BoxActions(Binds):
    """A row is a flat action in float64, clipped to the space and rounded to its dtype."""

    def __init__(self, control: Callable[[Any], Any], space: spaces.Box, batched: bool) -> None:
        self._shape, self.dtype = space.shape, np.dtype(space.dtype)
        self.low, self.high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
        probes = self.snapped(np.random.default_rng(0).normal(size=(7, len(self.low))))
        probes = probes.reshape(-1, *self._shape)
        self._control: Any = control
        if not isinstance(control, CompiledTerms):
            self._control = Translation("control", control, probes[:1] if batched else probes[0], batched)
        if batched:
            self._control.require_rowwise(probes, list(probes[:, None]))
        self.names, self.rounding = self._control.names, max(self._control.rounding, rounding_of(space.dtype))

    def rows(self, actions: Any, batch: tuple[int, ...], role: str = "action") -> np.ndarray:
        try:
            given = np.asarray(actions, self.dtype)
        except (TypeError, ValueError):
            raise ValueError(f"the {role} must be numbers, not {actions!r}") from None
        if given.shape != batch + self._shape:
            raise ValueError(f"the {role} must have shape {batch + self._shape}, not {given.shape}")
        rows = given.astype(float, order="C").reshape(-1, len(self.low))
        if not self._clip(rows):
            raise ValueError(f"the {role} holds NaN, or infinity where the space has no bound")
        return rows

    def snapped(self, points: np.ndarray) -> np.ndarray:
        """The nearest points that the env can execute."""
        rows = points.astype(self.dtype).astype(float, order="C")  # the bounds are of this dtype too
        self._clip(rows)
        return rows

    def chosen(self, rows: np.ndarray) -> np.ndarray:
        """The model's values (rows, names). `control` gets a copy, so it cannot change what is executed."""
        if isinstance(self._control, CompiledTerms):
            return self._control.many(rows, len(rows))
        if len(rows) == 1 and not self._control.batched:
            return np.array([self._control.one(rows.reshape(self._shape).copy())])
        return self._control.many(rows.reshape(-1, *self._shape).copy(), len(rows))

    def executed(self, rows: np.ndarray, batch: tuple[int, ...]) -> Any:
        return rows.astype(self.dtype).reshape(batch + self._shape)

    @cached_property
    def _clip(self) -> Callable[..., Any]:
        return prepared(_clipped_to_finite, self.low, self.high, given=(np.empty((0, 0)),))


def actions_of(control: Callable[[Any], Any], space: Space, batched: bool) -> DiscreteActions | BoxActions:
    if isinstance(control, CompiledTerms | Menu):
        control.require_within(space)
        batched = False
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(control, space, batched)
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        return BoxActions(control, space, batched)
    raise ValueError(f"a shield needs Discrete actions or a Box of floats, not {space}")


@entry(_nrt=False)
def _shifted_into_range(rows: np.ndarray, start: int, count: int) -> bool:
    for i in range(len(rows)):
        rows[i] -= start
        if not 0 <= rows[i] < count:
            return False
    return True


@entry(_nrt=False)
def _clipped_to_finite(low: np.ndarray, high: np.ndarray, rows: np.ndarray) -> bool:
    finite = True
    for i in range(len(rows)):
        for k in range(len(low)):
            if not math.isnan(rows[i, k]):
                rows[i, k] = min(max(rows[i, k], low[k]), high[k])
            finite &= math.isfinite(rows[i, k])
    return finite
