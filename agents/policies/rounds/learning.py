"""Learns the kinds of arm from the samples so far, by empirical Bayes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.jit import Floats, Ints
from bmt_gym.jit.state import Stateful

from .laws import Shifts, Sums, Tilts, family_of
from .model import Beliefs, Model, normalised
from .priors import fit_prior, rough_chances
from .tails import Density
from .tallies import Tallies

# Their tuner is scripts/tune_policies.py.
_RATE_PULLS = 30.0  # the weight of the pooled rate of outliers in each kind's

_LONE_HOPE = 0.2  # that a lone far reading is real, though ε could explain it; set by hand
_ABOVE, _BELOW = 14, 7


class _Outliers(NamedTuple):
    """Values out of reach, below and above."""

    counts: Floats  # by arm and side
    places: Floats  # by side


class Learner(Stateful):
    """Fits a prior on a grid of effects, and each effect's rate of outliers on either side.

    Args:
        guide: Revises the beliefs by side information, given them and the budget for each arm.
    """

    def __init__(
        self, view: View, tallies: Tallies, guide: Callable[[Beliefs, float], Beliefs] | None = None
    ) -> None:
        self.view, self.tallies, self.guide = view, tallies, guide

    def __call__(self, horizon: float) -> Beliefs:
        """`horizon` is the number of pulls that will have been made in the end."""
        view, arms, reach = self.view, self.tallies.arms, self.tallies.reach
        z, owners = self.tallies.recent()
        outliers, near = self._outliers(z), np.abs(z) <= reach
        z, owners = z[near], owners[near]
        sums = Sums(view.counts - arms["low"] - arms["high"], arms["total"], arms["squares"])
        family = family_of(sums, z, owners, reach, view.assumptions.for_means)
        even_share = horizon / view.n_arms
        effects = _grid(family, sums, even_share)
        points, masses = family.laws(effects)
        logs = family.log_likelihoods(effects, sums)
        if isinstance(family, Shifts):
            logs = _with_tails(logs, family, effects, z, owners)
        if outliers.counts.any():
            points, masses, logs = self._with_outliers(points, masses, logs, sums, outliers)
        model = Model.of(np.zeros(0), points, masses, view.assumptions)
        # A rate of outliers fitted above ε must not make nulls findable.
        model.growth[: effects.size] *= effects > 1e-9
        likelihoods = normalised(logs)
        on_threshold = int(np.abs(effects).argmin())
        prior = fit_prior(likelihoods[view.counts > 0], model, on_threshold, even_share)
        beliefs = Beliefs.of(model._replace(prior=prior), likelihoods)
        if self.guide:
            beliefs = self.guide(beliefs, even_share)
        lone = (view.counts == 1) & (arms["high"] == 1)
        if lone.any():  # the hope fades as others are measured again
            hope = _LONE_HOPE * lone.sum() / np.count_nonzero(arms["high"])
            beliefs.chances[lone] *= 1 - hope
            beliefs.chances[lone, -1] += hope
        return beliefs

    def _outliers(self, z: Floats) -> _Outliers:
        arms, reach = self.tallies.arms, self.tallies.reach
        sides = (np.sort(np.append(far[far > reach], 2 * reach)) for far in (-z, z))
        places = np.array([side[side.size // 2] for side in sides]) * [-1, 1]
        return _Outliers(np.column_stack([arms["low"], arms["high"]]).astype(float), places)

    def _with_outliers(
        self, points: Floats, masses: Floats, logs: Floats, sums: Sums, outliers: _Outliers
    ) -> tuple[Floats, Floats, Floats]:
        """Gives each kind its outliers, and adds two kinds that lie wholly out of reach.

        An attack may treat nulls and the rest differently, so each kind has rates of its own.
        An arm's only reading cannot tell an outlier from a huge effect. As many as ε explains are
        taken for outliers, or they would pass for all the effects that there are.
        """
        counts, most = outliers.counts, max(self.view.assumptions.epsilon, 0.002)
        tallied = np.column_stack([counts, sums.counts])
        mostly_near = tallied[sums.counts >= counts.sum(axis=1)].sum(axis=0)
        lone = counts[(sums.counts == 0) & (counts.sum(axis=1) == 1)].sum(axis=0)
        allowed = self.view.assumptions.epsilon * tallied.sum()
        spare = max(allowed + 2 * math.sqrt(allowed) - mostly_near[:2].sum(), 0.0)
        lone *= min(spare / max(lone.sum(), 1.0), 1.0)
        pooled = (mostly_near[:2] + lone + 0.2) / (mostly_near.sum() + lone.sum() + 1)
        pooled = np.minimum(pooled, 2 * most)
        far = np.array([[1 - most, most / 2], [most / 2, 1 - most]])
        far_logs = tallied @ np.log(np.column_stack([far, [most / 2] * 2])).T
        logs = logs - logs.max(axis=1, keepdims=True)
        first = normalised(np.hstack([logs + (counts @ np.log(pooled))[:, None], far_logs]))
        first = rough_chances(first)[:, :-2]
        places = np.arange(len(points))
        seen = np.exp(-np.abs(places[:, None] - places)) @ (first.T @ tallied)
        rates = (seen[:, :2] + _RATE_PULLS * pooled) / (seen.sum(axis=1)[:, None] + _RATE_PULLS)
        rates = np.minimum(rates, 0.45)
        near = 1 - rates.sum(axis=1, keepdims=True)
        logs = np.hstack([logs + tallied @ np.log(np.hstack([rates, near])).T, far_logs])
        masses = np.vstack([np.hstack([masses * near, rates]), np.hstack([0 * masses[:2], far])])
        points = np.vstack([points, points[:2]])
        points = np.hstack([points, np.tile(outliers.places, (len(points), 1))])
        return points, masses / masses.sum(axis=1, keepdims=True), logs


def _with_tails(logs: Floats, family: Shifts, effects: Floats, z: Floats, owners: Ints) -> Floats:
    """Judges the latest values by the noise's own density, if that says more than a normal one."""
    if np.unique(z).size < z.size / 2:  # values that mostly tie, as ranks do, have no density
        return logs
    density = Density.of(z - (rough_chances(normalised(logs)) @ effects)[owners], owners)
    if density is not None:
        latest = Sums(*np.array([np.bincount(owners, z**power, len(logs)) for power in range(3)]))
        logs = logs - family.log_likelihoods(effects, latest)
        density.add_to(logs, z, owners, effects)
    return logs


def _grid(family: Shifts | Tilts, sums: Sums, even_share: float) -> Floats:
    """Effects that cover the arms: evenly spaced near 0, and geometrically further out."""
    means = sums.totals / (sums.counts + 0.5)
    lowest, highest = family.span(means.min(), means.max())
    unit = family.noise * min(1 / math.sqrt(even_share), 1.0) / 2
    below = np.linspace(math.asinh(lowest / unit), 0, _BELOW, endpoint=False)
    above = np.linspace(0, math.asinh(highest / unit), _ABOVE + 1)
    return unit * np.sinh(np.append(below, above))
