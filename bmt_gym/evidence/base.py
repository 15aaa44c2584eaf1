"""What the ledger needs from any kind of evidence."""

from typing import ClassVar, Protocol

from ..assumptions import Assumptions
from ..settings import Settings


class EvidenceKernel(Protocol):
    """Evidence as a `struct`, with one slot of state for each arm of each trial.

    If the slots are the rows of a float array named `state`, vector environments prefetch them.
    """

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        """The log e-value after `value`, given that it was `log_e` after `seen` samples.

        A slot starts afresh whenever `seen` is 0. `value` may be infinite, but is never NaN.
        """


class Evidence(Settings):
    """A kind of compiled evidence, with its options."""

    is_e_process: ClassVar[bool] = True

    def objection(self, assumptions: Assumptions) -> str | None:
        """Why these assumptions do not make it valid, if so. Only simulations may then run it."""
        return None

    def depends_on_order(self) -> bool:
        """Whether samples sorted by value could forge evidence. Batches are then shuffled."""
        return False

    def takes_units(self) -> bool:
        """Whether its kernel has `update_unit`: as `update`, for values that may share an error."""
        return False

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> EvidenceKernel:
        raise NotImplementedError
