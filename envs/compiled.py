"""How handrail compiles with numba, and where it keeps the result."""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def cache_folder() -> Path:
    """Home of compiled code and generated monitors: `$HANDRAIL_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("HANDRAIL_CACHE") or platformdirs.user_cache_path("handrail"))


def kernel(function: Function) -> Function:
    """Compile a building block that allocates nothing, and so needs no reference counts.

    Only code that is compiled without them too (`_nrt=False`) may get an array back from it.
    """
    options: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True}
    return cast(Function, numba.njit(function, **options))


def entry(function: Function | None = None, **options: Any) -> Any:
    """Compile a function that Python calls, and cache it on disk. `options` go to `numba.njit`.

    numba's own cache misses a change to a kernel in another file. This one is named by every
    source file that the function can reach, so stale code never runs.
    """
    if function is None:
        return lambda later: entry(later, **options)
    sources = sorted(_modules_reached(function.__module__, set()))
    digest = hashlib.sha256(b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in sources))
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder() / "numba" / digest.hexdigest()[:16])
    try:
        return numba.njit(function, **{"cache": True, "error_model": "numpy", **options})
    finally:
        config.CACHE_DIR = users_folder


def _modules_reached(name: str, seen: set[str]) -> set[str]:
    seen.add(name)
    for value in list(vars(sys.modules[name]).values()):
        if is_jitted(value) and value.__module__ not in seen:
            _modules_reached(value.__module__, seen)
    return seen
