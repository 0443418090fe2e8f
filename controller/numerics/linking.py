"""A pipeline for numba that optimises each function once, and on a second core.

By itself numba optimises a function, and makes machine code of it, again within every function above it.
Here one that only compiled code calls stays as LLVM's IR. Once enough has gathered under one function,
it goes to the back end as a unit, while numba carries on. The entry point then links the units in.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, config, typed_passes, untyped_passes

from controller.numerics.back_end import object_code

UNIT = 14_000
"""In instructions. Each unit costs the start of a process, and a call between two is never inlined."""
_NOT_NEEDED = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.DeadBranchPrune,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function."""

    instructions = 0
    object_code: Future[bytes] | None = None
    """Set if it heads a unit."""

    def add_ir_module(self, module: Any) -> None:
        blocks = (block for function in module.functions for block in function.blocks)
        self.instructions += sum(len(block.instructions) for block in blocks)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _below(self, seen: set[Any], past_units: bool) -> list[Any]:
        """The libraries that it draws on. Callers come first, since linking drops what is not yet called."""
        below: list[Any] = []
        for callee in self._linking_libraries:
            if callee not in seen and (past_units or not _heads_unit(callee)):
                seen.add(callee)
                deeper = callee._below(seen, past_units) if isinstance(callee, _Library) else []
                below = [callee, *deeper, *below]
        return below

    def _link_unit(self) -> None:
        own = {function.name for function in self.get_defined_functions()}
        for library in self._below(set(), False):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        for function in self.get_defined_functions():
            if function.name not in own:
                function.linkage = llvm.Linkage.internal


def _heads_unit(library: Any) -> bool:
    return isinstance(library, _Library) and library.object_code is not None


class _NoMachineCode:
    def set_env(self, *_: Any) -> None:
        pass


class _Inlined(_Library):
    codegen = _NoMachineCode()

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Called(_Inlined):
    def finalize(self) -> None:
        super().finalize()
        if sum(getattr(part, "instructions", 0) for part in (self, *self._below(set(), False))) > UNIT:
            self._link_unit()
            self._codegen._customize_tm_options(machine := {"opt": int(config.OPT)})
            waiter = ThreadPoolExecutor(1)
            self.object_code = waiter.submit(object_code, self._final_module.as_bitcode(), machine)
            waiter.shutdown(wait=False)


class _Entry(_Library):
    def finalize(self) -> None:
        self._link_unit()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
        self.units = [unit.object_code.result() for unit in filter(_heads_unit, self._below(set(), True))]
        load_units(self._codegen, self.units)
        self._finalize_final_module()

    def _verify_declare_only_symbols(self) -> None:
        """The units define them."""


def load_units(generator: Any, units: list[bytes]) -> None:
    for code in units:
        generator._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(code))


@contextlib.contextmanager
def remembered_signatures(context: Any) -> Iterator[None]:
    """numba tries dozens of templates for each `+` and each index, however often it has met those types."""
    resolve, known = context.resolve_function_type, dict[Any, Any]()

    def remember(function: Any, args: Any, named: Any) -> Any:
        if named or isinstance(function, str):  # Then an argument may be a value, and not a type.
            return resolve(function, args, named)
        if (key := (function, *args)) not in known:
            known[key] = resolve(function, args, named)
        return known[key]

    context.resolve_function_type = remember
    try:
        yield
    finally:
        del context.resolve_function_type


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state, flags = self.state, self.state.flags
        kind = _Entry if not flags.no_cpython_wrapper else _Inlined if flags.forceinline else _Called
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in _NOT_NEEDED]
        pipeline.finalize()
        return [pipeline]
