"""Compiled loops that put the steps of a batch of envs to the monitors of their models."""

from typing import NamedTuple

import numpy as np

from handrail.envs.runtime.compiled import entry, kernel
from handrail.shield.binding.addresses import call

CONTROLLER, LAWS, PHYSICS, EDGE, INVARIANT = range(5)  # a model's monitors
DURATION, DURATION_ERROR, HEADER = range(3)
PERIOD, TOLERANCE, CONSTANTS = range(3)
DEEPEST_HALVING, MOST_DURATIONS = 30, 4096


class Bank(NamedTuple):
    """Models, a row each, and which of them each env obeys.

    A monitor reads its model's `own` numbers, and `step`: the header above, the reading before the step, the
    reading after it, the chosen values and their errors.
    """

    monitors: np.ndarray  # their addresses
    own: np.ndarray  # the period, the tolerance and the constants
    step: np.ndarray
    rounding: float  # relative, of a chosen value
    alive: np.ndarray  # (the first rows, envs)
    spare: np.ndarray  # for each env, a later row that it obeys in their place, or -1


@kernel
def load(bank: Bank, before: np.ndarray, after: np.ndarray) -> None:
    for k in range(len(before)):
        bank.step[HEADER + k], bank.step[HEADER + len(before) + k] = before[k], after[k]


@kernel
def choose(bank: Bank, chosen: np.ndarray) -> None:
    start = len(bank.step) - 2 * len(chosen)
    for k in range(len(chosen)):
        bank.step[start + k], bank.step[start + len(chosen) + k] = chosen[k], bank.rounding * abs(chosen[k])


@kernel
def holds(bank: Bank, row: int, monitor: int) -> bool:
    return call(bank.monitors[row, monitor], bank.step, bank.own[row]) != 0


@kernel
def unanimous(bank: Bank, i: int, monitor: int) -> bool:
    """Whether env `i` obeys some model, and this monitor holds for all that it obeys."""
    if bank.spare[i] >= 0:
        return holds(bank, bank.spare[i], monitor)
    judged = False
    for row in range(len(bank.alive)):
        if bank.alive[row, i]:
            if not holds(bank, row, monitor):
                return False
            judged = True
    return judged


@kernel
def allows(bank: Bank, i: int, chosen: np.ndarray) -> bool:
    """The controller monitors of env `i`, whose reading has been loaded."""
    choose(bank, chosen)
    return unanimous(bank, i, CONTROLLER) and unanimous(bank, i, LAWS)


@entry(_nrt=False)
def refused(bank: Bank, left: np.ndarray, readings: np.ndarray, which: np.ndarray, chosen: np.ndarray) -> int:
    """How many of the envs with the indices `which` may not have what they choose. `left` lists them."""
    count = 0
    for i in which:
        load(bank, readings[i], readings[i])
        left[count] = i
        count += not allows(bank, i, chosen[i])
    return count


@entry
def allowed(bank: Bank, readings: np.ndarray, which: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Verdicts (which, candidates). `chosen` has candidates for each of these envs, or one set for all."""
    verdicts = np.empty((len(which), chosen.shape[1]), np.bool_)
    for n, i in enumerate(which):
        load(bank, readings[i], readings[i])
        for j in range(chosen.shape[1]):
            verdicts[n, j] = allows(bank, i, chosen[n % len(chosen), j])
    return verdicts


@kernel
def _explains(bank: Bank, row: int, ended: bool) -> bool:
    """Whether a round of a whole period fits the step, or a shorter one that had reason to stop.

    A shorter duration is sought depth first among halves of halves of the period. The monitor rejects an
    interval only if no duration in it fits, and a search that runs too long accepts.
    """
    step, period = bank.step, bank.own[row, PERIOD]
    step[DURATION], step[DURATION_ERROR] = period, 0.0
    depth, index = -1, 0
    for _ in range(MOST_DURATIONS):
        if holds(bank, row, PHYSICS):
            if depth == -1 or depth == DEEPEST_HALVING:
                return True
            depth, index = depth + 1, 2 * index
        elif depth == -1 and (ended or holds(bank, row, EDGE)):
            depth = 0
        else:
            while index % 2:
                depth, index = depth - 1, index // 2
            if depth <= 0:
                return False
            index += 1
        half = period / (2 << depth)
        step[DURATION], step[DURATION_ERROR] = (2 * index + 1) * half, half
    return True


@entry(_nrt=False)
def explained(
    bank: Bank, fits: np.ndarray, before: np.ndarray, chosen: np.ndarray, after: np.ndarray, ended: np.ndarray
) -> bool:
    """Mark in `fits` where a model is `alive` and explains the env's step. Returns whether all do."""
    every = True
    for i in range(len(before)):
        load(bank, before[i], after[i])
        choose(bank, chosen[i])
        for row in range(len(fits)):
            fits[row, i] = bank.alive[row, i] and _explains(bank, row, ended[i])
            every &= fits[row, i]
    return every


@entry(_nrt=False)
def inside(bank: Bank, verdicts: np.ndarray, readings: np.ndarray) -> bool:
    """Mark the envs that may be in the invariants of the models that they obey. Returns whether all may."""
    every = True
    for i in range(len(readings)):
        load(bank, readings[i], readings[i])
        verdicts[i] = unanimous(bank, i, INVARIANT)
        every &= verdicts[i]
    return every


@entry
def values(bank: Bank, monitor: int, before: np.ndarray, chosen: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Of the monitor at this address for the first model, on steps that last a whole period."""
    results = np.empty(len(before))
    bank.step[DURATION] = bank.own[0, PERIOD]
    for i in range(len(before)):
        load(bank, before[i], after[i])
        choose(bank, chosen[i])
        results[i] = call(monitor, bank.step, bank.own[0])
    return results
