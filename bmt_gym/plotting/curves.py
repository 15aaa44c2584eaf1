"""Figures of comparisons and of the suite's scores, and the parts that all our figures share."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as AnyFigure
from matplotlib.ticker import LogLocator, NullLocator
from pandas import DataFrame

from ..checks import printable
from .figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
SIDE_COLOURS = {"": "#999999", "above": COLOURS[3], "below": COLOURS[0]}
_NAME_WIDTH = 32
_DASHES = ("-", "--", "-.", ":")


def line_styles() -> Any:
    """An endless supply of `plot` keywords, of which the first 28 differ."""
    pairs = itertools.product(_DASHES, COLOURS)
    return itertools.cycle({"linestyle": dash, "color": colour} for dash, colour in pairs)


def panels(size: tuple[float, float], count: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its axes, side by side."""
    figure = Figure(figsize=size, layout="constrained")
    row = figure.subplots(1, count, squeeze=False, **options)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def draw_lines(axes: Axes, table: DataFrame, x: str, y: str, **more: Any) -> list[Any]:
    """Column `y` against column `x`, a line a method. Returns each one's rows and colour."""
    methods, drawn = table.groupby("method", sort=False), []
    for (label, rows), style in zip(methods, line_styles(), strict=False):
        rows = rows.sort_values(x)
        axes.plot(rows[x], rows[y].astype(float), label=plain_text(str(label)), **style, **more)
        drawn.append((rows, style["color"]))
    axes.spines[["top", "right"]].set_visible(False)
    return drawn


def comparison_figure(curves: DataFrame, target: float, level: float) -> Figure:
    """TPR and FDR against pulls, side by side."""
    figure, (tpr_axes, fdr_axes) = panels((10, 4), 2, sharex=True)
    draw_curves(tpr_axes, curves, "tpr", target)
    draw_curves(fdr_axes, curves, "fdr", level)
    add_legend(figure, tpr_axes)
    return figure


def draw_curves(axes: Axes, curves: DataFrame, rate: str, level: float) -> None:
    """Each method's "tpr" or "fdr", with its 95% band at each pull, and the line to meet."""
    lines = draw_lines(axes, curves, "pull", rate)
    for curve, colour in lines:
        band = curve[f"{rate}_low"], curve[f"{rate}_high"]
        axes.fill_between(
            curve["pull"], *band, color=colour, alpha=min(0.2, 0.4 / len(lines)), lw=0
        )
    if rate == "tpr":
        name, note, top = "true positive rate", "target", 1.04
    else:
        name, note = "false discovery rate", "level"
        top = 1.2 * max(level, curves["fdr"].max(), curves["fdr_high"].max())
    mark_level(axes, level, note)
    active = curves["pull"][curves["tpr"] + curves["fdr"] > 0.002]
    start = max(active.min() / 2, 1) if len(active) else 1
    axes.set(xlabel="pulls", ylabel=name, ylim=(-0.02 * top, top))
    axes.set_xlim(start, max(curves["pull"].max(), 2))
    use_log_scale(axes, "x")


def mark_level(axes: Axes, level: float, note: str) -> None:
    axes.axhline(level, color="grey", linestyle=":")
    axes.annotate(f" {note} {level:g}", (0, level), xycoords=("axes fraction", "data"), va="bottom")


def use_log_scale(axes: Axes, direction: str) -> None:
    """Label it with plain numbers, which read more easily than powers and draw much faster."""
    getattr(axes, f"set_{direction}scale")("log")
    axis = getattr(axes, f"{direction}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(
        LogLocator(subs=(1,) if high > 300 * low else (1, 3) if high > 60 * low else (1, 2, 5))
    )
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_minor_locator(NullLocator())


def add_legend(figure: AnyFigure, axes: Axes) -> None:
    """One legend, under the whole figure, for the lines of `axes`."""
    handles, labels = axes.get_legend_handles_labels()
    columns = max(int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, labels), default=0))), 1)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def plain_text(label: str) -> str:
    """Matplotlib reads `$` as mathematics, and hides labels that start with `_`."""
    lines = (printable(line, 200) for line in label.split("\n"))  # SVG forbids control codes
    return " " + "\n".join(lines).replace("$", r"\$")


def name_label(name: object) -> str:
    """A long name keeps both its ends, since names often differ only in the last few letters."""
    text, half = str(name), _NAME_WIDTH // 2
    text = text if len(text) <= _NAME_WIDTH else f"{text[:half]}…{text[1 - half :]}"
    return plain_text(printable(text, 2 * _NAME_WIDTH))


def radar_figure(by_tag: DataFrame, scores: list[float]) -> Figure:
    """A spoke for each row, and a line for each column, which is labelled with its score.

    A method has no score on a tag whose tasks it all left out. A dotted line passes that spoke.
    """
    if len(by_tag) < 3:
        return _bars(by_tag, scores)
    figure = Figure(figsize=(10, 5))
    axes = figure.add_axes(
        (0.14, 0.08, 0.42, 0.84), projection="polar", theta_offset=np.pi / 2, theta_direction=-1
    )
    angles = np.linspace(0, 2 * np.pi, len(by_tag), endpoint=False)
    widths = np.geomspace(5, 1.2, len(scores)) if len(scores) > 1 else [2.6]
    for (label, values, style), width in zip(_methods(by_tag, scores), widths, strict=True):
        # Each line is thinner than those beneath it, so that equal scores hide none.
        closed, scored = np.r_[: angles.size, 0], np.flatnonzero(~np.isnan(values))
        look = {"linewidth": width, "markersize": 2 * width + 5, **style}
        axes.plot(angles[closed], values[closed], marker=".", label=label, **look)
        if scored.size < angles.size:
            closed = np.append(scored, scored[:1])
            axes.plot(angles[closed], values[closed], ":", color=style["color"], linewidth=1.2)
    if by_tag.isna().any(axis=None):
        axes.plot([], [], ":", color="grey", label=" no score on this kind of task")
    axes.set_xticks(angles, [plain_text(str(tag)).strip() for tag in by_tag.index])
    for text, side in zip(axes.get_xticklabels(), np.sin(angles).round(6), strict=True):
        text.set_horizontalalignment("left" if side > 0 else "right" if side < 0 else "center")
    axes.set_yticks([0.25, 0.5, 0.75, 1], ["0.25", "0.5", "0.75", "1"], color="grey", size=8)
    axes.set(ylim=(0, 1.03 * max(by_tag.max(axis=None), 1)), rlabel_position=180 / angles.size)
    axes.tick_params(axis="x", pad=0)
    axes.grid(color="#ddd")
    axes.spines["polar"].set_visible(False)
    figure.legend(loc="center right", frameon=False, title="score", alignment="left")
    return figure


def _bars(by_tag: DataFrame, scores: list[float]) -> Figure:
    """One or two spokes enclose nothing."""
    figure, (axes,) = panels((9.6, 1.2 + 0.3 * by_tag.size))
    rows, height = np.arange(len(by_tag)), 0.8 / len(scores)
    for place, (label, values, style) in enumerate(_methods(by_tag, scores)):
        heights = rows + (place + 0.5) * height
        axes.barh(heights, values, height, color=style["color"], label=label)
        for level in heights[np.isnan(values)]:
            axes.text(0, level, " left out", color=style["color"], va="center")
    axes.set_yticks(rows + 0.4, [plain_text(str(tag)) for tag in by_tag.index])
    axes.set(
        xlim=(0, max(by_tag.max(axis=None), 1)), ylim=(len(by_tag) - 0.1, -0.1), xlabel="score"
    )
    figure.legend(loc="outside right center", frameon=False, title="score", alignment="left")
    return figure


def _methods(by_tag: DataFrame, scores: list[float]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for (method, values), score, style in zip(by_tag.items(), scores, line_styles(), strict=False):
        yield plain_text(f"{score:.2f}  {method}"), values.to_numpy(), style


def stream_figure(curves: DataFrame, level: float) -> Figure:
    """Pulls, best-arm discoveries and FDR as the stream goes on."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    names = {"pulls": "pulls", "best_discoveries": "best-arm discoveries", "fdr": "FDR"}
    for axes, (column, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        draw_lines(axes, curves, "experiments", column)
        axes.set(xlabel="experiments", ylabel=name)
    draw_level(axes, level)
    add_legend(figure, axes)
    return figure


def draw_level(axes: Axes, level: float) -> None:
    mark_level(axes, level, "level")
    top = 1.1 * axes.get_ylim()[1]
    axes.set_ylim(-0.02 * top, top)
