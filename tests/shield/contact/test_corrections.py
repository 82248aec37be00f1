import warnings

import gymnasium as gym
import numpy as np
import oracle
import pytest
from driving import share_changed
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st

from handrail.shield import Shield, VectorShield
from handrail.shield.contact.choice import NONE_LEFT
from handrail.shield.enforcement.guard import ShieldWarning
from handrail.shield.searches.robot_actions import _all_tries, _shares

H = "handrail/HWorkspace-v0"
AT_THE_WALL, INTO_THE_WALL = (0.6, 1, 0), np.array([-1, 1, 0])


def pressed(env):
    env.reset(seed=0, options={"state": AT_THE_WALL})
    return env.step(INTO_THE_WALL)


def test_projection_slides_along_the_wall():
    env = Shield(gym.make(H))
    info = pressed(env)[4]
    assert (info["intervened"], info["reason"], info["on_model"]) == (True, "unsafe_action", True)
    assert info["executed_action"] == pytest.approx((0, 1, 0), abs=0.01)
    for _ in range(19):
        info = env.step(INTO_THE_WALL)[4]
    assert env.unwrapped.state[:2] == pytest.approx((0.6, 3), abs=0.01)
    assert info["episode_interventions"] == 20


def test_the_robot_scrapes_through_the_corridor():
    env = Shield(gym.make(H))
    env.reset(options={"state": (0.75, 2, 0)})
    for _ in range(45):
        env.step(np.array([1, -0.2, 0]))
    assert env.unwrapped.state[0] > 4.2


def test_replacement_stands_still_and_pays_the_penalty():
    _, reward, _, _, info = pressed(Shield(gym.make(H), correction="replace", penalty=0.25))
    assert (reward, info["executed_action"].tolist()) == (-0.25, [0, 0, 0])


def test_sampling_spreads_over_the_allowed_actions():
    envs = VectorShield(gym.make_vec(H, 500), correction="sample")
    envs.reset(seed=0, options={"state": np.tile(AT_THE_WALL, (500, 1))})
    executed = envs.step(np.tile(INTO_THE_WALL, (500, 1)))[4]["executed_action"]
    assert executed[:, 0].min() > 0
    assert executed[:, 1:].std(axis=0) == pytest.approx([3**-0.5] * 2, abs=0.05)


def test_projection_is_as_near_as_a_search_by_the_oracle():
    rng = np.random.default_rng(0)
    starts, actions = oracle.contact_poses(rng, 60), rng.uniform(-1, 1, (60, 3))
    envs = VectorShield(gym.make_vec(H, 60))
    envs.reset(options={"state": starts})
    distances = np.linalg.norm(envs.step(actions)[4]["executed_action"] - actions, axis=1)
    others, excess = np.vstack([rng.uniform(-1, 1, (1500, 3)), np.zeros(3)]), []
    for start, action, distance in zip(starts, actions, distances, strict=True):
        safe = oracle.stays_inside(np.tile(start, (len(others), 1)), start + 0.1 * others, 4)
        excess.append(distance - np.linalg.norm(others[safe] - action, axis=1).min())
    assert np.quantile(excess, 0.9) < 0.02


@pytest.mark.parametrize("poses", [oracle.safe_poses, oracle.contact_poses])
def test_few_safe_actions_are_changed(poses):
    assert share_changed(poses, 4000) < 0.02


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drift": 0.01}, "drift"),
        ({"gain": 1.5}, "1.5"),
        ({"gain": 3, "possible_gains": (1, 2)}, "gain of 3"),
    ],
)
def test_an_env_outside_the_model_gets_a_warning(options, cause):
    with pytest.warns(ShieldWarning, match=f"{cause}.*nothing is guaranteed"):
        Shield(gym.make(H, **options))


def test_an_env_within_the_model_gets_none():
    with warnings.catch_warnings(action="error", category=ShieldWarning):
        Shield(gym.make(H, disturbance=0.2, gain=2, possible_gains=(1, 2)))


def test_an_inertial_robot_keeps_what_it_can_of_an_action():
    env = Shield(gym.make(H, dynamics="inertial"))
    env.reset(options={"state": (0.605, 1, 0, 0, 0.09, 0)})
    into, along, turn = env.step(INTO_THE_WALL)[4]["executed_action"]
    assert -0.225 < into < -0.19  # at -0.225, the push and then the stop take the 5 mm that there are
    assert (along, turn) == pytest.approx((0.5, 0), abs=1e-5)  # up to the speed limit


@pytest.mark.filterwarnings("ignore:the env has a drift")
def test_drift_is_reported_as_off_the_model():
    for drift, expected in (((0, 0, 0), True), ((1e-6, 0, 0), False), ((0, 0, 1e-6), False)):
        info = pressed(Shield(gym.make(H, drift=drift)))[4]
        assert (info["on_model"], info["feasible_models"]) == (expected, int(expected))


class Doubling(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class TimeLimit(wrappers.TimeLimit):
    def step(self, action):
        return super().step(-action)


@pytest.mark.parametrize(
    "wrap",
    [
        Doubling,
        lambda env: TimeLimit(env, 10),
        lambda env: wrappers.RescaleAction(env, np.float32(0), np.float32(1)),
        lambda env: wrappers.StickyAction(env, 0.5),
        lambda env: wrappers.RecordEpisodeStatistics(wrappers.TransformAction(env, lambda a: -a, None)),
    ],
)
def test_a_wrapper_that_may_change_actions_is_refused_inside_and_works_outside(wrap):
    with pytest.raises(ValueError, match="between the shield and the env"):
        Shield(wrap(gym.make(H)))
    env = wrap(Shield(gym.make(H)))
    env.reset(seed=0)
    assert not any(env.step(np.ones(3, np.float32))[4]["cost"] for _ in range(60))


def test_a_vector_wrapper_that_changes_actions_is_refused():
    with pytest.raises(ValueError, match="between the shield and the env"):
        VectorShield(wrappers.vector.TransformAction(gym.make_vec(H, 2), lambda a: -a))


def test_wrappers_that_leave_actions_alone_may_sit_inside():
    inner = wrappers.NormalizeReward(
        wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(gym.make(H)))
    )
    info = pressed(Shield(inner))[4]
    assert (info["intervened"], info["cost"]) == (True, 0)


@pytest.mark.parametrize(
    ("name", "value"), [("correction", "nearest"), ("penalty", -1), ("corection", "sample")]
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Shield(gym.make(H), **{name: value})


@given(
    most=st.fixed_dictionaries(
        {turn: st.sampled_from([-1, 0, 0.1, 0.3, 0.55, 0.8, 1]) for turn in (1, 0.5, 0.15, 0)}
    )
)
def test_a_wheeled_robot_gets_the_best_shares_in_few_tries_if_slower_is_safer(most):
    tries, turn, count, found = _all_tries(True)[3], int(_all_tries(True)[3, 0, 3]), 0, None
    while turn != NONE_LEFT:
        passes = bool(tries[turn, 0] <= most[tries[turn, 1]])
        found, count = tuple(tries[turn, :3]) if passes else found, count + 1
        turn = int(tries[turn, 3 + passes])
    assert found == next((it for it in _shares(3) if it[0] <= most[it[1]]), None)
    assert count <= 12 < len(_shares(3))
