"""The figure of an analysis."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from pandas import DataFrame

from ..fdr.ebh import log_solo_bar
from ..jit import Floats
from .curves import SIDE_COLOURS, add_legend, name_label, panels, plain_text
from .figure import Figure

_ARMS_SHOWN = 30


def analysis_figure(
    table: DataFrame, headline: str, fdr: float, thresholds: Sequence[float], scale: float
) -> Figure:
    """The leading arms' evidence against the e-BH line, beside every arm's estimate and count."""
    leaders = table[:_ARMS_SHOWN]
    figure, (evidence_axes, estimate_axes) = panels((10, 2.8 + 0.09 * len(leaders)), 2)
    is_even = table["count"].nunique() == 1  # then the counts would put every arm on one line
    heights = table["log_e_value"] / math.log(10) if is_even else table["count"]
    ranks = np.arange(1, len(leaders) + 1)
    line = (log_solo_bar(len(table), fdr) - np.log(ranks)) / math.log(10)
    digits = leaders["log_e_value"].to_numpy() / math.log(10)
    estimates = _clipped_estimates(
        table, float(np.mean(thresholds)), scale and scale + np.ptp(thresholds)
    )
    sides = table["direction"].fillna("").to_numpy()
    for side, colour in SIDE_COLOURS.items():
        if not (group := sides == side).any():
            continue
        label = f"found {side}" if side else "not found"
        evidence_axes.barh(ranks, digits * group[:_ARMS_SHOWN], color=colour, label=label)
        estimate_axes.scatter(estimates[group], heights[group], 14, color=colour, alpha=0.7, lw=0)
    evidence_axes.step(line, ranks, where="mid", color="black", marker=".", label="e-BH line")
    evidence_axes.set_yticks(ranks, [*map(name_label, leaders["arm"])], fontsize=8)
    evidence_axes.set(
        xlabel="log₁₀ e-value",
        xlim=(max(min(digits.min(), 0), -line[0]), min(max(digits[0], line[0]), 4 * line[0]) + 0.3),
        ylim=(len(leaders) + 0.6, 0.4),
    )
    for threshold in thresholds:
        estimate_axes.axvline(threshold, color="grey", linestyle=":")
    estimate_axes.set(
        xlabel="robust estimate (outliers at the edge; threshold dotted)",
        ylabel="log₁₀ e-value" if is_even else "measurements",
    )
    if not is_even:
        estimate_axes.set_ylim(bottom=0, top=1.05 * heights.max())
    figure.suptitle(plain_text(textwrap.fill(headline, 100)))
    add_legend(figure, evidence_axes)
    return figure


def _clipped_estimates(table: DataFrame, threshold: float, scale: float) -> Floats:
    """An arm whose only measurement was an outlier would squeeze all the others into a line."""
    estimates = table["estimate"].to_numpy()
    reliable = estimates[table["discovery"] | (table["count"] >= 10)]
    distances = np.abs(estimates[np.isfinite(estimates)] - threshold)
    scale = scale or (1.5 * float(np.median(distances)) if distances.size else 0.0)
    reach = np.nanmax(np.abs(reliable - threshold), initial=0) + 4 * scale
    return np.clip(estimates, threshold - reach, threshold + reach)
