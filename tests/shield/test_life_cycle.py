"""Every shield has the same `info`, and `proved` says that the guarantee has held so far."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from bound_envs import TANK, Tank
from gymnasium.vector import AutoresetMode

from handrail.shield import Shield, ShieldWarning, VectorShield

pytestmark = pytest.mark.filterwarnings("error::handrail.shield.ShieldWarning")
H = "handrail/HWorkspace-v0"


@pytest.mark.parametrize(
    ("gain", "changes", "cause"),
    [
        (2, {}, "`l` was expected to be 5.5, and is 6 "),
        (1, {"period": 0.25}, "`l` was expected to be 5.25, and is 5.5 "),
        (1, {"sense": lambda obs: {"l": obs[0] / 10}}, "`l` was expected to be 1, and is 0.55 "),
        (np.nan, {}, "l = nan"),
    ],
)
def test_the_first_loss_warns_with_its_cause_and_lasts_until_the_next_episode(gain, changes, cause):
    env = Shield(Tank(gain, start=5), **TANK | changes)
    for _ in range(2):
        assert env.reset()[1]["proved"]
        with pytest.warns(ShieldWarning, match=cause):
            assert not env.step([1])[-1]["proved"]
        assert not any(env.step([0])[-1]["proved"] for _ in range(3))


def test_a_robot_that_moves_too_far_is_told_by_how_much():
    env = Shield(gym.make(H))
    env.reset(options={"state": (2.5, 2, 0)})
    env.unwrapped.simulator.episodes["gain"] = 2
    with pytest.warns(ShieldWarning, match=r"`x` was expected to be 2\.6, and is 2\.7"):
        assert not env.step([1, 0, 0])[-1]["proved"]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_each_env_loses_its_own_guarantee_and_an_autoreset_restores_it(mode):
    makers = [lambda gain=gain: gym.wrappers.TimeLimit(Tank(gain, start=1), 2) for gain in (1, 2)]
    envs = VectorShield(gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), **TANK)
    envs.reset()
    with pytest.warns(ShieldWarning, match="of env 1"):
        envs.step(np.ones((2, 1)))
    info = envs.step(np.zeros((2, 1)))[-1]
    assert info.get("final_info", info)["proved"].tolist() == [True, False]
    assert envs.step(np.zeros((2, 1)))[-1]["proved"].all()


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("HWorkspace", {}),
        ("HWorkspace", {"discrete": True, "possible_gains": (1, 2)}),
        ("Car", {}),
        ("Intersection", {}),
    ],
)
def test_info_has_one_form_at_a_reset_and_at_every_step(name, options, vector):
    def form(info):
        return {key: (type(it), np.asarray(it).dtype.kind, np.shape(it)) for key, it in info.items()}

    name = f"handrail/{name}-v0"
    env = VectorShield(gym.make_vec(name, 2, **options)) if vector else Shield(gym.make(name, **options))
    info = env.reset(seed=0)[1]
    assert {"proved", "in_invariant", "model_source", "cost", "episode_return"} < info.keys()
    for _ in range(5):
        assert form(env.step(env.action_space.sample())[-1]) == form(info)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_env_may_end_its_episodes_with_integers(mode):
    class Counting(gym.vector.SyncVectorEnv):
        def step(self, actions):
            observations, rewards, terminated, truncated, info = super().step(actions)
            return observations, rewards, terminated.astype(int), truncated.astype(int), info

    makers = [
        lambda: Tank(2, start=1),
        lambda: Tank(start=1),
        lambda: gym.wrappers.TimeLimit(Tank(start=1), 2),
    ]
    envs = VectorShield(Counting(makers, autoreset_mode=mode), **TANK)
    envs.reset()
    with pytest.warns(ShieldWarning, match="of env 0"):
        envs.step(np.ones((3, 1)))
    for _ in range(4):
        assert envs.step(np.zeros((3, 1)))[-1]["proved"].tolist() == [False, True, True]


def test_no_change_to_one_info_reaches_the_next():
    envs = VectorShield(gym.vector.SyncVectorEnv([Tank] * 2), **TANK)
    info = envs.reset()[1]
    for name in ("model_source", "proved", "feasible_models"):
        with contextlib.suppress(ValueError):  # it may be read-only
            info[name][:] = 0
    info = envs.step(np.zeros((2, 1)))[-1]
    assert (info["model_source"][0], info["proved"][0], info["feasible_models"][0]) == ("given", True, 1)


def test_noise_that_the_robots_shield_would_not_see_is_refused():
    with pytest.raises(ValueError, match="pose_error"):
        Shield(gym.wrappers.TransformObservation(gym.make(H), lambda obs: obs + 0.01, None))


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 9)])
def test_a_step_of_six_values_is_named_with_its_cure(wrap):
    class Costly(Tank):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward, 0.0, *rest

    env = Shield(wrap(Costly()), **TANK)
    env.reset()
    with pytest.raises(ValueError, match=r"six.*SafetyGymnasium2Gymnasium"):
        env.step([0])
