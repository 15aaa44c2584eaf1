"""Shows a model the observations of the environment that it knows, and reads its actions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from bmt_gym import View, observe
from bmt_gym.core.bins import Bins
from bmt_gym.core.inputs import Snapshot, inputs_size
from bmt_gym.core.shortlist import Shortlist
from bmt_gym.envs.screens import count_slots
from bmt_gym.jit import bind
from bmt_gym.jit.state import Stateful

Act = Callable[[Any, Any], Any]  # from an observation and any masks to an action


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


class _Shortlisted(Reader):
    def __init__(self, view: View, slots: int) -> None:
        self.shortlists = Shortlist.allocate(slots, view.n_arms, Snapshot.of(view))
        self.flat = np.zeros(inputs_size(slots), np.float32)
        state = self.shortlists, view.ledger, self.flat
        self.start, self.update = bind(_start, *state), bind(_update, *state)
        self.changed: list[int] | None = None  # arms wait here, since rejections follow `observe`

    def choose(self, act: Act) -> int:
        if self.changed is None:
            self.start()
        for arm in dict.fromkeys(self.changed or ()):
            self.update(arm)
        slot = int(act(self.flat.copy(), self.shortlists.masks()[0]))
        self.changed = [self.shortlists.row(0).arm(slot)]
        return self.changed[0]

    def observe(self, arm: int) -> None:
        if self.changed is not None:
            self.changed.append(arm)


class _Binned(Reader):
    def __init__(self, view: View, slots: int) -> None:
        self.bins, self.size = Bins(view.ledger, Snapshot.of(view), slots), 1
        self.planned: list[int] = []

    def expect(self, size: int) -> None:
        self.size, self.planned = size, []

    def choose(self, act: Act) -> int:
        if not self.planned:
            action = act(self.bins.observe(self.size), None)
            self.size, self.planned = 1, self.bins.share(action, self.size)[::-1].tolist()
        return self.planned.pop()


def reader_for(observations: Any, actions: Any, view: View) -> Reader:
    if slots := count_slots(observations, actions):
        return (_Binned if isinstance(actions, spaces.Box) else _Shortlisted)(view, slots)
    if getattr(actions, "n", None) != view.n_arms or observations.shape != observe(view).shape:
        raise ValueError(
            f"the model has actions {actions} and observations of shape {observations.shape}, "
            f"so it was not trained on MultipleTesting-v0 with {view.n_arms} arms or a shortlist, "
            "nor on Rounds-v0"
        )
    return Reader(view)


def _start(shortlists: Shortlist, ledger: Any, flat: Any) -> None:
    shortlists.row(0).start(ledger, flat)


def _update(shortlists: Shortlist, ledger: Any, flat: Any, arm: int) -> None:
    shortlists.row(0).update(ledger, flat, arm)
