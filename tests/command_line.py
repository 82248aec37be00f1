"""Runs a command in this process."""

from typer.testing import CliRunner

from handrail.cli.main import app


def invoke(*arguments):
    """What a command that must succeed prints. A mistake comes out as its `ValueError`."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
