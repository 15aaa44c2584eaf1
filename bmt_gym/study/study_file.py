"""A study file, and the comparisons that it stands for."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, field_validator

from ..core.method import Method, files_beside
from ..scenarios.loading import load_any, table_beside
from ..scenarios.own_bandit import names_a_class
from ..settings import Settings, read_toml
from ..simulate.compare import MAX_TRIALS, plan_comparison
from ..simulate.problem import Problem, problem_of

MAX_CELLS = 1000
# Such a table changes only the fields that it names. Any other, as for `noise`, is one whole value.
_NESTED = ("assumptions", "contamination", "replay", "bandit", "structure", "blocks", "items")
Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS)]


class Family(Settings):
    """One `[[scenarios]]` entry: a scenario, and the variations on it.

    Attributes:
        base: A preset's name, a scenario file, or a bandit's `package.module:Name`.
        name: What to call it; by default, `base`.
        set: Fields to change.
        sweep: Fields with lists of values. Every combination is run.
        along: Fields whose listed values change in step with the first swept field.
        methods, trials: In place of the study's own.
    """

    base: str
    name: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)
    along: dict[str, Any] = Field(default_factory=dict)
    methods: list[Any] | None = None
    trials: Trials | None = None


class Study(Settings):
    """A study file. Its `set` and `sweep` apply to every scenario. See docs/suite.md."""

    title: str = "Study"
    scenarios: Annotated[list[Family], Field(min_length=1)]
    methods: list[Any] | None = None
    trials: Trials | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    set: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)
    format: Literal["parquet", "csv"] = "parquet"

    @field_validator("scenarios", mode="before")
    @classmethod
    def _allow_names(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [{"base": entry} if isinstance(entry, str) else entry for entry in entries]


class Cell(NamedTuple):
    """One comparison: a point of the grid."""

    family: str
    swept: dict[str, Any]
    scenario: Any
    methods: list[Method]
    trials: int

    @property
    def problem(self) -> Problem:
        return problem_of(self.scenario)

    @property
    def name(self) -> str:
        return cell_name(self.family, self.swept)


def load_study(path: Path) -> tuple[Study, list[Cell]]:
    """Read a study and check every cell, so that no mistake waits for hours to show."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    study = Study(**read_toml(path))
    cells = (cell for family in study.scenarios for cell in _expand(study, family, path.parent))
    checked: dict[str, Cell] = {}
    for cell in cells:
        if cell.name in checked:
            raise ValueError(f"two scenarios are called {cell.name!r}; give each its own name")
        if len(checked) == MAX_CELLS:
            raise ValueError(f"a study has at most {MAX_CELLS:,} scenarios")
        checked[cell.name] = cell
    return study, list(checked.values())


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def cell_name(family: str, swept: dict[str, Any]) -> str:
    return ", ".join([family, *(f"{field}={value_text(value)}" for field, value in swept.items())])


def _expand(study: Study, family: Family, folder: Path) -> Iterator[Cell]:
    sweep, along = _lists(family.sweep), _lists(family.along)
    sweep |= {field: values for field, values in _lists(study.sweep).items() if field not in sweep}
    steps = len(next(iter(sweep.values()), ()))
    for field, values in along.items():
        if len(values) != steps:
            raise ValueError(f"along: {field} has {len(values)} values, and the sweep has {steps}")
    if (size := math.prod(map(len, sweep.values()))) > MAX_CELLS:
        raise ValueError(f"a study has at most {MAX_CELLS:,} scenarios, not {size:,}")
    title, base = family.name or family.base, files_beside(family.base, folder)
    base = base if names_a_class(base) else load_any(base)  # a class needs `set` to be complete
    methods = study.methods if family.methods is None else family.methods
    for places in itertools.product(*(range(len(values)) for values in sweep.values())):
        swept = {field: sweep[field][place] for field, place in zip(sweep, places, strict=True)}
        linked = {field: values[places[0]] for field, values in along.items()}
        try:
            changes = _dotted(study.set) | _dotted(family.set) | swept | linked
            scenario = load_any(base, **table_beside(changes, folder))
            sources = methods and [files_beside(method, folder) for method in methods]
            chosen, trials = plan_comparison(
                problem_of(scenario), sources, family.trials or study.trials
            )
        except ValueError as error:
            raise ValueError(f"{cell_name(title, swept)}: {error}") from None
        yield Cell(title, swept, scenario, chosen, trials)


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `assumptions.epsilon` as a nested table; this gives the dotted name back."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if name in _NESTED and isinstance(value, Mapping) and value:
            flat |= {f"{name}.{inner}": item for inner, item in value.items()}
        else:
            flat[name] = value
    return flat


def _lists(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    flat = _dotted(table)
    for field, values in flat.items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"{field} needs a list of values to sweep, not {values!r}")
    return flat
