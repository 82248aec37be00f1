"""Jobs on hybrid-program models: proofs, monitors, a bound model and several."""

import runpy
import shutil
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numba
import numpy as np

from benchmarks.speed.clock import seconds, timed
from benchmarks.speed.runner import ROOT, Cells
from handrail.envs import CarEnv
from handrail.shield import Shield, VectorShield
from handrail.shield.logic import compile_monitor, load_models, monitor_formula, prove
from handrail.shield.shipped import MODELS

CAR = "handrail/Car-v0"
FAR, NEAR = (0, 3, 900), (0, 30, 130)  # the car's position and speed, and the obstacle's position
PEDAL = np.array([0.5], np.float32)
CAR_BINDING = """
model: car-continuous.kyx
constants: {A: 2, B: 4, T: 0.25, dmin: -0.5, dmax: 0.5}
sense: {p: "obs[0]", v: "obs[1]", o: "obs[2]"}
control: {a: "A*max(action[0], 0) + B*min(action[0], 0)"}
period: 0.25
fallback: [-1]
"""


def proof(file: str, monitors: bool) -> Cells:
    prove(load_models(MODELS / "car-as-printed.kyx")[0])  # starts z3
    models, loading = timed(lambda: load_models(MODELS / file))
    verdicts, proving = timed(lambda: [prove(model, 60) for model in models])
    assert all(verdict.status == "proved" for verdict in verdicts)
    cells = {"Entries": len(models), "Load ms": 1e3 * loading, "Prove ms": 1e3 * proving}
    for kind, names in (("controller", "controls"), ("model", "writes")) if monitors else ():
        calls = [partial(monitor_formula, model, kind, getattr(model, names)) for model in models]
        cells[f"Derive {kind} monitor ms"] = 1e3 * sum(timed(call)[1] for call in calls)
    return cells


def monitor(kind: str) -> Cells:
    """The contact model's monitor, on steps that pass, so that all of it runs."""
    (model,) = load_models(MODELS / "contact.kyx")
    whole_round = kind == "model"
    names = ("g", "T"), ("r", "W", "M", "t", "g")[: 5 if whole_round else 3]
    function, making = timed(lambda: compile_monitor(model, kind, *names))

    @numba.njit
    def count(rows: np.ndarray) -> int:
        passed = 0
        for i in range(len(rows)):
            g, r, W, M = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
            if whole_round:
                passed += function(g, 1.0, r, W, M, 1.0, g + r, 1e-9)
            else:
                passed += function(g, 1.0, r, W, M)
        return passed

    rows = np.random.default_rng(0).uniform([0.2, -0.1, 0, 0], [2, 0.1, 0.05, 0.05], (10_000, 4))
    pre, post = {"g": 1.0, "T": 1.0}, dict(zip(names[1], (-0.05, 0.01, 0.01, 1.0, 0.95), strict=False))
    on_dicts = partial(getattr(model, f"{kind}_monitor"), pre, post)
    assert count(rows) == len(rows) and on_dicts()
    return {
        "`compile_monitor` ms": 1e3 * making,
        "On dicts, µs": 1e6 * seconds(on_dicts),
        "In numba, ns": 1e9 * seconds(lambda: count(rows)) / len(rows),
    }


def step_microseconds(env: Any, action: Any, start: Any, steps: int, check: Callable[[dict], Any]) -> float:
    """A step's time for each env, in the median of short episodes from one start. `check` sees their ends."""
    size, times = getattr(env, "num_envs", None), []
    if size:
        action, start = np.repeat([action], size, axis=0), np.tile(start, (size, 1))

    def episode() -> dict:
        for _ in range(steps):
            info = env.step(action)[-1]
        return info

    while len(times) < 5 or (sum(times[1:]) < 0.2 and len(times) < 500):
        env.reset(seed=len(times), options=None if start is None else {"state": start})
        info, took = timed(episode)
        assert np.all(check(info))
        times.append(took)
    return 1e6 * statistics.median(times[1:]) / steps / (size or 1)


def _car_by_hand(env: gym.Env, **changes: Any) -> Shield:
    binding = {
        "model": MODELS / "car.kyx",
        "constants": {"A": 2, "B": 4, "T": 0.25, "dmin": -0.5, "dmax": 0.5},
        "sense": lambda obs: {"p": obs[0], "v": obs[1], "o": obs[2]},
        "control": lambda action: {"a": 2 if action else -4},
        "period": 0.25,
        "fallback": 0,
    }
    return Shield(env, **binding | changes)


def _nonlinear_sense(obs: np.ndarray) -> dict[str, float]:
    return {"p": obs[0], "v": obs[1], "o": min(obs[2], 1000.0)}


def _car_from_file(env: gym.Env) -> Shield:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(MODELS / "car-continuous.kyx", folder)
        (path := Path(folder, "car.yaml")).write_text(CAR_BINDING)
        return Shield(env, binding=path)


class _CurvedCar(CarEnv):
    """Its pedal acts by its cube, so a search for a correction has to call `control`."""

    def step(self, action: Any) -> Any:
        return super().step(action**3)


def _curved_by_hand(env: gym.Env) -> Shield:
    return _car_by_hand(
        env,
        model=MODELS / "car-continuous.kyx",
        control=lambda action: {"a": action[0] ** 3 * (2 if action[0] > 0 else 4)},
        fallback=[-1],
    )


def bound(case: str, projected: bool = False) -> Cells:
    mountain_car = runpy.run_path(str(ROOT / "examples/mountain_car.py"))["shielded"]
    start, discrete = NEAR if projected else FAR, partial(gym.make, CAR, discrete=True)
    make, wrap, action, start = {
        "mountain car": (partial(gym.make, "MountainCarContinuous-v0"), mountain_car, PEDAL, None),
        "by hand": (discrete, _car_by_hand, 1, start),
        "nonlinear": (discrete, partial(_car_by_hand, sense=_nonlinear_sense), 1, start),
        "own": (partial(gym.make, CAR), Shield, PEDAL, start),
        "file": (partial(gym.make, CAR), _car_from_file, PEDAL, start),
        "curved": (_CurvedCar, _curved_by_hand, PEDAL, start),
        "vector": (partial(gym.make_vec, CAR, 1024), VectorShield, PEDAL, start),
    }[case]
    env, making = timed(partial(wrap, make()))
    bare = step_microseconds(make(), action, start, 20, lambda info: True)
    shielded = step_microseconds(
        env, action, start, 20, lambda info: info["episode_interventions"] == 20 * projected
    )
    return {"Make s": making, "Bare": bare, "Shielded": shielded, "Added": shielded - bare}


def several(size: int, experiments: bool = False) -> Cells:
    """The cars accelerate, which falsifies nothing, and the models are too alike for any experiment."""
    cells = {}
    for models in (1, 10, 100):
        settings = {"discrete": True, "possible_braking": np.linspace(4, 4.5, models)}
        if size == 1:
            env = Shield(gym.make(CAR, **settings), experiments=experiments)
        else:
            env = VectorShield(gym.make_vec(CAR, size, **settings), experiments=experiments)
        cells[str(models)] = step_microseconds(
            env, 1, FAR, 5, lambda it, n=models: it["feasible_models"] == n
        )
    return cells
