"""The scenarios that one network is rotated through."""

import math
from typing import Any

import numpy as np

from bmt_gym import Assumptions, Scenario, load_scenario
from bmt_gym.evidence.planning import smallest_effect
from bmt_gym.scenarios.attacks import ATTACKS

from ..settings import Training

# Dealt in turn, so that even a few tasks cover them. The lengths share no factor.
_EPSILONS = (0.1, 0.0, 0.05, 0.1, 0.0, 0.02, 0.2)
_NOISES = ("normal", "normal", "narrow", "normal", "heavy", "normal", "normal", "binary")
_SCARCE = (False, False, False, True, False)


def draw_tasks(settings: Training, rng: np.random.Generator) -> list[Scenario]:
    if settings.scenarios:
        loaded = map(load_scenario, settings.scenarios)
        return [each.without_blocks("training").without_control("training") for each in loaded]
    return [_random_task(number, settings.max_arms, rng) for number in range(settings.tasks)]


def _random_task(number: int, max_arms: int, rng: np.random.Generator) -> Scenario:
    """K, ε and the noise are the task's. Each episode draws its own effects and attack."""

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    epsilon, noise = _EPSILONS[number % len(_EPSILONS)], _NOISES[number % len(_NOISES)]
    scarce = _SCARCE[number % len(_SCARCE)]
    n_arms = max_arms if number == 0 else round(between(max(max_arms / 12, 4), max_arms))
    fields: dict[str, Any] = {}
    assumptions = Assumptions(threshold=0.0, sigma=1.0, epsilon=epsilon)
    if noise == "binary":
        threshold, epsilon = rng.uniform(0.1, 0.4), epsilon / 4
        assumptions = Assumptions(threshold=threshold, bounds=(0, 1), epsilon=epsilon)
        fields = {"noise": "bernoulli", "null_effects": {"low": -threshold / 2, "high": 0.0}}
    elif noise == "heavy":
        assumptions = assumptions.replace(moment=1.8)
        fields = {"noise": {"name": "t", "df": 2.2}, "scales": between(0.1, 0.25)}
    elif noise == "narrow":
        fields = {
            "scales": between(0.2, 0.8),
            "null_effects": {"low": -between(0.01, 1), "high": 0},
        }
    weakest = smallest_effect(assumptions) + assumptions.scale * between(0.12, 0.7)
    weakest *= 0.6 if noise == "heavy" else 1.0  # narrow noise shows effects below the worst case
    strongest = min(weakest * between(1.05, 3), 0.6 if noise == "binary" else math.inf)
    fields.update(
        assumptions=assumptions,
        n_arms=n_arms,
        non_nulls={"low": 1, "high": max(round(n_arms * between(0.04, 0.3)), 2)},
        effects={"low": min(weakest, strongest), "high": strongest},
        contamination=_attacks(epsilon, in_range=noise == "binary"),
        budget=round(n_arms * (between(8, 100) if scarce else between(200, 3000))),
        fdr=between(0.002, 0.2),  # shows the network the bars of far larger K
        stop="all-found",
    )
    return Scenario(**fields)


def _attacks(epsilon: float, in_range: bool) -> list[dict[str, Any]]:
    """Outliers that help, that hurt and that never come, so that none can be relied on."""
    attacks = [{}, *({"rate": epsilon, "attack": name} for name in ATTACKS)]
    blind = [{"rate": epsilon, "outliers": outliers} for outliers in (1000.0, -1000.0)]
    return attacks if in_range else attacks + blind
