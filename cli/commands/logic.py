"""`handrail prove` and `handrail monitor`."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from handrail.shield.logic import Model

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A KeYmaera X model file, or a shipped model's name, such as car."),
]
EntryName = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only the entries whose name contains this.")
]
AsJsonLines = Annotated[bool, typer.Option("--json", help="One line of JSON for each entry.")]
_COLOURS = {"proved": "green", "vacuous": "red", "refuted": "red", "unknown": "yellow"}


def prove(
    file: File,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Seconds for each entry.")] = 10,
    entry: EntryName = None,
    as_json: AsJsonLines = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 unless every entry is proved.")] = False,
) -> None:
    """Prove each entry of a model file, or show a run that refutes it.

    Example: handrail prove car --check
    """
    from handrail.cli.terminal import spinner
    from handrail.shield import logic

    statuses: list[str] = []
    for model in _entries(file, entry):
        with spinner(f"proving {model.name}"):
            verdict = logic.prove(model, timeout)
        statuses.append(verdict.status)
        if as_json:
            result = {"name": model.name, "status": verdict.status, "reason": verdict.reason}
            typer.echo(json.dumps({**result, "seconds": round(verdict.seconds, 3)}))
            continue
        status = typer.style(f"{verdict.status:8}", fg=_COLOURS[verdict.status])
        typer.echo(f"{status} {model.name}  ({verdict.seconds:.2f} s)")
        if verdict.status != "proved":
            typer.echo(textwrap.indent(verdict.reason, "  "))
        elif verdict.invariant is not None and "@invariant" not in str(model.formula):
            typer.echo(f"  with the invariant {verdict.invariant}")
    if len(statuses) > 1 and not as_json:
        typer.echo(
            ", ".join(f"{statuses.count(status)} {status}" for status in _COLOURS if status in statuses)
        )
    if check and set(statuses) != {"proved"}:
        raise typer.Exit(1)


def monitor(
    file: File,
    entry: EntryName = None,
    hide: Annotated[
        str, typer.Option(metavar="LIST", help="Variables not seen after a step, such as d,t.")
    ] = "",
    full: Annotated[bool, typer.Option("--full", help="Print long monitors as they are compiled.")] = False,
) -> None:
    """Print each entry's controller, model and quantitative monitors.

    Example: handrail monitor contact --hide t
    """
    from handrail.cli.terminal import spinner
    from handrail.shield.logic.listing import monitors_text

    models, failures = _entries(file, entry), []
    for model in models:
        try:
            with spinner(f"deriving the monitors of {model.name}"):
                text = monitors_text(model, hide.replace(",", " ").split(), full)
            typer.echo(text)
        except ValueError as mistake:
            failures.append(mistake)
            if len(models) > 1:
                typer.echo(f"{mistake}\n", err=True)
    if len(failures) == len(models):
        raise failures[0] if len(models) == 1 else ValueError(f"{file}: no entry has monitors")


def _entries(file: Path, wanted: str | None) -> "list[Model]":
    from handrail.shield.logic import load_models

    models = [model for model in load_models(_locate(file)) if wanted is None or wanted in model.name]
    if not models:
        raise ValueError(f"{file}: no entry has `{wanted}` in its name")
    return models


def _locate(file: Path) -> Path:
    """The file, or else the shipped model of that name."""
    from handrail.shield.shipped import MODELS

    shipped = {path.stem: path for path in sorted(MODELS.glob("*.kyx"))}
    if not file.exists() and str(file) not in shipped:
        raise ValueError(f"{file}: no such file; the shipped models are {', '.join(shipped)}")
    return file if file.exists() else shipped[str(file)]
