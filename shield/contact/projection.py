"""Searches for the allowed action nearest to a rejected one. The monitor judges what it finds."""

import math

import numpy as np

from handrail.envs.compiled import kernel
from handrail.envs.dynamics import clipped, commanded_step
from handrail.envs.geometry import (
    Contact,
    Pose,
    Step,
    World,
    axis_count,
    contact_count,
    contact_of,
    listed_walls,
    speed_of,
    within_reach,
)
from handrail.shield.contact.monitoring import Actuators, model_terms, separates

MOST_CONTACTS = 64
SCRATCH_SHAPE = (MOST_CONTACTS, 7)  # a contact's six fields, then its multiplier
MOST_SWEEPS = 40
ROOM = 2e-4  # the gap to aim for, as a share of a step, so that the search can stop early


@kernel
def _slack(world: World, contact: Contact, step: Step, disturbance: float) -> float:
    """The least gap that the model predicts at the end of the step."""
    gap, rate, spread, curvature = model_terms(world, contact, step, disturbance)
    return gap + rate - spread - curvature / 2


@kernel
def _best_axis(world: World, pose: Pose, step: Step, disturbance: float, wall: int, piece: int) -> int:
    best, most = 0, -math.inf
    for axis in range(axis_count(world, piece)):
        slack = math.inf
        for vertex in range(contact_count(world, piece, axis)):
            contact = contact_of(world, pose, wall, piece, axis, vertex)
            slack = (
                min(slack, _slack(world, contact, step, disturbance))
                if separates(world, contact)
                else -math.inf
            )
            if slack <= most:
                break
        if slack > most:
            best, most = axis, slack
    return best


@kernel
def _gather(world: World, actuators: Actuators, pose: Pose, action: Step, scratch: np.ndarray) -> int:
    """List the contacts that some action could close, on the axes that suit this action best."""
    step, disturbance = commanded_step(actuators.max_step, action), actuators.disturbance
    travel, turn = speed_of(actuators.max_step) * (1 + disturbance), actuators.max_step[2] * (1 + disturbance)
    count = 0
    first, last = listed_walls(world, pose.x, pose.y)
    for wall in world.nearby[first:last]:
        if not within_reach(world, wall, pose, travel):
            continue
        for piece in range(len(world.pieces) - 1):
            axis = _best_axis(world, pose, step, disturbance, wall, piece)
            for vertex in range(contact_count(world, piece, axis)):
                contact = contact_of(world, pose, wall, piece, axis, vertex)
                if contact.gap < travel + contact.lever * turn and count < MOST_CONTACTS:
                    scratch[count, 0], scratch[count, 1], scratch[count, 2], scratch[count, 3] = contact[:4]
                    scratch[count, 4], scratch[count, 5], scratch[count, 6] = (
                        contact.lever,
                        contact.turns,
                        0.0,
                    )
                    count += 1
    return count


@kernel
def project(world: World, actuators: Actuators, pose: Pose, action: Step, scratch: np.ndarray) -> Step:
    """Hildreth's method: coordinate ascent on the multipliers of the contacts' constraints."""
    count = _gather(world, actuators, pose, action, scratch)
    max_step = actuators.max_step
    room = ROOM * min(max_step[0], max_step[1])
    x, y, turn = action
    for _ in range(MOST_SWEEPS):
        settled = True
        for k in range(count):
            c = scratch[k]
            contact = Contact(c[0], c[1], c[2], c[3], c[4], c[5] > 0)
            lack = room - _slack(
                world, contact, commanded_step(max_step, (x, y, turn)), actuators.disturbance
            )
            if lack <= room / 2 and (c[6] == 0 or lack >= -4 * room):
                continue
            settled = False
            by_x, by_y, by_turn = c[1] * max_step[0], c[2] * max_step[1], c[3] * max_step[2]
            change = max(lack / (by_x * by_x + by_y * by_y + by_turn * by_turn), -c[6])
            c[6] += change
            x, y, turn = x + change * by_x, y + change * by_y, turn + change * by_turn
        if settled:
            break
    return clipped(x), clipped(y), clipped(turn)
