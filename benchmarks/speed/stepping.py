"""Jobs on envs: steps, resets, the SB3 adapter, set-up and frames."""

import io
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.speed.clock import seconds, timed
from benchmarks.speed.runner import Cells

SIZES = (1, 64, 1024, 16_384)
WARM_UP = 100  # steps, so that a large batch is timed as near to walls as a small one, which runs for longer


def maker(env: str = "handrail/Workspace-v0", shielded: bool = False, **options: Any) -> Callable[..., Any]:
    """A function from a number of envs to an env. One is from `gym.make`, unless `vector` is set."""
    if not env.startswith("handrail/"):
        return lambda size: gym.make(env) if size == 1 else gym.make_vec(env, size)
    # Imported here, to keep handrail out of CartPole's memory.
    from benchmarks.maps import scene_named
    from handrail.shield import Shield, VectorShield

    if isinstance(options.get("scene"), str):
        options["scene"] = scene_named(options["scene"])

    def make(size: int, vector: bool = False) -> Any:
        vector |= size > 1
        bare = gym.make_vec(env, size, **options) if vector else gym.make(env, **options)
        return (VectorShield if vector else Shield)(bare) if shielded else bare

    return make


def random_actions(space: gym.Space, size: int | None) -> Callable[[], Any]:
    """A function that gives uniformly random actions for `size` envs, or for one. They are drawn now."""
    random, batch = np.random.default_rng(0), (size,) if size else ()
    shape = (int(np.clip(2**20 // (size or 1), 64, 8192)), *batch, *space.shape)
    if isinstance(space, gym.spaces.Discrete):
        return itertools.cycle(random.integers(space.n, size=shape)).__next__
    return itertools.cycle(2 * random.random(shape, np.float32) - 1).__next__


def stepper(env: Any) -> Callable[[], None]:
    """A function that takes a random step, and resets an env whose episode is over."""
    size = getattr(env, "num_envs", None)
    action = random_actions(env.single_action_space if size else env.action_space, size)

    def step() -> None:
        result = env.step(action())
        if not size and (result[2] or result[3]):
            env.reset()

    env.reset(seed=0)
    for _ in range(WARM_UP):
        step()
    return step


def steps(sizes: Sequence[int] = SIZES, resets: bool = True, **options: Any) -> Cells:
    make, stepping, resetting = maker(**options), {}, {}
    for size in sizes:
        env = make(size)
        stepping[f"Step {size:,}"] = 1e6 * seconds(stepper(env)) / size
        if resets:
            resetting[f"Reset {size:,}"] = 1e6 * seconds(env.reset, 3, 0.02) / size
        env.close()
    return stepping | resetting


def sb3(adapter: bool, sizes: Sequence[int], **options: Any) -> Cells:
    from stable_baselines3.common.env_util import make_vec_env

    from handrail.agents import as_sb3

    make, cells = maker(**options), {}
    for size in sizes:
        envs = as_sb3(make(size, vector=True)) if adapter else make_vec_env(partial(make, 1), size)
        envs.seed(0)
        envs.reset()
        action = random_actions(envs.action_space, size)
        cells[f"Step {size:,}"] = 1e6 * seconds(lambda envs=envs, it=action: envs.step(it())) / size
    return cells


def set_up(scene: str) -> Cells:
    from benchmarks.maps import loader

    stepper(maker(scene="narrow-passage", shielded=True)(1))  # loads the compiled code
    with loader(scene) as load:
        place, loading = timed(load)
    env, making = timed(lambda: maker(scene=place, shielded=True)(1))
    making += timed(env.reset)[1]
    cells = {
        "Walls": len(place.world().walls),
        "m²": place.workspace.area,
        "Load s": loading,
        "Make s": making,
    }
    return cells | steps((1, 1024), False, scene=place, shielded=True)


def frames(size: int = 1, **options: Any) -> Cells:
    env = maker(shielded=True, render_mode="rgb_array", **options)(size)
    step = stepper(env)
    frame, first = timed(env.render)
    height, width = np.shape(frame)[-3:-1]
    each = seconds(lambda: (step(), env.render()), length=0.15) / size
    return {"Pixels": f"{width} × {height}", "First ms": 1e3 * first, "Frame ms": 1e3 * each}


def figure(scene: str) -> Cells:
    from benchmarks.maps import scene_named
    from handrail.envs.rendering.plotting import draw_scene

    place = scene_named(scene)

    def draw() -> Any:
        (drawing := draw_scene(place)).savefig(io.BytesIO(), format="png")
        return drawing

    drawing, first = timed(draw)
    width, height = drawing.canvas.get_width_height()
    return {"Pixels": f"{width} × {height}", "First ms": 1e3 * first, "Frame ms": 1e3 * timed(draw)[1]}
