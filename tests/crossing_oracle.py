"""Crashes at the crossing, from two states alone. Nothing here comes from the product."""

import numpy as np

TIMES = np.linspace(0, 0.25, 101)[:, None, None]


def crashed(before, after):
    """Whether both cars are in the crossing at a sampled time of a step with constant accelerations."""
    places, speeds, ends = before[:, ::2], before[:, 1::2], after[:, 1::2]
    along = places + speeds * TIMES + (ends - speeds) / 0.25 * TIMES**2 / 2
    assert np.allclose(along[-1], after[:, ::2])
    return ((along > 0) & (along < 6)).all(axis=2).any(axis=0)
