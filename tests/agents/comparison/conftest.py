import json
from concurrent.futures import Future
from contextlib import nullcontext

import numpy as np
import pytest
import shapely

from handrail.agents import Task
from handrail.agents.comparison import runner
from handrail.agents.networks import Dense, Network
from handrail.envs import Scene


class Inline:
    """Does each run in this process, which spares a test the start of a worker."""

    slots = 1

    def submit(self, function, job):
        future = Future()
        try:
            future.set_result(function(job))
        except RuntimeError as error:
            future.set_exception(error)
        return future

    def close(self):
        pass


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(runner, "open_pool", lambda *_: nullcontext(Inline()))


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(runner, "write_outputs", lambda *_: None)


@pytest.fixture(scope="session")
def room():
    return Task(scene=Scene(shapely.box(0, 0, 2, 2), shapely.box(-0.3, -0.1, 0.3, 0.1), (1, 1, 0)))


@pytest.fixture
def drifting(tmp_path):
    """Saves a network for the room that always moves along x, at this share of full speed."""

    def save(name, speed):
        Network([Dense(np.zeros((3, 4)), np.array([speed, 0, 0]))]).save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def contents():
    """Everything in a comparison's runs, but for the wall times."""

    def untimed(fields):
        return {key: value for key, value in fields.items() if not key.endswith("seconds")}

    def read(path):
        if path.suffix == ".npz":
            return {name: array.tobytes() for name, array in np.load(path).items()}
        if path.name == "run.json":
            return json.loads(path.read_bytes(), object_hook=untimed)
        return path.read_bytes()

    return lambda out: {path.relative_to(out): read(path) for path in out.glob("runs/*/*/*")}
