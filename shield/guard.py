"""What the wrappers ask of whatever applies a model's monitors to an env."""

from typing import Any, Protocol

import numpy as np

ALLOWED, UNSAFE_ACTION, NO_SAFE_ACTION, UNSAFE_FALLBACK, NO_MODEL, EXPERIMENT = range(6)
REASONS = ("", "unsafe_action", "no_safe_action", "unsafe_fallback", "no_model", "experiment")
"""`info["reason"]` for each verdict. With no safe action, or no model left, the fallback runs and nothing is
guaranteed. With an unsafe fallback, the nearest allowed action runs in its place."""
CORRECTIONS = ("project", "replace", "sample")


class ShieldWarning(UserWarning):
    """The shield goes on, but its guarantee does not hold."""


class Guard(Protocol):
    """Monitors for a batch of envs. Its arrays have a row for each env, a single env's too.

    Actions and observations have the form that the env uses.
    """

    senses: bool = False
    """Whether it keeps anything between steps. Only then need a step call `begin` and `findings`."""
    feasible: Any = None
    """The `FeasibleSet`, if it learns which of several models is true."""

    def forget(self, which: np.ndarray) -> None:
        """Make all the given models feasible again where `which` is true."""
        return None

    def seed(self, generator: np.random.Generator) -> None:
        """Restart the random numbers that sample actions."""

    def begin(self, observations: Any, which: np.ndarray) -> dict[str, np.ndarray]:
        """Start an episode where `which` is true. Returns entries for the `info` of the reset."""
        return {}

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        """The actions to execute, and a verdict on each proposal. Where `unchecked`, any is allowed."""

    def conforms(self, observations: Any, ended: Any, finals: Any = None) -> np.ndarray:
        """After the step: whether the model monitor explains it. `finals` is Gymnasium's `final_obs`."""

    def findings(self) -> dict[str, np.ndarray]:
        """After `conforms`: more entries for the step's `info`."""
        return {}

    def margins(self, which: np.ndarray) -> np.ndarray:
        """After `conforms`: the quantitative model monitor of the envs with these indices."""

    def masks(self) -> np.ndarray:
        """Which discrete actions the controller monitor allows now."""
