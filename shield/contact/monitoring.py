"""Puts a robot's step to the contact model's monitors. The shield's guarantee rests on this file.

`controller` and `model` are the monitors synthesised from the proved model. Their arguments are
(g, T, r, W, M) and (g, T, r, W, M, t, g⁺, tolerance).
"""

from collections.abc import Callable
from typing import NamedTuple

from handrail.envs.compiled import kernel
from handrail.envs.dynamics import commanded_step
from handrail.envs.geometry import (
    Contact,
    Pose,
    Step,
    World,
    advanced,
    axis_count,
    contact_count,
    contact_of,
    gap_curvature,
    gap_rate,
    listed_walls,
    separation,
    speed_of,
    turn_between,
    within_reach,
)

Monitor = Callable[..., bool]
SHORTEST_SLICE = 1 / 32


class Actuators(NamedTuple):
    """What the shield knows of the dynamics."""

    max_step: Step
    disturbance: float


@kernel
def model_terms(
    world: World, contact: Contact, step: Step, disturbance: float
) -> tuple[float, float, float, float]:
    """The model's gap g, rate r, disturbance bound W and curvature bound M for one contact."""
    spread = abs(contact.by_x * step[0]) + abs(contact.by_y * step[1]) + abs(contact.by_heading * step[2])
    most = 1 + disturbance
    curvature = gap_curvature(contact, most * speed_of(step), most * step[2])
    return max(contact.gap - world.touch, 0.0), gap_rate(contact, step), disturbance * spread, curvature


@kernel
def separates(world: World, contact: Contact) -> bool:
    """Half the env's tolerance: rounding cannot take a contact from here to a collision in one step."""
    return contact.gap >= -world.touch / 2


@kernel
def _some_axis_passes(
    controller: Monitor,
    world: World,
    pose: Pose,
    step: Step,
    disturbance: float,
    wall: int,
    piece: int,
    time: float,
) -> bool:
    for axis in range(axis_count(world, piece)):
        for vertex in range(contact_count(world, piece, axis)):
            contact = contact_of(world, pose, wall, piece, axis, vertex)
            if not separates(world, contact):
                break
            gap, rate, spread, curvature = model_terms(world, contact, step, disturbance)
            if not controller(gap, time, rate, spread, curvature):
                break
        else:
            return True
    return False


@kernel
def _pair_passes(
    controller: Monitor, world: World, start: Pose, step: Step, disturbance: float, wall: int, piece: int
) -> bool:
    """Whether the step is a run of the model's loop: one round, or several slices with an axis each."""
    pose, done, time = start, 0.0, 1.0
    while True:
        if _some_axis_passes(controller, world, pose, step, disturbance, wall, piece, time):
            done += time
            if done >= 1:
                return True
            pose, time = advanced(start, step, done), min(2 * time, 1 - done)
        elif disturbance > 0 or time <= SHORTEST_SLICE or (time == 1 and separation(world, advanced(start, step, 1.0), wall, piece, 0.0) < -world.touch):  # a disturbance hides where a later slice starts
            return False
        else:
            time /= 2


@kernel
def allows(controller: Monitor, world: World, actuators: Actuators, pose: Pose, action: Step) -> bool:
    """Whether the controller monitor allows an action, for every wall that the robot could reach."""
    step = commanded_step(actuators.max_step, action)
    travel = speed_of(step) * (1 + actuators.disturbance)
    first, last = listed_walls(world, pose.x, pose.y)
    for wall in world.nearby[first:last]:
        if within_reach(world, wall, pose, travel):
            for piece in range(len(world.pieces) - 1):
                if not _pair_passes(controller, world, pose, step, actuators.disturbance, wall, piece):
                    return False
    return True


@kernel
def conforms(
    model: Monitor, actuators: Actuators, tolerance: float, before: Step, action: Step, after: Step
) -> bool:
    """Whether the model monitor explains a step. x, y and θ each count as the gap to a distant stop."""
    step = commanded_step(actuators.max_step, action)
    moved = (after[0] - before[0], after[1] - before[1], turn_between(before[2], after[2]))
    for k in range(3):
        gap, spread = 4 * actuators.max_step[k], actuators.disturbance * abs(step[k])
        if not model(gap, 1.0, step[k], spread, 0.0, 1.0, gap + moved[k], tolerance):
            return False
    return True
