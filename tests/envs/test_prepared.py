import gc
from typing import NamedTuple

import numpy as np

from handrail.envs.runtime.batches import prepared
from handrail.envs.runtime.compiled import entry


class Tally(NamedTuple):
    counts: np.ndarray
    weights: tuple[float, bool]


@entry(_nrt=False)
def count(tally, k):
    tally.counts[k] += tally.weights[0]
    return tally.counts[k] if tally.weights[1] else 0.0


def test_prepared_calls_keep_their_own_arguments_and_see_changes_to_them():
    counts = np.zeros(3)
    one = prepared(count, Tally(counts, (1.0, True)), given=(0,))
    other = prepared(count, Tally(np.ones(2), (0.5, True)), given=(0,))
    gc.collect()
    assert [one(2), other(1), one(2), other(1)] == [1, 1.5, 2, 2]
    counts[2] = 10
    assert (one(2), counts.tolist()) == (11, [0, 0, 11])
