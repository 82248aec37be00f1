"""Justified Speculative Control's choice among allowed actions, for models that a user binds."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import VectorEnv

from handrail.envs.runtime.batches import prepared
from handrail.shield.binding import kernels
from handrail.shield.binding.actions import DiscreteActions, actions_of
from handrail.shield.binding.causes import listed, off_model_cause
from handrail.shield.binding.mistakes import NEVER_INTERVENES, require_names
from handrail.shield.binding.monitored import Interface, MonitoredModel, bank_of
from handrail.shield.binding.options import Binding
from handrail.shield.binding.sensor import Sensor
from handrail.shield.enforcement.guard import (
    NO_SAFE_ACTION,
    UNSAFE_ACTION,
    UNSAFE_FALLBACK,
    Findings,
    Guard,
    Lapse,
    everywhere,
)

_FIRST: dict[str, list[Any]] = {"project": [], "replace": ["replace"], "sample": ["sample"]}
_ENDED = np.array([False]), np.array([True])


class _Loops(NamedTuple):
    """A bank, and the kernels of every step with it and the array that each fills."""

    bank: kernels.Bank
    refused: Callable[..., Any]
    explained: Callable[..., Any]
    inside: Callable[..., Any]


class BoundGuard(Guard):
    """Allows what all of an env's `alive` models allow, or its `fitted` one. Here all are alive for good.

    `view`, if not None, is told of each corrected action. `search(actions, models)` makes what proposes
    corrections, each of which goes through the monitor.
    """

    def __init__(self, env: Any, binding: Binding, correction: str, view: Any, search: Any) -> None:
        vector = isinstance(env, VectorEnv)
        self._count: int = env.num_envs if vector else 1
        self._batch: tuple[int, ...] = (self._count,) if vector else ()
        observed = env.single_observation_space if vector else env.observation_space
        batched = vector and binding.batched
        self.sensor = Sensor(binding.sense, observed, binding.sensor_error, vector, batched)
        self.actions = actions_of(
            binding.control, env.single_action_space if vector else env.action_space, batched
        )
        self._fallback = binding.fallback
        if not callable(binding.fallback):
            self._fallback = self.actions.rows(binding.fallback, (), "fallback").repeat(self._count, axis=0)
        instances = binding.instances()
        models = [model for model, _ in instances]
        require_names("sense", self.sensor.names, models, instances[0][1])
        require_names("control", self.actions.names, models)
        interface = Interface(
            self.sensor.names,
            self.actions.names,
            binding.period,
            binding.tolerance,
            self.actions.rounding,
            binding.learns,
        )
        self.models = [MonitoredModel(*it, interface, binding.allow_unproved) for it in instances]
        self.verified = all(model.proved for model in self.models)
        self.alive = np.ones((len(self.models), self._count), bool)
        self.fitted: dict[int, MonitoredModel] = {}
        self._every, self._search = np.arange(self._count), search(self.actions, self.models)
        self._require_work()
        self._correction, self._view = correction, view
        self._generator = np.random.default_rng()
        self._fits, self._inside, self._left = (
            self.alive.copy(),
            np.ones(self._count, bool),
            self._every.copy(),
        )
        self._now: Any = None  # the reading of the present state
        self._observations: Any = None  # kept only for a fallback that is a function
        self._before = self._chosen = self._after = np.empty((0, 0))  # of the last step

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loops"}

    def seed(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def begin(self, observations: Any, which: np.ndarray) -> bool:
        self._start(observations)
        self._fits |= which
        return self._loops.inside(self._after)

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        rows = self.actions.rows(actions, self._batch)
        chosen = self.actions.chosen(rows)
        which = self._every if unchecked is None else self._every[~unchecked]
        verdicts, proposed = np.zeros(self._count, np.int8), rows.copy() if self._view else rows
        if count := self._loops.refused(self._present(), which, chosen):
            self._correct(self._left[:count], rows, chosen, verdicts)
        self._reconsider(rows, chosen, verdicts, unchecked)
        if self._view:
            self._view.show_proposals({i: proposed[i] for i in np.flatnonzero(verdicts).tolist()})
        self._before, self._chosen = self._now, chosen
        return self.actions.executed(rows, self._batch), verdicts

    def conforms(self, observations: Any, ended: Any, idle: Any = None, finals: Any = None) -> bool:
        fit = self._loops.explained(*self._step(observations, ended, finals))
        if not fit and idle is not None:
            self._fits |= idle
            fit = everywhere(self._fits)
        return self._loops.inside(self._after) and fit

    def findings(self) -> Findings:
        return Findings.of_one_model(self._fits[0], self._inside)

    def cause(self, i: int, lapse: Lapse) -> str:
        if lapse is Lapse.OFF_MODEL:
            return f'the step is off the model "{self.models[0].model.name}": {self.mismatch(i, 0)}'
        return self._stuck_cause(i) if lapse is Lapse.STUCK else self._outside_cause(i, self.models[0])

    def mismatch(self, i: int, k: int) -> str:
        return off_model_cause(self.models[k], self._before[i], self._chosen[i], self._after[i])

    def show(self, proved: np.ndarray) -> None:
        if self._view:
            self._view.screen.labels = {i: [("UNPROVED", "alarm")] for i in np.flatnonzero(~proved).tolist()}

    def margins(self, which: np.ndarray) -> np.ndarray:
        step = self._before[which], self._chosen[which], self._after[which]
        return np.max([model.margins(*step) for model in self.models], axis=0)

    def masks(self) -> np.ndarray:
        """Where no action is allowed, the mask holds the fallback alone, which is what would run."""
        if not isinstance(self.actions, DiscreteActions):
            raise ValueError("action masks need a Discrete action space")
        masks = kernels.allowed(self._loops.bank, self._present(), self._every, self.actions.table[None])
        if len(stuck := np.flatnonzero(~masks.any(axis=1))):
            masks[stuck, self._fallbacks(stuck)] = True
        return masks

    @cached_property
    def _loops(self) -> _Loops:
        """Delete it when `fitted` changes."""
        bank, table = bank_of(self.models, self.alive, self.fitted), np.empty((0, 0))
        return _Loops(
            bank,
            prepared(kernels.refused, bank, self._left, given=(table, self._every, table)),
            prepared(kernels.explained, bank, self._fits, given=(table, table, table, _ENDED[0])),
            prepared(kernels.inside, bank, self._inside, given=(table,)),
        )

    def _require_work(self) -> None:
        box = not isinstance(self.actions, DiscreteActions)
        bounded = (
            isinstance(self.actions, DiscreteActions)
            or np.isfinite(self.actions.high - self.actions.low).all()
        )
        table = self.actions.chosen(self._search.landmarks)
        choices = dict(zip(self.actions.names, table.T, strict=True)) if bounded else {}
        if not any(it.could_intervene(choices, box) for it in self.models):
            raise self.models[0].model.error(NEVER_INTERVENES)

    def _stuck_cause(self, i: int, kind: str = "") -> str:
        state = listed(self.sensor.names, self._before[i])
        return f"the shield found no allowed action{kind} at {state}, and ran the fallback"

    def _outside_cause(self, i: int, model: MonitoredModel) -> str:
        values = listed((*model.constants, *self.sensor.names), [*model.constants.values(), *self._after[i]])
        assumed = f'the assumptions of the model "{model.model.name}"'
        return f"outside the invariant `{model.invariant}` or {assumed}, at {values}"

    def _start(self, observations: Any) -> None:
        if observations is not None:
            self._observe(observations)
        self._after = self._now

    def _step(self, observations: Any, ended: Any, finals: Any) -> tuple[np.ndarray, ...]:
        """Read where the step ended. Returns the arguments of the model monitor."""
        self._start(observations)
        ended = np.array(ended, bool).reshape(self._batch) if self._batch else _ENDED[bool(ended)]
        if finals is not None:
            self._after, last = self._now.copy(), list(finals[ended])
            self._after[ended] = self.sensor.read(self.sensor.stacked(last), len(last))
        return self._before, self._chosen, self._after, ended

    def _present(self) -> np.ndarray:
        if self._now is None:
            raise ResetNeeded("call reset on the shield before step: it reads the state from observations")
        return self._now

    def _observe(self, observations: Any) -> None:
        self._now = self.sensor.read(observations, self._count)
        if callable(self._fallback):
            self._observations = copy.deepcopy(observations)  # a wrapper outside may change them in place

    def _fallbacks(self, which: np.ndarray) -> np.ndarray:
        if not callable(self._fallback):
            return self._fallback[: len(which)]
        each = self.sensor.apart(self._observations)
        return np.concatenate([self.actions.rows(self._fallback(each[i]), (), "fallback") for i in which])

    def _correct(self, which: np.ndarray, rows: np.ndarray, chosen: np.ndarray, verdicts: np.ndarray) -> None:
        """For each rejected action, the first that the monitor passes: the correction, or else another."""
        loops, replace, proposed = self._loops, self._correction == "replace", rows.copy()
        for attempt in _FIRST[self._correction] + self._search.projections:
            if attempt == "sample":
                found = self._search.sample(loops.bank, self._now, which, self._generator)
            elif attempt == "replace":
                found = self._fallbacks(which)
            else:
                found = attempt(loops.bank, self._now, which, proposed, self._fallbacks(which))
            self._put(which, self.actions.snapped(found), rows, chosen)
            verdicts[which] = UNSAFE_FALLBACK if replace and attempt != "replace" else UNSAFE_ACTION
            if not (count := loops.refused(self._now, which, chosen)):
                return
            which = self._left[:count]
        self._put(which, self._fallbacks(which), rows, chosen)
        verdicts[which] = self._stuck(which)

    def _put(self, which: np.ndarray, found: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> None:
        """Take other actions in these envs, which are in order."""
        at = which if len(which) < self._count else slice(None)  # a slice is several times quicker
        rows[at], chosen[at] = found, self.actions.chosen(found)

    def _stuck(self, which: np.ndarray) -> Any:
        """The verdicts for envs in which nothing is allowed."""
        return NO_SAFE_ACTION

    def _reconsider(
        self, rows: np.ndarray, chosen: np.ndarray, verdicts: np.ndarray, unchecked: np.ndarray | None
    ) -> None:
        """A last chance to change the actions, in place."""
