"""`handrail scene`."""

import json
import os
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer


def scene(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A scene file, a Dynobench problem, a ROS map, a Gazebo world or a shipped scene's name.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The picture. By default NAME-scene.png, here.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a scene file: one to edit for a map or a world, else the polygons."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Check a scene and draw it. The shipped ones are h, two-obstacles, narrow-passage and cluttered-room.

    Example: handrail scene two-obstacles --save lab.yaml
    """
    from handrail.agents.policies.folders import is_chart
    from handrail.cli.terminal import spinner
    from handrail.envs.planning.survey import survey
    from handrail.envs.rendering.plotting import draw_scene
    from handrail.envs.runtime.files import atomic
    from handrail.envs.scenes.scene import Scene
    from handrail.envs.scenes.scene_file import locate_scene, starter_for
    from handrail.envs.scenes.units import UnitsWarning

    path = locate_scene(file)
    for target in filter(None, (out, save)):
        if target.resolve() == path.resolve():
            raise ValueError(f"{target} is the file being read; choose another name")
        if target.is_symlink() or (out and save and out.resolve() == save.resolve()):
            raise ValueError(f"{target} is a link, or is given twice; choose another name")
        if target.exists() and not overwrite:
            raise ValueError(f"{target} exists; pass --overwrite to replace it")
    folder = save.parent if save else Path()
    with spinner(f"surveying {path.name}"), warnings.catch_warnings(action="ignore", category=UnitsWarning):
        starter = starter_for(path, folder)
        place = Scene.from_dict(starter, folder) if starter else Scene.load(path)
        facts = survey(place)

    picture = out or Path(f"{path.stem}-scene.png")
    drawn = bool(out) or not os.path.lexists(picture) or (overwrite and is_chart(picture))
    if drawn:
        with atomic(picture) as scratch:
            draw_scene(place, path.name).savefig(
                scratch, format=picture.suffix[1:] or "png", bbox_inches="tight"
            )
    if save:
        from handrail.envs.scenes.documents import write_document

        write_document(save, starter or place.to_dict(), overwrite)
    if as_json:
        print(json.dumps({**facts._asdict(), "picture": str(picture) if drawn else None}))
        return
    _describe(path.name, place, facts)
    if starter:
        advice = f"edit them in {save}" if save else "--save FILE writes a scene file to edit"
        kind = "ROS map" if "ros_map" in starter["workspace"] else "Gazebo world"
        print(f"a {kind} has no robot and no goal, so these are examples: {advice}")
    print(
        f"drew {picture}"
        if drawn
        else f"{picture} exists and was kept; --overwrite draws over our own picture, and --out elsewhere"
    )
    if save:
        print(f"saved {save}")


def _describe(name: str, place: Any, facts: Any) -> None:
    from shapely import Point

    print(f"{name}: {facts.area:.4g} m² free, {facts.obstacles:,} islands, {facts.walls:,} walls")
    print(f"robot: {place.dynamics.name}, radius {facts.radius:.3g} m, steps of {place.dynamics.limits}")
    if place.goal:
        goal = f"{place.goal[:2]} at any heading" if place.any_heading else place.goal
        print(f"goal: {goal}; start: {place.start or 'random'}; time limit: {facts.episode_steps:,} steps")
    else:
        print(f"goal: none, so only handrail/Navigation-v0 runs here; start: {place.start or 'random'}")
    for hint in facts.unit_hints:
        print(f"warning: {hint}")
    if not place.robot.convex_hull.intersects(Point(0, 0)):
        print(
            "warning: the robot turns about (0, 0), which lies outside it; give its outline in its own frame"
        )
    if not facts.safe:
        print("warning: the robot fits almost nowhere, so episodes need a start")
    elif facts.reachable is None:
        print(f"the robot fits at {facts.safe:.1%} of poses")
    else:
        print(
            f"the robot fits at {facts.safe:.1%} of poses, and {facts.reachable:.1%} of those reach the goal"
        )
    if facts.start_reachable is False:
        print(f"warning: a grid of {facts.spacing:.2g} m found no way from the start to the goal")
