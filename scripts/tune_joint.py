"""Tunes the joint test. Run it as `python -m scripts.tune_joint`, with `tables` or `streams`.

A table task draws a base rate, a lift and a ratio of group sizes, and is judged by the users needed
for a power of 0.8. A stream task draws its noise, arms, gaps and corruption, and is judged by its
pulls; at most 1% of all the experiments may settle on a wrong arm. Both go by the geometric mean.
The constants are chosen one at a time, and judged on fresh tasks. No preset or real file is used.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bmt_gym import NoiseAssumptions, StreamScenario, compare
from bmt_gym.evidence.joint import Prior
from bmt_gym.evidence.joint.power import users_needed
from bmt_gym.streams import race

ALLOWED_MISTAKES = 0.01
SHAPES = {
    "matched": (0.0, 0.15, 0.3, 0.45),
    "adjacent": (0.1, 0.3, 0.5),
    "fade": (0.02, 0.06, 0.2),
    "idle": (0.1, 0.3, 1.0),
}
DROP_LEVELS = 0.01, 0.02, 0.05, 0.1  # a higher one would drop the best arm too often
STREAM_CHOICES = {"drop_level": DROP_LEVELS, **SHAPES, "reserve": (0.03, 0.1, 0.2, 0.35)}
START = {"drop_level": 0.02, "matched": 0.15, "adjacent": 0.3, "fade": 0.06, "idle": 0.3}
START["reserve"] = 0.1  # tables keep this, since their tasks have no corruption

Settings = dict[str, float]


def between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def prior_of(settings: Settings) -> Prior:
    return Prior(*(settings[name] for name in Prior._fields))


def table_cost(settings: Settings, seed: int) -> tuple[float, float]:
    rng, clicks, users = np.random.default_rng(seed), NoiseAssumptions(bounds=(0, 1), epsilon=0), []
    for _ in range(30):
        rate, lift = between(rng, 0.002, 0.4), between(rng, 0.02, 1)
        ratio, level = rng.choice([1, 1, 1, 1, 2, 4, 9]), 0.05 / rng.integers(1, 5)
        rates = rate * (1 + lift), rate
        users.append(users_needed(clicks, rates, level, 0.8, ratio, prior_of(settings)))
    return float(np.exp(np.log(users).mean())), 0.0


def draw_stream(rng: np.random.Generator, kind: int) -> StreamScenario:
    fields: dict[str, Any] = {"n_arms": round(between(rng, 2, 30)), "non_null_share": 0.5}
    if kind == 0:
        rate, lift = between(rng, 0.03, 0.4), between(rng, 0.2, 1.2)
        rest = {"low": rate * rng.uniform(0.3, 0.9), "high": rate}
        fields |= {"best": rate * (1 + lift), "rest": rest, "noise": "bernoulli"}
        fields["assumptions"] = {"bounds": (0, 1), "epsilon": 0}
    else:
        epsilon = float(rng.choice([0.01, 0.03, 0.08])) * (kind == 2)
        gap = between(rng, 0.3, 4) if kind == 1 else between(rng, 0.7, 4) + 4 * epsilon**0.5
        fields |= {"best": gap, "rest": {"low": -between(rng, 0.3, 6), "high": 0}}
        fields["assumptions"] = {"sigma": 1, "epsilon": epsilon, "sub_gaussian": kind == 1}
        fields["contamination"] = {"rate": epsilon, "attack": str(rng.choice(["both", "inflate"]))}
    return StreamScenario(n_experiments=20, budget=10**6, **fields)


def stream_cost(settings: Settings, seed: int) -> tuple[float, float]:
    race.DROP_LEVEL, race.PRIOR = settings["drop_level"], prior_of(settings)
    rng, pulls, mistakes = np.random.default_rng(seed), [], []
    for task in range(24):
        runs = compare(draw_stream(rng, task % 3), "lucb", trials=2, seed=task).experiments
        pulls.append(runs["pulls"].mean())
        mistakes.append(np.mean(np.where(runs["truth"], ~runs["best"], runs["rejected"])))
    return float(np.exp(np.log(pulls).mean())), float(np.mean(mistakes))


def tune(cost: Callable[[Settings, int], tuple[float, float]], choices: dict[str, Any]) -> None:
    best = dict(START)
    least, _ = cost(best, 0)
    for name, values in choices.items():
        for value in sorted(set(values) - {best[name]}):
            size, mistakes = cost(best | {name: value}, 0)
            print(f"{name} = {value}: {size:,.0f}, with {mistakes:.2%} mistakes", flush=True)
            if size < least and mistakes <= ALLOWED_MISTAKES:
                least, best = size, best | {name: value}
    print("chosen:", best)
    print("on fresh tasks:", cost(best, 1), "from", cost(START, 1))


if __name__ == "__main__":
    if sys.argv[1:] == ["streams"]:
        tune(stream_cost, STREAM_CHOICES)
    else:
        tune(table_cost, SHAPES)
