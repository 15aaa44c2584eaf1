"""Measures an allocator while it trains, through the same runner as every other policy."""

import csv
import math
from pathlib import Path
from typing import Any, NamedTuple, get_args

from matplotlib.figure import Figure

from bmt_gym import Comparison, Method, compare, load_scenario
from bmt_gym.study.figures import COLOURS, plain_text
from bmt_gym.study.files import atomically
from bmt_gym.study.metrics import Summary

from .policy import Learned
from .settings import Training
from .weights import Choice, Weights

BASELINES = ("uniform", "adaptive")
CHOICES: tuple[Choice, ...] = get_args(Choice)
_FINAL_FACTOR = 5
# Far from the seeds that people type, so that nobody reports on trials that chose the weights.
_CURVE_SEED, _FINAL_SEED = 2**64, 2**65


class Point(NamedTuple):
    """One evaluation: pulls to target for each way of choosing, or None for never."""

    round: int
    stage: str
    pulls: int  # made in training so far
    argmax: int | None
    sample: int | None
    better: Choice


class Evaluation:
    """The curve's trials are apart from training's, and the final comparison's from both."""

    def __init__(self, settings: Training) -> None:
        self.settings, self.scenario = settings, load_scenario(settings.evaluate_on)

    def point(self, weights: Weights, round: int, stage: str, pulls: int) -> Point:
        ways = [
            Method(policy=Learned(weights._replace(choice=choice)), label=choice)
            for choice in CHOICES
        ]
        argmax, sample = self._compare(ways, self.settings.trials, _CURVE_SEED).summaries
        better: Any = min(argmax, sample, key=_shortfall).method
        return Point(round, stage, pulls, argmax.pulls_to_target, sample.pulls_to_target, better)

    def final(self, weights: Weights) -> Comparison:
        methods = [*BASELINES, Method(policy=Learned(weights), label="learned")]
        return self._compare(methods, _FINAL_FACTOR * self.settings.trials, _FINAL_SEED)

    def _compare(self, methods: list[Any], trials: int, seeds: int) -> Comparison:
        return compare(self.scenario, methods, trials=trials, seed=seeds + self.settings.seed)


def _shortfall(summary: Summary) -> tuple[float, float]:
    return summary.pulls_to_target or math.inf, -(summary.tpr or 0.0)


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
        needed = [getattr(point, choice) or math.nan for point in curve]
        axes.plot(
            rounds,
            needed,
            "o-",
            color=colour,
            markersize=4,
            clip_on=False,
            label=f"learned, {choice}",
        )
    for summary, dash in zip(final.summaries[: len(BASELINES)], (":", "--"), strict=True):
        if summary.pulls_to_target:
            axes.axhline(summary.pulls_to_target, color="grey", ls=dash, label=summary.method)
    for stage, last in {point.stage: point.round for point in curve}.items():
        axes.axvline(last, color="lightgrey", linewidth=1, zorder=0)
        axes.text(
            last, 1, f"{stage} ", ha="right", va="bottom", transform=axes.get_xaxis_transform()
        )
    if axes.dataLim.y1 > 0:  # a log scale needs at least one method that reached the target
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:,.0f}" * (f"{y:e}"[0] in "235"))
    axes.set(xlabel=f"rounds ({curve[-1].pulls:,} pulls in all)", xlim=(0, None))
    axes.set_ylabel(f"pulls to target on{plain_text(scenario)} (no point: never)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, columnspacing=1)
    return figure
