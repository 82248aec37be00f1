"""Several bound models as the candidates of μ-learning, with their updates, fits and experiments."""

from typing import Any

import numpy as np

from handrail.shield.binding.guard import BoundGuard
from handrail.shield.binding.monitored import MonitoredModel
from handrail.shield.binding.options import Binding
from handrail.shield.enforcement.guard import (
    ALLOWED,
    EXPERIMENT,
    FITTED,
    GIVEN,
    NO_MODEL,
    NO_SAFE_ACTION,
    NONE,
    UNSAFE_ACTION,
    UPDATED,
    Lapse,
)
from handrail.shield.learning.closure import require_updates
from handrail.shield.learning.guard import Candidates
from handrail.shield.learning.recovery import StepRecord, updated_models


class BoundModels(BoundGuard, Candidates):
    """`models` are those given, then their updates, which wait until no given one is left.

    `fitted` has the unproved model of each env that has come to that. `discarded` says why updates were.
    `search`, `experiments` and `fitter` make the untrusted searches, from the models.
    """

    def __init__(
        self,
        env: Any,
        binding: Binding,
        correction: str,
        view: Any,
        search: Any,
        experiments: Any,
        fitter: Any,
    ) -> None:
        super().__init__(env, binding, correction, view, search)
        require_updates(binding.updates, binding.horizon)
        given, names = list(self.models), binding.labels([(it.model, it.constants) for it in self.models])
        reserve, self.discarded = updated_models(given, names, binding.updates, binding.horizon)
        self.models += reserve.values()
        self.names, self.given = [*names, *reserve], len(given)
        self.alive = np.zeros((len(self.models), self._count), bool)
        self._fits = self.alive.copy()
        if reserve:  # an update may name values that the search should try
            self._search = search(self.actions, self.models)
        self._fitter = fitter(given, binding.fit_unproved) if binding.fit_unproved else None
        self._record = StepRecord(self._count, given[0].interface) if reserve or self._fitter else None
        self._experiments = experiments(self.models, self._search.table) if binding.experiments else None

    def forget(self, which: np.ndarray) -> None:
        self._set_fitted({i: model for i, model in self.fitted.items() if not which[i]})
        if self._record:
            self._record.forget(which)

    def begin(self, observations: Any, which: np.ndarray) -> bool:
        self._start(observations)
        return False

    def explain(self, observations: Any, ended: Any, idle: Any, finals: Any) -> np.ndarray:
        self._loops.explained(*(step := self._step(observations, ended, finals)))
        if self._record:
            acting = np.ones(self._count, bool) if idle is None else ~idle
            self._record.add(step, acting)
            for i, model in self.fitted.items():
                if acting[i] and not model.explains(*(part[i : i + 1] for part in step)):
                    self.recover(i, FITTED)
        return self._fits

    def inside(self) -> np.ndarray:
        self._loops.inside(self._after)
        return self._inside

    def recover(self, i: int, source: int) -> int:
        """Section IV-A: updates that explain the record; a fitted model, if allowed; or the fallback."""
        if not self._record:
            return NONE
        steps = self._record.of(i)
        for k in range(self.given, len(self.models)) if source == GIVEN else ():
            self.alive[k, i] = self.models[k].explains(*steps).all()
        if self.alive[:, i].any():
            return UPDATED
        if self._fitter:
            self._set_fitted(self.fitted | {i: self._fitter.fit(*steps)})
        return FITTED if self._fitter else NONE

    def cause(self, i: int, lapse: Lapse) -> str:
        if lapse is Lapse.STUCK:
            return self._stuck_cause(i, " that its models have in common")
        models = [self.models[k] for k in np.flatnonzero(self.alive[:, i])]
        return self._outside_cause(i, min(models, key=lambda it: it.in_invariant(self._after)[i]))

    def masks(self) -> np.ndarray:
        """With `experiments`, where some allowed action is one, the mask holds only those."""
        masks = super().masks()
        if self._experiments:
            tests = masks & self._experiments.allowed(self._loops.bank, self._now)
            masks = np.where(tests.any(axis=1, keepdims=True), tests, masks)
        return masks

    def _stuck(self, which: np.ndarray) -> Any:
        has_model = self.alive[:, which].any(axis=0) | np.isin(which, list(self.fitted))
        return np.where(has_model, NO_SAFE_ACTION, NO_MODEL)

    def _reconsider(
        self, rows: np.ndarray, chosen: np.ndarray, verdicts: np.ndarray, unchecked: np.ndarray | None
    ) -> None:
        """Put the nearest allowed experiment in place of an action that is none."""
        if not self._experiments:
            return
        best = self._experiments.nearest(self._loops.bank, self._now, chosen)
        if unchecked is not None:
            best[unchecked] = -1
        if len(which := (best >= 0).nonzero()[0]):
            tests, values = rows.copy(), chosen.copy()
            self._put(which, self.actions.snapped(self._search.landmarks[best[which]]), tests, values)
            best[self._left[: self._loops.refused(self._now, which, values)]] = -1
            which = (best >= 0).nonzero()[0]
            rows[which], chosen[which] = tests[which], values[which]
            verdicts[which] = np.where(verdicts[which] == ALLOWED, EXPERIMENT, UNSAFE_ACTION)

    def _set_fitted(self, fitted: dict[int, MonitoredModel]) -> None:
        if fitted != self.fitted:
            self.fitted = fitted
            vars(self).pop("_loops", None)
