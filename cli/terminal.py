"""Progress bars and tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Callable[[float], None]]]:
    """Yield a function that opens a named bar on standard error. Off a terminal, each name is also a line."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as bars:

        def stage(name: str) -> Callable[[float], None]:
            if not console.is_terminal:
                console.print(Text(f"{name} ..."))
            task = bars.add_task(name, total=1)
            return lambda done: bars.update(task, completed=done)

        yield stage


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Headers wrap at every word, and no cell is ever cut short."""
    table, rows = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), list(rows)
    widths = [max(map(len, [*column.split(), *(row[i] for row in rows)])) for i, column in enumerate(columns)]
    for i, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if i else "left", width=widths[i])
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=sum(widths) + 3 * len(widths)).print(table)
