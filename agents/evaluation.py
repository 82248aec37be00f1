"""Runs a policy for one episode from each of the same starts, with the shield on or off."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from handrail.agents.policy import Policy
from handrail.envs import Dynamics, Scene
from handrail.envs.cost_to_go import cost_to_go, costs_at
from handrail.envs.simulator import random_starts

HELD_OUT_SEED = 2**40  # far from the seeds that people train with


@dataclass(frozen=True)
class Episodes:
    """An entry for each start."""

    success: np.ndarray
    collided: np.ndarray
    interventions: np.ndarray
    steps: np.ndarray
    path_length: np.ndarray  # m
    returns: np.ndarray
    states: np.ndarray  # (most steps + 1, starts, d); an episode keeps its last state once it has ended

    def summary(self) -> dict[str, float | None]:
        """Plain means. The path length is over the episodes that reached the goal."""
        return {
            "success_rate": float(self.success.mean()),
            "collision_rate": float(self.collided.mean()),
            "collisions": int(self.collided.sum()),
            "interventions_per_episode": float(self.interventions.mean()),
            "path_length": float(self.path_length[self.success].mean()) if self.success.any() else None,
            "mean_return": float(self.returns.mean()),
        }


def held_out_starts(scene: Scene, count: int) -> np.ndarray:
    return random_starts(scene, count, HELD_OUT_SEED, reachable=True)


def episode_limit(scene: Scene, dynamics: Dynamics) -> int:
    """300 steps, or on a large map twice what the longest shortest path takes."""
    cost = cost_to_go(scene, dynamics.steering)
    longest = np.quantile(costs_at(cost, random_starts(scene, 1000, 0, reachable=True)), 0.99)
    return max(300, int(2 * longest / min(dynamics.limits)))


def evaluate(policy: Policy, starts: np.ndarray, shielded: bool = False) -> Episodes:
    """`starts` are states, or poses at rest."""
    scene, dynamics = policy.scene, policy.dynamics
    starts = np.pad(starts, ((0, 0), (0, dynamics.state_size - starts.shape[1])))
    envs = gym.make_vec(
        "handrail/Workspace-v0",
        len(starts),
        scene=scene,
        dynamics=dynamics,
        max_episode_steps=episode_limit(scene, dynamics),
    )
    simulator = envs.unwrapped.simulator  # type: ignore[attr-defined]
    if shielded:
        from handrail.shield import VectorShield

        envs = VectorShield(envs)
    envs.reset(seed=HELD_OUT_SEED, options={"state": starts})
    names = ("is_success", "cost", "episode_interventions", "episode_length", "path_length", "episode_return")
    totals = {name: np.zeros(len(starts)) for name in names}
    running, states = np.ones(len(starts), bool), [simulator.states.copy()]
    actions = np.zeros((len(starts), dynamics.action_size), np.float32)
    while running.any():
        actions[running] = policy.act(simulator.states[running])
        _, _, terminated, truncated, info = envs.step(actions)
        states.append(np.where(running[:, None], simulator.states, states[-1]))
        ended = running & (terminated | truncated)
        for name in totals.keys() & info.keys():
            totals[name][ended] = info[name][ended]
        running &= ~ended
    success, cost, interventions, steps, path_length, returns = totals.values()
    return Episodes(
        success > 0,
        cost > 0,
        interventions.astype(int),
        steps.astype(int),
        path_length,
        returns,
        np.array(states),
    )
