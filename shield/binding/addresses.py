"""Generated monitors as machine code that is called by its address.

So only a monitor is compiled for each model. The loops that call monitors are compiled once, and one loop
can serve different models. An address holds only in its own process, and must never be pickled.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from handrail.envs.runtime.compiled import entry

intrinsic: Callable[[Any], Any] = extending.intrinsic
_WORD, _DOUBLE = ir.IntType(np.iinfo(np.intp).bits), ir.DoubleType()


@cache
def address_of(monitor: Callable[..., Any], columns: tuple[int, ...]) -> int:
    """For `call`. Each argument of the monitor is `step[column]`, or if that is negative, `own[~column]`."""
    if len(columns) != monitor.__code__.co_argcount:
        raise ValueError(f"the monitor takes {monitor.__code__.co_argcount} values, not {len(columns)}")

    @entry(_nrt=False, no_cfunc_wrapper=False)
    def monitor_at(step: int, own: int) -> float:
        return np.float64(monitor(*_picked(step, own, columns)))

    _KEPT.append(monitor_at)
    compiled = monitor_at.get_compile_result(types.float64(types.intp, types.intp))
    return types.CompileResultWAP(compiled).__wrapper_address__()


_KEPT: list[Any] = []  # the owners of the machine code


def _first(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return builder.ptrtoint(context.make_array(kind)(context, builder, array).data, _WORD)


@intrinsic
def call(typing: Any, address: Any, step: Any, own: Any) -> Any:
    """The value of the monitor at an address, on two arrays. True is 1.0."""
    if not step == own == types.float64[::1]:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(_DOUBLE, [_WORD, _WORD]).as_pointer())
        return builder.call(function, [_first(context, builder, step, it) for it in values[1:]])

    return types.float64(types.intp, step, own), generate


@intrinsic
def _picked(typing: Any, step: Any, own: Any, columns: Any) -> Any:
    result = types.Tuple([types.float64] * len(columns))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = []
        for k in range(len(columns)):  # constants, so the choices below fold away
            column = builder.extract_value(values[2], k)
            is_own = builder.icmp_signed("<", column, column.type(0))
            first = builder.inttoptr(builder.select(is_own, values[1], values[0]), _DOUBLE.as_pointer())
            floats.append(
                builder.load(builder.gep(first, [builder.select(is_own, builder.not_(column), column)]))
            )
        return context.make_tuple(builder, result, floats)

    return result(step, own, columns), generate
