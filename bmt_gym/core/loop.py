"""The compiled loop of a multiple test: for plain arms, a shared control and blocks alike."""

from typing import NamedTuple

from ..evidence.base import EvidenceKernel, open_unit, renew
from ..jit import Floats, Ints, struct
from .ledger import Ledger
from .policy import PolicyKernel, announce


@struct
class Loop(NamedTuple):
    """The compiled half of an agent, which the trial runner calls directly.

    Results are received one at a time or a unit at a time, and each look ends with `settle`.
    """

    ledger: Ledger
    evidence: EvidenceKernel
    policy: PolicyKernel

    def restart(self) -> None:
        self.ledger.restart(self.evidence)
        self.policy.start(self.ledger)

    def expect(self, size: int, cap: int) -> None:
        """Let the policy hear that `size` arms are about to be asked for, none over `cap` times."""
        announce(self.policy, self.ledger, size, cap)

    def ask(self) -> int:
        arm = self.policy.choose(self.ledger)
        if not 0 <= arm < self.ledger.arms.size:
            raise ValueError("the policy chose an arm that is out of range")
        self.ledger.arms[arm].pending += 1
        return arm

    def ask_batch(self, arms: Ints) -> None:
        if arms.size > 1:
            announce(self.policy, self.ledger, arms.size, arms.size)
        for position in range(arms.size):
            arms[position] = self.ask()

    def receive(self, arm: int, value: float) -> None:
        shown = self.ledger.record(self.evidence, arm, value)
        self.ledger.answer(arm)
        self.policy.observe(self.ledger, arm, shown)

    def receive_unit(self, arms: Ints, values: Floats, controls: Floats, done: int) -> None:
        """Rows that may share an error, sorted by arm. The first `done` are counted already."""
        open_unit(self.evidence, arms, controls)
        for position in range(done, arms.size):
            arm, end = arms[position], position
            if position == 0 or arms[position - 1] != arm:
                while end < arms.size and arms[end] == arm:
                    end += 1
                self.ledger.bet_on_unit(self.evidence, arm, values[position:end])
            shown = self.ledger.count_sample(self.evidence, arm, values[position])
            self.ledger.answer(arm)
            self.policy.observe(self.ledger, arm, shown)

    def settle(self) -> None:
        renew(self.evidence, self.ledger, False)
        self.ledger.settle()

    def tell_batch(self, arms: Ints, values: Floats, done: int) -> None:
        """Count a batch, of which the first `done` entries are counted already, and look."""
        for position in range(done, arms.size):
            self.receive(arms[position], values[position])
        self.settle()

    def tell_unit(self, arms: Ints, values: Floats, done: int) -> None:
        self.receive_unit(arms, values, values[:0], done)
        self.settle()
