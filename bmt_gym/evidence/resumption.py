"""Evidence that carries on from an earlier study, known only by its e-values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..jit import Floats, struct
from .base import EvidenceKernel, reset
from .merging import Merge, merged_log, normalised_weights


@struct
class Resumption(NamedTuple):
    """Each arm's earlier e-value, merged with the evidence of its new samples.

    Validity: the new samples are fresh, so their evidence is an e-process that starts at 1 given
    all that came before, the earlier study included. At any stopping time, its weighted mean with
    the earlier e-value and its product with it therefore both have mean at most 1.
    """

    fresh: EvidenceKernel
    logs: Floats  # for each arm, the earlier log e-value and the new samples'
    weights: Floats
    product: bool

    @classmethod
    def of(
        cls, fresh: EvidenceKernel, earlier: Floats, merge: Merge, weights: ArrayLike | None = None
    ) -> "Resumption":
        assert not hasattr(fresh, "renew")  # its e-values would be used when out of date
        logs = np.column_stack([earlier, np.zeros(earlier.size)])
        return cls(fresh, logs, normalised_weights(merge, weights, 2, 1)[0], merge == "product")

    def reset(self, ledger: Any) -> None:
        """The earlier e-values may be enough to reject some arms at once."""
        reset(self.fresh, ledger)
        for arm in range(ledger.arms.size):
            ledger.revise(arm, self.merged(arm))
        ledger.settle()

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        self.logs[slot, 1] = self.fresh.update(slot, seen, self.logs[slot, 1], value)
        return self.merged(slot)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        fresh: Any = self.fresh
        self.logs[slot, 1] = fresh.update_unit(slot, seen, self.logs[slot, 1], values)
        return self.merged(slot)

    def merged(self, slot: int) -> float:
        return merged_log(self.logs[slot], self.weights, self.product)
