"""A robot with inertia always owns a box of poses, clear of walls, that it can stay in.

`braking` is the controller monitor of inertial.kyx. Its arguments are (x, v, V, d, b, c, a, lo, hi).
"""

import math

import numpy as np

from handrail.envs.geometry.poses import TAU, Interval, Pose, Step, turn_between
from handrail.envs.robots.inertial import InertialMotion, components
from handrail.envs.robots.straight import SPEED_ROUNDING
from handrail.envs.runtime.compiled import kernel
from handrail.envs.runtime.simd import indexable
from handrail.shield.contact.choice import Check

KNOWN, CHOSEN = ("x", "v", "V", "d", "b", "c"), ("a", "lo", "hi")
ENDLESS = 1e6  # rad: more than any spin needs to stop. The monitor refuses infinity
LOW, HIGH = range(2)  # the rows of a box (2, 3)


def box_reach(motion: InertialMotion, discrete: bool) -> float:
    """How far, in metres, a box that the monitor passes may extend from the robot."""
    x, y = (
        1.5 * most + motion.stopping_distance(discrete, full, most)
        for full, most in zip(motion.acceleration[:2], motion.limits[:2], strict=True)
    )
    return math.hypot(x, y)


@kernel
def room_in(pose: Pose, box: np.ndarray) -> tuple[Interval, Interval, Interval]:
    """The box, relative to the pose."""
    x, y = (box[LOW, 0] - pose.x, box[HIGH, 0] - pose.x), (box[LOW, 1] - pose.y, box[HIGH, 1] - pose.y)
    return x, y, _room_to_turn(pose.heading, box[LOW, 2], box[HIGH, 2])


@kernel
def _room_to_turn(heading: float, low: float, high: float) -> Interval:
    """The heading wraps and the box does not, so an end may be more than half a turn away."""
    if high - low >= TAU:  # every heading is in the box
        return -ENDLESS, ENDLESS
    middle, half = turn_between(heading, (low + high) / 2), (high - low) / 2
    down, up = turn_between(heading, low), turn_between(heading, high)
    return down - TAU * (down > middle - half + math.pi), up + TAU * (up < middle + half - math.pi)


@kernel
def holds_box(
    braking: Check, motion: InertialMotion, discrete: bool, velocity: Step, action: Step, room: tuple
) -> bool:
    """Whether each component keeps its speed limit under this action, and can then brake within its room.

    The loop has four rounds, so that the processor can make them at once.
    """
    (x, y, turn), full = room, components(motion.acceleration)
    weakest, easing = motion.brakes(discrete, full)
    speed, change, brake = (
        indexable(components(velocity)),
        indexable(full * components(action)),
        indexable(weakest),
    )
    limit = indexable(components(motion.limits) * (1 + SPEED_ROUNDING / 2))
    low, high = indexable(components((x[0], y[0], turn[0]))), indexable(components((x[1], y[1], turn[1])))
    holds = True
    for k in range(4):
        holds &= braking(
            0.0, speed[k], limit[k], motion.disturbance, brake[k], easing, change[k], low[k], high[k]
        )
    return holds
