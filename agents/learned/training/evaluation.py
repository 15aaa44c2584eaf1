"""Measures an allocator while it trains, through the same runner as every other policy."""

import csv
import math
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from matplotlib.figure import Figure

from bmt_gym import Comparison, Method, compare, load_scenario
from bmt_gym.io.files import atomically
from bmt_gym.plotting.curves import COLOURS, plain_text
from bmt_gym.simulate.metrics import tpr_curve

from ..policy import Learned
from ..settings import Training
from ..weights import Choice, Weights

BASELINES = ("uniform", "adaptive")
CHOICES: tuple[Choice, ...] = get_args(Choice)
_FINAL_FACTOR = 5
# Far from the seeds that people type, so that nobody reports on trials that chose the weights.
_CURVE_SEED, _FINAL_SEED = 2**64, 2**65


class Point(NamedTuple):
    """For each way of choosing, the pulls to target (None for never) and the `mean_wait`."""

    round: int
    stage: str
    pulls: int  # made in training so far
    argmax: int | None
    sample: int | None
    better: Choice
    argmax_wait: float
    sample_wait: float


class Evaluation:
    """The curve's trials are apart from training's, and the final comparison's from both."""

    def __init__(self, settings: Training) -> None:
        self.settings, self.scenario = settings, load_scenario(settings.evaluated_on)
        if self.scenario.replay is None and not self.scenario.non_null_count.support()[1]:
            raise ValueError(f"{settings.evaluated_on} has no non-null arm to find")

    def point(self, weights: Weights, round: int, stage: str, pulls: int) -> Point:
        ways = [
            Method(policy=Learned(weights._replace(choice=choice)), label=choice)
            for choice in CHOICES
        ]
        comparison = self._compare(ways, self.settings.trials, _CURVE_SEED)
        needed = {summary.method: summary.pulls_to_target for summary in comparison.summaries}
        waits = {choice: mean_wait(comparison, choice) for choice in CHOICES}
        better = min(CHOICES, key=lambda choice: (needed[choice] or math.inf, waits[choice]))
        return Point(
            round, stage, pulls, needed["argmax"], needed["sample"], better, *waits.values()
        )

    def final(self, weights: Weights) -> Comparison:
        methods = [*BASELINES, Method(policy=Learned(weights), label="learned")]
        return self._compare(methods, _FINAL_FACTOR * self.settings.trials, _FINAL_SEED)

    def _compare(self, methods: list[Any], trials: int, seeds: int) -> Comparison:
        return compare(self.scenario, methods, trials=trials, seed=seeds + self.settings.seed)


def mean_wait(comparison: Comparison, method: str) -> float:
    """The mean pulls until a non-null arm is found, counting the budget for one that never is.

    It is the area above the TPR curve, so it exists even where the target is out of reach.
    """
    curve, budget = tpr_curve(comparison.outcomes[method]), comparison.scenario.budget
    return float(budget - np.nan_to_num(curve.mean) @ np.diff(curve.pulls, append=budget))


def save_curve(folder: Path, curve: list[Point], final: Comparison, scenario: str) -> None:
    """Write `curve.csv` and `curve.png`."""
    with atomically(folder / "curve.csv") as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows([Point._fields, *curve])
    with atomically(folder / "curve.png") as partial:
        _curve_figure(curve, final, scenario).savefig(partial, format="png", dpi=130)


def _curve_figure(curve: list[Point], final: Comparison, scenario: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    rounds = [point.round for point in curve]
    for choice, colour in zip(CHOICES, COLOURS, strict=False):
        needed = [getattr(point, f"{choice}_wait") for point in curve]
        axes.plot(
            rounds,
            needed,
            "o-",
            color=colour,
            markersize=4,
            clip_on=False,
            label=f"learned, {choice}",
        )
    for method, dash in zip(BASELINES, (":", "--"), strict=True):
        axes.axhline(mean_wait(final, method), color="grey", ls=dash, label=method)
    for stage, last in {point.stage: point.round for point in curve}.items():
        axes.axvline(last, color="lightgrey", linewidth=1, zorder=0)
        axes.text(
            last, 1, f"{stage} ", ha="right", va="bottom", transform=axes.get_xaxis_transform()
        )
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(lambda y, _: f"{y:,.0f}" * (f"{y:e}"[0] in "235"))
    axes.set(xlabel=f"rounds ({curve[-1].pulls:,} pulls in all)", xlim=(0, None))
    axes.set_ylabel(f"mean pulls to find an effect on{plain_text(Path(scenario).name)}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, columnspacing=1)
    return figure
