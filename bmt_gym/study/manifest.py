"""Everything that a study's results depend on, written down."""

import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..core.method import Method, installed_policies
from ..fingerprint import users_sources
from ..io.files import file_digest
from ..io.folder import versions
from ..settings import name_and_options
from .study_file import Cell

FORMAT_VERSION = 1


def make_manifest(seed: int, cells: list[Cell]) -> dict[str, Any]:
    # Nothing tells what a Python object would do next time, so no later run may match this one.
    has_objects = any(_holds_objects(method) for cell in cells for method in cell.methods)
    return {
        **({"a run of methods given as objects, not by name": uuid4().hex} if has_objects else {}),
        "format_version": FORMAT_VERSION,
        "settings": {
            "seed": seed,
            "scenarios": {cell.name: _describe_cell(cell) for cell in cells},
        },
        "seeding": "each chunk of trials uses SeedSequence(seed, spawn_key=(first trial,))",
        "versions": versions(),
    }


def describe_method(method: Method) -> dict[str, Any]:
    """A method's settings, with a digest of each file and each user's module that it rests on."""
    if _holds_objects(method):
        return {"label": method.label}
    described = describe_setting(method.model_dump())
    name, _ = name_and_options(method.policy)
    point = installed_policies(method.entry_points).get(name)
    sources = users_sources([point.module]) if point else None
    return described | {"modules": sources} if sources else described


def _holds_objects(method: Method) -> bool:
    try:
        json.dumps(dict(method), default=os.fspath)
    except TypeError:
        return True
    return False


def _describe_cell(cell: Cell) -> dict[str, Any]:
    return {
        "trials": cell.trials,
        "chunk_size": cell.problem.chunk_size,
        "scenario": describe_setting(cell.scenario.model_dump()),
        "methods": {method.label: describe_method(method) for method in cell.methods},
    }


def describe_setting(setting: Any, key: str = "") -> Any:
    """Settings as strict JSON, with a digest of each table, weights file and module they name."""
    if isinstance(setting, dict):
        # Any option of a user's bandit may name a file.
        keys = {name: "file" if key == "bandit" else name for name in sorted(setting)}
        return {name: describe_setting(setting[name], keys[name]) for name in keys}
    if isinstance(setting, list | tuple):
        return [describe_setting(value, key) for value in setting]
    if key in ("file", "weights") and isinstance(setting, str | Path) and os.path.isfile(setting):
        return {"name": Path(setting).name, "sha256": file_digest(setting)}
    if isinstance(setting, str) and re.fullmatch(r"[\w.]+:[\w.]+", setting):
        return _describe_reference(setting)
    return str(setting) if isinstance(setting, float) and not math.isfinite(setting) else setting


def _describe_reference(reference: str) -> Any:
    module = reference.partition(":")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return reference
    imports = {name: source for name, source in users_sources([module]).items() if name != module}
    described = {"name": reference, "sha256": file_digest(file)}
    return described | {"imports": imports} if imports else described
