"""The set M of Listing 1 in Fulton and Platzer, one for each env."""

from typing import Any

import numpy as np

from handrail.envs.runtime.compiled import entry
from handrail.shield.enforcement.guard import FITTED, GIVEN, NONE

MEMORIES = ("episode", "lifetime", "none")
MOST_LABELS = 8


class FeasibleSet:
    """Keeps `candidates.alive` (models, envs). `sources` says where each env's models in force came from."""

    def __init__(self, candidates: Any, memory: str) -> None:
        if memory not in MEMORIES:
            raise ValueError(f"unknown memory {memory!r}; use one of {', '.join(MEMORIES)}")
        self._candidates, self.names, self.given = candidates, list(candidates.names), candidates.given
        self.memory, self.sources = memory, np.zeros(self.alive.shape[1], np.int8)
        self.forget(np.ones(len(self.sources), bool))

    @property
    def alive(self) -> np.ndarray:
        """Not kept here: joblib would store it as an array of its own."""
        return self._candidates.alive

    def forget(self, which: np.ndarray) -> None:
        self.alive[: self.given, which], self.alive[self.given :, which] = True, False
        self.sources[which] = GIVEN

    def falsify(self, fits: np.ndarray) -> np.ndarray:
        """Drop the models that do not explain a step, if there is a memory. Returns how many do."""
        return _falsify(self.alive, fits, self.memory != "none")

    def labels(self, i: int, proved: bool) -> list[tuple[str, str]]:
        """For a frame: whether the guarantee holds, and which models are left."""
        doubts = {FITTED: "UNPROVED: fitted model", NONE: "UNPROVED: no model left"}
        status = ("PROVED", "good") if proved else (doubts.get(self.sources[i], "UNPROVED"), "alarm")
        shown = [k for k, alive in enumerate(self.alive[:, i]) if alive or k < self.given]
        if len(shown) > MOST_LABELS:
            return [status, (f"{self.alive[:, i].sum()} of {len(shown)} models left", status[1])]
        return [status, *((self.names[k], "good" if self.alive[k, i] else "struck") for k in shown)]


@entry
def _falsify(alive: np.ndarray, fits: np.ndarray, remember: bool) -> np.ndarray:
    """Compiled, as one env's step is otherwise mostly numpy's overhead."""
    counts = np.zeros(alive.shape[1], np.int64)
    for k in range(len(alive)):
        for i in range(len(counts)):
            counts[i] += alive[k, i] and fits[k, i]
            alive[k, i] &= fits[k, i] or not remember
    return counts
