"""The stages of training, on whole compiled trials.

Imitation is a warm start: the network plays, and learns what `adaptive` would have done in its
place. Reinforcement is by evolution strategies (Salimans and others, 2017).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from bmt_gym.core.inputs import PER_CONTEXT
from bmt_gym.jit import Floats, Ints, bind

from ...policies.adaptive import Adaptive
from ..compiled import NetworkInputs
from ..network import GAINS, Scorer
from ..settings import Training
from ..weights import Weights
from .arena import Arena, flatten, unflatten

_LESSONS_KEPT = 100_000
_ARMS_A_LESSON = 32
_LESSONS_A_STEP = 128
_STEPS_A_ROUND = 300
_STOPS = 3  # lessons from each trial
_TEMPERATURE = 0.08  # of the softmax over `adaptive`'s scores
_PRIORITY = 1e3  # a higher score puts an outlying arm first, which the network need not learn


@dataclass
class Stage:
    """A way of training the scorer, a round at a time."""

    scorer: Scorer
    optimizer: torch.optim.Optimizer
    settings: Training
    rng: np.random.Generator


class Evolution(Stage):
    """Nudges the weights both ways, and follows the way that discovers more, and sooner.

    The two sides of a pair meet the same arms with the same samples, which removes most of the
    luck from their difference. Only a trial's cost is used, so pulls and rounds are learned alike.
    """

    def play_round(self, arenas: list[Arena]) -> int:
        """Play some pairs on each task, and take one step. Returns the number of pulls made."""
        layers = self.scorer.export().layers
        centre, pairs = flatten(layers), math.ceil(self.settings.envs / len(arenas))
        sizes = self.settings.nudge * np.repeat([*GAINS.values()], [part.size for part in layers])
        slope, pulls = np.zeros(centre.size), 0
        for arena in arenas:
            nudges = self.rng.standard_normal((pairs, centre.size), np.float32)
            outcomes = []
            for nudge in nudges * sizes:
                arena.deal()
                outcomes.append([arena.play(centre + nudge), arena.play(centre - nudge)])
            costs, made = np.transpose(outcomes)
            # Relative, so that no task and no single disaster outweighs the rest.
            slope += (costs[0] - costs[1]) / (costs.mean(0) + np.median(costs) + 1e-12) @ nudges
            pulls += int(made.sum())
        for name, part in unflatten(slope, layers)._asdict().items():
            layer = self.scorer.layers[name]
            layer.grad = torch.as_tensor(part).to(layer)
        self.optimizer.step()
        return pulls


@dataclass
class Imitation(Stage):
    """DAgger (Ross, Gordon and Bagnell, 2011). The softmax of the network's scores is fitted to
    the teacher's shares of a round or, a pull at a time, to the softmax of its index."""

    def __post_init__(self) -> None:
        self.device = next(self.scorer.parameters()).device
        n_inputs = len(self.scorer.layers["direct"])
        shapes = (_ARMS_A_LESSON, n_inputs), (PER_CONTEXT,), *[(_ARMS_A_LESSON,)] * 2
        self.lessons = [np.zeros((_LESSONS_KEPT, *shape), np.float32) for shape in shapes]
        self.learned = 0

    def play_round(self, arenas: list[Arena]) -> int:
        """Gather lessons from each task, then revise. Returns the number of pulls made."""
        pupil = self.scorer.export()
        weights, pulls = flatten(pupil.layers), 0
        for arena in arenas:
            teacher = _Teacher(arena, pupil)
            for _ in range(math.ceil(self.settings.envs / len(arenas))):
                arena.deal()
                made, task = arena.play(weights)[1], arena.task
                last = min(made, task.budget - task.batch_size * task.delay)
                stops = np.arange(0, last if made <= arena.arms.size else 0, task.batch_size)
                for stop in self.rng.permutation(stops[stops.size > 1 :])[:_STOPS]:
                    self._keep(*teacher.lesson(stop))
                pulls += made
        for _ in range(_STEPS_A_ROUND if self.learned else 0):
            chosen = self.rng.integers(min(self.learned, _LESSONS_KEPT), size=_LESSONS_A_STEP)
            arms, context, offsets, targets = (self._tensor(part[chosen]) for part in self.lessons)
            self.optimizer.zero_grad()
            scores = self.scorer(arms, context) + offsets
            torch.nn.functional.cross_entropy(scores, targets).backward()
            torch.nn.utils.clip_grad_norm_(self.scorer.parameters(), 1.0)
            self.optimizer.step()
        return pulls

    def _keep(self, arms: Any, context: Any, shares: Floats) -> None:
        """Keep a few arms, by priority sampling, each weighted to stand for those left out."""
        if not shares.any():
            return
        with torch.no_grad():
            scores = self.scorer(self._tensor(arms[None]), self._tensor(context[None]))
        interest = shares + scores[0].softmax(0).cpu().numpy() + 1 / shares.size
        priorities = interest / (1 - self.rng.random(shares.size))
        order = np.argsort(-priorities)
        kept, cut = order[:_ARMS_A_LESSON], priorities[order[_ARMS_A_LESSON:]].max(initial=0.0)
        stands_for = np.maximum(cut / interest[kept], 1.0)
        table, contexts, offsets, targets = (
            part[self.learned % _LESSONS_KEPT] for part in self.lessons
        )
        offsets[:], targets[:], contexts[:] = -1e4, 0.0, context
        table[: kept.size], offsets[: kept.size] = arms[kept], np.log(stands_for)
        targets[: kept.size] = shares[kept] * stands_for
        self.learned += 1

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)


class _Teacher:
    def __init__(self, arena: Arena, pupil: Weights) -> None:
        self.task, driver = arena.task, arena.seat(Adaptive())
        self.view, self.inputs = driver.view, NetworkInputs.of(driver.view, pupil)
        self.table = np.zeros((self.task.n_arms, pupil.layers.direct.size), np.float32)
        self.index = driver.loop.policy.tournament.scores[self.task.n_arms :]
        state = driver.loop, self.inputs, self.table, arena.arms, arena.values
        self._consult = bind(_consult, *state, self.task.batch_size)

    def lesson(self, stop: int) -> tuple[Any, Any, Floats]:
        """After `stop` of the pupil's pulls: the open arms' inputs, the context, the shares."""
        asked = stop + self.task.batch_size * self.task.delay
        batch = np.zeros(min(self.task.batch_size, self.task.budget - asked), np.int64)
        is_round = self._consult(stop, asked, batch)
        is_open = ~self.view.rejected
        if is_round:
            shares = self.view.pending[is_open] / self.view.pending.sum()
        else:
            is_open &= self.index < _PRIORITY
            shares = softmax(self.index[is_open] / _TEMPERATURE) if is_open.any() else np.zeros(0)
        return self.table[is_open], self.inputs.trials.context[0], shares


def _consult(
    teacher: Any,
    inputs: NetworkInputs,
    table: Any,
    arms: Ints,
    values: Floats,
    size: int,
    stop: int,
    asked: int,
    batch: Ints,
) -> bool:
    teacher.restart()
    inputs.restart(teacher.ledger)
    for pull in range(stop):
        teacher.receive(arms[pull], values[pull])
        inputs.learn(teacher.ledger, arms[pull], values[pull])
        if (pull + 1) % size == 0:
            teacher.ledger.settle()
    for arm in arms[stop:asked]:
        teacher.ledger.arms[arm].pending += 1
    teacher.policy.score_all(teacher.ledger)
    shared = inputs.expect(teacher.ledger, batch.size, batch.size) if batch.size > 1 else 1
    inputs.global_inputs().take(teacher.ledger, shared)
    for arm in range(len(table)):
        inputs.describe(teacher.ledger, arm, table[arm])
    if shared > 1:
        teacher.ask_batch(batch)
    return shared > 1
