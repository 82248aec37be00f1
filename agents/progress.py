"""The callback through which trainers and experiments report their progress."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Told the share of the work that is done."""


def no_progress(done: float) -> None:
    """Ignore a report of progress."""
