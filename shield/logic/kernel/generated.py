"""Keeps generated monitors as modules in the cache folder. They import as submodules of this one."""

import hashlib
import sys
import types
from collections.abc import Callable
from typing import Any

from handrail.envs.runtime.cache import cache_folder, read_entry, write_entry

# With a path, a fresh process can import a monitor, and so unpickle it.
__path__ = [str(cache_folder() / "monitors")]

_HEADER = """from math import inf, isfinite, nan, sqrt

from handrail.envs.runtime.compiled import jitable

__doc__ = {about!r}


@jitable
"""


def load_function(source: str, about: str, check: Callable[[], None]) -> Callable[..., Any]:
    """The function `monitor` of `source`. That its file exists records that `check` has passed."""
    text = _HEADER.format(about=about) + source
    stem = f"monitor_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    name, entry = f"{__name__}.{stem}", f"monitors/{stem}.py"
    if read_entry(entry, [__file__]) != text.encode():
        check()
        write_entry(entry, text.encode(), [__file__])
    path = cache_folder() / entry
    if str(path.parent) not in __path__:  # a temporary cache has taken over
        __path__.append(str(path.parent))
    if name not in sys.modules:
        module = types.ModuleType(name)
        module.__file__ = str(path)
        exec(compile(text, path, "exec"), vars(module))
        sys.modules.setdefault(name, module)
    return sys.modules[name].monitor
