"""Measures a simulated batch one pull at a time. `blocks.BlockSampler` is the other way.

A sampler may `arrange` a batch when it is asked for, and `measure` says whether a trial can go on.
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.last_round import LastRound
from ..core.loop import Loop
from ..evidence.base import optional, renew
from ..evidence.items import ANY_ITEM, NO_ARM
from ..jit import Callback, Floats, Ints, Records, kernel, records, struct
from ..jit.intrinsics import check_signals
from ..jit.state import Stateful
from ..jit.supply import Supply
from ..scenarios import Scenario
from ..scenarios.bandit import Bandit

_RESULT = records(arm=np.int64, value=np.float64)


@struct
class Sampler(NamedTuple):
    history: Records

    def arrange(self, loop: Loop, arms: Ints) -> None:
        """The order of asking is the order of measuring."""

    def measure(self, bandit: Bandit, loop: Loop, batch: Ints) -> bool:
        for arm in batch:
            if loop.ledger.tally[0].spent >= bandit.budget:
                return False
            _receive(loop, self.history, arm, bandit.pull(arm))
        return True


@kernel
def _receive(loop: Loop, history: Records, arm: int, value: float) -> None:
    loop.receive(arm, value)
    _note(loop, history, arm, value)


@kernel
def _note(loop: Loop, history: Records, arm: int, value: float) -> None:
    pulls = loop.ledger.tally[0].pulls
    if pulls % 256 == 0:  # or Ctrl-C would wait for thousands of pulls
        check_signals()
    if pulls <= history.size:
        pull = history[pulls - 1]
        pull.arm, pull.value, pull.log_e = arm, value, loop.ledger.arms[arm].log_e


@struct
class FinalSampler(NamedTuple):
    """The last batch gets no bets. Its exact p-values revise the ledger, for e-BH to act on."""

    plain: Sampler
    results: Records
    scores: Floats  # by arm: its log W/q, and the sign of its side
    judge: Callback

    @classmethod
    def of(cls, last: LastRound, size: int, history: Records) -> "FinalSampler":
        results, scores = np.zeros(size, _RESULT), np.zeros((2, last.ledger.arms.size))
        return cls(Sampler(history), results, scores, Callback.to(_Judge(last, results, scores)))

    def arrange(self, loop: Loop, arms: Ints) -> None:
        pass

    def measure(self, bandit: Bandit, loop: Loop, batch: Ints) -> bool:
        ledger = loop.ledger
        if ledger.tally[0].pulls + batch.size < bandit.budget:
            return self.plain.measure(bandit, loop, batch)
        renew(loop.evidence, ledger, True)
        self.judge.call((0,))
        for place, arm in enumerate(batch):
            self.results[place].arm, self.results[place].value = arm, bandit.pull(arm)
            ledger.count_sample(loop.evidence, arm, self.results[place].value)
            _note(loop, self.plain.history, arm, self.results[place].value)
        self.judge.call((batch.size,))
        for arm, entry in enumerate(ledger.arms):
            entry.below = entry.below if entry.rejected else self.scores[1, arm] < 0
            ledger.revise(arm, self.scores[0, arm])
        return True


class _Judge(Stateful):
    def __init__(self, last: LastRound, results: Records, scores: Floats) -> None:
        self.last, self.results, self.scores = last, results, scores

    def __call__(self, size: int) -> None:
        if not size:
            return self.last.begin()
        self.last.add(self.results["arm"][:size], self.results["value"][:size])
        self.scores[:] = self.last.scores()


@struct
class ItemSampler(NamedTuple):
    """`ItemBets` draw their own items. Any other evidence gets them at random, with replacement."""

    scores: Floats  # of the running trial
    deal: Callback
    uniforms: Supply
    history: Records

    @classmethod
    def of(
        cls, scenario: Scenario, bandits: Bandit, seed: np.random.SeedSequence, history: Records
    ) -> "ItemSampler":
        tables, draws = map(np.random.default_rng, seed.spawn(2))
        deal = _Deal(scenario, bandits.arms, tables)
        uniforms = Supply.of([np.random.Generator.random], draws)
        return cls(deal.scores, Callback.to(deal), uniforms, history)

    def arrange(self, loop: Loop, arms: Ints) -> None:
        for place, arm in enumerate(arms):
            arms[place] = _draw(loop.evidence, loop.ledger, arm)

    def measure(self, bandit: Bandit, loop: Loop, batch: Ints) -> bool:
        tally = loop.ledger.tally[0]
        if tally.pulls == 0:
            self.deal.call((bandit.trial,))
        for arm in batch:
            if arm == NO_ARM or tally.spent >= bandit.budget:
                return False
            item = _next_item(loop.evidence, int(self.uniforms.take(0) * self.scores.shape[1]))
            _receive(loop, self.history, arm, self.scores[arm, item])
        return True


class _Deal(Stateful):
    """Writes a trial's table of `scores`. One that is played twice running keeps its table."""

    def __init__(self, scenario: Scenario, arms: Records, rng: np.random.Generator) -> None:
        self.scenario, self.arms, self.rng = scenario, arms, rng
        self.scores, self.dealt = np.zeros((scenario.n_arms, scenario.n_items)), -1

    def __call__(self, trial: int) -> None:
        scenario, arms = self.scenario, self.arms[trial]
        if trial != self.dealt and scenario.items is not None:
            self.scores[:] = scenario.items.draw(self.rng, arms, scenario.assumptions.threshold)
        elif trial != self.dealt and scenario.replay is not None:
            self.scores[:] = scenario.replay.scores[arms["origin"]]
        self.dealt = trial


@optional("draw", lambda evidence, ledger, arm: arm)
def _draw(evidence: Any, ledger: Any, arm: int) -> int:
    arm = evidence.redirect(ledger, arm)
    if arm != NO_ARM:
        evidence.draw(arm, ANY_ITEM)
    return arm


@optional("next_item", lambda evidence, at_random: at_random)
def _next_item(evidence: Any, at_random: int) -> int:
    return evidence.next_item()
