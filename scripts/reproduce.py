"""Redraw the figures of both papers, with our methods added, from the files in studies/.

Usage: python scripts/reproduce.py [FOLDER] [paper | collaboration | streams]...

Each study runs into its own subfolder, which also gets a full report, and resumes if interrupted.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import bmt_gym
from bmt_gym import StudyResults
from bmt_gym.cli.console import run
from bmt_gym.plotting.curves import add_legend, draw_curves, draw_level
from bmt_gym.settings import unknown
from bmt_gym.simulate.metrics import TARGET_TPR
from bmt_gym.study.report import draw_sweep

STUDIES = Path(__file__).parents[1] / "studies"
Figures = Iterator[tuple[str, Figure]]


def panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(10 if columns > 1 else 6.4, 0.8 + 3.2 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def tpr_figure(study: StudyResults, scenario: str, title: str) -> Figure:
    figure, [[axes]] = panels(1, 1)
    draw_curves(axes, study.curves[study.curves["scenario"] == scenario], "tpr", TARGET_TPR)
    axes.set_title(title)
    add_legend(figure, axes)
    return figure


def sweep(axes: Axes, summary: pd.DataFrame, family: str, field: str, measure: str) -> None:
    draw_sweep(axes, summary[summary["family"] == family].dropna(subset=field), field, measure)
    axes.set_title(family)


def paper(study: StudyResults) -> Figures:
    yield "paper-figure-1", tpr_figure(study, "paper", "50 arms, 2 at +1, 10% Lévy outliers")
    summary = study.summary.dropna(subset="n_arms")
    published = summary[summary["method"] == "e-process/catoni"].set_index("scenario")
    ratio = summary["pulls_to_target"] / summary["scenario"].map(published["pulls_to_target"])
    summary["pulls_relative_to_e-process"] = ratio
    figure, [row] = panels(1, 3)
    for axes, family in zip(row, summary["family"].unique(), strict=True):
        axes.sharey(row[0])
        sweep(axes, summary, family, "n_arms", "pulls_relative_to_e-process")
        axes.label_outer()
    add_legend(figure, row[0])
    yield "paper-figure-2", figure
    yield "paper-figure-3", tpr_figure(study, "heavy", "50 arms, 2 at +5, Student t(2) noise")


def collaboration(study: StudyResults) -> Figures:
    title = "Five agents on the same samples (10 arms, 2 non-null)"
    yield "collaboration", tpr_figure(study, "paper", title)


def streams(study: StudyResults) -> Figures:
    summary = study.summary
    tight = [uniform_null_mfdr(row.method, row.non_null_share) for row in summary.itertuples()]
    summary["mFDR,_were_null_p-values_uniform"] = tight
    layouts = {
        "stream-gaussian": ("stream-gaussian", ["n_arms", "budget"], ["pulls", "bdr"]),
        "stream-bernoulli": ("stream-bernoulli", ["n_arms", "budget"], ["pulls", "bdr"]),
        "stream-outliers": ("stream-outliers", ["budget"], ["fdr", "bdr"]),
        "stream-rules": (
            "stream-gaussian",
            ["non_null_share"],
            ["mfdr", summary.columns[-1], "pulls"],
        ),
    }
    for name, (family, fields, measures) in layouts.items():
        figure, grid = panels(len(fields), len(measures))
        for row, field in zip(grid, fields, strict=True):
            for axes, measure in zip(row, measures, strict=True):
                sweep(axes, summary, family, field, measure)
                if "fdr" in measure.lower():
                    draw_level(axes, bmt_gym.load_stream(family).fdr)
        add_legend(figure, grid[0, 0])
        yield name, figure


def uniform_null_mfdr(method: str, non_null_share: float, repeats: int = 150) -> float:
    """The mFDR of a method's rule, were null p-values uniform and every non-null rejected.

    The real null p-values are so conservative that the rules' differences do not show in them.
    """
    if np.isnan(non_null_share):
        return np.nan
    scenario, rng = bmt_gym.load_stream("stream-gaussian"), np.random.default_rng(0)
    false = rejections = 0
    for null in rng.random((repeats, scenario.n_experiments)) >= non_null_share:
        rule = bmt_gym.online_rule(method.split("/")[2], scenario.fdr)
        false += np.sum([rule.test(p_value) for p_value in rng.random(null.size) * null] & null)
        rejections += rule.rejections
    return false / (rejections + repeats)


def main() -> None:
    out = Path(sys.argv[1] if sys.argv[1:] else "results/papers")
    drawers = {draw.__name__: draw for draw in (paper, collaboration, streams)}
    for name in sys.argv[2:] or drawers:
        if name not in drawers:
            raise unknown("study", name, drawers)
        study = bmt_gym.run_study(STUDIES / f"{name}.toml", out / name, progress=True)
        for stem, figure in drawers[name](study):
            for kind in ("pdf", "png"):
                figure.savefig(out / f"{stem}.{kind}", dpi=110)
            print(out / f"{stem}.png")


if __name__ == "__main__":
    run(main)
