"""Bounds on how far a point of the robot gets from the workspace, during the steps from a cell."""

import math

import numpy as np

from handrail.agents.certificates.forms import Form, form_at, magnitude, mix, spread
from handrail.agents.certificates.steps import cell_forms, farthest_move, rounding_margin, step_forms
from handrail.agents.policy import Policy
from handrail.agents.reach.convex import clip
from handrail.agents.reach.footprints import Obstacles, obstacles_of, over_footprint, parts_outside
from handrail.envs.compiled import entry, kernel
from handrail.envs.geometry import Pose, Step, World, pose_at, squared_distance_to_wall

TICKS = 2**10  # the shortest slices of a step
FINEST = 1e-4  # m: no bound is refined by less


def trivial_depth(policy: Policy, steps: int) -> float:
    """A bound for any policy: no point gets farther from the workspace than it can move."""
    return steps * (farthest_move(policy) + 4 * rounding_margin(policy))


def depth_bounds(
    policy: Policy, low: np.ndarray, high: np.ndarray, steps: int, enough: np.ndarray
) -> np.ndarray:
    """For each box of states, a bound in metres on the penetration within `steps` steps of its safe states.

    The robot goes on through walls. A bound is not tightened once it is at most the box's `enough`, so a
    bound that was returned is met again when it is given as `enough`.
    """
    world, obstacles, margin = policy.scene.world(), obstacles_of(policy.scene), rounding_margin(policy)
    states, travel, depths = cell_forms(low, high, margin), np.zeros(len(low)), np.zeros(len(low))
    for _ in range(steps):
        moves = step_forms(policy, states, margin)
        most = np.abs(moves).sum(axis=2)
        if not np.isfinite(most).all():
            return np.full(len(low), np.inf)
        travel += np.hypot(most[:, 0], most[:, 1]) + world.radius * most[:, 2] + margin
        wanted, swept = travel > np.maximum(enough, depths), np.full(len(low), np.inf)
        swept[wanted] = _swept_depths(
            world, obstacles, states[wanted], moves[wanted], np.maximum(enough, depths)[wanted]
        )
        depths = np.maximum(depths, np.minimum(travel, swept))
        states = states + moves
    return np.minimum(depths, trivial_depth(policy, steps))


@kernel
def _depth_range(world: World, part: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """The greatest depth of a convex part of an obstacle is between these two.

    A vertex attains the first. For the second, the distance to any one wall peaks at a vertex.
    """
    attained, bound = 0.0, math.inf
    for k in range(len(part)):
        nearest = math.inf
        for wall in range(len(world.walls)):
            nearest = min(nearest, squared_distance_to_wall(world, wall, x + part[k, 0], y + part[k, 1]))
        attained = max(attained, nearest)
    for wall in range(len(world.walls)):
        farthest = 0.0
        for k in range(len(part)):
            farthest = max(farthest, squared_distance_to_wall(world, wall, x + part[k, 0], y + part[k, 1]))
            if farthest >= bound:
                break
        bound = min(bound, farthest)
    return math.sqrt(attained), math.sqrt(bound)


@entry
def footprint_depth(
    world: World, obstacles: Obstacles, centre: Pose, half: Step, enough: float, resolution: float
) -> tuple[float, float]:
    """A depth that the over-approximated footprint of a box of poses attains, and a bound on its depth.

    Parts are halved until the bound is at most `enough`, or is within `resolution` of being attained.
    """
    left, bottom, right, top = obstacles.frame
    reach = world.radius + max(half[0], half[1]) + world.touch
    if not (left + reach < centre.x < right - reach and bottom + reach < centre.y < top - reach):
        return 0.0, math.inf
    attained, worst = 0.0, 0.0
    for piece in range(len(world.pieces) - 1):
        parts = parts_outside(obstacles, over_footprint(world, piece, centre, half), centre.x, centre.y)
        while parts:
            part = parts.pop()
            least, bound = _depth_range(world, part, centre.x, centre.y)
            attained = max(attained, least)
            if bound + world.touch <= max(enough, worst) or bound <= least + resolution:
                worst = max(worst, bound + world.touch)
                continue
            x0, x1, y0, y1 = part[:, 0].min(), part[:, 0].max(), part[:, 1].min(), part[:, 1].max()
            x, y, middle = (1.0, 0.0, (x0 + x1) / 2) if x1 - x0 > y1 - y0 else (0.0, 1.0, (y0 + y1) / 2)
            parts.append(clip(part, x, y, middle))
            parts.append(clip(part, -x, -y, -middle))
    return attained, worst


@kernel
def _between(start: Form, step: Form, early: float, late: float) -> tuple[float, float]:
    """The centre and half-width of start + time·step between two times. Its extremes are at the ends."""
    first, last = mix(1.0, start, early, step), mix(1.0, start, late, step)
    low = min(first.centre - spread(first), last.centre - spread(last))
    high = max(first.centre + spread(first), last.centre + spread(last))
    return (low + high) / 2, (high - low) / 2


@entry(nogil=True)
def _swept_depths(
    world: World, obstacles: Obstacles, states: np.ndarray, steps: np.ndarray, enough: np.ndarray
) -> np.ndarray:
    """Walks back through each step. A slice that may be the deepest is halved, as far as is useful."""
    depths = np.zeros(len(states))
    for i in range(len(states)):
        start = form_at(states, i, 0), form_at(states, i, 1), form_at(states, i, 2)
        step = form_at(steps, i, 0), form_at(steps, i, 1), form_at(steps, i, 2)
        resolution = max((spread(start[0]) + spread(start[1]) + world.radius * spread(start[2])) / 2, FINEST)
        move = magnitude(step[0]) + magnitude(step[1]) + world.radius * magnitude(step[2])
        end, ticks = TICKS, TICKS
        while end > 0:
            early, late, known = (end - ticks) / TICKS, end / TICKS, max(enough[i], depths[i])
            x, half_x = _between(start[0], step[0], early, late)
            y, half_y = _between(start[1], step[1], early, late)
            heading, half_turn = _between(start[2], step[2], early, late)
            centre, half = pose_at(x, y, heading), (half_x, half_y, half_turn)
            bound = footprint_depth(world, obstacles, centre, half, known, resolution)[1]
            if bound <= known or ticks == 1 or move * ticks <= resolution * TICKS:
                depths[i] = max(depths[i], bound)
                end -= ticks
                ticks = end & -end
            else:
                ticks //= 2
    return depths
