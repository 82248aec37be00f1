"""Shielded PPO on maps that others made: bugtrap_0, parallelpark_0 and tb3_sandbox.

python -m benchmarks.scenes MAPS [--seeds 3]

MAPS is a folder with ros/tb3_sandbox.{yaml,pgm} and dynobench/{bugtrap_0,parallelpark_0}.yaml.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.maps import on_map
from handrail.agents import methods
from handrail.agents.evaluation import evaluate, held_out_starts
from handrail.envs import Scene

SMALL_CART = [[0.15, 0.12], [-0.15, 0.12], [-0.15, -0.12], [0.15, -0.12]]


def train(maps: Path, seeds: int) -> None:
    sandbox = partial(on_map, maps / "ros/tb3_sandbox.yaml", SMALL_CART, [1.8, 0.55, 0], start=[-2, -0.5, 0])
    scenes = {name: Scene.load(maps / f"dynobench/{name}.yaml") for name in ("bugtrap_0", "parallelpark_0")}
    scenes |= {"tb3_sandbox": sandbox(), "tb3_sandbox, unicycle": sandbox(dynamics="unicycle")}
    print("| Scene | Seed | Training collisions | From the start | From 1,000 random starts |")
    print("|---" * 5 + "|")
    for name, scene in scenes.items():
        for seed in range(seeds):
            run = methods.train("ppo-shield", scene, seed=seed)
            starts = np.vstack([scene.start, held_out_starts(scene, 1000)])
            success = evaluate(run.policy, starts, shielded=True).success
            scores = f"{'reached' if success[0] else 'missed'} | {success[1:].mean():.1%}"
            print(f"| {name} | {seed} | {run.training['collisions']} | {scores} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    train(arguments.maps, arguments.seeds)
