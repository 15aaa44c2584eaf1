"""Every use of Numba's private parts, with what the public way would cost.

`tests/jit/test_internals.py` has a test for each thing assumed here: after upgrading Numba, run it
first. The costs were measured with Numba 0.68, on the `paper` scenario.
"""

import contextlib
import functools
import gc
import pickle
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    unbox,
)

from .. import interrupts, progress

# With reference counting, which `_nrt` turns off, `compare` takes eight times as long.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
# Wrappers that nothing calls would add half again to the time to compile.
INLINED = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
_RUNTIME = re.compile(rb"NRT_|_numba_hashsecret")  # symbols that only a ready compiler defines
_CACHE_LINE = 64
_methods: dict[Any, type] = {}


def entry_point(function: Any, signature: tuple[Any, ...], store: Any) -> Callable[..., Any]:
    """Compile `function`, through a `cache.Store` if there is one and a folder that can hold it.

    The result checks no argument's type. Numba's dispatcher would make an agent seven times slower.
    """
    arguments = zip(function.__code__.co_varnames, signature, strict=False)
    contents = {name: kind.content for name, kind in arguments if isinstance(kind, Kept)}
    dispatcher = numba.njit(locals=contents, **_OPTIONS)(function)
    context, folder = dispatcher.targetctx, store and _cache_folder(function)
    processor = context.codegen().magic_tuple()
    if folder and (code := store.read(folder, processor)):
        return _load(code, context)
    # LLVM calls Python back, and drops any exception that is raised there.
    with progress.compiling(), _gc_paused(), interrupts.held(try_at_once=True):
        dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    if folder and not compiled.library.has_dynamic_globals:  # addresses that only this process has
        store.write(folder, processor, dumps(compiled._reduce()))
    return compiled.entry_point


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Each collection would visit all the compiler's objects, for a twentieth of its time."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        yield


def _cache_folder(function: Any) -> Path | None:
    """Where `cache=True` would keep its code, whose index would load stale or damaged code."""
    with contextlib.suppress(RuntimeError, OSError):
        return Path(FunctionCache(function).cache_path)
    return None


def _load(code: bytes, context: Any) -> Any:
    """Numba's own loading begins by readying its compiler, which takes a third of a second."""
    with global_compiler_lock:
        if _RUNTIME.search(code):
            context.refresh()
        parts = pickle.loads(code)
        with interrupts.held():  # LLVM calls Python back for the code, and would go on without it
            return CompileResult._rebuild(context, *parts).entry_point


class Kept(numba.types.Type):
    """The type of an argument that is passed as `[value]`, and that the function sees as `value`.

    The first call unboxes the value and appends its bytes to the list, where later calls read them.
    Unboxing every array of the state anew would take longer than a pull.
    """

    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Kept({content})")

    @property
    def key(self) -> Any:
        return self.content

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.content else None


register_model(Kept)(models.OpaqueModel)


@unbox(Kept)
def _unbox_once(kind: Kept, holder: Any, boxing: Any) -> NativeValue:
    context, builder, python = boxing.context, boxing.builder, boxing.pyapi
    second = context.get_constant(numba.intp, 1)
    address = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", python.list_size(holder), second)):
        builder.call(_keeper(kind.content, boxing), [holder])
    is_kept = builder.icmp_signed(">", python.list_size(holder), second)
    with builder.if_then(is_kept, likely=True):
        builder.store(python.bytes_as_string(python.list_getitem(holder, second)), address)
    return NativeValue(builder.load(address), is_error=builder.not_(is_kept))


def _keeper(content: Any, boxing: Any) -> Any:
    """A function that does the first call's work. It is long, and is not worth optimising."""
    context, module = boxing.context, boxing.builder.module
    signature = ir.FunctionType(ir.VoidType(), [boxing.pyapi.pyobj])
    function = ir.Function(module, signature, module.get_unique_name("keep"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optnone")
    builder, (holder,) = ir.IRBuilder(function.append_basic_block()), function.args
    python = context.get_python_api(builder)
    value = python.list_getitem(holder, context.get_constant(numba.intp, 0))
    native = python.to_native_value(content, value)
    with builder.if_then(builder.not_(native.is_error)):
        start = builder.bitcast(cgutils.alloca_once_value(builder, native.value), python.cstring)
        size = context.get_constant(numba.intp, context.get_abi_sizeof(native.value.type))
        kept = python.bytes_from_string_and_size(start, size)
        python.list_append(holder, kept)
        python.decref(kept)
    builder.ret_void()
    return function


@lower_cast(Kept, numba.types.BaseTuple)
def _read_kept(context: Any, builder: Any, kind: Kept, content: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, context.get_value_type(content).as_pointer()))


def add_method(method: Any) -> None:
    """Type and lower calls of a named tuple's `method`, as Numba does for those of a `jitclass`.

    `overload_method` will not do: a name that it adds hides that field in every named tuple.
    """
    options = INLINED | {"forceinline": not hasattr(method, "is_apart")}
    if hasattr(method, "is_vectorised"):
        options["fastmath"] = {"reassoc", "contract"}
    compiled = functools.cache(lambda: numba.njit(**options)(method))

    class Call(AbstractTemplate):
        key = method

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            plain = (self.this, *map(_widened, arguments))
            return numba.typeof(compiled()).get_call_type(self.context, plain, keywords).as_method()

    @lower_builtin(method, numba.types.VarArg(numba.types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if len(signature.args[0]) == 0:  # Numba leaves out a receiver that has no fields
            arguments = [context.get_constant_undef(signature.args[0]), *arguments]
        call = context.get_function(numba.typeof(compiled()), signature)
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)

    _methods[method] = Call


def _widened(kind: Any) -> Any:
    """Neither a constant nor a narrow integer is a reason to compile a method again."""
    plain = numba.types.unliteral(kind)
    return numba.int64 if plain == numba.int32 else plain


@infer_getattr
class _StructMethods(AttributeTemplate):
    key = numba.types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        template = _methods.get(getattr(owner.instance_class, name, None))
        return template and numba.types.BoundFunction(template, owner)


@intrinsic
def prefetch(typing_context: Any, array: Any, first: Any, lines: Any) -> Any:
    """Start loading a few cache lines, from a flat index on. It reads nothing, so it cannot fault.

    Without it, a vector environment of 1,024 copies is a sixth slower.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        with cgutils.for_range(builder, arguments[2]) as loop:
            offset = builder.mul(loop.index, loop.index.type(_CACHE_LINE))
            builder.call(hint, [builder.gep(start, [offset]), word(1), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp, numba.intp), generate


@intrinsic
def move(typing_context: Any, target: Any, to: Any, source: Any, first: Any, count: Any) -> Any:
    """`target.flat[to : to + count] = source.flat[first : first + count]`, which may overlap.

    Numba's own assignment of a slice allocates.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ends = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [index])
            for kind, array, index in ((target, *arguments[:2]), (source, *arguments[2:4]))
        )
        size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        cgutils.raw_memmove(builder, *ends, arguments[4], size)
        return context.get_dummy_value()

    if target.dtype != source.dtype or not target.layout == source.layout == "C":
        return None
    return numba.void(target, numba.intp, source, numba.intp, numba.intp), generate


@intrinsic
def call_python(typing_context: Any, address: Any, numbers: Any) -> Any:
    """Call the live Python function at `address`, and pass on any exception that it raises.

    `numba.objmode` takes several times as long, and turns Ctrl-C into a `SystemError`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        values = zip(
            numbers, cgutils.unpack_tuple(builder, arguments[1], len(numbers)), strict=True
        )
        boxed = [python.from_native_value(kind, value) for kind, value in values]
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), boxed)
        for item in boxed:
            python.decref(item)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        number = cgutils.alloca_once_value(builder, ir.DoubleType()(0.0))
        with builder.if_then(builder.icmp_unsigned("!=", result, python.borrow_none())):
            builder.store(python.float_as_double(result), number)
        python.decref(result)
        with cgutils.if_unlikely(builder, python.c_api_error()):
            context.call_conv.return_exc(builder)
        return builder.load(number)

    return numba.float64(numba.intp, numbers), generate


@intrinsic
def check_signals(typing_context: Any) -> Any:
    """Run Python's signal handlers, and pass on any exception."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(cgutils.int32_t, [])
        check = cgutils.get_or_insert_function(builder.module, kind, "PyErr_CheckSignals")
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.call(check, []))):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba.void(), generate
