"""The certified trainer's loss: make progress to the goal, and move away from every wall that is near.

It is a function of the action alone, so its gradient is written out here and handed to the network's.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.cost_to_go import CostToGo, cost_at
from handrail.envs.dynamics import commanded_step, row
from handrail.envs.geometry import (
    Contact,
    Pose,
    Step,
    World,
    advanced,
    axis_count,
    contact_count,
    contact_of,
    listed_walls,
    pose_at,
    separation,
    speed_of,
    within_reach,
    wrapped,
)

TIMES = (0.02, 0.15, 0.5, 1.0)  # in a step, at which the gaps are compared
APPROACH = 0.8  # the share of a gap that one step may use up
STEEPEST = 3.0  # the hinge is quadratic up to this many margins, and linear beyond


class Objective(NamedTuple):
    world: World
    cost: CostToGo
    max_step: Step
    disturbance: float
    drift: Step
    margin: float  # m per step, at which the robot should leave a wall that it touches
    effort: float  # weight of the squared action, which keeps the policy smooth


@kernel
def tightest_contact(world: World, pose: Pose, wall: int, piece: int) -> Contact:
    """The contact whose gap is the pair's `separation`."""
    widest, best_axis, best_vertex = -math.inf, 0, 0
    for axis in range(axis_count(world, piece)):
        least, nearest = math.inf, 0
        for vertex in range(contact_count(world, piece, axis)):
            gap = contact_of(world, pose, wall, piece, axis, vertex).gap
            if gap < least:
                least, nearest = gap, vertex
        if least > widest:
            widest, best_axis, best_vertex = least, axis, nearest
    return contact_of(world, pose, wall, piece, best_axis, best_vertex)


@kernel
def _add_hinge(objective: Objective, start: Pose, command: Step, step: Step, gradient: np.ndarray) -> float:
    """Ask that G(z + tΔ) ≥ (1 − APPROACH·t) G(z) + margin·t for each wall, under the worst disturbance.

    Adds the hinge's gradient in the command, and returns the greatest shortfall, in margins.
    """
    world, margin, worst = objective.world, objective.margin, 0.0
    speed = speed_of(step)
    harmless = (margin + (1 + objective.disturbance) * (speed + world.radius * abs(step[2]))) / APPROACH
    first, last = listed_walls(world, start.x, start.y)
    for wall in world.nearby[first:last]:
        if not within_reach(world, wall, start, speed + margin):
            continue
        for piece in range(len(world.pieces) - 1):
            gap = separation(world, start, wall, piece, harmless)
            if gap >= harmless:
                continue
            for time in TIMES:
                later = tightest_contact(world, advanced(start, step, time), wall, piece)
                slopes = (later.by_x, later.by_y, later.by_heading)
                rate = (later.gap - (1 - APPROACH * time) * gap) / time
                for k in range(3):
                    rate -= objective.disturbance * abs(slopes[k] * command[k])
                shortfall = 1 - rate / margin
                if shortfall > 0:
                    worst = max(worst, shortfall)
                    for k in range(3):
                        slope = slopes[k] - objective.disturbance * math.copysign(slopes[k], command[k])
                        gradient[k] -= min(shortfall, STEEPEST) * slope / len(TIMES)
    return worst


@kernel
def _cost_slope(cost: CostToGo, x: float, y: float, heading: float) -> Step:
    """By differences over a grid cell, which smooth the grid's creases."""
    h = cost.spacing / 2
    turned, left, right = wrapped(heading), wrapped(heading + h), wrapped(heading - h)
    return (
        (cost_at(cost, x + h, y, turned) - cost_at(cost, x - h, y, turned)) / (2 * h),
        (cost_at(cost, x, y + h, turned) - cost_at(cost, x, y - h, turned)) / (2 * h),
        (cost_at(cost, x, y, left) - cost_at(cost, x, y, right)) / (2 * h),
    )


@entry(nogil=True)
def loss_gradients(
    objective: Objective, hinge_weight: float, states: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The loss's gradient in each action (n, 3), and each state's greatest shortfall, in margins.

    From a shortfall of 1, the robot does not leave a wall that it touches, or nears one too fast.
    """
    gradients, shortfalls, hinge = np.empty(actions.shape, np.float32), np.empty(len(states)), np.empty(3)
    max_step, drift = objective.max_step, objective.drift
    for i in range(len(states)):
        start, command = pose_at(*row(states, i)), commanded_step(max_step, row(actions, i))
        step = command[0] + drift[0], command[1] + drift[1], command[2] + drift[2]
        hinge[:] = 0.0
        shortfalls[i] = _add_hinge(objective, start, command, step, hinge)
        slope = _cost_slope(objective.cost, start.x + step[0], start.y + step[1], start.heading + step[2])
        for k in range(3):
            pull = (slope[k] + hinge_weight * hinge[k]) * max_step[k] / max(max_step)
            gradients[i, k] = pull + objective.effort * actions[i, k]
    return gradients, shortfalls
