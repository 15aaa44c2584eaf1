"""The compiled half of ask and tell."""

from typing import Any, NamedTuple

from ..evidence import EvidenceKernel
from ..jit import Floats, Ints, struct
from .ledger import Ledger
from .policy import PolicyKernel, announce


@struct
class Loop(NamedTuple):
    """The compiled half of `Driver`, which the trial runner calls directly."""

    ledger: Ledger
    evidence: EvidenceKernel
    policy: PolicyKernel

    def restart(self) -> None:
        self.ledger.clear()
        self.policy.start(self.ledger)

    def ask(self) -> int:
        arm = self.policy.choose(self.ledger)
        if not 0 <= arm < self.ledger.arms.size:
            raise ValueError("the policy chose an arm that is out of range")
        self.ledger.arms[arm].pending += 1
        return arm

    def receive(self, arm: int, value: float) -> None:
        self.receive_with(self.evidence, arm, value)

    def receive_with(self, evidence: EvidenceKernel, arm: int, value: float) -> None:
        self.ledger.record(evidence, arm, value)
        self.ledger.answer(arm)
        self.policy.observe(self.ledger, arm, value)

    def tell(self, arm: int, value: float) -> None:
        self.receive(arm, value)
        self.ledger.settle()

    def catch_up(self) -> None:
        """Bring every e-value up to date. Here they always are."""

    def expect(self, size: int, cap: int) -> None:
        """Let the policy hear that `size` arms are about to be asked for, none over `cap` times."""
        announce(self.policy, self.ledger, size, cap)

    def ask_batch(self, arms: Ints) -> None:
        if arms.size > 1:
            self.expect(arms.size, arms.size)
        for position in range(arms.size):
            arms[position] = self.ask()

    def tell_batch(self, arms: Ints, values: Floats, done: int) -> None:
        """Count a batch, of which the first `done` entries are counted already."""
        for position in range(done, arms.size):
            self.receive(arms[position], values[position])
        self.ledger.settle()

    def tell_unit(self, arms: Ints, values: Floats, done: int) -> None:
        """As `tell_batch`, for one unit, sorted by arm."""
        for position in range(done, arms.size):
            arm, end = arms[position], position
            if position == 0 or arms[position - 1] != arm:
                while end < arms.size and arms[end] == arm:
                    end += 1
            self.receive_with(_Unit(self.evidence, values[position:end]), arm, values[position])
        self.ledger.settle()


@struct
class _Unit(NamedTuple):
    """Evidence that takes all of an arm's `values` at its first row, and none at the others."""

    evidence: Any
    values: Floats

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        if self.values.size == 0:
            return log_e
        return self.evidence.update_unit(slot, seen, log_e, self.values)
