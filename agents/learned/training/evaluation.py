"""Measures an allocator while it trains, through the same runner as every other policy."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmt_gym import Comparison, Method, compare, load_scenario
from bmt_gym.io.files import write_csv, write_png
from bmt_gym.plotting.curves import add_legend, line_styles, panels, plain_text, use_log_scale
from bmt_gym.simulate.metrics import tpr_curve

from ..policy import Learned
from ..settings import Training
from ..weights import Weights

BASELINES = ("uniform", "adaptive")
_FINAL_FACTOR = 5
# Far from the seeds that people type, so that nobody reports on trials that chose the weights.
_CURVE_SEED, _FINAL_SEED = 2**64, 2**65


class CurvePoint(NamedTuple):
    round: int
    stage: str
    pulls: int  # made in training so far
    mean_wait: float
    pulls_to_target: int | None
    tpr: float


class Evaluation:
    """The curve's trials are apart from training's, and the final comparison's from both."""

    def __init__(self, settings: Training) -> None:
        self.settings, self.scenario = settings, load_scenario(settings.evaluated_on)
        if self.scenario.replay is None and not self.scenario.non_null_count.support()[1]:
            raise ValueError(f"{settings.evaluated_on} has no non-null arm to find")

    def point(self, weights: Weights, round: int, stage: str, pulls: int) -> CurvePoint:
        method = Method(policy=Learned(weights), label="learned")
        comparison = self._compare([method], self.settings.trials, _CURVE_SEED)
        summary, wait = comparison.summaries[0], mean_wait(comparison, "learned")
        return CurvePoint(round, stage, pulls, wait, summary.pulls_to_target, summary.tpr or 0.0)

    def final(self, weights: Weights) -> Comparison:
        methods = [*BASELINES, Method(policy=Learned(weights), label="learned")]
        return self._compare(methods, _FINAL_FACTOR * self.settings.trials, _FINAL_SEED)

    def _compare(self, methods: list[Any], trials: int, seeds: int) -> Comparison:
        seed, checks = seeds + self.settings.seed, seeds == _FINAL_SEED  # once is enough
        scenario = self.scenario if checks else self.scenario.replace(check_bandit=False)
        return compare(scenario, methods, trials=trials, seed=seed)


def mean_wait(comparison: Comparison, method: str) -> float:
    """The mean pulls until a non-null arm is found, counting the budget for one that never is.

    It is the area above the TPR curve, so it exists even where the target is out of reach.
    """
    curve, budget = tpr_curve(comparison.outcomes[method]), comparison.scenario.budget
    return float(budget - np.nan_to_num(curve.mean) @ np.diff(curve.pulls, append=budget))


def save_curve(
    files: list[Path], curve: list[CurvePoint], final: Comparison, scenario: str
) -> None:
    """Write the learning curve to two files: as a table, and as a figure."""
    table = pd.DataFrame(curve, dtype=object)  # pulls stay whole numbers beside a None
    write_csv(table, files[0])
    figure, (axes,) = panels((7, 4))
    waits = final.scenario.stops_early
    heights = table["mean_wait" if waits else "tpr"]
    axes.plot(table["round"], heights, marker="o", label="learned", **next(iter(line_styles())))
    for summary, dash in zip(final.summaries, (":", "--"), strict=False):  # the baselines
        level = mean_wait(final, summary.method) if waits else summary.tpr or 0.0
        axes.axhline(level, color="grey", ls=dash, label=summary.method)
    for stage, last in {point.stage: point.round for point in curve}.items():
        axes.axvline(last, color="lightgrey", linewidth=1, zorder=0)
        axes.text(
            last, 1, f"{stage} ", ha="right", va="bottom", transform=axes.get_xaxis_transform()
        )
    if waits:
        use_log_scale(axes, "y")
    axes.set(xlabel=f"rounds ({curve[-1].pulls:,} pulls in all)", xlim=(0, None))
    measure = "mean pulls to find an effect" if waits else "final TPR"
    axes.set_ylabel(f"{measure} on{plain_text(Path(scenario).name)}")
    add_legend(figure, axes)
    write_png(figure, files[1])
