"""The one pool of threads, and compiled loops on it: over a batch of envs, or over the rows of arrays."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numba
import numpy as np

from handrail.envs.runtime.kept import keep

LEAST_PART = 4096  # envs; for fewer, waking a thread costs more than it saves
FEWEST_ROWS, MOST_ROWS = 384, 4096  # in a piece of `by_rows`
Result = TypeVar("Result")
Call = Callable[..., None]


def thread_count() -> int:
    """The cores that this process may use, or fewer if NUMBA_NUM_THREADS or OMP_NUM_THREADS says so."""
    import joblib  # it knows a container's quota, but is slow to import

    config: Any = numba.config
    cores = min(joblib.cpu_count(), config.NUMBA_NUM_THREADS)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or 1) if limit.isdecimal() else cores


def checked_threads(threads: int | None) -> int:
    """`threads`, or by default as many as a large batch of envs gets."""
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return threads or thread_count()


def by_rows(function: Callable[..., Result], threads: int, *arrays: np.ndarray) -> list[Result]:
    """`function` of pieces of the arrays, in order. The pieces shrink, so that the threads end together."""
    count, ends = len(arrays[0]), [0]
    while len(ends) == 1 or ends[-1] < count:
        ends.append(ends[-1] + min(max((count - ends[-1]) // (2 * threads - 1), FEWEST_ROWS), MOST_ROWS))
    waiting, results = iter(range(len(ends) - 1)), {}

    def work() -> None:
        try:
            for piece in waiting:
                results[piece] = function(*(array[ends[piece] : ends[piece + 1]] for array in arrays))
        finally:
            list(waiting)  # after an error, the other threads begin no more

    _run_together([work] * min(threads, len(ends) - 1))
    return [results[piece] for piece in sorted(results)]


def run_together(calls: list[Call], threads: int) -> None:
    """Run the calls at once, the first on this thread; or with one thread, in turn."""
    for group in [calls] if threads > 1 else [[call] for call in calls]:
        _run_together(group)


def prepared(function: Any, *kept: Any, given: tuple = ()) -> Call:
    """A compiled function with its first arguments. It takes the rest as in `given`, and does not check them.

    numba looks at the types once, here, which otherwise costs more than an env's step. So each array must
    have the dtype, order and number of axes of its example.
    """
    held = [keep(function, it) for it in kept]
    signature = (*(kind for _, kind in held), *map(numba.typeof, given))
    return partial(function.compile(signature), *(value for value, _ in held))


def bound(loop: Any, count: int, *kept: Any, scratch: tuple = (), given: tuple = ()) -> Call:
    """Runs `loop(first, last, *kept, *scratch, *given)`, as `prepared`, on ranges that make up `count` envs.

    The loop must treat each env apart from the rest. Each range gets its own copy of the `scratch` arrays.
    """
    parts = min(thread_count(), count // LEAST_PART) if count >= 2 * LEAST_PART else 1
    ranges = pairwise(count * part // parts for part in range(parts + 1))
    calls = [prepared(loop, *ends, *kept, *map(np.copy, scratch), given=given) for ends in ranges]
    return calls[0] if parts == 1 else partial(_run_together, calls)


class Binds:
    """Of a class that keeps `bound` calls in cached properties. A copy binds its own arrays anew."""

    def __getstate__(self) -> dict[str, Any]:
        """A `partial` that the class does not declare is a user's function, and stays."""
        calls = {
            name for name, it in vars(self).items() if isinstance(it, partial) and hasattr(type(self), name)
        }
        return {name: value for name, value in vars(self).items() if name not in calls}


def _run_together(calls: list[Call], *given: np.ndarray) -> None:
    """Whatever no helper has begun when this thread is free, it does itself."""
    jobs: list[tuple[Call, Future]] = [(partial(call, *given), Future()) for call in calls[1:]]
    for helper, job in enumerate(jobs):
        _helper(os.getpid(), helper).put(job)
    try:
        calls[0](*given)
        for call, future in jobs:
            if future.cancel():
                call()
            else:
                future.result()
    finally:
        for _, future in jobs:
            if not future.cancel():
                future.exception()  # wait, so that nothing writes to the arrays after an error


@cache
def _helper(process: int, number: int) -> SimpleQueue:
    """The queue of a thread that sleeps between jobs. A forked process starts its own.

    A `ThreadPoolExecutor` would refuse work from other threads once the main one has ended.
    """
    jobs: SimpleQueue = SimpleQueue()
    threading.Thread(target=_serve, args=(jobs,), name=f"handrail-{number}", daemon=True).start()
    return jobs


def _serve(jobs: SimpleQueue) -> None:
    while True:
        _run(*jobs.get())


def _run(call: Call, future: Future) -> None:
    if future.set_running_or_notify_cancel():
        try:
            call()
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)
