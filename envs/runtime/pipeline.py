"""numba's compiler, less the work that it would throw away.

It optimises every function in full and turns it into machine code, and does both again in each caller. A
kernel only ever runs within its callers, so here it is merely tidied, and each entry is optimised once.
"""

import gc
import inspect
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from handrail.envs.runtime.kept import KeptType


class Pipeline(Compiler):
    """For numba's option `pipeline_class`."""

    def compile_extra(self, func: Any) -> Any:
        state: Any = self.state
        kind = _Inlined if state.flags.no_cpython_wrapper else _Called
        state.library = kind(state.targetctx.codegen(), func.__qualname__)
        arguments = zip(func.__code__.co_varnames, state.args, strict=False)
        state.locals = state.locals | {name: it.plain for name, it in arguments if isinstance(it, KeptType)}
        collecting = gc.isenabled()
        gc.disable()  # it would search the compiler's many live objects again and again
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()

    def define_pipelines(self) -> Any:
        """Code that makes no array has no sums of arrays to fuse, and most has no inner function."""
        state: Any = self.state
        if state.flags.nrt or any(map(inspect.iscode, state.func_id.code.co_consts)):
            return super().define_pipelines()
        (steps,) = super().define_pipelines()
        steps.passes = [it for it in steps.passes if it[0] not in (InlineClosureLikes, NopythonRewrites)]
        steps.finalize()
        return [steps]


class _Tidied(JITCodeLibrary):
    _codegen: Any
    _final_module: Any

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()  # without these three, numba's loops are not vectorised
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_refprune_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _Inlined(_Tidied):
    """The code of a function that only compiled code calls. Each caller gets a copy."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # the original of those copies, which it keeps
        for function in self.get_defined_functions():
            function.linkage = "available_externally"  # so it gets no machine code
        super()._finalize_final_module()


class _Called(_Tidied):
    """The code of a function that Python calls."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
