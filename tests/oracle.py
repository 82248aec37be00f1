"""Collision checks in shapely alone. Nothing here comes from the product."""

import numpy as np
import shapely

H = shapely.from_wkt(
    "POLYGON ((0 0, 1.5 0, 1.5 1.5, 3.5 1.5, 3.5 0, 5 0, 5 4, 3.5 4, 3.5 2.5, 1.5 2.5, 1.5 4, 0 4, 0 0))"
)
RECTANGLE = shapely.box(-0.6, -0.2, 0.6, 0.2)
ROOM = shapely.Polygon(
    [(0, 0), (4, -0.3), (4.4, 3), (2, 3.6), (-0.2, 3)],
    [[(1, 1), (1.8, 1.1), (1.2, 1.7)], [(2.8, 0.8), (2.81, 0.8), (3.01, 2.2), (3, 2.2)]],
)
ELL = shapely.Polygon([(-0.2, -0.1), (0.4, -0.1), (0.4, 0.05), (-0.05, 0.05), (-0.05, 0.35), (-0.2, 0.35)])
_SPOTS = np.random.default_rng(0).uniform(0.1, 3.9, (60, 2))
POSTS = shapely.box(0, 0, 4, 4) - shapely.union_all(
    [shapely.Point(spot).buffer(0.04, quad_segs=1 + k % 3 // 2) for k, spot in enumerate(_SPOTS)]
    + [shapely.Polygon([(2, 2), (2.05, 2), (2, 2.05)])]
)
"""Square and eight-sided ones, and a triangle."""


def vertices(poses, robot=RECTANGLE):
    """The robot's ring at each pose, as complex numbers."""
    poses = np.atleast_2d(poses)
    ring = shapely.get_coordinates(robot) @ [1, 1j]
    return (poses[:, :2] @ [1, 1j])[:, None] + np.exp(1j * poses[:, 2:3]) * ring


def footprints(poses, robot=RECTANGLE):
    points = vertices(poses, robot)
    return shapely.polygons(np.stack([points.real, points.imag], axis=-1))


def inside(poses, workspace=H, robot=RECTANGLE, slack=1e-8):
    """Whether each footprint is within `slack` of the workspace. A negative slack asks for clearance."""
    region = workspace.buffer(slack, join_style="mitre")
    shapely.prepare(region)
    return shapely.covers(region, footprints(poses, robot))


def stays_inside(starts, ends, samples=8, **where):
    """Whether the robot is inside at evenly spaced times of each straight move, which turns the short way."""
    starts = np.atleast_2d(starts)
    moves = np.atleast_2d(ends) - starts
    moves[:, 2] = np.angle(np.exp(1j * moves[:, 2]))
    return np.all([inside(starts + t * moves, **where) for t in np.arange(1, samples + 1) / samples], axis=0)


def penetration(poses, workspace=H, robot=RECTANGLE, spacing=0.01):
    """The distance from the workspace of the farthest sampled point of each footprint's outline."""
    points = vertices(poses, robot.segmentize(spacing))
    return shapely.distance(shapely.points(points.real, points.imag), workspace).max(axis=1)


def uniform_poses(rng, count, workspace=H):
    left, bottom, right, top = workspace.bounds
    return rng.uniform((left, bottom, 0), (right, top, 2 * np.pi), (count, 3))


def safe_poses(rng, count, workspace=H, robot=RECTANGLE):
    poses = uniform_poses(rng, 10 * count + 100, workspace)
    return poses[inside(poses, workspace, robot, slack=0)][:count]


def contact_poses(rng, count, workspace=H, robot=RECTANGLE):
    """Safe poses that touch a wall: half by bisection, the rest with a vertex on a corner or flush."""
    near = safe_poses(rng, count, workspace, robot)
    near[::4, 2] = np.round(near[::4, 2] / (np.pi / 2)) % 4 * (np.pi / 2)
    near = near[inside(near, workspace, robot, slack=0)]
    far = near + 20 * np.column_stack([rng.normal(size=(len(near), 2)), np.zeros(len(near))])
    for _ in range(60):
        middle = (near + far) / 2
        safe = inside(middle, workspace, robot, slack=0)[:, None]
        near, far = np.where(safe, middle, near), np.where(safe, far, middle)

    tries = 8 * count
    corners = rng.choice(shapely.get_coordinates(workspace) @ [1, 1j], tries)
    headings = (
        np.where(rng.random(tries) < 0.2, rng.integers(4, size=tries) / 2, rng.uniform(0, 2, tries)) * np.pi
    )
    origins = corners - np.exp(1j * headings) * rng.choice(shapely.get_coordinates(robot) @ [1, 1j], tries)
    cornered = np.column_stack([origins.real, origins.imag, headings])
    cornered = cornered[inside(cornered, workspace, robot, slack=1e-13)][: count // 2]
    return rng.permutation(np.concatenate([cornered, near])[:count])
