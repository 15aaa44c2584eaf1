"""Learns from the samples so far how the effects are spread, by empirical Bayes.

Arm i belongs to component k of a mixture with probability πₖ. Component k has an effect θₖ on a
grid, and rates rₖ⁻ and rₖ⁺ of outliers below and above. An arm with nᵢ inliers zᵢⱼ, and with mᵢ⁻
and mᵢ⁺ outliers, has the likelihood and the posterior

    Lᵢₖ = (rₖ⁻)^mᵢ⁻ · (rₖ⁺)^mᵢ⁺ · (1 − rₖ⁻ − rₖ⁺)^nᵢ · Πⱼ f(zᵢⱼ | θₖ),    P(k | arm i) ∝ πₖ·Lᵢₖ.

The inliers' distribution f is one of three:

    f(z | θ) = N(z; θ, vᵢ)            `Shifts`, where vᵢ is shrunk towards `NoiseModel`'s variance;
    f(z | θ) = g(z − θ)               `Density`, a kernel estimate, if it says more than the normal;
    f(z | θ) ∝ p(z)·exp(η(θ)·z)       `Tilts`, for clicks and ratings, where η(θ) gives the mean θ.

Two more components have effects beyond the cut-off for outliers, one on each side.
"""

import math
from collections.abc import Callable

import numpy as np

from bmt_gym import View
from bmt_gym.core.tuning import Noise, Rounds
from bmt_gym.jit import Floats, Ints, Records
from bmt_gym.jit.state import Stateful

from ..noise import NoiseModel
from .likelihoods import Density, Shifts, Tilts, family_of
from .model import Model, Posterior, normalised

_ABOVE, _BELOW = 14, 7  # effects on the grid

_USUAL_FDR = 0.05
_EM_STEPS = 15
_MOST_FITTED = 1500


class Learner(Stateful):
    """Fits the mixture, and gives each arm's posterior.

    Args:
        guide: Revises the posterior by any side information, given it and the budget for each arm.
    """

    def __init__(
        self, view: View, noise: NoiseModel, guide: Callable[[Posterior, float], Posterior]
    ) -> None:
        self.view, self.noise, self.guide = view, noise, guide

    def __call__(self, horizon: float) -> Posterior:
        """`horizon` is the number of pulls that will have been made in the end."""
        view, arms, even_share = self.view, self.noise.arms, horizon / self.view.n_arms
        z, owners = self.noise.recent()
        near = np.abs(z) <= self.noise.cutoff
        family = family_of(self.noise, z[near], view.assumptions.for_means)
        effects = _grid(family, arms, even_share)
        points, masses = family.distributions(effects)
        logs = family.log_likelihoods(effects, arms["total"], arms["count"])
        if isinstance(family, Shifts):
            logs = _with_density(logs, family, effects, z[near], owners[near])
        if arms["low"].any() or arms["high"].any():
            points, masses, logs = self._with_outliers(points, masses, logs, z[~near])
        model = Model.of(np.zeros(0), points, masses, view.assumptions)
        # A rate of outliers fitted above ε must not make nulls findable.
        model.growth[: effects.size] *= effects > 1e-9
        likelihoods = normalised(logs)
        prior = fit_prior(likelihoods[view.counts > 0], model, _BELOW, even_share)
        posterior = self.guide(Posterior.of(model._replace(prior=prior), likelihoods), even_share)
        lone = (view.counts == 1) & (arms["high"] == 1)
        if lone.any():  # their probability of a huge effect fades as others are measured again
            huge = Rounds.lone_probability * lone.sum() / np.count_nonzero(arms["high"])
            posterior.probabilities[lone] *= 1 - huge
            posterior.probabilities[lone, -1] += huge
        return posterior

    def _with_outliers(
        self, points: Floats, masses: Floats, logs: Floats, outliers: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Adds the rates r and the last two components. `outliers` are the latest ones."""
        arms, most = self.noise.arms, max(self.noise.epsilon, Rounds.least_rate)
        counts = np.column_stack([arms["low"], arms["high"], arms["count"]])
        beyond = np.array([[1 - most, most / 2, most / 2], [most / 2, 1 - most, most / 2]])
        logs = np.pad(logs - logs.max(axis=1, keepdims=True), ((0, 0), (0, 2)))
        rates = np.vstack([_outlier_rates(counts, logs, beyond, most), beyond])
        masses = np.pad(masses, ((0, 2), (0, 0))) * rates[:, 2:]
        masses = np.hstack([masses, rates[:, :2]])
        cutoff = self.noise.cutoff  # each side's outliers are put at their median
        places = [
            sign * np.median(np.append(far[far > 0], 2 * cutoff))
            for sign, far in ((-1, -outliers), (1, outliers))
        ]
        points = np.hstack([np.vstack([points, points[:2]]), np.tile(places, (len(rates), 1))])
        return points, masses / masses.sum(axis=1, keepdims=True), logs + counts @ np.log(rates).T


def _outlier_rates(counts: Floats, logs: Floats, beyond: Floats, most: float) -> Floats:
    """By effect, the shares of values that are low outliers, high outliers and inliers.

    An attack may treat nulls and the rest differently, so each effect has rates of its own. They
    are those of the arms with about that effect, shrunk towards the pooled rates. An arm's only
    value cannot tell an outlier from a huge effect, so it counts in the pool as far as ε explains.
    """
    seen = counts[counts[:, :2].sum(axis=1) <= counts[:, 2].clip(1)].sum(axis=0)
    ceiling = min(most + 2 * math.sqrt(most / counts.sum()), 0.45)
    pooled = np.minimum((seen[:2] + 0.2) / (seen.sum() + 1), ceiling)
    steps = np.arange(logs.shape[1] - len(beyond))
    rates = np.vstack([np.tile([*pooled, 1 - pooled.sum()], (steps.size, 1)), beyond])
    members = rough_posterior(normalised(logs + counts @ np.log(rates).T))[:, steps]
    seen = np.exp(-np.abs(steps[:, None] - steps)) @ (members.T @ counts)
    seen += Noise.rate_pulls * rates[steps]
    own = np.minimum(seen[:, :2] / seen.sum(axis=1, keepdims=True), 0.45)
    return np.column_stack([own, 1 - own.sum(axis=1)])


def _with_density(logs: Floats, family: Shifts, effects: Floats, z: Floats, owners: Ints) -> Floats:
    """Judges the latest values by the noise's own density, if that says more than a normal one."""
    if np.unique(z).size < z.size / 2:  # values that mostly tie, as ranks do, have no density
        return logs
    density = Density.of(z - (rough_posterior(normalised(logs)) @ effects)[owners], owners)
    if density is not None:
        latest = np.array([np.bincount(owners, z**power, len(logs)) for power in (1, 0)], float)
        logs = logs - family.log_likelihoods(effects, latest[0], latest[1])
        density.add_to(logs, z, owners, effects)
    return logs


def _grid(family: Shifts | Tilts, arms: Records, even_share: float) -> Floats:
    """Effects that cover the arms: evenly spaced near 0, and geometrically further out."""
    means = arms["total"] / (arms["count"] + 0.5)
    lowest, highest = family.span(means.min(), means.max())
    unit = family.width * min(1 / math.sqrt(even_share), 1.0) / 2
    below = np.linspace(math.asinh(lowest / unit), 0, _BELOW, endpoint=False)
    above = np.linspace(0, math.asinh(highest / unit), _ABOVE + 1)
    return unit * np.sinh(np.append(below, above))


def fit_prior(likelihoods: Floats, model: Model, on_threshold: int, even_share: float) -> Floats:
    """π, from `likelihoods` by arm and component. `even_share` is the budget for each arm.

    The nonparametric maximum-likelihood fit (Kiefer and Wolfowitz, 1956) cannot tell a few real
    effects from many slight ones, and spreads itself over both. So simple candidate priors are
    averaged first, by Bayes' rule. In each, some share of the arms has effects of about one size,
    and the rest are null. The free fit then starts from their average, which it leaves only as far
    as many arms demand.
    """
    found, floor = model.growth > 0, np.full(model.growth.size, 1 / model.growth.size)
    likelihoods, weights = _thinned(likelihoods)
    if found.all() or not found.any():
        return _refit(likelihoods, weights, floor, 1.0)
    nulls = np.array([np.arange(found.size) == on_threshold, ~found], float)
    nulls[1] *= _refit(likelihoods, weights, floor + 0.3 * nulls[0], 1.0)
    nulls[1] /= nulls[1].sum()
    odds = np.geomspace(1 / max(weights.sum(), 100), 8, 12)
    shares = odds / (1 + odds)
    effects, logs = effect_distributions(model, shares, even_share)
    logs = logs[:, None] + np.log([[1.0], [Rounds.scattered_odds]])  # by share, nulls and effects
    as_null, as_found = ((part @ likelihoods.T).astype(np.float32) for part in (nulls, effects))
    mixed = as_null[:, None] + odds.astype(np.float32)[:, None, None, None] * as_found
    shares = shares[:, None, None]
    logs += np.log(mixed + np.float32(1e-12)) @ weights + weights.sum() * np.log1p(-shares)
    posterior = normalised(logs.ravel()).reshape(logs.shape)
    guess = (posterior * (1 - shares)).sum(axis=(0, 2)) @ nulls
    guess += (posterior * shares).sum(axis=(0, 1)) @ effects
    return _refit(likelihoods, weights, guess + 1e-4 * floor, Rounds.candidate_arms)


def rough_posterior(likelihoods: Floats) -> Floats:
    """Each arm's posterior over the components, under a quick free fit."""
    probabilities = likelihoods * _refit(*_thinned(likelihoods), np.ones(likelihoods.shape[1]), 1.0)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _refit(likelihoods: Floats, weights: Floats, guess: Floats, guess_arms: float) -> Floats:
    """By EM, with `guess` as so many more arms. Stopping early keeps the prior smooth."""
    prior = guess / guess.sum()
    total, guessed = weights.sum() + guess_arms, guess_arms * prior
    for _ in range(_EM_STEPS):
        prior = (prior * ((weights / (likelihoods @ prior)) @ likelihoods) + guessed) / total
    return prior


def effect_distributions(
    model: Model, shares: Floats, even_share: float, saving: float = 1.0
) -> tuple[Floats, Floats]:
    """Candidate distributions of the effects and, by share, the log prior of each.

    A budget is most often chosen to suit the effects: enough to search the arms, and to confirm
    those that are found. A discovery also counts for more when there are few to make. Side
    information is expected to make the search `saving` times shorter.
    """
    found = np.flatnonzero(model.growth > 0)
    found = found[model.growth[found].argsort()]
    steps = np.arange(found.size)
    widths = np.array([Rounds.narrow, Rounds.wide])
    distributions = np.zeros((widths.size, found.size, model.growth.size))
    distances = (steps[:, None] - steps) / widths[:, None, None]
    distributions[..., found] = normalised(-(distances**2) / 2)
    to_confirm = shares * (Rounds.mixing_nats - np.log(_USUAL_FDR * shares))
    needs = Rounds.search_nats / saving + Rounds.confirm_factor * to_confirm
    plenty = np.log(model.growth[found] * even_share / needs[:, None]) / Rounds.budget_spread
    below = 1 / (1 + np.exp(-(plenty[:, 1:] + plenty[:, :-1]) / 2))
    beyond = 0.5 + below.max(axis=1, keepdims=True, initial=0) / 2
    odds = (np.diff(below, prepend=0, append=beyond) + 0.001) / shares[:, None] ** Rounds.sparsity
    odds = np.hstack([odds, Rounds.wide_odds * odds])
    return distributions.reshape(-1, model.growth.size), np.log(odds)


def _thinned(likelihoods: Floats) -> tuple[Floats, Floats]:
    """Some arms that stand for all, with their weights. Those at either extreme are all kept."""
    n_arms = len(likelihoods)
    if n_arms <= _MOST_FITTED:
        return likelihoods, np.ones(n_arms)
    order = (likelihoods @ np.arange(likelihoods.shape[1])).argsort()
    edges = np.unique(np.round(n_arms * np.sin(np.linspace(0, np.pi / 2, _MOST_FITTED)) ** 2))
    return likelihoods[order[((edges[1:] + edges[:-1]) // 2).astype(int)]], np.diff(edges)
