"""How handrail compiles with numba."""

import hashlib
import inspect
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, is_jitted, overload_method, register_jitable

from handrail.envs.runtime.cache import CodeCache
from handrail.envs.runtime.kept import KeptType
from handrail.envs.runtime.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)
_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
_KERNEL = {**_ALWAYS, "_nrt": False, "forceinline": True}
_COMPILER = __name__, Pipeline.__module__, KeptType.__module__
_methods: dict[str, inspect.Signature] = {}
_INTRINSIC = type(intrinsic(lambda context: None))


def kernel(function: Function) -> Function:
    """Compile a building block that allocates nothing, and so needs no reference counts.

    Only code that is compiled without them too (`_nrt=False`) may get an array back from it.
    """
    return cast(Function, _Kernel(function))


def jitable(function: Function) -> Function:
    """A kernel that stays a plain function for Python."""
    return register_jitable(**_KERNEL)(function)


class _Kernel:
    """Compiled code gets it with no wrapper for Python, which would take as long to compile as the rest."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self._inlined = function, _jit(function, no_cpython_wrapper=True, **_KERNEL)
        self._numba_type_ = numba.typeof(self._inlined)

    @cached_property
    def _callable(self) -> Any:
        return _jit(self.py_func, **_KERNEL)

    def __call__(self, *arguments: Any) -> Any:
        return self._callable(*arguments)


def record(cls: Record) -> Record:
    """Let compiled code call the methods of a `NamedTuple`, as kernels. A subclass may override them.

    A loop that is handed a record is compiled for its class, so the call costs nothing.
    """
    _source(cls.__module__)
    for name, value in vars(cls).items():
        if inspect.isfunction(value) and value.__module__ == cls.__module__ and not name.startswith("__"):
            if name not in _methods:
                _offer_method(name, _methods.setdefault(name, inspect.signature(value)))
            if len(inspect.signature(value).parameters) != len(_methods[name].parameters):
                raise TypeError(
                    f"{cls.__name__}.{name} must take the arguments {_methods[name]}, as in other records"
                )
    return cls


def _offer_method(name: str, signature: inspect.Signature) -> None:
    """numba knows one signature for each name, whatever the class."""

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    vars(choose)["__signature__"], options = signature, dict[str, Any](strict=False, jit_options=_KERNEL)
    overload_method(numba.types.BaseTuple, name, **options)(choose)  # so wide that fields come first


def entry(function: Function | None = None, **options: Any) -> Any:
    """Compile a function that Python calls, and cache it on disk. `options` go to `numba.njit`.

    numba's own cache misses a change to a kernel or a constant in another file. This one is named by the
    source and the constants of every module whose compiled code the function can reach.
    """
    if function is None:
        return lambda later: entry(later, **options)
    compiled = _jit(function, **options)
    CodeCache(compiled, partial(_digest, function.__module__), partial(_files, function.__module__))
    return compiled


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    for module in (*_COMPILER, function.__module__):
        _source(module)  # as imported: a file may change before the first call
    if function.__closure__:
        # numba tells closures apart by a count that each process starts anew. Two from the cache could
        # share a symbol, and with it their constants, such as the dtype of the array that they return.
        function.__qualname__ += f"_{uuid.uuid4().hex}"
    return numba.njit(function, **_ALWAYS | options)


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


def _digest(module: str, signature: Any) -> bytes:
    digest = hashlib.sha256(b"".join(map(_source, _COMPILER)))
    for name in sorted(_modules_of(module, signature)):
        constants = [it for it in vars(sys.modules[name]).items() if _is_constant(it[1])]
        digest.update(_source(name) + repr(constants).encode())
    return digest.digest()


def _files(module: str, signature: Any) -> list[str]:
    return [str(sys.modules[name].__file__) for name in {*_COMPILER} | _modules_of(module, signature)]


def _modules_of(module: str, signature: Any) -> set[str]:
    """Those that a function can reach from its own, or through the records among its arguments."""
    seen, types = _modules_reached(module, set()), list(getattr(signature, "args", signature))
    for it in types:
        types += getattr(it, "types", ())
        for name in _homes(getattr(it, "instance_class", None)):
            _modules_reached(name, seen)
    return seen


def _homes(value: Any) -> list[str]:
    """The modules that hold a value's compiled code."""
    if inspect.isclass(value) and issubclass(value, tuple):
        return [
            it.__module__ for it in value.__mro__[:-2] if hasattr(sys.modules.get(it.__module__), "__file__")
        ]
    return [value.__module__] if is_jitted(value) or isinstance(value, _Kernel | _INTRINSIC) else []


def _is_constant(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, tuple) and all(map(_is_constant, value)))


def _modules_reached(name: str, seen: set[str]) -> set[str]:
    seen.add(name)
    for value in list(vars(sys.modules[name]).values()):
        for home in set(_homes(value)) - seen:
            _modules_reached(home, seen)
    return seen
