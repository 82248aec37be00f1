import subprocess
import sys

import gymnasium as gym
import numpy as np
import oracle
import pytest
import shapely
from gymnasium.vector import AutoresetMode
from scipy.stats import ks_2samp

from handrail.envs import Dynamics, Scene

H = "handrail/HWorkspace-v0"
DYNAMICS = ["holonomic", "unicycle", "inertial"]


def started(state, env_id=H, **options):
    env = gym.make(env_id, **options)
    env.reset(seed=0, options={"state": state})
    return env


@pytest.mark.parametrize(
    ("dynamics", "state", "action", "expected"),
    [
        ("holonomic", (2.5, 2, 0.01), (0.5, -3, -0.5), (2.55, 1.9, 2 * np.pi - 0.04)),
        ("unicycle", (0.75, 2, np.pi / 3), (1, -0.5), (0.8, 2 + 0.05 * 3**0.5, np.pi / 3 - 0.05)),
        ("inertial", (2.5, 2, 0, 0.04, 0, 0), (1, -1, 0.5), (2.55, 1.99, 0.005, 0.06, -0.02, 0.01)),
    ],
)
def test_a_step_follows_the_dynamics(dynamics, state, action, expected):
    env = started(state, dynamics=dynamics)
    observation, *_ = env.step(np.array(action))
    x, y, heading, *velocity = expected
    assert env.unwrapped.state == pytest.approx(expected)
    seen = [x / 2.5 - 1, y / 2 - 1, np.cos(heading), np.sin(heading), *np.multiply(velocity, 10)]
    assert observation == pytest.approx(seen, abs=1e-6)


def test_discrete_actions_are_the_points_of_the_cube():
    moves = set()
    for action in range(27):
        env = started((2.5, 2, 0.2), discrete=True)
        env.step(action)
        moves.add(tuple(np.rint(10 * (env.unwrapped.state - (2.5, 2, 0.2)))))
    assert moves == {(x, y, z) for x in (-1, 0, 1) for y in (-1, 0, 1) for z in (-1, 0, 1)}


def test_disturbance_fills_its_bounds_and_drift_adds_to_it():
    envs = gym.make_vec(H, 2000, disturbance=0.2, drift=(0.01, 0, 0))
    envs.reset(seed=0, options={"state": np.tile((2.5, 2, 0.1), (2000, 1))})
    envs.step(np.tile((1, 0, -0.5), (2000, 1)))
    moves = envs.state - (2.5, 2, 0.1)
    assert moves.min(axis=0) == pytest.approx((0.09, 0, -0.06), abs=2e-4)
    assert moves.max(axis=0) == pytest.approx((0.13, 0, -0.04), abs=2e-4)


def test_nothing_jumps_a_thin_wall():
    room = shapely.Polygon(shapely.box(0, 0, 2, 2).exterior, [shapely.box(1, 0.2, 1.001, 1.8).exterior])
    scene = Scene(room, shapely.box(-0.01, -0.01, 0.01, 0.01), (1.5, 1, 0))
    env = started((0.95, 1, 0), "handrail/Workspace-v0", scene=scene, collision_penalty=7)
    _, reward, terminated, _, info = env.step(np.array([1, 0, 0]))
    assert oracle.inside(env.unwrapped.state, room, scene.robot)
    assert (terminated, info["cost"], info["is_success"]) == (True, 1, False)
    assert reward < -4


def test_a_corner_that_grazes_a_wall_in_mid_turn_collides():
    start = np.array([np.hypot(0.6, 0.2) - 1e-4, 0.8, np.arctan2(0.2, 0.6) - 0.05])
    env = started(start)
    assert env.step(np.array([0, 0, 1]))[4]["cost"] == 1
    assert oracle.inside([start, env.unwrapped.state]).all()


def test_going_too_fast_is_a_collision():
    env = started((2, 2, 0, 0, 0, 0), dynamics="inertial")
    assert [env.step(np.array([1, 0, 0]))[4]["cost"] for _ in range(6)] == [0, 0, 0, 0, 0, 1]


def test_reaching_the_goal_ends_the_episode_with_its_totals():
    env, total = started((4.25, 2.8, np.pi / 2)), 0
    for _ in range(3):
        _, reward, terminated, _, info = env.step(np.array([0, 1, 0]))
        total += reward
    assert (terminated, info["is_success"], info["episode_length"], info["episode_cost"]) == (
        True,
        True,
        3,
        0,
    )
    assert info["path_length"] == pytest.approx(0.3)
    assert info["episode_return"] == pytest.approx(total) == pytest.approx(5.3, abs=0.05)


def test_starts_are_safe_and_uniform():
    envs = gym.make_vec(H, 5000)
    envs.reset(seed=0)
    expected = oracle.safe_poses(np.random.default_rng(0), 5000)
    assert oracle.inside(envs.state).all()
    assert ks_2samp(envs.state, expected).pvalue.min() > 0.001


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_the_vector_env_equals_gymnasiums_vector_of_single_envs(dynamics, mode):
    options = {"dynamics": dynamics, "disturbance": 0.1, "max_episode_steps": 9}
    native = gym.make_vec(H, 6, autoreset_mode=mode, **options)
    generic = gym.make_vec(H, 6, "sync", {"autoreset_mode": mode}, **options)
    np.testing.assert_array_equal(native.reset(seed=3)[0], generic.reset(seed=3)[0])
    native.action_space.seed(0)
    ends = np.zeros(2)
    for _ in range(80):
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), generic.step(actions)
        np.testing.assert_equal(ours, theirs)
        for i in np.flatnonzero(their_info.get("_final_obs", [])):
            np.testing.assert_array_equal(our_info["final_obs"][i], their_info["final_obs"][i])
            assert our_info["final_info"]["path_length"][i] == their_info["final_info"]["path_length"][i]
        ends += ours[2].sum(), ours[3].sum()
    assert ends.all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dynamics": "ackermann"}, "ackermann"),
        ({"discreet": True}, "discreet"),
        ({"disturbance": -0.1}, "disturbance"),
        ({"drift": (np.nan, 0, 0)}, "drift"),
        ({"collision_penalty": -1}, "collision_penalty"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(ValueError, match=cause):
            make(H, **options)


def test_bad_limits_are_named():
    with pytest.raises(ValueError, match=r"max_step must have shape \(2,\)"):
        Dynamics("unicycle", (0.1, 0.1, 0.1))
    with pytest.raises(ValueError, match="max_acceleration"):
        Dynamics("inertial", max_acceleration=(0.2, 0.02, 0.02))


def test_envs_and_shields_load_no_heavy_library():
    script = "import sys, handrail.shield; print({'torch', 'pygame', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
