"""Reinforcement by evolution strategies (Salimans and others 2017), on whole compiled trials."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Method, Scenario
from bmt_gym.evidence.base import renew
from bmt_gym.fdr.rules import make_rule
from bmt_gym.jit import Floats, Ints, bind, struct
from bmt_gym.scenarios.bandit import Bandit
from bmt_gym.simulate.multiple_test import MultipleTest
from bmt_gym.simulate.play import Trial

from ..policy import Learned
from ..weights import Matrix, Weights

_SAMPLES_SHARED = 4_000_000  # over all the arms; any later ones are drawn afresh
_LATENESS = {"all-found": 0.45, "budget": 0.05}  # a find at the last pull, where a miss costs 1
_NEAR_MISS = 0.15  # off a miss's cost, so that a policy that finds nothing has a slope to climb
_WORK_A_PAIR = 1000  # in pulls, to begin its trials and to judge them
_DECAYS = np.array([[0.9], [0.999]])  # of Adam's two moments


def work_a_pull(task: Scenario) -> float:
    """Roughly how long it takes, in plain pulls. A clock would not give the same weights twice."""
    calls = task.bandit is not None or _has_own_attack(task)
    extras = 20 * calls + 40 * bool(task.n_items) + 10 * (task.control is not None)
    return 1 + extras + 12 * any(task.side_widths) + (task.batch_size > 1 or task.n_arms > 1000)


def final_rule(task: Scenario) -> str:
    """A fixed budget ends with one report, which an agent makes by closed e-BH."""
    return "e-bh" if task.stops_early or task.final else "closed-e-bh"


def _has_own_attack(task: Scenario) -> bool:
    plans = (plan for each in task.contaminations for plan in each.plans(task.anchored))
    return any(callable(plan.outliers) for plan in plans)


class Arena:
    """`deal` draws new arms. Until the next deal, every `play` meets the same samples of each."""

    def __init__(self, task: Scenario, like: Weights, rng: np.random.Generator) -> None:
        self.task, self.rng, self._problem = task, rng, MultipleTest(task)
        # The layers become views of one vector, so that one assignment swaps all the weights.
        policy, self._live = Learned(like), like.vector()
        policy.weights = policy.weights.with_vector(self._live)
        self._method = self._problem.complete(Method(policy=lambda: policy, rule=final_rule(task)))
        # An attack that is a function depends on all the pulls before, so nothing can be shared.
        depth = min(_SAMPLES_SHARED // task.n_arms + 1, task.budget) * (not _has_own_attack(task))
        self._samples, self._counts = (
            np.zeros((depth, task.n_arms)),
            np.zeros((2, task.n_arms), int),
        )
        self._most, self._row, self._problem.chunk_size = self._problem.chunk_size, 0, 1

    def deal(self) -> None:
        self._row += 1
        self._counts.fill(0)
        if self._row >= (problem := self._problem).chunk_size:
            self._row, problem.chunk_size = 0, min(4 * problem.chunk_size, self._most)
            self._instances = instances = problem.draw(self.rng)
            bandits = Bandit.of(self.task, instances, self.rng)
            seed = np.random.SeedSequence(self.rng.integers(2**62))
            trial = Trial.of(self.task, self._method, seed, bandits, instances.side)
            self._play = bind(_play, (trial, bandits, self._samples, *self._counts))
            self._ledger = trial.loop.ledger

    def play(self, weights: Any) -> tuple[float, int]:
        """Returns the cost of a trial with this vector of weights, and its number of pulls.

        An effect costs about 1 if it is missed. Otherwise its cost grows with the square of its
        wait, since the late ones decide pulls to target.
        """
        self._live[:] = weights
        self._instances.histories.clear()
        (earliness, pulls), truth = self._play(self._row), self._instances.arms[self._row]
        tested, lateness = ~truth["is_control"], _LATENESS[self.task.stop]
        log_e, effects = self._ledger.arms["log_e"][tested], truth["non_null"][tested]
        found = make_rule(self._method.rule).apply(log_e, self.task.fdr)
        nearness = (log_e / self._ledger.step_up.log_critical).clip(0, 1)
        costs = np.where(found, lateness, 1 - _NEAR_MISS * nearness)[effects]
        return (costs.sum() - lateness * earliness) / max(costs.size, 1), pulls


@struct
class _Repeated(NamedTuple):
    """A bandit whose arms give the samples that they gave in the last play, while those last."""

    bandit: Bandit
    samples: Floats  # by pull and arm
    drawn: Ints
    used: Ints
    trial: int
    budget: int

    def pull(self, arm: int) -> float:
        pull = self.used[arm]
        self.used[arm] += 1
        if pull < self.drawn[arm]:
            return self.samples[pull, arm]
        value = self.bandit.pull(arm)
        if pull < len(self.samples):
            self.samples[pull, arm], self.drawn[arm] = value, pull + 1
        return value


def _play(state: tuple[Trial, Bandit, Floats, Ints, Ints], row: int) -> tuple[float, int]:
    """Returns the sum over the true discoveries of 1 − (wait / budget)², and the pulls."""
    trial, bandits, samples, drawn, used = state
    bandit, loop = bandits.row(row), trial.loop
    source = _Repeated(bandit, samples, drawn, used, row, bandit.budget)
    tally, effects, earliness = loop.ledger.tally[0], bandit.classes[1], 0.0
    effects.rejected = 0
    for arm in range(used.size):
        used[arm] = 0
    trial.restart(row)
    while effects.rejected < effects.size and trial.goes_on(bandit):
        batch = trial.batches[trial.next_batch(bandit)]
        loop.ask_batch(batch)
        found = trial.advance(bandit, batch, source)[1]
        earliness += found * (1 - (tally.spent / bandit.budget) ** 2)
    renew(loop.evidence, loop.ledger, True)
    return earliness, tally.pulls


def estimate_slope(
    arena: Arena, centre: Matrix, nudge: Any, pairs: int, least_pulls: float
) -> tuple[Floats, int]:
    """Of the cost, from at least so many pairs of trials and so many pulls; and the pulls made.

    A pair nudges the weights both ways. Its two sides meet the same arms with the same samples,
    which removes most of the luck from their difference.
    """
    directions, costs, pulls = [], list[tuple[float, float]](), 0
    while len(costs) < pairs or pulls + _WORK_A_PAIR * len(costs) < least_pulls:
        arena.deal()
        directions.append(direction := arena.rng.standard_normal(centre.size, np.float32))
        step = nudge * direction
        (plus, one), (minus, other) = arena.play(centre + step), arena.play(centre - step)
        costs.append((plus, minus))
        pulls += one + other
    sides = np.transpose(costs)
    # Relative, so that no task and no single disaster outweighs the rest.
    gaps = (sides[0] - sides[1]) / (sides.mean(0) + np.median(sides) + 1e-12)
    return gaps @ np.array(directions) / math.sqrt(gaps.size), pulls


def adam_step(moments: Floats, slope: Floats, steps: int) -> Floats:
    """Kingma and Ba's (2015) step, at a rate of 1. It updates the slope's two `moments`."""
    moments += (1 - _DECAYS) * ([slope, slope**2] - moments)
    mean, square = moments / (1 - _DECAYS**steps)
    return -mean / (np.sqrt(square) + 1e-9)
