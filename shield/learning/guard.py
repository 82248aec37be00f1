"""Listing 1 of Fulton and Platzer: allow what every unfalsified model allows."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from handrail.shield.enforcement.guard import FITTED, GIVEN, NONE, UPDATED, Findings, Guard, Lapse, everywhere
from handrail.shield.learning.feasible import FeasibleSet

_SEQUELS = {
    GIVEN: "",
    UPDATED: ". An updated model takes over",
    FITTED: ". The shield follows a fitted model, which is not proved",
    NONE: ". The shield runs the fallback",
}


class Candidates(Guard, Protocol):
    """A guard with several models. In each env it obeys those that are `alive` (models, envs).

    Where it has none it runs the fallback, with the verdict `NO_MODEL`. The first `given` are alive at first.
    """

    names: Sequence[str]
    given: int
    alive: np.ndarray
    discarded: Sequence[Any] = ()

    def explain(self, observations: Any, ended: Any, idle: Any, finals: Any) -> np.ndarray:
        """In place of `conforms`: which models explain each env's step. It counts where they are alive."""

    def inside(self) -> np.ndarray:
        """Whether the step, or the start, leaves each env in the invariants of the models in force."""

    def mismatch(self, i: int, k: int) -> str:
        """Why model `k` does not explain the step of env `i`."""

    def recover(self, i: int, source: int) -> int:
        """Put other models in force in an env that has lost its last from `source`, and return theirs."""
        return NONE


class LearningGuard(Guard):
    """Drops the `candidates` that a step falsifies, for as long as `memory` says."""

    def __init__(self, candidates: Candidates, memory: str, screen: Any) -> None:
        self.candidates, self.discarded, self._screen = candidates, candidates.discarded, screen
        self.verified, self.faithful = candidates.verified, candidates.faithful
        self._set = FeasibleSet(candidates, memory)
        self._judges = candidates.alive.copy()  # the models that were in force for the last step
        self._counts = self._judges.sum(axis=0)
        self._foreseen = self._inside = self._counts > 0
        self._starting = True

    def seed(self, generator: np.random.Generator) -> None:
        self.candidates.seed(generator)

    def begin(self, observations: Any, which: np.ndarray) -> bool:
        if self._set.memory != "lifetime":
            self.forget(which)
        self.candidates.begin(observations, which)
        self._counts = self._set.alive.sum(axis=0)
        self._foreseen, self._inside, self._starting = self._counts > 0, self.candidates.inside(), True
        return False

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        return self.candidates.filter(actions, unchecked)

    def conforms(self, observations: Any, ended: Any, idle: Any = None, finals: Any = None) -> bool:
        feasible, before = self._set, self._counts
        self._judges, self._starting = feasible.alive.copy(), False
        fits = self.candidates.explain(observations, ended, idle, finals)
        self._counts = feasible.falsify(fits if idle is None else fits | idle)
        self._foreseen = self._counts > 0
        if not everywhere(self._foreseen) and feasible.memory != "none":
            for i in np.flatnonzero(~self._foreseen & (feasible.sources < FITTED)).tolist():
                feasible.sources[i] = self.candidates.recover(i, feasible.sources[i])
            self._counts = feasible.alive.sum(axis=0)
        self._inside = self.candidates.inside()
        return everywhere(self._foreseen & self._inside) and self._counts.tobytes() == before.tobytes()

    def findings(self) -> Findings:
        return Findings(self._foreseen, self._inside, self._counts, self._set.sources)

    def cause(self, i: int, lapse: Lapse) -> str:
        sequel, k = _SEQUELS[self._set.sources[i]], int(self._judges[:, i].argmax())
        if lapse is not Lapse.OFF_MODEL:
            return self.candidates.cause(i, lapse)
        if self._starting or not self._judges[k, i]:
            return f"no model is left{sequel}"
        why = self.candidates.mismatch(i, k)
        return f"no model explains what happened. By the model {self._set.names[k]}, {why}{sequel}"

    def margins(self, which: np.ndarray) -> np.ndarray:
        return self.candidates.margins(which)

    def masks(self) -> np.ndarray:
        return self.candidates.masks()

    def show(self, proved: np.ndarray) -> None:
        if self._screen:
            self._screen.labels = {i: self._set.labels(i, sure) for i, sure in enumerate(proved.tolist())}

    def feasible(self, i: int) -> list[str]:
        return [self._set.names[k] for k in np.flatnonzero(self._set.alive[:, i])]

    def forget(self, which: np.ndarray) -> None:
        self._set.forget(which)
        self.candidates.forget(which)
