"""The main job at a size that takes a few minutes: train, evaluate, prove and report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from handrail.agents.comparison.report import write_comparison
from handrail.agents.comparison.results import measure
from handrail.agents.evaluation import held_out_starts
from handrail.agents.methods import train
from handrail.agents.runs import read_run
from handrail.agents.training.imitation import Progress
from handrail.envs import h_scene

SETTINGS: dict[str, dict[str, Any]] = {
    "ppo-shield": {},
    "ppo-penalty": {},
    "imitation": {"trajectories": 300},
    "graceful": {"trajectories": 300, "epochs": 20},
}
EPISODES, PROOF_SECONDS = 1000, 8.0


def run_demo(folder: Path, seed: int, stage: Callable[[str], Progress]) -> dict[str, Any]:
    """Fill `folder`, and return what results.json holds. `stage` opens a named progress bar."""
    starts, runs, results = held_out_starts(h_scene(), EPISODES), [], []
    for method, settings in SETTINGS.items():
        runs.append(train(method, seed=seed, settings=settings, progress=stage(f"train {method}")))
    progress = stage("recheck h-certified")
    runs.append(read_run("h-certified"))
    progress(1)
    progress = stage("evaluate and prove")
    for run in runs:
        results.append(measure(run, starts, PROOF_SECONDS))
        progress(len(results) / len(runs))
    progress = stage("report and video")
    record = write_comparison(folder, results)
    progress(1)
    return record
