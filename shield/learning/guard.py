"""Listing 1 of Fulton and Platzer: allow what every unfalsified model allows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from handrail.shield.binding.guard import BoundGuard, Which
from handrail.shield.binding.monitored import MonitoredModel
from handrail.shield.binding.options import Binding
from handrail.shield.guard import ALLOWED, EXPERIMENT, NO_MODEL, NO_SAFE_ACTION, UNSAFE_ACTION, ShieldWarning
from handrail.shield.learning.experiments import Experiments
from handrail.shield.learning.feasible import FITTED, GIVEN, NONE, UPDATED, FeasibleSet
from handrail.shield.learning.recovery import Fitter, Record, updated_models
from handrail.shield.updates.closure import require_updates


class LearningGuard(BoundGuard):
    """`models` are those given, then their updates, which wait until no given one is left.

    `fitted` has the unproved model of each env that has come to that. `discarded` says why updates were.
    """

    physics_only = True

    def __init__(self, env: Any, binding: Binding, correction: str, view: Any = None) -> None:
        super().__init__(env, binding, correction, view)
        require_updates(binding.updates, binding.horizon)
        given, names = len(self.models), binding.labels([(it.model, it.constants) for it in self.models])
        reserve, self.discarded = updated_models(self.models, names, binding.updates, binding.horizon)
        self.models += reserve.values()
        self._search = self._new_search()
        proved = [model.proved for model in self.models]
        self.feasible = FeasibleSet(
            [*names, *reserve], given, proved, self._count, binding.memory or "episode"
        )
        self.fitted: dict[int, MonitoredModel] = {}
        self._fitter = Fitter(self.models[:given], binding.fit_unproved) if binding.fit_unproved else None
        self._record = Record(self._count, self.models[0].interface) if reserve or self._fitter else None
        self._experiments = Experiments(self.models) if binding.experiments else None
        self._found: dict[str, np.ndarray] = {}

    def forget(self, which: np.ndarray) -> None:
        self.feasible.forget(which)
        self.fitted = {i: model for i, model in self.fitted.items() if not which[i]}
        if self._record:
            self._record.forget(which)

    def begin(self, observations: Any, which: np.ndarray) -> dict[str, np.ndarray]:
        self._observe(observations)
        fresh = self._started(which)
        self._found = {name: np.where(which, it, self._found.get(name, it)) for name, it in fresh.items()}
        return self._found

    def findings(self) -> dict[str, np.ndarray]:
        return self._found

    def masks(self) -> np.ndarray:
        """With `experiments`, where some allowed action is one, the mask holds only those."""
        masks = super().masks()
        if self._experiments and len(which := self._undecided()):
            tests = self._allowed_experiments(which)
            some = tests.any(axis=1)
            masks[which[some]] = tests[some]
        return masks

    def _started(self, which: np.ndarray) -> dict[str, np.ndarray]:
        self.forget(self.feasible.begin(which))
        self._blocked &= ~which
        return self._reported(self._checked_starts(which))

    def _reported(self, in_invariant: np.ndarray) -> dict[str, np.ndarray]:
        """`proved` says that the guarantee stands, if one of the feasible models is true."""
        found = self.feasible.report() | {"in_invariant": in_invariant}
        found["proved"] &= in_invariant & ~self._blocked
        if self._view:
            self.feasible.show(self._view.screen, found["proved"])
        return found

    def _explained(self, ended: np.ndarray, restarted: bool) -> np.ndarray:
        feasible, step = self.feasible, (self._before, self._chosen, self._after, ended)
        acting = feasible.acting(ended, bool(self._batch) and not restarted)
        fits = np.zeros(feasible.alive.shape, bool)
        for k in feasible.live():
            fits[k] = self.models[k].explains(*step)
        if self._record:
            self._record.add(*step, acting)
        for i in feasible.falsify(fits, acting).tolist():
            self._recover(i)
        for i, model in self.fitted.items():
            if acting[i] and not model.explains(*(part[i : i + 1] for part in step)):
                self.fitted[i] = self._fit(i)
        self._found = found = self._reported(self._in_invariant(self._after))
        if restarted:
            self._started(ended)
        return found["feasible_models"] > 0

    def _recover(self, i: int) -> None:
        """Section IV-A: updates that explain the record; a fitted model, if allowed; or the fallback."""
        feasible = self.feasible
        if self._record and feasible.sources[i] == GIVEN:
            steps = self._record.of(i)
            for k in range(feasible.given, len(self.models)):
                feasible.alive[k, i] = self.models[k].explains(*steps).all()
        if feasible.alive[:, i].any():
            feasible.sources[i] = UPDATED
        elif self._fitter:
            feasible.sources[i], self.fitted[i] = FITTED, self._fit(i)
            message = "no proved model is left, so the shield follows a fitted one and guarantees nothing"
            warnings.warn(message, ShieldWarning, stacklevel=5)
        else:
            feasible.give_up(i)

    def _fit(self, i: int) -> MonitoredModel:
        assert self._fitter and self._record
        return self._fitter.fit(*self._record.of(i))

    def _allowed(self, which: Which, chosen: np.ndarray) -> np.ndarray:
        readings = self._present()[which]
        table = chosen.reshape(len(readings), -1, chosen.shape[1])

        def allows(model: MonitoredModel, rows: slice) -> np.ndarray:
            return model.allows(readings[rows], table[rows].reshape(-1, chosen.shape[1]))

        return self._by_all(which, table.shape[1], allows).ravel()

    def _in_invariant(self, readings: np.ndarray) -> np.ndarray:
        return self._by_all(slice(None), 1, lambda model, rows: model.in_invariant(readings[rows]))[:, 0]

    def _by_all(self, which: Which, each: int, test: Callable[..., np.ndarray]) -> np.ndarray:
        """Whether each env has a model in force, and all that it has pass `test`: (envs, each)."""
        live = self.feasible.live()
        passes = self.feasible.agreed(which, live, [test(self.models[k], slice(None)) for k in live], each)
        if self.fitted:
            for row, i in enumerate(np.arange(self._count)[which].tolist()):
                if i in self.fitted:
                    passes[row] = test(self.fitted[i], slice(row, row + 1))
        return passes

    def _stuck(self, which: np.ndarray) -> np.ndarray:
        lost = self.feasible.sources[which] == NONE
        if not lost.all():
            super()._stuck(which[~lost])
        return np.where(lost, NO_MODEL, NO_SAFE_ACTION)

    def _reconsider(
        self, rows: np.ndarray, chosen: np.ndarray, verdicts: np.ndarray, unchecked: np.ndarray | None
    ) -> None:
        """Put the nearest allowed experiment in place of an action that is none."""
        self._blocked = verdicts == NO_SAFE_ACTION
        if not self._experiments:
            return
        which = self._undecided()
        which = which if unchecked is None else which[~unchecked[which]]
        if len(which):
            alive = self.feasible.alive[:, which]
            which = which[~self._experiments.must_falsify(alive, self._now[which], chosen[which, None])[:, 0]]
        if len(which):
            tests, table = self._allowed_experiments(which), self._search.table
            distances = np.linalg.norm(table - chosen[which, None], axis=2)
            best, some = np.where(tests, distances, np.inf).argmin(axis=1), tests.any(axis=1)
            which, best = which[some], best[some]
            rows[which], chosen[which] = self._search.landmarks[best], table[best]
            verdicts[which] = np.where(verdicts[which] == ALLOWED, EXPERIMENT, UNSAFE_ACTION)
            self._blocked[which] = False

    def _undecided(self) -> np.ndarray:
        return np.flatnonzero(self.feasible.alive.sum(axis=0) > 1)

    def _allowed_experiments(self, which: np.ndarray) -> np.ndarray:
        assert self._experiments
        table = self._search.table
        tables = np.broadcast_to(table, (len(which), *table.shape))
        tests = self._experiments.must_falsify(self.feasible.alive[:, which], self._now[which], tables)
        return tests & self._allows(which, table)
