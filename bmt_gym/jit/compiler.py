"""Numba's compiler, less the work that kernels do not need. It uses Numba's private parts.

Numba optimises each function together with all that it calls, and makes machine code for it, so a
kernel five calls deep is compiled six times. Here only an entry point is optimised and built.
`tests/jit/test_compiler.py` has a test for each thing assumed.
"""

import inspect
from collections import Counter
from types import CodeType, SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, ir, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.extending import models, register_model

from ..fingerprint import OURS, package_of

structs: set[Any] = set()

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
_LARGE = types.BaseNamedTuple, types.BoundFunction, types.Array


class Compiler(compiler.CompilerBase):
    """The `pipeline_class` of every kernel, method and entry point."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = _Library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        skipped = _RARELY_NEEDED if _is_simple(state.func_id.func) else ()
        pipeline = PassManager("nopython")
        for step, purpose in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if step not in skipped:
                pipeline.add_pass(
                    _Lowering if step is typed_passes.NativeLowering else step, purpose
                )
        pipeline.finalize()
        return [pipeline]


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
        self._needs_address = any("NumbaEnv" in item.name for item in module.global_variables)
        if not self._needs_address:
            for function in _defined(module):
                if function.linkage.name == "external":
                    function.linkage = "weak_odr"  # two callees may define the same helper
            self._finalized = True
            return
        self._link_callees(module)
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """What Numba's own compiler links to, if a function that it compiles calls a kernel."""
        self._ensure_finalized()
        if not self._needs_address and self._shared_module is None:
            self._shared_module = self._final_module.clone()
            self._link_callees(self._shared_module)
        return super()._get_module_for_linking()

    def _link_callees(self, module: Any) -> None:
        """Give `module` a private copy of all that it calls."""
        own = {function.name for function in _defined(module)}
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


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


class _Lower(lowering.Lower):
    """Keeps a function's structs as values, where Numba copies each through the stack."""

    def init(self) -> None:
        super().init()
        assigned = Counter(name for block in self.blocks.values() for name in _targets(block))
        first = () if self.generator_info else _targets(self.blocks[self.firstblk])
        self.values = {
            name: None
            for name in first
            if assigned[name] == 1 and isinstance(self.typeof(name), _LARGE)
        }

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
