"""Reads a model's state from observations, with a bound on the error of each value.

Rounding happens to the observation, not to what `sense` makes of it: `obs[1] - obs[0]` may be small and still
carry the error of two large numbers. So the bound is the sum of what each entry's rounding does to a value.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from handrail.envs.runtime.batches import Binds, prepared
from handrail.envs.runtime.checks import magnitude
from handrail.envs.runtime.compiled import entry
from handrail.shield.binding.functions import Translation, rounding_of
from handrail.shield.binding.terms import CompiledTerms

MOST_ENTRIES = 256
PROBES = 61


class Sensor(Binds):
    """`sense`, on one observation or, in a vector env, on a batch.

    A reading has a row for each env: the values of `names`, then their errors.
    """

    def __init__(
        self, sense: Callable[[Any], Any], space: Space, error: Any, vector: bool, batched: bool
    ) -> None:
        self._space, self._batch_space = space, batch_space(space, 1) if vector else None
        self._terms = sense if isinstance(sense, CompiledTerms) else None
        if self._terms:  # they bound their own rounding
            self._terms.require_within(space)
            self.names, self._rounding = self._terms.names, rounding_of(space.dtype)
            self._stated = _stated_errors(error, self.names)
            return
        probes = _probes(space)
        example = self.stacked(probes[:1]) if batched else probes[0]
        self._sense = Translation("sense", sense, _widened(space, example, []), batched)
        self.names = self._sense.names
        self._stated = _stated_errors(error, self.names)
        if batched:
            self._sense.require_rowwise(self.stacked(probes), [self.stacked([it]) for it in probes])
        else:
            self._sense.one(example)
        leaves: list[tuple[np.ndarray, float]] = []
        _widened(space, probes[0], leaves)
        self._rounding = max([rounding_of(float), *(rounding for _, rounding in leaves)])
        self._nudges = sum(leaf.size for leaf, _ in leaves) <= MOST_ENTRIES
        if not self._nudges and error is None:
            raise ValueError(
                f"the observation has more than {MOST_ENTRIES} floats, too many to trace their rounding "
                "through sense; give a sensor_error that covers it"
            )
        flat = isinstance(space, spaces.Box) and leaves and self._nudges
        self._slopes = self._affine_slopes(np.array(probes, float)) if flat else None

    def stacked(self, observations: list[Any]) -> Any:
        """Single observations as a batch."""
        room: Any = create_empty_array(self._space, len(observations))
        return concatenate(self._space, observations, room)

    def apart(self, observations: Any) -> list[Any]:
        """The observation of each env."""
        return [observations] if self._batch_space is None else list(iterate(self._batch_space, observations))

    def read(self, observations: Any, count: int = 1) -> np.ndarray:
        if self._terms:
            return self._terms.with_errors(observations, count, self._rounding, self._stated)
        if self._slopes is not None:
            wide = np.array(observations, float, order="C")
            if wide.size != count * len(self._slopes):
                raise ValueError(
                    f"the env gave observations of shape {wide.shape}, but its space is {self._space}"
                )
            if self._batch_space is None:
                reading = np.array([self._sense.one(wide) * 2])
            else:
                reading = np.concatenate([self._values(wide, count)] * 2, axis=1)
            self._bound_errors(wide.ravel(), reading)
            return reading
        leaves: list[tuple[np.ndarray, float]] = []
        wide = _widened(self._space, observations, leaves)
        samples = [self._values(wide, count)]
        if self._nudges:
            samples += [self._values(wide, count) for _ in _nudged_in_turn(leaves, count)]
        return _sampled_reading(np.array(samples), self._rounding, self._stated)

    @cached_property
    def _bound_errors(self) -> Callable[..., None]:
        kept = self._slopes, self._rounding, self._stated
        return prepared(_affine_errors, *kept, given=(np.empty(0), np.empty((0, 0))))

    def _values(self, observations: Any, count: int) -> np.ndarray:
        if self._batch_space is None:
            return np.array([self._sense.one(observations)])
        return self._sense.many(observations if self._sense.batched else self.apart(observations), count)

    def _affine_slopes(self, probes: np.ndarray) -> np.ndarray | None:
        """The slopes (entries, names), if `sense` is affine on all probes. That spares calls in each step."""
        points = probes.reshape(len(probes), -1)
        steps = points - points[0]
        farthest = np.take_along_axis(steps, np.abs(steps).argmax(axis=0)[None], axis=0)[0]
        points = np.concatenate([points, points[0] + np.diag(farthest)])
        with np.errstate(all="ignore"):
            try:
                values = self._sense.many(points.reshape(-1, *probes.shape[1:]).copy(), len(points))
            except (ArithmeticError, LookupError, ValueError):  # the env may never reach these probes
                return None
            changes = values - values[0]
            slopes = changes[len(probes) :] / np.where(farthest == 0, 1, farthest)[:, None]
            scale = np.abs(points) @ np.abs(slopes) + np.abs(values)
            fits = (
                np.abs(changes[: len(probes)] - steps @ slopes) <= 1e-11 * (scale + scale[0])[: len(probes)]
            )
        return np.abs(slopes) if fits.all() else None


def _probes(space: Space) -> list[Any]:
    """Observations from all over the space, of many magnitudes where it is unbounded or wide."""
    space = copy.deepcopy(space)
    space.seed(0)
    probes = [space.sample() for _ in range(PROBES)]
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        for k in range(1, PROBES, 2):
            anywhere = space.np_random.normal(size=space.shape) * 10 ** space.np_random.uniform(-2, 4)
            probes[k] = np.asarray(np.clip(anywhere, space.low, space.high), space.dtype)
    return probes


def _stated_errors(error: Any, names: tuple[str, ...]) -> np.ndarray:
    errors = error if isinstance(error, Mapping) else dict.fromkeys(names, 0.0 if error is None else error)
    if strangers := [name for name in errors if name not in names]:
        raise ValueError(f"sensor_error names `{strangers[0]}`, but sense gives only {', '.join(names)}")
    return np.array([magnitude(f"the sensor_error of `{name}`", errors.get(name, 0.0)) for name in names])


def _widened(space: Space, observation: Any, leaves: list[tuple[np.ndarray, float]]) -> Any:
    """A copy in float64. Each of its arrays goes into `leaves`, with the rounding that it went through."""
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        leaves.append((np.array(observation, float, order="C"), rounding_of(space.dtype)))
        return leaves[-1][0]
    if isinstance(space, spaces.Dict):
        return {key: _widened(part, observation[key], leaves) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_widened(part, it, leaves) for part, it in zip(space, observation, strict=True))
    return observation


def _nudged_in_turn(leaves: list[tuple[np.ndarray, float]], count: int) -> Iterator[None]:
    """Move one entry at a time by its rounding error: towards zero, which keeps a cosine within ±1."""
    for leaf, rounding in leaves:
        entries: Any = leaf.reshape(-1) if count == 1 else leaf.reshape(count, -1).T
        for k, kept in enumerate(entries.tolist() if count == 1 else entries.copy()):
            entries[k] = kept * (1 - rounding)
            yield
            entries[k] = kept


@entry(_nrt=False)
def _affine_errors(
    slopes: np.ndarray, rounding: float, stated: np.ndarray, entries: np.ndarray, reading: np.ndarray
) -> None:
    """Fill in the errors of a reading that has its values."""
    names = len(stated)
    for i in range(len(reading)):
        for k in range(names):
            size = 0.0
            for j in range(len(slopes)):
                if slopes[j, k] > 0:
                    size += slopes[j, k] * abs(entries[i * len(slopes) + j])
            reading[i, names + k] = rounding * max(size, abs(reading[i, k])) + stated[k]


@entry
def _sampled_reading(samples: np.ndarray, rounding: float, stated: np.ndarray) -> np.ndarray:
    _, count, names = samples.shape
    reading = np.empty((count, 2 * names))
    for i in range(count):
        for k in range(names):
            value, spread = samples[0, i, k], 0.0
            for j in range(1, len(samples)):
                spread += abs(samples[j, i, k] - value)
            reading[i, k] = value
            reading[i, names + k] = max(spread, rounding * abs(value)) + stated[k]
    return reading
