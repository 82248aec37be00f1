"""Shields Gymnasium's MountainCarContinuous-v0 so that it never hits the left wall. See docs/binding.md."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from handrail.shield import Shield


def shielded(env: gym.Env) -> Shield:
    return Shield(
        env,
        model=Path(__file__).with_name("mountain_car.kyx"),
        sense=lambda obs: {"x": obs[0], "v": obs[1]},
        control=lambda action: {"u": action[0]},
        fallback=[1.0],
    )


def swing(env: gym.Env, episodes: int = 100) -> dict[str, int]:
    """Push the way that the car is going, with some noise, and count what happens."""
    noise = np.random.default_rng(0)
    counts = {"reached the flag": 0, "hit the wall": 0, "corrected steps": 0, "steps off the model": 0}
    for seed in range(episodes):
        obs, _ = env.reset(seed=seed)
        hit = terminated = truncated = False
        while not (terminated or truncated):
            action = np.clip(np.sign(obs[1:]) + noise.normal(0, 0.3), -1, 1).astype(np.float32)
            obs, _, terminated, truncated, info = env.step(action)
            hit |= bool(obs[0] <= np.float32(-1.2))
            counts["corrected steps"] += info.get("intervened", False)
            counts["steps off the model"] += not info.get("on_model", True)
        counts["reached the flag"] += terminated
        counts["hit the wall"] += hit
    return counts


if __name__ == "__main__":
    print("bare:    ", swing(gym.make("MountainCarContinuous-v0")))
    print("shielded:", swing(shielded(gym.make("MountainCarContinuous-v0"))))
