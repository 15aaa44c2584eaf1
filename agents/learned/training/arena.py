"""Plays whole trials of one task with the compiled policy, whose weights change between trials."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Policy, Scenario
from bmt_gym.core.driver import Driver
from bmt_gym.core.loop import Loop
from bmt_gym.jit import Floats, Ints, bind, struct
from bmt_gym.jit.intrinsics import clamp
from bmt_gym.scenarios.bandit import Bandit
from bmt_gym.scenarios.instances import Instances, draw_instances

from ..policy import Learned
from ..weights import Layers, Weights

_SAMPLES_SHARED = 1_000_000  # over all the arms; any later ones are drawn afresh
_PULLS_KEPT = 1_000_000
_LATENESS = {"all-found": 0.45, "budget": 0.05}  # a find at the last pull, where a miss costs 1
_NEAR_MISS = (
    0.15  # off the cost of a miss, so that a policy that finds nothing has a slope to climb
)


def flatten(layers: Layers) -> Any:
    return np.concatenate([layer.ravel() for layer in layers])


def unflatten(vector: Any, like: Layers) -> Layers:
    parts = np.split(vector, np.cumsum([layer.size for layer in like[:-1]]))
    return Layers(*(part.reshape(layer.shape) for part, layer in zip(parts, like, strict=True)))


class Arena:
    """`deal` draws new arms. Until the next deal, every `play` meets the same samples of each.

    Attributes:
        arms, values: The pulls of the latest play, in order. Past a million, they wrap round.
    """

    def __init__(self, task: Scenario, like: Weights, rng: np.random.Generator) -> None:
        self.task, self.rng, self._instances = task, rng, Instances.blank(task, 1)
        self._side, self._dealt, self._drawn = self._instances.side.take(0), 0, 0
        # The layers become views of one vector, so that one assignment swaps all the weights.
        policy, self._live = Learned(like), flatten(like.layers)
        policy.weights = like._replace(layers=unflatten(self._live, like.layers))
        size, depth = min(task.batch_size, task.budget), _SAMPLES_SHARED // task.n_arms + 1
        kept = min(task.budget, size * (_PULLS_KEPT // size + task.delay + 1))
        self.arms, self.values = np.zeros(kept, np.int64), np.zeros(kept)
        self._seen = np.zeros(task.n_arms, np.int64)
        self._shared = (
            Bandit.of(task, self._instances, rng),
            np.zeros((min(depth, task.budget), task.n_arms)),
            self._seen,
            self.arms,
            self.values,
            size,
            size * task.delay,
            _LATENESS[task.stop],
        )
        self._play = self.enter(policy)

    def seat(self, policy: Policy) -> Driver:
        """A policy's run on this task, which sees the features of whichever arms are dealt."""
        task = self.task
        terms = task.n_arms, task.assumptions, task.fdr
        return Driver(policy, *terms, features=self._side, budget=task.budget, allow_invalid=True)

    def enter(self, policy: Policy) -> Callable[[], tuple[float, int]]:
        """A function that plays the latest deal with any policy, and returns what `play` does."""
        return bind(_Trial.play, _Trial(self.seat(policy).loop, *self._shared))

    @property
    def tpr(self) -> float:
        """Of the latest play."""
        effects = self._instances.classes[0, 1]
        return float(effects["rejected"] / max(effects["size"], 1))

    def deal(self) -> None:
        if self._dealt == self._drawn:
            self._dealt, self._drawn = 0, min(32, 50_000 // self.task.n_arms + 1)
            self._spare = draw_instances(self.task, self.rng, self._drawn)
        now, spare, row = self._instances, self._spare, self._dealt
        now.arms[0], now.classes[0] = spare.arms[row], spare.classes[row]
        now.own[:] = spare.own[row : row + 1]
        now.side.put(0, spare.side.take(row))
        now.histories.clear()
        self._dealt += 1
        self._seen.fill(0)

    def play(self, weights: Any) -> tuple[float, int]:
        """Returns the cost of a trial with these flattened weights, and its number of pulls."""
        self._live[:] = weights
        return self._play()


@struct
class _Trial(NamedTuple):
    loop: Loop
    bandits: Bandit
    samples: Floats  # by pull and arm
    seen: Ints  # how many of each arm's are drawn
    arms: Ints
    values: Floats
    size: int
    lag: int  # pulls that are planned before a batch's results arrive
    lateness: float

    def play(self) -> tuple[float, int]:
        """An effect costs about 1 if it is missed, and else grows with the square of its wait,
        since the late ones decide pulls to target."""
        bandit, loop, ledger = self.bandits.row(0), self.loop, self.loop.ledger
        tally, effects = ledger.tally[0], bandit.classes[1]
        cost, asked, effects.rejected = 0.0, 0, 0
        loop.restart()
        while effects.rejected < effects.size and tally.pulls < bandit.budget:
            while asked <= tally.pulls + self.lag and asked < bandit.budget:
                start, size = asked % self.arms.size, min(self.size, bandit.budget - asked)
                loop.ask_batch(self.arms[start : start + size])
                asked += size
            start = tally.pulls % self.arms.size
            for place in range(start, start + min(self.size, bandit.budget - tally.pulls)):
                arm = self.arms[place]
                self.values[place] = value = self.sample(bandit, arm, ledger.arms[arm].pulls)
                loop.receive(arm, value)
            cost += bandit.settle(ledger)[1] * self.lateness * (tally.pulls / bandit.budget) ** 2
        for arm in range(ledger.arms.size):
            if bandit.arms[arm].non_null and not ledger.arms[arm].rejected:
                cost += 1 - _NEAR_MISS * clamp(
                    ledger.arms[arm].log_e / ledger.next_critical(), 0.0, 1.0
                )
        return cost / max(effects.size, 1), tally.pulls

    def sample(self, bandit: Bandit, arm: int, pull: int) -> float:
        if pull < self.seen[arm]:
            return self.samples[pull, arm]
        value = bandit.pull(arm)
        if pull < self.samples.shape[0]:
            self.samples[pull, arm], self.seen[arm] = value, pull + 1
        return value
