import gymnasium as gym
import numpy as np
import oracle
import pytest
import shapely
from driving import SCENES, drive
from hypothesis import given
from hypothesis import strategies as st

from handrail.envs import Scene
from handrail.shield import Shield, VectorShield, load_models, prove
from handrail.shield.contact import models

H = "handrail/HWorkspace-v0"
each_dynamics = pytest.mark.parametrize("dynamics", ["holonomic", "unicycle", "inertial"])


def assert_safe(seen):
    assert (seen.collisions, seen.reported, seen.stranded, seen.off_model) == (0, 0, 0, 0)
    assert seen.interventions > seen.steps / 10
    assert seen.travelled > seen.steps / 1000


@each_dynamics
@pytest.mark.parametrize("steps", [200_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_no_collision_in_many_wall_seeking_steps(dynamics, steps):
    seen = drive(steps // 294, 300, dynamics=dynamics)
    assert seen.steps > steps
    assert_safe(seen)


@each_dynamics
@pytest.mark.parametrize("scene", ["H", "room"])
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("disturbance", [0, 0.3])
def test_no_collision_at_any_time_in_a_step(dynamics, scene, discrete, disturbance):
    assert_safe(
        drive(100, 150, scene, samples=6, dynamics=dynamics, discrete=discrete, disturbance=disturbance)
    )


@each_dynamics
@pytest.mark.parametrize("disturbance", [0, 0.3])
def test_no_collision_among_posts(monkeypatch, dynamics, disturbance):
    monkeypatch.setitem(
        SCENES, "posts", Scene(oracle.POSTS, shapely.box(-0.2, -0.1, 0.3, 0.1), (3.5, 0.5, 0))
    )
    assert_safe(drive(60, 60, "posts", samples=4, dynamics=dynamics, disturbance=disturbance))


@each_dynamics
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("correction", ["project", "replace", "sample"])
@pytest.mark.parametrize("vector", [False, True])
def test_every_combination_is_safe(dynamics, discrete, correction, vector):
    options, rng = {"dynamics": dynamics, "discrete": discrete, "disturbance": 0.1}, np.random.default_rng(0)
    shield, env = (
        (VectorShield, gym.make_vec(H, 4, **options)) if vector else (Shield, gym.make(H, **options))
    )
    env, interventions = shield(env, correction=correction), 0
    env.reset(seed=0)
    env.action_space.seed(0)
    action = env.action_space.sample()
    for _ in range(200):
        action = env.action_space.sample() if rng.random() < 0.1 else action
        before = np.atleast_2d(env.unwrapped.state)
        *_, info = env.step(action)
        assert oracle.stays_inside(before[:, :3], np.atleast_2d(env.unwrapped.state)[:, :3], 2)[
            info.get("_cost", ...)
        ].all()
        assert env.action_space.contains(info["executed_action"])
        assert not np.any(info["cost"])
        interventions += np.sum(info["intervened"])
    assert interventions > 10


@given(st.integers(0, 199), st.tuples(*[st.floats(-2, 2)] * 3))
def test_a_shielded_step_from_contact_stays_inside(index, action):
    start = CONTACTS[index]
    SINGLE.reset(options={"state": start})
    SINGLE.step(np.array(action))
    assert oracle.stays_inside(start, SINGLE.unwrapped.state, 20).all()


CONTACTS, SINGLE = oracle.contact_poses(np.random.default_rng(2), 200), Shield(gym.make(H))


def weakened(tmp_path, name, old, new):
    """A folder with the packaged models, one of them changed."""
    for model in models.MODELS.glob("*.kyx"):
        text = model.read_text()
        assert model.name != name or old in text
        (tmp_path / model.name).write_text(text.replace(old, new) if model.name == name else text)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("contact.kyx", " - M*T^2/2", ""),
        ("contact.kyx", "(r - W)", "r"),
        ("contact.kyx", "/2 >= 0", "/2 >= -0.001"),
        ("inertial.kyx", "& held(x + v + a*(1 + d)/2, v + a*(1 + d), lo, hi)", ""),
    ],
)
def test_a_weakened_guard_is_not_proved_and_the_shield_refuses(tmp_path, monkeypatch, name, old, new):
    monkeypatch.setattr(models, "MODELS", weakened(tmp_path, name, old, new))
    assert prove(load_models(tmp_path / name)[0]).status != "proved"
    with pytest.raises(ValueError, match="not proved"):
        Shield(gym.make(H, dynamics="inertial"))


def test_the_oracle_sees_collisions_when_a_weakened_guard_is_forced_through(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "MODELS", weakened(tmp_path, "contact.kyx", " - M*T^2/2", ""))
    monkeypatch.setattr(models, "_proved", lambda model: model)
    seen = drive(500, 100, samples=6)
    assert seen.reported >= seen.collisions > 0


def test_the_oracle_sees_collisions_when_an_inertial_robot_keeps_no_room_to_brake(monkeypatch):
    class Overconfident(VectorShield):
        """Plans with brakes twice as strong as the robot's."""

        def __init__(self, envs, **options):
            with monkeypatch.context() as patch:
                motion = envs.dynamics.motion._replace(acceleration=(0.04, 0.04, 0.04))
                patch.setattr(type(envs.dynamics), "motion", motion)
                super().__init__(envs, **options)

    seen = drive(200, 100, shield=Overconfident, dynamics="inertial")
    assert seen.reported >= seen.collisions > 0


def test_a_true_theorem_about_other_physics_is_refused(tmp_path):
    path = weakened(tmp_path, "contact.kyx", " - M*T^2/2", "") / "contact.kyx"
    path.write_text(path.read_text().replace(" + m*t", ""))
    assert prove(load_models(path)[0]).status == "proved"
    with pytest.raises(ValueError, match="allows steps"):
        Shield(gym.make(H), model=path)


def test_a_stricter_model_is_asked_about_a_step_that_ours_allows(tmp_path):
    path = weakened(tmp_path, "contact.kyx", "?(W >= 0", "?(r >= -0.03 & W >= 0")
    for options, refused in (({}, False), ({"model": path / "contact.kyx"}, True)):
        env = Shield(gym.make(H), **options)
        env.reset(options={"state": (0.68, 1, 0)})
        assert env.step(np.array([-0.5, 1, 0]))[4]["intervened"] == refused


def test_an_inertial_robot_can_always_brake():
    verdicts = [prove(model, timeout=60).status for model in load_models(models.MODELS / "inertial.kyx")]
    assert verdicts == ["proved"] * 4


def test_an_inertial_start_that_cannot_be_saved_is_reported():
    env = Shield(gym.make(H, dynamics="inertial"))
    with pytest.warns(UserWarning, match="cannot brake"):
        env.reset(options={"state": (0.65, 1, 0, -0.1, 0, 0)})
    assert env.step(np.zeros(3))[4]["reason"] == "no_safe_action"


@each_dynamics
def test_masks_are_exactly_the_actions_left_alone(dynamics):
    envs = VectorShield(gym.make_vec(H, 300, dynamics=dynamics, discrete=True))
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(60):
        masks, actions = envs.action_masks(), envs.action_space.sample()
        info = envs.step(actions)[4]
        acting = info["_intervened"]
        assert masks.any(axis=1)[acting].all()
        assert (masks[np.arange(300), actions] != info["intervened"])[acting].all()
    assert not masks.all()
