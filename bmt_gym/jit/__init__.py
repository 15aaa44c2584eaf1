"""How the library's inner loops are compiled, once, for every interface.

State lives in NumPy arrays, grouped into named tuples. `struct` lets compiled code call such a
tuple's methods, so one loop serves any policy with any evidence and is specialised to each pair.
`bind` is the way in from Python, and `Callback` the way back out.

Kernels allocate nothing, which lets Numba drop its reference counting. They check no index, so
Python validates whatever comes from outside first. To debug one, set `NUMBA_DISABLE_JIT=1`.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from ..fingerprint import digest
from .cache import Store, fingerprint_of
from .internals import INLINED, Kept, add_method, entry_point
from .intrinsics import call_python
from .plain import interpret
from .state import portable

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Records = Any  # an array with a structured dtype; compiled code reads its fields as attributes

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])
_ARGUMENT_TYPES = {
    int: numba.int64,
    float: numba.float64,
    NDArray[np.float32]: numba.float32[::1],
    Ints: numba.int64[::1],
    Floats: numba.float64[::1],
    Bools: numba.boolean[::1],
}
_TYPED_FLAGS = 0x1 | 0x2 | 0x400  # C-contiguous, Fortran-contiguous, writeable
_compiled_modules = {__name__}
_entry_points: dict[Any, Any] = {}


def records(**fields: type | tuple[type, int]) -> np.dtype[np.void]:
    """A structured dtype, which keeps one arm's numbers together in memory."""
    return np.dtype(list(fields.items()), align=True)


def kernel(function: _Decorated) -> _Decorated:
    """Let compiled code call `function`. From Python it stays an ordinary function."""
    _compiled_modules.add(function.__module__)
    return register_jitable(**INLINED)(function)


def struct(cls: _Decorated) -> _Decorated:
    """Let compiled code call the public methods of a `NamedTuple` class, by position only."""
    _compiled_modules.add(cls.__module__)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            add_method(member)
    return cls


def apart(method: _Decorated) -> _Decorated:
    """Compile a struct's large method once, and not into each caller, which could take minutes.

    Each call then copies the whole struct, which can cost as much as a pull.
    """
    vars(method)["is_apart"] = True
    return method


def vectorised(method: _Decorated) -> _Decorated:
    """Let a struct's method take its sums and products in any order, and so several terms at once.

    That changes only their rounding. Infinities and NaN keep their meaning.
    """
    vars(method)["is_vectorised"] = True
    return method


class _Bound(functools.partial[Any]):
    source: tuple[Any, ...]  # the function, and its state

    def __reduce__(self) -> tuple[Any, ...]:
        return bind, portable(self.source)


def bind(function: Callable[..., Any], *state: Any) -> Callable[..., Any]:
    """Compile `function` with its leading arguments fixed to `state`. The result pickles.

    The other arguments take their types from their annotations. Calls skip Numba's type dispatch,
    so an array must be contiguous and have exactly the annotated dtype.
    """
    return _bind(function, state, _type_key(state))


class Binder:
    """Binds several functions to one large struct, whose types it reads only once."""

    def __init__(self, state: tuple[Any, ...]) -> None:
        self.state, self.types = state, _type_key(state)

    def __call__(self, function: Callable[..., Any], *more: Any) -> Callable[..., Any]:
        """Any `more` state comes in one tuple with the struct, since each argument slows a call."""
        state = ((self.state, *more) if more else self.state,)
        return _bind(function, state, _type_key(state, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Binder, (portable(self.state),)


def _bind(function: Callable[..., Any], state: tuple[Any, ...], types: Any) -> Callable[..., Any]:
    key = function, types
    if key not in _entry_points:
        _entry_points[key] = _compile(function, state)
    bound = _Bound(_entry_points[key], *([part] if _is_kept(part) else part for part in state))
    bound.source = function, *state
    return bound


def _is_kept(part: Any) -> bool:
    return isinstance(part, tuple) and not numba.config.DISABLE_JIT


def _type_key(state: tuple[Any, ...], known: Binder | None = None) -> Any:
    """What `numba.typeof` depends on, in a hundredth of its time."""
    parts: list[Any] = [state]
    key: list[Any] = []
    while parts:
        if (kind := type(part := parts.pop())) is float or kind is int:
            key.append(kind)
        elif isinstance(part, np.ndarray):
            key += part.dtype, part.ndim, part.flags.num & _TYPED_FLAGS
        elif known and part is known.state:
            key += known.types
        elif isinstance(part, tuple):
            key += kind, len(part)
            parts += part
        else:
            key.append(kind)
    return tuple(key)


def _compile(function: Any, state: tuple[Any, ...]) -> Any:
    if numba.config.DISABLE_JIT:
        return interpret(function, _compiled_modules)
    free = list(inspect.signature(function).parameters.values())[len(state) :]
    fixed = (Kept(numba.typeof(part)) if _is_kept(part) else numba.typeof(part) for part in state)
    signature = (*fixed, *(_ARGUMENT_TYPES[p.annotation] for p in free))
    parts = [function, *_struct_classes(state)]
    role = digest(signature, [(part.__module__, part.__qualname__) for part in parts])
    fingerprint = fingerprint_of(parts, _compiled_modules)
    # Machine code is linked by name, so no two versions of a function may share one.
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{digest(role, fingerprint)}"
    store = Store(f"{function.__name__}-{role}", fingerprint) if fingerprint else None
    return entry_point(renamed, signature, store)


def _struct_classes(state: tuple[Any, ...]) -> Iterator[type]:
    for part in state:
        if isinstance(part, tuple):
            if type(part) is not tuple:
                yield type(part)
            yield from _struct_classes(part)


class _Address(int):
    """A function's address, which keeps the function alive and follows it through pickling."""

    function: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> Self:
        address = super().__new__(cls, id(function))
        address.function = function
        return address

    def __reduce__(self) -> tuple[Any, ...]:
        return _Address, (self.function,)


@struct
class Callback(NamedTuple):
    """A Python function of numbers that compiled code can call. A result of None reads as 0."""

    address: int

    @classmethod
    def to(cls, function: Callable[..., Any]) -> "Callback":
        """Wrap `function`, to be kept in a struct."""
        return cls(_Address(function))

    def call(self, arguments: tuple[float, ...]) -> float:
        """Call it, from a kernel."""
        return call_python(self.address, arguments)
