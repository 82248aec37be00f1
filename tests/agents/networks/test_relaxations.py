import numba
import numpy as np
import pytest

from handrail.agents.networks.lanes import LANES, load, multiply, store, tiled
from handrail.agents.networks.relaxations import decay, log


@numba.njit
def mapped(function, plane):
    result = np.empty_like(plane)
    for row in range(len(plane)):
        store(result, row, function(load(plane, row)))
    return result


def test_decay_has_its_stated_accuracy():
    x = np.concatenate([np.linspace(0, 50, 4000 * LANES), np.geomspace(1e-300, 1e300, LANES)]).reshape(
        -1, LANES
    )
    assert np.abs(mapped(decay, x) - np.exp(-x)).max() < 2e-10


def test_log_has_its_stated_accuracy():
    x = np.concatenate([np.linspace(0.25, 4, 4000 * LANES), np.geomspace(1e-300, 1e300, 100 * LANES)])
    assert np.abs(mapped(log, x.reshape(-1, LANES)).ravel() - np.log(x)).max() < 2e-11


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 17), (8, 8), (21, 5)])
def test_multiply_is_the_matrix_product_and_stays_within_its_padding(rows, columns, dtype):
    rng = np.random.default_rng(0)
    matrix, source = rng.integers(-9, 9, (rows, columns)), rng.integers(-9, 9, (columns, LANES))
    target = np.full((40, LANES), np.nan, dtype)
    multiply(tiled(matrix.astype(dtype)), rows, columns, source.astype(dtype), target)
    assert np.array_equal(target[:rows], matrix @ source)
    assert np.isnan(target[rows + -rows % 8 :]).all()
