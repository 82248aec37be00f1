"""What a bound model adds to a step, beside the bare env. Run: python benchmarks/binding.py"""

import math
import runpy
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from handrail.shield import Shield, VectorShield
from handrail.shield.binding.car import MODELS

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "mountain_car.py"))
CONSTANTS = {"A": 2, "B": 4, "T": 0.25, "dmin": -0.5, "dmax": 0.5}
FAR, NEAR = {"state": (0, 3, 900)}, {"state": (0, 8, 10)}


def microseconds(env, action, options=None, steps=50, corrected=False):
    """CPU time of a step: the best of many short episodes."""
    best = math.inf
    for seed in range(2000 // steps + 100):
        env.reset(seed=seed, options=options)
        start = time.process_time()
        for _ in range(steps):
            info = env.step(action)[-1]
        best = min(best, time.process_time() - start)
        assert np.all(info.get("episode_interventions", corrected) == corrected)
    return best / steps * 1e6


def own_car(env, sense=lambda obs: {"p": obs[0], "v": obs[1], "o": obs[2]}):
    return Shield(
        env,
        model=MODELS / "car.kyx",
        constants=CONSTANTS,
        sense=sense,
        control=lambda action: {"a": 2 if action else -4},
        period=0.25,
        fallback=0,
    )


def nonlinear_car(env):
    return own_car(env, lambda obs: {"p": obs[0], "v": obs[1], "o": min(obs[2], 1000.0)})


def main():
    pedal, car = np.array([0.5], np.float32), "handrail/Car-v0"
    cases = [
        ("MountainCarContinuous", "MountainCarContinuous-v0", {}, EXAMPLE["shielded"], pedal, None),
        ("discrete car, bound by hand", car, {"discrete": True}, own_car, 1, FAR),
        ("the same, nonlinear sense", car, {"discrete": True}, nonlinear_car, 1, FAR),
        ("continuous car, own model", car, {}, Shield, pedal, FAR),
    ]
    print(f"{'µs a step':<36}{'bare':>8}{'shielded':>10}{'added':>8}")

    def report(name, bare, shielded):
        print(f"{name:<36}{bare:>8.1f}{shielded:>10.1f}{shielded - bare:>8.1f}")

    for name, env_id, settings, wrap, action, start in cases:
        bare, shielded = gym.make(env_id, **settings), wrap(gym.make(env_id, **settings))
        report(name, microseconds(bare, action, start), microseconds(shielded, action, start))
    report(
        "continuous car, a projected step",
        microseconds(gym.make(car), pedal, NEAR, 1),
        microseconds(Shield(gym.make(car)), pedal, NEAR, 1, corrected=True),
    )
    pedals, starts = np.tile(pedal, (1024, 1)), {"state": np.tile(FAR["state"], (1024, 1))}
    report(
        "1,024 continuous cars, all together",
        microseconds(gym.make_vec(car, 1024), pedals, starts, 10),
        microseconds(VectorShield(gym.make_vec(car, 1024)), pedals, starts, 10),
    )


if __name__ == "__main__":
    main()
