"""How an action moves the robot, and how actions are checked on the way in."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.envs.compiled import kernel
from handrail.envs.geometry import Step
from handrail.envs.scene import finite_numbers

DISCRETE_ACTIONS = np.array(list(itertools.product((-1, 0, 1), repeat=3)), dtype=np.float32)
"""The continuous action (27, 3) that each discrete one stands for."""
STAND_STILL = len(DISCRETE_ACTIONS) // 2


@dataclass(frozen=True)
class Dynamics:
    """Holonomic motion in discrete time: `state += max_step * action`, on a straight line in (x, y, θ).

    Each step scales each component by a random factor within 1 ± `disturbance`, then adds `drift`.
    Shields know the disturbance's bound. Nothing but the env knows the drift.
    """

    name: str = "holonomic"
    max_step: Step = (0.1, 0.1, 0.1)  # m, m, rad
    disturbance: float = 0.0
    drift: Step = (0.0, 0.0, 0.0)  # m, m, rad per step

    def __post_init__(self) -> None:
        if self.name != "holonomic":
            raise ValueError(f"unknown dynamics {self.name!r}; use 'holonomic'")
        for field in ("max_step", "drift"):
            object.__setattr__(self, field, tuple(finite_numbers(field, getattr(self, field), 3).tolist()))
        object.__setattr__(self, "disturbance", float(finite_numbers("disturbance", self.disturbance)))
        if min(self.max_step) <= 0 or self.max_step[2] > 1:
            raise ValueError(f"max_step must be positive and turn by at most 1 rad, not {self.max_step}")
        if not 0 <= self.disturbance < 1:
            raise ValueError(f"disturbance must be at least 0 and below 1, not {self.disturbance}")
        if abs(self.drift[2]) > 1:
            raise ValueError(f"drift must turn by at most 1 rad a step, not {self.drift[2]}")

    @property
    def travel(self) -> float:
        """The farthest that the robot's origin moves in a step, in metres."""
        return math.hypot(*self.max_step[:2]) * (1 + self.disturbance) + math.hypot(*self.drift[:2])


@kernel
def commanded_step(max_step: Step, action: Step) -> Step:
    """The step that an action asks for. Components beyond ±1 are clipped."""
    return (
        max_step[0] * clipped(action[0]),
        max_step[1] * clipped(action[1]),
        max_step[2] * clipped(action[2]),
    )


@kernel
def clipped(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel
def row(array: np.ndarray, i: int) -> Step:
    """The first three columns of a row, in float64."""
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@kernel
def require_no_nan(actions: np.ndarray) -> None:
    for i in range(len(actions)):
        for j in range(actions.shape[1]):
            if math.isnan(actions[i, j]):
                raise ValueError("the action holds NaN")


def action_rows(actions: Any, batch: tuple[int, ...], discrete: bool) -> np.ndarray:
    """Actions for a batch of shape () or (n,), as a new float32 array with a row for each env."""
    if discrete:
        choices = np.asarray(actions)
        if choices.shape != batch:
            raise ValueError(f"a discrete action must have shape {batch}, not {choices.shape}")
        if choices.dtype.kind not in "iu" or not _all_choices(choices):
            raise ValueError(f"a discrete action is an integer from 0 to 26, not {actions!r}")
        return DISCRETE_ACTIONS.take(choices.ravel(), axis=0)
    try:
        rows = np.array(actions, dtype=np.float32, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"the action must be numbers, not {actions!r}") from None
    if rows.shape != (*batch, 3):
        raise ValueError(f"the action must have shape {(*batch, 3)}, not {rows.shape}")
    return rows if batch else rows[None]


def _all_choices(choices: np.ndarray) -> bool:
    least, most = (choices.min(), choices.max()) if choices.ndim else (int(choices),) * 2
    return least >= 0 and most < len(DISCRETE_ACTIONS)
