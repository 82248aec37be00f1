"""Turns a workspace and a robot into the arrays that compiled geometry reads."""

import math
from functools import lru_cache

import numpy as np
import shapely
from shapely import Polygon

from handrail.envs.geometry.lattice import Lattice, extent_of, segment_at, squared_distance
from handrail.envs.geometry.polygons import convex_pieces, edges_of
from handrail.envs.geometry.walls import DISC, World
from handrail.envs.runtime.compiled import entry, kernel

MOST_INDEX_CELLS, MOST_CELLS_A_WALL = 250_000, 400
WIDEST_CLUSTER = 0.25  # its radius, as a share of the robot's


@lru_cache(maxsize=16)
def build_world(workspace: Polygon, robot: Polygon, travel: float) -> World:
    """The arrays for steps that move the robot's origin by at most `travel` metres."""
    return world_of(walls_of(workspace), robot, travel)


def walls_of(workspace: Polygon) -> np.ndarray:
    """Rows (x0, y0, x1, y1), each with the free space on its left."""
    return edges_of(shapely.orient_polygons(workspace)).reshape(-1, 4)


def world_of(ends: np.ndarray, robot: Polygon, travel: float, fineness: int = 6) -> World:
    """The same from `walls_of`. Up to `fineness` cells of the index span the robot's radius."""
    corners, starts, radius, box = body_of(robot)
    walls = np.hstack([ends, _left_normals(ends[:, :2], ends[:, 2:]), _discs(ends, WIDEST_CLUSTER * radius)])
    touch = max(1e-9, 256 * float(np.spacing(np.abs(ends).max() + radius)))

    left, bottom, right, top = extent_of(ends, radius)
    cells = min(MOST_INDEX_CELLS, MOST_CELLS_A_WALL * len(walls))
    size = max(max(radius, travel) / fineness, math.sqrt((right - left) * (top - bottom) / cells))
    columns, rows = int((right - left) / size) + 1, int((top - bottom) / size) + 1
    nearby = _index(walls, Lattice(left, bottom, size, columns, rows), radius + travel + 0.71 * size + touch)
    return World(walls, corners, starts, nearby, left, bottom, 1 / size, columns, rows, radius, box, touch)


@lru_cache(maxsize=16)
def body_of(robot: Polygon) -> tuple[np.ndarray, np.ndarray, float, tuple[float, float, float, float]]:
    """The `corners`, `pieces`, `radius` and `box` of a `World`."""
    pieces = [_corner_rows(piece) for piece in convex_pieces(robot)]
    corners, (x0, y0, x1, y1) = np.concatenate(pieces), robot.bounds
    box = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
    return corners, np.cumsum([0, *map(len, pieces)]), float(corners[:, 2].max()), box


def _left_normals(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    along = ends - starts
    return along[:, ::-1] * (-1, 1) / np.hypot(*along.T)[:, None]


def _corner_rows(piece: np.ndarray) -> np.ndarray:
    outward = -_left_normals(piece, np.roll(piece, -1, axis=0))
    return np.column_stack([piece, np.hypot(*piece.T), outward, (outward * piece).sum(axis=1)])


def _discs(ends: np.ndarray, widest: float) -> np.ndarray:
    """For each wall, the (x, y, radius) of its cluster."""
    discs, free = np.tile([0.0, 0.0, np.inf], (len(ends), 1)), 0
    points = np.hstack([ends[k : len(ends) - 3 + k] for k in range(4)]).reshape(-1, 8, 2)
    centres = (points.min(axis=1) + points.max(axis=1)) / 2
    fours = np.column_stack([centres, np.linalg.norm(points - centres[:, None], axis=2).max(axis=1)])
    for first in np.flatnonzero(fours[:, 2] <= widest).tolist():
        if first >= free:
            discs[first : first + 4], free = fours[first], first + 4
    return discs


def _index(walls: np.ndarray, grid: Lattice, reach: float) -> np.ndarray:
    """Where each list starts, where the last one ends, and then the lists of walls.

    A cell lists those within `reach` of its centre. A row lists those that a level ray within it can cross.
    """
    lone, count = np.isinf(walls[:, DISC + 2]), (grid.columns + 1) * grid.rows
    firsts = np.concatenate([np.flatnonzero(~lone)[::4], np.flatnonzero(lone)])
    ends = np.zeros(count + 1, np.uint32)  # a signed index costs a test
    _enter(walls, firsts, grid, reach, ends[1:], ends[:0])
    ends[0] = count + 1
    np.cumsum(ends, out=ends)
    index = np.empty(ends[-1], np.uint32)
    index[: count + 1] = ends
    _enter(walls, firsts, grid, reach, ends, index)
    return index


@entry(_nrt=False)
def _enter(
    walls: np.ndarray, firsts: np.ndarray, grid: Lattice, reach: float, ends: np.ndarray, index: np.ndarray
) -> None:
    """Add the clusters and lone walls that begin at `firsts` to their lists. With no `index`, only count."""
    for first in firsts:
        segment, last = segment_at(walls, first), first + 1
        x, y, radius = walls[first, DISC], walls[first, DISC + 1], walls[first, DISC + 2]
        if radius < math.inf:
            segment, last = (x - radius, y - radius, x + radius, y + radius), first + 4
        left, low, right, high = grid.cells_about(segment, reach)
        for i in range(left, right + 1):
            for j in range(low, high + 1):
                (x, y), near = grid.centre(i, j), False
                for wall in range(first, last):
                    near |= squared_distance(segment_at(walls, wall), x, y) <= reach * reach
                for wall in range(first, last if near else first):
                    _append(ends, index, i * grid.rows + j, wall)
        for wall in range(first, last):
            segment = segment_at(walls, wall)
            _, low, _, high = grid.cells_about(segment, 0.0)
            for j in range(low, high + 1 if segment[1] != segment[3] else low):
                _append(ends, index, grid.columns * grid.rows + j, wall)


@kernel
def _append(ends: np.ndarray, index: np.ndarray, to: int, wall: int) -> None:
    if len(index):
        index[ends[to]] = wall
    ends[to] += 1
