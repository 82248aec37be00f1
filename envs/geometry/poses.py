"""Poses in the plane, and the steps between them."""

import math
from typing import NamedTuple

import numpy as np

from handrail.envs.geometry.trigonometry import cos_sin
from handrail.envs.runtime.compiled import kernel

TAU = 2 * math.pi
Interval = tuple[float, float]
Step = tuple[float, float, float]
"""The change of (x, y, θ) over one step, taken at a constant rate."""
NO_STEP = (0.0, 0.0, 0.0)
X, Y, HEADING = range(3)  # the columns of a state
POSITION, POSE, Q = slice(2), slice(3), slice(3, None)


class Pose(NamedTuple):
    x: float
    y: float
    heading: float
    cos: float
    sin: float


class Move(NamedTuple):
    """The steps that may happen: `step`, its translation scaled by up to 1 ± `stretch`, ± `spread`."""

    step: Step
    spread: Step
    stretch: float
    speed: float  # the most among them, as is the turn
    turn: float


STILL = Move(NO_STEP, NO_STEP, 0.0, 0.0, 0.0)


@kernel
def pose_at(x: float, y: float, heading: float) -> Pose:
    cos, sin = cos_sin(heading)
    return Pose(x, y, heading, cos, sin)


@kernel
def advanced(pose: Pose, step: Step, time: float) -> Pose:
    return pose_at(pose.x + time * step[0], pose.y + time * step[1], pose.heading + time * step[2])


@kernel
def rotated(pose: Pose, x: float, y: float) -> tuple[float, float]:
    """A vector of the pose's own frame, in the frame around it."""
    return pose.cos * x - pose.sin * y, pose.sin * x + pose.cos * y


@kernel
def unrotated(pose: Pose, x: float, y: float) -> tuple[float, float]:
    return pose.cos * x + pose.sin * y, pose.cos * y - pose.sin * x


@kernel
def wrapped(angle: float) -> float:
    """The same angle in [0, 2π)."""
    if not 0.0 <= angle < TAU:
        angle %= TAU
    return angle if angle < TAU else 0.0  # a tiny negative angle rounds up to 2π


@kernel
def turn_between(start: float, end: float) -> float:
    """The shortest signed turn from one heading to another."""
    turn = end - start
    return turn - TAU * np.floor(turn * (1 / TAU) + 0.5)


@kernel
def speed_of(step: Step) -> float:
    return math.sqrt(step[0] * step[0] + step[1] * step[1])


@kernel
def move_around(step: Step, spread: Step, stretch: float) -> Move:
    x, y = abs(step[0]) * (1 + stretch) + spread[0], abs(step[1]) * (1 + stretch) + spread[1]
    return Move(step, spread, stretch, math.sqrt(x * x + y * y), abs(step[2]) + spread[2])


@kernel
def move_within(x: Interval, y: Interval, turn: Interval) -> Move:
    """The straight moves to every pose of a box."""
    middle = (x[0] + x[1]) / 2, (y[0] + y[1]) / 2, (turn[0] + turn[1]) / 2
    half = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2, (turn[1] - turn[0]) / 2
    return move_around(middle, half, 0.0)


@kernel
def clipped(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel
def row(array: np.ndarray, i: int) -> Step:
    """The first three columns of a row, in float64."""
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@kernel
def action_of(actions: np.ndarray, i: int) -> Step:
    """A row of actions, clipped and in float64. An action of fewer than three components gets zeros."""
    second = clipped(np.float64(actions[i, 1])) if actions.shape[1] > 1 else 0.0
    third = clipped(np.float64(actions[i, 2])) if actions.shape[1] > 2 else 0.0
    return clipped(np.float64(actions[i, 0])), second, third
