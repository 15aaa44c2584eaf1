"""Scenarios by name, and from files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ..settings import read_toml, unknown
from .scenario import Scenario
from .world import World


class Preset(NamedTuple):
    summary: str
    fields: dict[str, Any]


_PAPER: dict[str, Any] = {
    "n_arms": 50,
    "non_nulls": 2,
    "effects": 1.0,
    "contamination": {"rate": 0.1},
    "assumptions": {"threshold": 0.0, "sigma": 1.0, "epsilon": 0.1},
    "budget": 20_000,
    "stop": "all-found",
}
_CLEAN: dict[str, Any] = {
    **_PAPER,
    "contamination": {},
    "assumptions": {"threshold": 0.0, "sigma": 1.0, "epsilon": 0.0, "sub_gaussian": True},
}

PRESETS = {
    "paper": Preset("50 arms, 2 at +1, unit normal noise, 10% Lévy outliers near +1000", _PAPER),
    "paper-200": Preset(
        "paper, with 200 arms and 14 at +1",
        {**_PAPER, "n_arms": 200, "non_nulls": 14, "budget": 80_000},
    ),
    "graded": Preset(
        "paper, with 100 arms and 10 spread evenly from +0.75 to +3",
        {
            **_PAPER,
            "n_arms": 100,
            "non_nulls": 10,
            "effects": [0.75 + 0.25 * step for step in range(10)],
            "budget": 40_000,
        },
    ),
    "quiet": Preset("paper, but no outliers arrive", {**_PAPER, "contamination": {}}),
    "suppress": Preset(
        "paper, with all outliers at −1000",
        {**_PAPER, "contamination": {"rate": 0.1, "outliers": -1000.0}, "budget": 60_000},
    ),
    "heavy": Preset(
        "paper, with 2 arms at +5 and Student t(2) noise: p = 1.85, κ = 50",
        {
            **_PAPER,
            "effects": 5.0,
            "noise": {"name": "t", "df": 2},
            "assumptions": {**_PAPER["assumptions"], "sigma": 50 ** (1 / 1.85), "moment": 1.85},
        },
    ),
    "clean": Preset("50 arms, 2 at +1, unit normal noise, ε = 0", _CLEAN),
    "clean-weak": Preset(
        "clean, with 100 arms and 10 at +0.5",
        {**_CLEAN, "n_arms": 100, "non_nulls": 10, "effects": 0.5, "budget": 60_000},
    ),
}


class Kind:
    """What loading needs to know of a kind of problem. `simulate.problem.Problem` has the rest."""

    model: ClassVar[type[World]]
    presets: ClassVar[dict[str, Preset]]
    misplaced: ClassVar[str]  # the error, if one is given where another kind is needed

    @staticmethod
    def claims(fields: Mapping[str, Any]) -> bool:
        """Whether a scenario with these fields is of this kind."""
        return True


KINDS: list[Any] = []  # `bmt_gym` fills it. Of those that claim a scenario's fields, the last wins


def kind_of(source: World | Mapping[str, Any]) -> Any:
    """The one place that tells the kinds apart, by a scenario or by its fields."""
    if isinstance(source, World):
        return next(kind for kind in KINDS if isinstance(source, kind.model))
    return next(kind for kind in reversed(KINDS) if kind.claims(source))


def load_scenario(source: str | Path | Scenario = "paper", /, **changes: Any) -> Scenario:
    """A scenario from a preset's name, a TOML file or a `Scenario`, with any fields changed."""
    return load_as(Scenario, source, changes)


def load_as(model: type[World], source: Any, changes: dict[str, Any]) -> Any:
    scenario = load_any(source, **changes)
    if not isinstance(scenario, model):
        raise ValueError(kind_of(scenario).misplaced)
    return scenario


def load_any(source: Any, /, **changes: Any) -> Any:
    """A scenario of any kind."""
    if isinstance(source, World):
        return source.replace(**changes) if changes else source
    if not isinstance(source, str | Path):
        raise ValueError(
            f"a scenario is a preset's name, a TOML file or a Scenario, not {source!r}"
        )
    presets = {name: preset for kind in KINDS for name, preset in kind.presets.items()}
    fields = dict(presets[str(source)].fields) if source in presets else _read(source, presets)
    base = fields.pop("base", None)
    if base is not None and str(base) not in presets:
        raise unknown("scenario", base, presets)
    scenario = load_any(base, **fields) if base else kind_of(fields).model(**fields)
    return load_any(scenario, **changes)


def _read(source: str | Path, presets: dict[str, Preset]) -> dict[str, Any]:
    path = Path(source)
    if not path.is_file():
        missing = ValueError(f"there is no file {path}")
        raise missing if path.suffix else unknown("scenario", source, presets)
    fields = read_toml(path)
    replay = fields.get("replay")
    if isinstance(replay, dict) and isinstance(replay.get("file"), str):
        replay["file"] = path.parent / replay["file"]
    return fields
