import gc
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3 import SAC
from stable_baselines3.common.base_class import BaseAlgorithm

from handrail.agents import Task, evaluate, held_out_starts, load_policy, train
from handrail.agents.methods import METHODS, settings_for
from handrail.agents.progress import no_progress
from handrail.agents.training.experience import Recorder, learned_policy, training_envs
from handrail.agents.training.ppo import new_ppo

CAR, CROSSING, GRID = Task("car"), Task("intersection"), Task(options={"discrete": True})
TINY = {"steps": 1024, "envs": 16}
PPO, SOFT = TINY | {"rollout": 32, "epochs": 1}, TINY | {"warm_up": 900}


@pytest.mark.parametrize(
    ("method", "task", "settings"),
    [
        ("ppo-shield", Task(), PPO | {"correction": "mask"}),
        ("ppo-shield", GRID, PPO | {"correction": "sample"}),
        ("ppo-shield-penalty", CROSSING, PPO | {"correction": "mask"}),
        ("ppo-lagrangian", GRID, PPO),
        ("sac-shield", CAR, SOFT | {"correction": "replace"}),
        ("sac-penalty", CROSSING, SOFT),
        ("sac-penalty", Task(), SOFT),
    ],
    ids=lambda it: it.get("correction", "") if isinstance(it, dict) else str(it),
)
def test_a_run_is_stored_without_pickle_and_collides_only_if_unshielded(method, task, settings, tmp_path):
    run = train(method, task, settings=settings)
    run.write(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["policy.json", "policy.onnx", "run.json"]
    assert load_policy(tmp_path) == run.policy
    assert run.policy.shield == settings.get("correction")
    training = json.loads((tmp_path / "run.json").read_text())["training"]
    assert training["steps"] == training["curve"][-1]["steps"] == 1024
    assert (training["collisions"] == 0) == METHODS[method].shielded
    assert settings.get("correction") != "mask" or training["interventions"] == 0
    assert not evaluate(run.policy, held_out_starts(task, 5), shielded=True).collided.any()


@pytest.mark.parametrize("task", [CAR, CROSSING, GRID], ids=str)
def test_the_stored_network_acts_on_states_as_the_learner_on_its_features(task):
    settings = settings_for("ppo-penalty", task=task)
    envs = training_envs(task, settings, 1, no_progress)
    model, features = new_ppo(envs, settings, 0), envs.reset(seed=0)[0]
    torch.nn.init.normal_(model.policy.mlp_extractor.policy_net[0].weight, std=10)  # for varied actions
    actions = learned_policy(task, settings, model).act(envs.unwrapped.state)
    np.testing.assert_allclose(actions, model.predict(features, deterministic=True)[0], atol=1e-5)
    assert len(np.unique(actions)) > 1


@pytest.mark.slow
def test_the_lagrangian_learns_to_park_and_its_multiplier_follows_the_cost():
    run = train("ppo-lagrangian", CAR, settings={"steps": 30_000, "cost_limit": 0.2, "integral_gain": 0.3})
    multipliers = [point["multiplier"] for point in run.training["curve"]]
    assert multipliers[0] == 0 <= multipliers[-1] < 0.8 * max(multipliers)  # up while it crashes, then down
    assert evaluate(run.policy, held_out_starts(CAR, 100)).success.mean() > 0.9


def test_sac_stores_the_proposed_action_and_not_the_shields(monkeypatch):
    models, learn = [], SAC.learn
    monkeypatch.setattr(SAC, "learn", lambda model, steps: models.append(learn(model, steps)))
    run = train("sac-shield", settings=TINY | {"warm_up": 1024, "correction": "replace"})
    buffer = models[0].replay_buffer
    stood = (buffer.observations == buffer.next_observations)[: buffer.pos].all(axis=2)
    assert stood.sum() == run.training["interventions"] > 0
    assert buffer.actions[: buffer.pos][stood].all()


def test_the_curves_return_ignores_the_training_penalty():
    unlearned = TINY | {"steps": 4096, "rollout": 256, "epochs": 1}  # one rollout, and so one experience
    runs = [train("ppo-penalty", settings=unlearned | {"collision_penalty": it}) for it in (0, 5)]
    free, dear = ([point["mean_return"] or 0 for point in run.training["curve"]] for run in runs)
    assert free == pytest.approx(dear)
    assert min(free) < -4


@pytest.mark.slow
def test_a_seed_gives_the_same_bits_in_a_fresh_process_and_leaves_no_learner_behind():
    jobs = [("ppo-shield", PPO | {"correction": "sample"}), ("sac-penalty", SOFT)]
    script = "from handrail.agents import train\n" + "".join(
        f"print(train({method!r}, seed=3, settings={settings}).policy.network.digest())\n"
        for method, settings in reversed(jobs)
    )
    torch.rand(7), np.random.rand(7), gc.collect()
    learners = sum(issubclass(type(it), BaseAlgorithm) for it in gc.get_objects())
    here = [train(method, seed=3, settings=settings).policy.network.digest() for method, settings in jobs]
    assert sum(issubclass(type(it), BaseAlgorithm) for it in gc.get_objects()) == learners
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == here[::-1]


@pytest.mark.parametrize("task", [Task(), Task(dynamics="unicycle"), CAR, CROSSING], ids=str)
def test_all_methods_have_one_step_budget_on_a_task(task):
    online = [name for name, it in METHODS.items() if not it.needs_workspace]
    assert len({settings_for(name, task=task).steps for name in online}) == 1


@pytest.mark.parametrize(
    ("method", "task", "settings", "cause"),
    [
        ("imitation", CAR, {}, "imitation needs a workspace with continuous actions"),
        ("certified", GRID, {}, "not handrail/Workspace-v0 with discrete=True"),
        ("sac-shield", GRID, {"correction": "mask"}, "masks are for the PPO methods"),
        ("ppo-shield", CAR, {"correction": "clip"}, "unknown correction"),
        ("ppo-lagrangian", CAR, {"cost_limit": -1}, "cost_limit must be finite and not negative"),
    ],
)
def test_what_a_method_cannot_do_is_refused(method, task, settings, cause):
    with pytest.raises(ValueError, match=cause):
        train(method, task, settings=settings)


def test_the_success_curve_counts_each_env_once_all_along():
    class Script(VectorEnv):
        """One env succeeds at every step, and three run out of time every tenth."""

        num_envs, steps = 4, 0

        def step(self, actions):
            self.steps += 1
            success = np.arange(4) == 0
            info = {"cost": np.zeros(4), "is_success": success, "episode_return": np.zeros(4)}
            return None, None, success, ~success & (self.steps % 10 == 0), info

    recorder = Recorder(Script(), 0, 200, no_progress)
    for _ in range(50):
        recorder.step(None)
    assert [point["success_rate"] for point in recorder.experience.curve] == [0.25] * 50


@pytest.mark.filterwarnings("ignore::handrail.shield.ShieldWarning")
@pytest.mark.slow
def test_on_a_faulty_car_the_shield_saves_crashes_by_default():
    task = Task("car", options={"brake_fault_rate": 0.03, "jump_rate": 0.03})
    shielded, bare = (train(it, task, settings={"steps": 40_000}) for it in ("ppo-shield", "ppo-penalty"))
    assert shielded.training["collisions"] < 0.7 * bare.training["collisions"]
