"""Shortens a proved bound for display. It is rounded up, so that what is shown is still true."""

import numpy as np


def rounded_up(bound: float, decimals: int, unit: int = 1) -> float:
    """The bound times `unit`, such as 1000 for millimetres or 100 for per cent, to this many decimals."""
    return float(np.ceil(bound * (unit * 10**decimals))) / 10**decimals
