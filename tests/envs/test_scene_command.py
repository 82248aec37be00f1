import json

import numpy as np
import pytest
from PIL import Image
from shapely import box
from typer.testing import CliRunner

from handrail.cli.main import app
from handrail.envs import Scene, free_space


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["scene", *words], catch_exceptions=False).output


def test_a_shipped_scene_is_measured_and_drawn(run, tmp_path):
    facts = json.loads(run("h", "--json"))
    assert (facts["area"], facts["walls"], facts["reachable"]) == (14, 12, 1)
    pixels = np.asarray(Image.open(facts["picture"]).convert("RGB"))
    assert (pixels == (0x0C, 0x8C, 0x48)).all(axis=2).sum() > 300  # the goal's outline

    (tmp_path / "h-scene.png").write_text("mine")
    assert "was kept" in run("h")
    with pytest.raises(ValueError, match="--overwrite"):
        run("h", "--out", "h-scene.png")
    assert (tmp_path / "h-scene.png").read_text() == "mine"


def test_a_start_with_no_way_to_the_goal_gets_a_warning(run):
    rooms = free_space(box(0, 0, 4, 2), [box(1.9, 0, 2.1, 1.8)])
    Scene(rooms, box(-0.4, -0.3, 0.4, 0.3), (3, 1, 0), start=(1, 1, 0)).save("rooms.yaml")
    assert "no way from the start to the goal" in run("rooms.yaml")


def test_a_bare_ros_map_gives_a_scene_file_to_start_from(run, tmp_path):
    Image.fromarray(np.pad(np.full((10, 20), 254, np.uint8), 2)).save("map.png")
    about = "image: map.png\nresolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\n"
    (tmp_path / "map.yaml").write_text(about + "occupied_thresh: 0.65\nfree_thresh: 0.196\n")
    assert "no robot and no goal" in run("map.yaml", "--save", "scenes/lab.yaml")
    assert Scene.load("scenes/lab.yaml").workspace.bounds == pytest.approx((0.1, 0.1, 1.1, 0.6))
    with pytest.raises(ValueError, match="the file being read"):
        run("map.yaml", "--save", "map.yaml", "--overwrite")
