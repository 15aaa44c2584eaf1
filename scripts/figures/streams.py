"""The figures of the MAB-FDR paper (Yang, Ramdas, Jamieson and Wainwright 2017), and ours.

Usage: python scripts/figures/streams.py FOLDER [TRIALS]
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import bmt_gym
from bmt_gym.study.figures import add_legend
from bmt_gym.study.stream_figures import draw_level, draw_lines

PAPER = ["uniform/lil/lord-3", "lucb/lil/lord-3"]
RULES = ["lond", "lord-3", "lord++", "bonferroni", "uncorrected"]
MOST_TRIALS = 10  # a trial is a whole stream, so a few are plenty
TIGHT_REPEATS = 15  # false rejections are rare, and cheap to simulate without pulls

LABELS = {
    "n_arms": "arms",
    "budget": "most pulls in an experiment",
    "non_null_share": "share of non-null experiments",
    "pulls": "pulls in the stream",
    "bdr": "BDR",
    "fdr": "FDR",
    "mfdr": "mFDR",
    "tight_mfdr": "mFDR, were null p-values uniform",
}


class Sweep(NamedTuple):
    """A comparison for each value of one field of a scenario."""

    scenario: str
    methods: list[str]
    field: str
    values: Sequence[Any]
    changes: dict[str, Any]

    def run(self, trials: int) -> pd.DataFrame:
        tables = []
        for value in self.values:
            changes = {**self.changes, self.field: value}
            result = bmt_gym.compare(self.scenario, self.methods, trials=trials, **changes)
            tables.append(result.summary.assign(**{self.field: value}))
            if self.field == "non_null_share":
                tables[-1]["tight_mfdr"] = [tight_mfdr(result, label) for label in result.methods]
        return pd.concat(tables)


def tight_mfdr(result: bmt_gym.StreamComparison, label: str) -> float:
    """The mFDR of a method's rule, were null p-values uniform and every non-null rejected.

    The real null p-values are so conservative that the rules' differences do not show in them.
    """
    rng, false, rejections = np.random.default_rng(0), [], []
    truths = result.experiments.query("method == @label")["truth"].to_numpy()
    nulls = ~truths.reshape(-1, result.scenario.n_experiments)
    for null in np.repeat(nulls, TIGHT_REPEATS, axis=0):
        rule = bmt_gym.online_rule(result.methods[label].rule, result.scenario.fdr)
        rejected = [rule.test(p_value) for p_value in rng.random(null.size) * null]
        false.append(np.sum(rejected & null))
        rejections.append(rule.rejections)
    return np.mean(false) / (np.mean(rejections) + 1)


CLICKS = [*PAPER, "lucb/bounded/lord-3"]
FIGURES = {
    "stream-gaussian": (
        ("pulls", "bdr"),
        Sweep("stream-gaussian", PAPER, "n_arms", [10, 30, 50, 70, 90, 120], {"budget": 300}),
        Sweep("stream-gaussian", PAPER, "budget", [100, 150, 200, 300, 500, 800], {}),
    ),
    "stream-bernoulli": (
        ("pulls", "bdr"),
        Sweep("stream-bernoulli", CLICKS, "n_arms", [5, 15, 25, 35], {"budget": 5_000}),
        Sweep("stream-bernoulli", CLICKS, "budget", range(5_000, 25_001, 5_000), {}),
    ),
    "stream-outliers": (
        ("fdr", "bdr"),
        Sweep(
            "stream-outliers",
            ["lucb/lil", "lucb/robust"],
            "budget",
            [300, 600, 700, 800, 1_000],
            {"n_experiments": 200},
        ),
    ),
    "stream-rules": (
        ("mfdr", "tight_mfdr", "pulls"),
        Sweep(
            "stream-gaussian",
            [f"lucb/lil/{rule}" for rule in RULES],
            "non_null_share",
            [0.0, 0.1, 0.3, 0.5, 0.7, 0.9],
            {},
        ),
    ),
}


def draw(out: Path, trials: int) -> list[Path]:
    """Save every figure in `out`, from at most `MOST_TRIALS` streams a point."""
    out.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, (measures, *sweeps) in FIGURES.items():
        figure = Figure(figsize=(10, 0.6 + 3.2 * len(sweeps)), layout="constrained")
        grid = figure.subplots(len(sweeps), len(measures), squeeze=False)
        for row, sweep in zip(grid, sweeps, strict=True):
            table = sweep.run(min(trials, MOST_TRIALS))
            for axes, measure in zip(row, measures, strict=True):
                _draw_panel(axes, table, sweep, measure)
        add_legend(figure, grid[0, 0])
        paths.append(out / f"{name}.png")
        figure.savefig(paths[-1], dpi=110)
    return paths


def _draw_panel(axes: Axes, table: pd.DataFrame, sweep: Sweep, measure: str) -> None:
    draw_lines(axes, table, sweep.field, measure, marker="o")
    axes.set(xlabel=LABELS[sweep.field], ylabel=LABELS[measure], title=sweep.scenario)
    axes.set_xticks(list(sweep.values))
    if measure.endswith("fdr"):
        draw_level(axes, bmt_gym.load_stream(sweep.scenario).fdr)
    else:
        axes.set_ylim((-0.02, 1.02) if measure == "bdr" else (0, None))


if __name__ == "__main__":
    print(*draw(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else MOST_TRIALS), sep="\n")
