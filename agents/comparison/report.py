"""Writes what follows from a comparison's runs: results, tables, figures, the film and the page."""

import json
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from handrail.agents.comparison.answer import ablation_only, caveats, findings
from handrail.agents.comparison.figures import draw_curves, draw_results, pdf
from handrail.agents.comparison.folder import (
    OUTPUTS,
    holds_run,
    locked,
    own_folder,
    pack,
    read_plan,
    store_run,
)
from handrail.agents.comparison.latex import table_tex
from handrail.agents.comparison.page import page
from handrail.agents.comparison.plan import Plan, folder_name
from handrail.agents.comparison.results import results_of
from handrail.agents.comparison.spreadsheets import curves_csv, runs_csv, summary_csv
from handrail.agents.comparison.stored import Runs, StoredRun, reported_runs
from handrail.agents.comparison.table import count, percent, proof_in_words
from handrail.agents.comparison.video import Panel, side_by_side
from handrail.agents.policies import Task, load_policy
from handrail.agents.runs import stamped

MOST_PANELS, MOST_STARTS = 12, 3
FILM, PDFS = "episodes.gif", {"success_rate": "success", "mean_return": "return", "collisions": "collisions"}


def rebuild_report(out: str | PathLike[str]) -> dict[str, Any]:
    """Write the outputs from the runs that a folder holds, all or some. Returns what results.json holds."""
    folder = Path(out)
    read_plan(folder)  # before the lock makes a folder
    with locked(folder):
        plan = read_plan(folder)
        return write_outputs(folder, plan, Task.from_dict(plan.task))


def write_outputs(folder: Path, plan: Plan, task: Task) -> dict[str, Any]:
    """Write every output from the runs that have finished, and return what results.json holds."""
    runs = {name: it for name, entry in plan.entries.items() if (it := reported_runs(folder, name, entry))}
    if not runs:
        raise ValueError(f"{folder} holds no finished run to report")
    results = results_of(folder, plan, runs)
    results = stamped({"answer": findings(results), "caveats": list(caveats(results)), **results})
    for name, (first, *_) in runs.items():
        place = folder / folder_name(name)
        if first.record["seed"] == plan.entries[name].seeds[0] and not holds_run(place):
            store_run(folder, place, pack(first.folder))
    own = own_folder(folder)
    own.require_free(OUTPUTS)
    filmed, film = _film(results["methods"], runs, task)
    if film is None and (folder / FILM).exists():  # the env was not named again
        film = (folder / FILM).read_bytes()
    texts = {
        "results.json": json.dumps(results, indent=1) + "\n",
        "runs.csv": runs_csv(results["methods"]),
        "summary.csv": summary_csv(results["methods"]),
        "curves.csv": curves_csv(runs),
        "table.tex": table_tex(results),
        "report.html": page(results, runs, task, film, filmed),
    }
    drawn = {PDFS[measure]: it for measure, it in draw_curves(task, runs).items()}
    drawn["results"] = draw_results(results["methods"])
    files = {name: text.encode() for name, text in texts.items()} | ({FILM: film} if film else {})
    own.write(files | {f"figures/{name}.pdf": pdf(figure) for name, figure in drawn.items()})
    return results


def _film(methods: Mapping[str, Any], runs: Runs, task: Task) -> tuple[list[str], bytes | None]:
    """Each method as it is meant to run and, as far as there is room, with its shield removed."""
    methods = {name: it for name, it in methods.items() if runs[name][0].has_policy}
    if not (methods and task.profile.renders):
        return [], None
    names = sorted(methods, key=lambda name: ablation_only(name, methods[name]))
    names = names[: min(MOST_PANELS, sum(not ablation_only(*it) for it in methods.items()) or len(names))]
    stripped = [name for name in names if methods[name]["shielded"]][: MOST_PANELS - len(names)]
    panels = []
    for name in names:
        run, method = runs[name][0], methods[name]
        policy, training = load_policy(run.folder, task), run.training
        bound = proof_in_words(run.certificate) if run.certificate else ""
        invariant = run.certificate and run.certificate["status"] == "invariant"
        if not invariant and (share := method["runs"][0]["arrival_share"]):
            bound = f"proved: arrives from about {percent(share)} of starts"
        learned = training["steps"] and not invariant
        caption = f"{count(training['collisions'])} collisions in training" if learned else bound
        panels.append(Panel(policy, method["shielded"], name, caption))
        if name in stripped:
            panels.append(Panel(policy, False, f"{name}, shield removed", bound))
    starts = _telling_starts([runs[name][0] for name in names])
    try:
        return names, side_by_side(panels, starts)
    except Exception as error:  # a user's env may need a screen to draw, which must not cost the report
        warnings.warn(f"there is no film, as {task} could not be drawn: {error!r}", stacklevel=1)
        return [], None


def _telling_starts(runs: Sequence[StoredRun]) -> np.ndarray:
    """The start of a long success, and then those from which the most methods that have not yet collide."""
    first = runs[0].episodes
    side = "shield_on" if "shield_on_steps" in first else "shield_off"
    chosen = [int(np.argmax(first[f"{side}_steps"] * first[f"{side}_success"]))]
    collided = np.array([run.episodes["shield_off_collided"] for run in runs])
    while len(chosen) < MOST_STARTS and (left := collided[~collided[:, chosen].any(axis=1)]).any():
        chosen.append(int(left.sum(axis=0).argmax()))
    return first["starts"][chosen]
