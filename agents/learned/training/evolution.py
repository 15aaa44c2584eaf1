"""A finish by evolution strategies, which score whole trials of the compiled policy."""

from typing import Any

import numpy as np
import torch

from bmt_gym import Scenario
from bmt_gym.core.driver import Driver, Loop
from bmt_gym.jit import Floats, Ints, bind, kernel
from bmt_gym.scenarios.bandit import Bandit
from bmt_gym.scenarios.instances import Instances, draw_instances

from ..policy import Learned
from ..settings import Training
from ..weights import Layers
from .network import Scorer
from .tasks import draw_tasks

SAMPLES_SHARED = 2048  # for each arm; any later ones are drawn afresh
_PAIRS = 6
_ROUNDS_A_DRAW = 5  # of new tasks, so that the network cannot learn to recognise them
_NUDGE = 0.03  # the standard deviation of each weight's change
_MISSED = 1.5  # an effect that is never found counts as found after this many budgets


class Evolution:
    """Nudges the weights both ways, and follows the way that discovers sooner.

    The two sides of a pair meet the same arms with the same samples, which removes most of the
    luck from their difference.
    """

    def __init__(
        self,
        scorer: Scorer,
        optimizer: torch.optim.Optimizer,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        self.scorer, self.optimizer, self.settings, self.rng = scorer, optimizer, settings, rng
        self.rounds = 0
        self.contests: list[_Contest] = []

    def _new_contests(self) -> list["_Contest"]:
        tasks, policy = draw_tasks(self.settings, self.rng), Learned(self.scorer.export("argmax"))
        # The layers become views of one vector, so that compiled code can swap all the weights.
        live = _flatten(policy.weights.layers)
        policy.weights = policy.weights._replace(layers=_unflatten(live, policy.weights.layers))
        samples = np.zeros((max(task.n_arms for task in tasks), SAMPLES_SHARED))
        return [_Contest(task, policy, live, samples, self.rng) for task in tasks]

    def play_round(self) -> int:
        """Play some pairs on each task, and take one step. Returns the number of pulls made."""
        if self.rounds % _ROUNDS_A_DRAW == 0:
            self.contests = self._new_contests()
        self.rounds += 1
        layers = self.scorer.export("argmax").layers
        centre, pulls = _flatten(layers), 0
        slope = np.zeros(centre.size)
        for contest in self.contests:
            nudges = _NUDGE * self.rng.standard_normal((_PAIRS, centre.size))
            costs, made = contest.play(centre + np.stack([nudges, -nudges], axis=1))
            slope += (costs[:, 0] - costs[:, 1]) / (costs.mean() or 1.0) @ nudges
            pulls += made
        self.optimizer.zero_grad()
        for name, part in _unflatten(slope, layers)._asdict().items():
            layer = self.scorer.layers[name]
            layer.grad = torch.as_tensor(part).to(layer)
        self.optimizer.step()
        return pulls


def _flatten(layers: Layers) -> Any:
    return np.concatenate([layer.ravel() for layer in layers])


def _unflatten(vector: Any, like: Layers) -> Layers:
    parts = np.split(vector, np.cumsum([layer.size for layer in like[:-1]]))
    return Layers(*(part.reshape(layer.shape) for part, layer in zip(parts, like, strict=True)))


class _Contest:
    """One task, on which each pair of candidates plays one new trial."""

    def __init__(
        self, task: Scenario, policy: Learned, live: Any, samples: Floats, rng: np.random.Generator
    ) -> None:
        self.task, self.rng = task, rng
        self.instances = Instances.blank(task, _PAIRS)
        bandits = Bandit.of(task, self.instances, rng)
        loop = Driver(policy, task.n_arms, task.assumptions, task.fdr, budget=task.budget).loop
        drawn = np.zeros(task.n_arms, np.int64)
        self.costs = np.zeros((_PAIRS, 2))
        self._play = bind(_play_pairs, bandits, loop, live, samples, drawn, self.costs)

    def play(self, candidates: Floats) -> tuple[Floats, int]:
        fresh = draw_instances(self.task, self.rng, _PAIRS)
        self.instances.arms[:], self.instances.classes[:] = fresh.arms, fresh.classes
        self.instances.own[:] = fresh.own
        return self.costs, self._play(candidates.ravel())


def _play_pairs(
    bandits: Bandit,
    loop: Loop,
    live: Any,
    samples: Floats,
    drawn: Ints,
    costs: Floats,
    candidates: Floats,
) -> int:
    pulls = 0
    for pair in range(costs.shape[0]):
        for arm in range(drawn.size):
            drawn[arm] = 0
        for side in range(2):
            for weight in range(live.size):
                live[weight] = candidates[(2 * pair + side) * live.size + weight]
            costs[pair, side] = _lateness(bandits.row(pair), loop, samples, drawn)
            pulls += loop.ledger.tally[0].pulls
    return pulls


@kernel
def _lateness(bandit: Bandit, loop: Loop, samples: Floats, drawn: Ints) -> float:
    """Play one trial, on the samples already `drawn` as far as they go.

    Returns the mean square of the effects' discovery times, since the late ones decide pulls to
    target.
    """
    ledger, tally, effects = loop.ledger, loop.ledger.tally[0], bandit.classes[1]
    cost, effects.rejected = 0.0, 0
    loop.restart()
    while effects.rejected < effects.size and tally.pulls < bandit.budget:
        arm = loop.ask()
        seen = ledger.arms[arm].pulls
        value = samples[arm, seen] if seen < drawn[arm] else bandit.pull(arm)
        if drawn[arm] == seen < samples.shape[1]:
            samples[arm, seen], drawn[arm] = value, seen + 1
        loop.receive(arm, value)
        _, true = bandit.settle(ledger)
        cost += true * float(tally.pulls) ** 2
    cost += (effects.size - effects.rejected) * (_MISSED * bandit.budget) ** 2
    return cost / max(effects.size, 1)
