"""Plays a model that was trained in an environment: shows it the observations that it knows, and
reads its actions. A `ScorerPolicy`'s exported weights are played in the same way, without torch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bmt_gym import Policy, View, observe
from bmt_gym.core.bins import NATS_A_UNIT, Bins
from bmt_gym.core.inputs import GlobalInputs, inputs_size
from bmt_gym.core.shortlist import Shortlist
from bmt_gym.jit import bind
from bmt_gym.jit.state import Stateful

from .compiled import CompiledScorer
from .weights import Weights

Act = Callable[[Any, Any], Any]  # from an observation and any masks to an action
_TOP_ACTION = 0.8  # the best bin's, which leaves room for noise


class Reader(Stateful):
    """For a model of every arm, which keeps no state."""

    def __init__(self, view: View) -> None:
        self.view = view

    def expect(self, size: int) -> None:
        pass

    def choose(self, act: Act) -> int:
        rejected = self.view.rejected
        return int(act(observe(self.view), ~rejected | rejected.all()))

    def observe(self, arm: int) -> None:
        pass


class Shortlisted(Reader):
    def __init__(self, view: View, slots: int) -> None:
        self.shortlists = Shortlist.allocate(slots, view.n_arms, GlobalInputs.of(view))
        self.flat = np.zeros(inputs_size(slots), np.float32)
        state = self.shortlists, view.ledger, self.flat
        self.start, self.update = bind(_start, *state), bind(_update, *state)
        self.arm = bind(_arm, self.shortlists)
        self.changed: list[int] | None = None  # arms wait here, since rejections follow `observe`

    def choose(self, act: Act) -> int:
        if self.changed is None:
            self.start()
        for arm in dict.fromkeys(self.changed or ()):
            self.update(arm)
        slot = int(act(self.flat.copy(), self.shortlists.masks()[0]))
        self.changed = [self.arm(slot)]
        return self.changed[0]

    def observe(self, arm: int) -> None:
        if self.changed is not None:
            self.changed.append(arm)


class Binned(Reader):
    def __init__(self, view: View, slots: int) -> None:
        self.bins, self.size = Bins(view.ledger, GlobalInputs.of(view), slots), 1
        self.planned: list[int] = []

    def expect(self, size: int) -> None:
        self.size, self.planned = size, []

    def choose(self, act: Act) -> int:
        if not self.planned:
            action = act(self.bins.observe(self.size), None)
            self.size, self.planned = 1, self.bins.share(action, self.size)[::-1].tolist()
        return self.planned.pop()


class ModelPolicy(Policy):
    """Plays a model as its environment would. A subclass's `reset` sets the `_reader`."""

    _reader: Reader

    def expect(self, view: View, size: int, cap: int) -> None:
        self._reader.expect(size)

    def choose(self, view: View) -> int:
        return self._reader.choose(self._act)

    def observe(self, arm: int, value: float) -> None:
        self._reader.observe(arm)

    def _act(self, observation: Any, mask: Any) -> Any:
        raise NotImplementedError


def _arm(shortlists: Shortlist, slot: int) -> int:
    return shortlists.row(0).arm(slot)


def _start(shortlists: Shortlist, ledger: Any, flat: Any) -> None:
    shortlists.row(0).start(ledger, flat)


def _update(shortlists: Shortlist, ledger: Any, flat: Any, arm: int) -> None:
    shortlists.row(0).update(ledger, flat, arm)


def mean_actions(shortfalls: Any) -> Any:
    """In `Rounds-v0`, from each bin's score less the best, as an array or a tensor."""
    return shortfalls / NATS_A_UNIT + _TOP_ACTION


class Exported(ModelPolicy):
    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def reset(self, view: View, rng: np.random.Generator) -> None:
        weights, self._rng = self.weights, rng
        self._reader = (Binned if weights.noise else Shortlisted)(view, weights.slots)
        self._score = bind(CompiledScorer.score_slots, CompiledScorer.of(view, weights))

    def _act(self, observation: Any, mask: Any) -> Any:
        _, choice, slots, noise = self.weights
        self._score(observation, scores := np.empty(slots))
        if noise:
            means = mean_actions(scores - scores.max())
            return self._rng.normal(means, noise) if choice == "sample" else means
        # With Gumbel noise, the largest is a draw from the softmax.
        return (scores + self._rng.gumbel(size=slots) if choice == "sample" else scores).argmax()
