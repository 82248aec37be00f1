"""PPO (Schulman et al.) from Stable-Baselines3, behind the shield or with a penalty alone."""

from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from stable_baselines3 import PPO

from handrail.agents.evaluation import episode_limit
from handrail.agents.networks import Network
from handrail.agents.policy import Policy
from handrail.agents.sb3 import as_sb3
from handrail.agents.training.imitation import Progress, activation_named, no_progress, require_positive
from handrail.envs import Dynamics, Scene
from handrail.shield import VectorShield

CURVE_POINTS = 50
# A unicycle's policy must switch between driving and turning within centimetres, or it stalls.
UNICYCLE_DEFAULTS = {
    "steps": 1_500_000,
    "rate": 1e-3,
    "gamma": 0.98,
    "hidden": (128, 64),
    "activation": "tanh",
    "sharpness": 4.0,
    "anneal": True,
    "episode_steps": 120,
}


@dataclass(frozen=True)
class PPOSettings:
    steps: int = 500_000
    envs: int = 64
    rollout: int = 64  # steps of each env between updates
    batch_size: int = 512
    epochs: int = 6
    rate: float = 2e-3
    gamma: float = 0.95
    gae_lambda: float = 0.9
    log_std_init: float = -0.5
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "relu"
    collision_penalty: float = 2.0
    sharpness: float = 0.0  # the spread of the first layer's initial weights on x and y; 0 keeps SB3's
    anneal: bool = False  # whether the rate falls to 0 over the second half
    episode_steps: int = 0  # cuts training episodes short, for more varied starts; 0 does not

    def __post_init__(self) -> None:
        require_positive(self, "steps", "envs", "rollout", "batch_size", "epochs", "rate", "gamma")
        activation_named(self.activation)
        if not (0 <= self.sharpness < np.inf and self.episode_steps >= 0):
            raise ValueError("sharpness and episode_steps must be finite and not negative")


@dataclass(frozen=True)
class ShieldedPPOSettings(PPOSettings):
    correction: str = "project"
    intervention_penalty: float = 0.0


@dataclass
class Experience:
    """What happened to the robot while it learned. Each point of `curve` has the totals so far, and the
    success rate of the episodes since the point before."""

    steps: int = 0
    collisions: int = 0
    interventions: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)


class Recorder(VectorWrapper):
    """Counts every step of a same-step vector env into an `Experience`."""

    def __init__(self, envs: VectorEnv, budget: int, progress: Progress) -> None:
        super().__init__(envs)
        self.experience, self._budget, self._progress = Experience(), budget, progress
        self._warm_up = envs.num_envs * envs.unwrapped.max_episode_steps  # type: ignore[attr-defined]
        self._episodes = self._successes = 0

    def step(self, actions: Any) -> Any:
        _, _, terminated, truncated, info = result = self.env.step(actions)
        seen = self.experience
        seen.steps += self.num_envs
        seen.collisions += int(np.count_nonzero(info["cost"]))
        seen.interventions += int(np.count_nonzero(info.get("intervened", 0)))
        self._episodes += int(np.count_nonzero(terminated | truncated))
        self._successes += int(np.count_nonzero(info["is_success"]))
        if seen.steps * CURVE_POINTS >= (len(seen.curve) + 1) * self._budget:
            # Early on only the lucky episodes have ended, so the others count as failures.
            success = self._successes / max(
                self._episodes, 1 if seen.steps > self._warm_up else self.num_envs
            )
            seen.curve.append({"steps": seen.steps, "collisions": seen.collisions, "success_rate": success})
            self._episodes = self._successes = 0
            self._progress(min(seen.steps / self._budget, 1.0))
        return result


def new_ppo(envs: VectorEnv, settings: PPOSettings, seed: int, **policy: Any) -> PPO:
    """An untrained learner on a same-step vector env. `policy` adds to SB3's `policy_kwargs`."""
    model = PPO(
        "MlpPolicy",
        as_sb3(envs),
        learning_rate=lambda left: settings.rate * (min(1, 2 * left) if settings.anneal else 1),
        n_steps=settings.rollout,
        batch_size=settings.batch_size,
        n_epochs=settings.epochs,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        policy_kwargs={
            "log_std_init": settings.log_std_init,
            "net_arch": list(settings.hidden),
            "activation_fn": activation_named(settings.activation),
            **policy,
        },
        seed=seed,
        device="cpu",
    )
    if settings.sharpness:
        for network in (model.policy.mlp_extractor.policy_net, model.policy.mlp_extractor.value_net):
            _sharpen(network[0], settings.sharpness)
    return model


def train_ppo(
    scene: Scene, dynamics: Dynamics, settings: PPOSettings, seed: int, progress: Progress = no_progress
) -> tuple[Policy, Experience]:
    """Shielded when `settings` are `ShieldedPPOSettings`."""
    envs = gym.make_vec(
        "handrail/Workspace-v0",
        settings.envs,
        scene=replace(scene, start=None),  # learn to reach the goal from anywhere
        max_episode_steps=settings.episode_steps or episode_limit(scene, dynamics),
        dynamics=dynamics,
        collision_penalty=settings.collision_penalty,
        autoreset_mode=AutoresetMode.SAME_STEP,
    )
    if isinstance(settings, ShieldedPPOSettings):
        envs = VectorShield(envs, correction=settings.correction, penalty=settings.intervention_penalty)
    rollout = settings.envs * settings.rollout
    budget = -(-settings.steps // rollout) * rollout  # PPO finishes its last rollout
    recorder = Recorder(envs, budget, progress)
    model = new_ppo(recorder, settings, seed)
    model.learn(budget)
    return Policy.of(Network.from_sb3(model), scene, dynamics), recorder.experience


@torch.no_grad()
def _sharpen(layer: Any, sharpness: float) -> None:
    """Make each unit of a first layer switch across a random line of the map, not blur over all of it."""
    units = len(layer.weight)
    layer.weight[:, :2], layer.weight[:, 2:4] = sharpness * torch.randn(units, 2), torch.randn(units, 2)
    layer.bias[:] = -(layer.weight[:, :2] * (2 * torch.rand(units, 2) - 1)).sum(dim=1)
