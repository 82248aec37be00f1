"""μ-learning on a tank whose pump has an unknown gain."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from bound_envs import PUMP, TANK, Tank
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.shield import Shield, ShieldWarning, VectorShield
from handrail.shield.updates import instantiate


def binding(*gains, **options):
    ranges = [gain if isinstance(gain, tuple) else (gain, gain) for gain in gains]
    tables = [{"m": 10, "ep": 0.5, "least": -1, "lo": low, "hi": high} for low, high in ranges]
    return TANK | {"model": PUMP, "constants": tables, "names": list(map(str, gains))} | options


def tank(true, *gains, level=5.0, **options):
    env = Shield(Tank(gain=true, start=level), **binding(*gains, **options))
    env.reset(seed=0)
    return env


def info_of(env, flow):
    return env.step([flow])[-1]


def test_it_obeys_every_feasible_model_and_only_those():
    env = tank(0.5, 0.5, 1, 2, level=9)
    assert info_of(env, 0)["feasible_models"] == 3
    assert info_of(env, 3)["executed_action"] == pytest.approx([1], abs=1e-3)
    assert env.feasible() == ["0.5"]
    info = info_of(env, 2.9)
    assert (info["intervened"], info["proved"], info["model_source"]) == (False, True, "given")


@pytest.mark.parametrize(("memory", "left"), [(None, 3), ("episode", 3), ("lifetime", 1)])
def test_what_was_learned_outlasts_an_episode_only_on_request(memory, left):
    env = tank(1, 0.5, 1, 2, memory=memory)
    assert info_of(env, 1)["feasible_models"] == 1
    assert env.reset()[1]["feasible_models"] == left
    env.forget()
    assert len(env.feasible()) == 3


def test_with_no_memory_the_strictest_model_stays():
    env = tank(0.5, 0.5, 2, level=9, memory="none")
    assert [info_of(env, 3)["intervened"] for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("memory", ["episode", "lifetime"])
def test_each_env_has_its_own_set_and_a_reset_is_no_evidence(mode, memory):
    makers = [lambda gain=gain: gym.wrappers.TimeLimit(Tank(gain, start=1), 2) for gain in (1, 2)]
    envs = VectorShield(gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), **binding(1, 2, memory=memory))
    envs.reset(seed=0)
    assert envs.step(np.array([[1.0], [0.0]]))[-1]["feasible_models"].tolist() == [1, 2]
    assert envs.step(np.ones((2, 1)))[-1]["feasible_models"].tolist() == [1, 1]
    if mode is AutoresetMode.NEXT_STEP:
        envs.step(np.ones((2, 1)))
    elif mode is AutoresetMode.DISABLED:
        envs.reset(options={"reset_mask": np.ones(2, bool)})
    assert envs.feasible() == ([["1"], ["2"]] if memory == "lifetime" else [["1", "2"]] * 2)
    envs.step(np.ones((2, 1)))
    assert envs.feasible() == [["1"], ["2"]]


@settings(max_examples=20)
@given(seed=st.integers(0, 999), noise=st.sampled_from([0, 0.05]), offset=st.sampled_from([0, 4096]))
def test_the_true_model_survives_rounding_and_the_worst_stated_noise(seed, noise, offset):
    rng = np.random.default_rng(seed)

    class Noisy(Tank):
        def step(self, action):
            _, *rest = super().step(action)
            return np.float32([self.level + offset + noise * rng.choice([-1, 1])]), *rest

    options = binding(0.7, 0.3, 1.4, sense=lambda obs: {"l": obs[0] - offset}, sensor_error=noise)
    env = Shield(Noisy(0.7, 5.0, offset), **options)
    env.reset()
    for flow in rng.uniform(-0.2, 3, 40):
        env.step([flow])
        assert env.unwrapped.level <= 10
    assert env.feasible() == ["0.7"]


def test_models_with_no_common_action_say_so_and_are_not_dropped_for_it():
    options = binding(1, 1)
    options["constants"][1]["least"] = 2
    env = Shield(Tank(start=9.5), **options)
    env.reset()
    with pytest.warns(ShieldWarning, match="in common"):
        info = info_of(env, 1)
    assert (info["reason"], info["proved"], info["feasible_models"]) == ("no_safe_action", False, 2)


def test_an_experiment_replaces_an_action_that_teaches_nothing_once_and_without_penalty():
    env = tank(1, 0.5, 1, 2, experiments=True, penalty=5)
    _, reward, _, _, info = env.step([0])
    assert (info["reason"], reward, env.feasible()) == ("experiment", 1, ["1"])
    assert not info_of(env, 0)["intervened"]
    assert not info_of(tank(1, 0.5, 1, 2, experiments=True), 1)["intervened"]


@settings(max_examples=30)
@given(true=st.floats(0.5, 2), level=st.floats(1, 9.99), noise=st.sampled_from([0, 0.02, 0.1]))
def test_an_experiment_is_safe_and_falsifies_a_model(true, level, noise):
    env = tank(true, (0.5, 1.2), (1, 1.5), (1.4, 2), level=level, experiments=True, sensor_error=noise)
    info = info_of(env, 0)
    assert (info["reason"] == "experiment") == (info["feasible_models"] < 3)
    assert info["reason"] == "experiment" or noise
    assert env.unwrapped.level <= 10


def test_experiments_cannot_converge_when_one_model_contains_the_true_one():
    env = tank(1, (0.9, 1.1), (0.5, 2), 3, experiments=True)
    reasons = [info_of(env, flow)["reason"] for flow in np.sin(np.arange(50))]
    assert reasons.count("experiment") == 1
    assert env.feasible() == ["(0.9, 1.1)", "(0.5, 2)"]


def test_with_no_model_left_the_fallback_runs_until_the_episode_ends():
    env = tank(1.5, 1, 2)
    with pytest.warns(ShieldWarning, match="no model explains"):
        info = info_of(env, 1)
    assert (info["on_model"], info["proved"], info["model_source"]) == (False, False, "none")
    info = info_of(env, 1)
    assert (info["reason"], info["executed_action"], info["feasible_models"]) == ("no_model", [0], 0)
    assert env.reset()[1]["proved"]


def test_updates_must_explain_every_recorded_step_even_one_that_they_would_forbid():
    updates = [instantiate(lo=1.9, hi=2.1), instantiate(lo=1, hi=5), instantiate(lo=3, hi=2)]
    env = tank(1, 1, updates=updates, fit_unproved={"hi": (1, 3)})
    assert ["no state" in reason for _, reason in env.guard.discarded] == [True]
    assert info_of(env, 3)["model_source"] == "given"
    env.unwrapped.gain = 2
    with pytest.warns(ShieldWarning, match="An updated model takes over"):
        info = info_of(env, 2)
    assert (info["model_source"], info["proved"], env.feasible()) == ("updated", False, ["lo=1 hi=5"])
    assert info_of(env, 3)["executed_action"] == pytest.approx([1.5 / 2.5], abs=1e-3)
    env.reset()
    assert env.feasible() == ["1"]


def test_a_fitted_model_is_followed_but_never_called_proved():
    env = tank(2.5, 1, level=1, fit_unproved={"hi": (1, 3)})
    with pytest.warns(ShieldWarning, match="fitted"):
        infos = [info_of(env, 3) for _ in range(12)]
    assert {(it["model_source"], it["proved"], it["feasible_models"]) for it in infos} == {
        ("fitted", False, 0)
    }
    assert 9.9 < env.unwrapped.level <= 10


def test_copies_remember_what_was_learned():
    env = tank(1, 1, 2, experiments=True, fit_unproved={"hi": (1, 3)})
    env.step([1])
    for other in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        other.step([1])
        assert other.feasible() == ["1"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memory": "forever"}, "unknown memory"),
        ({"memory": "none", "experiments": True}, "no model is dropped"),
        ({"names": ["one"]}, "each of the 2 models"),
        ({"updates": instantiate(hi=3)}, "list of functions"),
        ({"horizon": 0}, "horizon"),
        ({"fit_unproved": True}, "range for each constant"),
        ({"fit_unproved": {"hi": (3, 1)}}, r"\(low, high\)"),
        ({"fit_unproved": {"gain": (1, 3)}}, "no model has such"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        tank(1, 1, 2, **options)


@pytest.mark.filterwarnings("ignore::handrail.shield.ShieldWarning")
def test_forgetting_ends_speculation():
    env = tank(1.5, 1, 2, level=8, off_model="speculate")
    assert not info_of(env, 1)["on_model"]
    env.forget()
    assert info_of(env, 3)["executed_action"] == pytest.approx([1.25], abs=1e-3)


@pytest.mark.filterwarnings("ignore::handrail.shield.ShieldWarning")
def test_with_no_memory_proved_still_needs_a_model_and_a_common_action():
    assert info_of(tank(1, 1, 2, memory="none"), 1)["proved"]
    assert not info_of(tank(1.5, 1, 2, memory="none"), 1)["proved"]
    options = binding(1, 1, memory="none")
    options["constants"][1]["least"] = 2
    env = Shield(Tank(start=9.5), **options)
    env.reset()
    assert not info_of(env, 1)["proved"]


def test_with_no_memory_a_reset_is_no_evidence():
    base = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Tank(start=1), 1)])
    envs = VectorShield(base, **binding(1, 2, memory="none"))
    envs.reset()
    envs.step(np.ones((1, 1)))
    info = envs.step(np.ones((1, 1)))[-1]
    assert (info["feasible_models"][0], info["proved"][0]) == (2, True)


def test_a_warning_that_is_raised_for_one_env_leaves_no_other_unguarded():
    envs = VectorShield(gym.vector.SyncVectorEnv([lambda: Tank(1.5, 8)] * 2), **binding(1, 2))
    envs.reset()
    with warnings.catch_warnings(action="error", category=ShieldWarning), pytest.raises(ShieldWarning):
        envs.step(np.ones((2, 1)))
    with pytest.warns(ShieldWarning):
        assert not envs.step(np.full((2, 1), 3.0))[-1]["executed_action"].any()


def test_an_update_may_tighten_a_constant_of_the_safety_property_but_not_loosen_it():
    env = tank(1, 2, level=7, updates=[instantiate(m=20, lo=1, hi=1), instantiate(m=9, lo=1, hi=1)])
    assert ["safety property" in reason for _, reason in env.guard.discarded] == [True]
    info_of(env, 1)
    assert env.feasible() == ["m=9 lo=1 hi=1"]
