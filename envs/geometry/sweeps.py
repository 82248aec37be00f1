"""Which walls a moving robot might touch, by its bounding box. Four walls are judged at once.

`handrail.shield.contact` proves the bounds. The kernels that take a `Wall` work on numbers and on `Lanes`.
"""

import math

import numpy as np

from handrail.envs.geometry.poses import Move, Pose, unrotated
from handrail.envs.geometry.walls import DISC, Wall, World, four_rows
from handrail.envs.runtime.compiled import kernel
from handrail.envs.runtime.simd import column_of, lowest_bit, unless_less

WALLS_AT_ONCE = 60  # a bit for each; a multiple of four


Extent = tuple[float, float, float, float]
"""(left, bottom, right, top), in the robot's frame."""


@kernel
def rate_spread(move: Move, by_x: float, by_y: float, by_heading: float) -> float:
    """How far the rate of a gap with this gradient may be from its rate under `move.step`."""
    x, y, turn = move.spread
    stretched = move.stretch * abs(by_x * move.step[0] + by_y * move.step[1])
    return abs(by_x) * x + abs(by_y) * y + stretched + abs(by_heading) * turn


@kernel
def apparent_curvature(distance: float, speed: float, turn: float) -> float:
    """A bound on the acceleration of a fixed point, as a robot sees it that starts at this distance."""
    return distance * (turn * turn) + speed * (turn * turn + 2 * abs(turn))


@kernel
def _seen_within(pose: Pose, move: Move, x: float, y: float) -> Extent:
    """Where a fixed point is in the robot's frame during the move, if it starts at (x, y) there."""
    (ahead, aside), turn = unrotated(pose, move.step[0], move.step[1]), move.step[2]
    curvature = apparent_curvature(math.sqrt(x * x + y * y), move.speed, move.turn)
    end_x, doubt_x = x - ahead + turn * y, rate_spread(move, pose.cos, pose.sin, y) + 0.5 * curvature
    end_y, doubt_y = y - aside - turn * x, rate_spread(move, -pose.sin, pose.cos, x) + 0.5 * curvature
    return min(x, end_x - doubt_x), min(y, end_y - doubt_y), max(x, end_x + doubt_x), max(y, end_y + doubt_y)


@kernel
def _overhang(world: World, x: float, y: float) -> float:
    """How far the box reaches against a direction of the robot's frame."""
    centre_x, centre_y, half_x, half_y = world.box
    return abs(x) * half_x + abs(y) * half_y - x * centre_x - y * centre_y


@kernel
def _from_line(world: World, wall: Wall, pose: Pose, move: Move) -> tuple[float, float]:
    """The gap to the wall's line, on the side of the box's centre: now, and at the least after the move."""
    origin = wall.normal_x * (pose.x - wall.x0) + wall.normal_y * (pose.y - wall.y0)
    x, y = unrotated(pose, wall.normal_x, wall.normal_y)
    side = math.copysign(1.0, origin + x * world.box[0] + y * world.box[1])
    x, y, low, high = side * x, side * y, move.step[2] - move.spread[2], move.step[2] + move.spread[2]
    turned = max(_overhang(world, x + low * y, y - low * x), _overhang(world, x + high * y, y - high * x))
    doubt = rate_spread(move, wall.normal_x, wall.normal_y, 0.0) + world.radius * move.turn * move.turn / 2
    moved = side * (wall.normal_x * move.step[0] + wall.normal_y * move.step[1])
    return side * origin - _overhang(world, x, y), side * origin + moved - turned - doubt


@kernel
def _from_sides(world: World, left: float, bottom: float, right: float, top: float) -> float:
    """How far a rectangle of the robot's frame is beyond some side of the box."""
    x, y, half_x, half_y = world.box
    return max(max(left - (x + half_x), (x - half_x) - right), max(bottom - (y + half_y), (y - half_y) - top))


@kernel
def clearance(world: World, wall: Wall, pose: Pose, move: Move) -> float:
    """If it is positive, the robot stays at least this far from the wall, in any step of the move."""
    x0, y0 = unrotated(pose, wall.x0 - pose.x, wall.y0 - pose.y)
    x1, y1 = unrotated(pose, wall.x1 - pose.x, wall.y1 - pose.y)
    a, b = _seen_within(pose, move, x0, y0), _seen_within(pose, move, x1, y1)
    beside = _from_sides(world, min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3]))
    before, after = _from_line(world, wall, pose, move)
    now = max(before, _from_sides(world, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))
    return max(max(beside, min(before, after)), now - (move.speed + world.radius * move.turn))


@kernel
def _four_listed(world: World, k: int, stride: int, last: int) -> tuple[int, int, int, int]:
    """From `world.nearby[k]` on. The one at `last` stands for any beyond it."""
    second, third, fourth = min(k + stride, last), min(k + 2 * stride, last), min(k + 3 * stride, last)
    at, listed = np.uint64, world.nearby  # a signed index costs a test
    return listed[at(k)], listed[at(second)], listed[at(third)], listed[at(fourth)]


@kernel
def _near_clusters(world: World, pose: Pose, move: Move, berth: float, start: int, count: int) -> int:
    """A bit for each four listed walls: set unless they are a cluster whose disc stays `berth` away."""
    near, fours = 0, (count + 3) >> 2
    for k in range(0, fours, 4):
        heads, walls = _four_listed(world, start + 4 * k, 4, start + 4 * (fours - 1)), world.walls
        x, y = column_of(walls, heads, DISC) - pose.x, column_of(walls, heads, DISC + 1) - pose.y
        seen = _seen_within(pose, move, *unrotated(pose, x, y))
        near |= unless_less(berth + column_of(walls, heads, DISC + 2), _from_sides(world, *seen)) << k
    return near


@kernel
def near_walls(world: World, pose: Pose, move: Move, berth: float, start: int, last: int) -> int:
    """A bit for each of the first walls in `world.nearby[start:last]`: set unless it stays `berth` away."""
    near, count, berth = 0, min(last - start, WALLS_AT_ONCE), berth + world.touch
    fours = (1 << ((count + 3) >> 2)) - 1
    if world.walls[world.nearby[np.uint64(start)], DISC + 2] < math.inf:
        fours &= _near_clusters(world, pose, move, berth, start, count)
    while fours:
        k, fours = 4 * lowest_bit(fours), fours & (fours - 1)
        walls = Wall(*four_rows(world.walls, _four_listed(world, start + k, 1, last - 1)))
        near |= unless_less(berth, clearance(world, walls, pose, move)) << k
    return near & ((1 << count) - 1)


@kernel
def next_wall(world: World, start: int, near: int) -> tuple[int, int]:
    """The first of the `near_walls`, and the rest."""
    return world.nearby[start + lowest_bit(near)], near & (near - 1)
