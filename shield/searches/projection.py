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
from handrail.envs.runtime.simd import lanes_of, lowest_bit, unless_less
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
    x, y, turn = action[0] / 2, action[1] / 2, action[2] / 2
    radius, share, (far_x, far_y, far_turn) = (
        math.sqrt(x * x + y * y + turn * turn),
        motion.disturbance,
        motion.limits,
    )
    far = radius * (1 + 2 * share) + LOOSENESS * ROOM
    return move_around(
        motion.step(pose, NO_STEP, (x, y, turn)), (far * far_x, far * far_y, far * far_turn), 0.0
    )


@kernel
def _dot(one: Step, other: Step) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@kernel
def _moved(action: Step, share: float, way: Step) -> Step:
    return action[0] + share * way[0], action[1] + share * way[1], action[2] + share * way[2]


@kernel
def project(
    world: World, motion: StraightMotion, pose: Pose, action: Step, every: bool, scratch: np.ndarray
) -> Step:
    """With no inertia, Hildreth's method: coordinate ascent on the contacts' multipliers.

    Each round takes the contact that is most amiss. It moves along the last one, which would else undo it.
    Unless `every` wall counts, it heeds only those in the way of `action`, which is mostly enough.
    """
    move = motion.move(pose, NO_STEP, action)
    count = _gather(world, pose, move, _within_reach(motion, pose, action), every, scratch)
    room, k, partner = ROOM * min(motion.limits[0], motion.limits[1]), count, count
    scratch[count, MULTIPLIER] = 0.0
    for _ in range(MOST_ROUNDS):
        worst, most = -1, 0.0
        for j in range(count):
            lack = scratch[j, LACK] = room - _slack(world, _listed(scratch, j), move)
            held = scratch[j, MULTIPLIER] > 0
            amiss = max(lack - (room / 2 if held else room), -lack - LOOSENESS * room if held else 0.0)
            worst, most = j if amiss > most else worst, max(amiss, most)
        if worst < 0:
            break
        k, partner = worst, partner if worst == k else k
        own, change, other_change = _gradient(motion, pose, _listed(scratch, k)), 0.0, 0.0
        a, lack = _dot(own, own) + room * room, scratch[k, LACK]
        if scratch[partner, MULTIPLIER] > 0:
            other = _gradient(motion, pose, _listed(scratch, partner))
            b, c = _dot(own, other), _dot(other, other) * DAMPING + room * room
            change = max((lack * c - b * scratch[partner, LACK]) / (a * c - b * b), -scratch[k, MULTIPLIER])
            other_change = max((scratch[partner, LACK] - b * change) / c, -scratch[partner, MULTIPLIER])
            scratch[partner, MULTIPLIER] += other_change
            action, lack = _moved(action, other_change, other), lack - b * other_change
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
def _fitting(
    world: World, motion: InertialMotion, velocity: Step, pushes: tuple, scratch: np.ndarray, count: int
) -> int:
    """A bit for each lane of the `pushes` that leaves room to brake before the listed contacts."""
    move = move_within(
        motion.stopping_interval(False, motion.acceleration[0], velocity[0], pushes[0], world.touch),
        motion.stopping_interval(False, motion.acceleration[1], velocity[1], pushes[1], world.touch),
        motion.stopping_interval(False, motion.acceleration[2], velocity[2], pushes[2], world.touch),
    )
    fits = -1
    for k in range(count):
        fits &= unless_less(_slack(world, _listed(scratch, k), move), 0.0)
    return fits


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
    """With inertia: from `braking`, move each component in turn as far towards the action as leaves room."""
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
    fits, whole = _fitting(world, motion, velocity, _shifted(braking, way, subsets), scratch, count), 0
    for k in range(3):  # components that can have all that they ask for go first
        whole |= (fits >> (whole | 1 << k) & 1) << k
    best, rest = _shifted(braking, way, (whole & 1, whole >> 1 & 1, whole >> 2)), 7 - whole
    while rest:
        k, rest = lowest_bit(rest), rest & (rest - 1)
        stride = way[0] * (k == 0), way[1] * (k == 1), way[2] * (k == 2)
        for _ in range(REFINEMENTS):
            stride, eight = (stride[0] * (1 / 9), stride[1] * (1 / 9), stride[2] * (1 / 9)), lanes_of(EIGHT)
            fits = _fitting(
                world, motion, velocity, _shifted(best, stride, (eight, eight, eight)), scratch, count
            )
            strides = lowest_bit(~fits)
            best = _shifted(best, stride, (strides, strides, strides))
    return best
