"""Keeps compiled code on disk, and loads it only if it is whole and from today's source.

Numba's own cache watches only the function's file, and trusts whatever it reads. This one keeps
Numba's choice of folder and its format for code, and replaces its index.
"""

import contextlib
import functools
import hashlib
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..fingerprint import OURS, EditedError, digest, own_source, package_of, users_sources

_CHECKSUM_BYTES = 32


def fingerprint_of(parts: list[Any], compiled_modules: set[str]) -> str | None:
    """All that decides the code for these functions and classes; None if no file vouches for it."""
    modules = {part.__module__ for part in parts}
    try:
        ours, theirs = own_source(), users_sources(modules, compiled_modules)
    except EditedError:
        return None
    for part in parts:
        if package_of(part.__module__) in OURS:
            continue
        home = sys.modules.get(part.__module__)
        current = functools.reduce(
            lambda o, n: getattr(o, n, None), part.__qualname__.split("."), home
        )
        if part.__module__ not in theirs or current is not part:
            return None  # made in a notebook or in a function, or since reloaded
    versions = [sys.modules[name].__version__ for name in ("numba", "llvmlite", "numpy")]
    return digest(ours, theirs, versions, _constants(theirs))


def _constants(modules: Iterable[str]) -> list[Any]:
    """The global values that users' functions read. They may come from a file, or from anywhere."""
    spaces = [vars(sys.modules[name]) for name in modules if name in sys.modules]
    members = [member for space in spaces for member in space.values()]
    members += [inner for cls in members if isinstance(cls, type) for inner in vars(cls).values()]
    read = {name for f in members if isinstance(f, FunctionType) for name in _names(f.__code__)}
    return [
        (name, _content(space[name])) for space in spaces for name in sorted(read & space.keys())
    ]


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return list(map(_content, value))
    return value if isinstance(value, int | float | complex | str | bytes) else None


class Store:
    """One file for each name and processor, which each new version of the source replaces.

    Its checksum covers the fingerprint, so stale code and damaged code are both just a miss.
    """

    def __init__(self, name: str, fingerprint: str) -> None:
        self.name, self.fingerprint = name, fingerprint

    def read(self, folder: Path, processor: Any) -> bytes | None:
        try:
            stored = self._path(folder, processor).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return code if checksum == self._checksum(code) else None

    def write(self, folder: Path, processor: Any, code: bytes) -> None:
        path = self._path(folder, processor)
        partial = path.with_suffix(f".{secrets.token_hex(8)}")
        try:
            with contextlib.suppress(OSError):  # a full disk costs only the next start's time
                partial.write_bytes(self._checksum(code) + code)
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _path(self, folder: Path, processor: Any) -> Path:
        return folder / f"{self.name}-{digest(processor, sys.implementation.cache_tag)}.nbc"

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(f"{self.name} {self.fingerprint}".encode() + code).digest()
