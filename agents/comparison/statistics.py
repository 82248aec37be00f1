"""Estimates over seeds, after Agarwal et al. (Deep RL at the Edge of the Statistical Precipice).

All seeds meet the same starts, so seeds × starts are not independent trials. An interval takes a seed as a
trial, given the starts. A bound on a collision rate takes a start as a trial, given the trained networks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 10_000
FEW_SEEDS = 5  # with fewer, a bootstrap interval is much too narrow


def interquartile_mean(values: ArrayLike, axis: int = 0) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down to whole values."""
    return stats.trim_mean(values, 0.25, axis=axis)


def bootstrap_interval(values: ArrayLike, resamples: int = RESAMPLES) -> np.ndarray:
    """The percentile interval (2, ...) of the interquartile mean of values (seeds, ...)."""
    values = np.sort(values, axis=0)
    draws = np.random.default_rng(0).integers(len(values), size=(len(values), resamples))
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(interquartile_mean(values[draws]), [tail, 1 - tail], axis=0)


def estimate(values: Sequence[float | None]) -> dict[str, Any] | None:
    """One measure over the seeds that have it. A single seed gets no interval."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    return {
        "mean": float(np.mean(known)),
        "iqm": float(interquartile_mean(known)),
        "interval": bootstrap_interval(known).tolist() if len(known) > 1 else None,
        "values": list(values),
    }


def upper_bound(events: int, trials: int) -> float:
    """The exact one-sided bound on a rate (Clopper and Pearson)."""
    return float(stats.binomtest(events, trials, alternative="less").proportion_ci(CONFIDENCE).high)


def collision_bounds(collided: np.ndarray) -> dict[str, Any]:
    """From `collided` (seeds, starts), two bounds that each count only independent trials.

    `per_start` is on the chance that any of these networks collides from a new start, and so on the rate
    of each. `per_seed` is on the chance that the network of a new seed collides from any of these starts.
    """
    seeds, starts = collided.shape
    bad_starts, bad_seeds = int(collided.any(axis=0).sum()), int(collided.any(axis=1).sum())
    return {
        "starts_with_a_collision": bad_starts,
        "per_start": upper_bound(bad_starts, starts),
        "seeds_with_a_collision": bad_seeds,
        "per_seed": upper_bound(bad_seeds, seeds),
    }
