"""Demonstrations from RRT* (Karaman and Frazzoli), labelled as in Failing with Grace, Section 4.

All trajectories end at the goal and motion is reversible, so one tree grown from the goal serves them
all. Its paths agree where they meet, which a network can imitate; those of separate trees do not.
"""

import math
from dataclasses import dataclass

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.cost_to_go import goal_offsets
from handrail.envs.dynamics import Dynamics, row
from handrail.envs.geometry import (
    TAU,
    Pose,
    Step,
    World,
    advanced,
    collides,
    listed_walls,
    pose_at,
    separation,
    turn_between,
)
from handrail.envs.scene import Scene
from handrail.envs.simulator import random_starts

NEIGHBOURS = 48
WALL_COST = 4.0  # the extra cost of a metre along a wall


@dataclass(frozen=True)
class Demonstrations:
    trajectories: list[np.ndarray]  # each (steps, 3), from a start to the goal
    states: np.ndarray  # (n, 3)
    actions: np.ndarray  # (n, 3)


def demonstrate(
    scene: Scene, dynamics: Dynamics, count: int, seed: int, tree_size: int = 8000, clearance: float = 0.2
) -> Demonstrations:
    """`count` collision-free trajectories from random starts. Nearing a wall by `clearance` costs."""
    stride = min(dynamics.max_step)
    nodes = np.vstack([scene.goal, random_starts(scene, tree_size + 2 * count, seed)])
    parents = _grow(scene.world(max(stride, clearance)), nodes, stride, clearance)
    starts = np.flatnonzero(parents >= 0)[-count:]
    if len(starts) < count:
        raise ValueError(f"RRT* joined only {len(starts)} of {len(nodes)} poses to the goal, not {count}")
    trajectories, directions = zip(*(_follow(nodes, parents, start, stride) for start in starts), strict=True)
    states = np.concatenate(trajectories)
    distance = np.linalg.norm(goal_offsets(scene, states), axis=1, keepdims=True)
    speed = stride * distance / (1 + distance)  # the field vanishes at the goal
    return Demonstrations(list(trajectories), states, np.concatenate(directions) * speed / dynamics.max_step)


def _follow(
    nodes: np.ndarray, parents: np.ndarray, node: int, stride: float
) -> tuple[np.ndarray, np.ndarray]:
    """Poses along the path from a node to the root, and the unit direction of travel at each."""
    poses, directions = [], []
    while node != 0:
        move = nodes[parents[node]] - nodes[node]
        move[2] = (move[2] + math.pi) % TAU - math.pi
        length = np.linalg.norm(move)
        for share in np.linspace(0, 1, math.ceil(length / stride), endpoint=False):
            poses.append(nodes[node] + share * move)
            directions.append(move / length)
        node = parents[node]
    path = np.array([*poses, nodes[0]])
    path[:, 2] %= TAU
    return path, np.array([*directions, np.zeros(3)])


@kernel
def _move(nodes: np.ndarray, start: int, end: int) -> Step:
    turn = turn_between(nodes[start, 2], nodes[end, 2])
    return nodes[end, 0] - nodes[start, 0], nodes[end, 1] - nodes[start, 1], turn


@kernel
def _length(move: Step) -> float:
    return math.sqrt(move[0] * move[0] + move[1] * move[1] + move[2] * move[2])


@kernel
def _clearance(world: World, pose: Pose, most: float) -> float:
    first, last = listed_walls(world, pose.x, pose.y)
    for wall in world.nearby[first:last]:
        for piece in range(len(world.pieces) - 1):
            most = min(most, separation(world, pose, wall, piece, most))
    return most


@entry(_nrt=False)
def _edge_cost(
    world: World, nodes: np.ndarray, start: int, end: int, stride: float, clearance: float
) -> float:
    """The length of a straight move, weighted near walls. Infinite if it collides."""
    move = _move(nodes, start, end)
    steps = max(math.ceil(_length(move) / stride), 1)
    step = (move[0] / steps, move[1] / steps, move[2] / steps)
    pose, cost = pose_at(*row(nodes, start)), 0.0
    for _ in range(steps):
        if collides(world, pose, step):
            return math.inf
        nearness = (
            1 - _clearance(world, advanced(pose, step, 0.5), clearance) / clearance if clearance else 0.0
        )
        cost += _length(step) * (1 + WALL_COST * nearness**2)
        pose = advanced(pose, step, 1.0)
    return cost


@kernel
def _cost_to_root(parents: np.ndarray, edges: np.ndarray, node: int) -> float:
    cost = 0.0
    while node != 0:
        cost, node = cost + edges[node], parents[node]
    return cost


@kernel
def _find_nearest(
    nodes: np.ndarray, parents: np.ndarray, new: int, near: np.ndarray, distances: np.ndarray
) -> int:
    """Fill `near` with the tree's nodes that are nearest to a new one, and return how many there are."""
    count = 0
    for other in range(new):
        if other > 0 and parents[other] < 0:
            continue
        distance = _length(_move(nodes, new, other))
        if count < len(near) or distance < distances[count - 1]:
            count = min(count + 1, len(near))
            slot = count - 1
            while slot > 0 and distances[slot - 1] > distance:
                near[slot], distances[slot] = near[slot - 1], distances[slot - 1]
                slot -= 1
            near[slot], distances[slot] = other, distance
    return count


@entry
def _grow(world: World, nodes: np.ndarray, stride: float, clearance: float) -> np.ndarray:
    """k-nearest RRT*, rooted at node 0. Returns each node's parent, or −1 where it could not be joined."""
    parents, edges = np.full(len(nodes), -1), np.zeros(len(nodes))
    near, costs = np.empty(NEIGHBOURS, np.int64), np.empty(NEIGHBOURS)
    for new in range(1, len(nodes)):
        count, best = _find_nearest(nodes, parents, new, near, costs), math.inf
        for k in range(count):
            costs[k] = _edge_cost(world, nodes, new, near[k], stride, clearance)
            through = costs[k] + _cost_to_root(parents, edges, near[k])
            if through < best:
                parents[new], edges[new], best = near[k], costs[k], through
        for k in range(count):
            if best + costs[k] < _cost_to_root(parents, edges, near[k]):
                parents[near[k]], edges[near[k]] = new, costs[k]
    return parents
