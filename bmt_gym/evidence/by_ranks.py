"""The name by which a method asks for ranks against controls. `ranks.py` has the kernel."""

from ..assumptions import Assumptions
from .base import Evidence, EvidenceKernel


class ByRanks(Evidence):
    """Ranks against each block's controls, for scenarios that have them. It needs no σ or ε."""

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> EvidenceKernel:
        """Whatever counts samples one by one calls this, and so has no controls to give."""
        raise ValueError(
            "ranks needs controls, and there are none here. To simulate them, give compare a "
            "scenario with blocks = { size = 96, controls = 8 }; for your own measurements, use "
            "RankAgent or analyze --ranks"
        )
