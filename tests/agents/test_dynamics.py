"""Bounds and training for the unicycle, the inertial robot and a custom one, against an oracle."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import oracle
import pytest
import shapely
from typer.testing import CliRunner

from handrail.agents import Demonstrations, Policy, evaluate, load_policy, train
from handrail.agents.cells.properties import CLOSED, OPEN
from handrail.agents.cells.tree import CellTree
from handrail.agents.certificates import (
    Certificate,
    CollisionCertificate,
    certify,
    check,
    draw_certificate,
    prover,
)
from handrail.agents.certificates.kernel import collision
from handrail.agents.certificates.kernel.collision import NoCollision, subject_of
from handrail.agents.certificates.kernel.penetration import depth_bounds, excess_bounds
from handrail.agents.networks import Activation, Dense, Network
from handrail.agents.reach import steps
from handrail.agents.reach.grid import Grid
from handrail.agents.reach.reach_sets import reach_sets
from handrail.agents.reach.violations import PenaltyTest
from handrail.agents.training.demonstrations import demonstrate
from handrail.agents.training.penalty import Penalty
from handrail.agents.training.refinement import cover_safe_set, refine, tight_bound
from handrail.cli.main import app
from handrail.envs import CustomDynamics, Dynamics, Scene
from handrail.shield import Shield

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "custom_dynamics.py"))
MECANUM = EXAMPLE["MECANUM"]
BOX = Scene(shapely.box(0, 0, 2, 2), shapely.box(-0.3, -0.1, 0.3, 0.1), (1, 1, 0))
WHERE = {"workspace": BOX.workspace, "robot": BOX.robot}
DRIFT = (0.01, 0.0, -0.02)
DYNAMICS = {
    "unicycle": Dynamics("unicycle", disturbance=0.2, drift=DRIFT),
    "inertial": Dynamics("inertial", disturbance=0.2, drift=DRIFT),
    "custom": replace(MECANUM, disturbance=0.2, drift=DRIFT),
}
LIMITS = {"unicycle": np.array([]), "inertial": np.full(3, 0.1), "custom": np.ones(1)}
each_dynamics = pytest.mark.parametrize("name", DYNAMICS)


def true_change(name, states, commands):
    forward = 0.1 * np.exp(1j * states[:, 2])
    if name == "unicycle":
        move = forward * commands[:, 0]
        change = [move.real, move.imag, 0.1 * commands[:, 1]]
    elif name == "inertial":
        change = [*(states[:, 3:] + 0.01 * commands).T, *(0.02 * commands).T]
    else:
        move = forward * (commands[:, 0] + 1j * commands[:, 1])
        change = [
            move.real,
            move.imag,
            0.1 * commands[:, 2],
            (commands**2).sum(axis=1) / 10 - states[:, 3] / 5,
        ]
    return np.column_stack(change) + np.pad(DRIFT, (0, len(change) - 3))


def disturbed_change(policy, states, rng):
    actions = policy.act(states).astype(float)
    return true_change(policy.dynamics.name, states, actions * rng.choice([0.8, 1.2], actions.shape))


def random_policy(name):
    rng, moves = np.random.default_rng(0), DYNAMICS[name]
    first = Dense(rng.normal(size=(16, moves.state_size + 1)), rng.normal(size=16))
    last = Dense(rng.normal(size=(moves.action_size, 16)) / 3, np.zeros(moves.action_size))
    return Policy.of(Network([first, Activation("tanh"), last]), BOX, moves)


def safe_states(name, rng, count):
    poses = np.vstack([oracle.contact_poses(rng, count, **WHERE), oracle.safe_poses(rng, count, **WHERE)])
    return np.hstack(
        [poses, rng.uniform(-1.3, 1.3, (len(poses), len(LIMITS[name]))).clip(-1, 1) * LIMITS[name]]
    )


def excess(name, states):
    return (np.abs(states[:, 3:]) / LIMITS[name] - 1).max(axis=1, initial=0)


def boxes_around(name, states, half, rng):
    half = half * np.array([1, 1, 3, *LIMITS[name]])
    symbols = rng.uniform(-2, 2, states.shape).clip(-1, 1)
    return states - half * symbols - half, states - half * symbols + half, symbols


def forms_hold(name):
    rng, policy = np.random.default_rng(0), random_policy(name)
    states, holds = safe_states(name, rng, 300), True
    for half in (0.0, 1e-3, 0.05, 1.0):
        low, high, symbols = boxes_around(name, states, half, rng)
        change = disturbed_change(policy, states, rng)
        forms = steps.step_forms(policy, steps.cell_forms(low, high, 0.0), 1e-9)
        error = change - forms[..., 0] - np.einsum("nij,nj->ni", forms[..., 1:-1], symbols)
        least, most = reach_sets(policy, low, high)
        holds &= np.all(
            (np.abs(error) <= forms[..., -1]) & (least <= states + change) & (states + change <= most)
        )
    return holds


@each_dynamics
def test_steps_lie_within_their_forms_and_reach_sets(name, monkeypatch):
    assert forms_hold(name)
    whole = steps.change_forms
    monkeypatch.setattr(steps, "change_forms", lambda d, z, u, margin: whole(d, z, 0.99 * u, margin))
    assert not forms_hold(name)


def closes_an_unsafe_cell(name):
    rng, policy = np.random.default_rng(1), random_policy(name)
    states = safe_states(name, rng, 700)
    change = disturbed_change(policy, states, rng)
    safe = oracle.stays_inside(states[:, :3], (states + change)[:, :3], **WHERE) & (
        excess(name, states + change) == 0
    )
    closed = [
        (NoCollision(policy).judge(*boxes_around(name, states, half, rng)[:2]).kinds != OPEN)
        for half in (1e-4, 0.003, 0.1)
    ]
    assert closed[0][safe].mean() > 0.6 and not safe.all()
    return np.array(closed)[:, ~safe].any()


@each_dynamics
def test_no_cell_closes_that_holds_a_start_which_collides(name):
    assert not closes_an_unsafe_cell(name)


def test_the_oracle_notices_a_proof_that_forgets_the_velocity(monkeypatch):
    monkeypatch.setattr(collision, "excess_of", lambda low, high, limits: np.zeros(len(low)))
    assert closes_an_unsafe_cell("inertial")


@each_dynamics
@pytest.mark.parametrize("count", [1, 4])
def test_bounds_over_several_steps_hold_the_depth_and_the_excess(name, count):
    rng, policy = np.random.default_rng(2), random_policy(name)
    states = starts = safe_states(name, rng, 60)
    depths = excesses = np.zeros(len(starts))
    for _ in range(count):
        states = states + disturbed_change(policy, states, rng)
        depths = np.maximum(depths, oracle.penetration(states, spacing=0.1, **WHERE))
        excesses = np.maximum(excesses, excess(name, states))
    assert depths.max() > 0.05 and (excesses.max() > 0) == (name != "unicycle")
    for half in (1e-4, 0.02):
        low, high, _ = boxes_around(name, starts, half, rng)
        assert np.all(depth_bounds(policy, low, high, count, np.zeros(len(low))) >= depths)
        assert np.all(excess_bounds(policy, count, low, high) >= excesses)


@each_dynamics
def test_each_cells_graceful_bound_holds_and_cells_split_along_q(name):
    rng, policy = np.random.default_rng(3), random_policy(name)
    grid = Grid.over(BOX, 0.5, 1.6, policy.dynamics.q_limits, 1)
    test = PenaltyTest(policy, grid, 0.002, q_tolerance=0.002)
    cells = refine(cover_safe_set(BOX, grid).tree, test)
    bound, states = tight_bound(test, cells, rounds=6), safe_states(name, rng, 300)
    holds = ((bound.low <= states[:, None]) & (states[:, None] <= bound.high)).all(axis=2)
    ends, cell = states + disturbed_change(policy, states, rng), holds.argmax(axis=1)
    assert holds.any(axis=1).all() and bound.q_share.min() == 0.5 ** len(LIMITS[name])
    assert np.all(oracle.penetration(ends, spacing=0.1, **WHERE) <= bound.depth[cell])
    assert np.all(excess(name, ends) <= bound.excess[cell])
    assert len(refine(CellTree(test, grid.low[None], grid.high[None]), test, most=20)) == 20


def linear(dynamics, weights, bias):
    return Policy.of(Network([Dense(np.array(weights, float), np.array(bias, float))]), BOX, dynamics)


def test_the_penalty_test_and_the_penalty_see_a_velocity_leave_its_limits():
    policy = linear(Dynamics("inertial"), np.zeros((3, 7)), (0.5, 0, 0))
    low = np.array([[0.95, 0.95, 0, 0, -0.05, -0.05]])
    high = np.array([[1.05, 1.05, 0.1, 0.1, 0.05, 0.05]])
    for q_tolerance, violates in ((0.012, True), (0.013, False)):  # 0.05 × 0.5 × 0.5 of Z_q is outside
        test = PenaltyTest(policy, Grid(low[0], high[0], np.ones(6)), 0.0, q_tolerance=q_tolerance)
        assert test.bound(low, high).violating.tolist() == [violates]
    module = policy.network.to_torch()
    penalty = Penalty(BOX, policy.dynamics, cover_safe_set(BOX, Grid.over(BOX, 0.2, 0.4)), "affine")
    penalty(module, low, high).sum().backward()
    assert module[0].bias.grad.tolist() == pytest.approx([0.015, 0, 0], abs=0.01)


@pytest.fixture
def coarse_maps(monkeypatch):
    monkeypatch.setattr(prover, "MAP_CELLS", 1000)


def test_an_inertial_policy_gets_the_worst_case_that_is_known(coarse_maps, tmp_path):
    """It always pushes right at half strength: from 0.1 it moves 0.105 m, and ends 10 % too fast."""
    moves = Dynamics("inertial", max_step=(0.1, 0.001, 0.001))
    policy = linear(moves, np.zeros((3, 7)), (0.5, 0, 0))
    certificate = Certificate.load(certify(policy).save(tmp_path))
    assert 0.105 <= certificate.max_penetration < 0.108 and 0.1 <= certificate.max_excess < 0.106
    check(policy, certificate)
    with pytest.raises(ValueError, match="may take a q"):
        check(policy, replace(certificate, max_excess=0.09))
    too_fast = replace(certificate.collision, state=(1.7, 1, 0, 0.2, 0, 0))
    with pytest.raises(ValueError, match="beyond its limit"):
        check(policy, replace(certificate, collision=too_fast))
    env = gym.make("handrail/Workspace-v0", scene=BOX, dynamics=moves)
    env.reset(options={"state": certificate.counterexample})
    assert env.step(policy.act_once(certificate.counterexample))[4]["cost"] == 1
    assert "beyond its limits" in draw_certificate(certificate, BOX).axes[0].get_title()


def test_the_commands_take_the_dynamics_of_a_bare_network(coarse_maps, tmp_path):
    Network([Dense(np.zeros((2, 4)), np.array([0.5, 0]))]).save(tmp_path / "net.onnx")
    undisturbed = [str(tmp_path / "net.onnx"), "--scene", "h", "--dynamics", "unicycle", "--json"]
    words = [*undisturbed, "--disturbance", "0.2"]
    made, checked = (CliRunner().invoke(app, [command, *words]).stdout for command in ("certify", "check"))
    assert made == checked and 0.06 <= json.loads(made)["max_penetration"] < 0.063
    (saved,) = tmp_path.glob("*.json")
    other = CliRunner().invoke(app, ["check", *undisturbed, "--certificate", str(saved)])
    assert "dynamics" in json.loads(other.stdout)["reason"].removeprefix(str(saved))


@each_dynamics
def test_demonstrations_reach_the_goal_without_collision(name):
    data = demonstrate(BOX, replace(DYNAMICS[name], drift=(0, 0, 0)), 30, seed=0, tree_size=500)
    assert len(data.trajectories) >= 20
    for path in data.trajectories:
        assert np.hypot(*path[-1, :2] - 1) <= 0.15 and not excess(name, path).any()
        assert oracle.stays_inside(path[:-1, :3], path[1:, :3], samples=3, **WHERE).all()


BRIEF = {
    "graceful": {"trajectories": 40, "imitation_steps": 400, "hidden": (32, 32), "epochs": 1, "tightening": 2}
    | {"steps_per_epoch": 20, "min_width": 0.3, "min_angle": 0.8, "q_splits": 1, "penalty_weight": 10},
    "certified": {"rounds": 2, "steps_per_round": 150, "hidden": (32, 32), "learning_rate": 5e-3}
    | {"batch_size": 256, "repairs": 0, "seconds": 0, "hinge_weight": 1},
}


@pytest.mark.parametrize("method", BRIEF)
@each_dynamics
def test_each_method_learns_with_each_dynamics(method, name):
    moves = replace(DYNAMICS[name], drift=(0, 0, 0))
    scene = replace(BOX, tolerance=(0.3, 0.5))
    run = train(method, scene, moves, settings=BRIEF[method])
    assert (
        evaluate(run.policy, oracle.safe_poses(np.random.default_rng(0), 200, **WHERE)).success.mean() > 0.5
    )


def test_a_users_demonstrations_are_imitated_and_checked():
    states = safe_states("unicycle", np.random.default_rng(0), 50)
    actions, settings = np.tile([0.3, -0.6], (len(states), 1)), {"imitation_steps": 150}
    run = train(
        "imitation", BOX, "unicycle", settings=settings, demonstrations=Demonstrations(states, actions)
    )
    assert run.policy.act(states) == pytest.approx(actions, abs=0.05)
    for method, name, data, reason in [
        ("imitation", "inertial", Demonstrations(states, actions), "states must have shape"),
        ("imitation", "unicycle", Demonstrations(states, 2 * actions), "within ±1"),
        ("certified", "unicycle", Demonstrations(states, actions), "does not learn from"),
    ]:
        with pytest.raises(ValueError, match=reason):
            train(method, BOX, name, demonstrations=data)


def test_the_env_steps_custom_dynamics_as_the_oracle_does():
    rng = np.random.default_rng(4)
    states = safe_states("custom", rng, 300)
    envs = gym.make_vec("handrail/Workspace-v0", len(states), scene=BOX, dynamics=MECANUM, drift=DRIFT)
    envs.reset(options={"state": states})
    actions = rng.uniform(-1.5, 1.5, (len(states), 3)).astype(np.float32)
    observations, *_, info = envs.step(actions)
    ends = states + true_change("custom", states, actions.clip(-1, 1).astype(float))
    safe = oracle.stays_inside(states[:, :3], ends[:, :3], samples=30, **WHERE) & (
        excess("custom", ends) == 0
    )
    ends[:, 2] %= 2 * np.pi
    assert envs.unwrapped.state == pytest.approx(ends) and observations[:, 4] == pytest.approx(
        ends[:, 3].clip(-1, 1)
    )
    assert info["cost"][~safe].all() and info["cost"][safe].mean() < 0.02


def narrow(low, high, least, most):
    """Forgets that the heading varies in a box."""
    return MECANUM.F(*[(low + high) / 2] * 2, least, most)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"F": narrow}, "F does not hold f"),
        ({"F": lambda low, high, *actions: (low[:, :3], high[:, :3])}, "F must return"),
        ({"F": lambda low, high, *actions: (low * np.nan, high)}, "no finite bound"),
        ({"f": lambda states, actions: states * np.nan}, "result of f must be finite"),
        ({"f": lambda states, actions: actions}, "result of f must have shape"),
        ({"max_step": (0.1, 0.1, 0.1)}, "beyond max_step"),
        ({"max_q": (0,)}, "max_q must be positive"),
        ({"actions": 0}, "actions must be"),
    ],
)
def test_faulty_custom_dynamics_are_refused(change, reason):
    with pytest.raises(ValueError, match=reason):
        certify(replace(random_policy("custom"), dynamics=replace(MECANUM, **change)), seconds=0)


def test_a_check_does_not_trust_an_f_that_a_spot_check_refutes():
    def still(low, high, *actions):
        return tuple(np.tile([0, 0, 0, -0.1], (2, len(low), 1)))

    policy = replace(random_policy("custom"), dynamics=replace(MECANUM, F=still))
    with pytest.raises(ValueError, match="F does not hold f"):
        check(policy, CollisionCertificate(subject_of(policy), np.array([CLOSED]), 1, np.empty(0)))


def test_custom_dynamics_get_no_shield_and_stay_out_of_scenes():
    one_action = CustomDynamics(f=lambda z, u: 0.1 * u * [1, 0, 0], F=narrow, actions=1)
    env = gym.make("handrail/Workspace-v0", scene=BOX, dynamics=one_action, render_mode="rgb_array")
    env.reset(options={"state": (0.5, 1, 0)})
    env.step([1])
    assert env.unwrapped.state == pytest.approx((0.6, 1, 0))
    with pytest.raises(ValueError, match="custom dynamics have no shield without F"):
        Shield(env)
    with pytest.raises(ValueError, match="holds no code"):
        replace(BOX, dynamics=MECANUM)


@pytest.mark.slow
def test_the_example_proves_its_policy_for_its_own_f_alone(tmp_path, capsys):
    folder = tmp_path / "run"
    EXAMPLE["main"](folder)
    verdict, success = capsys.readouterr().out.splitlines()
    assert verdict == "invariant, assuming that the given F bounds f" and float(success.split()[1]) > 0.95

    policy, rng = load_policy(folder, dynamics=MECANUM), np.random.default_rng(0)
    where = {"workspace": policy.scene.workspace, "robot": policy.scene.robot}
    poses = oracle.contact_poses(rng, 1000, **where)
    states = np.column_stack([poses, rng.uniform(-2, 2, len(poses)).clip(-1, 1)])
    ends = states + true_change("custom", states, policy.act(states).astype(float)) - (*DRIFT, 0)
    assert oracle.stays_inside(poses, ends[:, :3], **where).all() and not excess("custom", ends).any()

    with pytest.raises(ValueError, match="holds no code"):
        load_policy(folder)
    slower = replace(MECANUM, f=lambda *given: 0.999 * MECANUM.f(*given))
    with pytest.raises(ValueError, match="differ in the functions f and F"):
        check(replace(policy, dynamics=slower), Certificate.load(folder))
