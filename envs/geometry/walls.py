"""A scene as compiled code reads it: walls, the robot's corners, and which walls are near a pose."""

from typing import NamedTuple

import numpy as np

from handrail.envs.geometry.poses import Pose, unrotated
from handrail.envs.runtime.compiled import kernel, record
from handrail.envs.runtime.simd import Lanes, column_of, prefetch

LARGE_INDEX = 100_000  # numbers; a smaller one stays in the processor's cache


@record
class World(NamedTuple):
    """`build_world` makes it.

    Four walls in a row that lie in a small disc, as those of a post do, are a *cluster*. A cell of the index
    lists whole clusters, and then the other walls. For those the disc is endless.
    """

    walls: np.ndarray  # rows of `Wall`, each followed by its disc
    corners: np.ndarray  # rows of `Corner`
    pieces: np.ndarray  # (pieces + 1,): where each convex piece starts in `corners`
    nearby: np.ndarray  # the index: where the list of each grid cell and row starts, then the lists of walls
    left: float  # the index's grid
    bottom: float
    cells_per_metre: float
    columns: int
    rows: int
    radius: float  # of the robot, about its origin
    box: tuple[float, float, float, float]  # centre and half sizes of the robot's bounding box
    touch: float  # an overlap shallower than this is rounding, not a collision

    def of(self, robot: int) -> "World":
        """The world of one robot of a batch. Here all share one."""
        return self

    def expect(self, states: np.ndarray, i: int) -> None:
        """Robot `i` has its turn. Start to fetch the lists of the next ones, as memory is slow."""
        if len(self.nearby) > LARGE_INDEX and i + 8 < len(states):
            prefetch(self.nearby, _cell_at(self, states[i + 8, 0], states[i + 8, 1]))
            first, last = listed_walls(self, states[i + 4, 0], states[i + 4, 1])
            prefetch(self.nearby, first)
            prefetch(self.nearby, last)


class Wall(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float
    normal_x: float  # a unit vector, towards free space
    normal_y: float


DISC = len(Wall._fields)  # the first of the columns (x, y, radius)


class Corner(NamedTuple):
    """A vertex of a convex piece of the robot, and the edge that follows it."""

    x: float
    y: float
    radius: float
    normal_x: float  # a unit vector, outwards
    normal_y: float
    offset: float  # of the edge's line, along its normal


@kernel
def _columns(rows: np.ndarray, k: int) -> tuple[float, float, float, float, float, float]:
    return rows[k, 0], rows[k, 1], rows[k, 2], rows[k, 3], rows[k, 4], rows[k, 5]


@kernel
def four_rows(rows: np.ndarray, k: tuple[int, int, int, int]) -> tuple[Lanes, ...]:
    """The fields of four walls, or of four corners."""
    first = column_of(rows, k, 0), column_of(rows, k, 1), column_of(rows, k, 2)
    return (*first, column_of(rows, k, 3), column_of(rows, k, 4), column_of(rows, k, 5))


@kernel
def wall_at(world: World, wall: int) -> Wall:
    return Wall(*_columns(world.walls, wall))


@kernel
def corner_at(world: World, corner: int) -> Corner:
    return Corner(*_columns(world.corners, corner))


@kernel
def _row_of(world: World, y: float) -> int:
    return int(min(max((y - world.bottom) * world.cells_per_metre, 0.0), world.rows - 1.0))


@kernel
def _cell_at(world: World, x: float, y: float) -> int:
    column = int(min(max((x - world.left) * world.cells_per_metre, 0.0), world.columns - 1.0))
    return column * world.rows + _row_of(world, y)


@kernel
def listed_walls(world: World, x: float, y: float) -> tuple[int, int]:
    """The range of `world.nearby` with every wall that a robot at (x, y) can reach in a step."""
    cell = _cell_at(world, x, y)
    return world.nearby[cell], world.nearby[cell + 1]


@kernel
def wall_span(world: World, wall: int, pose: Pose) -> tuple[float, float]:
    """The wall's ends along its line, from the robot's origin. On axis 0, a vertex is at `by_heading`."""
    it = wall_at(world, wall)
    return (
        (it.x0 - pose.x) * it.normal_y - (it.y0 - pose.y) * it.normal_x,
        (it.x1 - pose.x) * it.normal_y - (it.y1 - pose.y) * it.normal_x,
    )


@kernel
def squared_distance_to_wall(world: World, wall: int, x: float, y: float) -> float:
    it, (first, last) = wall_at(world, wall), wall_span(world, wall, Pose(x, y, 0.0, 1.0, 0.0))
    across, along = (x - it.x0) * it.normal_x + (y - it.y0) * it.normal_y, max(first, -last, 0.0)
    return across * across + along * along


@kernel
def within_reach(world: World, wall: int, pose: Pose, travel: float) -> bool:
    """False only if the robot misses the wall however it turns, while its origin moves by `travel`."""
    reach = world.radius + travel + world.touch
    return squared_distance_to_wall(world, wall, pose.x, pose.y) <= reach * reach


@kernel
def may_touch(world: World, wall: int, pose: Pose, speed: float, turn: float) -> bool:
    """False only if the wall is farther from the robot's bounding box than any of its points can move."""
    it, (centre_x, centre_y, half_x, half_y) = wall_at(world, wall), world.box
    x0, y0 = unrotated(pose, it.x0 - pose.x, it.y0 - pose.y)
    x1, y1 = unrotated(pose, it.x1 - pose.x, it.y1 - pose.y)
    normal_x, normal_y = unrotated(pose, it.normal_x, it.normal_y)
    across = abs(normal_x * (x0 - centre_x) + normal_y * (y0 - centre_y))
    gap = max(
        across - abs(normal_x) * half_x - abs(normal_y) * half_y,
        abs(x0 + x1 - 2 * centre_x) / 2 - abs(x1 - x0) / 2 - half_x,
        abs(y0 + y1 - 2 * centre_y) / 2 - abs(y1 - y0) / 2 - half_y,
    )
    return gap <= speed + world.radius * turn + world.touch


@kernel
def contains_point(world: World, x: float, y: float) -> bool:
    """Whether a point is in the workspace, by the number of walls to its right."""
    inside, row = False, world.columns * world.rows + _row_of(world, y)
    for wall in world.nearby[world.nearby[row] : world.nearby[row + 1]]:
        it = wall_at(world, wall)
        if (it.y0 > y) != (it.y1 > y) and x - it.x0 < (y - it.y0) / (it.y1 - it.y0) * (it.x1 - it.x0):
            inside = not inside
    return inside
