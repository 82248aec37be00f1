"""What the wrappers ask of whatever applies a model's monitors to an env."""

from typing import Any, Protocol

import numpy as np

ALLOWED, UNSAFE_ACTION, NO_SAFE_ACTION = range(3)
REASONS = ("", "unsafe_action", "no_safe_action")
"""`info["reason"]` for each verdict. With no safe action the fallback runs, and nothing is guaranteed."""
CORRECTIONS = ("project", "replace", "sample")


class Guard(Protocol):
    """Monitors for a batch of envs. Its arrays have a row for each env, a single env's too."""

    def seed(self, generator: np.random.Generator) -> None:
        """Restart the random numbers that sample actions."""

    def filter(self, actions: Any) -> tuple[Any, np.ndarray]:
        """The actions to execute, in the form that the env takes, and a verdict on each proposal."""

    def conforms(self) -> np.ndarray:
        """After the step: whether the model monitor explains it."""

    def masks(self) -> np.ndarray:
        """Which discrete actions the controller monitor allows now."""
