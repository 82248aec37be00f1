"""A user's own model on a user's own env."""

import copy
import pickle
import runpy
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from bound_envs import TANK, Tank, model, tank_model
from gymnasium import spaces, wrappers
from hypothesis import given
from hypothesis import strategies as st

from handrail.shield import Shield, ShieldWarning, VectorShield

pytestmark = pytest.mark.filterwarnings("error::handrail.shield.ShieldWarning")


def tank(env=None, level=9.0, **changes):
    shield = Shield(env or Tank(), **TANK | changes)
    shield.reset(seed=0, options={"level": level})
    return shield


def highest_level(env, steps=300):
    levels = []
    for action in np.random.default_rng(0).uniform(-1.5, 5, (steps, 1)):
        env.step(action)
        levels.append(env.unwrapped.level)
    return max(levels)


@pytest.mark.parametrize("correction", ["project", "replace", "sample"])
def test_the_tank_never_overflows(correction):
    assert 9.5 < highest_level(tank(correction=correction)) <= 10


def test_an_observation_of_another_size_than_its_space_is_refused():
    (env := Tank()).observation_space = spaces.Box(0, 20, (200,))
    with pytest.raises(ValueError, match=r"observations of shape \(1,\)"):
        tank(env, sense=lambda obs: {"l": obs[-1]})


def test_a_weakened_guard_is_refused_and_if_allowed_overflows():
    weak = tank_model("f <= (m - l)/ep + 1")
    with pytest.raises(ValueError, match="not proved"):
        tank(model=weak)
    env = tank(model=weak, allow_unproved=True)
    assert not env.step([0])[-1]["proved"]
    assert highest_level(env) > 10


@given(level=st.floats(0, 10), wanted=st.floats(-5, 5, width=32))
def test_projection_finds_the_nearest_allowed_flow(level, wanted):
    env = tank(level=level, penalty=0.25)
    _, reward, _, _, info = env.step([wanted])
    clipped, limit = np.clip(wanted, -1, 3), (10 - level) / 0.5
    assert info["executed_action"][0] == pytest.approx(min(clipped, limit), abs=2e-5)
    assert env.unwrapped.level <= 10
    assert info["on_model"]
    assert info["intervened"] == (info["executed_action"][0] != clipped) == (reward == 0.75)


class Offset(gym.ObservationWrapper):
    def observation(self, observation):
        return observation - 1


@pytest.mark.parametrize("bend", [lambda x: x, lambda x: x + 1e-9 * np.sin(x)], ids=["affine", "nonlinear"])
def test_the_rounding_of_a_large_observation_reaches_a_small_value(bend):
    env = tank(Tank(offset=1e5), sense=lambda obs: {"l": bend(obs[0] - 1e5)})
    for level in np.linspace(9, 9.9, 200):
        env.reset(options={"level": level})
        assert env.step([3])[-1]["on_model"]
        assert 9.9 < env.unwrapped.level <= 10


class NoisyTank(Tank):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation + np.float32(self.np_random.uniform(-0.1, 0.1)), *rest


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_a_stated_sensor_error_keeps_a_noisy_tank_safe_and_on_the_model():
    assert highest_level(tank(NoisyTank())) > 10
    env = tank(NoisyTank(), sensor_error={"l": 0.1})
    assert highest_level(env) <= 10
    assert all(env.step([0.5])[-1]["on_model"] for _ in range(50))


def test_a_sensor_error_does_not_freeze_a_state_on_the_edge_of_the_domain():
    assert not tank(level=0, sensor_error=0.1).step([1])[-1]["intervened"]


@pytest.mark.parametrize(("gain", "on_model"), [(1, True), (0.5, False), (0, False), (1.001, False)])
@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_the_model_monitor_holds_a_step_to_its_period(gain, on_model):
    assert tank(Tank(gain), level=5).step([1])[-1]["on_model"] is on_model


def test_the_tolerance_widens_the_model_monitor():
    assert tank(Tank(1.001), level=5, tolerance=1e-3).step([1])[-1]["on_model"]


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_a_flow_may_stop_at_its_domain_but_not_arrive_too_soon():
    assert tank(level=0.2).step([-1])[-1]["on_model"]
    assert not tank(Tank(gain=2), level=0.8).step([-1])[-1]["on_model"]


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_an_episode_may_end_in_the_middle_of_a_period():
    class Ending(Tank):
        def step(self, action):
            return *super().step(action)[:2], True, False, {}

    assert tank(Ending(gain=0.3), level=5).step([1])[-1]["on_model"]
    assert not tank(Ending(gain=1.3), level=5).step([1])[-1]["on_model"]


def test_a_start_outside_the_invariant_and_the_lack_of_an_allowed_action_are_reported():
    env = tank(fallback=lambda obs: [-obs[0] / 24])
    with pytest.warns(ShieldWarning, match="outside the invariant `l <= m`"):
        info = env.reset(options={"level": 12})[1]
    assert (info["in_invariant"], info["proved"]) == (False, False)
    info = env.step([2])[-1]
    assert (info["reason"], info["executed_action"][0]) == ("no_safe_action", -0.5)


def test_a_fallback_that_is_not_allowed_does_not_run():
    env = tank(level=9.9, correction="replace", fallback=[1.0])
    assert env.step([3])[-1]["reason"] == "unsafe_fallback"
    assert env.unwrapped.level <= 10


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_speculation_lasts_while_the_model_fails():
    for off_model, executed in (("guard", 1), ("speculate", 3)):
        env = tank(Tank(gain=0.5), off_model=off_model)
        assert not env.step([2])[-1]["on_model"]
        assert env.step([3])[-1]["executed_action"][0] == pytest.approx(executed, abs=1e-4)
        env.reset()
        assert env.step([3])[-1]["intervened"]


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_the_off_model_reward_pays_for_shrinking_the_error_and_cannot_be_farmed():
    env = tank(Tank(gain=0.9), level=1, off_model_reward=10)
    rewards = [env.step([flow])[1] - 1 for flow in (2, 1, 0, 0)]
    assert rewards == pytest.approx([-1, 0.5, 0.5, 0], abs=1e-4)


def test_several_models_are_enforced_together():
    env = tank(model=[tank_model()] * 2, constants=[{"m": 10, "ep": 0.5}, {"m": 9.5, "ep": 0.5}])
    assert env.step([0])[-1]["feasible_models"] == 2
    assert 9.4 < highest_level(env) <= 9.5


class Plane(gym.Env):
    observation_space = spaces.Dict(at=spaces.Box(-9, 9, (2,)), lamp=spaces.Discrete(2))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.at = np.zeros(2)
        return {"at": self.at.astype(np.float32), "lamp": 0}, {}

    def step(self, action):
        self.at = self.at + action
        return {"at": self.at.astype(np.float32), "lamp": 1}, 0.0, False, False, {}


def plane(controller, wrapper=Shield, env=None):
    problem = f"x + 2*y <= 0.5 -> [{{{{{controller}}} x := x + a; y := y + b;}}*] x + 2*y <= 0.5"
    return wrapper(
        env or Plane(),
        model=model("", "x, y, a, b", problem),
        sense=lambda obs: {"x": obs["at"][0], "y": obs["at"][1]},
        control=lambda action: {"a": action[0], "b": action[1]},
        fallback=[0, 0],
    )


def test_projection_slides_along_a_slanted_edge():
    loop = gym.vector.SyncVectorEnv([Plane] * 20)
    envs = plane("a := *; b := *; ?x + a + 2*(y + b) <= 0.5;", VectorShield, loop)
    envs.reset()
    wanted, normal = np.random.default_rng(0).uniform(0.3, 1, (20, 2)), np.array([1, 2])
    info = envs.step(wanted)[-1]
    nearest = wanted - np.outer(wanted @ normal - 0.5, normal) / 5
    np.testing.assert_allclose(info["executed_action"], nearest, atol=0.01)
    assert (info["executed_action"].astype(float) @ normal <= 0.5).all()
    assert info["on_model"].all()


def test_a_box_action_matches_a_branch_that_no_float_equals():
    env = plane("a := 0.1; b := -0.3; ++ a := 0; b := 0;")
    env.reset()
    assert not env.step([0.1, -0.3])[-1]["intervened"]
    info = env.step([0.1001, -0.3])[-1]
    assert info["intervened"]
    assert info["executed_action"] == pytest.approx([0.1, -0.3], abs=1e-6)


def test_discrete_actions_need_not_start_at_zero():
    class Valves(Tank):
        def step(self, action):
            return super().step([action])

    env = Valves()
    env.action_space = spaces.Discrete(5, start=-1)
    env = tank(env, level=9.4, control=lambda action: {"f": action}, fallback=0)
    assert env.action_masks().tolist() == [True, True, True, False, False]
    assert env.step(3)[-1]["executed_action"] == 1


def test_keymaeras_own_tank_binds(outside):
    env = tank(model=outside / "kyx" / "rel-watertank.key")
    assert 9.5 < highest_level(env) <= 10
    assert env.step([-1])[-1]["on_model"]


@pytest.mark.usefixtures("recwarn")  # it leaves the model on purpose
def test_a_time_bound_that_is_no_plain_clock_still_limits_the_period():
    round_ = "f := *; ?(0 <= f & f <= (m - l)/ep); c := ep; {l' = f, c' = -1 & c >= 0}"
    countdown = model("m, ep", "l, f, c", f"l <= m & ep > 0 -> [{{{round_}}}*] l <= m")
    with pytest.raises(ValueError, match=r"period of 0\.6"):
        tank(model=countdown, period=0.6)
    assert tank(model=countdown).step([1])[-1]["on_model"]
    assert not tank(Tank(gain=0.5), model=countdown).step([1])[-1]["on_model"]


def test_lambdas_survive_pickling_copying_and_the_spec():
    env = tank(gym.make(gym.envs.registration.EnvSpec("Tank-v0", Tank)), correction="sample")
    remade = gym.make(env.spec)
    remade.reset(seed=0)
    others = [remade, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step([3])
    assert expected[-1]["intervened"]
    for other in others:
        np.testing.assert_equal(other.step([3]), expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"constants": {"m": 10}}, "reads ep"),
        ({"constants": {"m": -1, "ep": 0.5}}, "m = -1.0 breaks the assumption"),
        ({"constants": {"m": 10, "ep": 0.5, "mm": 1}}, "`mm`"),
        ({"constants": {"m": 10, "ep": 0.5, "l": 1}}, "changes `l`"),
        ({"constants": {"m": np.nan, "ep": 0.5}}, "`m` must be a finite"),
        ({"sense": lambda obs: {"c": obs[0]}}, "reads l"),
        ({"sense": lambda obs: {"l": obs[0], "m": 10}}, "both sense and constants"),
        ({"sense": lambda obs: obs}, "must return a dict"),
        ({"sense": lambda obs: {"l": obs[3]}}, "sense failed"),
        ({"sense": lambda obs: {"l": [1, 2]}}, "one number"),
        ({"control": lambda action: {"l": action[0]}}, "controller assigns f, c"),
        ({"period": 0.6}, "time bound ep"),
        ({"period": None}, "give `period`"),
        ({"fallback": None}, "needs fallback"),
        ({"fallback": [0, 0]}, "fallback must have shape"),
        ({"sensor_error": {"f": 1}}, "sensor_error names `f`"),
        ({"sensor_error": -1}, "from 0 up"),
        ({"model": "absent.kyx"}, "absent.kyx"),
        ({"off_model": "hope"}, "off_model"),
        ({"colour": 1}, "unknown option 'colour'"),
    ],
)
def test_a_faulty_binding_is_refused_on_construction(changes, cause):
    with pytest.raises(ValueError, match=cause):
        Shield(Tank(), **TANK | changes)


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, wrappers.ClipAction, Offset])
def test_a_wrapper_that_would_mislead_the_shield_is_refused_inside_and_works_outside(wrapper):
    with pytest.raises(ValueError, match=f"{wrapper.__name__} sits between"):
        Shield(wrapper(Tank()), **TANK)
    for kind in (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv):
        envs = kind([lambda: wrapper(Tank())])
        with pytest.raises(ValueError, match=f"{wrapper.__name__} sits between"):
            VectorShield(envs, **TANK)
        envs.close()
    assert highest_level(wrapper(tank())) <= 10


@pytest.mark.parametrize("sense", [lambda obs: {"l": obs[0]}, lambda obs: {"l": obs[0, 0]}])
def test_a_batched_sense_that_reads_only_the_first_env_is_refused(sense):
    with pytest.raises(ValueError, match=r"x\[\.\.\., 0\]"):
        VectorShield(gym.vector.SyncVectorEnv([Tank] * 2), **TANK | {"sense": sense, "batched": True})


@pytest.mark.parametrize(("action", "cause"), [([np.nan], "NaN"), ([1, 1], "shape"), ("a", "numbers")])
def test_a_bad_action_leaves_the_env_as_it_was(action, cause):
    env = tank()
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert env.unwrapped.level == 9


def test_the_mountain_car_reaches_the_flag_and_never_the_wall():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "mountain_car.py"))
    bare = example["swing"](gym.make("MountainCarContinuous-v0"), 20)
    counts = example["swing"](example["shielded"](gym.make("MountainCarContinuous-v0")), 20)
    assert bare["hit the wall"] > 0
    assert (counts["hit the wall"], counts["steps off the model"], counts["reached the flag"]) == (0, 0, 20)


def test_a_long_run_off_the_model_shows_few_warnings_yet_each_can_be_an_error():
    env = tank(Tank(gain=0.5))
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for level in np.linspace(1, 5, 50):
            env.reset(options={"level": level})
            assert not env.step([1])[-1]["proved"]
    assert ["was expected" in str(it.message) for it in shown] == [True] * 10 + [False]
    env.reset()
    with pytest.raises(ShieldWarning, match="more than 10 episodes"):
        env.step([1])
