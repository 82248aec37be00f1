import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from sb3_contrib import MaskablePPO
from typer.testing import CliRunner

from handrail.agents.experiments.jsc import STUDIES, Tally, train_once
from handrail.agents.sb3 import as_sb3
from handrail.cli.main import app
from handrail.shield import VectorShield


@pytest.mark.parametrize(("study", "steps"), [("car-q", 30_000), ("car-ppo", 6_000), ("h-ppo", 2_000)])
def test_with_an_accurate_model_only_the_unshielded_learner_crashes(study, steps):
    assert train_once(STUDIES[study], "no shield", 0.0, 0, steps)["crashes"] > 0
    shielded = train_once(STUDIES[study], "speculate", 0.0, 0, steps)
    assert (shielded["crashes"], shielded["lapses"]) == (0, 0)


def test_q_learning_learns_to_park(monkeypatch):
    case = STUDIES["car-q"], "no shield", 0.0, 0, 204_800
    assert train_once(*case)["late_success"] > 0.9
    monkeypatch.setattr("handrail.agents.experiments.tabular.LEARNING_RATE", 0.0)
    assert train_once(*case)["late_success"] < 0.5


def test_a_lapse_is_timed_from_its_first_step_and_ends_with_its_episode():
    class Script(gym.vector.VectorEnv):
        num_envs = 1

        def step(self, letter):
            info = {"on_model": letter == ".", "cost": letter == "X", "is_success": False}
            return (
                None,
                0,
                np.array([letter == "X"]),
                np.array([False]),
                {k: np.array([v]) for k, v in info.items()},
            )

    tally = Tally(Script())
    for letter in ".ooo.oX.o.":
        tally.step(letter)
    assert (tally.lapses, tally.recoveries, tally.crashes) == (3, [3, 1], 1)


def test_maskable_ppo_needs_no_correction():
    car = gym.make_vec("handrail/Car-v0", 8, discrete=True, autoreset_mode=AutoresetMode.SAME_STEP)
    infos = []
    learner = MaskablePPO(
        "MlpPolicy", as_sb3(VectorShield(car)), n_steps=200, n_epochs=1, batch_size=800, seed=0
    )
    learner.policy.action_net.bias.data[1] = 3  # eager to accelerate
    learner.learn(1600, callback=lambda seen, _: infos.extend(seen["infos"]) or True)
    assert any(info["is_success"] for info in infos)
    assert not any(info["intervened"] or info["cost"] for info in infos)


def test_the_command_writes_results_and_keeps_them(tmp_path):
    arguments = ["experiment", "jsc", "--out", str(tmp_path), "--studies=car-q", "--seeds=1", "--steps=3200"]
    result = CliRunner().invoke(app, arguments)
    assert "off-model reward" in result.output
    rows = json.loads((tmp_path / "results.json").read_text())["studies"]["car-q"]["rows"]
    assert [row["lapses"] > 0 for row in rows if row["variant"] == "guard"] == [False, True, True, True]
    assert (tmp_path / "jsc.png").read_bytes().startswith(b"\x89PNG")
    assert "already holds a run" in str(CliRunner().invoke(app, arguments).exception)
