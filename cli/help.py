"""How `--help` shows a command."""

import re
from typing import Any

from typer.core import TyperCommand


class PlainCommand(TyperCommand):
    """Shows an argument as `POLICY`. Typer would put braces around that, and a Python type after it."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, kind in (("Arguments", "argument"), ("Options", "option")):
            rows = [it.get_help_record(ctx) for it in self.get_params(ctx) if it.param_type_name == kind]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(
                        [(re.sub(" <.*>", "", name), text) for name, text in filter(None, rows)]
                    )
