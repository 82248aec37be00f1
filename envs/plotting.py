"""Draws a scene on matplotlib axes, as the base of a figure."""

import numpy as np
import shapely
from matplotlib.axes import Axes
from shapely.plotting import patch_from_polygon

from handrail.envs.scene import Scene

WALL = "#343d4e"


def plot_scene(axes: Axes, scene: Scene, goal: bool = True) -> None:
    """The walls, on top of whatever else is drawn, and the robot's outline at the goal."""
    workspace = shapely.orient_polygons(scene.workspace)
    axes.set_facecolor("#e4e6ea")
    axes.add_patch(patch_from_polygon(workspace, facecolor="white", edgecolor="none", zorder=0))
    axes.add_patch(patch_from_polygon(workspace, facecolor="none", edgecolor=WALL, linewidth=1.4, zorder=5))
    if goal:
        axes.add_patch(
            patch_from_polygon(scene.footprint(scene.goal), fill=False, edgecolor="#0c8c48", zorder=5)
        )
    low, high = np.reshape(scene.bounds, (2, 2))
    margin = 0.03 * max(high - low)
    axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
