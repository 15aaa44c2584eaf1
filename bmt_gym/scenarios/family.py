"""A family of random scenarios, on which a general policy is trained. None is in the suite."""

import math
from typing import Any

import numpy as np

from ..assumptions import Assumptions
from ..checks import check_whole
from ..evidence.planning import smallest_effect
from .attacks import ATTACKS
from .scenario import Scenario

# Dealt in turn, so that even a few tasks cover them. 0 is an ample budget, until all are found.
_ROUNDS = (2, 3, 2, 4)
_SINGLE_PULLS = (math.inf, 0, math.inf, math.inf, 0, math.inf, math.inf)
_EPSILONS = (0.0, 0.0, 0.0, 0.0, 0.02, 0.05, 0.05, 0.1, 0.1, 0.15)
_NOISES = ("normal",) * 5 + ("narrow", "unequal", "heavy", "skewed", "skewed", "binary")
_STRUCTURES = ("grouped", "linear", "landscape")
_AMPLE = 8.0, 80.0  # times the pulls that a good policy needs
_MOST_NEEDED = 20  # pulls, times `max_arms`: a longer task would teach no more, and take the time


def random_tasks(
    rng: np.random.Generator, count: int, max_arms: int, rounds_every: int = 9
) -> list[Scenario]:
    """One of them in `rounds_every`, which is from 2 to 9, comes in a few rounds."""
    rounds = np.resize(_kinds(rounds_every), count)
    return [_random_task(each, max_arms, rng) for each in rounds]


def random_task(rng: np.random.Generator, max_arms: int) -> Scenario:
    return _random_task(rng.choice(_kinds(9)), check_whole("max_arms", max_arms, 4, 10_000), rng)


def _kinds(rounds_every: int) -> list[float]:
    return [count for few in _ROUNDS for count in (0, few, *_SINGLE_PULLS[: rounds_every - 2])]


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _random_task(rounds: float, max_arms: int, rng: np.random.Generator) -> Scenario:
    """K, ε, the noise and the budget are the task's. Each trial draws its effects and attack."""
    n_arms = round(_between(rng, min(8, max_arms), max_arms) ** 0.7 * max_arms**0.3)
    non_nulls = max(round(n_arms * min(_between(rng, 0.01, 1) ** 2 + 0.03 * rng.random(), 0.85)), 2)
    assumptions, fields, width = _random_noise(rng)
    floor, scale = smallest_effect(assumptions), assumptions.scale
    unit = scale * (width if assumptions.bounds else 1.0)  # the noise that the evidence goes by
    excess = _between(rng, 0.25, rng.choice([1.0, 1.3, 3.5]))
    effect = min(floor + unit * excess, 0.35 if assumptions.bounds else math.inf)
    spread = rng.choice([0.0, 0.0, 0.6]) * (effect - floor)
    deepest = min(_between(rng, 0.3, 2.5) * effect, assumptions.threshold or math.inf)
    lows: Any = (0.0, 0.0, 0.0, -deepest * 0.8, {"low": -deepest, "high": 0.0})
    fdr = _between(rng, 0.002, 0.2) if rng.random() < 0.3 else 0.05  # as strict as a far larger K
    excess = (effect - floor / 2) / unit
    to_confirm = non_nulls * (math.log(n_arms / non_nulls / fdr) + 2) * 2 / math.log1p(excess**2)
    needed = to_confirm + 3 * n_arms * max(width * scale / effect, 0.6) ** 2
    if needed > _MOST_NEEDED * max(max_arms, 20):
        return _random_task(rounds, max_arms, rng)
    if n_arms >= 100 and rng.random() < 0.2:
        explained = float(rng.choice([0.0, 0.5, 0.9, 1.0, 1.0]))
        fields["structure"] = {"name": str(rng.choice(_STRUCTURES)), "explained": explained}
        needed -= 0.6 * explained * (needed - to_confirm)
    plenty = _between(rng, 0.45, 1.4) * (1 + 1 / rounds) if rounds else _between(rng, *_AMPLE)
    budget = round(needed * plenty)
    size = max(math.ceil(budget / rounds), 1) if rounds else 1
    if not rounds and rng.random() < 0.15:
        size = math.ceil(n_arms * _between(rng, 0.1, 1.5))
    if rounds > 4 and rng.random() < 0.2:
        fields["delay"] = 1 if size > 1 else math.ceil(budget * _between(rng, 0.01, 0.15))
    fields.update(
        assumptions=assumptions,
        n_arms=n_arms,
        non_nulls=non_nulls,
        effects={"low": effect - spread, "high": effect + spread} if spread else effect,
        null_effects=lows[rng.integers(len(lows))],
        contamination=_attacks(assumptions),
        budget=budget,
        batch_size=size,
        fdr=fdr,
        stop="budget" if rounds else "all-found",
    )
    return Scenario(**fields)


def _random_noise(rng: np.random.Generator) -> tuple[Assumptions, dict[str, Any], float]:
    """The assumptions, the scenario's fields, and the noise's width as a share of that assumed."""
    epsilon, kind = float(rng.choice(_EPSILONS)), rng.choice(_NOISES)
    assumed = Assumptions(threshold=0.0, sigma=1.0, epsilon=epsilon)
    if kind == "binary":
        rate = _between(rng, 0.01, 0.4)
        assumed = Assumptions(threshold=rate, bounds=(0, 1), epsilon=epsilon * rate / 2)
        return assumed, {"noise": "bernoulli"}, math.sqrt(rate * (1 - rate)) / assumed.scale
    if kind == "heavy":
        df, width = _between(rng, 2.2, 5), _between(rng, 0.5, 1)
        scales = width * math.sqrt(1 - 2 / df)
        assumed = assumed.replace(moment=rng.choice([1.8, 2.0]))
        return assumed, {"noise": {"name": "t", "df": df}, "scales": scales}, width
    if kind == "skewed":
        return assumed, {"noise": {"name": "pearson3", "skew": rng.uniform(-2.5, 3)}}, 1.0
    if kind == "unequal":
        return assumed, {"scales": {"low": _between(rng, 0.1, 0.5), "high": 1.0}}, 0.7
    width = _between(rng, 0.15, 0.8) if kind == "narrow" else 1.0
    return assumed, {"scales": width}, width


def _attacks(assumptions: Assumptions) -> list[dict[str, Any]]:
    """Outliers that help, that hurt and that never come, so that none can be relied on."""
    rate = assumptions.epsilon
    attacks = [{}, *({"rate": rate, "attack": name} for name in ATTACKS)]
    blind = [{"rate": rate, "outliers": outliers} for outliers in (1000.0, 1000.0, -1000.0)]
    return [{}] if not rate else attacks if assumptions.bounds else attacks + blind
