"""Each arm's ranks among the controls of its blocks.

A unit's readings are reduced to one value. That is exchangeable with a control unit's only if both
are made alike: the mean of two readings varies more than the mean of three. So units are sorted
into strata, whose members have equally many readings from each block and value column. The strata
share no control, and each is a block to the evidence.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...assumptions import NoiseAssumptions
from ...evidence.p_values import dependence_factor, rank_sum_tail
from ...evidence.ranks import RankEvidence
from ...fdr.rules import Sides, Verdict
from ...io.grouping import (
    by_group,
    combined,
    count_distinct,
    crossed,
    dense,
    means,
    medians,
    mid_ranks,
    multiset_hashes,
    runs,
    sorting_order,
)
from ...jit import Bools, Floats, Ints
from ..options import Options
from ..plans import Allocation
from ..plans.plates import next_plates
from ..rows import Rows
from ..sample import Sample
from ..wells import SHAPES, Wells
from ..wording import quoted
from . import AgainstControl, Earlier, Wording
from .questions import RankQuestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COUNTED = 10_000_000
_PLATES_A_PAGE, _MOST_PAGES = 24, 20
_MANY_TIES = 0.5
_LARGEST_FACTOR = 4  # on a p-value; it is reached at about 30 arms
_FAR = 1e290  # stands for infinity, so that a unit's sum is a number


class Ranks(AgainstControl):
    """`tested` has an entry for each reading, with no counts.

    Attributes:
        cells, units: For each entry, a number for its block and value column, and for its unit.
        sizes, unit_arms, strata: For each unit: its number of readings; its arm, with all the
            controls as one arm after the others; and its stratum.
        is_control, is_compared: Which units are controls, and which have one in their stratum.
    """

    question: RankQuestion

    def __init__(self, question: RankQuestion, options: Options, sample: Sample) -> None:
        super().__init__(question, options, sample)
        if options.columns.has_counts:
            if sample.counts.sum() > MOST_COUNTED:
                raise ValueError(f"ranks take counts that add up to at most {MOST_COUNTED:,}")
            sample = sample.select(
                np.repeat(np.arange(sample.arms.size), sample.counts.astype(int))
            )
            sample = replace(sample, counts=np.ones(sample.arms.size))
        if sample.labels is not None:
            arms, blocks = sample.arms[~sample.is_control], sample.blocks[~sample.is_control]
            if count_distinct(combined(arms, blocks)) == count_distinct(arms):
                # No arm is in two blocks, so what the controls' blocks share cannot count twice.
                sample = replace(sample, labels=crossed(sample.labels, sample.blocks))
        self.tested, self.units = sample, sample.units
        self.cells, self.sizes = crossed(sample.blocks, sample.columns), np.bincount(self.units)
        self.unit_arms = np.minimum(by_group(self.units, sample.arms), self.n_arms)
        self.is_control = self.unit_arms == self.n_arms
        self.strata = self.cells
        if sample.labels is not None:
            self.strata = dense(multiset_hashes(self.units, self.cells, self.sizes.size))
        has_control = np.bincount(self.strata, self.is_control) > 0
        self.is_compared = ~self.is_control & has_control[self.strata]

    @staticmethod
    def ask(options: Options) -> RankQuestion:
        options.refuse(
            ["threshold", "margin", *NoiseAssumptions.model_fields, "pair", "policy"],
            "--ranks takes no {}: it needs only --control, and --block for the plates, days or "
            "pairs within which arms and controls are compared",
        )
        options.refuse(["feature", "group"], "{} guides the plan of a test against a threshold")
        if not options.control:
            raise ValueError(
                "--ranks needs --control ARM: the arm that the others are ranked against, such as "
                'DMSO. With no controls, see "Which test do I need?" in docs/which-test.md'
            )
        if not options.block:
            options.refuse(
                ["next", "replay"],
                "by ranks, {} needs --block, since rows are ranked only against the controls that "
                "were measured with them. Add a column such as plate, which names those sets",
            )
        return RankQuestion(**{name: getattr(options, name) for name in RankQuestion.model_fields})

    def wording(self) -> Wording:
        control, block, direction = self.options.control, self.options.block, self.options.direction
        side = direction.replace("both", "above or below")
        where = f" of the same {quoted(block)}" if block else ""
        weaker = {"above": ", or reads lower", "below": ", or reads higher"}.get(direction, "")
        centre = "mean" if self.is_binary else "median"
        null = f"an arm with no effect is exchangeable with the controls{where}{weaker}"
        return Wording(
            claim=f"ranking {side} {' and '.join(control)}",
            summary=f"the assumption that {null}",
            assumptions=[
                null,
                "each block's members were chosen before any of them was read",
            ],
            test=f"it ranks {side} the controls ({quoted(control)})",
            evidence="the ranks, each divided by its exact mean under exchangeability",
            estimate=f"An estimate is the arm's {centre} difference from its blocks' controls.",
            exact="the exact tail of its rank sum, with ties counted against it",
            units="were ranked as one, by their mean and their median, and the e-values averaged",
        )

    @cached_property
    def scores(self) -> tuple[Floats, Floats]:
        sample, weights = self.sample, self.sample.weights
        ranks = mid_ranks(crossed(sample.blocks, sample.columns), sample.low, weights)
        return ranks, np.full(self.n_arms, np.sqrt(np.average(ranks**2, weights=weights)))

    @cached_property
    def spans_blocks(self) -> bool:
        return bool(
            (by_group(self.units, self.tested.blocks)[self.units] != self.tested.blocks).any()
        )

    @cached_property
    def shown(self) -> Floats:
        """Each reading for estimates, checks and pictures: at its limit, or NaN if it failed."""
        values = np.where(np.isinf(self.tested.low), self.tested.high, self.tested.low)
        return np.where(np.isinf(values), np.nan, np.clip(values, -_FAR, _FAR))

    @cached_property
    def differences(self) -> Floats:
        """Each reading less the centre of the controls in its block and column."""
        is_control, n_cells = self.tested.is_control, self.cells.max(initial=0) + 1
        centres = self.centres(self.cells[is_control], self.shown[is_control], n_cells)
        return self.shown - centres[self.cells]

    @cached_property
    def unit_differences(self) -> Floats:
        if self.tested.labels is None:
            return self.differences
        return self.centres(self.units, self.differences, self.sizes.size)

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.shown == 0) | (self.shown == 1) | np.isnan(self.shown)).all())

    def centres(self, groups: Ints, values: Floats, n_groups: int) -> Floats:
        """Medians, except of zeros and ones, whose median would hide their rate."""
        if not self.is_binary:
            return medians(groups, values, n_groups)
        sizes = np.bincount(groups, ~np.isnan(values), n_groups)
        return np.bincount(groups, np.nan_to_num(values), n_groups) / np.where(sizes, sizes, np.nan)

    def unit_values(self, sign: int) -> list[Floats]:
        """The units' means and, if they can differ from those, their medians.

        A censored or failed reading stands at its worst for an arm, and at its best for a control.
        Both summaries rise with every reading, so that can only lower the evidence.
        """
        is_low = self.tested.is_control == (sign < 0)
        values = np.clip(sign * np.where(is_low, self.tested.low, self.tested.high), -_FAR, _FAR)
        is_single = self.tested.labels is None
        middles = values if is_single else medians(self.units, values, self.sizes.size)
        if self.sizes.max(initial=0) < 3:
            return [middles]
        order = sorting_order(self.units, values)  # so that the rows' order cannot touch a sum
        return [means(self.units[order], values[order]), middles]

    def log_e(self) -> Sides:
        return Tally(self).add(slice(None))

    def why_no_exact_test(self, earlier: Earlier | None) -> str:
        """It goes by the sizes alone. A declared round stays final, unless its units changed."""
        if earlier:
            before = self.sample.select(self.sample.in_blocks(earlier.blocks))
            if (_count_units(before) != earlier.tallies).any():
                return "the final round was planned with other units"
        _, owners, cells = self._after(earlier)
        repeats = np.bincount(owners, np.bincount(cells) > 1, self.n_arms) > 0
        costly = repeats & (dependence_factor(self.n_arms, self.sharing()) > _LARGEST_FACTOR)
        if 2 * costly.sum() > count_distinct(owners) and not (earlier or self.options.next):
            return (
                "most arms have several values in one block, against controls that many arms "
                "share. To allow for that dependence would cost more than an exact test gains"
            )
        return ""

    def tallies(self) -> Floats:
        """Each arm's units, since evidence that was stored for other units no longer holds."""
        return _count_units(self.sample)

    def _after(self, earlier: Earlier | None) -> tuple[Ints, Ints, Ints]:
        """The new units that are ranked; each cell's arm; and their cells, by arm and stratum."""
        is_old = self.tested.in_blocks(earlier.blocks if earlier else [])
        units = np.flatnonzero(self.is_compared & (np.bincount(self.units, is_old) == 0))
        cells = crossed(self.unit_arms[units], self.strata[units])
        return units, by_group(cells, self.unit_arms[units]), cells

    def p_values(self, earlier: Earlier | None) -> tuple[Sides, Bools]:
        """Each unit is ranked by its mean, and each stratum is a block to `rank_sum_tail`."""
        units, owners, cells = self._after(earlier)
        arms, strata, n = self.unit_arms[units], self.strata[units], np.bincount(cells)
        m = np.bincount(self.strata, self.is_control).astype(int)[by_group(cells, strata)]
        # Arms whose blocks have the same sizes share a distribution.
        marks = multiset_hashes(owners, crossed(n, m), self.n_arms)
        starts, tails = np.searchsorted(owners, np.arange(self.n_arms + 1)), {}
        order = np.argsort(marks, kind="stable")
        for sign in self.question.margins:
            keys = combined(self.strata, ranks := dense(self.unit_values(sign)[0]))
            controls, ends = (
                np.sort(keys[self.is_control]),
                (strata + 1) * (ranks.max(initial=0) + 1),
            )
            lost = controls.searchsorted(ends) - controls.searchsorted(keys[units])
            losses, tails[sign] = (
                np.bincount(arms, lost, self.n_arms).astype(int),
                np.ones(marks.size),
            )
            for alike in runs(order, marks):
                if n[own := slice(starts[alike[0]], starts[alike[0] + 1])].size:
                    tails[sign][alike] = rank_sum_tail(losses[alike], n[own], m[own])
        return tails, np.bincount(owners, n > 1, self.n_arms) == 0

    def estimates(self, signs: Ints) -> Floats:
        chosen = self.is_compared
        return self.centres(self.unit_arms[chosen], self.unit_differences[chosen], self.n_arms)

    def counts(self) -> Ints:
        return np.bincount(self.tested.arms[self.is_compared[self.units]], minlength=self.n_arms)

    def details(self, rows: Rows, verdict: Verdict) -> dict[str, Any]:
        return {"pictures": pictures(self, rows.wells)}

    def notes(self, verdict: Verdict, is_exact: bool) -> Iterator[str]:
        if is_exact:
            values = crossed(self.strata, dense(self.unit_values(1)[0]))
            if (ties := np.isin(values, values[self.is_control])[self.is_compared]).sum() > (
                _MANY_TIES * ties.size
            ):
                yield (
                    f"{ties.mean():.0%} of the arms' values tie with a control, and a tie counts "
                    "against its arm. Values this coarse have more power as --successes."
                )
        elif self.is_compared.any() and not verdict.rejected.any():
            best = RankEvidence(self.n_arms)
            best.add(self.strata, self.unit_arms, np.where(self.is_control, 0.0, 1.0))
            needed = len(self.question.margins) * self.n_arms / self.options.fdr
            if best.log_e.max() < np.log(needed):
                yield (
                    "With these controls and repeats no e-value can pass "
                    f"{np.exp(best.log_e.max()):,.0f}, and a lone discovery needs {needed:,.0f}. "
                    "More of either would raise that ceiling."
                )

    def allocate(self, rows: Rows, verdict: Verdict, intervals: Floats) -> Allocation:
        """On plates like the table's own, as far as it shows their size."""
        options, fullest = self.options, np.bincount(self.cells).max(initial=0)
        usual = (96 if fullest <= 96 else 384) if fullest else (96 if options.next % 384 else 384)
        size = options.layout or (rows.wells and rows.wells.plate_size) or usual
        plates, notes = next_plates(rows.roster.tested, verdict, self.counts(), options, size)
        if plates and options.unit:
            notes += ["Each planned row is a new unit, such as a guide or animal: name it anew."]
        return Allocation(plates, size, notes)


def _count_units(sample: Sample) -> Floats:
    return np.round([sample.totals(sample.weights)])


class Tally:
    """Evidence on each side that is tested, from the units that have been added.

    It is the mean of two e-processes, on the units' means and on their medians. So it keeps nearly
    all the power of the means on clean data, and most of the medians' among outliers.
    """

    def __init__(self, design: Ranks) -> None:
        self.design = design
        self.sides = {
            sign: [(RankEvidence(design.n_arms), values) for values in design.unit_values(sign)]
            for sign in design.question.margins
        }

    def add(self, units: Any) -> Sides:
        """Count these units, whose blocks must be new and come with all their controls."""
        for side in self.sides.values():
            for evidence, values in side:
                evidence.add(self.design.strata[units], self.design.unit_arms[units], values[units])
        return {
            sign: np.logaddexp.reduce([each.log_e for each, _ in side]) - math.log(len(side))
            for sign, side in self.sides.items()
        }


def pictures(design: Any, wells: Wells | None) -> dict[str, Callable[[Any], "Figure"]]:
    """For each file name, a function that draws the `Analysis` that this `Ranks` gave."""
    drawn: dict[str, Callable[[Any], Figure]] = {"analysis.png": partial(_hits, design)}
    if wells and wells.plate_size:
        plates = np.unique(design.tested.blocks[wells.rows[design.tested.rows] >= 0])
        for page, first in enumerate(range(0, plates.size, _PLATES_A_PAGE)[:_MOST_PAGES], 1):
            shown = plates[first : first + _PLATES_A_PAGE]
            drawn[f"plates-{page}.png"] = partial(_plates, design, wells, shown)
    return drawn


def _hits(design: Any, analysis: Any) -> "Figure":
    from ...plotting.screens import ARMS_SHOWN, hits_figure

    differences, sign = design.unit_differences, next(iter(design.question.margins))
    leaders = [differences[design.unit_arms == arm] for arm in analysis.ranking[:ARMS_SHOWN]]
    controls = differences[design.is_control & ~np.isnan(differences)]
    return hits_figure(analysis.table, analysis.headline, sign, controls, leaders)


def _plates(design: Any, wells: Wells, blocks: Ints, analysis: Any) -> "Figure":
    from ...plotting.screens import Plate, plates_figure

    sample, shape, plates = design.tested, SHAPES[wells.plate_size or 96], []
    sizes = np.abs(design.differences[sample.is_control])
    spread = 1.4826 * np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1  # a robust σ
    is_hit = np.append(analysis.rejected, False)[design.unit_arms[design.units]]
    everywhere = np.arange(math.prod(shape)).reshape(shape)
    for block in blocks:
        entries = np.flatnonzero((sample.blocks == block) & (wells.rows[sample.rows] >= 0))
        places = (wells.rows * shape[1] + wells.columns)[sample.rows[entries]]
        scores = design.centres(places, design.differences[entries], everywhere.size) / spread
        marks = (np.isin(everywhere, places[m[entries]]) for m in (sample.is_control, is_hit))
        plates.append(
            Plate(sample.block_names[block], np.clip(scores, -1e6, 1e6).reshape(shape), *marks)
        )
    return plates_figure(plates)
