"""The certified trainer's loss: make progress to the goal, and move away from every wall that is near.

It is a function of the step alone, so its gradient is written out here and handed to the network's.

With G the gap to a wall, a step Δ from z must meet

    G(z + tΔ) ≥ (1 − 0.8 t) G(z) + margin · t        for t = 0.02, 0.15, 0.5 and 1

under the worst disturbance.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.envs.geometry.contacts import Contact, axis_count, contact_count, contact_of, separation
from handrail.envs.geometry.poses import (
    HEADING,
    POSE,
    Pose,
    Q,
    Step,
    X,
    Y,
    advanced,
    pose_at,
    row,
    speed_of,
    wrapped,
)
from handrail.envs.geometry.walls import World, listed_walls, within_reach
from handrail.envs.planning.cost_to_go import CostToGo, cost_at, cost_to_go
from handrail.envs.robots.dynamics import Dynamics
from handrail.envs.runtime.compiled import entry, kernel
from handrail.envs.scenes.scene import Scene

TIMES = (0.02, 0.15, 0.5, 1.0)  # in a step, at which the gaps are compared
APPROACH = 0.8  # the share of a gap that one step may use up
STEEPEST = 3.0  # the hinge is quadratic up to this many margins, and linear beyond
SETTLING = 2  # steps for which an inertial robot's action is taken to be held
TOP_SPEED = 0.6  # of the limit, that it should ask for: at the limit it then brakes in full
Q_MARGIN = 0.1  # of its limit, which a q should keep clear of


class Objective(NamedTuple):
    world: World
    cost: CostToGo
    disturbance: float
    drift: Step
    margin: float  # m per step, at which the robot should leave a wall that it touches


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
    harmless = (margin + (1 + objective.disturbance) * (speed + world.radius * abs(step[HEADING]))) / APPROACH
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
def cost_slope(cost: CostToGo, x: float, y: float, heading: float) -> Step:
    """By differences over a grid cell, which smooth the grid's creases."""
    h = cost.spacing / 2
    turned, left, right = wrapped(heading), wrapped(heading + h), wrapped(heading - h)
    return (
        (cost_at(cost, x + h, y, turned) - cost_at(cost, x - h, y, turned)) / (2 * h),
        (cost_at(cost, x, y + h, turned) - cost_at(cost, x, y - h, turned)) / (2 * h),
        (cost_at(cost, x, y, left) - cost_at(cost, x, y, right)) / (2 * h),
    )


class Loss:
    """The loss for one scene and dynamics. `effort` weighs the squared action, for a smooth policy."""

    def __init__(self, scene: Scene, dynamics: Dynamics, margin: float, effort: float) -> None:
        self.dynamics, self.effort, travel = dynamics, effort, dynamics.travel
        self.coasting = 0.0  # steps that an inertial robot looks ahead: beyond its braking distance
        if dynamics.coasting:
            self.coasting = 0.8 * dynamics.coasting
            travel *= 2 * self.coasting
        margin *= min(dynamics.limits[:2])
        cost = cost_to_go(scene, dynamics.wheeled)
        self.objective = Objective(
            scene.world(travel + margin), cost, dynamics.disturbance, dynamics.drift, margin
        )

    def __call__(
        self, states: np.ndarray, actions: np.ndarray, hinge: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient in each action (n, m), and each state's greatest shortfall, in margins.

        From a shortfall of 1, the robot does not leave a wall that it touches, or nears one too fast.
        """
        moves, limits = self.dynamics, np.array(self.dynamics.q_limits)
        changes, slopes = moves.change(states, actions), moves.slopes(states, actions)
        steps, step_slopes, size = changes[:, POSE], slopes[:, POSE], actions
        after = (states + changes)[:, Q] / limits
        if self.coasting:
            # One step is too short to brake in, so the step is that of coasting at the velocity asked for.
            velocities = states[:, Q] + SETTLING * changes[:, Q]
            steps, step_slopes, size = (
                self.coasting * velocities,
                np.diag(limits),
                velocities / limits * self.coasting,
            )
            after = velocities / (TOP_SPEED * limits)
        pulls, shortfalls = _step_gradients(self.objective, float(hinge), states, np.ascontiguousarray(steps))
        gradients = (pulls[:, :, None] * step_slopes).sum(axis=1) / max(moves.limits)
        beyond = np.sign(after) * np.clip((np.abs(after) - 1) / Q_MARGIN + 1, 0, STEEPEST)
        gradients += hinge / Q_MARGIN * (beyond[:, :, None] * slopes[:, Q] / limits[:, None]).sum(axis=1)
        shortfalls = np.maximum(shortfalls, np.abs(beyond).max(axis=1, initial=0))
        return (gradients + self.effort * size.astype(float)).astype(np.float32), shortfalls


@entry(nogil=True)
def _step_gradients(
    objective: Objective, hinge_weight: float, states: np.ndarray, commands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient in each commanded step (n, 3), and the shortfall at the walls."""
    gradients, shortfalls, hinge = np.empty(commands.shape), np.empty(len(states)), np.empty(3)
    drift = objective.drift
    for i in range(len(states)):
        start, command = pose_at(*row(states, i)), row(commands, i)
        step = command[0] + drift[0], command[1] + drift[1], command[2] + drift[2]
        hinge[:] = 0.0
        shortfalls[i] = _add_hinge(objective, start, command, step, hinge)
        slope = cost_slope(
            objective.cost, start.x + step[X], start.y + step[Y], start.heading + step[HEADING]
        )
        for k in range(3):
            gradients[i, k] = slope[k] + hinge_weight * hinge[k]
    return gradients, shortfalls
