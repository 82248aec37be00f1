"""Arguments that compiled code gets again and again, and reads from Python only the first time.

Reading a world and a robot's records takes several times as long as the robot's step.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import NativeValue, lower_cast, register_model, unbox

_FIRST = 2  # the word of the memory at which the value starts. The word 0 says whether it is there


class KeptType(types.Type):
    """Of an argument that is given as `keep` makes it. Within the function it has the type `plain`."""

    def __init__(self, plain: Any) -> None:
        self.plain, self.types = plain, (plain,)
        super().__init__(f"Kept({plain})")

    @property
    def key(self) -> Any:
        return self.plain

    def can_convert_to(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if other == self.plain else None


def keep(function: Any, value: Any) -> tuple[Any, Any]:
    """What to pass to an entry in place of a value, and its type. It must not be pickled or copied."""
    plain, context = numba.typeof(value), function.targetctx
    if not isinstance(value, tuple) or function.targetoptions.get("_nrt", True):  # it would count references
        return value, plain
    memory = np.zeros(_FIRST + 1 + context.get_abi_sizeof(context.get_value_type(plain)) // 8, np.int64)
    return (value, memory.ctypes.data, memory), KeptType(plain)


register_model(KeptType)(lambda manager, kept: manager[kept.plain])
lower_cast(KeptType, types.BaseTuple)(lambda context, builder, kept, plain, value: value)


@unbox(KeptType)
def _read(kept: KeptType, given: Any, c: Any) -> NativeValue:
    builder, word = c.builder, cgutils.intp_t
    ready = builder.bitcast(c.pyapi.long_as_voidptr(c.pyapi.tuple_getitem(given, 1)), word.as_pointer())
    place = builder.bitcast(cgutils.gep(builder, ready, _FIRST), c.context.get_value_type(kept).as_pointer())
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(ready))):
        native = c.unbox(kept.plain, c.pyapi.tuple_getitem(given, 0))
        builder.store(native.value, place)
        builder.store(builder.zext(builder.not_(native.is_error), word), ready)
    return NativeValue(builder.load(place), is_error=cgutils.is_null(builder, builder.load(ready)))
