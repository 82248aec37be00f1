"""Progress bars and tables."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table
from rich.text import Text

from handrail.cli.notices import QUIET_SECONDS


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Callable[[float], None]]]:
    """Yield a function that opens a named bar on standard error. Off a terminal, lines take its place."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield partial(_progress_lines, console)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as bars:

        def stage(name: str) -> Callable[[float], None]:
            task = bars.add_task(name, total=1)
            return lambda done: bars.update(task, completed=done)

        yield stage


def _progress_lines(console: Console, name: str) -> Callable[[float], None]:
    console.out(f"{name} ...", highlight=False)
    last = time.monotonic()

    def advance(done: float) -> None:
        nonlocal last
        if time.monotonic() - last > QUIET_SECONDS:
            last = time.monotonic()
            console.out(f"{name}: {done:.0%}", highlight=False)

    return advance


@contextmanager
def spinner(name: str) -> Iterator[None]:
    """On a terminal, show the name and the time so far of work that cannot tell how much is left."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    line = Progress(*columns, console=console, transient=True)
    line.add_task(name, total=None)
    with line if console.is_terminal else nullcontext():
        yield


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Headers wrap at every word, and no cell is ever cut short."""
    table, rows = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), list(rows)
    widths = [max(map(len, [*column.split(), *(row[i] for row in rows)])) for i, column in enumerate(columns)]
    for i, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if i else "left", width=widths[i])
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=sum(widths) + 3 * len(widths)).print(table)
