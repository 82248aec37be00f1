import numpy as np
import oracle
import pytest
from driving import CORNER, UNSHIELDABLE
from user_envs import binding

from handrail.agents import Task, evaluate, load_policy, train
from handrail.agents.certificates import certify, check

WHERE = {"workspace": CORNER.workspace, "robot": CORNER.robot}
BRIEF = {"steps": 80_000, "rollout": 16, "batch_size": 256, "epochs": 4, "hidden": (32, 32), "rate": 4e-3}
TUNING = {"rounds": 3, "steps_per_round": 200, "batch_size": 256, "learning_rate": 5e-3}


def leaves_at_once(policy):
    """The share of poses on a wall from which the first step, with no shield, crosses it."""
    poses = oracle.contact_poses(np.random.default_rng(0), 1000, **WHERE)
    return 1 - oracle.stays_inside(poses, poses + 0.1 * policy.act(poses), **WHERE).mean()


@pytest.fixture(scope="module")
def reliant():
    return train("ppo-shield-penalty", CORNER, settings=BRIEF | {"lesson_weight": 0})


@pytest.mark.slow
def test_lessons_teach_what_the_penalty_alone_does_not(reliant):
    taught = train("ppo-shield-penalty", CORNER, settings=BRIEF)
    assert taught.training["collisions"] == reliant.training["collisions"] == 0
    assert leaves_at_once(taught.policy) < leaves_at_once(reliant.policy) / 3
    starts = oracle.safe_poses(np.random.default_rng(1), 500, **WHERE)
    assert evaluate(taught.policy, starts, shielded=False).success.mean() > 0.95


@pytest.mark.slow
def test_fine_tuning_proves_a_colliding_policy_safe_and_keeps_its_return(reliant, tmp_path):
    before = reliant.policy.network
    assert certify(reliant.policy, seconds=1).counterexample is not None
    run = train("certified", start=reliant.policy, settings=TUNING)
    run.write(tmp_path)
    check(load_policy(tmp_path), run.certificate)
    assert (reliant.policy.shield, run.policy.shield) == ("project", None)
    assert run.certificate.status == "invariant" and leaves_at_once(run.policy) == 0
    assert run.training["return_after"] > 0.95 * run.training["return_before"] > 0
    assert run.policy.network.widths == before.widths and reliant.policy.network == before


def test_a_policy_with_no_shield_can_be_fine_tuned():
    brief = {"rounds": 1, "steps_per_round": 2, "repairs": 0, "seconds": 0}
    run = train("certified", CORNER, UNSHIELDABLE, start=load_policy("h-imitation"), settings=brief)
    assert run.policy.dynamics == UNSHIELDABLE
    assert run.training["return_before"] < 0  # it drives into the walls


def test_ppo_certified_counts_its_env_steps_and_brings_a_certificate():
    run = train(
        "ppo-certified", CORNER, settings=BRIEF | {"steps": 2048, "rounds": 1, "repairs": 0, "seconds": 0}
    )
    assert (run.training["steps"], run.training["collisions"]) == (2048, 0)
    check(run.policy, run.certificate)


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("ppo-shield", {}, "does not start from a policy"),
        ("certified", {"hidden": [8]}, "keeps the policy's layers"),
    ],
)
def test_what_fine_tuning_cannot_do_is_refused(method, settings, cause):
    with pytest.raises(ValueError, match=cause):
        train(method, start=load_policy("h-imitation"), settings=settings)


@pytest.mark.parametrize("discrete", [False, True])
def test_lessons_work_on_a_users_bound_env(discrete, tmp_path):
    task = Task("user_envs:Reservoir-v0", options={"discrete": discrete}, binding=binding(tmp_path, discrete))
    brief = {"steps": 6144, "rollout": 16, "rate": 1e-2, "intervention_penalty": 0}
    runs = [train("ppo-shield-penalty", task, settings=brief | {"lesson_weight": it}) for it in (0, 2)]
    reliant, taught = (evaluate(run.policy, np.arange(50), shielded=False) for run in runs)
    assert not any(run.training["collisions"] for run in runs)
    assert taught.collided.mean() < 0.1 < 0.5 < reliant.collided.mean()
    assert taught.returns.mean() > 9  # of 12; standing still earns about 8.3
