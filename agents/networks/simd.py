"""`Lanes` that hold one float for each of `LANES` boxes. A *plane* is an array (neurons, LANES)."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from handrail.envs.runtime.compiled import kernel
from handrail.envs.runtime.simd import FUSED, LanesType, converted, instruction, lowering

LANES = 32
TILE = 8  # rows of a matrix that are stored together
# Bits a lane that a product may hold in registers. Only speed depends on it.
_REGISTER_BITS = 256 if "+avx512f" in binding.get_host_cpu_features().flatten() else 64


def _lanes(dtype: Any) -> LanesType:
    return LanesType(dtype, LANES)


@instruction
def double(typing: Any, value: Any) -> Any:
    """A number or `Lanes`, as float64 `Lanes`."""
    return _lanes(types.float64)(value), lowering(lambda builder, value: value)


@instruction
def single(typing: Any, value: Any) -> Any:
    """A number or `Lanes`, rounded to float32 `Lanes`."""
    return _lanes(types.float32)(value), lowering(lambda builder, value: value)


def _address(context: Any, builder: Any, plane: Any, kind: Any) -> Any:
    data = context.make_array(kind)(context, builder, plane).data
    return builder.bitcast(data, _lanes(kind.dtype).vector.as_pointer())


@instruction
def load(typing: Any, plane: Any, neuron: Any) -> Any:
    """`plane[neuron]`, in the plane's precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            builder.gep(_address(context, builder, arguments[0], plane), arguments[1:]), align=4
        )

    return (_lanes(plane.dtype)(plane, types.intp), generate) if plane.layout == "C" else None


@instruction
def store(typing: Any, plane: Any, neuron: Any, value: Any) -> Any:
    """`plane[neuron] = value`, rounded to the plane's precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(_address(context, builder, arguments[0], plane), arguments[1:2])
        builder.store(converted(context, builder, arguments[2], value, _lanes(plane.dtype)), address, align=4)

    return (types.void(plane, types.intp, value), generate) if plane.layout == "C" else None


@instruction
def mantissa_and_exponent(typing: Any, x: Any) -> Any:
    """(m, e) with x = m 2ᵉ and m in [√½, √2), for a normal float64 x > 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), LANES)
        root_of_half, width = integers(0x3FE6A09E667F3BCD), integers(52)
        bits = builder.bitcast(arguments[0], integers)
        exponent = builder.ashr(builder.sub(bits, root_of_half), width)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, width)), arguments[0].type)
        parts = [mantissa, builder.sitofp(exponent, arguments[0].type)]
        return context.make_tuple(builder, signature.return_type, parts)

    return (types.UniTuple(x, 2)(x), generate) if x.dtype == types.float64 else None


def tiled(matrix: np.ndarray) -> np.ndarray:
    """A matrix (rows, columns), padded with zero rows and flattened in the order that `multiply` reads."""
    padded = np.pad(matrix, ((0, -len(matrix) % TILE), (0, 0)))
    return padded.reshape(-1, TILE, matrix.shape[1]).transpose(0, 2, 1).ravel()


@instruction
def _multiply_rows(typing: Any, weights: Any, columns: Any, source: Any, target: Any) -> Any:
    """target[row] = Σ weights[column, row] * source[column], for as many rows as it returns."""
    dtype, rows = source.dtype, _REGISTER_BITS // source.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_weight = context.make_array(weights)(context, builder, arguments[0]).data
        inputs, outputs = (_address(context, builder, plane, source) for plane in arguments[2:])
        sums = [cgutils.alloca_once_value(builder, _lanes(dtype).vector(None)) for _ in range(rows)]
        with cgutils.for_range(builder, arguments[1]) as column:
            values = builder.load(builder.gep(inputs, [column.index]), align=4)
            tile = builder.gep(first_weight, [builder.mul(column.index, column.index.type(TILE))])
            for row, total in enumerate(sums):
                weight = converted(
                    context, builder, builder.load(cgutils.gep(builder, tile, row)), dtype, _lanes(dtype)
                )
                product = builder.fmul(weight, values, flags=FUSED)
                builder.store(builder.fadd(builder.load(total), product, flags=FUSED), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), cgutils.gep(builder, outputs, row), align=4)
        return context.get_constant(types.intp, rows)

    fits = weights.dtype == dtype and source == target and source.layout == "C"
    return (types.intp(weights, types.intp, source, target), generate) if fits else None


@kernel
def multiply(matrix: np.ndarray, rows: int, columns: int, source: np.ndarray, target: np.ndarray) -> None:
    """Plane `target` = `tiled` matrix @ plane `source`. The target needs room for the padding.

    BLAS would start threads of its own, and repack the matrix on every call.
    """
    row = 0
    while row < rows:
        row += _multiply_rows(
            matrix[row // TILE * TILE * columns + row % TILE :], columns, source, target[row:]
        )
