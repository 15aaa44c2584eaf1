"""Further inputs for a network, from a mixture that was fitted to samples of its training task."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.inputs import LIMIT, GlobalInputs, log_cost, soften
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Floats, Records, kernel, records, struct
from bmt_gym.jit.intrinsics import clamp
from bmt_gym.jit.search import count_below

from ..policies.informed import MIXING_NATS, UNSEEN_MASS, SampledMixture

# Each with its first weight. Together those score an arm by its discoveries for each unit of cost.
MIXTURE_INPUTS = {
    "log_odds": 0.5,
    "log_probability": 0.5,
    "log_growth": 1.0,
    "log_cost": -1.0,
    "beyond_budget": -1.0,
    "probed": -1.0,
    "booked": -1.0,
    "last_booked": 0.0,
    "last_overbooked": -1.0,
}

_ARM = records(log_odds=np.float64, growth=np.float64)
_TINY = 1e-200  # no component's probability falls below it, so that any can recover


@struct
class Posteriors(NamedTuple):
    """Each arm's posterior over a `SampledMixture`, given the bins in which its samples fell.

    Let p be its probability of holding an effect that can be found, and g the nats that its
    evidence would then gain from a pull. It lacks L nats, and so needs n = L/g more pulls,
    or 1/(g/L + 1/N) if only N items are left. With m pulls outstanding, the inputs are

        log_odds, log_probability, log_growth:  log p/(1 − p), log p and log g, less a new arm's;
        beyond_budget:                          log(1 + (n / the pulls that are left)²);
        probed, booked:                         log(1 + m·g) and m/n, before the last round;
        last_booked, last_overbooked:           m/n, and its excess over 1, in the last round.
    """

    probabilities: Floats  # by arm and component, with a last row for a new arm
    arms: Records  # likewise
    masses: Floats  # by bin and component
    edges: Floats
    growth: Floats
    log_effects: float  # of the number that the arms are expected to hold
    n_items: float

    @classmethod
    def of(cls, view: View, mixture: SampledMixture) -> "Posteriors":
        growth, rows = _worthwhile_growth(view, mixture), view.n_arms + 1
        own = np.tile(mixture.prior, (rows, 1)), np.zeros(rows, _ARM)
        effects = max(view.n_arms * mixture.prior[growth > 0].sum(), 1.0)
        masses = np.ascontiguousarray(mixture.masses.T) + UNSEEN_MASS
        n_items = math.inf if view.items is None else float(view.items.n_items)
        return cls(*own, masses, mixture.edges, growth, math.log(effects), n_items)

    def join(self, other: "Posteriors") -> None:
        pass

    def clear(self, ledger: Ledger) -> None:
        self.summarise(-1)
        for arm in range(ledger.arms.size):
            self.arms[arm] = self.arms[-1]
            for component in range(self.growth.size):
                self.probabilities[arm, component] = self.probabilities[-1, component]

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        place = count_below(self.edges, ledger.standardise(value), False)
        for component in range(self.growth.size):
            self.probabilities[arm, component] *= self.masses[place, component]
        self.summarise(arm)
        return False

    def summarise(self, arm: int) -> None:
        own, effect, none, growth = self.probabilities[arm], _TINY, _TINY, 1e-9 * _TINY
        for component in range(own.size):
            effect += own[component] * (self.growth[component] > 0)
            none += own[component] * (self.growth[component] == 0)
            growth += own[component] * self.growth[component]
        self.arms[arm].log_odds, self.arms[arm].growth = math.log(effect / none), growth / effect
        for component in range(own.size):
            own[component] = max(own[component] / (effect + none), _TINY)

    def next_refresh(self) -> int:
        return 0

    def is_round(self, ledger: Ledger, size: int, cap: int) -> bool:
        return True

    def plans(self) -> bool:
        return False

    def counts_pending(self) -> bool:
        return True

    def urgency(self, ledger: Ledger, arm: int, noise: float) -> float:
        return 0.0  # the posterior knows what an extreme value is worth

    def describe(self, ledger: Ledger, arm: int, overall: GlobalInputs, inputs: Any) -> None:
        entry, own, new, state = ledger.arms[arm], self.arms[arm], self.arms[-1], overall.state[0]
        log_odds = own.log_odds + overall.prior(arm)
        critical = min(state.critical, ledger.step_up.log_critical - self.log_effects)
        lacking = max(critical - entry.log_e, 0.0) + MIXING_NATS
        growth = own.growth + lacking / max(self.n_items - entry.pulls, 1.0)
        needed = lacking / growth
        inputs[0] = soften(log_odds - new.log_odds)
        inputs[1] = soften(_log_probability(log_odds) - _log_probability(new.log_odds))
        inputs[2] = clamp(math.log(growth / new.growth), -LIMIT, LIMIT)
        inputs[3] = log_cost(ledger, arm)
        inputs[4] = min(math.log(1 + (needed / state.left) ** 2), LIMIT)
        inputs[5] = inputs[6] = inputs[7] = inputs[8] = 0.0
        if entry.pending and state.is_last:
            inputs[7], inputs[8] = entry.pending / needed, max(entry.pending / needed - 1, 0.0)
        elif entry.pending:
            inputs[5], inputs[6] = math.log(1 + entry.pending * growth), entry.pending / needed


def _worthwhile_growth(view: View, mixture: SampledMixture) -> Floats:
    """Each component's, or 0 if it is under half that of the slowest which the budget reaches.

    Otherwise an arm would win pulls for surely holding an effect that is too small to find.
    """
    growth = mixture.model(view.assumptions).growth
    order = np.argsort(-growth)[: np.count_nonzero(growth)]
    shares, cost = mixture.prior[order], 1 if view.costs is None else view.costs.mean()
    pulls = np.cumsum(view.n_arms * shares * (MIXING_NATS - math.log(view.fdr)) / growth[order])
    beyond = order[pulls * cost > (view.budget or math.inf)]
    return growth * (growth >= growth[beyond[0]] / 2) if beyond.size else growth


@kernel
def _log_probability(log_odds: float) -> float:
    return min(log_odds, 0.0) - math.log(1 + math.exp(-abs(log_odds)))
