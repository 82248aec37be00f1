"""Turns a workspace and a robot into the arrays that compiled geometry reads."""

import numpy as np
import shapely
from shapely import Polygon

from handrail.envs.geometry import World

MOST_INDEX_CELLS = 250_000


def build_world(workspace: Polygon, robot: Polygon, travel: float) -> World:
    """The arrays for steps that move the robot's origin by at most `travel` metres."""
    rings = [ring_points(ring) for ring in shapely.get_rings(shapely.orient_polygons(workspace))]
    ends = np.concatenate([np.hstack([ring, np.roll(ring, -1, axis=0)]) for ring in rings])
    walls = np.hstack([ends, _left_normals(ends[:, :2], ends[:, 2:])])
    pieces = [_corner_rows(piece) for piece in convex_pieces(robot)]
    corners = np.concatenate(pieces)
    radius = float(corners[:, 2].max())
    touch = max(1e-9, 256 * float(np.spacing(np.abs(ends).max() + radius)))

    left, bottom, right, top = workspace.bounds
    left, bottom, right, top = left - radius, bottom - radius, right + radius, top + radius
    size = max(radius / 6, float(np.sqrt((right - left) * (top - bottom) / MOST_INDEX_CELLS)))
    columns, rows = int((right - left) / size) + 1, int((top - bottom) / size) + 1
    centres = (np.indices((columns, rows)).reshape(2, -1).T + 0.5) * size + (left, bottom)
    nearby = _index(ends, centres, radius + travel + 0.71 * size + touch)
    starts = np.cumsum([0, *map(len, pieces)])
    x0, y0, x1, y1 = robot.bounds
    box = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
    return World(walls, corners, starts, nearby, left, bottom, 1 / size, columns, rows, radius, box, touch)


def ring_points(ring: shapely.LinearRing) -> np.ndarray:
    """A ring's vertices (n, 2), without repeats."""
    points = shapely.get_coordinates(ring)
    return points[:-1][(points[:-1] != points[1:]).any(axis=1)]


def convex_pieces(polygon: Polygon) -> list[np.ndarray]:
    """Convex polygons that tile `polygon`, as counter-clockwise vertices with no three on a line."""
    hull = polygon.convex_hull
    parts = [hull] if hull.equals(polygon) else shapely.constrained_delaunay_triangles(polygon).geoms
    if not np.isclose(sum(part.area for part in parts), polygon.area, rtol=1e-9, atol=0):
        raise ValueError("an outline could not be cut into convex pieces; simplify it")
    return [ring_points(shapely.orient_polygons(part).exterior) for part in parts]


def _left_normals(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    along = ends - starts
    return along[:, ::-1] * (-1, 1) / np.hypot(*along.T)[:, None]


def _corner_rows(piece: np.ndarray) -> np.ndarray:
    outward = -_left_normals(piece, np.roll(piece, -1, axis=0))
    return np.column_stack([piece, np.hypot(*piece.T), outward, (outward * piece).sum(axis=1)])


def _index(ends: np.ndarray, centres: np.ndarray, reach: float) -> np.ndarray:
    """For each centre the start of its list, then the lists of the walls within `reach` of each."""
    tree = shapely.STRtree(shapely.linestrings(ends.reshape(-1, 2, 2)))
    cells, walls = tree.query(shapely.points(centres), predicate="dwithin", distance=reach)
    order = np.lexsort((walls, cells))
    starts = np.searchsorted(cells[order], np.arange(len(centres) + 1)) + len(centres) + 1
    return np.concatenate([starts, walls[order]]).astype(np.int32)
