"""The length of the shortest safe path to the goal in (x, y, θ), on a grid. It shapes the reward."""

import heapq
import itertools
import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.dynamics import Dynamics
from handrail.envs.geometry import TAU
from handrail.envs.scene import Scene

HEADINGS = 48
MOST_POSITIONS = 40_000
SIDEWAYS = 6.0  # what a metre across its heading costs a unicycle, which must shuffle


class CostToGo(NamedTuple):
    """`values[i, j, k]` belongs to the pose (left + i·spacing, bottom + j·spacing, k·2π/HEADINGS).

    A radian counts as a metre. Inside walls the values go on rising, so they can be interpolated anywhere.
    """

    values: np.ndarray
    left: float
    bottom: float
    spacing: float


def cost_to_go(scene: Scene, dynamics: str = "holonomic") -> CostToGo:
    return _cost_to_go(replace(scene, start=None, dynamics=Dynamics()), dynamics == "unicycle")


@lru_cache(maxsize=4)
def _cost_to_go(scene: Scene, wheeled: bool) -> CostToGo:
    """Dijkstra's algorithm from the goal: first through the safe poses, then on into the rest."""
    left, bottom, right, top = scene.bounds
    spacing = max(scene.world().radius / 10, math.sqrt((right - left) * (top - bottom) / MOST_POSITIONS))
    shape = (int((right - left) / spacing) + 2, int((top - bottom) / spacing) + 2, HEADINGS)
    pitch = (spacing, spacing, TAU / HEADINGS)
    poses = np.indices(shape).reshape(3, -1).T * pitch + (left, bottom, 0)
    safe = scene.is_safe(poses).reshape(shape)

    offsets = goal_offsets(scene, poses)
    beside_goal = (np.abs(offsets) <= pitch).all(axis=1).reshape(shape)
    if (beside_goal & safe).any():
        beside_goal &= safe
    values = np.where(beside_goal, np.linalg.norm(offsets, axis=1).reshape(shape), np.inf)
    moves, lengths = _moves(pitch, wheeled)
    _spread(values, safe, moves, lengths)
    _spread(values, np.isinf(values), moves, 2 * lengths)
    return CostToGo(values.astype(np.float32), left, bottom, spacing)


def goal_offsets(scene: Scene, poses: np.ndarray) -> np.ndarray:
    """From each pose (n, 3) to the goal, turning the shorter way."""
    offsets = np.asarray(scene.goal) - poses
    offsets[:, 2] = (offsets[:, 2] + math.pi) % TAU - math.pi
    return offsets


def _moves(pitch: tuple[float, float, float], wheeled: bool) -> tuple[np.ndarray, np.ndarray]:
    """Steps to neighbouring nodes (n, 3), and their lengths from each heading (HEADINGS, n)."""
    sideways = range(-2, 3) if wheeled else range(-1, 2)  # a unicycle needs more directions to drive in
    moves = np.array(
        [m for m in itertools.product(sideways, sideways, (-1, 0, 1)) if any(m) and math.gcd(*m[:2]) < 2]
    )
    x, y, turn = (moves * pitch).T
    heading = np.arange(HEADINGS)[:, None] * pitch[2] + turn / 2
    along, across = x * np.cos(heading) + y * np.sin(heading), y * np.cos(heading) - x * np.sin(heading)
    return moves, np.sqrt(along**2 + (across * (SIDEWAYS if wheeled else 1)) ** 2 + turn**2)


@entry
def _spread(values: np.ndarray, passable: np.ndarray, moves: np.ndarray, lengths: np.ndarray) -> None:
    """Lower the values of passable nodes, outwards from every node that has one."""
    columns, rows, headings = values.shape
    flat = values.reshape(-1)
    frontier = [(flat[node], node) for node in np.flatnonzero(np.isfinite(flat))]
    heapq.heapify(frontier)
    while frontier:
        value, node = heapq.heappop(frontier)
        if value > flat[node]:
            continue
        i, j, k = node // (rows * headings), node // headings % rows, node % headings
        for move in range(len(moves)):
            a, b, c = i + moves[move, 0], j + moves[move, 1], k + moves[move, 2]
            c = c + headings if c < 0 else c - headings if c >= headings else c
            reached = value + lengths[k, move]
            if 0 <= a < columns and 0 <= b < rows and passable[a, b, c] and reached < values[a, b, c]:
                values[a, b, c] = reached
                heapq.heappush(frontier, (reached, (a * rows + b) * headings + c))


@kernel
def cost_at(cost: CostToGo, x: float, y: float, heading: float) -> float:
    """Trilinear interpolation, for a heading in [0, 2π)."""
    values = cost.values
    i, along_x = _locate((x - cost.left) / cost.spacing, values.shape[0] - 1)
    j, along_y = _locate((y - cost.bottom) / cost.spacing, values.shape[1] - 1)
    k, along_heading = _locate(heading * (HEADINGS / TAU), HEADINGS)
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
    index = min(int(position), intervals - 1)
    return index, position - index
