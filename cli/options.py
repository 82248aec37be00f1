"""The options that several commands share, and how they are read."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from handrail.agents.policies import Task

Out = Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the run that the folder holds.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Seeds all randomness.")]
SceneFile = Annotated[
    Path | None,
    typer.Option(
        metavar="SCENE",
        help="A scene's name or file, with any dynamics that it states. "
        "Default: a policy's, or the H-shaped room.",
    ),
]
DynamicsName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="holonomic, unicycle or inertial. Default: the scene's, or else a policy's."
    ),
]
Disturbance = Annotated[
    float | None,
    typer.Option(
        metavar="BOUND", help="Each action of a robot is scaled by up to 1 ± this. For the car, m/s²."
    ),
]
EnvName = Annotated[
    str,
    typer.Option(
        metavar="ID",
        help="workspace, navigation, car, intersection, or any env that reports a cost: ID or MODULE:ID.",
    ),
]
EnvBinding = Annotated[
    Path | None,
    typer.Option("--binding", metavar="FILE", help="The binding file that gives your env a shield."),
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--env-option", metavar="NAME=VALUE", help="An option of the env, such as discrete=true."),
]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change a setting, such as steps=4096. The value is YAML."
    ),
]


def task_from(
    env: str,
    scene: Path | None,
    dynamics: str | None,
    disturbance: float | None,
    options: list[str] | None,
    binding: Path | None = None,
) -> "Task":
    """The task that --env, --scene, --dynamics, --disturbance, --env-option and --binding describe."""
    from handrail.agents.policies import Task

    allow_local_modules(env)
    return Task(env, scene, dynamics, env_keywords(disturbance, options), binding)


def allow_local_modules(text: str) -> None:
    """A MODULE:NAME that the user types may be in the working folder, as for `python -m`."""
    if re.search(r":[^\d]", text) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def env_keywords(disturbance: float | None, options: list[str] | None) -> dict[str, Any]:
    """The env's keyword arguments, from --disturbance and --env-option."""
    return parse_changes(options, "--env-option") | (
        {} if disturbance is None else {"disturbance": disturbance}
    )


def parse_changes(changes: list[str] | None, flag: str = "--set") -> dict[str, Any]:
    """The NAME=VALUE pairs given to `flag`, as a dict."""
    return dict(_setting(change, flag) for change in changes or [])


def _setting(change: str, flag: str) -> tuple[str, Any]:
    import yaml

    name, equals, value = change.partition("=")
    try:
        if equals:
            return name.strip().replace("-", "_"), yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise ValueError(f"{flag} takes NAME=VALUE with a YAML value, not {change!r}")
