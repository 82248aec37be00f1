"""The searches of a bound model's shield, against geometry and exact rationals."""

import itertools
import pickle
import subprocess
import sys
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from bound_envs import PUMP, TANK, Tank, model
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.shield import Shield, VectorShield
from handrail.shield.searches.corrections import BoxSearch

pytestmark = pytest.mark.filterwarnings("error::handrail.shield.ShieldWarning")
BENDS = {
    "linear": lambda a: a,
    "pedal": lambda a: a * (0.5 if a < 0 else 1),
    "curved": lambda a: a**3 / 9,
    "linear at every landmark": lambda a: a + (1.2997 < a < 1.3001),
}


class BentTank(Tank):
    def __init__(self, bend, dtype=np.float32):
        super().__init__()
        self.bend, self.action_space = BENDS[bend], gym.spaces.Box(-1, 3, (1,), dtype)

    def step(self, action):
        return super().step([self.bend(float(action[0]))])


def bent(bend, level, dtype=np.float32):
    env = Shield(BentTank(bend, dtype), **TANK | {"control": lambda it: {"f": BENDS[bend](it[0])}})
    env.reset(options={"level": level})
    return env


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("bend", "nearest"),
    [("linear", 1.3), ("pedal", 1.3), ("curved", 11.7 ** (1 / 3)), ("linear at every landmark", 1.2997)],
)
def test_the_nearest_action_is_found_whatever_the_control(bend, nearest, dtype):
    env = bent(bend, 9.35, dtype)
    info = env.step([3])[-1]
    assert info["reason"] == "unsafe_action" and info["executed_action"].dtype == dtype
    assert info["executed_action"][0] == pytest.approx(nearest, abs=4e-3 if dtype is np.float16 else 2e-5)
    assert env.unwrapped.level <= 10


def test_what_a_search_returns_is_checked(monkeypatch):
    for name in ("_by_slopes", "_by_calls"):
        monkeypatch.setattr(BoxSearch, name, lambda *given: np.array([[2.9]]))
    env = bent("linear", 9.35)
    with pytest.warns(UserWarning, match="found no allowed action"):
        assert env.step([3])[-1]["executed_action"][0] == 0


DISC = model(
    "r",
    "x, y, u, w",
    "x^2 + y^2 <= r^2 -> [{u := *; w := *; ?((x + u)^2 + (y + w)^2 <= r^2); x := x + u; y := y + w;}*"
    "@invariant(x^2 + y^2 <= r^2)] x^2 + y^2 <= r^2",
)


class Plane(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-3, 3, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.7, 0.7, 2)
        return np.float32(self.place), {}

    def step(self, action):
        self.place = self.place + action
        return np.float32(self.place), 0.0, False, False, {}


@pytest.mark.parametrize("compiled", [True, False])
def test_a_point_of_the_plane_is_projected_onto_the_disc(monkeypatch, compiled):
    if not compiled:
        monkeypatch.setattr(BoxSearch, "_slopes", None)
    envs = VectorShield(
        gym.vector.SyncVectorEnv([Plane] * 40),
        model=DISC,
        constants={"r": 1},
        sense=lambda obs: {"x": obs[:, 0], "y": obs[:, 1]},
        control=lambda action: {"u": action[:, 0], "w": action[:, 1]},
        fallback=[0, 0],
        batched=True,
    )
    starts, _ = envs.reset(seed=0)
    wanted = np.random.default_rng(0).uniform(-1.5, 1.5, (40, 2)).astype(np.float32)
    info = envs.step(wanted)[-1]
    beyond = np.maximum(np.linalg.norm(starts + wanted, axis=1) - 1, 0)
    assert 10 < info["intervened"].sum() < 35
    assert np.linalg.norm(info["executed_action"] - wanted, axis=1) == pytest.approx(beyond, 0.01, 1e-5)
    assert all(sum(Fraction(it) ** 2 for it in env.place) <= 1 for env in envs.unwrapped.envs)


class Valves(Tank):
    flows = 0, 0.1, 3

    def __init__(self, gain):
        super().__init__(gain)
        self.action_space = gym.spaces.Discrete(3)

    def step(self, action):
        return super().step([self.flows[action]])


def valves(gains):
    tables = [{"m": 10, "ep": 0.5, "least": -1, "lo": low, "hi": high} for low, high in gains]
    options = {"model": PUMP, "constants": tables, "control": lambda it: {"f": Valves.flows[it]}}
    env = Shield(Valves(gains[0][0]), **TANK | options | {"fallback": 0}, experiments=True)
    env.reset(seed=0)
    return env


RANGES = [(low / 4, high / 4) for low, high in itertools.combinations(range(3, 10), 2)]


@settings(max_examples=20)
@given(gains=st.lists(st.sampled_from(RANGES), min_size=2, max_size=9))
def test_an_action_is_an_experiment_exactly_if_the_ranges_of_gain_have_nothing_in_common(gains):
    """Closed ranges that only touch have a point in common. The widest valve would overflow the tank."""
    env, apart = valves(gains), max(low for low, _ in gains) > min(high for _, high in gains)
    assert env.action_masks().tolist() == [not apart, True, False]
    assert env.step(0)[-1]["reason"] == "experiment" * apart


def test_an_experiment_that_is_not_allowed_does_not_run(monkeypatch):
    env = valves([(1, 1), (2, 2)])
    monkeypatch.setattr(env.guard.candidates._experiments, "nearest", lambda *given: np.array([2]))
    assert env.step(0)[-1]["executed_action"] == 0


def test_a_stored_shield_works_in_a_process_where_its_code_lies_elsewhere():
    env = Shield(gym.make("handrail/Intersection-v0", mode="yields"), experiments=True)
    env.reset(seed=0)
    env.step(1)
    env.reset(seed=0)
    code = "import pickle, sys; env = pickle.load(sys.stdin.buffer)"
    code += "; print(env.step(1)[-1]['reason'], *env.feasible())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(env), capture_output=True, check=True
    )
    assert done.stdout.split() == [b"experiment", b"yields"]
