"""An inertial robot whose heading needs more than half a turn to stop."""

import gymnasium as gym
import numpy as np
import pytest
import shapely

from handrail.envs import Dynamics, Scene
from handrail.shield import VectorShield


@pytest.mark.parametrize("discrete", [False, True])
def test_braking_stays_allowed_in_a_box_wider_than_half_a_turn(discrete):
    scene = Scene(shapely.box(0, 0, 4, 3), shapely.box(-0.02, -0.01, 0.02, 0.01), (1, 2, 0))
    dynamics = Dynamics("inertial", (0.1, 0.1, 0.5), 0.5, max_acceleration=(0.002, 0.05, 0.011))
    base = gym.make_vec("handrail/Workspace-v0", 200, scene=scene, dynamics=dynamics, discrete=discrete)
    envs, rng = VectorShield(base), np.random.default_rng(0)
    envs.reset(seed=0)
    for step in range(150):
        if step % 30 == 0:
            actions = rng.integers(27, size=200) if discrete else rng.choice([-1.0, 0.0, 1.0], (200, 3))
        info = envs.step(actions)[4]
        assert not info["cost"].any() and (info["reason"] != "no_safe_action").all()
