"""Numba's compiler, less the work that kernels do not need. It uses Numba's private parts.

Numba optimises each function together with all that it calls, and makes machine code for it, so a
kernel five calls deep is compiled six times. Here only an entry point is optimised and built.
`tests/jit/test_compiler.py` has a test for each thing assumed.
"""

import contextlib
import gc
import inspect
from collections import Counter
from collections.abc import Collection, Iterator
from types import BuiltinFunctionType, CodeType, SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core import (
    analysis,
    codegen,
    compiler,
    config,
    ir,
    lowering,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.extending import models, register_model

from .. import interrupts
from ..fingerprint import OURS, package_of

structs: set[Any] = set()
_pipelines: dict[bool, Any] = {}

# These serve closures, `with`, array expressions, reference counts, and the names below.
_RARELY_NEEDED = {
    untyped_passes.IRProcessing,
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.NoPythonSupportedFeatureValidation,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.DumpParforDiagnostics,
}
_SPECIAL_NAMES = {"hasattr", "isinstance", "literal_unroll", "literally", "objmode"}


class Compiler(compiler.CompilerBase):
    """The `pipeline_class` of every kernel, method and entry point."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = _Library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        is_simple = _is_simple(state.func_id.func)
        if is_simple not in _pipelines:  # they depend on no option that differs between kernels
            usual = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
            _pipelines[is_simple] = _Pipeline(usual, _RARELY_NEEDED if is_simple else ())
        return [_pipelines[is_simple]]


class _Pipeline(PassManager):
    def __init__(self, usual: Any, skipped: Collection[type]) -> None:
        super().__init__(usual.pipeline_name)
        for step, purpose in usual.passes:
            if step not in skipped:
                self.add_pass(_Lowering if step is typed_passes.NativeLowering else step, purpose)
        self.finalize()

    def _runPass(self, index: int, step: Any, state: Any) -> None:
        """Without the timing and logging, which take longer than most of the passes."""
        step.analysis = self._analysis
        step.run_pass(state)


@contextlib.contextmanager
def hurried(typing_context: Any) -> Iterator[None]:
    """While it lasts, each operation is typed once, and nothing searches for garbage.

    Numba would work out the type of each `a + b` several times over, and each search would visit
    the compiler's millions of objects. Each costs a tenth of the time.
    """
    resolve = typing_context.resolve_function_type
    known: dict[Any, Any] = {}

    def resolve_once(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function, BuiltinFunctionType | types.Function):
            return resolve(function, arguments, keywords)
        key = function, *arguments
        if known.get(key) is None:
            known[key] = resolve(function, arguments, keywords)
        return known[key]

    with contextlib.ExitStack() as stack:
        stack.enter_context(global_compiler_lock)
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        stack.callback(setattr, typing_context, "resolve_function_type", resolve)
        typing_context.resolve_function_type = resolve_once
        yield


def _is_simple(function: Any) -> bool:
    """A user's function never counts, so that it may use all of Numba."""
    code = function.__code__
    return (
        package_of(function.__module__ or "") in OURS
        and _SPECIAL_NAMES.isdisjoint(code.co_names)
        and not any(isinstance(constant, CodeType) for constant in code.co_consts)
        and not inspect.isgeneratorfunction(function)
    )


class _Library(codegen.JITCodeLibrary):
    """One function's LLVM code, left as it is written unless it talks to Python."""

    _shared_module: Any

    @property
    def codegen(self) -> Any:
        return self._codegen if self._needs_address else SimpleNamespace(set_env=lambda *_: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return super().get_pointer_to_function(name) if self._needs_address else 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        # Only code with an environment, which every wrapper has, needs an address of its own.
        module = self._final_module
        self._needs_address = bool(_environments(module))
        if not self._needs_address:
            for function in _defined(module):
                if function.linkage.name == "external":
                    function.linkage = "weak_odr"  # two callees may define the same helper
            self._finalized = True
            return
        self._link_callees(module)
        options = binding.create_pipeline_tuning_options(int(config.OPT))
        options.loop_vectorization, options.slp_vectorization = config.LOOP_VECTORIZE, False
        options.loop_unrolling = False  # it takes a fifth of LLVM's time, and no kernel gains
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(module, builder)
        with interrupts.held():  # LLVM calls Python back, and would drop the exception
            self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """What Numba's own compiler links to, if a function that it compiles calls a kernel."""
        self._ensure_finalized()
        if not self._needs_address and self._shared_module is None:
            self._shared_module = self._final_module.clone()
            self._link_callees(self._shared_module)
        return super()._get_module_for_linking()

    def serialize_using_object_code(self) -> tuple[str, str, tuple[bytes, bytes]]:
        """Nothing links to an entry point, so its names will do in place of all its LLVM code."""
        functions = (f for f in _defined(self._final_module) if f.linkage.name == "external")
        names = "".join(
            f'define void @"{function.name}"() {{ ret void }}' for function in functions
        )
        bitcode = binding.parse_assembly(names).as_bitcode()
        return self.name, "object", (self._get_compiled_object(), bitcode)

    def _link_callees(self, module: Any) -> None:
        """Give `module` a private copy of all that it calls."""
        own = {item.name for item in (*_defined(module), *_environments(module))}
        raw: dict[Any, None] = {}
        built: dict[Any, None] = {}
        waiting = list(self._linking_libraries)
        for library in waiting:
            if not isinstance(library, _Library) or library._needs_address:
                built[library] = None
            elif library not in raw:
                raw[library] = None
                waiting += library._linking_libraries
        for library in raw:
            module.link_in(library._final_module, preserve=True)
        for library in built:  # last, since LLVM takes from these only what is already called
            self._reload_init.update(library._reload_init)
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in _defined(module):
            if function.name not in own:
                function.linkage = "internal"
        for item in _environments(module):
            if item.name not in own:
                item.linkage = "linkonce_odr"  # dropped if unused, or loading imports its module


def _environments(module: Any) -> list[Any]:
    return [item for item in module.global_variables if "NumbaEnv" in item.name]


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


class _Lower(lowering.Lower):
    """Keeps a variable that never changes as a value, where Numba copies it through the stack."""

    def _find_singly_assigned_variable(self) -> None:
        """Numba's own search finds only those that stay within one block."""
        self._singly_assigned_vars: set[str] = set()
        self._blk_local_varmap: dict[str, Any] = {}
        blocks = self.func_ir.blocks
        homes = {name: label for label, block in blocks.items() for name in _targets(block)}
        assigned = Counter(name for block in blocks.values() for name in _targets(block))
        names = {name for name in homes if assigned[name] == 1} - analysis.must_use_alloca(blocks)
        dominators = analysis.compute_cfg_from_blocks(blocks).dominators()
        for label, used in analysis.compute_use_defs(blocks).usemap.items():
            earlier = {other for other in dominators.get(label, ()) if other < label}
            names -= {name for name in used if homes.get(name) not in earlier}
        self.values = dict.fromkeys(() if self.generator_info else names)

    def emit_environment_object(self) -> None:
        """Code that uses its environment declares it then."""

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self.values:
            self.values[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self.values[name] if name in self.values else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if name not in self.values:
            super().delvar(name)


def _targets(block: Any) -> list[str]:
    return [step.target.name for step in block.find_insts(ir.Assign)]


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "bmt_gym_lowering"
    lowering_class = _Lower


class _Whole(models.TupleModel):
    """A struct as one argument. Numba would take it apart at each call, and then rebuild it."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


@register_model(types.NamedTuple)
def _model(manager: Any, kind: Any) -> Any:
    return (_Whole if kind.instance_class in structs else models.TupleModel)(manager, kind)
