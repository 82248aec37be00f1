"""The length of the shortest safe path to the goal in (x, y, θ), on a grid. It shapes the reward."""

import heapq
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.geometry import TAU
from handrail.envs.scene import Scene

HEADINGS = 48
MOST_POSITIONS = 40_000


class CostToGo(NamedTuple):
    """`values[i, j, k]` belongs to the pose (left + i·spacing, bottom + j·spacing, k·2π/HEADINGS).

    A radian counts as a metre. Inside walls the values go on rising, so they can be interpolated anywhere.
    """

    values: np.ndarray
    left: float
    bottom: float
    spacing: float


@lru_cache(maxsize=4)
def cost_to_go(scene: Scene) -> CostToGo:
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
    _spread(values, safe, pitch)
    _spread(values, np.isinf(values), (2 * pitch[0], 2 * pitch[1], 2 * pitch[2]))
    return CostToGo(values.astype(np.float32), left, bottom, spacing)


def goal_offsets(scene: Scene, poses: np.ndarray) -> np.ndarray:
    """From each pose (n, 3) to the goal, turning the shorter way."""
    offsets = np.asarray(scene.goal) - poses
    offsets[:, 2] = (offsets[:, 2] + math.pi) % TAU - math.pi
    return offsets


@entry
def _spread(values: np.ndarray, passable: np.ndarray, pitch: tuple[float, float, float]) -> None:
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
        for turn in range(-1, 2):
            c = (k + turn) % headings
            for a in range(max(i - 1, 0), min(i + 2, columns)):
                for b in range(max(j - 1, 0), min(j + 2, rows)):
                    if not passable[a, b, c] or values[a, b, c] <= value:
                        continue
                    squared = ((a - i) * pitch[0]) ** 2 + ((b - j) * pitch[1]) ** 2 + (turn * pitch[2]) ** 2
                    reached = value + math.sqrt(squared)
                    if reached < values[a, b, c]:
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


@kernel
def _locate(position: float, intervals: int) -> tuple[int, float]:
    position = min(max(position, 0.0), intervals)
    index = min(int(position), intervals - 1)
    return index, position - index
