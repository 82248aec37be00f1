"""Contacts between a moving polygon and the walls of a workspace.

The robot is a union of convex pieces and each wall is a segment. A piece and a wall are apart exactly
when an axis separates them: the wall's line, from either side, or one of the piece's edges. An axis
gives one `Contact` for each vertex that it separates. `handrail.shield.contact` bounds its motion.
"""

import math
from typing import NamedTuple

import numpy as np

from handrail.envs.geometry.poses import (
    NO_STEP,
    Move,
    Pose,
    Step,
    advanced,
    move_around,
    pose_at,
    rotated,
    row,
    speed_of,
    wrapped,
)
from handrail.envs.geometry.sweeps import (
    WALLS_AT_ONCE,
    apparent_curvature,
    near_walls,
    next_wall,
    rate_spread,
)
from handrail.envs.geometry.walls import (
    Corner,
    Wall,
    World,
    contains_point,
    corner_at,
    four_rows,
    listed_walls,
    may_touch,
    wall_at,
)
from handrail.envs.runtime.compiled import entry, kernel
from handrail.envs.runtime.simd import if_less, least_of, lowest_bit, unless_less

WALL_AXES = 2


class Contact(NamedTuple):
    """A vertex and a line: their signed gap, and its gradient in (x, y, θ)."""

    gap: float
    by_x: float
    by_y: float
    by_heading: float
    lever: float  # from the robot's origin to the vertex
    turns: bool  # whether the line is the robot's, and so turns with it


@kernel
def axis_count(world: World, piece: int) -> int:
    return WALL_AXES + world.pieces[piece + 1] - world.pieces[piece]


@kernel
def contact_count(world: World, piece: int, axis: int) -> int:
    return world.pieces[piece + 1] - world.pieces[piece] if axis < WALL_AXES else 2


@kernel
def _with_line(pose: Pose, corner: Corner, line: Wall, side: float) -> Contact:
    normal_x, normal_y = side * line.normal_x, side * line.normal_y
    arm_x, arm_y = rotated(pose, corner.x, corner.y)
    gap = normal_x * (pose.x - line.x0 + arm_x) + normal_y * (pose.y - line.y0 + arm_y)
    return Contact(gap, normal_x, normal_y, normal_y * arm_x - normal_x * arm_y, corner.radius, False)


@kernel
def _with_point(pose: Pose, edge: Corner, x: float, y: float) -> Contact:
    (normal_x, normal_y), arm_x, arm_y = rotated(pose, edge.normal_x, edge.normal_y), x - pose.x, y - pose.y
    gap = normal_x * arm_x + normal_y * arm_y - edge.offset
    lever = math.sqrt(arm_x * arm_x + arm_y * arm_y)
    return Contact(gap, -normal_x, -normal_y, normal_x * arm_y - normal_y * arm_x, lever, True)


@kernel
def contact_of(world: World, pose: Pose, wall: int, piece: int, axis: int, vertex: int) -> Contact:
    """A piece's vertex and the wall's line (axes 0 and 1), or a wall's end and a piece's edge."""
    line = wall_at(world, wall)
    if axis < WALL_AXES:
        return _with_line(pose, corner_at(world, world.pieces[piece] + vertex), line, 1.0 - 2.0 * axis)
    edge = corner_at(world, world.pieces[piece] + axis - WALL_AXES)
    return _with_point(pose, edge, line.x1 if vertex else line.x0, line.y1 if vertex else line.y0)


@kernel
def gap_rate(contact: Contact, step: Step) -> float:
    return contact.by_x * step[0] + contact.by_y * step[1] + contact.by_heading * step[2]


@kernel
def gap_curvature(contact: Contact, speed: float, turn: float) -> float:
    """A bound on the gap's second derivative, for one step of at most this speed and turn."""
    seen = apparent_curvature(contact.lever, speed, turn)
    return if_less(0, contact.turns, seen, contact.lever * turn * turn)


@kernel
def _end_gap(contact: Contact, move: Move, least: float) -> float:
    rate = gap_rate(contact, move.step) - rate_spread(move, contact.by_x, contact.by_y, contact.by_heading)
    end = contact.gap + rate - 0.5 * gap_curvature(contact, move.speed, move.turn)
    return if_less(contact.gap, least, -math.inf, end)


@kernel
def widest_axis(
    world: World, pose: Pose, move: Move, wall: int, piece: int, least: float
) -> tuple[int, float]:
    """Of the axes whose gaps are now `least` or more: that with the widest after the move, and that gap."""
    line, first, last = wall_at(world, wall), world.pieces[piece], world.pieces[piece + 1] - 1
    front, back, edge, widest = math.inf, math.inf, 0, -math.inf
    for k in range(first, last + 1, 4):
        it = Corner(*four_rows(world.corners, (k, min(k + 1, last), min(k + 2, last), min(k + 3, last))))
        front = min(front, least_of(_end_gap(_with_line(pose, it, line, 1.0), move, least)))
        back = min(back, least_of(_end_gap(_with_line(pose, it, line, -1.0), move, least)))
        one, other = _with_point(pose, it, line.x0, line.y0), _with_point(pose, it, line.x1, line.y1)
        gaps = min(_end_gap(one, move, least), _end_gap(other, move, least))
        gap = -least_of(-gaps)
        edge, widest = (
            k - first + lowest_bit(unless_less(gaps, gap)) if gap > widest else edge,
            max(gap, widest),
        )
    of_wall = max(front, back)
    return WALL_AXES + edge if widest > of_wall else int(back > front), max(widest, of_wall)


@kernel
def separation(world: World, pose: Pose, wall: int, piece: int, enough: float) -> float:
    """The widest gap on any axis, or the first that is `enough`. Negative: the depth of the overlap."""
    widest = -math.inf
    for axis in range(axis_count(world, piece)):
        gap = math.inf
        for vertex in range(contact_count(world, piece, axis)):
            gap = min(gap, contact_of(world, pose, wall, piece, axis, vertex).gap)
        widest = max(widest, gap)
        if widest >= enough:
            break
    return widest


@kernel
def _time_apart(world: World, pose: Pose, step: Step, wall: int, piece: int, horizon: float) -> float:
    """How long, up to `horizon`, some axis keeps the pair apart. Zero if they overlap now."""
    longest, speed = 0.0, speed_of(step)
    for axis in range(axis_count(world, piece)):
        time = horizon
        for vertex in range(contact_count(world, piece, axis)):
            contact = contact_of(world, pose, wall, piece, axis, vertex)
            if contact.gap < -world.touch:
                time = 0.0
                break
            # Running on to twice the tolerance makes every advance a positive one.
            room, rate = contact.gap + 2 * world.touch, gap_rate(contact, step)
            curvature = gap_curvature(contact, speed, step[2])
            if room + time * (rate - curvature * time / 2) < 0:
                root = math.sqrt(rate * rate + 2 * curvature * room)
                time = 2 * room / (root - rate) if rate < 0 else (root + rate) / curvature
        longest = max(longest, time)
        if longest >= horizon:
            break
    return longest


@kernel
def _meets(world: World, start: Pose, step: Step, wall: int, piece: int) -> bool:
    """By conservative advancement."""
    pose, left = start, 1.0
    while True:
        time = _time_apart(world, pose, step, wall, piece, left)
        if time >= left or left - time == left:
            return time < left
        left -= time
        pose = advanced(start, step, 1.0 - left)


@kernel
def collides(world: World, pose: Pose, step: Step) -> bool:
    """Whether the robot overlaps a wall at any time in the step."""
    (first, last), move = listed_walls(world, pose.x, pose.y), move_around(step, NO_STEP, 0.0)
    for start in range(first, last, WALLS_AT_ONCE):
        near = near_walls(world, pose, move, 0.0, start, last)
        while near:
            wall, near = next_wall(world, start, near)
            for piece in range(len(world.pieces) - 1):
                if _meets(world, pose, step, wall, piece):
                    return True
    return False


@kernel
def is_safe(world: World, pose: Pose) -> bool:
    """Whether the footprint is inside the workspace. It may touch the walls."""
    first, last = listed_walls(world, pose.x, pose.y)
    least = -world.touch / 4
    for wall in world.nearby[first:last]:
        if may_touch(world, wall, pose, 0.0, 0.0):
            for piece in range(len(world.pieces) - 1):
                if separation(world, pose, wall, piece, least) < least:
                    return False
    # No wall enters a piece, so one inner point tells which side it is on. A wall may run between two pieces.
    for k in world.pieces[:-1]:
        a, b, c = corner_at(world, k), corner_at(world, k + 1), corner_at(world, k + 2)
        arm_x, arm_y = rotated(pose, (a.x + b.x + c.x) / 3, (a.y + b.y + c.y) / 3)
        if not contains_point(world, pose.x + arm_x, pose.y + arm_y):
            return False
    return True


@entry(nogil=True)
def are_safe(world: World, poses: np.ndarray) -> np.ndarray:
    """`is_safe` for finite poses (n, 3)."""
    safe = np.empty(len(poses), np.bool_)
    for i in range(len(poses)):
        x, y, heading = row(poses, i)
        safe[i] = is_safe(world, pose_at(x, y, wrapped(heading)))
    return safe
