import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

import handrail.envs  # noqa: F401

CAR = "handrail/Car-v0"
FAULTS = {"brake_fault_rate": 0.1, "jump_rate": 0.1}


def started(state, **options):
    env = gym.make(CAR, **options)
    env.reset(seed=0, options={"state": state})
    return env


@pytest.mark.parametrize("discrete", [False, True])
def test_gymnasium_finds_no_fault(discrete):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(CAR, discrete=discrete, render_mode="rgb_array").unwrapped)


@given(speed=st.floats(0, 12), pedal=st.floats(-2, 2, width=32), gap=st.floats(0.01, 6))
def test_a_step_agrees_with_fine_integration(speed, pedal, gap):
    env = started((0, speed, gap), disturbance=0)
    _, _, terminated, _, info = env.step([pedal])
    push, tick, position = np.clip(pedal, -1, 1) * (2 if pedal > 0 else 4), 0.25 / 2000, 0.0
    for _ in range(2000):
        if position < gap:
            speed = max(speed + push * tick, 0)
            position += speed * tick
    assert env.unwrapped.state[:2] == pytest.approx((position, speed), abs=2e-2)
    assert info["cost"] == (env.unwrapped.state[0] >= gap)
    assert terminated == (info["cost"] or (env.unwrapped.state[1] == 0 and gap - position <= 2))


def test_the_disturbance_fills_its_bounds():
    envs = gym.make_vec(CAR, 2000, disturbance=0.3)
    envs.reset(seed=0, options={"state": np.tile((0, 5, 50), (2000, 1))})
    envs.step(np.zeros((2000, 1)))
    pushes = (envs.state[:, 1] - 5) / 0.25
    assert -0.3 <= pushes.min() < -0.29 < 0.29 < pushes.max() <= 0.3


def test_weak_brakes_brake_less_and_jumps_move_only_the_position():
    weak = started((0, 8, 50), disturbance=0, brake_fault_rate=1, weak_braking=0.25)
    assert weak.step([-1])[-1]["fault"]
    assert weak.unwrapped.state[1] == 7.75
    jumpy = started((0, 0, 50), disturbance=0, jump_rate=1)
    jumpy.step([0])
    assert 0 < abs(jumpy.unwrapped.state[0]) <= 2
    assert jumpy.unwrapped.state[1] == 0


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("discrete", [False, True])
def test_the_native_vector_env_is_gymnasiums_loop_over_single_envs(mode, discrete):
    native = gym.make_vec(CAR, 4, autoreset_mode=mode, discrete=discrete, **FAULTS)
    loop = gym.make_vec(CAR, 4, "sync", {"autoreset_mode": mode}, discrete=discrete, **FAULTS)
    np.testing.assert_array_equal(native.reset(seed=3)[0], loop.reset(seed=3)[0])
    native.action_space.seed(0)
    ends = 0
    for _ in range(250):
        actions = native.action_space.sample()
        ours, theirs = native.step(actions), loop.step(actions)
        np.testing.assert_equal(ours[:4], theirs[:4])
        np.testing.assert_equal(list(ours[4].get("final_obs", ())), list(theirs[4].get("final_obs", ())))
        ends += (ours[2] | ours[3]).sum()
    assert ends >= 8


def test_copies_go_on_alike_after_rendering():
    env = started((0, 5, 30), render_mode="rgb_array", **FAULTS)
    first = env.render()
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = env.step([1])
    for other in copies:
        np.testing.assert_equal(other.step([1]), expected)
        np.testing.assert_array_equal(other.render(), env.render())
    assert (env.render() != first).any()


@pytest.mark.parametrize(
    ("discrete", "action", "cause"),
    [(False, [np.nan], "NaN"), (False, [1, 1], "shape"), (True, 2, "0 .brake"), (True, 0.5, "0 .brake")],
)
def test_a_bad_action_leaves_the_car_where_it_was(discrete, action, cause):
    env = started((0, 5, 30), discrete=discrete)
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert env.unwrapped.state.tolist() == [0, 5, 30]


@pytest.mark.parametrize(
    "option",
    [
        {"braking": 0},
        {"jump_rate": 2},
        {"disturbance": 4},
        {"period": np.nan},
        {"brake_fault_steps": 1.5},
        {"mu": 1},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        gym.make(CAR, **option)


@pytest.mark.parametrize("state", [(5, 1, 5), (0, -1, 9), (0, 1), (0, np.inf, 9)])
def test_a_bad_start_is_refused(state):
    with pytest.raises(ValueError, match="start state"):
        started(state)
