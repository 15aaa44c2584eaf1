"""Pulls to target of learned allocators, beside `adaptive` and `e-process`.

Usage: python scripts/learned_panel.py [WEIGHTS.npz ...]

These commands trained the shipped weights, on random tasks alone. The second was added after the
first one's losses on the suite's tasks in rounds. They now give similar weights, not the same ones.

    bmt-train --out first --rounds 100 --set advice=true --set width=32 --set tasks=72
        --set max_arms=200 --set envs=432 --set nudge=0.04 --set learning_rate=0.004
        --set evaluations=5
    bmt-train --start first/weights.npz --seed 1 --rounds 40 --set rounds_every=3 --set tasks=72
        --set max_arms=200 --set envs=360 --set nudge=0.04 --set learning_rate=0.003
        --set evaluations=2
"""

import math
import statistics
import sys
from typing import Any

import bmt_gym
from bmt_gym.cli.console import show, table

SEED = 4096
PANEL = ("paper", "paper-200", "graded", "quiet", "suppress", "heavy", "clean", "clean-weak")
PANEL_TRIALS = 2000
BEYOND: dict[str, tuple[str, dict[str, Any]]] = {
    "paper, K = 2,000": ("paper", {"n_arms": 2000, "non_nulls": 80, "trials": 100}),
    "paper, K = 10,000": ("paper", {"n_arms": 10_000, "non_nulls": 400, "trials": 20}),
    "paper, attack both": ("paper", {"contamination.attack": "both", "trials": 2000}),
    "paper, batches of 50": ("paper", {"batch_size": 50, "trials": 2000}),
    "clean, effects of 0.15": ("clean", {"effects": 0.15, "trials": 400}),
}
PULLS_AN_ARM = 4000  # the budget of the rows beyond the panel


def needed(scenario: str, methods: list[Any], **options: Any) -> list[float]:
    summaries = bmt_gym.compare(scenario, methods, seed=SEED, **options).summaries
    return [summary.pulls_to_target or math.inf for summary in summaries]


def cells(pulls: list[float]) -> list[str]:
    return [f"{pulls[0]:,}", *(f"{own:,} ({own / pulls[0]:.2f})" for own in pulls[1:])]


def main(paths: list[str]) -> None:
    own = [bmt_gym.Method(policy={"name": "learned", "weights": p}, label=p) for p in paths]
    methods = ["adaptive", "e-process", "learned", *own]
    rows = table("scenario", "adaptive", "e-process", "learned", *paths)
    panel = [needed(name, methods, trials=PANEL_TRIALS) for name in PANEL]
    for name, pulls in zip(PANEL, panel, strict=True):
        rows.add_row(name, *cells(pulls))
    means = [statistics.geometric_mean(column) for column in zip(*panel, strict=True)]
    rows.add_row("geometric mean", "", *(f"{mean / means[0]:.3f}" for mean in means[1:]))
    for name, (preset, options) in BEYOND.items():
        budget = PULLS_AN_ARM * options.get("n_arms", 50)
        rows.add_row(name, *cells(needed(preset, methods, budget=budget, **options)))
    show(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
