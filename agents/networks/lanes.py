"""Arithmetic on `LANES` boxes at once.

A *plane* is a flat float64 array with one number for each neuron and box: entry `neuron * LANES + box`.
BLAS would start threads of its own and repack the weights on every call, and libm's `exp` and `log`
do not vectorise, so the three are written here.
"""

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from handrail.envs.compiled import kernel

LANES = 16
TILE = 8  # neurons whose weights are stored together
# Neurons whose sums fit in the registers at once. It divides TILE, and only speed depends on it.
_HELD = 8 if "+avx512f" in binding.get_host_cpu_features().flatten() else 2


def tiled(matrix: np.ndarray) -> np.ndarray:
    """A matrix (rows, columns), padded with zero rows and flattened in the order that `multiply` reads."""
    padded = np.pad(matrix.astype(np.float64), ((0, -len(matrix) % TILE), (0, 0)))
    return padded.reshape(-1, TILE, matrix.shape[1]).transpose(0, 2, 1).ravel()


@intrinsic
def _multiply_rows(typing_context: Any, weights: Any, columns: Any, source: Any, target: Any) -> Any:
    """For each row below `_HELD`: target[row, :] = Σ weights[column, row] * source[column, :]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        weights, source, target = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2, 3)
        )
        vector = ir.VectorType(ir.DoubleType(), LANES)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        source, target = (builder.bitcast(plane, vector.as_pointer()) for plane in (source, target))
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_HELD)]
        with cgutils.for_range(builder, arguments[1]) as column:
            values = builder.load(builder.gep(source, [column.index]), align=8)
            tile = builder.gep(weights, [builder.mul(column.index, column.index.type(TILE))])
            for row, total in enumerate(sums):
                weight = builder.load(cgutils.gep(builder, tile, row))
                weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
                weight = builder.shuffle_vector(weight, weight, first_lane)
                product = builder.fmul(weight, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), cgutils.gep(builder, target, row), align=8)

    return types.void(weights, types.intp, source, target), generate


@kernel
def multiply(matrix: np.ndarray, rows: int, columns: int, source: np.ndarray, target: np.ndarray) -> None:
    """Plane `target` = `tiled` matrix times plane `source`. The target needs room for the padding."""
    for row in range(0, rows, _HELD):
        weights = matrix[row // TILE * TILE * columns + row % TILE :]
        _multiply_rows(weights, columns, source, target[row * LANES :])  # type: ignore[call-arg]


@kernel
def decay(x: float) -> float:
    """exp(−x) for x ≥ 0, within 2e-10: Taylor's polynomial at x / 64, squared six times."""
    y = min(x, 40.0) * (-1 / 64)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in range(6):
        power *= power
    return power


@kernel
def log(x: float) -> float:
    """ln(x) for a normal x > 0, within 2e-11: x = 2ᵉm, m near 1, and ln m = 2 atanh((m − 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # the constant is √½
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    series = 2 + w * (2 / 3 + w * (2 / 5 + w * (2 / 7 + w * (2 / 9 + w * (2 / 11)))))
    return np.int32(exponent) * math.log(2) + z * series
