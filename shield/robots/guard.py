"""What the guards of our robot envs share: they carry actions between the env and a filter."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from handrail.envs.runtime.randomness import new_streams
from handrail.shield.enforcement.guard import ALLOWED, Guard, ShieldWarning


class RobotGuard(Guard):
    """A subclass has `robots`, its filter, and implements `_correct`, `_masks` and the rest of `Guard`."""

    robots: Any

    def __init__(self, env: Any, gains: tuple[float, ...] = (1.0,)) -> None:
        """`gains` are those that the filter allows for."""
        self._env, self._simulator, self._view = env, env.simulator, env.view
        self._batch = (env.num_envs,) if isinstance(env, VectorEnv) else ()
        self._executed = np.zeros((len(env.simulator.states), env.simulator.actions.size), np.float32)
        self._can_brake: np.ndarray | None = None  # of the robots that have just begun
        self.faithful = _follows_model(env.simulator, gains)

    def seed(self, generator: np.random.Generator) -> None:
        self.robots.search.streams[:] = new_streams(generator, len(self._executed))

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        known = self._simulator.actions
        proposed = known.rows(actions, self._batch)
        self._executed = rows = proposed.copy()
        verdicts = self._correct(rows, unchecked)
        if unchecked is not None:
            rows[unchecked], verdicts[unchecked] = proposed[unchecked].clip(-1, 1), ALLOWED
        if self._view:
            self._view.show_proposals({int(i): proposed[i].copy() for i in np.flatnonzero(verdicts)})
        executed = rows if self._batch else rows[0]
        return known.from_rows(executed) if known.discrete else executed, verdicts

    def _correct(self, rows: np.ndarray, unchecked: np.ndarray | None) -> np.ndarray:
        """Replace the rows that are not allowed, and return the verdicts."""
        raise NotImplementedError

    def masks(self) -> np.ndarray:
        if not self._simulator.discrete:
            raise ValueError("action masks need discrete actions: make the env with discrete=True")
        return self._masks()

    def _masks(self) -> np.ndarray:
        raise NotImplementedError

    def inside(self) -> np.ndarray:
        if self._can_brake is not None:
            return self._can_brake
        return (self._env.final_cost if self._batch else self._simulator.episodes["cost"]) == 0

    def _outside(self, i: int) -> str:
        if self._can_brake is None:
            return f"in a collision, at {self._after[i].tolist()}"
        return f"where the robot cannot brake in time, at {self._simulator.states[i].tolist()}"

    @property
    def _after(self) -> np.ndarray:
        """Where the last step ended. Not kept here: joblib would store it as an array of its own."""
        return self._env.final_state if self._batch else self._simulator.states


def _follows_model(simulator: Any, gains: tuple[float, ...]) -> bool:
    """Warns if it does not."""
    if drifts := any(simulator.dynamics.drift):
        cause = "the env has a drift that the shield's model does not know, so nothing is guaranteed"
        warnings.warn(cause, ShieldWarning, stacklevel=8)
    for gain in (unknown := set(simulator.gains) - set(gains)):
        cause = f"the shield's model does not know the gain of {gain:g}, so nothing is guaranteed"
        warnings.warn(f"{cause}; list it in the env's possible_gains", ShieldWarning, stacklevel=8)
    return not (drifts or unknown)
