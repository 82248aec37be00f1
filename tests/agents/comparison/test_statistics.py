import itertools
import math

import numpy as np
import pytest

from handrail.agents.comparison.answer import verdict
from handrail.agents.comparison.statistics import collision_bounds, estimate, upper_bound
from handrail.agents.comparison.table import at_most, percent


def middle_mean(values):
    cut = len(values) // 4
    middle = sorted(values)[cut : len(values) - cut]
    return sum(middle) / len(middle)


def test_the_interval_is_that_of_every_possible_resample():
    values = [0.1, 0.9, 0.93, 0.95, 0.99, 1.0]
    means = sorted(map(middle_mean, itertools.product(values, repeat=len(values))))
    found = estimate(values)
    assert found["mean"] == pytest.approx(sum(values) / 6)
    assert found["iqm"] == pytest.approx((0.9 + 0.93 + 0.95 + 0.99) / 4)
    for end, share in zip(found["interval"], (0.025, 0.975), strict=True):
        below, above = (means[int((share + slack) * len(means))] for slack in (-0.005, 0.005))
        assert below - 1e-12 <= end <= above + 1e-12


def test_one_seed_has_no_interval_and_an_unknown_measure_no_estimate():
    assert estimate([0.5, None]) == {"mean": 0.5, "iqm": 0.5, "interval": None, "values": [0.5, None]}
    assert estimate([None, None]) is None


@pytest.mark.parametrize(("events", "trials"), [(0, 1), (0, 1000), (3, 50), (9, 10)])
def test_at_the_upper_bound_so_few_events_have_a_chance_of_five_percent(events, trials):
    p = upper_bound(events, trials)
    chance = sum(math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(events + 1))
    assert chance == pytest.approx(0.05)


def test_seeds_that_share_their_starts_add_no_trials():
    one, ten = (collision_bounds(np.zeros((seeds, 1000), bool)) for seeds in (1, 10))
    assert one["per_start"] == ten["per_start"] == pytest.approx(1 - 0.05 ** (1 / 1000))
    assert ten["per_seed"] == pytest.approx(1 - 0.05 ** (1 / 10))
    same_start = collision_bounds(np.tile(np.arange(100) == 7, (4, 1)))
    assert (same_start["starts_with_a_collision"], same_start["seeds_with_a_collision"]) == (1, 4)


def test_a_difference_is_claimed_only_from_enough_seeds_and_disjoint_intervals():
    high, low = [0.9, 0.91, 0.92, 0.93, 0.94], [0.5, 0.51, 0.52, 0.53, 0.54]
    assert "do not overlap" in verdict(estimate(high), estimate(low))
    assert "too few" in verdict(estimate(high), estimate(low[:4]))
    assert "intervals overlap" in verdict(estimate(high), estimate([*low[:3], 0.99, 1]))


def test_rounding_hides_no_collision_and_lowers_no_bound():
    rates = 0, 1e-4, 1e-5, 0.25, 0.9999, 1
    assert list(map(percent, rates)) == ["0.0%", "0.01%", "0.001%", "25.0%", "99.99%", "100.0%"]
    assert list(map(at_most, (0.002991, 0.00301, 0.95))) == ["0.3%", "0.31%", "95%"]
