"""Scenes on ROS maps, and larger ones made from Nav2's depot."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from benchmarks.speed.runner import DEPOT
from handrail.envs import Scene

CART = [[0.3, 0.2], [-0.3, 0.2], [-0.3, -0.2], [0.3, -0.2]]


def on_map(path: Path, robot: list, goal: list, simplify: float | None = None, **more: object) -> Scene:
    workspace = {"ros_map": str(path), "simplify": simplify}
    return Scene.from_dict({"workspace": workspace, "robot": robot, "goal": goal, **more})


def tiled(pixels: np.ndarray) -> np.ndarray:
    """Twelve depots without their outer walls, as one hall."""
    return np.tile(pixels[12:-12, 12:-12], (4, 3))


def speckled(pixels: np.ndarray) -> np.ndarray:
    """The same floor, with a post of one pixel in every 90."""
    pixels = np.where(np.random.default_rng(0).random(pixels.shape) < 1 / 90, np.uint8(0), pixels)
    pixels[-160:-120, 80:120] = 254  # round the goal
    return pixels


DEPOTS = {"depot": np.asarray, "12 depots": tiled, "depot with posts": speckled}


@contextmanager
def loader(name: str) -> Iterator[Callable[[], Scene]]:
    """A function that reads a shipped scene, or one of `DEPOTS`, from its files."""
    if name not in DEPOTS:
        yield partial(Scene.load, name)
        return
    path = Path(os.environ["BENCHMARK_MAPS"]) / DEPOT
    about = yaml.safe_load(path.read_text())
    with tempfile.TemporaryDirectory() as folder:
        pixels = DEPOTS[name](np.array(Image.open(path.parent / about["image"])))
        Image.fromarray(pixels).save(Path(folder, "map.pgm"))
        Path(folder, "map.yaml").write_text(yaml.safe_dump({**about, "image": "map.pgm"}))
        yield partial(on_map, Path(folder, "map.yaml"), CART, [5, 7, 0])


def scene_named(name: str) -> Scene:
    with loader(name) as load:
        return load()
