"""Blocks, such as plates: what their wells share, and how a budget is divided among them."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from ..settings import Settings
from .distributions import DistributionField, PaperOutliers, Point


class Blocks(Settings):
    """Each batch is measured in blocks, and each block draws its own effects.

    A well whose value would have been x reads threshold + shift + scale·(x − threshold).

    Attributes:
        size: The wells in a block, controls included.
        controls: How many of them hold a null arm on the threshold. They count against the budget.
        shift, scale: Numbers or distributions. The shift is not centred.
        failure_rate: The probability that a whole block fails.
        failed_values: The distribution from which each well of a failed block is drawn instead.
    """

    size: Annotated[int, Field(ge=1, le=10_000_000)]
    controls: Annotated[int, Field(ge=0)] = 0
    shift: DistributionField = Point(0.0)
    scale: DistributionField = Point(1.0)
    failure_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    failed_values: DistributionField = PaperOutliers()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.controls >= self.size:
            raise ValueError(f"{self.controls} controls leave no room in a block of {self.size}")
        low, high = self.scale.support()
        if not (0 <= low < math.inf and high > 0) or self.scale.has_mass_at(0):
            raise ValueError(f"scale must be finite and above 0, unlike {self.scale.describe()}")
        if isinstance(self.shift, Point) and math.isinf(self.shift.value):
            raise ValueError("shift must be finite")
        return self


class BlockSizes(NamedTuple):
    """A scenario's sizes in pulls, which is what a policy plans: the wells that are not controls.

    Where a batch is no whole number of blocks, its last block is short, and keeps all its controls.
    Wells too few for that and one arm are not spent.
    """

    controls: int  # in a block
    block: int
    batch: int
    budget: int

    @classmethod
    def of(cls, blocks: Blocks, batch_size: int, budget: int) -> "BlockSizes":
        controls, block = blocks.controls, blocks.size - blocks.controls

        def pulls(wells: int) -> int:
            return wells // blocks.size * block + max(wells % blocks.size - controls, 0)

        for name, wells in ("batch_size", batch_size), ("budget", budget):
            if not pulls(wells):
                raise ValueError(
                    f"{name} is {wells}, and counts controls too, so it must exceed a block's "
                    f"{controls}"
                )
        batch = pulls(batch_size)
        return cls(
            controls, block, batch, budget // batch_size * batch + pulls(budget % batch_size)
        )

    def blocks(self, pulls: Any) -> Any:
        """How many blocks a trial's first `pulls` take."""
        batches, rest = divmod(pulls, self.batch)
        return batches * -(-self.batch // self.block) - (-rest // self.block)

    def wells(self, pulls: Any) -> Any:
        """How many wells they take, with the controls."""
        return pulls + self.controls * self.blocks(pulls)
