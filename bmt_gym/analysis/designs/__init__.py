"""What the pipeline needs of a test: against a threshold, of two samples, or by ranks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...evidence.p_values import why_no_exact_test
from ...fdr.intervals import LowerBounds
from ...fdr.rules import Sides, Verdict
from ...io.grouping import distinct
from ...jit import Bools, Floats, Ints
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
        exact: The exact test of a last look.
        units: How a unit's rows were counted once.
    """

    claim: str
    summary: str
    assumptions: Sequence[str]
    test: str
    evidence: str
    estimate: str
    exact: str = ""
    units: str = "counted once, by the mean of their evidence"


class Earlier(NamedTuple):
    """A study as it stood when its final round was planned.

    Attributes:
        log_e: By side and tested arm.
        counts, planned: Every arm's measurements until then, and those in that plan.
        tallies, blocks: From the design's `tallies` and `counted_blocks`.
    """

    log_e: Floats
    counts: Ints
    planned: Ints
    tallies: Floats
    blocks: list[str]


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

    def why_no_exact_test(self, earlier: Earlier | None) -> str:
        """Or "", if `p_values` has one for the rows that came after `earlier`."""
        if self.sample.labels is not None:
            return "the rows of a unit may share an error, and only a test by ranks allows for that"
        if self.question.bounds and not (self.options.successes and self.question.bounds == (0, 1)):
            return (
                "a bounded mean has no exact test, though successes have. If a value can only be 0 "
                "or 1, give the totals, with --successes and --out-of and no --bounds"
            )
        margin = self.question.threshold if self.options.is_ab_test else None
        return why_no_exact_test(self.question, margin)

    @abstractmethod
    def p_values(self, earlier: Earlier | None) -> tuple[Sides, Bools | bool]:
        """Of those rows; and the arms on whose p-value the others are known to be PRDS."""

    def tallies(self) -> Floats:
        """Sums from which `p_values` can subtract the earlier rows: a column for every arm."""
        return np.zeros((0, len(self.sample.names)))

    def counted_blocks(self) -> list[str]:
        return [self.sample.block_names[block] for block in distinct(self.sample.blocks)[0]]

    def sharing(self) -> Ints:
        """For each tested arm, how many share its control, itself included."""
        owners = self.sample.roster.experiments[: self.n_arms]
        return np.bincount(owners)[owners] if self.options.control else np.ones(self.n_arms, int)

    def counts(self) -> Ints:
        return self.tested.totals()[: self.n_arms]

    def unpaired(self) -> int:
        """The number of measurements that have no control beside them, and so cannot count."""
        return int(self.sample.counts[~self.sample.is_control].sum() - self.counts().sum())

    def details(self, rows: Rows, verdict: Verdict) -> dict[str, Any]:
        """The fields of `Analysis` that only this design fills."""
        return {}

    def notes(self, verdict: Verdict, is_exact: bool) -> Iterator[str]:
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
        means = np.bincount(strata.cells, self.sample.weights * scores) / strata.sizes
        error = noise / np.sqrt(np.maximum(strata.total(strata.precisions), 1e-100))
        return strata.average(means - means[strata.partners]), error
