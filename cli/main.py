"""The `handrail` command. Each subcommand imports what it needs when it runs, to keep `--help` quick."""

import sys

import typer

from handrail.cli import certificates, experiment, logic, play, scene, training

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(training.demo)
app.command()(training.train)
app.command()(certificates.certify)
app.command()(certificates.check)
app.command()(logic.prove)
app.command()(logic.monitor)
app.command()(play.play)
app.command()(scene.scene)
app.add_typer(experiment.app, name="experiment")


@app.callback()
def about() -> None:
    """Safe reinforcement learning whose safety can be checked."""


def main() -> None:
    """Run the command line. A user's mistake gives one line and exit code 2."""
    try:
        app()
    except (ValueError, OSError) as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        sys.exit(2)
