"""Numba's compiler, arranged so that each step of a kernel is optimised once.

By default Numba optimises every function and turns it into machine code, and then does both again
inside each of its callers. Here a step stops at LLVM's intermediate form, and its kernel takes all
its steps through the optimiser together. Numba's other users are not affected.
"""

import dis
import functools
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, compiler_machinery, typed_passes, untyped_passes

from betahat.core.typing_context import own_copy

# Kernels allocate nothing and have no closures, so they need no passes for those.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _add(self, module: Any, *attributes: str) -> None:
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                for attribute in attributes:
                    function.attributes.add(attribute)
        self._final_module.link_in(binding.parse_assembly(str(module)))


class _StepLibrary(_Library):
    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        self._add(module, *self.attributes)

    def finalize(self) -> None:
        for callee in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        self._finalized = True


class _KernelLibrary(_Library):
    def add_ir_module(self, module: Any) -> None:
        only_unpacks_arguments = module.name == "wrapper"
        self._add(module, *(["noinline", "optnone"] if only_unpacks_arguments else []))

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:  # a step, which none else calls
                function.linkage = binding.Linkage.internal
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    _library_class: Any = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = own_copy(state.typingctx)
        state.targetctx = state.targetctx.subtarget(
            typing_context=state.typingctx,
            get_abi_sizeof=functools.cache(state.targetctx.get_abi_sizeof),
        )
        state.library = self._library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler_machinery.PassManager("nopython")
        pipeline._ENFORCING = False  # or it checks the whole function anew after every pass
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]


class StepCompiler(KernelCompiler):
    _library_class = _StepLibrary

    def define_pipelines(self) -> list[Any]:
        pipelines, state = super().define_pipelines(), self.state
        state.library.attributes = self._attributes()
        # Numba knows a step by its entry point. With no machine code, any new built-in will do.
        state.targetctx.get_executable = lambda *_: object().__sizeof__
        return pipelines

    def _attributes(self) -> tuple[str, ...]:
        # A call costs little beside a loop, and one huge function is slow to optimise.
        instructions = dis.get_instructions(self.state.func_id.func)
        return ("noinline",) if any("JUMP_BACKWARD" in each.opname for each in instructions) else ()


class ColdStepCompiler(StepCompiler):
    def _attributes(self) -> tuple[str, ...]:
        return "noinline", "minsize", "optsize"
