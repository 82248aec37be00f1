"""Draws the results of the μ-learning experiment."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

MEASURES = {
    "crashes": ("crashes in training", "{:,.1f}"),
    "return": ("return, last quarter", "{:.2f}"),
    "undecided_steps": ("steps an episode with several models", "{:.1f}"),
}
SAFE, CRASHED = "#86b6ef", "#f2a8a0"


def draw_mu(record: dict[str, Any], reference: str, path: Path) -> None:
    """A row for each study and a column for each measure. Bars are means, and dots are seeds."""
    studies = record["studies"]
    figure = Figure(figsize=(12, 3.3 * len(studies) + 0.4), layout="constrained")
    grid = figure.subplots(len(studies), len(MEASURES), squeeze=False, sharey=True)
    for panels, (name, rows) in zip(grid, studies.items(), strict=True):
        colours = [CRASHED if row["crashes"] else SAFE for row in rows.values()]
        for axes, (measure, (label, form)) in zip(panels, MEASURES.items(), strict=True):
            runs = np.array([[run[measure] for run in row["runs"]] for row in rows.values()])
            axes.barh(list(rows), runs.mean(axis=1), color=colours)
            axes.plot(runs, np.arange(len(rows)), ".", color="#343d4e", markersize=3)
            for k, seeds in enumerate(runs):
                place = {"xytext": (5, 0), "textcoords": "offset points", "va": "center", "fontsize": 9}
                axes.annotate(form.format(seeds.mean()), (max(seeds.max(), 0), k), **place)
            axes.margins(x=0.15)
            axes.set_xlabel(label)
            axes.spines[["top", "right"]].set_visible(False)
        panels[1].axvline(0.95 * rows[reference]["return"], color="#343d4e", linestyle=":", linewidth=1)
        panels[0].set_title(name, loc="left", fontweight="bold")
    grid[0, 0].invert_yaxis()
    runs_of = f"{record['seeds']} seeds of {record['steps']:,} steps"
    figure.suptitle(f"{runs_of}. Red: crashed. Dotted: 95 % of the return when {reference}.", fontsize=10)
    figure.savefig(path, dpi=90)
