"""Justified Speculative Control's choice among allowed actions, for models that a user binds."""

import copy
import warnings
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import VectorEnv

from handrail.shield.binding.actions import DiscreteActions, actions_of
from handrail.shield.binding.monitored import Interface, MonitoredModel
from handrail.shield.binding.options import Binding
from handrail.shield.binding.search import BoxSearch, DiscreteSearch
from handrail.shield.binding.sensor import Sensor
from handrail.shield.guard import NO_SAFE_ACTION, UNSAFE_ACTION, UNSAFE_FALLBACK, Guard, ShieldWarning
from handrail.shield.logic.model import require_known

_ENDED = np.array([False]), np.array([True])
_ALL = slice(None)
Which = np.ndarray | slice  # some envs


class BoundGuard(Guard):
    """Allows what every one of `models` allows. `fits` (models, envs) says which explain the last step.

    `view`, if given, is told of each corrected action.
    """

    senses = True
    physics_only = False

    def __init__(self, env: Any, binding: Binding, correction: str, view: Any = None) -> None:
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
            self._fallback = self.actions.rows(binding.fallback, (), "fallback")
        instances = binding.instances()
        require_known([model for model, _ in instances], self.sensor.names + self.actions.names)
        interface = Interface(
            self.sensor.names,
            self.actions.names,
            binding.period,
            binding.tolerance,
            self.actions.rounding,
            self.physics_only,
        )
        self.models = [MonitoredModel(*it, interface, binding.allow_unproved) for it in instances]
        self.fits = [np.ones(self._count, bool) for _ in self.models]
        self._search = self._new_search()
        self._correction, self._view = correction, view
        self._generator = np.random.default_rng()
        self._proved = np.full(self._count, all(model.proved for model in self.models))
        if view and not self._proved.all():
            view.screen.labels = {i: [("UNPROVED", "alarm")] for i in range(self._count)}
        self._blocked = np.zeros(self._count, bool)  # where the last action was not one that the models allow
        self._now: Any = None  # the reading of the present state
        self._observations: Any = None  # kept only for a fallback that is a function
        self._before = self._chosen = self._after = np.empty((0, 0))  # of the last step

    def seed(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def begin(self, observations: Any, which: np.ndarray) -> dict[str, np.ndarray]:
        self._observe(observations)
        inside = self._checked_starts(which)
        if len(self.fits) == 1:
            return {"in_invariant": inside, "proved": self._proved.copy()}
        self.fits = [fits | which for fits in self.fits]  # a step that only resets is no evidence
        return {"in_invariant": inside, "proved": self._proved & inside}

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        rows = self.actions.rows(actions, self._batch)
        chosen = self.actions.chosen(rows)
        allowed = self._allowed(_ALL, chosen)
        if unchecked is not None:
            allowed |= unchecked
        verdicts, proposed = np.zeros(self._count, np.int8), rows.copy() if self._view else rows
        if b"\0" in allowed.tobytes():  # several times quicker than `all` on a short array
            which = np.flatnonzero(~allowed)
            rows[which], verdicts[which] = self._corrected(which, rows[which])
            chosen[which] = self.actions.chosen(rows[which])
        self._reconsider(rows, chosen, verdicts, unchecked)
        if self._view:
            self._view.show_proposals({i: proposed[i] for i in np.flatnonzero(verdicts).tolist()})
        self._before, self._chosen = self._now, chosen
        return self.actions.executed(rows, self._batch), verdicts

    def conforms(self, observations: Any, ended: Any, finals: Any = None) -> np.ndarray:
        self._observe(observations)
        self._after = self._now
        if not self._batch:
            ended = _ENDED[bool(ended)]
        elif finals is not None:
            self._after, last = self._now.copy(), list(finals[ended])
            self._after[ended] = self.sensor.read(self.sensor.stacked(last), len(last))
        return self._explained(ended, bool(self._batch) and finals is not None)

    def _explained(self, ended: np.ndarray, restarted: bool) -> np.ndarray:
        """`restarted` says that the envs that `ended` are already in their next episode."""
        if restarted:
            self._checked_starts(ended)
        self.fits = [it.explains(self._before, self._chosen, self._after, ended) for it in self.models]
        return self.fits[0] if len(self.fits) == 1 else np.any(self.fits, axis=0)

    def findings(self) -> dict[str, np.ndarray]:
        found = {"in_invariant": self._in_invariant(self._after), "proved": self._proved.copy()}
        if len(self.fits) > 1:
            found["feasible_models"] = np.sum(self.fits, axis=0)
            found["proved"] &= found["in_invariant"] & (found["feasible_models"] > 0) & ~self._blocked
        return found

    def margins(self, which: np.ndarray) -> np.ndarray:
        step = self._before[which], self._chosen[which], self._after[which]
        return np.max([model.margins(*step) for model in self.models], axis=0)

    def masks(self) -> np.ndarray:
        """Where no action is allowed, the mask holds the fallback alone, which is what would run."""
        if not isinstance(self.actions, DiscreteActions):
            raise ValueError("action masks need a Discrete action space")
        masks = self._allows(np.arange(self._count), self.actions.table)
        if len(stuck := np.flatnonzero(~masks.any(axis=1))):
            masks[stuck, self._fallbacks(stuck)] = True
        return masks

    def _new_search(self) -> DiscreteSearch | BoxSearch:
        if isinstance(self.actions, DiscreteActions):
            return DiscreteSearch(self.actions)
        named = {
            name: sorted({value for model in self.models for value in model.named_values(name)})
            for name in self.actions.names
        }
        return BoxSearch(self.actions, named)

    def _present(self) -> np.ndarray:
        if self._now is None:
            raise ResetNeeded("call reset on the shield before step: it reads the state from observations")
        return self._now

    def _observe(self, observations: Any) -> None:
        self._now = self.sensor.read(observations, self._count)
        if callable(self._fallback):
            self._observations = copy.deepcopy(observations)  # a wrapper outside may change them in place

    def _allowed(self, which: Which, chosen: np.ndarray) -> np.ndarray:
        readings = self._present()[which]
        allowed = self.models[0].allows(readings, chosen)
        for model in self.models[1:]:
            allowed &= model.allows(readings, chosen)
        return allowed

    def _allows(self, which: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        rows = np.tile(chosen, (len(which), 1)) if chosen.ndim == 2 else chosen.reshape(-1, chosen.shape[2])
        return self._allowed(which, rows).reshape(len(which), -1)

    def _in_invariant(self, readings: np.ndarray) -> np.ndarray:
        inside = self.models[0].in_invariant(readings)
        for model in self.models[1:]:
            inside &= model.in_invariant(readings)
        return inside

    def _checked_starts(self, which: np.ndarray) -> np.ndarray:
        inside = self._in_invariant(self._now)
        if (which & ~inside).any():
            model = min(self.models, key=lambda it: it.in_invariant(self._now)[which].all())
            warnings.warn(
                f"an episode starts outside the invariant `{model.invariant}` or the assumptions of the "
                f'model "{model.model.name}", so its safety is not guaranteed',
                ShieldWarning,
                stacklevel=4,
            )
        return inside

    def _fallbacks(self, which: np.ndarray) -> np.ndarray:
        if not callable(self._fallback):
            return self._fallback.repeat(len(which), axis=0)
        each = self.sensor.apart(self._observations)
        return np.concatenate([self.actions.rows(self._fallback(each[i]), (), "fallback") for i in which])

    def _corrected(self, which: np.ndarray, proposed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each rejected action, the first that the monitor passes: the correction, or else another."""
        fallbacks = self._fallbacks(which)
        rows, verdicts = fallbacks.copy(), np.full(len(which), NO_SAFE_ACTION, np.int8)
        left = np.arange(len(which))
        for method in dict.fromkeys([self._correction, "project"]):
            if method == "replace":
                found = fallbacks
            elif method == "sample":
                found = self._search.sample(self._allows, which, self._generator)
            else:
                found = self._search.nearest(self._allows, which[left], proposed[left], fallbacks[left])
            passes = self._allowed(which[left], self.actions.chosen(found))
            rows[left[passes]] = found[passes]
            in_place_of_fallback = (self._correction, method) == ("replace", "project")
            verdicts[left[passes]] = UNSAFE_FALLBACK if in_place_of_fallback else UNSAFE_ACTION
            if not len(left := left[~passes]):
                return rows, verdicts
        verdicts[left] = self._stuck(which[left])
        return rows, verdicts

    def _stuck(self, which: np.ndarray) -> np.ndarray:
        """The verdicts for envs in which nothing is allowed."""
        cause = "allowed action" if len(self.models) == 1 else "allowed action that its models have in common"
        message = f"the shield found no {cause} and runs the fallback, so safety is not guaranteed"
        warnings.warn(message, ShieldWarning, stacklevel=5)
        return np.full(len(which), NO_SAFE_ACTION)

    def _reconsider(
        self, rows: np.ndarray, chosen: np.ndarray, verdicts: np.ndarray, unchecked: np.ndarray | None
    ) -> None:
        """A last chance to change the actions, in place."""
        if len(self.models) > 1:
            self._blocked = verdicts == NO_SAFE_ACTION
