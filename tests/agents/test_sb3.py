import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from handrail.agents import as_sb3
from handrail.shield import Shield, VectorShield

H = "handrail/HWorkspace-v0"


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("shielded", "listed"), [(False, False), (True, False), (True, True)])
def test_the_adapter_equals_sb3s_own_vector_env(mode, shielded, listed):
    vector, single = (VectorShield, Shield) if shielded else (lambda env: env,) * 2
    envs = vector(gym.make_vec(H, 5, max_episode_steps=12, autoreset_mode=mode))
    ours = as_sb3(DictInfoToList(envs) if listed else envs)
    theirs = DummyVecEnv([lambda: single(gym.make(H, max_episode_steps=12))] * 5)
    ours.seed(4), theirs.seed(4)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    ends = set()
    for actions in np.random.default_rng(0).uniform(-1, 1, (60, 5, 3)):
        (*result, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(result, expected)
        for done, info, other in zip(result[2], infos, expected_infos, strict=True):
            names = other.keys() if done else {"cost", "is_success", "TimeLimit.truncated"}
            np.testing.assert_equal(
                {name: info[name] for name in names}, {name: other[name] for name in names}
            )
            assert ("terminal_observation" in info) == done
            ends |= {info["TimeLimit.truncated"]} if done else set()
    assert True in ends
    assert shielded or False in ends


def test_maskable_ppo_never_needs_a_correction():
    envs, infos = VectorShield(gym.make_vec(H, 8, discrete=True)), []
    model = MaskablePPO("MlpPolicy", VecNormalize(VecMonitor(as_sb3(envs))), n_steps=128, n_epochs=1, seed=0)
    model.learn(1024, callback=lambda variables, _: infos.extend(variables["infos"]) or True)
    assert len(infos) == 1024
    assert not any(info["intervened"] or info["cost"] for info in infos)


def test_the_envs_of_a_sync_vector_env_are_reached_as_in_sb3():
    options = {"vectorization_mode": "sync", "wrappers": [Shield], "vector_kwargs": {"copy": False}}
    envs = as_sb3(gym.make_vec(H, 2, discrete=True, **options))
    MaskablePPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(64)
    seen = [envs.reset(), *(envs.step(np.array([action, action]))[0] for action in (0, 1))]
    assert len({observations.tobytes() for observations in seen}) == 3  # none was written over
    envs.set_attr("penalty", 3.0, indices=1)
    assert envs.get_attr("penalty") == [0, 3]


def test_an_env_that_cannot_reset_one_copy_is_refused():
    with pytest.raises(ValueError, match="cannot reset one env"):
        as_sb3(gym.make_vec("CartPole-v1", 2))
