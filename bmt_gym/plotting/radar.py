"""A radar chart of the suite's scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pandas import DataFrame

from .curves import line_styles, panels, plain_text
from .figure import Figure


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
        axes.plot([], [], ":", color="grey", label=" passes a tag left out")
    axes.set_xticks(angles, [plain_text(str(tag)).strip() for tag in by_tag.index])
    for text, side in zip(axes.get_xticklabels(), np.sin(angles).round(6), strict=True):
        text.set_horizontalalignment("left" if side > 0 else "right" if side < 0 else "center")
    axes.set_yticks([0.25, 0.5, 0.75, 1], ["0.25", "0.5", "0.75", "1"], color="grey", size=8)
    axes.set(ylim=(0, 1.03), rlabel_position=180 / angles.size)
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
    axes.set(xlim=(0, 1), ylim=(len(by_tag) - 0.1, -0.1), xlabel="score")
    figure.legend(loc="outside right center", frameon=False, title="score", alignment="left")
    return figure


def _methods(by_tag: DataFrame, scores: list[float]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for (method, values), score, style in zip(by_tag.items(), scores, line_styles(), strict=False):
        yield plain_text(f"{score:.2f}  {method}"), values.to_numpy(), style
