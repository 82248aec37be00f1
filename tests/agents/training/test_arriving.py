import json

import numpy as np
import oracle
import pytest
import shapely
from arrival_oracle import arrivals
from command_line import invoke

from handrail.agents import load_policy, train
from handrail.agents.certificates import Certificate
from handrail.envs import Scene

ROOM = Scene(shapely.box(0, 0, 2, 2), shapely.box(-0.2, -0.1, 0.2, 0.1), (1.4, 1.2), dynamics="inertial")


@pytest.mark.slow
def test_a_short_run_gives_a_policy_with_inertia_that_is_proved_to_arrive(tmp_path):
    ROOM.save(tmp_path / "room.json")
    settings = [word for it in ("updates=200", "hidden=[8]", "work=60000") for word in ("--set", it)]
    said = invoke(
        "train",
        "certified",
        "--arrival",
        "--scene",
        tmp_path / "room.json",
        "--out",
        tmp_path / "run",
        *settings,
    )
    assert "arrives: proved from" in said
    assert json.loads(invoke("check", tmp_path / "run", "--json"))["arrival_share"] > 0.5

    certificate = Certificate.load(tmp_path / "run")
    starts = oracle.safe_poses(np.random.default_rng(0), 200, ROOM.workspace, ROOM.robot)
    starts = starts[certificate.covers(starts)]
    assert arrivals(load_policy(tmp_path / "run"), starts, 300).max() <= certificate.arrival_steps


@pytest.mark.parametrize("change", [{"hidden": []}, {"discount": 2}, {"pose_error": (-1, 0)}, {"horizon": 0}])
def test_bad_settings_are_refused_before_training(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        train("certified-arrival", ROOM, settings=change)
