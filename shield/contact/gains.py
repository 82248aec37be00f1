"""μ-learning for a robot whose actuator gain is one of several: the contact model, once for each."""

from os import PathLike
from typing import Any

import numpy as np

from handrail.envs import WorkspaceEnv, WorkspaceVectorEnv
from handrail.envs.simulator import with_gain
from handrail.shield.contact.conformance import conformance_scratch
from handrail.shield.contact.filtering import Setting
from handrail.shield.contact.guard import ContactGuard, compiled_margins
from handrail.shield.contact.projection import SCRATCH_SHAPE
from handrail.shield.guard import NO_MODEL
from handrail.shield.learning.feasible import NONE, FeasibleSet


class GainGuard(ContactGuard):
    """A step under a smaller gain is the first part of the same step under a larger one.

    So what the model of the largest feasible gain allows is safe under them all.
    """

    senses = True

    def __init__(
        self,
        env: WorkspaceEnv | WorkspaceVectorEnv,
        model: str | PathLike[str] | None,
        correction: str,
        memory: str,
    ) -> None:
        super().__init__(env, model, correction)
        gains, count = env.simulator.possible_gains, len(env.simulator.states)
        self._motions = [tuple(with_gain(env.dynamics, gain).motion) for gain in gains]
        self._settings = [Setting(*self._setting)._replace(motion=it)[:] for it in self._motions]
        names = [f"gain {gain:g}" for gain in gains]
        self.feasible = FeasibleSet(names, len(gains), [True] * len(gains), count, memory)
        self._found = self.feasible.report()

    def begin(self, observations: Any, which: np.ndarray) -> dict[str, np.ndarray]:
        self.forget(self.feasible.begin(which))
        fresh = self._reported()
        self._found = {name: np.where(which, it, self._found[name]) for name, it in fresh.items()}
        return self._found

    def forget(self, which: np.ndarray) -> None:
        self.feasible.forget(which)

    def conforms(self, observations: Any, ended: Any, finals: Any = None) -> np.ndarray:
        feasible, ended = self.feasible, np.atleast_1d(ended)
        fits, tolerance = np.zeros_like(feasible.alive), self._simulator.world.touch
        for k in feasible.live():
            arrays = self._before, self._after, fits[k], *conformance_scratch(), self._executed
            self._filters.conform(0, len(fits[k]), self._motions[k], tolerance, *arrays)
        acting = feasible.acting(ended, bool(self._batch) and finals is None)
        if feasible.memory != "none":
            for i in feasible.falsify(fits, acting).tolist():
                feasible.give_up(i)
        counts = (fits & feasible.alive).sum(axis=0)
        self._found = self._reported() | {"feasible_models": counts}
        self._found["proved"] &= counts > 0
        if finals is not None:
            self.forget(feasible.begin(ended))
            self._reported()
        return counts > 0

    def findings(self) -> dict[str, np.ndarray]:
        return self._found

    def margins(self, which: np.ndarray) -> np.ndarray:
        steps = self._before[which], self._executed[which], self._after[which]
        return np.max([compiled_margins(self.model)(motion, *steps) for motion in self._motions], axis=0)

    def _reported(self) -> dict[str, np.ndarray]:
        report = self.feasible.report()
        if self._view:
            self.feasible.show(self._view.screen, report["proved"])
        return report

    def _groups(self) -> list[tuple[tuple, np.ndarray]]:
        """The robots that have each gain as their largest feasible one."""
        alive = self.feasible.alive
        largest = len(alive) - 1 - alive[::-1].argmax(axis=0)
        return [(self._settings[k], np.flatnonzero(largest == k)) for k in set(largest.tolist())]

    def _correct(self, rows: np.ndarray) -> None:
        states, episodes = self._simulator.states, self._simulator.episodes
        self._before[:] = states
        for setting, which in self._groups():
            own, verdicts, before = rows[which], self._verdicts[which], states[which]
            arrays = before, episodes[which], before, verdicts, np.zeros(SCRATCH_SHAPE), own
            self._filters.correct(0, len(which), setting, *arrays)
            rows[which], self._verdicts[which] = own, verdicts
        lost = self.feasible.sources == NONE
        rows[lost], self._verdicts[lost] = 0, NO_MODEL

    def _fill_masks(self, allowed: np.ndarray) -> None:
        simulator = self._simulator
        for setting, which in self._groups():
            own = allowed[which]
            arrays = simulator.states[which], simulator.episodes[which], np.zeros((2, 3)), own
            self._filters.masks(0, len(which), setting, *arrays)
            allowed[which] = own
        allowed[self.feasible.sources == NONE] = ~simulator.actions.points.any(axis=1)
