"""Measures an allocator while it trains, through the same runner as every other policy."""

import math
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bmt_gym import Comparison, Method, compare, load_scenario
from bmt_gym.io.files import write_csv, write_png
from bmt_gym.plotting.curves import add_legend, line_styles, plain_text, use_log_scale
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


def save_curve(files: list[Path], curve: list[Point], final: Comparison, scenario: str) -> None:
    """Write the learning curve to two files: as a table, and as a figure."""
    table = pd.DataFrame(curve, dtype=object)  # pulls stay whole numbers beside a None
    write_csv(table, files[0])
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for choice, style in zip(CHOICES, line_styles(), strict=False):
        waits = table[f"{choice}_wait"]
        axes.plot(table["round"], waits, marker="o", label=f"learned, {choice}", **style)
    for method, dash in zip(BASELINES, (":", "--"), strict=True):
        axes.axhline(mean_wait(final, method), color="grey", ls=dash, label=method)
    for stage, last in {point.stage: point.round for point in curve}.items():
        axes.axvline(last, color="lightgrey", linewidth=1, zorder=0)
        axes.text(
            last, 1, f"{stage} ", ha="right", va="bottom", transform=axes.get_xaxis_transform()
        )
    use_log_scale(axes, "y")
    axes.set(xlabel=f"rounds ({curve[-1].pulls:,} pulls in all)", xlim=(0, None))
    axes.set_ylabel(f"mean pulls to find an effect on{plain_text(Path(scenario).name)}")
    axes.spines[["top", "right"]].set_visible(False)
    add_legend(figure, axes)
    write_png(figure, files[1])
