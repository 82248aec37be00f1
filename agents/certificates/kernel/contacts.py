"""Proves that no safe pose of a cell leaves the workspace during its step.

The robot can only start to overlap a wall where a convex vertex of one meets an edge of the other.
A cell is *closed* when every such pair is harmless at every time. collision.py has the argument.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from handrail.agents.reach.nearby import box_tree, next_run, square
from handrail.envs.geometry.forms import (
    Form,
    Vector,
    cos_and_sin,
    form_at,
    lowest,
    magnitude,
    mix,
    plus_product,
    positive_where_zero,
    scaled,
    shifted,
    spread,
)
from handrail.envs.geometry.polygons import edges_of, ring_points
from handrail.envs.geometry.poses import HEADING
from handrail.envs.runtime.compiled import entry, kernel
from handrail.envs.scenes.scene import Scene

# A row of an outline: a vertex, the unit vectors along its two edges, the length of the one ahead,
# and whether the vertex may be convex. The solid is on the left of the edge ahead.
X, Y, AHEAD_X, AHEAD_Y, BACK_X, BACK_Y, LENGTH, CONVEX = range(8)
SHORTEST_SLICE = 2.0**-10  # of a step


class Outlines(NamedTuple):
    robot: np.ndarray
    walls: np.ndarray
    radius: float  # of the robot, about its origin
    wall_tree: np.ndarray  # the walls' `box_tree`


class RelativeMotion(NamedTuple):
    """Where one body's frame is in the other's, and its change per step."""

    origin: Vector
    cos: Form
    sin: Form
    velocity: Vector
    turn: Form


@lru_cache(maxsize=4)
def outlines_of(scene: Scene) -> Outlines:
    robot = _outline(shapely.orient_polygons(scene.robot))
    workspace = shapely.orient_polygons(scene.workspace, exterior_cw=True)
    radius = float(np.hypot(robot[:, X], robot[:, Y]).max())
    return Outlines(robot, _outline(workspace), radius, box_tree(edges_of(workspace)))


def _outline(polygon: shapely.Polygon) -> np.ndarray:
    rows = []
    for points in map(ring_points, shapely.get_rings(polygon)):
        edges = np.roll(points, -1, axis=0) - points
        lengths = np.hypot(*edges.T)
        ahead = edges / lengths[:, None]
        back = -np.roll(ahead, 1, axis=0)
        convex = ahead[:, 0] * back[:, 1] - ahead[:, 1] * back[:, 0] > -1e-9
        rows.append(np.column_stack([points, ahead, back, lengths, convex]))
    return np.concatenate(rows)


@kernel
def _turned(motion: RelativeMotion, x: float, y: float) -> Vector:
    return mix(x, motion.cos, -y, motion.sin), mix(x, motion.sin, y, motion.cos)


@kernel
def _along(vector: Vector, x: float, y: float, offset: float, margin: float) -> Form:
    """vector · (x, y) + offset, widened for rounding."""
    return shifted(mix(x, vector[0], y, vector[1]), offset, margin)


@kernel
def _carried(velocity: Vector, turn: Form, arm: Vector) -> Vector:
    """The velocity of the point at `arm` from a body's origin."""
    return plus_product(velocity[0], -1.0, turn, arm[1]), plus_product(velocity[1], 1.0, turn, arm[0])


@kernel
def _reversed(motion: RelativeMotion, vector: Vector) -> Vector:
    """Minus the vector, in the moving body's axes."""
    zero, cos, sin = Form(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), motion.cos, motion.sin
    return (
        plus_product(plus_product(zero, -1.0, cos, vector[0]), -1.0, sin, vector[1]),
        plus_product(plus_product(zero, 1.0, sin, vector[0]), -1.0, cos, vector[1]),
    )


@kernel
def _inverse(motion: RelativeMotion) -> RelativeMotion:
    """The same motion, seen from the other body."""
    origin, turn = _reversed(motion, motion.origin), scaled(-1.0, motion.turn)
    velocity = _carried(_reversed(motion, motion.velocity), turn, origin)
    return RelativeMotion(origin, motion.cos, scaled(-1.0, motion.sin), velocity, turn)


@kernel
def _harmless(
    motion: RelativeMotion, vertex: np.ndarray, arm: Vector, edge: np.ndarray, margin: float
) -> bool:
    """Whether the vertex cannot be the first to enter through the edge. Each test is strict."""
    place = mix(1.0, motion.origin[0], 1.0, arm[0]), mix(1.0, motion.origin[1], 1.0, arm[1])
    ahead_x, ahead_y = edge[AHEAD_X], edge[AHEAD_Y]
    out_x, out_y = ahead_y, -ahead_x
    gap = _along(place, out_x, out_y, -out_x * edge[X] - out_y * edge[Y], margin)
    if abs(gap.centre) > spread(gap):
        return True
    # One of the vertex's own edges points behind the line, so the bodies would overlap already.
    for own in (AHEAD_X, BACK_X):
        if lowest(_along(_turned(motion, vertex[own], vertex[own + 1]), -out_x, -out_y, 0.0, margin)) > 0:
            return True
    start = ahead_x * edge[X] + ahead_y * edge[Y]
    before = _along(place, -ahead_x, -ahead_y, start, margin)
    beyond = _along(place, ahead_x, ahead_y, -start - edge[LENGTH], margin)
    rate = _along(_carried(motion.velocity, motion.turn, arm), out_x, out_y, 0.0, margin)
    return (
        positive_where_zero(rate, gap) or positive_where_zero(before, gap) or positive_where_zero(beyond, gap)
    )


@entry(_nrt=False)
def _no_vertex_enters(motion: RelativeMotion, moving: np.ndarray, fixed: np.ndarray, margin: float) -> bool:
    for i in range(len(moving)):
        if moving[i, CONVEX]:
            arm = _turned(motion, moving[i, X], moving[i, Y])
            for j in range(len(fixed)):
                if not _harmless(motion, moving[i], arm, fixed[j], margin):
                    return False
    return True


@kernel
def _step_is_harmless(
    outlines: Outlines,
    walls: np.ndarray,
    start: tuple[Form, Form, Form],
    step: tuple[Form, Form, Form],
    margin: float,
) -> bool:
    """Walks through the step. A slice that fails is halved, until it moves less than the cell is wide."""
    width = spread(start[X]) + spread(start[Y]) + outlines.radius * spread(start[HEADING])
    move = magnitude(step[X]) + magnitude(step[Y]) + outlines.radius * magnitude(step[HEADING])
    done, duration = 0.0, 1.0
    while done < 1:
        time = Form(done + duration / 2, 0.0, 0.0, 0.0, duration / 2, 0.0)
        origin = plus_product(start[X], 1.0, time, step[X]), plus_product(start[Y], 1.0, time, step[Y])
        cos, sin = cos_and_sin(plus_product(start[HEADING], 1.0, time, step[HEADING]))
        motion = RelativeMotion(origin, cos, sin, (step[X], step[Y]), step[HEADING])
        if _no_vertex_enters(motion, outlines.robot, walls, margin) and _no_vertex_enters(
            _inverse(motion), walls, outlines.robot, margin
        ):
            done += duration
            duration = min(2 * duration, 1 - done)
        elif duration * move > width / 2 and duration > SHORTEST_SLICE:
            duration /= 2
        else:
            return False
    return True


@kernel
def _walls_near(outlines: Outlines, x: float, y: float, reach: float, margin: float, near: np.ndarray) -> int:
    """Copy the walls within `reach` of (x, y) into `near`, relative to that point, and count them."""
    walls, box, count, last = outlines.walls, square(x, y, reach + margin), 0, 0
    while last < len(walls):
        first, last = next_run(outlines.wall_tree, len(walls), last, box)
        for j in range(first, last):
            start_x, start_y = walls[j, X] - x, walls[j, Y] - y
            ahead_x, ahead_y = walls[j, AHEAD_X], walls[j, AHEAD_Y]
            along = min(max(-start_x * ahead_x - start_y * ahead_y, 0.0), walls[j, LENGTH])
            if (start_x + along * ahead_x) ** 2 + (start_y + along * ahead_y) ** 2 <= reach * reach:
                for column in range(walls.shape[1]):
                    near[count, column] = walls[j, column]
                near[count, X], near[count, Y] = start_x, start_y
                count += 1
    return count


@entry(nogil=True)
def are_closed(outlines: Outlines, states: np.ndarray, steps: np.ndarray, margin: float) -> np.ndarray:
    """For each cell, given as forms, whether all its safe poses stay safe along all of their steps."""
    closed, near = np.zeros(len(states), np.bool_), np.empty_like(outlines.walls)
    for i in range(len(states)):
        x, y, heading = form_at(states, i, X), form_at(states, i, Y), form_at(states, i, HEADING)
        step = form_at(steps, i, X), form_at(steps, i, Y), form_at(steps, i, HEADING)
        travel = math.hypot(spread(x) + magnitude(step[X]), spread(y) + magnitude(step[Y]))
        if math.isfinite(travel + magnitude(step[HEADING])):
            count = _walls_near(outlines, x.centre, y.centre, outlines.radius + travel + margin, margin, near)
            start = shifted(x, -x.centre, 0.0), shifted(y, -y.centre, 0.0), heading
            closed[i] = _step_is_harmless(outlines, near[:count], start, step, margin)
    return closed
