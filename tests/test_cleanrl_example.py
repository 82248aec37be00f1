import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers

from handrail.agents import load_policy
from handrail.agents.certificates import Certificate, check
from handrail.envs import Scene
from handrail.shield import Shield

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/cleanrl_ppo.py"))


@pytest.mark.slow
def test_the_loop_learns_without_a_collision_and_its_policy_is_the_actor():
    scene = Scene.load("h")
    agent, statistics, episodes = EXAMPLE["learn"](scene, 70_000)
    assert episodes[:, 1].sum() == 0 and episodes[:30, 0].mean() + 0.2 < episodes[-100:, 0].mean()
    observations = np.random.default_rng(0).uniform(-1, 1, (100, 4))
    seen = torch.tensor((observations - statistics.mean) / np.sqrt(statistics.var)).float()
    actions, _ = EXAMPLE["as_policy"](agent.actor, statistics, scene).predict(observations)
    assert actions == pytest.approx(agent.actor(seen).clamp(-1, 1).detach().numpy(), abs=1e-4)


def test_its_folder_reloads_with_a_certificate_that_holds(tmp_path):
    EXAMPLE["main"](tmp_path / "run", steps=4096, seconds=0.2)
    certificate = Certificate.load(tmp_path / "run")
    check(load_policy(tmp_path / "run"), certificate)
    assert certificate.status == "bounded"


def wrapped():
    env = wrappers.RecordEpisodeStatistics(Shield(gym.make("handrail/HWorkspace-v0", max_episode_steps=50)))
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(env)))


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_cleanrls_wrappers_work_around_a_shield_in_each_env(kind):
    envs = kind([wrapped] * 2)
    envs.reset(seed=0)
    infos = [envs.step(np.full((2, 3), -3, np.float32))[4] for _ in range(50)]
    envs.close()
    assert not np.any([info["cost"] for info in infos])
    assert infos[-1]["episode_interventions"].all() and infos[-1]["episode"]["l"].tolist() == [50, 50]
