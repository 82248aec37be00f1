"""A robot that accelerates in any direction, and needs room to stop."""

import math
from dataclasses import dataclass

import numpy as np

from handrail.envs.geometry.poses import Interval, Pose, Step, clipped
from handrail.envs.robots.dynamics import Defaults
from handrail.envs.robots.straight import SPEED_ROUNDING, StraightDynamics, StraightMotion
from handrail.envs.runtime.compiled import kernel, record
from handrail.envs.runtime.simd import Lanes, if_less, indexable, lanes_of, unless_less

PADDING = 1e-5  # relative room at the end of an interval, which rounding to float32 may use up
TRAINING: Defaults = {
    "rl": {"steps": 1_500_000, "gamma": 0.98},
    "shield-penalty": {"lesson_weight": 0.1, "ramp": 1.0},
    "unshielded": {"anneal": True},
    "lagrangian": {"integral_gain": 0.05},
    "sac": {"gradient_steps": 1},
    "demonstrations": {"expert": "tracker"},
    # Each q multiplies the cells.
    "graceful": {"min_width": 0.2, "min_angle": 0.4, "most_cells": 400_000, "epochs": 4}
    | {"steps_per_epoch": 400, "penalty_weight": 100.0},
    # No policy can be invariant, so repairs do little, and a smooth network has the tighter bound.
    "certified": {"hidden": (64, 64), "rounds": 16, "hinge_weight": 4.0, "decay": 0.04, "repairs": 0},
    # Each cell is carried all the way, so the network must be cheap to bound, and its bounds tight.
    "certified-arrival": {"hidden": (32, 32), "batch_size": 64, "horizon": 20, "discount": 0.93}
    | {"learning_rate": 5e-3, "effort": 1.35, "retries": 0.1, "looseness_weight": 4.0, "work": 14_000_000},
}


@kernel
def components(step: Step) -> Lanes:
    """A lane for each of x, y and θ. The fourth repeats θ."""
    return lanes_of((step[0], step[1], step[2], step[2]))


@record
class InertialMotion(StraightMotion):
    """With `discrete` actions the robot can only brake in full.

    `full` is the acceleration of one component of the pose. It and its other values may be `Lanes`.
    """

    def step(self, pose: Pose, velocity: Step, action: Step) -> Step:
        (x, y, turn), gain = velocity, self.acceleration
        return x + gain[0] * action[0] / 2, y + gain[1] * action[1] / 2, turn + gain[2] * action[2] / 2

    def brakes(self, discrete: bool, full: float) -> tuple[float, float]:
        """The weakest full braking, and the room for easing off it: b and c in inertial.kyx."""
        share = self.disturbance
        return full * (1 - share), 0.0 if discrete else (1 + share) / (1 - share) - 0.5

    def stopping_distance(self, discrete: bool, full: float, speed: float) -> float:
        weakest, easing = self.brakes(discrete, full)
        return speed * speed * (0.5 / weakest) + easing * speed

    def stopping_interval(
        self, discrete: bool, full: float, speed: float, push: float, touch: float
    ) -> Interval:
        """Where a component may go, from where it is, if it brakes after this step."""
        doubt = self.disturbance * abs(full * push)
        down = self._farthest(discrete, full, -speed, doubt - full * push, touch)
        return -down, self._farthest(discrete, full, speed, doubt + full * push, touch)

    def _farthest(self, discrete: bool, full: float, speed: float, change: float, touch: float) -> float:
        after = speed + change
        far = speed + change / 2 + self.stopping_distance(discrete, full, max(after, 0.0))
        return if_less(0.0, max(far, after), max(far * (1 + PADDING) + 2 * touch, 0.0), 0.0)

    def overspeeds(self, velocity: Step, action: Step) -> bool:
        """Whether the action plainly breaks a speed limit."""
        after = components(velocity) + components(self.acceleration) * components(action)
        return unless_less(abs(after), components(self.limits) * (1 + PADDING)) != 0

    def stopping_box(self, discrete: bool, velocity: Step, action: Step, sides: int, touch: float) -> tuple:
        """Those three intervals. The bits of `sides` say which way each makes room to hover."""
        full = components(self.acceleration)
        low, high = self.stopping_interval(discrete, full, components(velocity), components(action), touch)
        if discrete:
            # With only full braking the robot may never come to rest, and needs room to hover in.
            strongest = full * (1 + self.disturbance)
            width = (strongest / 2 + self.stopping_distance(True, full, strongest)) * (
                1 + PADDING
            ) + 4 * touch
            width, upwards = if_less(low, high, width, 0.0), components((sides & 1, sides & 2, sides & 4))
            lowered, raised = min(low, high - width), max(high, low + width)
            low, high = if_less(0.0, upwards, low, lowered), if_less(0.0, upwards, raised, high)
        lows, highs = indexable(low), indexable(high)
        return (lows[0], highs[0]), (lows[1], highs[1]), (lows[2], highs[2])

    def fallback(self, discrete: bool, velocity: Step, room: tuple, touch: float) -> Step:
        """Braking, which inertial.kyx shows to keep each component within the room that it has."""
        return (
            self._brake(discrete, 0, velocity[0], room[0], touch),
            self._brake(discrete, 1, velocity[1], room[1], touch),
            self._brake(discrete, 2, velocity[2], room[2], touch),
        )

    def _brake(self, discrete: bool, k: int, speed: float, room: Interval, touch: float) -> float:
        share = speed / (self.acceleration[k] * (1 + self.disturbance))
        if abs(share) < 1e-30:  # at rest, as far as a float32 action can tell
            return 0.0
        if not discrete:
            return clipped(-share * (1 - 2.0**-23))  # so that rounding never reverses it
        ahead = room[1] if speed > 0 else -room[0]
        can_coast = (
            abs(speed) + self.stopping_distance(True, self.acceleration[k], abs(speed)) + touch / 2 <= ahead
        )
        return 0.0 if can_coast and abs(share) < 1 - SPEED_ROUNDING else -math.copysign(1.0, speed)


@dataclass(frozen=True)
class Inertial(StraightDynamics):
    """The state ends with q, the pose's change per step, which must stay within `max_step`.

    `q' = q + max_acceleration * action`, and the pose moves by `(q + q') / 2`.
    """

    max_acceleration: tuple[float, ...] = ()  # by default a fifth of `max_step`

    name = "inertial"
    shielding = "box"
    training = TRAINING

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("max_acceleration", [step / 5 for step in self.max_step])
        shares = np.divide(self.max_acceleration, self.max_step)
        if not (shares.min() >= 0.02 and shares.max() * (1 + self.disturbance) <= 1):
            raise ValueError(
                "max_acceleration, disturbance included, must be 0.02 to 1 times max_step. "
                "It is the change of a step's length in one step, not in m/s²"
            )

    @property
    def q_limits(self) -> tuple[float, ...]:
        return self.max_step

    @property
    def coasting(self) -> float:
        return float(np.divide(self.max_step, self.max_acceleration).max())

    @property
    def motion(self) -> InertialMotion:
        x, y, turn = self.max_acceleration
        return InertialMotion(self.limits, (x, y, turn), self.disturbance, self.drift)

    def enclose(self, states: np.ndarray, commands: np.ndarray, margin: float) -> np.ndarray:
        gained = commands * np.array(self.max_acceleration)[:, None]
        changes = np.hstack([states[:, 3:] + gained / 2, gained])
        changes[:, :3, -1] += 2 * margin
        return changes
