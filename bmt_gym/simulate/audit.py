"""Cautions about a scenario, such as that it breaks its assumptions.

That is judged from clean samples of its hardest arms. Each source of samples gives `Samples`, and
`_breaches` is the one test of them all. It allows six standard errors, so it misses a slight
breach: for normal noise, a sigma that is 1% too small. What no sample can show is read from the
scenario: the rates of corruption, and the far tails.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..evidence.planning import smallest_effect
from ..jit import Floats, Ints
from ..scenarios import Blocks, Scenario
from ..scenarios.distributions import Distribution, Point, Range, support
from ..scenarios.instances import draw_instances
from ..scenarios.world import World

_SLACK = 1 + 1e-6
_DRAWS = 200_000
_OWN_INSTANCES, _OWN_ARMS, _OWN_DRAWS = 10, 3, 400  # a user's own bandit may be costly
_STANDARD_ERRORS = 6
_FALSE_ALARM = 1e-5  # the probability that sub-Gaussian draws reach too far
_RATES = np.outer([1, -1], np.geomspace(0.2, 20, 10)).ravel()  # θ, in units of 1 / sigma
_FAR = 1e6  # in units of the noise, it stands for a mean or a scale that has no limit
_ANYWHERE = -math.inf, math.inf

Breach = tuple[str, str]  # an assumption's name, and how it is broken


class Samples(NamedTuple):
    """Independent draws from one arm, or a whole table of several arms, which has no error.

    Attributes:
        name: What a caution calls them.
        weights: They sum to 1 for each arm.
        error: 1 / √n for n draws, and 0 for a table.
        ends: The lowest and the highest value that is known to be possible.
        centre: The range in which the mean, or the quantile that is tested, is said to lie.
    """

    name: str
    values: Floats
    weights: Floats
    arms: Ints
    error: float
    ends: tuple[float, float]
    centre: tuple[float, float] = _ANYWHERE

    @classmethod
    def drawn(cls, name: str, values: Floats, possible: Any, centre: Any = _ANYWHERE) -> "Samples":
        n, ends = values.size, (np.nanmin(possible), np.nanmax(possible))
        return cls(name, values, np.full(n, 1 / n), np.zeros(n, np.int64), n**-0.5, ends, centre)

    def means(self, terms: Floats) -> Any:
        return np.bincount(self.arms, self.weights * terms)

    def exceed_one(self, terms: Floats) -> bool:
        """Whether some arm's expectation of these terms, which are at least 0, is surely above 1.

        A few huge terms can inflate the standard error, so they are also tried capped at √n.
        """
        margin = _STANDARD_ERRORS * self.error
        if self.means(terms).max() <= _SLACK:
            return False
        for cap in (1e100, 1 / self.error) if margin else (1e100,):
            capped = np.minimum(terms, cap)
            # The last term allows for two-valued noise, whose terms may hardly vary.
            if self.means(capped).max() > _SLACK + margin * capped.std() + margin**2:
                return True
        return False


class OwnAudit(NamedTuple):
    """What samples show of a user's own bandit. Results keep it, so that they never call that."""

    breaches: list[Breach]
    weakest_effect: float  # in the instances drawn
    note: str


_SIDES = {"above": "above", "below": "below", "both": "beyond"}
_BROKEN = "The truth breaks the assumptions, so the FDR may be lost"
_UNCHECKED = OwnAudit([], math.inf, "The bandit was not checked against the assumptions.")


def scenario_cautions(scenario: Scenario, own: OwnAudit | None) -> list[str]:
    """Where the truth breaks the assumptions, or has effects that they make undetectable."""
    blocks = scenario.blocks
    breaches = [*_audit_corruption(scenario, blocks.failure_rate if blocks else 0.0)]
    if scenario.bandit is not None:
        sampled, weakest, note = own or _UNCHECKED
        notes = [*_as_sentences(breaches + sampled), note]
    else:
        has_effects = scenario.replay is None and scenario.non_null_count.support()[1] > 0
        spans = scenario.placement.ranges(has_effects)
        breaches += _audit_blocks(scenario, blocks) if blocks else ()
        breaches += _audit_noise(scenario, spans, support(scenario.scales)[1])
        notes, weakest = _as_sentences(breaches), _weakest_effect(scenario)
    assumptions = scenario.assumptions
    if scenario.control is not None and assumptions.direction != "above":  # a margin has no side
        assumptions = assumptions.at(assumptions.bounds[0] if assumptions.bounds else 0.0)
    smallest = smallest_effect(assumptions)
    if weakest * _SLACK < smallest:
        effects = "Effects" if smallest == math.inf else f"Effects below {smallest:.3g}"
        if scenario.quantile is not None:
            effects += f", in the share of values {_SIDES[assumptions.direction]} the threshold,"
        notes.append(
            f"{effects} are undetectable under the worst noise and attack that the assumptions "
            f"allow, and here they start at {weakest:.3g}."
        )
    return notes


def stream_cautions(scenario: World, spans: list[Any]) -> list[str]:
    """For a stream of experiments, whose arms' means lie in the ranges `spans`."""
    return _as_sentences([*_audit_corruption(scenario), *_audit_noise(scenario, spans)])


def objection_to_ranks(scenario: Scenario) -> str | None:
    """Why null arms may not be exchangeable with the controls, if so."""
    if any(each.is_aimed for each in scenario.contaminations):
        return "the corruption is aimed at arms, and ranks cancel only what is blind to them"
    narrowest, widest = support(scenario.scales)
    if narrowest < widest:
        return "the arms' scales differ, so a null arm can be noisier than the controls"
    return None


def _as_sentences(breaches: Iterable[Breach]) -> list[str]:
    """The first breach of each assumption."""
    first: dict[str, str] = {}
    for assumption, how in breaches:
        first.setdefault(assumption, f"{_BROKEN}: {how}.")
    return list(first.values())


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


def audit_own_bandit(scenario: World) -> OwnAudit | None:
    """Sample a few arms of a few instances, if there is such a bandit and it may be called."""
    if not (isinstance(scenario, Scenario) and scenario.bandit and scenario.check_bandit):
        return None
    rng, assumptions = np.random.default_rng(0), scenario.assumptions
    instances = draw_instances(scenario, rng, _OWN_INSTANCES)
    size, breaches = min(_OWN_ARMS, scenario.n_arms), list[Breach]()
    for bandit in instances.own:
        for arm in rng.choice(scenario.n_arms, size, replace=False).tolist():
            values = np.array([bandit.sample(arm, rng) for _ in range(_OWN_DRAWS)])
            name, mean = f"{_OWN_DRAWS} samples of arm {arm}", bandit.means[arm]
            # Centred flags have a variance of at most 1/4, which bounds their products' error.
            flags = (is_high := values > np.median(values)) - is_high.mean()
            if abs(np.mean(flags[1:] * flags[:-1])) > _STANDARD_ERRORS / 4 / math.sqrt(flags.size):
                breaches.append(("independence", f"{name} each depend on the one before"))
            breaches += _breaches(Samples.drawn(name, values, values, (mean, mean)), assumptions)
    effects = np.abs(instances.arms["mean"][instances.arms["non_null"]] - assumptions.threshold)
    known = effects if assumptions.quantile is None else effects[:0]  # its shares are not given
    note = (
        f"{bandit.name} was checked on only {_OWN_INSTANCES * size * _OWN_DRAWS:,} samples, which "
        "cannot show that it keeps the assumptions: they must hold at every pull, given all "
        "earlier ones."
    )
    return OwnAudit(breaches, float(known.min(initial=math.inf)), note)


def _audit_corruption(scenario: World, failure_rate: float = 0.0) -> Iterator[Breach]:
    """The samples of a block that fails, at `failure_rate`, count as corrupted too."""
    assumptions, highest = scenario.anchored, 0.0
    for contamination in scenario.contaminations:
        for plan in contamination.plans(assumptions):
            rate = (plan.rate or contamination.rate).support()[1]
            highest = max(highest, rate + (1 - rate) * failure_rate)
            if rate > 0 and plan.peeks and not assumptions.peeking:
                yield "peeking", "the attack peeks, and peeking is false"
    if highest > assumptions.epsilon * _SLACK:
        share = f"{'with failed blocks, ' * (failure_rate > 0)}up to {highest:g} of samples"
        yield "epsilon", f"{share} are corrupted, and epsilon is {assumptions.epsilon:g}"


def _audit_noise(scenario: World, spans: list[Any], scale: float = 1.0) -> Iterator[Breach]:
    """`spans` are the ranges of the arms' means, and `scale` the most that multiplies the noise."""
    assumptions, noise, name = scenario.anchored, scenario.additive_noise, "clean values"
    if assumptions.quantile is not None:  # the arms are placed by it, and nothing else is assumed
        return
    if scenario.replay is not None:
        table = scenario.replay.measurements
        weights = table.counts / table.totals()[table.arms]
        ends = table.values.min(), table.values.max()
        samples = Samples(name, table.values, weights, table.arms, 0.0, ends)
    elif noise is None:  # a Bernoulli arm is noisiest where its mean is nearest to a half
        mean = min((np.clip(0.5, *span) for span in spans), key=lambda mean: abs(mean - 0.5))
        weights = np.array([1 - mean, mean])
        samples = Samples(name, np.arange(2.0), weights, np.zeros(2, np.int64), 0.0, (0, 1))
    else:
        yield from _infinite_moment("the noise", noise, scale, assumptions)
        draws = noise.sample(np.random.default_rng(0), _DRAWS) - scenario.noise_centre
        reach = scale * (np.array(noise.support()) - scenario.noise_centre) if scale else 0.0
        ends = np.array([np.min(spans), np.max(spans)]) + reach
        samples = Samples.drawn(name, min(scale, _FAR * assumptions.scale) * draws, ends)
    yield from _breaches(samples, assumptions)
    if noise is not None:
        yield from _far_tails("the noise", noise, scale, assumptions)


def _audit_blocks(scenario: Scenario, blocks: Blocks) -> Iterator[Breach]:
    """Of the lowest and highest null arms, which read threshold + shift + scale·(x − threshold)."""
    if (blocks.shift, blocks.scale) == (Point(0.0), Point(1.0)):
        return
    assumptions, noise = scenario.assumptions, scenario.additive_noise
    threshold, far = assumptions.threshold, _FAR * assumptions.scale
    narrowest, widest = np.minimum(support(scenario.scales), far)
    yield from _infinite_moment("the blocks' shift", blocks.shift, 1.0, assumptions)
    yield from _infinite_moment("the blocks' scale", blocks.scale, widest, assumptions)
    rng, parts = np.random.default_rng(0), (noise or Range(0.0, 1.0), blocks.scale, blocks.shift)
    draws = [part.sample(rng, _DRAWS) for part in parts]
    corners = np.ix_(*(np.array(part.support()) for part in parts))

    def read(mean: float, width: float, draw: Any, scale: Any, shift: Any) -> Floats:
        offset = width * (draw - scenario.noise_centre) if width else 0.0
        return threshold + shift + scale * ((mean + offset if noise else draw < mean) - threshold)

    means = np.unique(scenario.null_level + np.clip(support(scenario.null_effects), -far, 0))
    for arm in itertools.product(means, np.unique([narrowest, widest])):
        with np.errstate(invalid="ignore"):  # 0·∞ at a corner
            values, possible = read(*arm, *draws), read(*arm, *corners)
        name, possible = "with block effects, a null arm's values", np.append(possible, values)
        samples = Samples.drawn(name, values, possible, (-math.inf, threshold))
        yield from _breaches(samples, assumptions)
    yield from _far_tails("the blocks' shift", blocks.shift, 1.0, assumptions)
    if noise is not None and widest:
        stretch = widest * blocks.scale.support()[1]
        yield from _far_tails("with block effects, the noise", noise, stretch, assumptions)


def _infinite_moment(
    name: str, distribution: Distribution, scale: float, assumptions: Assumptions
) -> Iterator[Breach]:
    sigma, p = assumptions.sigma, assumptions.moment
    if assumptions.quantile is None and not distribution.has_moment(1):
        yield "mean", f"{name} has no mean"
    elif sigma and scale and (scale == math.inf or not distribution.has_moment(p)):
        yield "sigma", f"{name} can have a moment of order {p:g} that no sigma bounds"


def _far_tails(
    name: str, distribution: Distribution, scale: float, assumptions: Assumptions
) -> Iterator[Breach]:
    sigma = assumptions.sub_gaussian and assumptions.sigma
    if not (sigma and scale):
        return
    if not distribution.has_moment(2) or distribution.outruns_normal(_SLACK * sigma / scale):
        yield "sigma", f"{name} is not sub-Gaussian with a sigma of {sigma:g}"


@np.errstate(over="ignore", invalid="ignore")
def _breaches(samples: Samples, assumptions: Assumptions) -> list[Breach]:
    name, values, *_, error, (low, high), (least, most) = samples
    sigma, bounds, p = assumptions.sigma, assumptions.bounds, assumptions.moment
    margin, means, found = _STANDARD_ERRORS * error, samples.means(values), {}
    if (q := assumptions.quantile) is not None:
        excess = max(np.mean(values < least) - q, q - np.mean(values <= most))
        if excess > margin * math.sqrt(q * (1 - q)) + margin**2 / 3:  # Bernstein's inequality
            seen = np.quantile(values, q)
            found["quantile"] = f"have a quantile of {seen:.3g}, and it is given as {most:.3g}"
    elif max(least - means[0], means[0] - most) > margin * max(values.std(), assumptions.scale):
        found["mean"] = f"average {means[0]:.3g}, and its mean is given as {most:.3g}"
    if sigma is not None:
        scores = (values - means[samples.arms]) / sigma
        if samples.exceed_one(powers := np.abs(scores) ** p):
            needed = samples.means(powers).max() ** (1 / p) * sigma
            found["sigma"] = f"need a sigma of about {needed:.3g}, and sigma is {sigma:g}"
        elif assumptions.sub_gaussian and _has_heavy_tails(samples, scores):
            found["sigma"] = f"are not sub-Gaussian with a sigma of {sigma:g}"
    if bounds is not None and max(bounds[0] - low, high - bounds[1]) > 1e-9 * assumptions.scale:
        found["bounds"] = f"run from {low:g} to {high:g}, and bounds is {bounds}"
    return [(assumption, f"{name} {how}") for assumption, how in found.items()]


def _has_heavy_tails(samples: Samples, scores: Floats) -> bool:
    """Sub-Gaussian scores have E exp(θz − θ²/2) ≤ 1, and so P(|z| > t) ≤ 2·exp(−t²/2)."""
    if samples.error and (scores**2).max() / 2 > math.log(2 * scores.size / _FALSE_ALARM):
        return True
    return any(samples.exceed_one(np.exp(rate * scores - rate**2 / 2)) for rate in _RATES)
