"""A folder that one run at a time works in, and that only the same settings and code resume."""

import contextlib
import functools
import importlib.metadata
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import __version__
from ..fingerprint import LIBRARIES, SOURCE, own_source
from .files import write_file

OBJECT = "a Python object"  # the key in a manifest for a setting that no digest can follow
_LOCK = ".lock"
_PARTIAL = re.compile(r"\..+\.[0-9a-f]{16}\.partial")  # as `partial_path` names them
_DIGEST = re.compile(r"[0-9a-f]{16}|[0-9a-f]{64}")


@functools.cache
def versions(*libraries: str) -> dict[str, str]:
    """The software that decides the numbers. Our own source is digested: it may be a checkout."""
    found = {name: importlib.metadata.version(name) for name in (*LIBRARIES, *libraries)}
    return {"bmt-gym": __version__, **found, "bmt-gym source": SOURCE}


@contextlib.contextmanager
def claim_folder(
    file: Path, manifest: dict[str, Any], any_versions: bool = False, salvage: str = ""
) -> Iterator[dict[str, Any]]:
    """Hold the folder of `file` for one run, and give the manifest that it was started with.

    The folder must be new or empty, or `file` must hold this `manifest`. Its `versions` may differ
    only with `any_versions`; `salvage` says how else to use what was done. A run that writes
    `atomically` can be killed at any moment and started again.
    """
    import filelock

    own_source()
    check = functools.partial(_check_manifest, file, manifest, any_versions, salvage)
    folder = file.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    if file.exists():
        check()  # before a lock is left in a stranger's folder
    elif not all(map(_is_leftover, folder.iterdir())):
        raise ValueError(f"{folder} holds other files; choose an empty or new folder")
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"another run is using {folder}") from None
    with lock:
        stored = check() if file.exists() else manifest
        if stored is manifest:
            write_file(file, json.dumps(manifest, indent=2))
        _sweep(folder)
        try:
            yield stored
        finally:
            _sweep(folder)


def read_manifest(file: Path) -> dict[str, Any]:
    try:
        return {**json.loads(file.read_bytes())}
    except (FileNotFoundError, ValueError, TypeError):
        raise ValueError(f"{file} is missing or damaged") from None


def first_difference(old: Any, new: Any, path: str = "") -> str | None:
    """Where two JSON documents first differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if (key in old) != (key in new):
                return f"{path}{key} was {'there' if key in old else 'not there'} before"
            if difference := first_difference(old[key], new[key], f"{path}{key}: "):
                return difference
        return None if list(old) == list(new) else f"{path}the order has changed"
    if old != new and all(_DIGEST.fullmatch(str(value)) for value in (old, new)):
        return f"{path}it has been edited"
    return None if old == new else f"{path}was {str(old)[:80]}, is now {str(new)[:80]}"


def _check_manifest(file: Path, manifest: dict[str, Any], any_versions: bool, salvage: str) -> Any:
    stored, ignored = read_manifest(file), {"versions": None}
    setting = first_difference(stored | ignored, manifest | ignored)
    then = stored.get("versions", {"bmt-gym": "an earlier version"})
    is_ours = (stored | ignored).keys() == manifest.keys()
    if is_ours and not any_versions and (software := first_difference(then, manifest["versions"])):
        advice = "Go back to that software to finish it, or choose another folder"
        problem = f"was started with other software ({software}), and two versions are never mixed"
    elif f'"{OBJECT}": ' in json.dumps(manifest):
        advice = "Choose another folder. To resume, keep such code in a file, as module:Name"
        problem = "cannot tell whether code that is given as objects, not by name, has changed"
    elif setting:
        advice = "Restore them to resume it, or choose another folder"
        problem = f"was made with other settings or files ({setting})"
    else:
        return stored
    raise ValueError(f"{file.parent} {problem}. {advice}. {salvage * is_ours}".strip())


def _sweep(folder: Path) -> None:
    for leftover in filter(_is_leftover, [*folder.glob("*.partial"), *folder.glob("*/*.partial")]):
        leftover.unlink()


def _is_leftover(path: Path) -> bool:
    return path.stat().st_size == 0 if path.name == _LOCK else bool(_PARTIAL.fullmatch(path.name))
