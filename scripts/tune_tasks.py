"""The random family of tasks on which policies are tuned. None of them is in the suite."""

import math

import numpy as np

from bmt_gym import Scenario

_ATTACKS = (None, "inflate", "suppress", "both", "mimic", "peeking")
_NOISES = (  # each with the scale that gives it unit variance
    ("normal", 1.0),
    ("normal", 1.0),
    ("normal", 1.0),
    ({"name": "t", "df": 4}, 0.707),
    ({"name": "lognorm", "s": 0.7}, 0.984),
    ({"name": "laplace"}, 0.707),
    ({"name": "pearson3", "skew": -1.2}, 1.0),
)


def random_task(rng: np.random.Generator, one_pull: bool = False) -> Scenario:
    """A task whose budget lets a good policy find from about half to nearly all of the effects."""

    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    n_arms = round(log_uniform(15, 700))
    non_nulls = max(round(n_arms * log_uniform(0.01, 0.7)), 2)
    epsilon = float(rng.choice([0, 0, 0.03, 0.08]))
    effect = log_uniform(0.3, 2.5 if one_pull else 1.5) + 4 * epsilon  # in assumed sigmas
    width = float(rng.choice([1, 1, 1, 0.7, 0.4]))
    noise, scale = _NOISES[rng.integers(len(_NOISES))]
    scale *= width
    fields = {
        "noise": noise,
        "scales": {"low": scale / 4, "high": scale} if rng.random() < 0.15 else scale,
        "assumptions": {"threshold": 0, "sigma": 1, "epsilon": epsilon},
    }
    unit, deepest = 1.0, log_uniform(0.3, 2) * effect
    if epsilon:
        attack = _ATTACKS[rng.integers(len(_ATTACKS))]
        fields["contamination"] = {"rate": epsilon * rng.choice([1, 1, 0.3]), "attack": attack}
    elif rng.random() < 0.25:
        rate, effect, width = log_uniform(0.02, 0.4), min(effect / 2, 0.75), 1.0
        unit = math.sqrt(rate * (1 - rate))
        assumptions = {"threshold": rate, "bounds": (0, 1), "epsilon": 0}
        fields, deepest = {"noise": "bernoulli", "assumptions": assumptions}, 0.8 * rate / unit
    graded = {"low": 0.4 * effect * unit, "high": 1.6 * effect * unit}
    lows = (0, 0, 0, -deepest * unit / 2, {"low": -deepest * unit, "high": 0})
    growth = math.log1p((effect - 3 * epsilon) ** 2) / 2
    to_confirm = non_nulls * (math.log(20 * n_arms / non_nulls) + 2) / growth
    to_search = 3 * n_arms * max(width / effect, 0.6) ** 2
    rounds = rng.choice([2, 2, 3, 3, 4, 5, 6, 9])
    waste = 1 if one_pull else 1 + 1 / rounds
    budget = round(
        (log_uniform(0.4, 1.7) if one_pull else log_uniform(0.7, 1.7))
        * waste
        * (to_confirm + to_search)
    )
    return Scenario(
        n_arms=n_arms,
        non_nulls=non_nulls,
        effects=graded if rng.random() < 0.35 else effect * unit,
        null_effects=lows[rng.integers(len(lows))],
        budget=budget,
        batch_size=1 if one_pull else math.ceil(budget / rounds),
        **fields,
    )
