"""The figures of an analysis: its evidence, and its estimates with their intervals."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from ..fdr.ebh import log_critical_value
from ..jit import Floats
from .curves import SIDE_COLOURS, add_legend, name_label, panels, plain_text
from .figure import Figure

_ARMS_SHOWN = 30
_MOST_NAMED = 40


def analysis_figure(
    table: DataFrame, headline: str, fdr: float, thresholds: Sequence[float], scale: float
) -> Figure:
    """The leading arms' evidence against the e-BH line, beside every arm's estimate and count."""
    leaders = table[:_ARMS_SHOWN]
    figure, (evidence_axes, estimate_axes) = panels((10, 2.8 + 0.09 * len(leaders)), 2)
    is_even = table["count"].nunique() == 1  # then the counts would put every arm on one line
    heights = table["log_e_value"] / math.log(10) if is_even else table["count"]
    ranks = np.arange(1, len(leaders) + 1)
    line = (log_critical_value(len(table), fdr) - np.log(ranks)) / math.log(10)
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


def forest_figure(
    table: DataFrame, headline: str, note: str, thresholds: Sequence[float]
) -> Figure:
    """The discoveries, and any other arm that has an interval, in the order of their estimates.

    If they are too many to name, those with the strongest evidence are named beside all of them.
    """
    rows = table[table["discovery"] | table["lower"].notna()]
    named = rows.sort_values(["discovery", "log_e_value"], ascending=False)[:_MOST_NAMED]
    if "p_value" in rows:  # the table is in their order
        named = rows.sort_values("discovery", ascending=False, kind="stable")[:_MOST_NAMED]
    is_crowded = len(rows) > len(named)
    size = 11 if is_crowded else 8, 2.2 + 0.17 * max(len(named), 4)
    (figure, axes), width = panels(size, 1 + is_crowded), 11 * size[0]
    named = _draw(axes[0], named, thresholds)
    axes[0].set_yticks(range(len(named)), [*map(name_label, named["arm"])], fontsize=8)
    if is_crowded:
        _draw(axes[1], rows, thresholds)
        axes[0].set_title(f"The {len(named)} with the strongest evidence", fontsize=10)
        axes[1].set_title(f"All {len(rows):,}", fontsize=10)
        axes[1].set_ylabel("rank of the estimate")
    if not rows["discovery"].all():
        note += " Grey arms are not discoveries."
    if np.isinf(rows[["lower", "upper"]].to_numpy()).any():
        note += " An arrow marks an infinite end."
    figure.suptitle(plain_text(textwrap.fill(headline, width, max_lines=3)), fontsize=11)
    figure.supxlabel(plain_text(textwrap.fill(note, int(1.4 * width))), fontsize=8)
    return figure


def _draw(axes: Axes, rows: DataFrame, thresholds: Sequence[float]) -> DataFrame:
    """Returns the rows in the order drawn, from the top."""
    is_below = set(rows["direction"].dropna()) == {"below"}
    rows = rows.sort_values("estimate", ascending=is_below, kind="stable")
    numbers = rows[["lower", "estimate", "upper"]].to_numpy(float).T
    known = np.append(numbers[np.abs(numbers) < 1e290], thresholds)
    margin = 0.08 * (np.ptp(known) or abs(known[0]) or 1)
    edges = known.min() - margin, known.max() + margin
    (lower, estimates, upper), places = np.clip(numbers, *edges), np.arange(len(rows))
    colours = np.array([SIDE_COLOURS[side] for side in rows["direction"].fillna("")], str)
    is_crowded = len(rows) > _MOST_NAMED
    thickness = float(np.clip(300 / max(len(rows), 1), 0.3, 1.5))
    axes.hlines(
        places, lower, upper, colours.tolist(), lw=thickness, alpha=0.6 if is_crowded else 1
    )
    axes.scatter(estimates, places, 2 if is_crowded else 22, "black", marker="s", lw=0, zorder=3)
    for ends, edge, arrow in zip((lower, upper), edges, "<>", strict=True):
        runs_on = ends == edge
        size = 10 if is_crowded else 36
        axes.scatter(ends[runs_on], places[runs_on], size, colours[runs_on], marker=arrow, lw=0)
    for threshold in thresholds:
        axes.axvline(threshold, color="grey", linestyle=":")
    room = max(0.7, 0.01 * len(rows))
    axes.set(
        xlim=(edges[0] - margin / 3, edges[1] + margin / 3),
        ylim=(len(rows) - 1 + room, -room),
        xlabel="estimate and interval (threshold dotted)",
    )
    return rows
