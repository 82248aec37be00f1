"""`Lanes`: a numba type that holds several floats, so that a kernel runs as vector code, with no branch.

`Lanes` have + − * /, `abs`, `min`, `max`, `math.sqrt` and `math.copysign`, with each other and with numbers.
So one kernel serves both. The result has the precision of the widest `Lanes` among the operands.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes: TypeAlias = Any

FUSED = ["contract"]  # a multiplication and an addition may round once together
_INDEX = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.dtype == types.float64 else ir.FloatType(), self.count)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def converted(context: Any, builder: Any, value: Any, kind: Any, to: Any) -> Any:
    """A number or `Lanes` of type `kind`, as the type `to`."""
    if not isinstance(to, LanesType):
        return context.cast(builder, value, kind, to)
    if isinstance(kind, LanesType):
        return (builder.fpext if to.dtype == types.float64 else builder.fptrunc)(value, to.vector)
    first = builder.insert_element(to.vector(None), context.cast(builder, value, kind, to.dtype), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, to.count)(None))


def _widest(*kinds: Any) -> LanesType | None:
    lanes = [kind for kind in kinds if isinstance(kind, LanesType)]
    return max(lanes, key=lambda kind: kind.dtype.bitwidth, default=None)


def lowering(build: Callable[..., Any]) -> Callable[..., Any]:
    """Convert each operand to the result's type, and `build` the result."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands, to = zip(arguments, signature.args, strict=True), signature.return_type
        return build(builder, *(converted(context, builder, *operand, to) for operand in operands))

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        kind = ir.FunctionType(vector, [vector] * len(operands))
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), operands)

    return build


def _if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


_UNARY: dict[Any, Callable[..., Any]] = {
    operator.neg: lambda builder, x: builder.fneg(x),
    abs: _llvm("fabs"),
    math.sqrt: _llvm("sqrt"),
}
_BINARY: dict[Any, Callable[..., Any]] = {
    operator.add: lambda builder, x, y: builder.fadd(x, y, flags=FUSED),
    operator.sub: lambda builder, x, y: builder.fsub(x, y, flags=FUSED),
    operator.mul: lambda builder, x, y: builder.fmul(x, y, flags=FUSED),
    operator.truediv: lambda builder, x, y: builder.fdiv(x, y),
    min: lambda builder, x, y: _if_less(builder, x, y, x, y),
    max: lambda builder, x, y: _if_less(builder, y, x, x, y),
    math.copysign: _llvm("copysign"),
}
for _function, _build in _UNARY.items():
    type_callable(_function)(lambda context: lambda x: _widest(x))
    lower_builtin(_function, LanesType)(lowering(_build))
for _function, _build in _BINARY.items():
    type_callable(_function)(lambda context: lambda x, y: _widest(x, y))
    for _kinds in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(_function, *_kinds)(lowering(_build))


def instruction(definition: Callable[..., Any]) -> Any:
    """numba's `intrinsic`, untyped, since callers leave out the first argument."""
    return intrinsic(definition)


@instruction
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left < right else otherwise` in float64, lane by lane if any is `Lanes`."""
    lanes = _widest(left, right, then, otherwise)
    kind = LanesType(types.float64, lanes.count) if lanes else types.float64
    return kind(left, right, then, otherwise), lowering(_if_less)


def _joined(builder: Any, kind: LanesType, values: list[Any]) -> Any:
    vector = kind.vector(None)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(k))
    return vector


@instruction
def lanes_of(typing: Any, values: Any) -> Any:
    """From a tuple of floats."""
    kind = LanesType(types.float64, len(values))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _joined(builder, kind, cgutils.unpack_tuple(builder, arguments[0]))

    return kind(types.UniTuple(types.float64, len(values))), generate


@instruction
def column_of(typing: Any, table: Any, rows: Any, column: Any) -> Any:
    """`table[row, column]` for a tuple of rows. No index is negative."""
    kind = LanesType(table.dtype, len(rows))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, values = context.make_array(table)(context, builder, arguments[0]), []
        for row in cgutils.unpack_tuple(builder, arguments[1]):
            at = context.cast(builder, row, rows.dtype, types.intp), arguments[2]
            values.append(builder.load(cgutils.get_item_pointer(context, builder, table, array, at)))
        return _joined(builder, kind, values)

    return kind(table, rows, types.intp), generate


@instruction
def indexable(typing: Any, lanes: Any) -> Any:
    """A copy, whose `[k]` is lane k. It lasts as long as the calling function."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = cgutils.alloca_once_value(builder, arguments[0])
        return builder.bitcast(place, lanes.vector.element.as_pointer())

    return types.CPointer(lanes.dtype)(lanes), generate


@instruction
def least_of(typing: Any, lanes: Any) -> Any:
    """The least of the lanes, whose count is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], lanes.count
        while half := half // 2:
            order = ir.VectorType(_INDEX, lanes.count)([k ^ half for k in range(lanes.count)])
            vector = _BINARY[min](builder, vector, builder.shuffle_vector(vector, vector, order))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), generate


@instruction
def unless_less(typing: Any, left: Any, right: Any) -> Any:
    """An integer whose bit k is set unless `left < right` in lane k. So it is set for NaN."""
    kind: Any = _widest(left, right)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (converted(context, builder, *it, kind) for it in zip(arguments, (left, right), strict=True))
        bits = builder.bitcast(builder.fcmp_unordered(">=", *sides), ir.IntType(kind.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), generate


@instruction
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set, or 64."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.cttz(
        arguments[0], cgutils.false_bit
    )


@instruction
def prefetch(typing: Any, array: Any, k: Any) -> Any:
    """Have the processor start to fetch `array.flat[k]`. It does nothing else, wherever that is."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), generate
