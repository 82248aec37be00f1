"""Set-up and step costs on large maps, and shielded PPO on maps that others made. One thread, CPU time.

python benchmarks/scenes.py scale MAPS    the H, Nav2's depot, and the depot with ten times the edges
python benchmarks/scenes.py train MAPS    bugtrap_0, parallelpark_0 and tb3_sandbox

MAPS is a folder with ros/{depot,tb3_sandbox}.{yaml,pgm} and dynobench/{bugtrap_0,parallelpark_0}.yaml.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import yaml
from PIL import Image

from handrail.envs import Scene
from handrail.shield import Shield, VectorShield

CART = [[0.3, 0.2], [-0.3, 0.2], [-0.3, -0.2], [0.3, -0.2]]
SMALL_CART = [[0.15, 0.12], [-0.15, 0.12], [-0.15, -0.12], [0.15, -0.12]]
ENVS = 1024


def on_map(path: Path, robot: list, goal: list, simplify: float | None = None, **more: object) -> Scene:
    workspace = {"ros_map": str(path), "simplify": simplify}
    return Scene.from_dict({"workspace": workspace, "robot": robot, "goal": goal, **more})


def depot_like(maps: Path, folder: Path, name: str, change: Callable[[np.ndarray], np.ndarray]) -> Path:
    """The depot's description, with another image made from its own."""
    about = yaml.safe_load((maps / "ros/depot.yaml").read_text())
    Image.fromarray(change(np.array(Image.open(maps / "ros/depot.pgm")))).save(folder / f"{name}.pgm")
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({**about, "image": f"{name}.pgm"}))
    return folder / f"{name}.yaml"


def tiled(pixels: np.ndarray) -> np.ndarray:
    """Twelve depots without their outer walls, as one hall."""
    return np.tile(pixels[12:-12, 12:-12], (4, 3))


def speckled(pixels: np.ndarray) -> np.ndarray:
    """The same floor, with a post of one pixel in every 90."""
    pixels = np.where(np.random.default_rng(0).random(pixels.shape) < 1 / 90, np.uint8(0), pixels)
    pixels[-160:-120, 80:120] = 254  # round the goal
    return pixels


def step_cost(env: gym.Env | gym.vector.VectorEnv, steps: int) -> float:
    """Seconds a robot's step under random actions, resets included: the best of five runs."""
    single = isinstance(env, gym.Env)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, *env.action_space.shape)).astype(np.float32)
    env.reset(seed=0)
    times = []
    for _ in range(5):
        start = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if single and (terminated or truncated):
                env.reset()
        times.append(time.process_time() - start)
    return min(times) / steps / (1 if single else ENVS)


def measure(load: Callable[[], Scene]) -> list[float]:
    """Run in a process of its own, so that the peak memory is this scene's."""
    VectorShield(gym.make_vec("handrail/Workspace-v0", 1, scene="narrow-passage"))  # loads compiled code
    start = time.process_time()
    make = partial(gym.make, "handrail/Workspace-v0", scene=(scene := load()))
    many = partial(gym.make_vec, "handrail/Workspace-v0", ENVS, scene=scene)
    shielded = VectorShield(many())
    set_up = time.process_time() - start
    costs = [step_cost(make(), 3000), step_cost(Shield(make()), 3000)]
    costs += [step_cost(many(), 100), step_cost(shielded, 100)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [len(scene.world().walls), scene.workspace.area, set_up, peak, *(1e6 * cost for cost in costs)]


def scale(maps: Path) -> None:
    print("| Scene | Walls | m² | Set-up s | Peak MB | Step µs | shielded | Vector step µs | shielded |")
    print("|---" * 9 + "|")
    depot = partial(on_map, robot=CART, goal=[5, 7, 0])
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "H": partial(Scene.load, "h"),
            "depot": partial(depot, maps / "ros/depot.yaml"),
            "depot, `simplify: 0`": partial(depot, maps / "ros/depot.yaml", simplify=0),
            "12 depots": partial(depot, depot_like(maps, Path(folder), "tiled", tiled)),
            "depot with posts": partial(depot, depot_like(maps, Path(folder), "speckled", speckled)),
        }
        for name, load in cases.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                walls, area, set_up, peak, *costs = pool.apply(measure, (load,))
            steps = " | ".join(f"{cost:.2f}" for cost in costs)
            print(f"| {name} | {walls:,} | {area:,.0f} | {set_up:.1f} | {peak:.0f} | {steps} |", flush=True)


def train(maps: Path, seeds: int) -> None:
    from handrail.agents import methods
    from handrail.agents.evaluation import evaluate, held_out_starts

    sandbox = partial(on_map, maps / "ros/tb3_sandbox.yaml", SMALL_CART, [1.8, 0.55, 0], start=[-2, -0.5, 0])
    scenes = {name: Scene.load(maps / f"dynobench/{name}.yaml") for name in ("bugtrap_0", "parallelpark_0")}
    scenes |= {"tb3_sandbox": sandbox(), "tb3_sandbox, unicycle": sandbox(dynamics="unicycle")}
    print("| Scene | Seed | Training collisions | From the start | From 1,000 random starts | Seconds |")
    print("|---" * 6 + "|")
    for name, scene in scenes.items():
        for seed in range(seeds):
            start = time.process_time()
            run = methods.train("ppo-shield", scene, seed=seed)
            seconds = time.process_time() - start
            starts = np.vstack([scene.start, held_out_starts(scene, 1000)])
            success = evaluate(run.policy, starts, shielded=True).success
            scores = f"{'reached' if success[0] else 'missed'} | {success[1:].mean():.1%}"
            print(
                f"| {name} | {seed} | {run.training['collisions']} | {scores} | {seconds:.0f} |", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("scale", "train"))
    parser.add_argument("maps", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.job == "scale":
        scale(arguments.maps)
    else:
        train(arguments.maps, arguments.seeds)
