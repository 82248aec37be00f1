"""Looks for an allowed action of a bound model. Nothing here is trusted: the guard checks what it returns.

A search serves the envs with the indices `which`, and gives a row for each. It has fixed actions,
`landmarks`, and a `table` of the values that they choose. Its `projections` each look for the allowed action
that is nearest to a wanted one; the guard tries them in turn.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from handrail.envs.runtime.batches import Binds, prepared
from handrail.envs.runtime.compiled import entry
from handrail.shield.binding.actions import BoxActions, DiscreteActions
from handrail.shield.binding.kernels import Bank, allowed
from handrail.shield.binding.monitored import MonitoredModel
from handrail.shield.searches.nearest import ANGLES, Marks, Slopes, nearest_allowed, nearest_in_box, room_for

SCATTERED, MOST_NAMED, SAMPLES = 128, 64, 32


class DiscreteSearch:
    """Tries every action. Nearness is distance between the values that `control` gives."""

    def __init__(self, actions: DiscreteActions) -> None:
        self.landmarks, self.table = np.arange(len(actions.table)), actions.table
        self.projections = [self._nearest]

    def sample(self, bank: Bank, readings: np.ndarray, which: np.ndarray, generator: Any) -> np.ndarray:
        return _random_true(allowed(bank, readings, which, self.table[None]), generator)

    def _nearest(
        self, bank: Bank, readings: np.ndarray, which: np.ndarray, wanted: np.ndarray, fallbacks: np.ndarray
    ) -> np.ndarray:
        return _nearest_in_table(bank, self.table, readings, which, wanted)


@entry
def _nearest_in_table(
    bank: Bank, table: np.ndarray, readings: np.ndarray, which: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    best = np.empty(len(which), np.int64)
    for n, i in enumerate(which):
        best[n] = max(nearest_allowed(bank, i, readings[i], table, table, table[wanted[i]], np.inf), 0)
    return best


class BoxSearch(Binds):
    """Starts from fixed landmarks, among them the actions that mean a value which a model names."""

    _compiled: Callable[..., Any] | None = None

    def __init__(self, actions: BoxActions, named: Mapping[str, list[float]]) -> None:
        self._actions = actions
        low, high = actions.low, actions.high
        self._centre = centre = np.clip(0.0, low, high)
        self._low = np.where(np.isfinite(low), low, centre - 10)
        self._high = np.where(np.isfinite(high), high, centre + 10)
        generator, size = np.random.default_rng(0), len(low)
        corners = itertools.product(*zip(centre, self._low, self._high, strict=True))
        shares = (generator.permuted(np.tile(np.arange(SCATTERED), (size, 1)), axis=1).T + 0.5) / SCATTERED
        points = [
            *itertools.islice(corners, SCATTERED),
            *(self._low + shares * (self._high - self._low)),
        ]
        self.landmarks = actions.snapped(np.array(points + self._meaning(named, np.array(points))))
        self.table = actions.chosen(self.landmarks)
        noise = generator.normal(size=(len(ANGLES), 8 * size, size)) / np.sqrt(size)
        self._marks = Marks(self.landmarks, self.table, noise, generator.uniform(size=noise.shape[:2]))
        self.projections = [self._by_slopes, self._by_calls] if self._slopes else [self._by_calls]

    def sample(self, bank: Bank, readings: np.ndarray, which: np.ndarray, generator: Any) -> np.ndarray:
        """The first allowed one of some uniform draws, or else a random allowed landmark."""
        draws = generator.uniform(self._low, self._high, (len(which), SAMPLES, len(self._low)))
        self.translate(draws, chosen := np.empty((len(which), SAMPLES, self.table.shape[1])))
        passes = allowed(bank, readings, which, chosen)
        landmarks = self.landmarks[_random_true(allowed(bank, readings, which, self.table[None]), generator)]
        first = draws[np.arange(len(which)), passes.argmax(axis=1)]
        return np.where(passes.any(axis=1, keepdims=True), first, landmarks)

    def translate(self, points: np.ndarray, chosen: np.ndarray) -> None:
        """As `Slopes.translate`, but it calls `control`."""
        rows = points.reshape(-1, points.shape[2])
        rows[:] = self._actions.snapped(rows)
        chosen.reshape(len(rows), -1)[:] = self._actions.chosen(rows)

    def _by_calls(
        self, bank: Bank, readings: np.ndarray, which: np.ndarray, wanted: np.ndarray, fallbacks: np.ndarray
    ) -> np.ndarray:
        best, room = fallbacks.copy(), room_for(self._marks, len(which))
        nearest_in_box.py_func(self, self._marks, room, bank, readings, which, wanted, best)
        return best

    def _by_slopes(
        self, bank: Bank, readings: np.ndarray, which: np.ndarray, wanted: np.ndarray, fallbacks: np.ndarray
    ) -> np.ndarray:
        """With `Slopes` in the place of `control`, the whole search is compiled."""
        given = bank, readings, which, wanted, fallbacks.copy()
        if not self._compiled:
            room = room_for(self._marks, len(readings))
            self._compiled = prepared(nearest_in_box, self._slopes, self._marks, room, given=given)
        self._compiled(*given)
        return given[-1]

    @cached_property
    def _slopes(self) -> Slopes | None:
        """Those of `control`, if they give its values at all the landmarks."""
        actions, offsets = self._actions, self.landmarks - self._centre
        if actions.dtype.itemsize not in (4, 8) or not np.isfinite(self.table).all():
            return None
        terms = np.hstack([np.minimum(offsets, 0), np.maximum(offsets, 0), np.ones((len(offsets), 1))])
        weights = np.linalg.lstsq(terms, self.table)[0]
        if (np.abs(terms @ weights - self.table) > actions.rounding * np.abs(self.table).max(axis=0)).any():
            return None
        return Slopes(
            np.array([actions.low, self._centre, actions.high]), weights, actions.dtype.itemsize == 4
        )

    def _meaning(self, named: Mapping[str, list[float]], points: np.ndarray) -> list[np.ndarray]:
        """Actions for which `control` gives these values. No scatter would hit a branch `a := 0.1`."""
        columns = [k for k, name in enumerate(self._actions.names) if named[name]]
        table, found = self._actions.chosen(points)[:, columns], []
        targets = itertools.product(*(named[self._actions.names[k]] for k in columns))
        for target in itertools.islice(targets, MOST_NAMED if columns else 0):
            point = points[np.nan_to_num(np.linalg.norm(table - target, axis=1), nan=np.inf).argmin()]
            for _ in range(8):  # Gauss-Newton
                steps = np.where(point > (self._low + self._high) / 2, -1e-6, 1e-6) * (self._high - self._low)
                values = self._actions.chosen(np.vstack([point, point + np.diag(steps)]))[:, columns]
                if not np.isfinite(values).all():
                    break
                move = np.linalg.lstsq((values[1:] - values[0]).T, target - values[0])[0] * steps
                point = np.clip(point + move, self._actions.low, self._actions.high)
            found.append(point)
        return found


def search_for(
    actions: DiscreteActions | BoxActions, models: Sequence[MonitoredModel]
) -> DiscreteSearch | BoxSearch:
    if isinstance(actions, DiscreteActions):
        return DiscreteSearch(actions)
    named = {
        name: sorted({it for model in models for it in model.named_values(name)}) for name in actions.names
    }
    return BoxSearch(actions, named)


def _random_true(mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return np.where(mask, generator.random(mask.shape), -1).argmax(axis=1)
