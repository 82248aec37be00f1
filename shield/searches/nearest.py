"""The search for the allowed point of a `Box` that is nearest to a wanted one. Nothing here is trusted.

It asks `control` about a few points for each env at a time, so that a function in Python can serve a batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from handrail.envs.runtime.compiled import entry, jitable, kernel, record
from handrail.shield.binding.kernels import CONTROLLER, Bank, choose, load, unanimous

SECTIONS, SECTION_ROUNDS = 9, 6
ANGLES = tuple(np.geomspace(1, 0.01, 40).tolist())


class Marks(NamedTuple):
    landmarks: np.ndarray
    table: np.ndarray  # what they choose
    noise: np.ndarray  # (angles, points, size): directions in which to turn
    gains: np.ndarray  # (angles, points): how much nearer to aim


@record
class Slopes(NamedTuple):
    """A `control` that is linear in each entry on either side of the centre, as a pedal is."""

    places: np.ndarray  # the space's low, centre and high
    weights: np.ndarray  # a row for each entry below the centre, for each above it, and for the centre itself
    single: bool  # whether actions are float32

    def translate(self, points: np.ndarray, chosen: np.ndarray) -> None:
        """Snap `points` (envs, points, size) to what the env can execute, and fill in what they choose."""
        size = points.shape[2]
        for n in range(len(points)):
            for j in range(points.shape[1]):
                for name in range(chosen.shape[2]):
                    chosen[n, j, name] = self.weights[2 * size, name]
                for k in range(size):
                    value = min(max(points[n, j, k], self.places[0, k]), self.places[2, k])
                    points[n, j, k] = np.float32(value) if self.single else value
                    offset = points[n, j, k] - self.places[1, k]
                    for name in range(chosen.shape[2]):
                        chosen[n, j, name] += offset * self.weights[k + size * (offset > 0), name]


def room_for(marks: Marks, count: int) -> np.ndarray:
    """For the search's points and what they choose, in `count` envs."""
    size, names = marks.landmarks.shape[1], marks.table.shape[1]
    return np.empty(count * (max(SECTIONS, marks.noise.shape[1]) * (size + names) + size))


@entry(_nrt=False)
def nearest_in_box(
    control: Any,
    marks: Marks,
    room: np.ndarray,
    bank: Bank,
    readings: np.ndarray,
    which: np.ndarray,
    wanted: np.ndarray,
    best: np.ndarray,
) -> None:
    """Move each fallback in `best` to the nearest allowed landmark, then towards the wanted action.

    With several entries it goes on to slide along the edge of the allowed set, and last moves each entry
    alone. `wanted` has a row for every env. Python runs this function too, for a `control` that is no record.
    """
    (count, size), names = best.shape, marks.table.shape[1]
    span, room = room[: best.size].reshape(best.shape), room[best.size :]
    fallbacks, chosen = best.reshape(count, 1, size), _split(room, count, 1, size, names)[1]
    control.translate(fallbacks, chosen)
    _start(bank, readings, which, wanted, fallbacks, chosen, marks.landmarks, marks.table)
    for axis in range(-1, size if size > 1 else 0):
        for division in range(SECTION_ROUNDS):  # the far end of each later span has failed already
            points, chosen = _split(room, count, SECTIONS - (division > 0), size, names)
            _divide(which, wanted, best, span, points, axis)
            control.translate(points, chosen)
            _take_first(bank, readings, which, best, points, chosen)
        for turn in range(len(ANGLES) if axis < 0 and size > 1 else 0):
            points, chosen = _split(room, count, marks.noise.shape[1], size, names)
            _swing(which, wanted, best, points, ANGLES[turn], marks.noise[turn], marks.gains[turn])
            control.translate(points, chosen)
            _take_nearer(bank, readings, which, wanted, best, points, chosen)


@jitable
def _split(room: np.ndarray, count: int, each: int, size: int, names: int) -> tuple[np.ndarray, np.ndarray]:
    middle, end = count * each * size, count * each * (size + names)
    return room[:middle].reshape(count, each, size), room[middle:end].reshape(count, each, names)


@kernel
def distance(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += (first[k] - second[k]) ** 2
    return math.sqrt(total)


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@kernel
def nearest_allowed(
    bank: Bank,
    i: int,
    reading: np.ndarray,
    points: np.ndarray,
    chosen: np.ndarray,
    wanted: np.ndarray,
    least: float,
) -> int:
    """The index of the nearest of `points` that env `i` may have, if any is nearer than `least`; or -1."""
    load(bank, reading, reading)
    best = -1
    for j in range(len(points)):
        far = distance(points[j], wanted)
        if far < least:
            choose(bank, chosen[j])
            if unanimous(bank, i, CONTROLLER):
                best, least = j, far
    return best


@entry(_nrt=False)
def _start(
    bank: Bank,
    readings: np.ndarray,
    which: np.ndarray,
    wanted: np.ndarray,
    fallbacks: np.ndarray,
    chosen: np.ndarray,
    landmarks: np.ndarray,
    table: np.ndarray,
) -> None:
    for n, i in enumerate(which):
        safe = nearest_allowed(bank, i, readings[i], fallbacks[n], chosen[n], wanted[i], math.inf) == 0
        least = distance(fallbacks[n, 0], wanted[i]) if safe else math.inf
        j = nearest_allowed(bank, i, readings[i], landmarks, table, wanted[i], least)
        if j >= 0:
            _copy(landmarks[j], fallbacks[n, 0])


@entry(_nrt=False)
def _divide(
    which: np.ndarray, wanted: np.ndarray, best: np.ndarray, span: np.ndarray, points: np.ndarray, axis: int
) -> None:
    """The points that divide each span from `best` into `SECTIONS`, the farthest first.

    Room for all of them starts a new span: to the wanted action, along one axis or, if that is -1, straight.
    """
    each = points.shape[1]
    for n, i in enumerate(which):
        for k in range(best.shape[1]):
            left = wanted[i, k] - best[n, k] if axis < 0 or axis == k else 0.0
            span[n, k] = left if each == SECTIONS or left == 0 else span[n, k] / SECTIONS
            for j in range(each):
                points[n, j, k] = best[n, k] + (each - j) / SECTIONS * span[n, k]


@entry(_nrt=False)
def _take_first(
    bank: Bank,
    readings: np.ndarray,
    which: np.ndarray,
    best: np.ndarray,
    points: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for n, i in enumerate(which):
        load(bank, readings[i], readings[i])
        for j in range(points.shape[1]):
            choose(bank, chosen[n, j])
            if unanimous(bank, i, CONTROLLER):
                _copy(points[n, j], best[n])
                break


@entry(_nrt=False)
def _swing(
    which: np.ndarray,
    wanted: np.ndarray,
    best: np.ndarray,
    points: np.ndarray,
    angle: float,
    noise: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Points about `angle` from `best` as seen from `wanted`, and a little nearer to it."""
    for n, i in enumerate(which):
        radius = distance(best[n], wanted[i])
        for j in range(len(noise)):
            point = points[n, j]
            for k in range(len(point)):
                point[k] = best[n, k] + angle * radius * noise[j, k]
            scale = radius * (1 - gains[j] * angle**2 / 2) / (distance(point, wanted[i]) + 1e-300)
            for k in range(len(point)):
                point[k] = wanted[i, k] + scale * (point[k] - wanted[i, k])


@entry(_nrt=False)
def _take_nearer(
    bank: Bank,
    readings: np.ndarray,
    which: np.ndarray,
    wanted: np.ndarray,
    best: np.ndarray,
    points: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for n, i in enumerate(which):
        j = nearest_allowed(
            bank, i, readings[i], points[n], chosen[n], wanted[i], distance(best[n], wanted[i])
        )
        if j >= 0:
            _copy(points[n, j], best[n])
