import numpy as np
import oracle
import pytest
import shapely
import torch
from driving import SCENES

from handrail.agents import Region, evaluate
from handrail.agents.evaluation import held_out_starts
from handrail.agents.networks.torch_modules import ACTIVATION_MODULES
from handrail.agents.reach.grid import Grid
from handrail.agents.training.demonstrations import demonstrate
from handrail.agents.training.graceful import GraceSettings, train_gracefully
from handrail.agents.training.penalty import SafeCells, propagate_intervals
from handrail.agents.training.refinement import cover_safe_set
from handrail.envs import Dynamics

H = SCENES["H"]
SMALL = {"trajectories": 200, "imitation_steps": 2000, "epochs": 6, "tightening": 16}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_demonstrations_reach_the_goal_without_collision(scene):
    data = demonstrate(scene, Dynamics(), 40, seed=0, tree_size=2000)
    assert len(data.trajectories) == 40
    for path in data.trajectories:
        assert path[-1] == pytest.approx(scene.goal)
        assert oracle.stays_inside(path[:-1], path[1:], workspace=scene.workspace, robot=scene.robot).all()
    offsets = data.states - scene.goal
    distance = np.linalg.norm([*offsets.T[:2], np.angle(np.exp(1j * offsets[:, 2]))], axis=0)
    assert np.linalg.norm(data.actions, axis=1) == pytest.approx(distance / (1 + distance))


@pytest.mark.parametrize("activation", ACTIVATION_MODULES.values())
def test_interval_propagation_holds_the_outputs(activation):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 9), activation(), torch.nn.Linear(9, 3), activation())
    low = torch.randn(200, 4)
    least, most = propagate_intervals(module, low, low + 0.3)
    outputs = module(low + 0.3 * torch.rand(50, 200, 4).round())
    assert ((least - 1e-6 <= outputs) & (outputs <= most + 1e-6)).all()


def test_safe_volume_is_the_sum_of_overlaps_and_wraps():
    cover, rng = cover_safe_set(H, Grid.over(H, 0.16, 0.2)), np.random.default_rng(0)
    first, last = map(cover.grid.indices, (cover.safe.low, cover.safe.high))
    low = rng.uniform((-2, -2, -6), 32, (200, 3))
    high = low + rng.uniform(0, 8, low.shape)
    expected = sum(
        (np.minimum(high[:, None], last + turn) - np.maximum(low[:, None], first + turn))
        .clip(0)
        .prod(axis=2)
        .sum(axis=1)
        for turn in np.array([(0, 0, -32), (0, 0, 0), (0, 0, 32)])
    )
    assert (expected > 1).sum() > 30
    assert SafeCells(cover, np.ones(3)).shared_volume(
        torch.tensor(low), torch.tensor(high)
    ).numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_retraining_cuts_violations_and_keeps_the_goal():
    run = train_gracefully(H, Dynamics(), GraceSettings(**SMALL), seed=0)
    assert run.history[-1]["violating_volume"] < 0.6 * run.history[0]["violating_volume"]
    assert run.after.depth.max() < 0.7 * run.before.depth.max()
    assert evaluate(run.policy, held_out_starts(H, 300)).success.mean() >= 0.9


@pytest.mark.slow
def test_a_regions_weight_moves_violations_out_of_it():
    def areas_left_and_right(side):
        settings = GraceSettings(
            **SMALL | {"tightening": 0}, penalty_weight=50, regions=(Region(side, weight=100),)
        )
        bound = train_gracefully(H, Dynamics(), settings, seed=0).after
        areas = bound.area * bound.violating
        return areas[bound.high[:, 0] < 2].sum(), areas[bound.low[:, 0] > 3].sum()

    favouring_left, favouring_right = (areas_left_and_right(shapely.box(x, 0, x + 2, 4)) for x in (0, 3))
    assert favouring_left[0] < 0.7 * favouring_right[0]
    assert favouring_right[1] < 0.7 * favouring_left[1]
