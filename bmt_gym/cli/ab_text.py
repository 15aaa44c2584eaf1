"""The table that `bmt-gym analyze` prints for an A/B/n test."""

import math

from ..analysis.ab.results import ABAnalysis
from ..core.report import LARGEST_E_VALUE


def variant_rows(analysis: ABAnalysis) -> list[tuple[str, ...]]:
    """The header, then the variants. A lone control has a row of its own."""
    table, rows = analysis.table, []
    has_levels = analysis.levels is not None
    for row in table.to_dict("records"):
        e_value, side = row["e_value"], [row["direction"]] * (analysis.question.direction == "both")
        verdict = "not found" if row["count"] else "no data"
        rows.append(
            (
                row["arm"],
                f"{row['count']:,}",
                _shown(row["control_estimate"] + row["estimate"], ".4g"),
                _shown(row["estimate"], "+.3g"),
                f"{_shown(row['lower'], '+.3g', '-inf')} to {_shown(row['upper'], '+.3g', '+inf')}",
                _shown(row["lift"], "+.1%"),
                f"{e_value:.3g}" if e_value < LARGEST_E_VALUE / 2 else f">{LARGEST_E_VALUE:g}",
                *([f"{row['level']:.2g}"] if has_levels else []),
                ", ".join(["discovery", *side]) if row["discovery"] else verdict,
            )
        )
    if analysis.experiments is None:
        count, mean = analysis.control_counts[0], _shown(analysis.control_estimates[0], ".4g")
        rows.append((analysis.question.control, f"{count:,}", mean, *[""] * 4, "control"))
    header = "arm", "count", "mean", "difference", "its bounds", "lift", "e-value"
    return [(*header, *["level"] * has_levels, "decision"), *rows]


def _shown(number: float, form: str, missing: str = "") -> str:
    return missing if math.isnan(number) else format(number, form)
