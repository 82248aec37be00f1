"""Draws the results of the JSC experiment."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

MEASURES = {
    "crashes": "crashes in training",
    "steps_to_recover": "steps to recover",
    "recovered": "share of lapses recovered from",
}
STYLES = [("#6b7280", "s"), ("#184f95", "o"), ("#f08214", "^"), ("#00a896", "v")]


def draw_jsc(record: dict[str, Any], path: Path) -> None:
    """A column for each study and a row for each measure. Lines are means; bands span the seeds."""
    studies = record["studies"]
    figure = Figure(figsize=(max(3.6 * len(studies), 6), 8), layout="constrained")
    grid = figure.subplots(len(MEASURES), len(studies), squeeze=False, sharex="col")
    for column, (name, study) in zip(grid.T, studies.items(), strict=True):
        variants = dict.fromkeys(row["variant"] for row in study["rows"])
        for axes, measure in zip(column, MEASURES, strict=True):
            for variant, (colour, marker) in zip(variants, STYLES, strict=True):
                rows = [row for row in study["rows"] if row["variant"] == variant]
                runs = np.array([[run[measure] for run in row["runs"]] for row in rows], float)
                means = np.array([row[measure] for row in rows], float)
                axes.plot(study["levels"], means, color=colour, marker=marker, label=variant, clip_on=False)
                spread = np.fmin.reduce(runs, axis=1), np.fmax.reduce(runs, axis=1)
                axes.fill_between(study["levels"], *spread, color=colour, alpha=0.15, linewidth=0)
            axes.set_ylim(bottom=0)
            axes.spines[["top", "right"]].set_visible(False)
        column[0].set_title(f"{name}, {study['steps']:,} steps")
        column[-1].set_xlabel(study["level_name"])
    for axes, label in zip(grid[:, 0], MEASURES.values(), strict=True):
        axes.set_ylabel(label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)
