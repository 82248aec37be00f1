"""A wall that runs between two convex pieces of the robot enters neither."""

import numpy as np
import oracle
import shapely

from handrail.envs import Scene

DART = shapely.Polygon([(0.4, 0), (-0.3, 0.3), (-0.1, 0), (-0.3, -0.3)])


def test_a_robot_with_one_half_in_a_wall_is_not_safe():
    scene = Scene(shapely.box(0, 0, 4, 3), DART, (2, 1.5, 0))
    poses = np.array([(2, y, heading) for y in (0, 0.3, 2.7, 3) for heading in (0, np.pi)])
    expected = oracle.inside(poses, scene.workspace, DART)
    assert expected.sum() == 4 and (scene.is_safe(poses) == expected).all()
