"""The set M of Listing 1 in Fulton and Platzer, one for each env."""

import warnings
from collections.abc import Sequence

import numpy as np

from handrail.envs.compiled import entry
from handrail.envs.screen import Label, Screen
from handrail.shield.guard import ShieldWarning

MEMORIES = ("episode", "lifetime", "none")
GIVEN, UPDATED, FITTED, NONE = range(4)
SOURCES = np.array(["given", "updated", "fitted", "none"], dtype=object)
MOST_LABELS = 8


class FeasibleSet:
    """`alive` (models, envs) says which models are unfalsified. The first `given` are at the start.

    `sources` says, for each env, where the models in force came from.
    """

    def __init__(
        self, names: Sequence[str], given: int, proved: Sequence[bool], count: int, memory: str
    ) -> None:
        self.names, self.given, self.memory = list(names), given, checked_memory(memory)
        self.alive, self.sources = np.zeros((len(names), count), bool), np.zeros(count, np.int8)
        self._unproved = np.flatnonzero(~np.array(proved))
        self._over = np.zeros(count, bool)
        self.forget(np.ones(count, bool))

    def forget(self, which: np.ndarray) -> None:
        self.alive[: self.given, which], self.alive[self.given :, which] = True, False
        self.sources[which] = GIVEN

    def begin(self, which: np.ndarray) -> np.ndarray:
        """Start episodes. Returns the envs that are to forget what they learned."""
        self._over &= ~which
        return which & (self.memory != "lifetime")

    def acting(self, ended: np.ndarray, resets_later: bool) -> np.ndarray:
        """Where a step is evidence: not where it only resets an env whose episode had ended."""
        acting, self._over = ~self._over, ended & resets_later
        return acting

    def falsify(self, fits: np.ndarray, acting: np.ndarray) -> np.ndarray:
        """Drop the models that do not explain a step. Returns the envs that lost their last."""
        return _falsify(self.alive, fits, acting, self.sources)

    def give_up(self, i: int) -> None:
        self.sources[i] = NONE
        message = "no model explains what happened, so the shield runs the fallback and guarantees nothing"
        warnings.warn(message, ShieldWarning, stacklevel=5)

    def live(self) -> list[int]:
        """The models that are feasible in some env."""
        return _live(self.alive).tolist()

    def agreed(
        self, which: np.ndarray | slice, live: list[int], verdicts: list[np.ndarray], each: int
    ) -> np.ndarray:
        """Whether an env has a feasible model and all of them pass: (envs, each).

        `verdicts` has a flat array of that size for each model in `live`.
        """
        alive = np.ascontiguousarray(self.alive[:, which])
        table = np.array(verdicts, bool).reshape(len(live), alive.shape[1], each)
        return _agreed(alive, np.array(live, np.int64), table)

    def of(self, i: int) -> list[str]:
        return [self.names[k] for k in np.flatnonzero(self.alive[:, i])]

    def report(self) -> dict[str, np.ndarray]:
        """Entries for `info`."""
        proved = self.sources < FITTED
        if len(self._unproved):
            proved &= ~self.alive[self._unproved].any(axis=0)
        return {
            "feasible_models": self.alive.sum(axis=0),
            "model_source": SOURCES.take(self.sources),
            "proved": proved,
        }

    def show(self, screen: Screen, proved: np.ndarray) -> None:
        """Have each frame say whether the guarantee is proved, and which models are left."""
        screen.labels = {i: self._labels(i, sure) for i, sure in enumerate(proved.tolist())}

    def _labels(self, i: int, proved: bool) -> list[Label]:
        doubts = {FITTED: "UNPROVED: fitted model", NONE: "UNPROVED: no model left"}
        status: Label = ("PROVED", "good") if proved else (doubts.get(self.sources[i], "UNPROVED"), "alarm")
        shown = [k for k, alive in enumerate(self.alive[:, i]) if alive or k < self.given]
        if len(shown) > MOST_LABELS:
            return [status, (f"{self.alive[:, i].sum()} of {len(shown)} models left", status[1])]
        return [status, *((self.names[k], "good" if self.alive[k, i] else "struck") for k in shown)]


def checked_memory(memory: str) -> str:
    if memory not in MEMORIES:
        raise ValueError(f"unknown memory {memory!r}; use one of {', '.join(MEMORIES)}")
    return memory


# These are compiled because one env's step is otherwise mostly numpy's overhead.


@entry
def _falsify(alive: np.ndarray, fits: np.ndarray, acting: np.ndarray, sources: np.ndarray) -> np.ndarray:
    lost = sources < FITTED
    for k in range(len(alive)):
        for i in range(len(lost)):
            alive[k, i] &= fits[k, i] | (not acting[i])
            lost[i] &= not alive[k, i]
    return np.flatnonzero(lost)


@entry
def _live(alive: np.ndarray) -> np.ndarray:
    return np.array([k for k in range(len(alive)) if alive[k].any()], np.int64)


@entry
def _agreed(alive: np.ndarray, live: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    _, envs, each = verdicts.shape
    passes, judged = np.zeros((envs, each), np.bool_), np.zeros(envs, np.bool_)
    for row, k in enumerate(live):
        for i in range(envs):
            if alive[k, i]:
                for j in range(each):
                    passes[i, j] = verdicts[row, i, j] and (passes[i, j] or not judged[i])
                judged[i] = True
    return passes
