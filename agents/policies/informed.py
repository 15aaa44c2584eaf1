"""An oracle baseline: how well a policy could do if it knew the scenario."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions, Method, Scenario, View
from bmt_gym.core.features import FeatureModel
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.scaling import FAR, Scaling
from bmt_gym.jit import Bools, Floats, Ints, Records, bind, records, struct
from bmt_gym.jit.search import count_below
from bmt_gym.jit.state import Stateful
from bmt_gym.scenarios.bandit import Bandit
from bmt_gym.scenarios.instances import draw_instances
from bmt_gym.simulate.blocks import Bench
from bmt_gym.simulate.multiple_test import MultipleTest

from ..index import IndexPolicy
from .noise import outlier_cutoff
from .rounds import Planned
from .rounds.model import Model, Posterior, normalised
from .side import Refits

# Their tuner is scripts/tune_policies.py.
_DISMISSAL = 2.0  # nats of bad news, after which an arm is set aside
MIXING_NATS = 1.5  # nats that evidence pays for not knowing the best bet
_PENDING_WEIGHT = 0.3

UNSEEN_MASS = 1e-6  # of a bin in which none of a component's samples fell
_MOST_COMPONENTS = 256
_STEPS = 12  # for a model of the features that is fitted from scratch
_COMPONENT = records(
    log_prior=np.float64,
    growth=np.float64,
    dismissal=np.float64,  # pulls to tell a weaker arm from this component
    probability=np.float64,  # working space
)
_CLOCK = records(next_refresh=np.int64, critical=np.float64, left=np.float64)

_ARMS, _PULLS = 20_000, 30_000  # sampled in all, and for each component
_NULL_CUTS = (0.15, 0.35, 0.55, 0.7, 0.82, 0.92)  # finest near the threshold
_NON_NULL_CUTS = (0.06, 0.14, 0.24, 0.36, 0.5, 0.64, 0.78, 0.9)
_BIN_CUTS = 1 / (1 + np.exp(-2 * np.sinh(np.linspace(-1.9, 1.9, 36))))


class SampledMixture(NamedTuple):
    """Each component's share of the arms, and its distribution: a point and a mass in each bin."""

    prior: Floats
    non_null: Bools
    edges: Floats  # in `scale`s above the threshold; a bin includes its upper edge
    points: Floats
    masses: Floats

    @classmethod
    def sample(cls, scenarios: Sequence[Scenario], rng: np.random.Generator) -> "SampledMixture":
        """Of the arms of these scenarios, as their usual evidence shows them to a policy."""
        seed, usual = np.random.SeedSequence(0), Method(policy="uniform")
        methods = (MultipleTest(each).complete(usual) for each in scenarios)
        benches = map(Bench.of, scenarios, methods, [seed] * len(scenarios))
        return sample_mixture([*zip(scenarios, benches, strict=True)], rng)

    def model(self, assumed: Assumptions) -> Model:
        model = Model.of(self.prior, self.points, self.masses, assumed)
        return model._replace(growth=model.growth * self.non_null)

    def checked(self) -> "SampledMixture":
        """A copy that compiled code can safely read."""
        prior, non_null, edges, points, masses = (np.array(part, float) for part in self)
        shape = prior.size, edges.size + 1
        fits = prior.shape == non_null.shape == shape[:1] and points.shape == masses.shape == shape
        if not (fits and edges.ndim == 1 and 0 < prior.size <= _MOST_COMPONENTS):
            raise ValueError("the mixture's arrays do not fit together")
        shares = np.append(prior, masses)
        if not (np.isfinite(np.append(edges, points)).all() and (abs(shares - 0.5) <= 0.5).all()):
            raise ValueError("the mixture holds NaN, or a probability that is not from 0 to 1")
        return SampledMixture(prior, non_null > 0, edges, points, masses)


class Informed(IndexPolicy):
    """Knows the scenario's distributions, budget and batches, but not which arm is which.

    It keeps each arm's exact posterior over the scenario's `SampledMixture`. It plans rounds and
    learns from any features as `adaptive` does. Single pulls go to the arm with the most expected
    discoveries for its cost. It is a strong policy and not a bound, and runs only in simulations.
    """

    _mixtures: dict[int, SampledMixture] | None = None  # by the sign of each side

    def told(self, scenario: Scenario, bench: Bench | None) -> None:
        """The simulator calls this before any trial. `bench` shows what blocks do to samples."""
        self._mixtures = {
            sign: sample_mixture([(scenario, bench)], np.random.default_rng(0), sign)
            for sign in scenario.assumptions.signs
        }

    def index(self, view: View) -> Planned:
        if self._mixtures is None:
            raise ValueError(
                "informed must be told the true scenario, so it runs only in compare and in "
                "studies: on real measurements, use adaptive"
            )
        mixture = self._mixtures[-1 if view.mirrored else 1]
        model = mixture.model(view.assumptions)
        order = np.argsort(-model.growth, kind="stable")
        log_masses = np.log(mixture.masses[order] + UNSEEN_MASS)
        logs, bins = np.zeros((view.n_arms, order.size)), (log_masses.T.copy(), mixture.edges)
        components = _components(mixture.prior[order], model.growth[order], log_masses)
        budget = float(view.budget or math.inf)
        oracle = _Oracle(view, model, logs, order.argsort())
        index = _Yield(logs, *bins, oracle.priors, components, np.zeros(1, _CLOCK), budget)
        return Planned.of(view, index, oracle, Refits.of(view, oracle.refit))


def _components(prior: Floats, growth: Floats, log_masses: Floats) -> Records:
    """The components come fastest first."""
    components = np.zeros(prior.size, _COMPONENT)
    components["log_prior"], components["growth"] = np.log(prior), growth
    components["dismissal"] = 1.0
    for place in range(prior.size - 1):
        weaker = log_masses[place + 1 :]
        divergences = (np.exp(weaker) * (weaker - log_masses[place])).sum(axis=1)
        divergence = np.average(divergences, weights=prior[place + 1 :])
        components["dismissal"][place] += _DISMISSAL / max(divergence, 1e-9)
    return components


class _Oracle(Stateful):
    """Each arm's posterior under the true prior, whose odds of an effect follow any forecast."""

    def __init__(self, view: View, model: Model, logs: Floats, columns: Ints) -> None:
        self.view, self.model, self.logs, self.columns = view, model, logs, columns
        self.priors = np.zeros(view.n_arms)

    def __call__(self, horizon: float) -> Posterior:
        logs = self.logs[:, self.columns] + np.log(self.model.prior)
        if not self.view.side.is_empty:
            features = FeatureModel(self.view.side, np.random.default_rng(0))
            log_odds = features.update(self._log_ratios(), _STEPS).log_odds
            logs += log_odds[:, None] * (self.model.growth > 0)
        return Posterior(self.model, normalised(logs))

    def refit(self, anew: bool) -> None:
        if anew:
            self.features = FeatureModel(self.view.side, np.random.default_rng(0))
        self.priors[:] = self.features.update(self._log_ratios()).log_odds

    def _log_ratios(self) -> Floats:
        """Each arm's log likelihood if it can be found, less that if it cannot."""
        found, prior = self.model.growth > 0, self.model.prior[:, None]
        weights = prior * np.column_stack([found, ~found])
        weights /= weights.sum(axis=0).clip(1e-300)
        logs = np.log(normalised(self.logs[:, self.columns]) @ weights + 1e-300)
        return (logs[:, 0] - logs[:, 1]) * (self.view.counts > 0)


@struct
class _Yield(NamedTuple):
    """Discoveries for each pull, if an arm is followed for as long as it seems one of the fastest
    components. The best choice of those components gives the score, much as in a Gittins index."""

    logs: Floats  # log likelihoods, by arm and component
    log_masses: Floats  # by bin and component
    edges: Floats
    priors: Floats  # each arm's log odds of an effect, from side information
    components: Records
    clock: Records
    budget: float

    def clear(self, ledger: Ledger) -> None:
        for arm in range(len(self.logs)):
            for component in range(self.components.size):
                self.logs[arm, component] = 0.0
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        place = count_below(self.edges, ledger.standardise(value), False)
        for component in range(self.components.size):
            self.logs[arm, component] += self.log_masses[place, component]
        if ledger.tally[0].pulls < self.clock[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def refresh(self, ledger: Ledger) -> None:
        clock, tally = self.clock[0], ledger.tally[0]
        clock.left = max(ledger.affordable(self.budget) - tally.pulls, 1.0)
        clock.critical = ledger.next_critical()
        wait = max(min(tally.pulls / 4, clock.left / 4), ledger.arms.size / 8, 8.0)
        clock.next_refresh = tally.pulls + int(wait)

    def urgency(self, ledger: Ledger, arm: int) -> float:
        return 0.0  # its posterior knows what an extreme value is worth

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, clock, top, total = ledger.arms[arm], self.clock[0], -math.inf, 0.0
        for place, component in enumerate(self.components):
            forecast = self.priors[arm] * (component.growth > 0)
            component.probability = component.log_prior + self.logs[arm, place] + forecast
            top = max(top, component.probability)
        for component in self.components:
            component.probability = math.exp(max(component.probability - top, -600.0))
            total += component.probability
        gap = max(clock.critical - entry.log_e, 0.0) + MIXING_NATS
        best, held, found, cost = 1e-300, 0.0, 0.0, 0.0
        for component in self.components:
            if component.growth == 0:
                break
            probability, needed = component.probability / total, gap / component.growth
            held += probability
            overbooked = entry.pending / needed
            found += probability / (1 + (needed / clock.left) ** 2) / (1 + overbooked**3)
            cost += probability * min(needed, clock.left)
            wasted = (1 - held) * (component.dismissal + entry.pending / _PENDING_WEIGHT)
            best = max(best, found / (cost + wasted) / (1 + entry.pending / component.dismissal))
        return math.log(best / ledger.cost(arm)) - 1e-9 * (entry.pulls + entry.pending)


def sample_mixture(
    tasks: Sequence[tuple[Scenario, Bench | None]], rng: np.random.Generator, sign: int = 1
) -> SampledMixture:
    """From trials of its own, so it learns nothing of those that are played."""
    sources = [_Source(*task, _ARMS // len(tasks), sign, rng) for task in tasks]
    arms = np.concatenate([source.arms for source in sources])
    components, firsts = _sort_into_components(arms), np.cumsum([0, *map(len, sources)])
    z = np.zeros((components.max() + 1, _PULLS))
    for component, values in enumerate(z):
        members = np.sort(rng.choice(np.flatnonzero(components == component), _PULLS))
        cuts = itertools.pairwise(members.searchsorted(firsts))
        for source, first, (start, end) in zip(sources, firsts, cuts, strict=False):
            values[start:end] = source.sample(members[start:end] - first)
    z.sort(axis=1)
    edges = np.quantile(z[:, ::10], _BIN_CUTS, method="lower")
    edges = np.unique(np.append(edges, outlier_cutoff(sources[0].assumed) * np.array([-1, 1])))
    ends = np.array([[0, *row.searchsorted(edges, side="right"), _PULLS] for row in z])
    running = np.pad(z.cumsum(axis=1), ((0, 0), (1, 0)))
    counts, totals = np.diff(ends), np.diff(np.take_along_axis(running, ends, axis=1))
    non_null = np.bincount(components, arms["non_null"]) > 0
    prior = np.bincount(components) / components.size
    return SampledMixture(prior, non_null, edges, totals / counts.clip(1), counts / _PULLS)


class _Source:
    """About `size` arms of a scenario, as the side of this `sign` sees them."""

    def __init__(
        self, task: Scenario, bench: Bench | None, size: int, sign: int, rng: np.random.Generator
    ) -> None:
        self.task = task = task if task.control is None else task.as_differences()
        self.bench, self.sign, self.assumed = bench, sign, (bench or task).assumptions.facing(sign)
        self.instances = draw_instances(task, rng, max(size // task.n_arms, 2))
        self.arms = arms = self.instances.arms.flatten()
        arms["mean"] = sign * (arms["mean"] - task.null_level) / task.assumptions.scale
        arms["non_null"] &= arms["below"] == (sign < 0)

    def __len__(self) -> int:
        return self.arms.size

    def sample(self, members: Ints) -> Floats:
        # Common random numbers, so that the components' sampling errors mostly cancel.
        bandits = Bandit.of(self.task, self.instances, np.random.default_rng(1))
        bind(_sample, bandits)(members, values := np.zeros(members.size))
        if self.bench:
            self.bench.preview(bandits, values)
        return Scaling.of(self.assumed).standardise(self.sign * values, FAR)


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
