"""Active experiments (Fulton and Platzer, Section IV): actions after which some model must be false.

A model predicts an interval for each sensed variable: all that its model monitor, projected on that variable,
accepts. If the intervals of the feasible models have no point in common, no step can fit them all.
Nothing here is trusted: an experiment runs only if the controller monitors allow it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from handrail.envs.runtime.compiled import entry, kernel
from handrail.shield.binding import kernels
from handrail.shield.binding.addresses import address_of, call
from handrail.shield.binding.kernels import HEADER, PERIOD, Bank, allows, choose, load
from handrail.shield.binding.monitored import SLACK, Layout, MonitoredModel, Variables, domain_edge
from handrail.shield.logic import DURATION, Model, after, compile_condition, compile_monitor
from handrail.shield.logic.kernel.syntax import FALSE
from handrail.shield.searches.nearest import distance

REACH, HALVINGS = 1024.0, 32  # a bound is sought within REACH * (1 + |x|) of the present value x


class Experiments:
    """Looks among the actions that choose the rows of `table`."""

    def __init__(self, models: Sequence[MonitoredModel], table: np.ndarray) -> None:
        self._models, self._table = models, table
        self._monitors = np.array(
            [_projections(it.physics, tuple(it.constants), *it.interface[:2]) for it in models], np.intp
        )

    def __reduce__(self) -> Any:
        return Experiments, (self._models, self._table)

    def nearest(self, bank: Bank, readings: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """For each env, the row of the nearest allowed experiment; -1 if it chose one, or has none."""
        return _nearest(bank, self._monitors, self._table, readings, chosen)

    def allowed(self, bank: Bank, readings: np.ndarray) -> np.ndarray:
        """Which rows are allowed experiments: (envs, rows)."""
        return _allowed(bank, self._monitors, self._table, readings)


@lru_cache(maxsize=256)
def _projections(model: Model, constants: Variables, sensed: Variables, chosen: Variables) -> list[int]:
    """The addresses of a monitor for each sensed variable, then of a test for a domain's edge; 0 for none."""
    at = Layout(model, constants, sensed, chosen)
    ends = dict(zip(at.post, at.ends, strict=True))
    given = [name for name in at.post if name == DURATION or ends[name] != after(name)]
    found = [0] * (len(sensed) + 1)
    for k, name in enumerate(sensed):
        if name in model.writes and name not in given:
            post = [*given, name]
            monitor = compile_monitor(model, "model", at.pre, post, uncertain=[*at.sensed, *map(after, post)])
            last = [ends[it] for it in post]
            found[k] = address_of(monitor, (*at.columns(at.pre + last, at.sensed + last), ~kernels.TOLERANCE))
    known = [name for name in at.post if name != DURATION]
    if (edge := domain_edge(model, known)) != FALSE:
        test = compile_condition(edge, [*constants, *known, SLACK], uncertain=known)
        found[-1] = address_of(test, at.edge_columns())
    return found


@kernel
def _place(bank: Bank, width: int, k: int, centre: float, radius: float) -> None:
    """Let variable `k` end anywhere in a ball."""
    bank.step[HEADER + 2 * width + k], bank.step[HEADER + 3 * width + k] = centre, radius


@kernel
def _last(bank: Bank, row: int, short: bool) -> None:
    """Let the step last the whole period, or any part of it."""
    period = bank.own[row, PERIOD]
    bank.step[kernels.DURATION_ERROR] = period / 2 if short else 0.0
    bank.step[kernels.DURATION] = period - bank.step[kernels.DURATION_ERROR]


@kernel
def _bound(bank: Bank, row: int, monitor: int, reading: np.ndarray, k: int, inwards: int) -> float:
    """Move a bound on variable `k` inwards while the monitor rejects everything beyond it."""
    reach = REACH * (1 + abs(reading[k]))
    far, rejected, step = reading[k] - inwards * reach, 0.0, reach
    for _ in range(HALVINGS if monitor else 0):
        half = (rejected + step) / 2
        _place(bank, len(reading) // 2, k, far + inwards * half, half)
        if not call(monitor, bank.step, bank.own[row]):
            rejected += step
        step /= 2
    return far + inwards * rejected if 0 < rejected < 2 * reach - 4 * step else -inwards * math.inf


@kernel
def _predict(bank: Bank, row: int, monitors: np.ndarray, reading: np.ndarray, box: np.ndarray) -> None:
    """Fill `box` (sensed, 2) with bounds on the state after the step, if this model is true.

    A step may be short if it can reach the edge of an evolution domain, as a car that halts does.
    """
    width, edge = len(box), monitors[-1]
    for whole in range(0 if edge else 1, 2):
        _last(bank, row, not whole)
        for k in range(width):
            for side in range(2):
                box[k, side] = _bound(bank, row, monitors[k], reading, k, 1 - 2 * side)
        for k in range(0 if whole else width):
            low, high = max(box[k, 0], -1e100), min(box[k, 1], 1e100)
            _place(bank, width, k, (low + high) / 2, (high - low) / 2 + 4 * reading[width + k])
        if whole or call(edge, bank.step, bank.own[row]):
            return


@entry
def _must_falsify(bank: Bank, monitors: np.ndarray, i: int, reading: np.ndarray) -> bool:
    """Whether the values last chosen are an experiment in env `i`, whose reading has been loaded.

    A prediction takes hundreds of calls of a monitor, and to accept a point takes one. So a model predicts
    only if it rejects the middle of what the predictions so far have in common.
    """
    width, models = len(reading) // 2, len(bank.alive)
    common, box = np.empty((width, 2)), np.empty((width, 2))
    waiting = np.empty(models, np.bool_)
    for row in range(models):
        waiting[row] = bank.alive[row, i]
    for k in range(width):
        common[k, 0], common[k, 1] = -math.inf, math.inf
    row = agreeing = 0
    while agreeing < models:
        row, agreeing = (row or models) - 1, agreeing + 1
        if waiting[row] and not _accepts_middle(bank, row, monitors[row], common):
            _predict(bank, row, monitors[row], reading, box)
            waiting[row], agreeing = False, 0
            for k in range(width):
                common[k, 0], common[k, 1] = max(common[k, 0], box[k, 0]), min(common[k, 1], box[k, 1])
                # Each monitor allows for an error of the next reading. Twice that covers its rounding too.
                if common[k, 0] - common[k, 1] > 4 * reading[width + k]:
                    return True
    return False


@kernel
def _accepts_middle(bank: Bank, row: int, monitors: np.ndarray, common: np.ndarray) -> bool:
    _last(bank, row, False)
    for k in range(len(common)):
        _place(bank, len(common), k, (common[k, 0] + common[k, 1]) / 2, 0.0)  # none accepts NaN or infinity
        if monitors[k] and not (common[k, 0] <= common[k, 1] and call(monitors[k], bank.step, bank.own[row])):
            return False
    return True


@kernel
def _undecided(bank: Bank, i: int) -> bool:
    count = 0
    for row in range(len(bank.alive)):
        count += bank.alive[row, i]
    return count > 1


@entry
def _nearest(
    bank: Bank, monitors: np.ndarray, table: np.ndarray, readings: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    best = np.empty(len(readings), np.int64)
    for i in range(len(readings)):
        best[i], least = -1, math.inf
        load(bank, readings[i], readings[i])
        choose(bank, chosen[i])
        if _undecided(bank, i) and not _must_falsify(bank, monitors, i, readings[i]):
            for j in range(len(table)):
                far = distance(table[j], chosen[i])
                if (
                    0 < far < least
                    and allows(bank, i, table[j])
                    and _must_falsify(bank, monitors, i, readings[i])
                ):
                    best[i], least = j, far
    return best


@entry
def _allowed(bank: Bank, monitors: np.ndarray, table: np.ndarray, readings: np.ndarray) -> np.ndarray:
    found = np.zeros((len(readings), len(table)), np.bool_)
    for i in range(len(readings)):
        load(bank, readings[i], readings[i])
        for j in range(len(table) if _undecided(bank, i) else 0):
            found[i, j] = allows(bank, i, table[j]) and _must_falsify(bank, monitors, i, readings[i])
    return found
