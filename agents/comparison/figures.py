"""The report's figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from handrail.agents.evaluation import Episodes
from handrail.agents.runs import Run
from handrail.envs import Scene
from handrail.envs.plotting import plot_scene

REACHED, COLLIDED, TIMED_OUT = "#2a6fc0", "#e23e3e", "#c98500"


def draw_learning(runs: Sequence[Run], measure: str) -> Figure:
    """`collisions` or `success_rate` against env steps, for the runs that took any."""
    figure = Figure(figsize=(5.2, 3.4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for run in runs:
        if curve := run.training.get("curve"):
            axes.plot(
                [point["steps"] for point in curve],
                [point[measure] for point in curve],
                label=run.method,
                lw=2,
            )
    axes.set(
        xlabel="env steps", title="Collisions so far" if measure == "collisions" else "Success while learning"
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter("{x:,.0f}" if measure == "collisions" else PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e6ea")
    axes.legend(frameon=False)
    return figure


def draw_paths(scene: Scene, episodes: Episodes, title: str) -> Figure:
    figure = Figure(figsize=(4, 3.6), dpi=130, layout="constrained")
    plot_paths(figure.subplots(), scene, episodes, title)
    return figure


def plot_paths(axes: Axes, scene: Scene, episodes: Episodes, title: str, most: int = 80) -> None:
    """The first paths, and the end of every episode that failed."""
    plot_scene(axes, scene)
    colours = np.where(episodes.success, REACHED, np.where(episodes.collided, COLLIDED, TIMED_OUT))
    paths = episodes.states[:, :most, :2].swapaxes(0, 1)
    axes.add_collection(LineCollection(list(paths), colors=list(colours[:most]), linewidths=0.7, alpha=0.6))
    failed = ~episodes.success
    x, y = episodes.states[-1, failed, :2].T
    axes.scatter(x, y, c=list(colours[failed]), marker="x", s=14, linewidths=1, zorder=6)
    axes.set_title(title, parse_math=False)
