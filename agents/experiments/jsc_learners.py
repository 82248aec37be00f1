"""The learners of the JSC experiment. Each takes a same-step vector env and trains on it for `steps`."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.vector import VectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from handrail.agents.sb3 import as_sb3
from handrail.agents.training.ppo import PPOSettings
from handrail.envs.car_simulator import ROAD

GAPS = np.linspace(0, np.sqrt(ROAD), 25)[1:] ** 2  # m; finer near the obstacle
SPEEDS = np.arange(0.25, 10, 0.5)  # m/s
LEARNING_RATE, DISCOUNT, LEAST_EXPLORATION = 0.2, 0.98, 0.02


def q_learning(envs: VectorEnv, steps: int, seed: int) -> None:
    """Tabular Q-learning on the discrete car. As in the JSC listing, it chooses among the allowed actions."""
    generator, count = np.random.default_rng(seed), envs.num_envs
    values = np.zeros(((len(GAPS) + 1) * (len(SPEEDS) + 1), 2))
    cells, masks = _cells(envs.reset(seed=seed)[0]), envs.action_masks()  # type: ignore[attr-defined]
    for done_so_far in range(0, steps, count):
        explores = generator.random((count, 1)) < max(1 - 2 * done_so_far / steps, LEAST_EXPLORATION)
        scores = np.where(explores, 0, values[cells]) + 1e-9 * generator.random((count, 2))
        actions = np.where(masks, scores, -np.inf).argmax(axis=1)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        reached, masks = _cells(observations), envs.action_masks()  # type: ignore[attr-defined]
        ahead = np.where(masks, values[reached], -np.inf).max(axis=1) * ~terminated
        errors = rewards + DISCOUNT * ahead - values[cells, actions]
        kept = terminated | ~truncated  # after a time limit, `reached` belongs to another episode
        values[cells[kept], actions[kept]] += LEARNING_RATE * errors[kept]
        cells = reached


def ppo(envs: VectorEnv, steps: int, seed: int, **policy: Any) -> None:
    """PPO, with the settings that `handrail train` uses but shorter rollouts."""
    settings = PPOSettings()
    PPO(
        "MlpPolicy",
        as_sb3(envs),
        learning_rate=settings.rate,
        n_steps=settings.rollout // 2,
        batch_size=settings.batch_size,
        n_epochs=settings.epochs,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        policy_kwargs={"log_std_init": settings.log_std_init, **policy},
        seed=seed,
        device="cpu",
    ).learn(steps)


def ppo_on_gap(envs: VectorEnv, steps: int, seed: int) -> None:
    """PPO on the car, whose network takes the gap and the speed, in units of 10 m and 5 m/s."""
    ppo(envs, steps, seed, features_extractor_class=_GapAndSpeed)


class _GapAndSpeed(BaseFeaturesExtractor):
    def __init__(self, space: Space) -> None:
        super().__init__(space, features_dim=2)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        position, speed, obstacle = observations.T
        return torch.stack([(obstacle - position) / 10, speed / 5], dim=1)


def _cells(observations: np.ndarray) -> np.ndarray:
    position, speed, obstacle = observations.T
    return GAPS.searchsorted(obstacle - position) * (len(SPEEDS) + 1) + SPEEDS.searchsorted(speed)
