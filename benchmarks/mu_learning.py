"""What a step costs with 1, 10 and 100 models, and what experiments save.

Run: python benchmarks/mu_learning.py
"""

import math
import time

import gymnasium as gym
import numpy as np

from handrail.shield import Shield, VectorShield

CAR, CROSSING = "handrail/Car-v0", "handrail/Intersection-v0"
FAR = (0, 3, 900)


def microseconds(models, envs, **options):
    """CPU time of a step. The cars accelerate, which falsifies nothing, so every model is checked.

    With `experiments`, the models are too alike for any action to be one, so every step searches.
    """
    settings = {"discrete": True, "possible_braking": np.linspace(4, 4.5, models)}
    if envs:
        env = VectorShield(gym.make_vec(CAR, envs, **settings), **options)
        action, start = np.ones(envs, int), np.tile(FAR, (envs, 1))
    else:
        env, action, start = Shield(gym.make(CAR, **settings), **options), 1, FAR
    best = math.inf
    for seed in range(8):
        env.reset(seed=seed, options={"state": start})
        began = time.process_time()
        for _ in range(10):
            info = env.step(action)[-1]
        best = min(best, time.process_time() - began)
        assert np.all(info["feasible_models"] == models)
    return best / 10 * 1e6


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
    print(f"{'µs a step, by models':<36}{1:>10}{10:>10}{100:>10}")
    for name, envs, options in (
        ("one car", 0, {}),
        ("one car, experiments", 0, {"experiments": True}),
        ("1,024 cars, all together", 1024, {}),
    ):
        print(f"{name:<36}" + "".join(f"{microseconds(n, envs, **options):>10,.0f}" for n in (1, 10, 100)))
    print(f"\n{'steps until one model is left':<36}{'passive':>14}{'experiments':>14}")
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
