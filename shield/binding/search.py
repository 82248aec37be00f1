"""Looks for an allowed action. Nothing here is trusted: the guard checks whatever it returns.

Each search serves several envs at once. `allows(which, chosen)` is the controller monitor for the envs with
the indices `which`, on chosen values (which, candidates, names) or on the same (candidates, names) for all.
A search has fixed actions, `landmarks`, and a `table` of the values that they choose.
"""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from handrail.shield.binding.actions import BoxActions, DiscreteActions

Allows = Callable[[np.ndarray, np.ndarray], np.ndarray]
SCATTERED, MOST_NAMED, SAMPLES = 128, 64, 32
SECTIONS = np.arange(1, 9) / 9
SECTION_ROUNDS, TURNS = 6, 40


class DiscreteSearch:
    """Tries every action. Nearness is distance between the values that `control` gives."""

    def __init__(self, actions: DiscreteActions) -> None:
        self.landmarks, self.table = np.arange(len(actions.table)), actions.table

    def nearest(self, allows: Allows, which: np.ndarray, wanted: np.ndarray, _: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(self.table - self.table[wanted, None], axis=2)
        return np.where(allows(which, self.table), distances, np.inf).argmin(axis=1)

    def sample(self, allows: Allows, which: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return _random_true(allows(which, self.table), generator)


class BoxSearch:
    """Starts from fixed landmarks, among them the actions that mean a value which a model names."""

    def __init__(self, actions: BoxActions, named: Mapping[str, list[float]]) -> None:
        self._actions = actions
        low, high = actions.low, actions.high
        centre = np.clip(0.0, low, high)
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
        self._noise = generator.normal(size=(TURNS, 8 * size, size)) / np.sqrt(size)
        self._gains = generator.uniform(size=(TURNS, 8 * size, 1))

    def nearest(
        self, allows: Allows, which: np.ndarray, wanted: np.ndarray, fallback: np.ndarray
    ) -> np.ndarray:
        """The nearest allowed landmark or fallback, moved towards the wanted action as far as allowed."""
        distances = np.linalg.norm(self.landmarks - wanted[:, None], axis=2)
        distances[~allows(which, self.table)] = np.inf
        best, least = self.landmarks[distances.argmin(axis=1)], distances.min(axis=1)
        closer = self._passes(allows, which, fallback[:, None])[:, 0]
        closer &= np.linalg.norm(fallback - wanted, axis=1) < least
        best[closer] = fallback[closer]
        best = self._advanced(allows, which, best, wanted)
        if wanted.shape[1] > 1:
            best = self._turned(allows, which, best, wanted)
            for axis in np.eye(wanted.shape[1], dtype=bool):
                best = self._advanced(allows, which, best, np.where(axis, wanted, best))
        return best

    def sample(self, allows: Allows, which: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The first allowed one of some uniform draws, or else a random allowed landmark."""
        draws = generator.uniform(self._low, self._high, (len(which), SAMPLES, len(self._low)))
        draws = self._actions.snapped(draws)
        passes = self._passes(allows, which, draws)
        landmarks = self.landmarks[_random_true(allows(which, self.table), generator)]
        first = draws[np.arange(len(which)), passes.argmax(axis=1)]
        return np.where(passes.any(axis=1, keepdims=True), first, landmarks)

    def _passes(self, allows: Allows, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        chosen = self._actions.chosen(points.reshape(-1, points.shape[2]))
        return allows(which, chosen.reshape(*points.shape[:2], -1))

    def _advanced(self, allows: Allows, which: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The allowed point nearest to `end` that repeated division of the line from `start` finds."""
        rows, span = np.arange(len(which)), end - start
        for division in range(SECTION_ROUNDS):
            shares = np.append(SECTIONS, 1.0) if division == 0 else SECTIONS
            points = self._actions.snapped(start[:, None] + shares[::-1, None] * span[:, None])
            passes = self._passes(allows, which, points)
            last = passes.argmax(axis=1)
            start = np.where(passes[rows, last, None], points[rows, last], start)
            span = span * SECTIONS[0] * (start != end)
        return start

    def _turned(self, allows: Allows, which: np.ndarray, best: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Slide along the edge of the allowed set: try nearer points at ever smaller angles to the best."""
        rows = np.arange(len(which))
        for angle, noise, gain in zip(np.geomspace(1, 0.01, TURNS), self._noise, self._gains, strict=True):
            offset = (best - wanted)[:, None]
            radius = np.linalg.norm(offset, axis=2, keepdims=True)
            ways = offset + angle * radius * noise
            ways *= (
                radius * (1 - gain * angle**2 / 2) / (np.linalg.norm(ways, axis=2, keepdims=True) + 1e-300)
            )
            points = self._actions.snapped(wanted[:, None] + ways)
            distances = np.linalg.norm(points - wanted[:, None], axis=2)
            distances[~self._passes(allows, which, points)] = np.inf
            nearest = distances.argmin(axis=1)
            best = np.where(distances[rows, nearest, None] < radius[:, 0], points[rows, nearest], best)
        return best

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


def _random_true(mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return np.where(mask, generator.random(mask.shape), -1).argmax(axis=1)
