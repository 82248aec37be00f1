"""Runs a compiled function over the rows of arrays, on several cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from handrail.envs.batches import thread_count

ROWS_AT_ONCE = 1024


def checked_threads(threads: int | None) -> int:
    """`threads`, or by default as many as a large batch of envs gets."""
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return threads or thread_count()


def by_rows(function: Callable[..., np.ndarray], threads: int, *arrays: np.ndarray) -> np.ndarray:
    """`function(*arrays)`, in pieces that do not depend on the number of threads."""
    firsts = range(0, len(arrays[0]), ROWS_AT_ONCE)
    if len(firsts) <= 1:
        return function(*arrays)
    with ThreadPoolExecutor(threads) as pool:
        pieces = pool.map(lambda i: function(*(array[i : i + ROWS_AT_ONCE] for array in arrays)), firsts)
        return np.concatenate(list(pieces))
