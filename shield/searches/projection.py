"""Searches for the nearest allowed action. The monitor judges what it finds."""

import math

import numpy as np

from handrail.envs.geometry.contacts import Contact, contact_count, contact_of, gap_rate, widest_axis
from handrail.envs.geometry.poses import (
    NO_STEP,
    Interval,
    Move,
    Pose,
    Step,
    clipped,
    move_around,
    move_within,
)
from handrail.envs.geometry.sweeps import WALLS_AT_ONCE, near_walls, next_wall
from handrail.envs.geometry.walls import World, listed_walls
from handrail.envs.robots.inertial import InertialMotion
from handrail.envs.robots.straight import StraightMotion
from handrail.envs.runtime.compiled import kernel
from handrail.envs.runtime.simd import Lanes, if_less, lanes_of, least_of, lowest_bit, unless_less
from handrail.shield.contact.exact.monitoring import model_terms

MOST_CONTACTS = 64
MULTIPLIER = len(Contact._fields)  # the column of the scratch array that follows a contact's fields
LACK = MULTIPLIER + 1
SCRATCH_SHAPE = (MOST_CONTACTS + 1, LACK + 1)
DAMPING = 1.02  # of a joint move of two contacts, which may be parallel
MOST_ROUNDS = 40
ROOM = 2e-4  # the gap to aim for, as a share of a step, so that the search can stop early
LOOSENESS = 10  # an active contact may end this many times `ROOM` too far away
REFINEMENTS = 2  # of a push, each to a ninth of its range
EIGHT = tuple(map(float, range(1, 9)))
SUBSETS = tuple(tuple(float(subset >> k & 1) for subset in range(8)) for k in range(3))
"""For each component, whether each subset of the three holds it."""


@kernel
def _slack(world: World, contact: Contact, move: Move) -> float:
    """The least gap that the model predicts at the end of the step."""
    gap, rate, spread, curvature = model_terms(world, contact, move)
    return gap + rate - spread - curvature / 2


@kernel
def _gather(world: World, pose: Pose, move: Move, widest: Move, every: bool, scratch: np.ndarray) -> int:
    """List the contacts that a step within `widest` could close, on the axes that suit `move` best.

    Unless `every` wall counts, only those do that are in the way of `move`.
    """
    count, (first, last) = 0, listed_walls(world, pose.x, pose.y)
    for start in range(first, last, WALLS_AT_ONCE):
        near = near_walls(world, pose, widest if every else move, 0.0, start, last)
        while near:
            wall, near = next_wall(world, start, near)
            for piece in range(len(world.pieces) - 1):
                axis, _ = widest_axis(world, pose, move, wall, piece, -world.touch / 2)
                for vertex in range(contact_count(world, piece, axis)):
                    contact = contact_of(world, pose, wall, piece, axis, vertex)
                    for column, value in enumerate((*contact[:5], 1.0 * contact.turns, 0.0)):
                        scratch[count, column] = value
                    count += (_slack(world, contact, widest) <= 0) & (count < MOST_CONTACTS)
    return count


@kernel
def _listed(scratch: np.ndarray, k: int) -> Contact:
    return Contact(
        scratch[k, 0], scratch[k, 1], scratch[k, 2], scratch[k, 3], scratch[k, 4], scratch[k, 5] > 0
    )


@kernel
def _gradient(motion: StraightMotion, pose: Pose, contact: Contact) -> Step:
    """Of the gap, in the action."""
    return (
        gap_rate(contact, motion.step(pose, NO_STEP, (1.0, 0.0, 0.0))),
        gap_rate(contact, motion.step(pose, NO_STEP, (0.0, 1.0, 0.0))),
        gap_rate(contact, motion.step(pose, NO_STEP, (0.0, 0.0, 1.0))),
    )


@kernel
def _within_reach(motion: StraightMotion, pose: Pose, action: Step) -> Move:
    """Standing still is allowed, so the nearest allowed action is in the ball from there to `action`."""
    centre, (x, y, turn) = _moved(NO_STEP, 0.5, action), motion.limits
    radius = math.sqrt(_dot(centre, centre)) * (1 + 2 * motion.disturbance) + LOOSENESS * ROOM
    return move_around(motion.step(pose, NO_STEP, centre), (radius * x, radius * y, radius * turn), 0.0)


@kernel
def _dot(one: Step, other: Step) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@kernel
def _moved(action: Step, share: float, way: Step) -> Step:
    return action[0] + share * way[0], action[1] + share * way[1], action[2] + share * way[2]


@kernel
def _most_amiss(world: World, move: Move, room: float, scratch: np.ndarray, count: int) -> int:
    """The contact that lacks most `room`, or that holds the robot too far off; or -1. It notes each lack."""
    worst, most = -1, 0.0
    for k in range(count):
        lack = scratch[k, LACK] = room - _slack(world, _listed(scratch, k), move)
        holds = scratch[k, MULTIPLIER] > 0
        amiss = max(lack - (room / 2 if holds else room), -lack - LOOSENESS * room if holds else 0.0)
        worst, most = k if amiss > most else worst, max(amiss, most)
    return worst


@kernel
def project(
    world: World, motion: StraightMotion, pose: Pose, action: Step, every: bool, scratch: np.ndarray
) -> Step:
    """With no inertia, Hildreth's method: coordinate ascent on the contacts' multipliers.

    Each round takes the contact that is most amiss. The last one adjusts with it, or they would zigzag.
    Unless `every` wall counts, it heeds only those in the way of `action`, which is mostly enough.
    """
    move = motion.move(pose, NO_STEP, action)
    count = _gather(world, pose, move, _within_reach(motion, pose, action), every, scratch)
    room, k, partner = ROOM * min(motion.limits[0], motion.limits[1]), count, count
    scratch[count, MULTIPLIER] = 0.0  # this row stands for no partner
    for _ in range(MOST_ROUNDS):
        worst = _most_amiss(world, move, room, scratch, count)
        if worst < 0:
            break
        k, partner = worst, partner if worst == k else k
        own = _gradient(motion, pose, _listed(scratch, k))
        a, lack = _dot(own, own) + room * room, scratch[k, LACK]
        if scratch[partner, MULTIPLIER] > 0:  # solve for both, with the matrix (a, b; b, c)
            other = _gradient(motion, pose, _listed(scratch, partner))
            b, c = _dot(own, other), _dot(other, other) * DAMPING + room * room
            mine = max((lack * c - b * scratch[partner, LACK]) / (a * c - b * b), -scratch[k, MULTIPLIER])
            its = max((scratch[partner, LACK] - b * mine) / c, -scratch[partner, MULTIPLIER])
            scratch[partner, MULTIPLIER] += its
            action, lack = _moved(action, its, other), lack - b * its
        change = max(lack / a, -scratch[k, MULTIPLIER])
        scratch[k, MULTIPLIER] += change
        action = _moved(action, change, own)
        move = motion.move(pose, NO_STEP, (clipped(action[0]), clipped(action[1]), clipped(action[2])))
    return action


@kernel
def _within_limit(motion: StraightMotion, k: int, speed: float, push: float) -> float:
    """The nearest push that keeps the speed limit, with room for rounding to float32."""
    scale = (1 - 2.0**-20) / (motion.acceleration[k] * (1 + motion.disturbance))
    return min(
        max(push, min(-motion.limits[k] - speed, 0.0) * scale), max(motion.limits[k] - speed, 0.0) * scale
    )


@kernel
def _hull(one: Interval, other: Interval) -> Interval:
    return min(one[0], other[0]), max(one[1], other[1])


@kernel
def _spare(
    world: World, motion: InertialMotion, velocity: Step, pushes: tuple, scratch: np.ndarray, count: int
) -> Lanes:
    """For each lane of the `pushes`, the least slack of the listed contacts if the robot then brakes."""
    move = move_within(
        motion.stopping_interval(False, motion.acceleration[0], velocity[0], pushes[0], world.touch),
        motion.stopping_interval(False, motion.acceleration[1], velocity[1], pushes[1], world.touch),
        motion.stopping_interval(False, motion.acceleration[2], velocity[2], pushes[2], world.touch),
    )
    least = lanes_of(EIGHT) * math.inf
    for k in range(count):
        least = min(least, _slack(world, _listed(scratch, k), move))
    return least


@kernel
def _shifted(action: Step, way: Step, shares: tuple) -> Step:
    return action[0] + shares[0] * way[0], action[1] + shares[1] * way[1], action[2] + shares[2] * way[2]


@kernel
def ease_off(
    world: World,
    motion: InertialMotion,
    pose: Pose,
    velocity: Step,
    action: Step,
    braking: Step,
    scratch: np.ndarray,
) -> Step:
    """With inertia: from `braking`, move each component as far towards the action as leaves room.

    Eight pushes are tried at once: first each subset of the components in full, then shares of the others.
    """
    wanted = (
        _within_limit(motion, 0, velocity[0], action[0]),
        _within_limit(motion, 1, velocity[1], action[1]),
        _within_limit(motion, 2, velocity[2], action[2]),
    )
    box = motion.stopping_box(False, velocity, braking, 0, world.touch)
    far = motion.stopping_box(False, velocity, wanted, 0, world.touch)
    widest = move_within(_hull(box[0], far[0]), _hull(box[1], far[1]), _hull(box[2], far[2]))
    count = _gather(world, pose, widest, widest, True, scratch)
    if count == 0:
        return wanted
    way = wanted[0] - braking[0], wanted[1] - braking[1], wanted[2] - braking[2]
    subsets = lanes_of(SUBSETS[0]), lanes_of(SUBSETS[1]), lanes_of(SUBSETS[2])
    spare = _spare(world, motion, velocity, _shifted(braking, way, subsets), scratch, count)
    losses = if_less(spare, 0.0, 0.0, -_dot(subsets, (way[0] * way[0], way[1] * way[1], way[2] * way[2])))
    whole = lowest_bit(unless_less(least_of(losses), losses))  # these components get all that they ask for
    best, share, eight = _shifted(braking, way, (whole & 1, whole >> 1 & 1, whole >> 2)), 1.0, lanes_of(EIGHT)
    for _ in range(REFINEMENTS):
        rest, share = 7 - whole, share * (1 / 9)
        while rest:
            k, rest = lowest_bit(rest), rest & (rest - 1)
            stride = _moved(NO_STEP, share, (way[0] * (k == 0), way[1] * (k == 1), way[2] * (k == 2)))
            spare = _spare(world, motion, velocity, _moved(best, eight, stride), scratch, count)
            best = _moved(best, lowest_bit(~unless_less(spare, 0.0)), stride)
    return best
