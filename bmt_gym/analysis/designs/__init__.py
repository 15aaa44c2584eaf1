"""What the pipeline needs of a test: against a threshold, of two samples, or by ranks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...fdr.intervals import LowerBounds
from ...fdr.rules import Sides, Verdict
from ...jit import Floats, Ints
from ..options import Options
from ..plans import Allocation
from ..rows import Rows
from ..sample import Sample, Strata


class Wording(NamedTuple):
    """A design in words, for the terminal, the report and its methods paragraph.

    Attributes:
        claim: What a discovery says of an arm, as in "3 arms found ...".
        summary: The assumptions in brief.
        assumptions: The same in full, as clauses.
        test: What was tested, as in "we tested whether ...".
        evidence: What the bets are on.
        estimate: What an estimate is.
        units: How a unit's rows were counted once.
    """

    claim: str
    summary: str
    assumptions: Sequence[str]
    test: str
    evidence: str
    estimate: str
    units: str = "counted once, by the mean of their evidence"


class Design(ABC):
    """A test, applied to one sample. Its arrays have an entry for each tested arm.

    Attributes:
        question: The hypotheses and the assumptions, from `ask`.
        tested: The measurements as they are bet on, which the statistical checks look at.
    """

    bounds_every_arm: ClassVar[bool] = False  # and not only the discoveries
    tested: Sample

    def __init__(self, question: Any, options: Options, sample: Sample) -> None:
        self.question, self.options, self.sample = question, options, sample
        self.tested, self.n_arms = sample, sample.roster.n_tested

    @staticmethod
    @abstractmethod
    def ask(options: Options) -> Any:
        """The question, before any table is read. Options that it cannot use are refused."""

    @cached_property
    def by_cell(self) -> Sample:
        """`tested`, divided into the groups whose means are assumed to stay the same."""
        return self.tested

    def on(self, sample: Sample) -> Self:
        """The same test of other measurements."""
        return type(self)(self.question, self.options, sample)

    @abstractmethod
    def wording(self) -> Wording: ...

    @abstractmethod
    def log_e(self) -> Sides: ...

    @abstractmethod
    def estimates(self, signs: Ints) -> Floats:
        """`signs` has the side on which each arm's evidence is stronger."""

    def bounds(self, estimates: Floats) -> LowerBounds | None:
        """What `intervals` asks for, unless this evidence has no intervals."""
        return None

    @abstractmethod
    def allocate(self, rows: Rows, verdict: Verdict, intervals: Floats) -> Allocation: ...

    def counts(self) -> Ints:
        totals = np.bincount(self.tested.arms, self.tested.counts, self.n_arms)
        return totals[: self.n_arms].astype(np.int64)

    def unpaired(self) -> int:
        """The number of measurements that have no control beside them, and so cannot count."""
        return int(self.sample.counts[~self.sample.is_control].sum() - self.counts().sum())

    def details(self, rows: Rows, verdict: Verdict) -> dict[str, Any]:
        """The fields of `Analysis` that only this design fills."""
        return {}

    def notes(self, verdict: Verdict) -> Iterator[str]:
        yield from ()


class AgainstControl(Design):
    """A test in which each arm's measurements are compared with a control's, and not in pairs."""

    @cached_property
    @abstractmethod
    def scores(self) -> tuple[Floats, Floats]:
        """A bounded score for each entry, and for each arm its standard deviation."""

    @cached_property
    def periods(self) -> Strata:
        """Divided by the blocks that were declared."""
        return self.sample.by_block(self.sample.blocks)

    @cached_property
    def contrast(self) -> tuple[Floats, Floats]:
        return self.difference(self.periods)

    def difference(self, strata: Strata) -> tuple[Floats, Floats]:
        """Each arm's plain difference in scores within these strata, and its standard error."""
        scores, noise = self.scores
        means = np.bincount(strata.cells, self.sample.weights() * scores) / strata.sizes
        error = noise / np.sqrt(np.maximum(strata.total(strata.precisions), 1e-100))
        return strata.average(means - means[strata.partners]), error
