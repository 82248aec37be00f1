"""The JSC experiment's learners. Each takes a same-step vector env and trains on it for `steps`."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import Space
from gymnasium.vector import VectorEnv
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from handrail.agents.experiments.tabular import q_learning
from handrail.agents.training.ppo import PPOSettings, new_ppo


def ppo(envs: VectorEnv, steps: int, seed: int, **policy: Any) -> None:
    """PPO, with the settings that `handrail train` uses but shorter rollouts and tanh."""
    settings = PPOSettings(rollout=PPOSettings.rollout // 2, activation="tanh")
    new_ppo(envs, settings, seed, **policy).learn(steps)


def ppo_on_gap(envs: VectorEnv, steps: int, seed: int) -> None:
    """PPO on the car, whose network takes the gap and the speed, in units of 10 m and 5 m/s."""
    ppo(envs, steps, seed, features_extractor_class=_GapAndSpeed)


class _GapAndSpeed(BaseFeaturesExtractor):
    def __init__(self, space: Space) -> None:
        super().__init__(space, features_dim=2)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        position, speed, obstacle = observations.T
        return torch.stack([(obstacle - position) / 10, speed / 5], dim=1)


LEARNERS: dict[str, Callable[[VectorEnv, int, int], None]] = {
    "q_learning": q_learning,
    "ppo": ppo,
    "ppo_on_gap": ppo_on_gap,
}
