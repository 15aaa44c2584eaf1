"""Where blocks break the promises about single values, and where ranks lose their guarantee."""

import math
from collections.abc import Iterator

import numpy as np

from ...scenarios import Blocks, Scenario
from ...scenarios.distributions import Distribution, Point, support
from ..cautions import SLACK, as_sentences, doubts, noise_spread, spread_and_range
from ..tails import sub_gaussian_scale

_DRAWS = 200_000


def objection_to_ranks(scenario: Scenario) -> str | None:
    """Why null arms may not be exchangeable with the controls, if so."""
    if any(each.is_aimed for each in scenario.contaminations):
        return "the corruption is aimed at arms, and ranks cancel only what is blind to them"
    narrowest, widest = support(scenario.scales)
    if narrowest < widest:
        return "the arms' scales differ, so a null arm can be noisier than the controls"
    return None


def block_doubts(scenario: Scenario, blocks: Blocks, by_ranks: list[bool]) -> list[str]:
    """As `doubts`, given which of the methods use ranks."""
    if by_ranks and all(by_ranks):
        return []
    broken = [*_broken_by_failures(scenario, blocks), *_broken_by_effects(scenario, blocks)]
    notes = [*as_sentences(broken), *doubts(scenario)]
    if notes and any(by_ranks):
        notes.append("Methods that use ranks rest on none of those assumptions.")
    return notes


def _broken_by_failures(scenario: Scenario, blocks: Blocks) -> Iterator[str]:
    epsilon = scenario.assumptions.epsilon
    rates = (
        (plan.rate or each.rate).support()[1]
        for each in scenario.contaminations
        for plan in each.plans(scenario.assumptions)
    )
    total = 1 - (1 - max(rates)) * (1 - blocks.failure_rate)
    if blocks.failure_rate and total > epsilon * SLACK:
        yield (
            f"with failed blocks, up to {total:.3g} of samples are corrupted, and epsilon is "
            f"{epsilon:g}"
        )


def _broken_by_effects(scenario: Scenario, blocks: Blocks) -> Iterator[str]:
    """Of null arms, which read threshold + shift + scale·(null effect + noise)."""
    promised, shift, scale = scenario.assumptions, blocks.shift, blocks.scale
    if (shift, scale) == (Point(0.0), Point(1.0)):
        return
    if promised.quantile is not None:
        share, most = _share_above(scenario, blocks), 1 - promised.quantile
        if share > most + 5 * math.sqrt(most * (1 - most) / _DRAWS):
            yield f"block effects put {share:.2g} of a null arm's values above the threshold"
        return
    if not (math.isfinite(shift.mean()) and math.isfinite(scale.mean())):
        yield "the blocks' shift or scale has no mean"
        return
    nulls, widest = np.array(support(scenario.null_effects)), support(scenario.scales)[1]
    if (lift := shift.mean() + scale.mean() * nulls[1]) > 1e-9 * promised.scale:
        yield f"the blocks' shift lifts null arms' means {lift:.3g} above the threshold"
    spans, p = [promised.threshold + nulls], promised.moment
    noise, low, high = spread_and_range(scenario, spans, widest)
    varying = _moment(scale, p)
    # Exact for a variance. For a lower moment, it errs towards caution.
    moment = _moment(shift, p) + (scale.mean() ** p + varying) * noise**p
    spread = (moment + _times(varying, abs(nulls[0]) ** p)) ** (1 / p)
    if promised.sigma is not None and spread > promised.sigma * SLACK:
        yield f"with block effects, sigma must be {spread:.3g}, and it is {promised.sigma:g}"
    elif promised.sigma is not None and promised.sub_gaussian:
        own = sub_gaussian_scale(scenario, spans, widest)
        shared = sub_gaussian_scale(scenario.model_copy(update={"noise": shift}), spans, 1.0)
        least, most = scale.support()
        stretched = _times(most, own), _times((most - least) / 2, -nulls[0])
        if math.hypot(shared, *stretched) > promised.sigma * SLACK:
            yield f"with block effects, values may not be sub-Gaussian at {promised.sigma:g}"
    if promised.bounds is not None:
        ends = [
            _times(by, end - promised.threshold) for by in scale.support() for end in (low, high)
        ]
        low, high = np.add(shift.support(), [min(ends), max(ends)]) + promised.threshold
        if max(promised.bounds[0] - low, high - promised.bounds[1]) > 1e-9 * promised.scale:
            yield f"block effects take values from {low:g} to {high:g}, past {promised.bounds}"


def _share_above(scenario: Scenario, blocks: Blocks) -> float:
    """Of the highest null arms' clean values, by sampling."""
    rng, noise = np.random.default_rng(0), scenario.additive_noise
    level = scenario.null_level + support(scenario.null_effects)[1]
    if noise is None:
        values = 1.0 * (rng.random((1, _DRAWS)) < level)
    else:
        widths = np.clip(support(scenario.scales), 0, 1e100)
        values = level + np.outer(widths, noise.sample(rng, _DRAWS) - scenario.noise_centre)
    gaps = blocks.scale.sample(rng, _DRAWS) * (values - scenario.assumptions.threshold)
    return float((gaps + blocks.shift.sample(rng, _DRAWS) > 0).mean(axis=1).max())


def _moment(law: Distribution, p: float) -> float:
    return 0.0 if isinstance(law, Point) else noise_spread(law, p) ** p


def _times(one: float, other: float) -> float:
    """Their product, in which 0 outweighs infinity."""
    return one * other if one and other else 0.0
