"""All that a network reads of one trial: an environment's inputs, and then any advice."""

from typing import Any, NamedTuple

from bmt_gym import View
from bmt_gym.core.inputs import ARM_INPUTS, Snapshot
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import struct

from .advice import Advice, NoAdvice
from .weights import Weights

_ADVICE_BEGINS = len(ARM_INPUTS)


@struct
class NetworkInputs(NamedTuple):
    trials: Snapshot  # only one; its `row` would come apart from the priors in a pickle
    advice: Any

    @classmethod
    def of(cls, view: View, weights: Weights) -> "NetworkInputs":
        advice = Advice.of(view) if weights.takes_advice else NoAdvice(weights.version > 1)
        return cls(Snapshot.of(view), advice)

    def global_inputs(self) -> Snapshot:
        return self.trials.row(0)

    def restart(self, ledger: Ledger) -> None:
        self.global_inputs().restart()
        self.advice.clear(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> None:
        if self.advice.learn(ledger, arm, value):
            self.global_inputs().expire()

    def expect(self, ledger: Ledger, size: int, cap: int) -> int:
        """Hear of a batch. Returns its size if it is to be shared out as a round, and else 1."""
        if not self.advice.is_round(ledger, size, cap):
            return 1
        if self.advice.plans():
            self.global_inputs().expire()
        return size

    def lead(self, ledger: Ledger, arm: int) -> float:
        return self.advice.lead(ledger, arm, self.global_inputs().state[0].noise)

    def describe(self, ledger: Ledger, arm: int, inputs: Any) -> None:
        global_inputs = self.global_inputs()
        global_inputs.describe(ledger, arm, inputs)
        self.advice.describe(ledger, arm, global_inputs.state[0].batch > 1, inputs[_ADVICE_BEGINS:])
