"""The timers that every job uses, ours and the peers'. All times are wall-clock times."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import TypeVar

ROUNDS, ROUND_SECONDS = 5, 0.06
Result = TypeVar("Result")


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def seconds(call: Callable[[], object], rounds: int = ROUNDS, length: float = ROUND_SECONDS) -> float:
    """The mean time of a call, in the median of rounds that last about `length`, after a warm-up."""
    call()
    count, deadline = 0, time.perf_counter() + length
    while time.perf_counter() < deadline:
        call()
        count += 1

    def one_round() -> None:
        for _ in itertools.repeat(None, count):
            call()

    return statistics.median(timed(one_round)[1] for _ in range(rounds)) / count
