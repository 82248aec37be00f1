"""The life of every shield: episodes begin, actions are filtered, steps are judged, and `info` says so."""

import warnings
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from handrail.envs.runtime.checks import magnitude
from handrail.shield.enforcement.guard import (
    EXPERIMENT,
    NO_MODEL,
    NO_SAFE_ACTION,
    SOURCES,
    Findings,
    Guard,
    Lapse,
    ShieldWarning,
)

OFF_MODEL = ("guard", "speculate")
UNGUARDED = (NO_SAFE_ACTION, NO_MODEL)
MOST_CAUSES = 10  # after which every warning has the same text, which Python shows once
_AGAIN = f'safety is not guaranteed in more than {MOST_CAUSES} episodes now; info["proved"] says in which'
_SOURCES = np.array(SOURCES, dtype=object)


class LifeCycle:
    """Justified Speculative Control (Fulton and Platzer, Sections III-C and III-D) for `count` envs.

    A wrapper calls `begin` for every new episode, `guard.filter(actions, unchecked)` before a step and
    `finish` after it. It then takes the `report`, and calls `warn` last.

    `proved` is decided here and nowhere else. It is True while the guarantee has held throughout the episode.
    `calm` says that a usual step will leave `standing`, the lasting entries of `info`, as it is.
    """

    def __init__(
        self,
        guard: Guard,
        count: int,
        actions: Space,
        penalty: float,
        off_model: str,
        off_model_reward: float,
    ) -> None:
        if off_model not in OFF_MODEL:
            raise ValueError(f"unknown off_model {off_model!r}; use one of {', '.join(OFF_MODEL)}")
        self.guard, self.calm, self.standing = guard, False, dict[str, np.ndarray]()
        self.unchecked = np.zeros(count, bool) if off_model == "speculate" else None
        self.no_action = _neutral(actions)
        self.set_penalty(penalty)
        self._reasons = np.array(guard.reasons, dtype=object)
        self._weight, self._distances = magnitude("off_model_reward", off_model_reward), np.zeros(count)
        self._verdicts, self._interventions = np.zeros(count, np.int8), np.zeros(count, np.int64)
        self._held, self._losses, self._causes = np.full(count, guard.verified), list[str](), 0

    def set_penalty(self, penalty: float) -> None:
        self.penalty, verdicts = magnitude("penalty", penalty), range(len(self.guard.reasons))
        self.penalties = [self.penalty * (0 < verdict != EXPERIMENT) for verdict in verdicts]
        self._rewards = -np.array(self.penalties)

    def reset(self, observations: Any, which: np.ndarray, seed: Any) -> None:
        """`begin`, for a reset that the caller asked for."""
        if seed is not None:
            entropy = [int(part) for part in np.ravel(seed) if part is not None]
            self.guard.seed(np.random.default_rng(entropy).spawn(1)[0])  # apart from the env's own numbers
        self._losses = []
        self.begin(observations, which)

    def first_report(self) -> dict[str, Any]:
        """The `report` of a reset, at which nothing has been executed."""
        return self.report(np.array([self.no_action]).repeat(len(self._held), axis=0))

    def begin(self, observations: Any, which: np.ndarray) -> None:
        self._verdicts[which] = self._interventions[which] = 0
        if (usual := self.guard.begin(observations, which)) and self.calm:
            return
        self._held[which] = self.guard.verified
        self._trust_again(which)
        old = self.standing
        self._judge(self.guard.findings(), which, np.zeros_like(which), "it starts")
        self.standing = {name: np.where(which, it, old.get(name, it)) for name, it in self.standing.items()}
        self.calm = usual and bool(which.all() and self.standing["proved"].all())

    def finish(
        self, verdicts: np.ndarray, observations: Any, rewards: Any, ended: Any, idle: Any, finals: Any
    ) -> np.ndarray:
        """Take in a step, as `Guard.conforms` does. Returns the rewards, with the shield's share."""
        usual = self.guard.conforms(observations, ended, idle, finals)
        self._verdicts = verdicts = verdicts.copy() if idle is None else verdicts * ~idle
        rewards, present = np.array(rewards, float), verdicts.tobytes().strip(b"\0")
        if present:
            self._interventions += verdicts.astype(bool).astype(np.int64)  # mixed types are slow to add
        if present and self.penalty:
            rewards += self._rewards.take(verdicts)
        if usual and self.calm and NO_SAFE_ACTION not in present and NO_MODEL not in present:
            return rewards
        return rewards + self.review(verdicts, usual, idle)

    def review(self, verdicts: np.ndarray, usual: bool, idle: Any = None) -> np.ndarray:
        """Bring `standing` up to date after an eventful step. Returns the off-model rewards."""
        stuck = (verdicts == NO_SAFE_ACTION) | (verdicts == NO_MODEL)
        self._judge(self.guard.findings(), True if idle is None else ~idle, stuck, "the step ends")
        self.calm = usual and not self._losses and bool((self._held == self.guard.verified).all())
        if idle is not None:
            self._distances[idle] = 0.0  # a reset earns nothing
        on_model = self.standing["on_model"] if idle is None else self.standing["on_model"] | idle
        if self.unchecked is not None:
            np.logical_not(on_model, out=self.unchecked)
        return self._off_model_rewards(on_model)

    def report(self, executed: Any) -> dict[str, Any]:
        """The entries of `info`, with a row for each env."""
        report = {
            "intervened": self._verdicts.astype(bool),
            "reason": self._reasons.take(self._verdicts),
            "executed_action": executed,
            "episode_interventions": self._interventions.copy(),
        }
        self.standing["model_source"].setflags(write=False)  # steps share it: objects are slow to copy
        for name, values in self.standing.items():
            report[name] = values if name == "model_source" else values.copy()
        return report

    def warn(self) -> None:
        """A warning raised as an error takes the step's result with it, so the next step repeats it."""
        for loss in self._losses:
            warnings.warn(loss, ShieldWarning, stacklevel=3)
        self._losses = []

    def masks(self) -> np.ndarray:
        return self.guard.masks() if self.unchecked is None else self.guard.masks() | self.unchecked[:, None]

    def forget(self) -> None:
        """Make all the given models feasible again. A guarantee that was lost stays lost."""
        every = np.ones(len(self._held), bool)
        self.guard.forget(every)
        self._trust_again(every)

    def _trust_again(self, which: np.ndarray) -> None:
        self._distances[which], self.calm = 0.0, False
        if self.unchecked is not None:
            self.unchecked[which] = False

    def _judge(self, found: Findings, which: Any, stuck: np.ndarray, event: str) -> None:
        lost = (which & self._held & (stuck | ~(found.foreseen & found.in_invariant))).nonzero()[0]
        if len(lost):
            self._held[lost], i = False, int(lost[0])
            lapse = Lapse.STUCK if stuck[i] else Lapse.OUTSIDE if found.foreseen[i] else Lapse.OFF_MODEL
            self._causes += 1
            self._losses.append(self._worded(lost, lapse, event) if self._causes <= MOST_CAUSES else _AGAIN)
        self.standing = {
            "proved": self._held & self.guard.faithful,
            "on_model": found.feasible_models > 0,
            "in_invariant": found.in_invariant.copy(),
            "feasible_models": found.feasible_models.copy(),
            "model_source": _SOURCES.take(found.sources),
        }
        self.guard.show(self.standing["proved"])

    def _worded(self, lost: np.ndarray, lapse: Lapse, event: str) -> str:
        i = int(lost[0])
        cause = f"{event} " * (lapse is Lapse.OUTSIDE) + self.guard.cause(i, lapse)
        where = f" of env {i}" * (len(self._held) > 1) + f" (and of {len(lost) - 1} more)" * (len(lost) > 1)
        return f"safety is not guaranteed for the rest of this episode{where}: {cause}"

    def _off_model_rewards(self, on_model: np.ndarray) -> np.ndarray:
        """Leaving the model costs what returning earns. Otherwise an agent learns to wait for faults."""
        distances, before = np.zeros(len(on_model)), self._distances
        if not self._weight:
            return distances
        if len(which := np.flatnonzero(~on_model)):
            distances[which] = np.maximum(-self.guard.margins(which), 0)
        self._distances = np.where(np.isfinite(distances), distances, before)
        return self._weight * (before - self._distances)


def _neutral(actions: Any) -> Any:
    """What stands for the executed action at a reset: the first, or the nearest to zero."""
    if isinstance(actions, spaces.Discrete):
        return actions.start
    return np.clip(0, actions.low, actions.high).astype(actions.dtype)
