"""The walls that the robot's bounding box rules out, against the robot as the oracle places it."""

import numpy as np
import oracle
import pytest
import shapely

from handrail.envs.geometry.poses import move_around, pose_at
from handrail.envs.geometry.sweeps import WALLS_AT_ONCE, clearance, near_walls
from handrail.envs.geometry.walls import DISC, listed_walls, wall_at
from handrail.envs.geometry.world import build_world

TIMES = np.linspace(0, 1, 5)


def random_move(rng, start, robot, size):
    """A move, and the places of the robot in some of its steps, the extreme ones above all."""
    step, spread = rng.uniform(-size, size, 3), rng.uniform(0, size, 3) * rng.integers(2, size=3)
    stretch = 0.3 * rng.integers(2)
    steps = step * (1 + stretch * rng.choice([-1, 1], (24, 1)) * (1, 1, 0))
    steps += spread * rng.choice([-1, -1, 0, 1, 1], (24, 3))
    places = oracle.footprints((start + TIMES[:, None, None] * steps).reshape(-1, 3), robot)
    return move_around(tuple(step), tuple(spread), stretch), shapely.GeometryCollection(list(places))


def segments(world):
    return shapely.linestrings(world.walls[:, :4].reshape(-1, 2, 2))


@pytest.mark.parametrize(
    ("workspace", "robot"),
    [(oracle.H, oracle.RECTANGLE), (oracle.ROOM, oracle.ELL), (oracle.H, shapely.box(0.5, 0.1, 0.7, 0.2))],
    ids=["rectangle", "ell", "far from its origin"],
)
def test_the_robot_gets_no_nearer_to_a_wall_than_its_clearance(workspace, robot):
    rng, world, spare = np.random.default_rng(0), build_world(workspace, robot, 0.0), []
    for start in oracle.uniform_poses(rng, 300, workspace):
        move, places = random_move(rng, start, robot, rng.choice([0.05, 0.5]))
        gaps = np.array(
            [clearance(world, wall_at(world, k), pose_at(*start), move) for k in range(len(world.walls))]
        )
        spare += list((shapely.distance(places, segments(world)) - gaps)[gaps > 0])
    assert len(spare) > 2000
    assert -1e-12 <= min(spare) < 1e-3  # the bound is tight, so a looser one could not hide here


@pytest.mark.parametrize("robot", [oracle.RECTANGLE, oracle.ELL], ids=["rectangle", "ell"])
def test_among_posts_each_wall_within_the_berth_is_listed_and_near(robot):
    rng, world = np.random.default_rng(0), build_world(oracle.POSTS, robot, 0.6)
    clustered, ruled_out, longest = np.isfinite(world.walls[:, DISC + 2]), [], 0
    assert 0.5 < clustered.mean() < 1
    for start in oracle.uniform_poses(rng, 200, oracle.POSTS):
        (move, places), berth = random_move(rng, start, robot, 0.1), rng.choice([0, 0.1])
        (first, last), near = listed_walls(world, *start[:2]), np.zeros(len(world.walls), bool)
        for k in range(first, last, WALLS_AT_ONCE):
            bits = near_walls(world, pose_at(*start), move, berth, k, last)
            near[[world.nearby[k + j] for j in range(64) if bits >> j & 1]] = True
        distances = shapely.distance(places, segments(world))
        assert near[distances <= berth].all()
        ruled_out, longest = [*ruled_out, *~near[distances > berth + 0.3]], max(longest, last - first)
    assert longest > WALLS_AT_ONCE
    assert np.mean(ruled_out) > 0.98


def test_the_index_lists_each_wall_within_reach_once():
    world = build_world(oracle.POSTS, oracle.RECTANGLE, 0.1)
    walls = segments(world)
    for x, y, _ in oracle.uniform_poses(np.random.default_rng(0), 500, oracle.POSTS):
        listed = world.nearby[slice(*listed_walls(world, x, y))]
        reached = shapely.dwithin(shapely.Point(x, y), walls, np.hypot(0.6, 0.2) + 0.1)
        assert (np.bincount(listed, minlength=len(walls))[reached] == 1).all()
