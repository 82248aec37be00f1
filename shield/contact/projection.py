"""Searches for the nearest allowed action of a robot with no inertia. The monitor judges what it finds."""

import math

import numpy as np

from handrail.envs.compiled import kernel
from handrail.envs.dynamics import Motion, clipped, step_of
from handrail.envs.geometry import (
    Contact,
    Pose,
    Step,
    World,
    axis_count,
    contact_count,
    contact_of,
    gap_rate,
    listed_walls,
    may_touch,
    speed_of,
)
from handrail.shield.contact.monitoring import Move, model_terms, move_of, separates

MOST_CONTACTS = 64
SCRATCH_SHAPE = (MOST_CONTACTS, 7)  # a contact's six fields, then its multiplier
MOST_SWEEPS = 40
ROOM = 2e-4  # the gap to aim for, as a share of a step, so that the search can stop early
LOOSENESS = 10  # an active contact may end this many times `ROOM` too far away
AT_REST = (0.0, 0.0, 0.0)


@kernel
def _slack(world: World, contact: Contact, move: Move) -> float:
    """The least gap that the model predicts at the end of the step."""
    gap, rate, spread, curvature = model_terms(world, contact, move)
    return gap + rate - spread - curvature / 2


@kernel
def _best_axis(world: World, pose: Pose, move: Move, wall: int, piece: int) -> int:
    best, most = 0, -math.inf
    for axis in range(axis_count(world, piece)):
        slack = math.inf
        for vertex in range(contact_count(world, piece, axis)):
            contact = contact_of(world, pose, wall, piece, axis, vertex)
            slack = min(slack, _slack(world, contact, move)) if separates(world, contact) else -math.inf
            if slack <= most:
                break
        if slack > most:
            best, most = axis, slack
        if most > move.speed:
            break
    return best


@kernel
def _gather(world: World, motion: Motion, pose: Pose, move: Move, scratch: np.ndarray) -> int:
    """List the contacts that some action could close, on the axes that suit this move best."""
    speed, turn = (
        speed_of(motion.limits) * (1 + motion.disturbance),
        motion.limits[2] * (1 + motion.disturbance),
    )
    count = 0
    first, last = listed_walls(world, pose.x, pose.y)
    for wall in world.nearby[first:last]:
        if not may_touch(world, wall, pose, speed, turn):
            continue
        for piece in range(len(world.pieces) - 1):
            axis = _best_axis(world, pose, move, wall, piece)
            for vertex in range(contact_count(world, piece, axis)):
                contact = contact_of(world, pose, wall, piece, axis, vertex)
                if contact.gap < speed + contact.lever * turn and count < MOST_CONTACTS:
                    scratch[count, 0], scratch[count, 1], scratch[count, 2], scratch[count, 3] = contact[:4]
                    scratch[count, 4], scratch[count, 5], scratch[count, 6] = (
                        contact.lever,
                        contact.turns,
                        0.0,
                    )
                    count += 1
    return count


@kernel
def _gradient(motion: Motion, pose: Pose, contact: Contact) -> Step:
    """Of the gap, in the action."""
    return (
        gap_rate(contact, step_of(motion, pose, AT_REST, (1.0, 0.0, 0.0))),
        gap_rate(contact, step_of(motion, pose, AT_REST, (0.0, 1.0, 0.0))),
        gap_rate(contact, step_of(motion, pose, AT_REST, (0.0, 0.0, 1.0))),
    )


@kernel
def project(world: World, motion: Motion, pose: Pose, action: Step, scratch: np.ndarray) -> Step:
    """Hildreth's method: coordinate ascent on the multipliers of the contacts' constraints."""
    move = move_of(motion, pose, AT_REST, action)
    count = _gather(world, motion, pose, move, scratch)
    room = ROOM * min(motion.limits[0], motion.limits[1])
    x, y, turn = action
    for _ in range(MOST_SWEEPS):
        settled = True
        for k in range(count):
            c = scratch[k]
            contact = Contact(c[0], c[1], c[2], c[3], c[4], c[5] > 0)
            lack = room - _slack(world, contact, move)
            if (lack <= room / 2 or (lack <= room and c[6] == 0)) and (
                c[6] == 0 or lack >= -LOOSENESS * room
            ):
                continue
            by_x, by_y, by_turn = _gradient(motion, pose, contact)
            change = max(lack / (by_x * by_x + by_y * by_y + by_turn * by_turn + room * room), -c[6])
            c[6] += change
            x, y, turn = x + change * by_x, y + change * by_y, turn + change * by_turn
            move, settled = move_of(motion, pose, AT_REST, (clipped(x), clipped(y), clipped(turn))), False
        if settled:
            break
    return x, y, turn
