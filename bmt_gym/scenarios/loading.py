"""Scenarios by name, and from files."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..settings import import_object, read_toml, unknown
from .own_bandit import names_a_class
from .scenario import Scenario
from .world import World

Source = str | Path | type | Scenario


def presets_beside(module_file: str, folder: str = "presets") -> dict[str, Path]:
    """The scenario files in a folder, by name. Each opens with a comment that sums it up."""
    files = Path(module_file).with_name(folder).glob("*.toml")
    return dict(sorted((file.stem, file) for file in files))


def summary_of(file: Path) -> str:
    first = file.read_text(encoding="utf-8-sig").partition("\n")[0]
    return first.removeprefix("# ") if first.startswith("# ") else ""


PRESETS = presets_beside(__file__)
TASK_PRESETS = presets_beside(__file__, "tasks")
TASK_FOLDER = Path(__file__).with_name("tasks")


# Each is a `simulate.problem.Problem`. Of those that claim a scenario's fields, the last wins.
KINDS = ("bmt_gym.simulate.multiple_test:MultipleTest", "bmt_gym.streams.problem:Stream")


@functools.cache
def kinds() -> list[Any]:
    return list(map(import_object, KINDS))


def kind_of(source: World | Mapping[str, Any]) -> Any:
    """The one place that tells the kinds apart, by a scenario or by its fields."""
    if isinstance(source, World):
        return next(kind for kind in kinds() if isinstance(source, kind.model))
    return next(kind for kind in reversed(kinds()) if kind.claims(source))


def load_scenario(source: Source = "paper", /, **changes: Any) -> Scenario:
    """A scenario from a preset's name, a TOML file, a bandit's class or a `Scenario`.

    Keywords change its fields.
    """
    return load_as(Scenario, source, changes)


def load_as(model: type[World], source: Any, changes: dict[str, Any]) -> Any:
    scenario = load_any(source, **changes)
    if not isinstance(scenario, model):
        raise ValueError(kind_of(scenario).misplaced)
    return scenario


def table_beside(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A scenario's fields as a file in `folder` gives them, with their table found from there."""
    replay = fields.get("replay")
    if isinstance(replay, dict) and isinstance(replay.get("file"), str):
        return fields | {"replay": replay | {"file": folder / Path(replay["file"]).expanduser()}}
    if isinstance(fields.get("replay.file"), str):
        return fields | {"replay.file": folder / Path(fields["replay.file"]).expanduser()}
    return fields


def load_any(source: Any, /, **changes: Any) -> Any:
    """A scenario of any kind."""
    if isinstance(source, World):
        return source.replace(**changes) if changes else source
    if names_a_class(source):
        return Scenario.model_construct(bandit={"name": source}).replace(**changes)
    if not isinstance(source, str | Path):
        raise ValueError(
            f"a scenario is a preset's name, a TOML file, a class or a Scenario, not {source!r}"
        )
    presets = {name: file for kind in kinds() for name, file in kind.presets.items()}
    path = presets[str(source)] if source in presets else Path(source)
    if not path.is_file():
        missing = ValueError(f"there is no file {path}")
        raise missing if path.suffix else unknown("scenario", source, presets)
    fields = table_beside(read_toml(path), path.parent)
    fields.pop("task", None)  # for the suite alone
    base = fields.pop("base", None)
    if base is not None and str(base) not in presets:
        raise unknown("scenario", base, presets)
    scenario = load_any(base, **fields) if base else kind_of(fields).model(**fields)
    return load_any(scenario, **changes)
