"""`handrail export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class FloatType(StrEnum):
    float32 = "float32"
    float64 = "float64"


def export(
    binding: Annotated[Path, typer.Option(metavar="FILE", help="A binding file, which names a model.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The folder for monitor.c and monitor.h.")],
    policy: Annotated[
        Path | None,
        typer.Argument(metavar="POLICY", help="A run folder, an ONNX file or a Stable-Baselines3 zip."),
    ] = None,
    precision: Annotated[
        FloatType | None,
        typer.Option(
            metavar="float32|float64",
            help="The type of the env's observations and actions. Default: the stricter for each.",
        ),
    ] = None,
    normalize: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The VecNormalize file of a zip.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a proved model's controller monitor, and a policy if given, as C99.

    Example: handrail export --binding acc.yaml --out firmware
    """
    from handrail.agents.export import export as write_c
    from handrail.cli.terminal import spinner

    named: Any = precision and precision.value
    with spinner("proving the model, and deriving its monitor"):
        paths = write_c(binding, out, policy, precision=named, normalize=normalize, overwrite=overwrite)
    typer.echo("\n".join(f"wrote {out / path.name}" for path in paths))
