"""A scenario's true mixture of arms, found by sampling it. Only `informed` may use this."""

from typing import NamedTuple

import numpy as np

from bmt_gym import Scenario
from bmt_gym.evidence.scaling import FAR, Scaling
from bmt_gym.jit import Bools, Floats, Ints, Records, bind
from bmt_gym.scenarios.bandit import Bandit
from bmt_gym.scenarios.instances import draw_instances
from bmt_gym.simulate.blocks.loop import Bench

from ..noise import outlier_cutoff

_ARMS, _PULLS = 20_000, 30_000  # sampled in all, and for each component
_NULL_CUTS = (0.15, 0.35, 0.55, 0.7, 0.82, 0.92)  # finest near the threshold
_NON_NULL_CUTS = (0.06, 0.14, 0.24, 0.36, 0.5, 0.64, 0.78, 0.9)
_BIN_CUTS = 1 / (1 + np.exp(-2 * np.sinh(np.linspace(-1.9, 1.9, 36))))


class TrueMixture(NamedTuple):
    """Each component's share of the arms, and its distribution: a point and a mass in each bin."""

    prior: Floats
    non_null: Bools
    edges: Floats  # a bin includes its upper edge
    points: Floats
    masses: Floats


def sample_mixture(scenario: Scenario, bench: Bench | None = None, sign: int = 1) -> TrueMixture:
    """It draws trials of its own, so it learns nothing of those that are played."""
    rng, assumed = np.random.default_rng(0), (bench or scenario).assumptions.facing(sign)
    instances = draw_instances(scenario, rng, max(_ARMS // scenario.n_arms, 2))
    arms = instances.arms.flatten()  # as the side of this `sign` sees them
    arms["mean"] *= sign
    arms["non_null"] &= arms["below"] == (sign < 0)
    components = _sort_into_components(arms)
    z = np.zeros((components.max() + 1, _PULLS))
    for component, values in enumerate(z):
        members = np.sort(rng.choice(np.flatnonzero(components == component), _PULLS))
        # Common random numbers, so that the components' sampling errors mostly cancel.
        bandits = Bandit.of(scenario, instances, np.random.default_rng(1))
        bind(_sample, bandits)(members, values)
        if bench:
            bench.preview(bandits, values)
    z = np.sort(Scaling.of(assumed).standardise(sign * z, FAR), axis=1)
    edges = np.quantile(z[:, ::10], _BIN_CUTS, method="lower")
    edges = np.unique(np.append(edges, outlier_cutoff(assumed) * np.array([-1, 1])))
    ends = np.array([[0, *row.searchsorted(edges, side="right"), _PULLS] for row in z])
    running = np.pad(z.cumsum(axis=1), ((0, 0), (1, 0)))
    counts, totals = np.diff(ends), np.diff(np.take_along_axis(running, ends, axis=1))
    non_null = np.bincount(components, arms["non_null"]) > 0
    prior = np.bincount(components) / components.size
    return TrueMixture(prior, non_null, edges, totals / counts.clip(1), counts / _PULLS)


def _sort_into_components(arms: Records) -> Ints:
    """By whether an arm is null, by its mean, and by the width of its noise."""
    labels = 100 * _slices(arms["scale"], (1 / 3, 2 / 3)) + 50 * arms["non_null"]
    for non_null, cuts in enumerate((_NULL_CUTS, _NON_NULL_CUTS)):
        if (side := arms["non_null"] == non_null).any():
            labels[side] += _slices(arms["mean"][side], cuts)
    return np.unique(labels, return_inverse=True)[1]


def _slices(values: Floats, cuts: tuple[float, ...]) -> Ints:
    """A value that many arms share gets a slice to itself."""
    edges, repeats = np.unique(np.quantile(values, cuts, method="lower"), return_counts=True)
    return edges.searchsorted(values) + edges[repeats > 1].searchsorted(values, side="right")


def _sample(bandits: Bandit, members: Ints, values: Floats) -> None:
    for place, member in enumerate(members):
        trial, arm = divmod(member, bandits.arms.shape[1])
        values[place] = bandits.row(trial).pull(arm)
