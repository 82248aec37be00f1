import crossing_oracle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

CROSSING = "handrail.envs:handrail/Intersection-v0"
CAR, H = "handrail.envs:handrail/Car-v0", "handrail.envs:handrail/HWorkspace-v0"
HIDDEN = [
    (CROSSING, {}, "mode", {"yields", "keeps_speed", "accelerates"}),
    (CAR, {"possible_braking": (2, 6), "discrete": True}, "braking", {2, 6}),
    (H, {"possible_gains": (0.5, 2), "discrete": True}, "gain", {0.5, 2}),
]


def test_gymnasiums_checker_passes():
    check_env(gym.make(CROSSING).unwrapped)


def test_crashes_agree_with_the_oracle_also_between_decisions():
    rng, envs = np.random.default_rng(0), gym.make_vec(CROSSING, 4000)
    starts = rng.uniform((-3, 0, -3, 0), (7, 12, 7, 12), (8000, 4))
    starts = starts[~((starts[:, ::2] > 0) & (starts[:, ::2] < 6)).all(axis=1)][:4000]
    envs.reset(seed=0, options={"state": starts})
    reported = envs.step(rng.integers(3, size=4000))[-1]["cost"] > 0
    seen, ends = crossing_oracle.crashed(starts, envs.state), envs.state[:, ::2]
    assert (reported >= seen).all()
    assert (reported & ~seen).sum() <= 8  # shorter than the oracle's sampling
    assert (reported & ~((ends > 0) & (ends < 6)).all(axis=1)).sum() > 50


@pytest.mark.parametrize(("mode", "change"), [("yields", -0.875), ("keeps_speed", 0), ("accelerates", 0.56)])
def test_the_other_driver_answers_only_when_the_agent_accelerates(mode, change):
    env = gym.make(CROSSING, mode=mode)
    env.reset(seed=0, options={"state": (-20, 5, -30, 8)})
    assert [env.step(action)[0][3] for action in (0, 1)] == [8, 8]
    assert env.step(2)[0][3] == pytest.approx(8 + change, abs=0.13)


@pytest.mark.parametrize(("name", "options", "hidden", "values"), HIDDEN)
def test_each_episode_draws_the_hidden_value_as_a_single_env_would(name, options, hidden, values):
    envs, single = (
        gym.make_vec(name, 3, **options),
        gym.vector.SyncVectorEnv([lambda: gym.make(name, **options)] * 3),
    )
    np.testing.assert_equal(envs.reset(seed=4)[0], single.reset(seed=4)[0])
    envs.action_space.seed(0)
    seen = set()
    for _ in range(400):
        actions = envs.action_space.sample()
        np.testing.assert_equal(envs.step(actions)[:4], single.step(actions)[:4])
        assert list(getattr(envs, hidden)) == [getattr(env.unwrapped, hidden) for env in single.envs]
        seen.update(getattr(envs, hidden))
    assert seen == values


def test_gain_and_braking_scale_the_motion():
    robot, car = gym.make(H, gain=2), gym.make(CAR, possible_braking=(4, 6), braking=2, disturbance=0)
    robot.reset(options={"state": (2.5, 2, 0)})
    car.reset(options={"state": (0, 5, 30)})
    robot.step(np.array([1, 0, 0.25]))
    assert robot.unwrapped.state == pytest.approx([2.7, 2, 0.05])
    assert car.step(np.array([-1.0]))[0][1] == 4.5


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        (CROSSING, {"mode": "swerves"}, "unknown mode 'swerves'"),
        (CROSSING, {"possible_modes": "yields"}, "list of modes"),
        (CROSSING, {"modes": ["yields"]}, "unknown option 'modes'"),
        (CAR, {"possible_braking": (0.2, 4)}, "less than braking"),
        (CAR, {"possible_braking": 3}, "list of numbers"),
        (H, {"possible_gains": (0, 1)}, "positive"),
        (H, {"gain": 20}, "1 rad"),
        (H, {"possible_gains": (1, 2), "dynamics": "inertial"}, "holonomic and unicycle"),
    ],
)
def test_bad_options_are_named(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(name, **options)
