"""Figure 4 of Zhou and Liu (2026): five agents with different bets, alone and merged."""

import math
from pathlib import Path

from matplotlib.figure import Figure

import bmt_gym
from bmt_gym import Comparison, Method
from bmt_gym.study.figures import add_legend, draw_curves

_EPSILON = 0.1


def simulate(trials: int) -> Comparison:
    bets = {
        "λ = √ε" + (f"/{k}" if k > 1 else ""): {"name": "catoni", "lam": math.sqrt(_EPSILON) / k}
        for k in range(1, 6)
    }
    contenders = {"merged by the mean": {"name": "team", "agents": list(bets.values())}, **bets}
    methods = [
        Method(policy="e-process", evidence=evidence, label=label)
        for label, evidence in contenders.items()
    ]
    return bmt_gym.compare("paper", methods, trials=trials, n_arms=10, budget=10_000)


def draw(out: Path, trials: int) -> list[Path]:
    comparison = simulate(trials)
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    draw_curves(axes, comparison, "tpr")
    axes.set_title("Five agents on the same samples (10 arms, 2 non-null)")
    add_legend(figure, axes)
    out.mkdir(parents=True, exist_ok=True)
    path = out / "collaboration.png"
    figure.savefig(path, dpi=150)
    return [path]
