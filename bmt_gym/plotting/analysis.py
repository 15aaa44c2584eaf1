"""The figure of an analysis."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ..fdr.ebh import log_solo_bar
from ..jit import Floats
from .curves import COLOURS, add_legend, plain_text

if TYPE_CHECKING:
    from ..analysis.results import Analysis

_ARMS_SHOWN = 30
_NAME_WIDTH = 30


def analysis_figure(analysis: "Analysis") -> Figure:
    """The leading arms' evidence against the e-BH line, beside every arm's estimate and count."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    evidence_axes, estimate_axes = figure.subplots(1, 2)
    leaders = analysis.ranking[:_ARMS_SHOWN]
    ranks = np.arange(1, leaders.size + 1)
    line = (log_solo_bar(len(analysis.names), analysis.fdr) - np.log(ranks)) / math.log(10)
    digits = analysis.log_e_values[leaders] / math.log(10)
    estimates = _without_strays(analysis)
    for found, label, colour in ((False, "not found", COLOURS[0]), (True, "discovery", COLOURS[3])):
        group = analysis.rejected == found
        evidence_axes.barh(ranks, digits * group[leaders], color=colour, label=label)
        estimate_axes.scatter(
            estimates[group], analysis.counts[group], 14, color=colour, alpha=0.7, lw=0
        )
    evidence_axes.step(line, ranks, where="mid", color="black", marker=".", label="e-BH line")
    names = [plain_text(analysis.names[arm][:_NAME_WIDTH]) for arm in leaders]
    evidence_axes.set_yticks(ranks, names, fontsize=8)
    evidence_axes.set(
        xlabel="log₁₀ e-value",
        xlim=(max(min(digits.min(), 0), -line[0]), min(max(digits[0], line[0]), 4 * line[0]) + 0.3),
        ylim=(leaders.size + 0.6, 0.4),
    )
    estimate_axes.axvline(analysis.question.threshold, color="grey", linestyle=":")
    estimate_axes.set(
        xlabel="robust estimate (strays at the edge; threshold dotted)", ylabel="measurements"
    )
    estimate_axes.set_ylim(bottom=0, top=1.05 * max(analysis.counts.max(), 1))
    for axes in (evidence_axes, estimate_axes):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(plain_text(textwrap.fill(analysis.headline, 100)))
    add_legend(figure, evidence_axes)
    return figure


def _without_strays(analysis: "Analysis") -> Floats:
    """An arm whose only measurement was an outlier would squeeze all the others into a line."""
    threshold, scale = analysis.question.threshold, analysis.question.assumptions().scale
    trusted = analysis.estimates[analysis.rejected | (analysis.counts >= 10)]
    reach = np.nanmax(np.abs(trusted - threshold), initial=0) + 4 * scale
    return np.clip(analysis.estimates, threshold - reach, threshold + reach)
