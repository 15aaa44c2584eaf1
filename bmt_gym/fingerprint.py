"""Which source code this process is running. Compiled code and studies are both tied to it.

A file says what is in memory only if it has not changed since it was imported. So our own files are
digested when bmt_gym is imported, and the moment of each later import is noted.
"""

import ast
import functools
import hashlib
import importlib.util
import os
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

OURS = ("bmt_gym", "bmt_agents")
LIBRARIES = ("numpy", "scipy", "numba")  # known by their versions
_NOT_A_USERS = {*OURS, *LIBRARIES, *sys.stdlib_module_names}
_RESTART = "has changed since it was imported; start Python again"


class EditedError(ValueError):
    """The code in memory may not be the code on the disk."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def own_source() -> str:
    """`SOURCE`, provided that whatever is imported from now on will be part of it."""
    if _digest_own_files() != SOURCE:
        raise EditedError(f"bmt-gym {_RESTART}")
    return SOURCE


def users_sources(modules: Iterable[str], packages: Collection[str] = ()) -> dict[str, str]:
    """A digest of each of a user's `modules`, and of all that they import, at any depth.

    Installed packages are left out, apart from the modules' own and those in `packages`.
    """
    queue, found, seen = list(modules), {}, set()
    followed = {package_of(name) for name in (*queue, *packages)}
    while queue:
        name = queue.pop()
        if name in seen or package_of(name) in _NOT_A_USERS:
            continue
        seen.add(name)
        file = _file_of(name)
        installed = file and {"site-packages", "dist-packages"} & set(file.parts)
        if file and (package_of(name) in followed or not installed):
            found[name] = _as_imported(name, file)
            parent = name if file.stem == "__init__" else name.rpartition(".")[0]
            queue += [name.rpartition(".")[0] or name, *_imports(file, parent, found[name])]
    return dict(sorted(found.items()))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def _as_imported(name: str, file: Path) -> str:
    current, status = _digest_file(file), file.stat()
    imported = _imported_at.get(name, _STARTED)
    changes = (status.st_mtime_ns, status.st_ctime_ns)
    if name not in sys.modules:
        return current
    if not any(imported < moment <= time.time_ns() for moment in changes):
        _in_memory.setdefault((name, imported), current)
    if _in_memory.get((name, imported)) != current:
        raise EditedError(f"{file} {_RESTART}")
    return current


def _file_of(name: str) -> Path | None:
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        file = getattr(_find(name), "origin", None)
    return Path(file) if file and os.path.isfile(file) else None


def _find(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but it imports no parent package."""
    parent, _, last = name.rpartition(".")
    if not parent:
        module = sys.modules.get(name)
        return getattr(module, "__spec__", None) if module else importlib.util.find_spec(name)
    folders = getattr(_find(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(last, list(folders)) if folders else None


@functools.cache
def _imports(file: Path, package: str, _version: str) -> list[str]:
    """Every name that an import statement anywhere in the file may refer to."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # an extension module, or a draft that nothing has loaded
        return []
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            above = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(filter(None, [*above, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names


def _digest_file(file: str | Path) -> str:
    """The same for either kind of line ending, as a cluster's machines may have both."""
    with open(file, "rb", buffering=0) as source:
        return hashlib.sha256(source.read().replace(b"\r\n", b"\n")).hexdigest()[:16]


def _own_files() -> Iterator[str]:
    """As strings, since `pathlib` would take longer than reading them."""
    for package in OURS:
        for root in getattr(_find(package), "submodule_search_locations", ()):
            for folder, inner, names in os.walk(root):
                inner[:] = sorted(name for name in inner if name.isidentifier() and name[0] != "_")
                code = (n for n in sorted(names) if n.endswith((".py", ".npz")) and n[0] != ".")
                yield from (os.path.join(folder, name) for name in code)


def _digest_own_files() -> str:
    stamps = ((file, os.stat(file)) for file in _own_files())
    return _digest_files(*((f, at.st_size, at.st_mtime_ns, at.st_ctime_ns) for f, at in stamps))


@functools.lru_cache(maxsize=1)
def _digest_files(*stamps: tuple[str, int, int, int]) -> str:
    return digest(*((os.path.basename(file), _digest_file(file)) for file, *_ in stamps))


class _ImportClock:
    """A finder that finds nothing, and notes when each module is imported or reloaded.

    Python keeps no such record. Without it, a policy's file that a notebook writes and then imports
    would look like one edited since its import, and no study could run it.
    """

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        _imported_at[name] = time.time_ns()


_STARTED = time.time_ns()
_imported_at: dict[str, int] = {}
_in_memory: dict[tuple[str, int], str] = {}
SOURCE = _digest_own_files()
sys.meta_path.insert(0, _ImportClock)
