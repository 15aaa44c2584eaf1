"""What samples show of a user's own bandit, whose noise is not otherwise known."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats
from ..scenarios import Scenario
from ..scenarios.instances import draw_instances

_INSTANCES, _ARMS_EACH, _SAMPLES = 10, 3, 400
_STANDARD_ERRORS = 6
_BEYOND_SUB_GAUSSIAN = 6.0  # sigmas; P(any of the samples lies further) is below 0.0004


class SpotCheck(NamedTuple):
    broken: list[str]  # the first breach found of each assumption
    weakest_effect: float  # in the instances drawn
    note: str


UNCHECKED = SpotCheck([], math.inf, "The bandit was not checked against the assumptions.")


def spot_check(scenario: Scenario) -> SpotCheck:
    """Sample a few arms of a few instances."""
    rng, assumptions = np.random.default_rng(0), scenario.assumptions
    instances = draw_instances(scenario, rng, _INSTANCES)
    size, broken = min(_ARMS_EACH, scenario.n_arms), dict[str, str]()
    for bandit in instances.own:
        for arm in rng.choice(scenario.n_arms, size, replace=False).tolist():
            values = np.array([bandit.sample(arm, rng) for _ in range(_SAMPLES)])
            for assumption, seen in _breaches(values, bandit.means[arm], assumptions):
                broken.setdefault(assumption, f"{_SAMPLES} samples of arm {arm} {seen}")
    effects = np.abs(instances.arms["mean"][instances.arms["non_null"]] - assumptions.threshold)
    note = (
        f"{bandit.name} was checked on only {_INSTANCES * size * _SAMPLES:,} samples, which cannot "
        "show that it keeps the assumptions: they must hold at every pull, given all earlier ones."
    )
    known = effects if assumptions.quantile is None else effects[:0]  # its shares are not given
    return SpotCheck(list(broken.values()), float(known.min(initial=math.inf)), note)


def _breaches(values: Floats, mean: float, assumptions: Assumptions) -> Iterator[tuple[str, str]]:
    sigma, bounds, p = assumptions.sigma, assumptions.bounds, assumptions.moment
    margin = _STANDARD_ERRORS / math.sqrt(values.size)
    # Centred flags have a variance of at most 1/4, which bounds their products' standard error.
    flags = (is_high := values > np.median(values)) - is_high.mean()
    if abs(np.mean(flags[1:] * flags[:-1])) > margin / 4:
        yield "independence", "each depend on the one before"
    if (q := assumptions.quantile) is not None:
        below, up_to = np.mean(values < mean), np.mean(values <= mean)
        if max(below - q, q - up_to) > margin / 2:
            seen = np.quantile(values, q)
            yield "quantile", f"have a quantile of {seen:.3g}, and it is given as {mean:.3g}"
        return
    with np.errstate(over="ignore", invalid="ignore"):
        if abs(values.mean() - mean) > margin * max(values.std(), assumptions.scale):
            yield "mean", f"average {values.mean():.3g}, and its mean is given as {mean:.3g}"
        powers = np.abs((values - values.mean()) / (sigma or math.inf)) ** p
        # The last term allows for two-valued noise, whose powers may hardly vary.
        if powers.mean() > 1 + margin * powers.std() + margin**2:
            spread = powers.mean() ** (1 / p) * sigma
            yield "sigma", f"need a sigma of about {spread:.3g}, and sigma is {sigma:g}"
        furthest = np.abs(values - mean).max()
        if assumptions.sub_gaussian and sigma and furthest > _BEYOND_SUB_GAUSSIAN * sigma:
            yield "tails", f"reach {furthest:.3g} from their mean, which is not sub-Gaussian"
    if bounds is not None and (values.min() < bounds[0] or values.max() > bounds[1]):
        yield "bounds", f"run from {values.min():g} to {values.max():g}, and bounds is {bounds}"
