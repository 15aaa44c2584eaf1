"""Scenarios by name, and from files."""

from pathlib import Path
from typing import Any, NamedTuple

from ..settings import read_toml, unknown
from ..streams.presets import STREAM_PRESETS
from ..streams.scenario import StreamScenario
from .scenario import Scenario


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


def load_scenario(source: str | Path | Scenario = "paper", /, **changes: Any) -> Scenario:
    """A scenario from a preset's name, a TOML file or a `Scenario`, with any fields changed."""
    scenario = load_any(source, **changes)
    if isinstance(scenario, StreamScenario):
        raise ValueError("that is a stream: use load_stream, or bmt_gym/ExperimentStream-v0")
    return scenario


def load_stream(source: str | Path | StreamScenario, /, **changes: Any) -> StreamScenario:
    """The same for a stream of experiments."""
    scenario = load_any(source, **changes)
    if isinstance(scenario, Scenario):
        raise ValueError(f"that is not a stream of experiments, like {', '.join(STREAM_PRESETS)}")
    return scenario


def load_any(source: Any, /, **changes: Any) -> Scenario | StreamScenario:
    """Either kind. A file is a stream if it has `n_experiments`, or replays an `experiment`."""
    if isinstance(source, Scenario | StreamScenario):
        return source.replace(**changes) if changes else source
    if not isinstance(source, str | Path):
        raise ValueError(
            f"a scenario is a preset's name, a TOML file or a Scenario, not {source!r}"
        )
    if source in PRESETS:
        return load_any(Scenario(**PRESETS[str(source)].fields), **changes)
    if source in STREAM_PRESETS:
        return load_any(StreamScenario(**STREAM_PRESETS[str(source)][1]), **changes)
    path = Path(source)
    if not path.is_file():
        raise ValueError(f"there is no file {path}") if path.suffix else _unknown_preset(source)
    fields = read_toml(path)
    replay = fields.get("replay")
    if isinstance(replay, dict) and isinstance(replay.get("file"), str):
        replay["file"] = path.parent / replay["file"]
    base = fields.pop("base", None)
    if base is not None and str(base) not in PRESETS | STREAM_PRESETS:
        raise _unknown_preset(base)
    stream = "n_experiments" in fields or (isinstance(replay, dict) and "experiment" in replay)
    kind = StreamScenario if stream else Scenario
    return load_any(load_any(base, **fields) if base else kind(**fields), **changes)


def _unknown_preset(name: object) -> ValueError:
    return unknown("scenario", name, PRESETS | STREAM_PRESETS)
