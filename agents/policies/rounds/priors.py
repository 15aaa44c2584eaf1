"""Each component's share of the arms, learned from all of them together.

The nonparametric maximum-likelihood fit (Kiefer and Wolfowitz, 1956) cannot tell a few real effects
from many slight ones, and spreads itself over both. So simple candidate priors are averaged first,
by Bayes' rule. In each, some share of the arms has effects of about one size, and the rest are
null. The free fit then starts from their average, which it leaves only as far as many arms demand.
"""

import numpy as np

from bmt_gym.jit import Floats

from ..tuning import Rounds
from .model import Model, normalised

_USUAL_FDR = 0.05
_EM_STEPS = 15
_MOST_FITTED = 1500


def fit_prior(likelihoods: Floats, model: Model, on_threshold: int, even_share: float) -> Floats:
    """`likelihoods` is by arm and component, and `even_share` is the budget for each arm."""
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
