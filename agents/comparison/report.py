"""Writes a comparison's folder: results.json, report.html, episodes.gif and a run folder for each method."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from handrail.agents.comparison.figures import draw_learning, draw_paths
from handrail.agents.comparison.results import Result
from handrail.agents.comparison.table import COLUMNS, proved_bound, table_rows
from handrail.agents.comparison.video import Panel, side_by_side
from handrail.agents.playback import write_video
from handrail.agents.runs import stamped, write_record


def write_comparison(folder: Path, results: Sequence[Result]) -> dict[str, Any]:
    """Returns what results.json holds."""
    for result in results:
        result.write(folder / result.run.method)
    methods = {result.run.method: result.record() for result in results}
    record = {"episodes": len(results[0].bare.success), "methods": methods}
    write_record(folder / "results.json", record)
    write_video(folder / "episodes.gif", side_by_side(_panels(results), _telling_starts(results)))
    (folder / "report.html").write_text(_page(folder, results, stamped(record)), encoding="utf-8")
    return record


def _panels(results: Sequence[Result]) -> list[Panel]:
    panels = []
    for result in results:
        run, bound = (
            result.run,
            f"proved: {proved_bound(result.certificate.summary())}".replace("≤", "at most"),
        )
        trained = f"{run.training['collisions']:,} collisions in training" if run.training["steps"] else bound
        panels.append(Panel(run.policy, result.needs_shield, run.method, trained))
        if result.needs_shield:
            panels.append(Panel(run.policy, False, f"{run.method}, shield removed", bound))
    return panels


def _telling_starts(results: Sequence[Result]) -> np.ndarray:
    """The start of the longest path, and for each method the first start from which it collides."""
    chosen = [int(np.argmax(results[0].deployed.path_length * results[0].deployed.success))]
    for result in results:
        if not result.bare.collided[chosen].any():
            chosen += np.flatnonzero(result.bare.collided)[:1].tolist()
    return results[0].bare.states[0, chosen]


def _page(folder: Path, results: Sequence[Result], record: dict[str, Any]) -> str:
    runs, reach_sets = [result.run for result in results], folder / "graceful" / "reach-sets.png"
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return pages.from_string(template).render(
        **record,
        columns=COLUMNS,
        rows=table_rows(record["methods"]),
        proved_bound=proved_bound,
        video=_data_uri(folder.joinpath("episodes.gif").read_bytes(), "gif"),
        learning=[_embedded(draw_learning(runs, measure)) for measure in ("collisions", "success_rate")],
        paths={
            r.run.method: _embedded(draw_paths(r.run.policy.scene, r.bare, r.run.method)) for r in results
        },
        reach_sets=_data_uri(reach_sets.read_bytes(), "png") if reach_sets.exists() else None,
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return _data_uri(picture.getvalue(), "png")


def _data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
