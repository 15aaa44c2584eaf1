"""Learns from features and groups which arms are likely to hold an effect.

sums → `EffectSize` → a likelihood ratio for each arm
     → `FeatureModel`, which averages `Slope` and `Regions` → a `Forecast` for each arm

Environments show the forecasts to a network, and `adaptive` takes them as priors.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy

from ...checks import check_memory
from ...jit import Floats, Ints, bind
from ...jit.state import Stateful
from ..covariates import Covariates, standardise
from ..ledger import Ledger
from ..tuning import Features
from .candidates import Candidate, Forest, Regions, Slope

# These save time. A candidate with little weight is updated less often, and columns are not
# screened if they are few and a slope in them all has the most weight.
_FULL_WEIGHT, _LEAST_TURN, _FEW_COLUMNS = 0.4, 0.25, 16

_FRESH_STEPS = 6  # of the fit, after so many new pulls that the last one is a poor start
_MOST_COLUMNS = 64
_FURTHEST = 5.0  # standard deviations

_BINS, _MOST_ARMS, _MOST_PICKED = 16, 512, 4
_RANGES = np.array(  # halves, quarters and eighths of the bins, overlapping
    [
        (low <= np.arange(_BINS)) & (np.arange(_BINS) < low + width)
        for width in (8, 4, 2)
        for low in range(0, _BINS - width + 1, width // 2)
    ],
    float,
)
_PAIRS = [a + b for a, b in itertools.combinations(_RANGES[3:10], 2) if a @ b == 0]  # of quarters
_RANGES = np.vstack([_RANGES, _PAIRS])


class EffectSize(Stateful):
    """Takes effects to be normal about a usual size θ, which it follows by EM.

    Attributes:
        usual: θ, in sigmas.
    """

    def __init__(self) -> None:
        self.usual = Features.first_effect

    def log_ratios(self, totals: Floats, counts: Floats) -> Floats:
        """For an effect against none. `totals` are sums of `counts` samples, in sigmas."""
        logs = np.zeros(totals.size)
        totals, counts = np.ascontiguousarray(totals, float), np.ascontiguousarray(counts, float)
        if totals.shape != counts.shape:
            raise ValueError(f"{totals.size:,} totals need as many counts, not {counts.size:,}")
        bind(_log_ratios)(totals, counts, logs, self.usual, Features.effect_spread)
        return logs

    def learn(self, totals: Floats, counts: Floats, chances: Floats) -> None:
        """One step, given each arm's probability of holding an effect."""
        weights = chances / (1 + counts * (Features.effect_spread * self.usual) ** 2)
        guess = Features.effect_pulls * Features.first_effect
        usual = (weights @ totals + guess) / (weights @ counts + Features.effect_pulls)
        self.usual = max(float(usual), self.usual / 2, 1e-3)


def _log_ratios(totals: Floats, counts: Floats, logs: Floats, usual: float, spread: float) -> None:
    variance = (spread * usual) ** 2
    for arm in range(logs.size):
        if counts[arm] > 0:
            total = max(totals[arm], -usual / variance)  # lower still would suggest a negative one
            widening = 1 + counts[arm] * variance
            gain = total * (total * variance + 2 * usual) - counts[arm] * usual**2
            logs[arm] = (gain / widening - math.log(widening)) / 2


class Forecast(NamedTuple):
    """What the side information and the other arms' samples say of each arm.

    Attributes:
        log_odds: Of an effect, less the usual: all near 0 if the side information is useless.
        doubt: The standard deviation of those.
        usual: The log odds of an effect in an arm picked at random.
    """

    log_odds: Floats
    doubt: Floats
    usual: float

    def chances(self, log_ratios: Floats) -> Floats:
        """Each arm's probability of holding an effect, given its own samples too."""
        return 1 / (1 + np.exp(np.minimum(-self.usual - self.log_odds - log_ratios, 30.0)))


class FeatureModel(Stateful):
    """One trial's model. An arm's forecast leaves out its own samples, so it serves as a prior.

    The candidate models are that all arms are alike; `Regions` for each grouping; a `Slope` in the
    features, and `Regions` of their space; and those two again for any few features that stand out.
    Each is weighted by how well it predicts each arm's samples from the others'. An update takes
    time in proportion to the number of arms.

        model, effect = FeatureModel(view.side, rng), EffectSize()
        log_ratios = effect.log_ratios(totals, counts)  # and this, whenever there is news
        forecast = model.update(log_ratios)
        effect.learn(totals, counts, forecast.chances(log_ratios))

    Args:
        side: The arms' features and groups, such as `view.side`. It is read once, here.
    """

    def __init__(self, side: Covariates, rng: np.random.Generator) -> None:
        n_arms, (n_features, n_groupings) = len(side.features), side.widths
        check_memory(
            "the model of the features", n_arms * (800 + 40 * n_features + 300 * n_groupings)
        )
        self._rng, self._columns = rng, tamed(side.features)
        self._flat = Features.usual_log_odds
        self._candidates: list[Candidate] = [
            Regions(Forest.of_groups(groups)) for groups in side.groups.T if groups.any()
        ]
        if self._columns.size:
            self._candidates += self._candidates_of(condensed(self._columns, rng))
        self._lasting = len(self._candidates)  # any others are of the picked columns
        self._picked: list[int] = []
        self._screened_hits = 2
        self._weights = np.zeros(self._lasting)

    def update(self, log_ratios: Floats, steps: int = 1) -> Forecast:
        """Refit, starting from the last fit. After much new data, take about ten `steps`.

        Args:
            log_ratios: For each arm, the log likelihood of all its samples if it holds an effect,
                less that if it does not; 0 if it has none. `EffectSize` makes them from sums.
        """
        if log_ratios.shape != self._columns.shape[:1]:
            raise ValueError(f"log_ratios need one entry an arm, not shape {log_ratios.shape}")
        ratios = np.exp(log_ratios.clip(-Features.sure, Features.sure), dtype=float)
        seen = log_ratios.nonzero()[0]
        excess = ratios[seen] - 1
        hits = (log_ratios > Features.hit).nonzero()[0]
        self._screen(hits, ratios)
        due = self._candidates if steps > 1 or hits.size < 3 else self._take_turns()
        for _ in range(steps):
            flat = self._fit_flat(excess)
            for candidate in due:
                candidate.update(ratios, self._flat)
        gains = [np.log1p(excess * each.probabilities[seen]).sum() for each in self._candidates]
        self._weigh(np.array(gains) - np.log1p(excess * flat).sum())
        probabilities = np.full(ratios.size, max(1 - self._weights.sum(), 0.0) * flat)
        variances = np.zeros(ratios.size)
        for weight, candidate in zip(self._weights.tolist(), self._candidates, strict=True):
            probabilities += weight * candidate.probabilities
            variances += weight * candidate.variances
        share = probabilities.sum() / probabilities.size
        probabilities += Features.anywhere * (share - probabilities)
        usual = math.log(share / (1 - share))
        log_odds = np.log(probabilities / (1 - probabilities))
        return Forecast(log_odds - usual, np.sqrt(variances), usual)

    def _candidates_of(self, points: Floats) -> list[Candidate]:
        forest = Forest.of_points(points, self._rng)
        return [Slope(points), Regions(forest)]

    def _screen(self, hits: Ints, ratios: Floats) -> None:
        """Each time that the hits have grown by half, look again for columns that stand out."""
        width = self._columns.shape[1]
        if width < 3 or hits.size < 1.5 * self._screened_hits:
            return
        self._screened_hits = hits.size
        if width <= _FEW_COLUMNS and self._weights.argmax() == self._lasting - 2:
            return
        picked = telling_columns(self._columns, hits, self._rng).tolist()
        if 0 < len(picked) < width and picked != self._picked:
            self._picked, points = picked, np.ascontiguousarray(self._columns[:, picked])
            self._candidates[self._lasting :] = self._candidates_of(points)
            self._weights = np.append(self._weights[: self._lasting], [1.0, 1.0])
            for candidate in 2 * self._candidates[self._lasting :]:  # to catch up with the others
                candidate.update(ratios, self._flat)

    def _take_turns(self) -> list[Candidate]:
        due = []
        for candidate, weight in zip(self._candidates, self._weights.tolist(), strict=True):
            candidate.turn += max(weight / _FULL_WEIGHT, _LEAST_TURN)
            if candidate.turn >= 1:
                candidate.turn = 0.0
                due.append(candidate)
        return due

    def _weigh(self, gains: Floats) -> None:
        """Weigh each candidate by its gain on the flat model, which gets the weight left over."""
        picking = len(self._picked) * math.log(self._columns.shape[1] + 1)
        gains[self._lasting :] -= picking  # which flatters them
        top = gains.max(initial=0.0)
        odds = np.exp(Features.temper * (gains - top))
        flat = Features.flat_odds * math.exp(-Features.temper * top)
        self._weights = odds / (odds.sum() + flat)

    def _fit_flat(self, excess: Floats) -> float:
        """A step of Fisher scoring for the share of arms that hold an effect, which it returns."""
        share = 1 / (1 + math.exp(-self._flat))
        scores = share * (1 - share) * excess / (1 + share * excess)
        precision = 1 / Features.usual_variance
        slope = float(scores.sum()) + precision * (Features.usual_log_odds - self._flat)
        self._flat += slope / (float(scores @ scores) + precision + abs(slope) / 2)
        return 1 / (1 + math.exp(-self._flat))


def tamed(features: Floats) -> Floats:
    """Standardised, less constant and repeated columns. One with far values goes by its ranks."""
    columns = standardise(np.asfortranarray(features))
    reach = np.abs(columns).max(axis=0)
    for place in np.flatnonzero(reach > _FURTHEST):
        _, inverse, ties = np.unique(features[:, place], return_inverse=True, return_counts=True)
        scores = scipy.special.ndtri((ties.cumsum() - ties / 2) / len(features))
        columns[:, place] = standardise(scores[inverse, None])[:, 0].clip(-_FURTHEST, _FURTHEST)
    signatures = np.abs(np.sin(np.arange(len(columns)) ** 2.0) @ columns).round(7)
    kept = np.unique(signatures * (reach > 0) - (reach == 0), return_index=True)[1]
    return np.ascontiguousarray(columns[:, np.sort(kept[reach[kept] > 0])])


def condensed(columns: Floats, rng: np.random.Generator) -> Floats:
    """The columns or, if they are too many, nearly their leading principal components."""
    if columns.shape[1] <= _MOST_COLUMNS:
        return columns
    directions = rng.standard_normal((columns.shape[1], _MOST_COLUMNS))
    for _ in range(2):
        directions = np.linalg.qr(columns.T @ (columns @ directions))[0]
    components = columns @ directions
    return components / np.sqrt((components**2).mean())


def telling_columns(columns: Floats, hits: Ints, rng: np.random.Generator) -> Ints:
    """The columns with one or two ranges that hold more of the `hits` than random arms do.

    Chernoff's bound judges that, for any column, with Bonferroni's correction for all the tries.
    """
    sample = columns[rng.permutation(len(columns))[:_MOST_ARMS]]
    hits = rng.permutation(hits)[:_MOST_ARMS]
    edges = np.sort(sample, axis=0)[np.arange(1, _BINS) * len(sample) // _BINS]
    usual = _shares(sample, edges).clip(1 / _MOST_ARMS, 1 - 1e-9)
    seen = np.maximum(_shares(columns[hits], edges), usual).clip(max=1)
    divergence = scipy.special.rel_entr(seen, usual) + scipy.special.rel_entr(1 - seen, 1 - usual)
    strength = hits.size * divergence.max(axis=0)
    best = np.argsort(-strength)[:_MOST_PICKED]
    return np.sort(best[strength[best] > math.log(usual.size) + 1])


def _shares(rows: Floats, edges: Floats) -> Floats:
    """By range and column."""
    above = (rows > edges[:, None]).mean(axis=1)
    return _RANGES @ -np.diff(above, axis=0, prepend=1, append=0)


class Priors(Stateful):
    """Fits a model for each trial, with a fixed seed, so that priors depend only on the samples.

    Attributes:
        table: By trial and arm, the log odds of an effect less the usual, and their standard
            deviation. It has no arms if there is no side information.
    """

    def __init__(self, ledgers: Ledger, sides: Covariates, outlier_limit: float) -> None:
        """`ledgers` and `sides` have a trial axis, or neither has."""
        self.ledgers, self.sides, self.outlier_limit = ledgers, sides, outlier_limit
        n_arms = 0 if sides.is_empty else ledgers.arms.shape[-1]
        self.table = np.zeros((ledgers.tally.size, n_arms, 2), np.float32)
        self._models: dict[int, tuple[FeatureModel, EffectSize]] = {}

    def __call__(self, row: int, noise: float, new_pulls: int) -> None:
        """Refit one trial's. A negative number of `new_pulls` begins a new trial."""
        index = row if self.ledgers.arms.ndim > 1 else ...
        if new_pulls < 0:
            rng = np.random.default_rng(0)
            self._models[row] = FeatureModel(self.sides.take(index), rng), EffectSize()
        arms = self.ledgers.arms[index]
        counts = arms["pulls"] * (np.abs(arms["location"]) <= self.outlier_limit).astype(float)
        pulls = counts.sum()
        is_old = pulls and not 0 <= new_pulls < max(pulls / 3, counts.size / 8)
        totals = np.where(arms["below"], -1, 1) * arms["location"] * counts / noise
        model, effect = self._models[row]
        log_ratios = effect.log_ratios(totals, counts)
        forecast = model.update(log_ratios, _FRESH_STEPS if is_old else 1)
        effect.learn(totals, counts, forecast.chances(log_ratios))
        self.table[row].T[:] = forecast.log_odds, forecast.doubt
