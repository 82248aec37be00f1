"""How many steps active experiments save. Run: python -m benchmarks.mu_learning"""

import gymnasium as gym
import numpy as np

from handrail.shield import VectorShield

CAR, CROSSING = "handrail/Car-v0", "handrail/Intersection-v0"


def steps_to_identify(env_id, settings, policy, experiments, count=1000):
    """The mean number of steps until one model is left, and the share of episodes in which that happens."""
    envs = VectorShield(gym.make_vec(env_id, count, **settings), experiments=experiments)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    steps, searching, found = np.zeros(count), np.ones(count, bool), np.zeros(count, bool)
    while searching.any():
        actions = envs.action_space.sample() if policy is None else np.full(count, policy)
        _, _, terminated, truncated, info = envs.step(actions)
        steps += searching
        found |= searching & (info["feasible_models"] == 1)
        searching &= ~(found | terminated | truncated)
    return f"{steps.mean():.1f} ({found.mean():.0%})"


def main():
    print(f"{'steps until one model is left':<36}{'passive':>14}{'experiments':>14}")
    brakes = {"discrete": True, "possible_braking": (2, 4, 6)}
    for name, *case in (
        ("crossing, random", CROSSING, {}, None),
        ("crossing, coasting", CROSSING, {}, 1),
        ("car, random", CAR, brakes, None),
        ("car, accelerating", CAR, brakes, 1),
    ):
        print(f"{name:<36}" + "".join(f"{steps_to_identify(*case, it):>14}" for it in (False, True)))


if __name__ == "__main__":
    main()
