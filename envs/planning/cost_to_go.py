"""The length of the shortest safe path to the goal in (x, y, θ), on a grid. It shapes the reward."""

import copy
import heapq
import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from handrail.envs.geometry.contacts import collides, is_safe
from handrail.envs.geometry.poses import TAU, Pose, Step, pose_at
from handrail.envs.geometry.walls import World
from handrail.envs.runtime.compiled import entry, kernel
from handrail.envs.runtime.simd import prefetch
from handrail.envs.scenes.scene import Scene

HEADINGS = 48
USUAL_POSITIONS = 40_000  # more only where the grid would be too coarse to find a door
MOST_POSITIONS = 160_000
# For a unicycle:
SIDEWAYS, SLIP = 6.0, 12.0  # what a metre across its heading costs in the first estimate, and in the sweeps
REVERSE = 2.0  # what a metre backwards costs; a policy that mostly drives forwards is easier to learn
BERTH = 3  # nodes from a wall within which a metre costs more, up to double
SWEEPS = 6


class CostToGo(NamedTuple):
    """`values[i, j, k]` belongs to the pose (left + i·spacing, bottom + j·spacing, k·2π/HEADINGS).

    A radian counts as a metre. Inside walls the values go on rising, so they can be interpolated anywhere.
    """

    values: np.ndarray
    left: float
    bottom: float
    spacing: float
    reachable: np.ndarray  # for each node, whether it or a neighbour has a safe path to the goal


def cost_to_go(scene: Scene, wheeled: bool = False) -> CostToGo:
    scene.require_goal()
    place = copy.copy(scene)  # not made anew, which would check a large map again
    vars(place).update(start=None, dynamics=None)  # scenes that differ in these alone share a result
    return _cost_to_go(place, wheeled)


@lru_cache(maxsize=4)
def _cost_to_go(scene: Scene, wheeled: bool) -> CostToGo:
    """Dijkstra's algorithm from the goal through the safe poses, and then a fill of the rest."""
    left, bottom, right, top = scene.bounds
    width = 2 * shapely.maximum_inscribed_circle(scene.robot).length
    usual, finest = (
        math.sqrt((right - left) * (top - bottom) / n) for n in (USUAL_POSITIONS, MOST_POSITIONS)
    )
    spacing = max(scene.world().radius / 10, min(usual, width / 2), finest)
    shape = (int((right - left) / spacing) + 2, int((top - bottom) / spacing) + 2, HEADINGS)
    pitch = (spacing, spacing, TAU / HEADINGS)
    safe = _safe_nodes(scene.world(), (left, bottom, spacing), shape)

    values = _beside_goal(scene, safe, (left, bottom, 0.0), pitch, 2 / 3 * scene.tolerance[0] * wheeled)
    at_goal, tolls = np.isfinite(values), _tolls(safe, BERTH * wheeled)
    moves, lengths = _moves(pitch, wheeled)
    stride = float(np.hypot(*moves[:, :2].T).max() * spacing)
    may_jump, sources = stride > width, np.flatnonzero(at_goal)
    sources = sources[np.argsort(values.ravel()[sources], kind="stable")]
    world = scene.world(stride) if may_jump else None
    _spread(values, sources, tolls, moves, lengths, world, (left, bottom, spacing))
    if wheeled and not may_jump:
        nodes = np.flatnonzero(np.isfinite(values) & ~at_goal)
        arcs = _arcs(spacing, max(spacing, min(pitch[2], width / 2)))
        _drive(values, tolls, nodes[np.argsort(values.ravel()[nodes])], *arcs)
    reachable = _widened(np.isfinite(values))
    _fill(values, np.isfinite(values).astype(np.int32) - 1, *_moves(pitch, False))
    return CostToGo(values, left, bottom, spacing, reachable)


def _beside_goal(scene: Scene, safe: np.ndarray, corner: Step, pitch: Step, radius: float) -> np.ndarray:
    """The distance to the goal at the nodes next to it or within `radius`, and elsewhere infinity.

    Only safe nodes get one, if there are any.
    """
    nearest = np.round(np.subtract(scene.require_goal(), corner) / pitch).astype(int)
    span = min(int(radius / pitch[0]) + 1, max(safe.shape))
    turns = slice(0, HEADINGS) if scene.any_heading else slice(-1, 2)
    nodes = nearest + np.mgrid[-span : span + 1, -span : span + 1, turns].reshape(3, -1).T
    nodes[:, 2] %= HEADINGS
    nodes = nodes[((nodes >= 0) & (nodes < safe.shape)).all(axis=1)]
    offsets = goal_offsets(scene, nodes * pitch + corner)
    beside = (np.abs(offsets) <= pitch).all(axis=1)
    beside |= (np.hypot(*offsets[:, :2].T) <= radius) & (np.abs(offsets[:, 2]) <= pitch[2])
    if (beside & safe[tuple(nodes.T)]).any():
        beside &= safe[tuple(nodes.T)]
    values = np.full(safe.shape, np.inf, np.float32)
    values[tuple(nodes[beside].T)] = np.linalg.norm(offsets[beside], axis=1)
    return values


def _tolls(safe: np.ndarray, berth: int) -> np.ndarray:
    """The factor on the length of a move to each node: 1 in the open, more within `berth` of a wall."""
    near, tolls = ~safe, np.where(safe, np.float32(1), np.float32(np.inf))
    for _ in range(berth):
        near = _widened(near)
        tolls += np.float32(1 / berth) * near
    return tolls


def _widened(nodes: np.ndarray) -> np.ndarray:
    """These nodes and their 26 neighbours."""
    wide = nodes | np.roll(nodes, 1, axis=2) | np.roll(nodes, -1, axis=2)
    for view in (wide, wide.swapaxes(0, 1)):
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return wide


def goal_offsets(scene: Scene, poses: np.ndarray) -> np.ndarray:
    """From each pose (n, 3) to the goal, turning the shorter way if it has to turn."""
    offsets = np.asarray(scene.require_goal()) - poses
    offsets[:, 2] = 0.0 if scene.any_heading else (offsets[:, 2] + math.pi) % TAU - math.pi
    return offsets


def _moves(pitch: Step, wheeled: bool) -> tuple[np.ndarray, np.ndarray]:
    """Steps to neighbouring nodes (n, 3), and their lengths from each heading (HEADINGS, n)."""
    sideways = range(-2, 3) if wheeled else range(-1, 2)  # a unicycle needs more directions to drive in
    moves = np.array(
        [m for m in itertools.product(sideways, sideways, (-1, 0, 1)) if any(m) and math.gcd(*m[:2]) < 2]
    )
    x, y, turn = (moves * pitch).T
    heading = np.arange(HEADINGS)[:, None] * pitch[2] + turn / 2
    along, across = x * np.cos(heading) + y * np.sin(heading), y * np.cos(heading) - x * np.sin(heading)
    if wheeled:  # the search runs from the goal, so a move ahead is driven backwards
        along, across = np.where(along > 0, REVERSE * along, along), SIDEWAYS * across
    return moves, np.sqrt(along**2 + across**2 + turn**2)


def _arcs(spacing: float, stride: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A unicycle's moves: shifts in nodes from each heading (HEADINGS, n, 2), turns (n,) and lengths (n,).

    Two slips sideways stand for the shuffling that frees it where a whole turn does not fit.
    """
    driven = [(a, 0, turn) for a in (-stride, 0, stride) for turn in (-1, 0, 1) if a or turn]
    ahead, across, turns = np.array([*driven, (0, spacing, 0), (0, -spacing, 0)]).T
    heading = (np.arange(HEADINGS)[:, None] + turns / 2) * (TAU / HEADINGS)
    shifts = np.exp(1j * heading) * (ahead + 1j * across) / spacing
    lengths = np.hypot(np.where(ahead < 0, REVERSE * ahead, ahead), turns * (TAU / HEADINGS))
    return np.stack([shifts.real, shifts.imag], axis=-1), turns.astype(int), lengths + SLIP * np.abs(across)


@kernel
def _pose_of(grid: Step, i: int, j: int, k: int) -> Pose:
    left, bottom, spacing = grid
    return pose_at(left + i * spacing, bottom + j * spacing, k * (TAU / HEADINGS))


@kernel
def _unravelled(node: Any, rows: int) -> tuple[int, int, int]:
    return node // (rows * HEADINGS), node // HEADINGS % rows, node % HEADINGS


@kernel
def _turned(k: int, turn: int) -> int:
    k += turn
    return k + HEADINGS if k < 0 else k - HEADINGS if k >= HEADINGS else k


@entry
def _safe_nodes(world: World, grid: Step, shape: tuple[int, int, int]) -> np.ndarray:
    safe = np.empty(shape, np.bool_)
    for i, j, k in np.ndindex(shape):
        safe[i, j, k] = is_safe(world, _pose_of(grid, i, j, k))
    return safe


@entry
def _spread(
    values: np.ndarray,
    sources: np.ndarray,
    tolls: np.ndarray,
    moves: np.ndarray,
    lengths: np.ndarray,
    world: World | None,
    grid: Step,
) -> None:
    """Lower the values, outwards from the nodes `sources`, whose values rise.

    A move costs its length times a toll. With a `world`, each is swept for collisions: one that is longer
    than the robot is wide may jump a wall.
    """
    columns, rows, _ = values.shape
    flat, spacing = values.reshape(-1), grid[2]
    frontier = [(flat[node], node) for node in sources]
    while frontier:
        value, node = heapq.heappop(frontier)
        if value > flat[node]:
            continue
        i, j, k = _unravelled(node, rows)
        for move in range(len(moves)):
            a, b, c = i + moves[move, 0], j + moves[move, 1], _turned(k, moves[move, 2])
            if not (0 <= a < columns and 0 <= b < rows):
                continue
            reached = np.float32(value + lengths[k, move] * tolls[a, b, c])
            if reached < values[a, b, c]:
                step = (a - i) * spacing, (b - j) * spacing, moves[move, 2] * (TAU / HEADINGS)
                if world is not None and collides(world, _pose_of(grid, i, j, k), step):
                    continue
                values[a, b, c] = reached
                heapq.heappush(frontier, (reached, (a * rows + b) * HEADINGS + c))


@entry
def _drive(
    values: np.ndarray,
    tolls: np.ndarray,
    nodes: np.ndarray,
    shifts: np.ndarray,
    turns: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Value iteration over arcs that end between nodes.

    On the grid alone, sliding sideways to the goal looks cheap, which makes a minimum where the robot stalls.
    """
    rows = values.shape[1]
    for _ in range(SWEEPS):
        for node in nodes:
            i, j, k = _unravelled(node, rows)
            best = math.inf
            for arc in range(len(turns)):
                after = _known_value(
                    values, i + shifts[k, arc, 0], j + shifts[k, arc, 1], _turned(k, turns[arc])
                )
                best = min(best, after + lengths[arc] * tolls[i, j, k])
            if best < math.inf:
                values[i, j, k] = best


@kernel
def _known_value(values: np.ndarray, column: float, row: float, k: int) -> float:
    """Bilinear interpolation among the nodes that have a value; infinity if they weigh half or less."""
    i, along_x = _locate(column, values.shape[0] - 1)
    j, along_y = _locate(row, values.shape[1] - 1)
    total = share = 0.0
    for a, weight_x in ((i, 1 - along_x), (i + 1, along_x)):
        for b, weight_y in ((j, 1 - along_y), (j + 1, along_y)):
            if values[a, b, k] < math.inf:
                total += weight_x * weight_y * values[a, b, k]
                share += weight_x * weight_y
    return total / share if share > 0.5 else math.inf


@entry
def _fill(values: np.ndarray, layers: np.ndarray, moves: np.ndarray, lengths: np.ndarray) -> None:
    """Give each node without a value one from the nearest that have one, a layer at a time.

    `layers` starts as 0 at those that have one, and -1 elsewhere.
    Shortest paths would carry the low values behind a thin wall through to its front, and draw robots in.
    """
    columns, rows, _ = values.shape
    queue, count = np.empty(values.size, np.int32), 0
    for source in range(values.size):
        if layers[_unravelled(source, rows)] == 0:
            queue[count], count = source, count + 1
    for node in queue:  # it grows as it is read, until it holds every node
        i, j, k = _unravelled(node, rows)
        layer, value = layers[i, j, k] + 1, values[i, j, k]
        for move in range(len(moves)):
            a, b, c = i + moves[move, 0], j + moves[move, 1], _turned(k, moves[move, 2])
            if not (0 <= a < columns and 0 <= b < rows):
                continue
            if layers[a, b, c] < 0:
                layers[a, b, c], queue[count], count = layer, (a * rows + b) * HEADINGS + c, count + 1
            if layers[a, b, c] == layer:
                values[a, b, c] = min(values[a, b, c], value + 2 * lengths[k, move])


@kernel
def _cell_of(cost: CostToGo, x: float, y: float, heading: float) -> tuple[tuple[int, float], ...]:
    """On each axis, the node below a pose and the share of the way to the next. The heading is in [0, 2π)."""
    return (
        _locate((x - cost.left) / cost.spacing, cost.values.shape[0] - 1),
        _locate((y - cost.bottom) / cost.spacing, cost.values.shape[1] - 1),
        _locate(heading * (HEADINGS / TAU), HEADINGS),
    )


@kernel
def expect_cost_at(cost: CostToGo, x: float, y: float, heading: float) -> None:
    """Start to fetch what `cost_at` will read. A large grid is mostly in slow memory."""
    (i, _), (j, _), (k, _) = _cell_of(cost, x, y, heading)
    rows = cost.values.shape[1]
    for node in (0, 1, rows, rows + 1):
        prefetch(cost.values, (i * rows + j + node) * HEADINGS + k)


@kernel
def can_reach_goal(cost: CostToGo, x: float, y: float, heading: float) -> bool:
    """Whether the grid has a safe path from near this pose, whose heading is in [0, 2π)."""
    (i, along_x), (j, along_y), (k, along_heading) = _cell_of(cost, x, y, heading)
    return cost.reachable[i + (along_x > 0.5), j + (along_y > 0.5), _turned(k, along_heading > 0.5)]


@entry
def reach_goal(cost: CostToGo, poses: np.ndarray) -> np.ndarray:
    """`can_reach_goal` for poses (n, 3) with any heading."""
    return np.array([can_reach_goal(cost, pose[0], pose[1], pose[2] % TAU) for pose in poses])


@kernel
def cost_at(cost: CostToGo, x: float, y: float, heading: float) -> float:
    """Trilinear interpolation, for a heading in [0, 2π)."""
    values = cost.values
    (i, along_x), (j, along_y), (k, along_heading) = _cell_of(cost, x, y, heading)
    after = k + 1 if k + 1 < HEADINGS else 0
    total = 0.0
    for a, weight_x in ((i, 1 - along_x), (i + 1, along_x)):
        for b, weight_y in ((j, 1 - along_y), (j + 1, along_y)):
            total += (
                weight_x
                * weight_y
                * ((1 - along_heading) * values[a, b, k] + along_heading * values[a, b, after])
            )
    return total


@entry
def costs_at(cost: CostToGo, poses: np.ndarray) -> np.ndarray:
    return np.array([cost_at(cost, poses[i, 0], poses[i, 1], poses[i, 2]) for i in range(len(poses))])


@kernel
def _locate(position: float, intervals: int) -> tuple[int, float]:
    position = min(max(position, 0.0), intervals)
    index = max(min(int(position), intervals - 1), 0)  # so that the compiler knows it is not negative
    return index, position - index
