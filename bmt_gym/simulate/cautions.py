"""Where a scenario's truth breaks its promises, or asks for more than they allow."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..evidence.planning import smallest_effect
from ..scenarios import Scenario
from ..scenarios.distributions import Distribution, Student, support
from ..scenarios.world import World
from .spot_check import UNCHECKED, SpotCheck
from .tails import sub_gaussian_scale

SLACK = 1 + 1e-6
_SIDES = {"above": "above", "below": "below", "both": "beyond"}


def doubts(scenario: Scenario, checked: SpotCheck | None = None) -> list[str]:
    """What a reader should know before trusting a comparison on it, as sentences."""
    if scenario.bandit is not None:
        broken, weakest, note = checked or UNCHECKED
        notes = [*as_sentences([*_broken_by_contamination(scenario), *broken]), note]
    else:
        has_effects = scenario.replay is None and scenario.non_null_count.support()[1] > 0
        spans = scenario.placement.ranges(has_effects)
        notes = broken_promises(scenario, spans, support(scenario.scales)[1])
        weakest = _weakest_effect(scenario)
    promised = scenario.assumptions
    if scenario.control is not None and promised.direction != "above":  # a margin has no side
        promised = promised.at(promised.bounds[0] if promised.bounds else 0.0)
    smallest = smallest_effect(promised)
    if weakest * SLACK < smallest:
        effects = "Effects" if smallest == math.inf else f"Effects below {smallest:.3g}"
        if scenario.quantile is not None:
            effects += f", in the share of values {_SIDES[promised.direction]} the threshold,"
        notes.append(
            f"{effects} are undetectable under the worst noise and attack that the assumptions "
            f"allow, and here they start at {weakest:.3g}."
        )
    return notes


def broken_promises(scenario: World, spans: list[Any], scale: float = 1.0) -> list[str]:
    """`spans` are the ranges of the means, and `scale` the most that multiplies the noise."""
    broken = [*_broken_by_contamination(scenario), *_broken_by_noise(scenario, spans, scale)]
    return as_sentences(broken)


def as_sentences(broken: list[str]) -> list[str]:
    return [f"The truth breaks the assumptions, so the FDR may be lost: {why}." for why in broken]


def _weakest_effect(scenario: Scenario) -> float:
    """In the terms of `plan`."""
    null, replay = (scenario.assumptions.threshold, scenario.quantile), scenario.replay
    if replay is not None:
        sides = replay.non_null_by_side(scenario.assumptions).items()
        return min(replay.effects(*null, sign)[own].min(initial=math.inf) for sign, own in sides)
    if not scenario.non_null_count.support()[1]:
        return math.inf
    effects, noise = scenario.effects, scenario.additive_noise
    nearest = effects if isinstance(effects, tuple) else np.clip(0, *support(effects))
    weakest = float(np.abs(nearest).min())
    if scenario.quantile is None or noise is None:
        return weakest
    widest = support(scenario.scales)[1]
    signs = np.array(scenario.assumptions.signs)
    cuts = scenario.noise_centre - signs * (weakest / widest if widest else math.inf)
    return float((signs * (scenario.quantile - noise.scipy.cdf(cuts))).min())


def _broken_by_contamination(scenario: World) -> Iterator[str]:
    assumptions, highest, peeks = scenario.anchored, 0.0, False
    for contamination in scenario.contaminations:
        for plan in contamination.plans(assumptions):
            rate = (plan.rate or contamination.rate).support()[1]
            highest = max(highest, rate)
            peeks |= rate > 0 and plan.peeks
    if highest > assumptions.epsilon * SLACK:
        yield f"up to {highest:g} of samples are corrupted, and epsilon is {assumptions.epsilon:g}"
    if peeks and not assumptions.peeking:
        yield "the attack peeks, and peeking is false"


def _broken_by_noise(scenario: World, spans: list[Any], scale: float) -> Iterator[str]:
    assumptions = scenario.anchored
    if assumptions.quantile is not None:
        return
    spread, low, high = spread_and_range(scenario, spans, scale)
    if assumptions.sigma is not None and spread > assumptions.sigma * SLACK:
        yield f"the noise needs a sigma of {spread:.3g}, and sigma is {assumptions.sigma:g}"
    if assumptions.bounds is not None:
        margin = 1e-9 * assumptions.scale
        if low < assumptions.bounds[0] - margin or high > assumptions.bounds[1] + margin:
            yield f"clean values run from {low:g} to {high:g}, and bounds is {assumptions.bounds}"
    if assumptions.sub_gaussian and assumptions.sigma and spread <= assumptions.sigma * SLACK:
        needed = sub_gaussian_scale(scenario, spans, scale)
        if needed > assumptions.sigma * SLACK:
            yield f"the noise is not sub-Gaussian with a sigma of {assumptions.sigma:g}"


def spread_and_range(scenario: World, spans: list[Any], scale: float) -> tuple[float, ...]:
    """The smallest sigma that would be true of every arm, and the range of the clean values."""
    p = scenario.anchored.moment
    if scenario.replay is not None:
        table = scenario.replay.measurements
        with np.errstate(over="ignore"):
            powers = np.abs(table.values - scenario.replay.means[table.arms]) ** p
            moments = np.bincount(table.arms, table.counts * powers) / table.totals()
        return moments.max() ** (1 / p), table.values.min(), table.values.max()
    if not isinstance(scenario.noise, Distribution):
        means = np.array([np.clip(0.5, low, high) for low, high in spans])
        moments = means * (1 - means) ** p + (1 - means) * means**p
        return moments.max() ** (1 / p), 0.0, 1.0
    below, above = np.array(scenario.noise.support()) - scenario.noise.mean() if scale else (0, 0)
    spread = scale * noise_spread(scenario.noise, p) if scale else 0.0
    return spread, np.min(spans) + scale * below, np.max(spans) + scale * above


def noise_spread(noise: Distribution, p: float) -> float:
    """(E|X − EX|ᵖ)^(1/p): exact for normal and t noise, and for p = 2; otherwise a low estimate."""
    if isinstance(noise, Student):
        if noise.df <= p:
            return math.inf
        normal = 2 ** (p / 2) * math.gamma((p + 1) / 2) / math.sqrt(math.pi)
        half = noise.df / 2
        tails = (
            0.0
            if half > 1e7
            else p / 2 * math.log(half) + math.lgamma(half - p / 2) - math.lgamma(half)
        )
        return noise.scale * (normal * math.exp(tails)) ** (1 / p)
    if p == 2 and hasattr(noise.scipy, "std"):
        return float(np.nan_to_num(noise.scipy.std(), nan=math.inf))
    draws = noise.sample(np.random.default_rng(0), 100_000) - noise.mean()
    return 0.97 * float(np.mean(np.abs(draws) ** p)) ** (1 / p)
