"""Tells the user why a first run is slow."""

import logging
import sys
import time

QUIET_SECONDS = 15  # between two lines that only say that work goes on


class _Compiling(logging.Handler):
    last: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.last is None:
            line = "compiling for first use, which can take a minute; later runs start from the cache"
        elif time.monotonic() - self.last > QUIET_SECONDS:
            line = f"{record.getMessage()} ..."
        else:
            return
        self.last = time.monotonic()
        print(line, file=sys.stderr)  # looked up now, as progress bars replace it


def report_compiling() -> None:
    log = logging.getLogger("handrail.envs.cache")
    log.setLevel(logging.INFO)
    log.addHandler(_Compiling())
    log.propagate = False
