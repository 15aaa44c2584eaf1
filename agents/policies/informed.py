"""A yardstick: how well a policy could do if it knew the scenario."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Scenario, View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Floats, Records, records, struct
from bmt_gym.jit.state import Stateful
from bmt_gym.simulate.blocks.loop import Bench

from ..index import IndexPolicy
from .rounds import Planned
from .rounds.census import Census, take_census
from .rounds.model import Beliefs, Model, normalised
from .side.beliefs import KnownRefit, WithSide
from .side.guided import Refits

# Their tuner is scripts/tune_policies.py.
_DISMISSAL = 2.0  # nats of bad news, after which an arm is set aside
_MIXING = 1.5  # nats that evidence pays for not knowing the best bet
_PENDING_WEIGHT = 0.3

_KIND = records(
    log_prior=np.float64,
    growth=np.float64,
    dismissal=np.float64,  # pulls to tell a weaker arm from this kind
    chance=np.float64,  # working space
)
_CLOCK = records(next_refresh=np.int64, bar=np.float64, left=np.float64)


class Informed(IndexPolicy):
    """Knows the scenario's distributions, budget and batches, but not which arm is which.

    It keeps each arm's exact posterior over the scenario's kinds of arm. Rounds are planned as
    `adaptive` plans them. Single pulls go to the arm that promises most discoveries for each pull.
    It learns from any features as `adaptive` does.
    It is a strong policy and not a bound, and it runs only in simulations.
    """

    _censuses: dict[int, Census] | None = None  # by the sign of each side

    def told(self, scenario: Scenario, bench: Bench | None) -> None:
        """The simulator calls this before any trial. `bench` shows what blocks do to samples."""
        signs = scenario.assumptions.signs
        self._censuses = {sign: take_census(scenario, bench, sign) for sign in signs}

    def index(self, view: View) -> Planned:
        if self._censuses is None:
            raise ValueError(
                "informed must be told the true scenario, so it runs only in compare and in "
                "studies: on real measurements, use adaptive"
            )
        census = self._censuses[-1 if view.mirrored else 1]
        model = Model.of(census.prior, census.points, census.masses, view.assumptions)
        model = model._replace(growth=model.growth * census.non_null)
        order = np.argsort(-model.growth, kind="stable")
        log_masses = np.log(census.masses[order] + 1e-6)
        logs, bins = np.zeros((view.n_arms, order.size)), (log_masses.T.copy(), census.edges)
        kinds = _kinds(census.prior[order], model.growth[order], log_masses)
        expected = view.n_arms * float(census.prior @ (model.growth > 0))
        budget = float(view.budget or math.inf)
        priors, posterior = np.zeros(view.n_arms), _Posterior(model, logs, order.argsort())
        index = _Yield(logs, *bins, priors, kinds, np.zeros(1, _CLOCK), budget, expected)
        refits = Refits.of(view, KnownRefit(view, priors, posterior))
        return Planned.of(view, index, WithSide(view, posterior), refits)


def _kinds(prior: Floats, growth: Floats, log_masses: Floats) -> Records:
    """The kinds come fastest first."""
    kinds = np.zeros(prior.size, _KIND)
    kinds["log_prior"], kinds["growth"], kinds["dismissal"] = np.log(prior), growth, 1.0
    for kind in range(prior.size - 1):
        weaker = slice(kind + 1, None)
        news = (np.exp(log_masses[weaker]) * (log_masses[weaker] - log_masses[kind])).sum(axis=1)
        kinds["dismissal"][kind] += _DISMISSAL / max(np.average(news, weights=prior[weaker]), 1e-9)
    return kinds


class _Posterior(Stateful):
    def __init__(self, model: Model, logs: Floats, columns: np.ndarray) -> None:
        self.model, self.logs, self.columns = model, logs, columns

    def __call__(self, horizon: float) -> Beliefs:
        logs = self.logs[:, self.columns] + np.log(self.model.prior)
        return Beliefs(self.model, normalised(logs))


@struct
class _Yield(NamedTuple):
    """Discoveries for each pull, if an arm is followed for as long as it seems one of the fastest
    kinds. The best choice of those kinds gives the score, much as in a Gittins index."""

    logs: Floats  # log likelihoods, by arm and kind
    log_masses: Floats  # by bin and kind
    edges: Floats
    priors: Floats  # each arm's log odds of an effect, from side information
    kinds: Records
    clock: Records
    budget: float
    expected: float  # arms that can be found

    def clear(self, ledger: Ledger) -> None:
        for arm in range(len(self.logs)):
            for kind in range(self.kinds.size):
                self.logs[arm, kind] = 0.0
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        z, place = ledger.standardise(value), 0
        for edge in self.edges:
            place += z > edge
        for kind in range(self.kinds.size):
            self.logs[arm, kind] += self.log_masses[place, kind]
        if ledger.tally[0].pulls < self.clock[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def refresh(self, ledger: Ledger) -> None:
        clock, tally = self.clock[0], ledger.tally[0]
        clock.left = max(self.budget - tally.pulls, 1.0)
        clock.bar = ledger.next_bar()
        wait = max(min(tally.pulls / 4, clock.left / 4), ledger.arms.size / 8, 8.0)
        clock.next_refresh = tally.pulls + int(wait)

    def looks_real(self, ledger: Ledger, arm: int) -> bool:
        return ledger.arms[arm].log_e > 1

    def urgency(self, ledger: Ledger, arm: int) -> float:
        return 0.0  # its posterior knows what a far reading is worth

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, clock, top, total = ledger.arms[arm], self.clock[0], -math.inf, 0.0
        for place, kind in enumerate(self.kinds):
            kind.chance = (
                kind.log_prior + self.logs[arm, place] + self.priors[arm] * (kind.growth > 0)
            )
            top = max(top, kind.chance)
        for kind in self.kinds:
            kind.chance = math.exp(max(kind.chance - top, -600.0))
            total += kind.chance
        gap = max(clock.bar - entry.log_e, 0.0) + _MIXING
        best, held, found, cost = 1e-300, 0.0, 0.0, 0.0
        for kind in self.kinds:
            if kind.growth == 0:
                break
            chance, needed = kind.chance / total, gap / kind.growth
            held += chance
            overbooked = entry.pending / needed
            found += chance / (1 + (needed / clock.left) ** 2) / (1 + overbooked**3)
            cost += chance * min(needed, clock.left)
            wasted = (1 - held) * (kind.dismissal + entry.pending / _PENDING_WEIGHT)
            best = max(best, found / (cost + wasted) / (1 + entry.pending / kind.dismissal))
        return math.log(best) - 1e-9 * (entry.pulls + entry.pending)
