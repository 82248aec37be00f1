import copy
import pickle
from functools import partial

import gymnasium as gym
import joblib
import numpy as np
import oracle
import pytest
import shapely
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from navigating import JACKAL, NAVIGATION, REST, batch, room, towards_the_goal, two_rooms
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from handrail.envs import Lidar, RandomMaps
from handrail.envs.scenes.generators import GENERATORS

FEW = RandomMaps(count=5)


def test_both_checkers_pass():
    check_env(gym.make(NAVIGATION).unwrapped, skip_render_check=True)
    check_for_sb3(gym.make(NAVIGATION))


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_disc_around_the_robot_can_make_every_trip(kind):
    envs = batch(60, scenes=RandomMaps(kind, 4))
    envs.reset(seed=0)
    ways = {it: shapely.get_parts(it.workspace.buffer(-np.hypot(0.21, 0.165))) for it in set(envs.scene)}
    assert len(ways) == 4
    assert len(np.unique(envs.goal, axis=0)) == len(np.unique(envs.state, axis=0)) == 60
    assert np.linalg.norm(envs.goal - envs.state[:, :2], axis=1).min() > 2
    for scene, state, goal in zip(envs.scene, envs.state, envs.goal, strict=True):
        assert shapely.contains(ways[scene], shapely.multipoints([state[:2], goal])).any()


def test_held_out_maps_are_none_of_the_others():
    def maps(**options):
        envs = batch(10, **options)
        envs.reset(options={"scene": np.arange(10)})
        return {it.workspace for it in envs.scene}

    usual = maps(scenes=RandomMaps("clutter", 10))
    assert usual == maps(scenes="clutter")
    assert (
        len(usual | maps(scenes="clutter", held_out=True) | maps(scenes=RandomMaps("clutter", seed=1))) == 30
    )


def test_each_env_of_a_batch_runs_as_a_single_env_with_its_seed():
    envs, env = (
        batch(3, scenes=FEW, max_episode_steps=15),
        gym.make(NAVIGATION, scenes=FEW, max_episode_steps=15),
    )
    (observations, _), (observation, _), ended = envs.reset(seed=5), env.reset(seed=7), False
    for _ in range(60):
        assert (observations[2] == observation).all()
        observations, rewards, *_ = envs.step(towards_the_goal(observations))
        step = (env.reset()[0], 0, False, False) if ended else env.step(towards_the_goal(observation))
        observation, ended = step[0], step[2] or step[3]
        assert rewards[2] == step[1]


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_as_the_env_does(twin_of):
    envs = batch(2, scenes=RandomMaps("maze", 9), max_episode_steps=3)
    envs.reset(seed=0)
    twin = twin_of(envs)
    for _ in range(12):
        assert (envs.step(np.ones((2, 2)))[0] == twin.step(np.ones((2, 2)))[0]).all()


@pytest.mark.parametrize("options", [{}, {"people": 3}, {"fleet": 2}])
def test_an_env_that_joblib_stored_goes_on_as_the_env_does(options, tmp_path):
    envs = batch(2, scenes=[room()], **options)
    envs.reset(seed=0)
    envs.step(ahead := np.ones((2, 2)))
    joblib.dump(envs, tmp_path / "envs")
    twin = joblib.load(tmp_path / "envs")
    for _ in range(20):
        np.testing.assert_equal(twin.step(ahead), envs.step(ahead))
        np.testing.assert_equal(twin.simulator.scans, envs.simulator.scans)  # which a shield reads
        np.testing.assert_equal(twin.simulator.people(), envs.simulator.people())


def test_a_copy_keeps_a_reward_that_is_a_partial():
    envs = batch(2, scenes=FEW, reward=partial(lambda value, now: np.full(len(now.state), value), 7.0))
    envs.reset(seed=0)
    assert copy.deepcopy(envs).step(np.ones((2, 2)))[1].tolist() == [7, 7]


def test_a_spec_makes_the_same_env_again():
    env = gym.make(NAVIGATION, scenes=[room()], robot=JACKAL, lidar=Lidar(beams=20))
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert (env.reset(seed=0)[0] == again.reset(seed=0)[0]).all()
    assert again.unwrapped.dynamics == env.unwrapped.dynamics


def test_collisions_are_those_that_shapely_sees_in_each_envs_own_map():
    envs = batch(20, scenes=FEW)
    (observations, _), crashes = envs.reset(seed=0), 0
    for _ in range(25):
        observations, *_, info = envs.step(towards_the_goal(observations))
        for scene, state, cost in zip(envs.scene, envs.state, info["cost"], strict=True):
            footprint = oracle.footprints(state, JACKAL)[0]
            assert (
                footprint.distance(scene.workspace.boundary) < 0.2
                if cost
                else scene.workspace.covers(footprint)
            )
        crashes += info["cost"].sum()
    assert crashes > 5


def test_a_scenes_own_start_goal_and_tolerance_are_used():
    env = gym.make(NAVIGATION, scenes=[room(), room(start=(1, 2, 0), goal=(5, 2), tolerance=1.0)])
    observation, _ = env.reset(options={"scene": 1})
    assert (env.unwrapped.state.tolist(), env.unwrapped.goal.tolist()) == ([1, 2, 0, 0, 0], [5, 2])
    info = {"is_success": False}
    while not info["is_success"]:
        observation, *_, info = env.step(towards_the_goal(observation))
    assert 4 <= env.unwrapped.state[0] < 4.21
    assert info["episode_return"] == pytest.approx(
        5 + info["path_length"] - info["episode_length"] / 100, abs=0.05
    )


def test_a_goals_heading_counts_if_it_has_one():
    env = gym.make(NAVIGATION, scenes=room())
    for goal, success, turn in [((3, 2), True, 0), ((3, 2, 0.1), True, 0.1), ((3, 2, 1), False, 1)]:
        env.reset(options={"state": (3, 2, 0), "goal": goal})
        observation, *_, info = env.step(REST)
        assert (info["is_success"], observation[63]) == (success, pytest.approx(turn / np.pi))


def test_progress_and_waypoints_lead_round_a_wall():
    env = gym.make(NAVIGATION, scenes=room(shapely.box(2.9, -1, 3.1, 2.8)), waypoints=1.0)
    observation, _ = env.reset(options={"state": (2, 1, np.pi / 2), "goal": (4, 1)})
    assert observation[61] > 0.8  # the goal itself is to the right
    assert sum(env.step((0, 0))[1] for _ in range(8)) > 0.2


@pytest.mark.parametrize(("given", "drawn"), [("state", "goal"), ("goal", "state")])
def test_the_other_end_is_drawn_where_the_given_one_leads(given, drawn):
    envs = batch(20, scenes=two_rooms(0.2))
    for x in (1, 5):
        envs.reset(seed=0, options={given: [(x, 2, 0)] * 20})
        assert ((getattr(envs, drawn)[:, 0] < 3) == (x < 3)).all()


def test_observation_and_reward_can_be_swapped():
    def observation(it):
        return np.column_stack([it.scan.min(axis=1), it.goal - it.state[:, :2]])

    envs = batch(
        3, scenes=room(), observation=observation, reward=lambda it: -it.state[:, 3], max_episode_steps=2
    )
    assert envs.reset(seed=0)[0] in envs.observation_space
    first = envs.step(np.ones((3, 2)))[1]
    observations, rewards, *_, info = envs.step(np.ones((3, 2)))
    assert observations == pytest.approx(
        np.column_stack([envs.scan.min(axis=1), envs.goal - envs.state[:, :2]])
    )
    assert (rewards == -envs.state[:, 3]).all()
    assert info["episode_return"] == pytest.approx(first + rewards)


def test_each_episode_has_its_own_limits():
    envs = batch(30, scenes=room(start=(0.5, 2, 0)), limits={"speed": (0.5, 1.5), "acceleration": (2, 8)})
    envs.reset(seed=0, options={"goal": [(5.5, 3.5)] * 30})
    for _ in range(10):
        envs.step(np.tile((1, 0), (30, 1)))
    limits = envs.limits
    assert envs.state[:, 3] == pytest.approx(limits["speed"], abs=1e-5)
    assert 0.5 <= limits["speed"].min() < 0.7 < 1.3 < limits["speed"].max() <= 1.5
    assert 2 <= limits["acceleration"].min() < 3 < 7 < limits["acceleration"].max() <= 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenes": []}, "list of scenes is empty"),
        (
            {"scenes": [room(), two_rooms(0.31, start=(1, 2, 0), goal=(5, 2))]},
            "scene 1: the goal is unreachable",
        ),
        ({"scenes": [room(), room(dynamics="jackal"), room(dynamics="f1tenth")]}, "differ in their dynamics"),
        ({"scenes": room(), "held_out": True}, "held_out is for generated maps"),
        (
            {"scenes": room(), "robot": shapely.box(-2, -0.2, 2, 0.2)},
            "nowhere room|room for the robot to turn",
        ),
        ({"scenes": {"kinds": "forest"}}, "kinds of map must be among clutter"),
        ({"lidar": Lidar(mount=(0.3, 0, 0))}, "mount .* must be inside the robot's footprint"),
        ({"limits": {"mass": (1, 2)}}, "limits must map some of speed"),
        ({"sectors": 400}, "sectors must be"),
        ({"scene": "h"}, "unknown option 'scene'; the options are scenes"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(NAVIGATION, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scene": 1}, "from 0 to 0"),
        ({"state": (3, 1, 0)}, "start state .* in a wall"),
        ({"state": (1, 1, 0, 3, 0)}, "limits on speed"),
        ({"goal": (9, 1)}, "goal .* in a wall"),
        ({"state": (1, 2, 0), "goal": (5, 2)}, "unreachable"),
    ],
)
def test_bad_resets_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(NAVIGATION, scenes=two_rooms(0.3)).reset(options=options)


def test_a_door_that_only_just_fits_is_accepted():
    env = gym.make(NAVIGATION, scenes=two_rooms(0.34, start=(1, 2, 0), goal=(5, 2)))
    env.reset()
    assert any(env.step((1, 0))[4]["is_success"] for _ in range(30))
