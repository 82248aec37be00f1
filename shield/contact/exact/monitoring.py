"""Puts a robot's step to the contact model's monitors. The shield's guarantee rests on this file.

`controller` is the monitor synthesised from the proved model. Its arguments are (g, T, r, W, M).
"""

import math

from handrail.envs.geometry.contacts import (
    Contact,
    axis_count,
    contact_count,
    contact_of,
    gap_curvature,
    gap_rate,
    widest_axis,
)
from handrail.envs.geometry.poses import STILL, Move, Pose, advanced
from handrail.envs.geometry.sweeps import WALLS_AT_ONCE, near_walls, next_wall, rate_spread
from handrail.envs.geometry.walls import World, listed_walls
from handrail.envs.runtime.compiled import kernel
from handrail.shield.contact.choice import Check

Terms = tuple[float, float, float, float]
SHORTEST_SLICE = 1 / 32


@kernel
def model_terms(world: World, contact: Contact, move: Move) -> Terms:
    """The model's gap g, rate r, disturbance bound W and curvature bound M for one contact."""
    spread = rate_spread(move, contact.by_x, contact.by_y, contact.by_heading)
    curvature = gap_curvature(contact, move.speed, move.turn)
    return max(contact.gap - world.touch, 0.0), gap_rate(contact, move.step), spread, curvature


@kernel
def separates(world: World, contact: Contact) -> bool:
    """Half the env's tolerance: rounding cannot take a contact from here to a collision in one step."""
    return contact.gap >= -world.touch / 2


@kernel
def _some_axis_passes(
    controller: Check, world: World, pose: Pose, move: Move, wall: int, piece: int, time: float
) -> bool:
    for axis in range(axis_count(world, piece)):
        for vertex in range(contact_count(world, piece, axis)):
            contact = contact_of(world, pose, wall, piece, axis, vertex)
            if not separates(world, contact):
                break
            gap, rate, spread, curvature = model_terms(world, contact, move)
            if not controller(gap, time, rate, spread, curvature):
                break
        else:
            return True
    return False


@kernel
def _pair_passes(controller: Check, world: World, start: Pose, move: Move, wall: int, piece: int) -> bool:
    """Whether the step is a run of the model's loop: one round, or several slices with an axis each."""
    uncertain = move.stretch > 0 or max(move.spread) > 0  # then where a later slice starts is unknown
    pose, done, time = start, 0.0, 1.0
    while True:
        if _some_axis_passes(controller, world, pose, move, wall, piece, time):
            done += time
            if done >= 1:
                return True
            pose, time = advanced(start, move.step, done), min(2 * time, 1 - done)
            continue
        if uncertain or time <= SHORTEST_SLICE:
            return False
        if time == 1:
            end = advanced(start, move.step, done + time)  # with a constant, every step would work it out
            if widest_axis(world, end, STILL, wall, piece, -math.inf)[1] < -world.touch:
                return False  # it ends in the wall, so no slicing can help
        time /= 2


@kernel
def allows(controller: Check, world: World, pose: Pose, move: Move, stricter: bool) -> bool:
    """Whether the controller monitor allows a move, for every wall that the robot's bounding box may touch.

    A `stricter` model than ours is also asked about every wall that is as near as the robot is fast.
    """
    first, last = listed_walls(world, pose.x, pose.y)
    berth = move.speed + world.radius * move.turn if stricter else 0.0
    for start in range(first, last, WALLS_AT_ONCE):
        near = near_walls(world, pose, move, berth, start, last)
        while near:
            wall, near = next_wall(world, start, near)
            for piece in range(len(world.pieces) - 1):
                if not _pair_passes(controller, world, pose, move, wall, piece):
                    return False
    return True
