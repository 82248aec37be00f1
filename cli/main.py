"""The `handrail` command. Each subcommand imports what it needs when it runs, to keep `--help` quick."""

import io
import sys
import warnings
from typing import Annotated

import typer

from handrail.cli.commands import certificates, compare, experiment, export, logic, play, scene, training
from handrail.cli.exits import SUMMARY, exit_code_of
from handrail.cli.help import PlainCommand
from handrail.cli.notices import report_compiling

# Plain help, as the boxed kind shows each flag as if it took a value.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command(cls=PlainCommand)(compare.demo)
app.command(cls=PlainCommand)(compare.compare)
app.command(cls=PlainCommand)(training.train)
app.command(cls=PlainCommand)(certificates.certify)
app.command(cls=PlainCommand)(certificates.check)
app.command(cls=PlainCommand)(logic.prove)
app.command(cls=PlainCommand)(logic.monitor)
app.command(cls=PlainCommand)(export.export)
app.command(cls=PlainCommand)(play.play)
app.command(cls=PlainCommand)(scene.scene)
app.add_typer(experiment.app, name="experiment")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"handrail {version('handrail')}")
        raise typer.Exit


@app.callback(epilog=SUMMARY)
def about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Safe reinforcement learning whose safety can be checked.

    Example: handrail demo --out runs/demo
    """


def main() -> None:
    """Run the command line, as docs/commands.md describes it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every encoding has θ or ≤
    report_compiling()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.exit(exit_code_of(app))
