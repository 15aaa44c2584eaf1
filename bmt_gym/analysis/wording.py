"""An analysis in words: users' names within sentences, and its tables as rows of text."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..checks import printable
from ..core.report import LARGEST_E_VALUE
from ..jit import Floats

_MOST_LISTED, _LONGEST_NAME = 12, 80
Analysis = Any  # it imports this module
_MOST_ROUNDS = 20  # of a replay that are shown


def quoted(names: Iterable[str] | str) -> str:
    """As in: “a”, “b” and “c”."""
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    shown = [f"“{printable(name, _LONGEST_NAME)}”" for name in names[:_MOST_LISTED]]
    return listed(shown + [f"{len(names) - len(shown):,} more"] * (len(names) > len(shown)))


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def figure(number: float) -> str:
    """A number that the user gave, in full."""
    return f"{number + 0.0:.12g}".replace("-", "−")


def arm_rows(analysis: Analysis) -> list[tuple[str, ...]]:
    """The arms, in their order. An A/B/n test's lone control has a row of its own."""
    order, ab = analysis.ranking, None if analysis.lifts is None else analysis
    sign, digits = "+" if ab else "", _digits(analysis, 3 if ab else 4)
    forms = [f"{sign}.{count}g" for count in digits[order]]
    estimates, lower, upper = (
        list(map(_shown, numbers[order].tolist(), forms))
        for numbers in (analysis.estimates, analysis.lower, analysis.upper)
    )
    columns = {
        "arm": [analysis.names[place] for place in order],
        "count": [f"{count:,}" for count in analysis.counts[order].tolist()],
        "mean": _column((ab.control_estimates + ab.estimates)[order], ".4g") if ab else [],
        "difference" if ab else "estimate": estimates,
        "interval": [low and f"{low} to {high}" for low, high in zip(lower, upper, strict=True)],
        "lift": _column(ab.lifts[order], "+.1%") if ab else [],
        "e-value": list(map(_e_value, analysis.log_e_values[order].tolist())),
        "p-value": [] if analysis.p_values is None else _column(analysis.p_values[order], ".2g"),
        "level": [] if analysis.levels is None else _column(analysis.levels[order], ".2g"),
        "decision": _decisions(analysis)[order].tolist(),
    }
    optional = ("mean", "interval", "lift", "level")
    del columns["e-value" if columns["p-value"] else "p-value"]
    columns = {name: cells for name, cells in columns.items() if name not in optional or any(cells)}
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    if ab and ab.experiments is None:
        control = {
            "arm": ab.question.control,
            "count": f"{ab.control_counts[0]:,}",
            "mean": _shown(ab.control_estimates[0], ".4g"),
            "decision": "control",
        }
        rows.append(tuple(control.get(name, "") for name in columns))
    return rows


def plan_rows(analysis: Analysis) -> list[tuple[str, ...]]:
    rows = [(arm, str(block)) for arm, block in analysis.planned]
    if wells := analysis.next_wells:
        placed = ((*row, well) for row, well in zip(rows, wells, strict=True))
        return [("arm", "plate", "well"), *placed]
    if analysis.options.pair:
        return [("arm", "pair"), *rows]
    return [("arm", "times"), *((arm, f"{n:,}") for arm, n in Counter(analysis.next).items())]


def replay_rows(analysis: Analysis) -> list[tuple[str, ...]]:
    header = "round", "arms", "measurements", "controls", "discoveries", "of those above"
    rounds = list(enumerate(analysis.replay, start=1))
    rounds = rounds[:: -(len(rounds) // _MOST_ROUNDS + 1)][::-1]  # ending with the last
    return [header, *(tuple(f"{n:,}" for n in (at, *state)) for at, state in rounds)]


def replay_summary(analysis: Analysis) -> str:
    last, total = analysis.replay[-1], analysis.counts.sum()
    return (
        f"That finds {last.shared:,} of the {analysis.rejected.sum():,} arms from "
        f"{last.measurements:,} of the {total:,} measurements ({last.measurements / total:.0%}), "
        "controls aside."
    )


def _digits(analysis: Analysis, least: int) -> np.ndarray:
    """Enough to show two of the width of each arm's interval."""
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = 2 + np.log10(np.abs(analysis.estimates) / (analysis.upper - analysis.lower))
    return np.ceil(np.where(np.isfinite(needed), needed, 0)).clip(least, 15).astype(int)


def _decisions(analysis: Analysis) -> np.ndarray:
    is_two_sided = analysis.question.direction == "both"
    found = np.char.add("discovery, ", analysis.directions) if is_two_sided else "discovery"
    return np.where(analysis.rejected, found, np.where(analysis.counts, "not found", "no data"))


def _e_value(log_e: float) -> str:
    is_shown = log_e < math.log(LARGEST_E_VALUE)
    return f"{math.exp(log_e):.3g}" if is_shown else f">{LARGEST_E_VALUE:g}"


def _column(numbers: Floats, form: str) -> list[str]:
    return [_shown(number, form) for number in numbers.tolist()]


def _shown(number: float, form: str) -> str:
    return "" if math.isnan(number) else format(number, form)
