"""The folder of compiled code and generated monitors, and how compiled code is kept in it."""

import atexit
import contextlib
import hashlib
import logging
import os
import pickle
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from handrail.envs.files import atomic

LONGEST_WAIT = 120  # seconds for another process's compilation, in case that process is suspended
_SEAL = hashlib.sha256().digest_size
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """`$HANDRAIL_CACHE`, or the user's cache folder.

    If that cannot be written, a private one takes its place for this process and those that it starts.
    A fixed name among the temporary files would let another user plant code in it.
    """
    try:
        folder = Path(os.environ.get("HANDRAIL_CACHE") or platformdirs.user_cache_dir("handrail"))
        folder = folder.expanduser().absolute()  # a RuntimeError where there is no home
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
        cause = f"{folder} is read-only"
    except (OSError, RuntimeError) as error:
        cause = str(error)
    os.environ["HANDRAIL_CACHE"] = private = tempfile.mkdtemp(prefix="handrail-")
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    advice = "set HANDRAIL_CACHE to a folder that you can write"
    warnings.warn(f"handrail has no cache ({cause}), so each run compiles again; {advice}", stacklevel=2)
    return Path(private)


class CodeCache(NullCache):
    """One function's machine code: a sealed file for each signature, named by all that the code depends on.

    numba's own cache numbers its files through an index. Two processes can take the same number, and one
    closure then runs the code of another: for a shield, another model's monitor. It trusts damaged files too.
    """

    def __init__(self, compiled: Any, sources: Callable[[], bytes]) -> None:
        self._compiled, self._sources = compiled, sources

    def compile(self, signature: Any) -> Any:
        """The dispatcher's `compile`, but of several processes only one compiles, and the rest wait.

        Locks are taken in the order of the calls between functions, and after numba's, so none deadlocks.
        """
        with global_compiler_lock, contextlib.ExitStack() as held:
            if not os.path.exists(path := self._path(signature)):
                from filelock import FileLock  # slow to import

                log.info("compiling %s", self._compiled.__name__)
                with contextlib.suppress(OSError, NotImplementedError):  # the lock only saves work
                    held.enter_context(FileLock(path.with_suffix(".lock"), timeout=LONGEST_WAIT))
            return type(self._compiled).compile(self._compiled, signature)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        path = self._path(sig)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        if content[:_SEAL] != _seal(path, content[_SEAL:]):
            return None
        stored, parts = pickle.loads(content[_SEAL:])
        return CompileResult._rebuild(target_context, *parts) if stored == sig else None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, content = self._path(sig), dumps((sig, cres._reduce()))
        with contextlib.suppress(OSError), atomic(path) as scratch:
            scratch.write_bytes(_seal(path, content) + content)

    def _path(self, signature: Any) -> Path:
        function, processor = self._compiled.py_func, self._compiled.targetctx.codegen().magic_tuple()
        config: Any = numba.config
        switches = config.BOUNDSCHECK, config.OPT
        tools = sys.implementation.cache_tag, numba.__version__, np.__version__, processor, switches
        place = function.__module__, function.__code__.co_qualname, function.__code__.co_firstlineno
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        digest = hashlib.sha256(repr((tools, place, signature, closure)).encode() + self._sources())
        return cache_folder() / "numba" / f"{function.__name__}-{digest.hexdigest()[:32]}.code"


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
