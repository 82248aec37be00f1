"""Figure 2 of Failing with Grace, with the proved depth of violation beneath it."""

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from handrail.agents.reach.violations import ViolationBound
from handrail.envs import Scene
from handrail.envs.plotting import plot_scene

CELL, CELL_EDGE, REACH = "#cfe1f7", "#2a6fc0", "#e23e3e"


def draw_reach_sets(scene: Scene, before: ViolationBound, after: ViolationBound) -> Figure:
    """Cells and their reach sets in the xy-plane. Red shows where a step may leave the cells."""
    figure = Figure(figsize=(10.5, 8.4), dpi=110, layout="constrained")
    tops, bottoms = figure.subplots(2, 2, sharex=True, sharey=True)
    scale = Normalize(0, 1000 * max(before.depth.max(), after.depth.max(), 1e-3))
    for top, bottom, bound, when in zip(tops, bottoms, (before, after), ("Before", "After"), strict=True):
        top.add_collection(
            PolyCollection(list(_outlines(bound.reach_low, bound.reach_high)), color=REACH, linewidth=0)
        )
        cells = np.unique(_outlines(bound.low, bound.high), axis=0)
        cells = cells[np.argsort(-(cells[:, 2] - cells[:, 0]).prod(axis=1))]
        top.add_collection(PolyCollection(list(cells), facecolor=CELL, edgecolor=CELL_EDGE, linewidth=0.25))
        top.set_title(f"{when} retraining: {len(bound.depth):,} cells")

        order = np.argsort(bound.depth)[np.count_nonzero(bound.depth == 0) :]
        outlines = list(_outlines(bound.low[order], bound.high[order]))
        depths = PolyCollection(
            outlines, array=1000 * bound.depth[order], cmap="YlOrRd", norm=scale, linewidth=0
        )
        bottom.add_collection(depths)
        bottom.set_title(f"Proved depth from safe poses: at most {np.ceil(1e4 * bound.depth.max()) / 10} mm")
    for axes in (*tops, *bottoms):
        plot_scene(axes, scene)
        axes.label_outer()
    keys = [Patch(facecolor=CELL, edgecolor=CELL_EDGE, label="cells"), Patch(color=REACH, label="reach sets")]
    tops[1].legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.colorbar(depths, cax=bottoms[1].inset_axes((1.04, 0, 0.04, 1)), label="mm, at the worst heading")
    return figure


def _outlines(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sides = np.stack([low[:, :2], high[:, :2]], axis=1)
    return np.stack([sides[:, [0, 1, 1, 0], 0], sides[:, [0, 0, 1, 1], 1]], axis=-1)
