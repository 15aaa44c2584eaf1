"""Each variant's mean against that of its control, with no pairs: an A/B/n test."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...evidence.joint.tables import loaded, loaded_by_periods, log_e_values, lower_bounds
from ...evidence.p_values import of_successes
from ...fdr.intervals import LowerBounds
from ...fdr.rules import Sides, Verdict
from ...io.grouping import by_group, count_distinct
from ...io.measurements import Measurements
from ...jit import Floats, Ints
from ..options import Options
from ..plans import Allocation
from ..rows import Rows
from ..sample import Sample, centres
from ..wording import quoted
from . import AgainstControl, Earlier, Wording
from .questions import Question

_REACH = 6  # in a plain difference, values count as at most so many sigmas from their estimate
_CLEAR = 6  # standard errors
_MOST_TRIALS = 10**10  # past these, rounding errors in Fisher's p-value could reach 0.1%


class TwoSamples(AgainstControl):
    """The joint test, of the whole table or within each period.

    The variants share their control, so their e-values depend on each other. Every rule allows it.
    """

    bounds_every_arm = True
    question: Question

    def __init__(self, question: Question, options: Options, sample: Sample) -> None:
        super().__init__(question, options, sample)
        self.assumptions = question.at(question.bounds[0] if question.bounds else 0.0)
        self.sign, self._tests = 1, dict[bool, Any]()

    @staticmethod
    def ask(options: Options) -> Question:
        unused = ["layout", "repeats", "remaining", "policy", "feature", "group"]
        options.refuse(unused, "a --control with no --pair is an A/B/n test, which takes no {}")
        advice = "against a control, {} needs --pair. With no pairs, compare means or give --ranks"
        options.refuse(["quantile"], advice)
        return Question.of(options)

    def wording(self) -> Wording:
        question, periods = self.question, quoted(self.options.block)
        claim = f"with a difference in means from {question.control} {question.lies()}"
        if question.threshold == 0:
            claim = f"with a mean {question.lies().removesuffix(' 0')} that of {question.control}"
        test = f"its difference in means from the control {quoted(self.options.control)} is "
        test += f"{question.lies()}, with no pairing"
        drift = "no arm's mean drifts while the split of traffic changes"
        estimate = "A difference is the variant's mean less the control's."
        late = []
        if periods:
            claim, test = f"{claim}, within periods", f"{test}, in at least one period ({periods})"
            drift = "the split of traffic was steady within each period, and its size was not "
            drift += "chosen by its results"
            late = ["each outcome is counted in the period of its own user or trial"]
            estimate += " It is averaged over the periods, and its interval holds if it is the "
            estimate += "same in each."
        evidence = "the variant and on the control jointly, at the least favourable common mean"
        summary = f"{question.summary()}, the assumption that {drift}"
        assumptions = [*question.clauses(), *late, drift]
        evidence += " of each period" * bool(periods)
        return Wording(claim, summary, assumptions, test, evidence, estimate, "Fisher's exact test")

    @cached_property
    def by_cell(self) -> Sample:
        """The sample, with each arm's periods as arms of their own."""
        if not self.options.block:
            return self.sample
        names = [self.sample.names[arm] for arm in self.periods.arms]
        roster = self.sample.roster._replace(names=names)
        return replace(self.sample, roster=roster, arms=self.periods.cells, is_ab_test=False)

    @cached_property
    def cell_means(self) -> Floats:
        cells = self.by_cell
        if cells.labels is not None:  # with the test's weights, which a user shares among periods
            cells = replace(cells, counts=self.sample.weights, labels=None)
        return centres(cells.by_arm, self.assumptions)

    @cached_property
    def means(self) -> tuple[Floats, Floats]:
        """Each variant's mean and its control's, averaged over periods with the same weights."""
        means = self.cell_means
        if not self.options.block:
            return means[: self.n_arms], means[self.sample.roster.controls]
        # Adding 0 times the other spreads its NaN, so that both averages skip the same periods.
        own, other = means, means[self.periods.partners]
        return self.periods.average(own + 0 * other), self.periods.average(other + 0 * own)

    def estimates(self, signs: Ints) -> Floats:
        return self.means[0] - self.means[1]

    @cached_property
    def scores(self) -> tuple[Floats, Floats]:
        sample, controls, weights = self.sample, self.sample.roster.controls, self.sample.weights
        centres = np.nan_to_num(self.cell_means)[self.by_cell.arms]
        reach = _REACH * self.question.scale
        offsets = np.clip(np.where(sample.exact, sample.low, centres) - centres, -reach, reach)
        freedom = np.bincount(self.periods.arms, self.periods.sizes - 1, len(sample.names)).clip(1)
        variances = sample.totals(weights * offsets**2) / freedom
        return centres + offsets, np.sqrt(np.maximum(variances[: self.n_arms], variances[controls]))

    def log_e(self) -> Sides:
        """By periods, a gain in some must not be cancelled by a loss in others.

        So unless the average difference is z standard errors beyond the margin, the log e-value is
        held below z² / 2. That can only lower it, and seldom does if the periods agree.
        """
        sides = {}
        for sign, margin in self.question.margins.items():
            sides[sign] = log_e_values(*self._facing(np.arange(self.n_arms), sign), margin)
            if self.options.block:
                z = np.nan_to_num(sign * self.contrast[0] - margin) / (self.contrast[1] + 1e-100)
                ceilings = np.where(z < _CLEAR, z.clip(0, _CLEAR) ** 2 / 2, np.inf)
                sides[sign] = np.minimum(sides[sign], ceilings)
        return sides

    def why_no_exact_test(self, earlier: Earlier | None) -> str:
        sample, blocks = self.sample, self.counted_blocks()
        if earlier:  # all its new rows must be in one block, and all its old ones in the others
            made, new = sample.totals() - earlier.counts, {*blocks} - {*earlier.blocks}
            is_single = len(blocks) == len(earlier.blocks) + 1 and any(
                (sample.select(sample.in_blocks([name])).totals() == made).all() for name in new
            )
        else:  # a plan is one period
            n_experiments = count_distinct(sample.roster.experiments[sample.arms])
            is_single = self.options.next > 0 or len(blocks) == n_experiments
        if self.options.block and not is_single:
            return "Fisher's exact test is for a single period"
        if sample.totals().max() > _MOST_TRIALS:
            return f"Fisher's exact test takes at most {_MOST_TRIALS:,} trials of an arm"
        return super().why_no_exact_test(earlier)

    def tallies(self) -> Floats:
        """The trials, and then for each side the successes or the failures."""
        sample, rows = self.sample, [self.sample.counts]
        rows += [sample.counts * ((sample.low > 0) == (sign > 0)) for sign in self.question.margins]
        return np.array([sample.totals(row) for row in rows])

    def p_values(self, earlier: Earlier | None) -> tuple[Sides, bool]:
        trials, *sides = self.tallies() - (earlier.tallies if earlier else 0)
        terms = self.assumptions, self.sample.roster.controls
        tails = (of_successes(trials, successes, *terms) for successes in sides)
        return dict(zip(self.question.margins, tails, strict=True)), True

    def bounds(self, estimates: Floats) -> LowerBounds:
        sizes = self.sample.totals(self.sample.weights)

        def lower(sign: int, variants: Ints, log_critical: Floats) -> Floats:
            test, *pairs = self._facing(variants, sign)
            terms = sizes, np.array(pairs), sign * estimates[variants], log_critical
            found = lower_bounds(test, self.assumptions, *terms)
            if not self.options.block:
                return found
            difference, error = (part[variants] for part in self.contrast)  # as in `log_e`
            return np.fmin(
                found, sign * difference - np.sqrt(2 * log_critical.clip(0, _CLEAR**2 / 2)) * error
            )

        return lower

    def _facing(self, variants: Ints, sign: int) -> tuple[Any, Ints, Ints]:
        """The test, the arms that are to be higher, and those that are to be lower."""
        sample, controls = self.by_cell, self.sample.roster.controls[variants]
        is_above = sign > 0 or bool(sample.exact.all())
        if is_above not in self._tests:
            if not sample.exact.all():  # censored readings stand at their most on the lower side
                is_raised = self.sample.is_control == is_above
                sample = sample.with_values(np.where(is_raised, sample.high, sample.low))
            self._tests[is_above] = self._load(sample)
        higher, lower = (variants, controls)[::sign]
        return self._tests[is_above], higher, lower

    def _load(self, sample: Sample) -> Any:
        table, means = (sample.by_arm, None) if sample.labels is None else self._by_unit(sample)
        if not self.options.block:
            return loaded(table, self.assumptions, unit_means=means)
        cells = self.periods.arms, self.periods.blocks, len(self.sample.names)
        return loaded_by_periods(table, *cells, self.assumptions, means)

    def _by_unit(self, sample: Sample) -> tuple[Measurements, Measurements | None]:
        """The weighted values and, for bets on bounded values, the units' means.

        A unit that counts once in each of its arms is halved here. The weights of a unit's rows in
        any one comparison, over all periods, thus add up to at most 1.
        """
        whole, means = self.sample, None
        is_halved = np.bincount(whole.users, whole.weights)[whole.users] > 1.5
        weights = whole.weights * np.where(is_halved, 0.5, 1)
        if bounds := self.question.bounds:
            shares = np.bincount(sample.units, weights).astype(float)
            values = np.bincount(sample.units, weights * np.clip(sample.low, *bounds)) / shares
            means = Measurements.of(
                sample.names, by_group(sample.units, sample.arms), values, shares
            )
        return Measurements.of(sample.names, sample.arms, sample.low, weights), means

    def unpaired(self) -> int:
        return int(self.sample.counts[~self.sample.has_control].sum())

    def details(self, rows: Rows, verdict: Verdict) -> dict[str, Any]:
        sample, question, (own, controls) = self.sample, self.question, self.means
        counts = sample.totals()[sample.roster.controls]
        is_positive = question.bounds and question.bounds[0] >= 0
        least = 0.0 if is_positive else 3 * question.scale / np.sqrt(np.maximum(counts, 1))
        return {
            "scale": question.scale,
            "lifts": (own - controls) / np.where(controls > least, controls, np.nan),
            "control_counts": counts,
            "control_estimates": controls,
        }

    def notes(self, verdict: Verdict, is_exact: bool) -> Iterator[str]:
        sample, controls = self.sample, self.sample.roster.controls
        if (empty := np.unique(controls[sample.totals()[controls] == 0])).size:
            yield (
                f"Controls with no measurement: {empty.size:,}, such as "
                f"{sample.names[empty[0]]!r}. Nothing can be found against them."
            )
        if sample.labels is not None and count_distinct(sample.units) > 2.5 * sample.weights.sum():
            yield (
                "Most units hold several arms, which share their weight and so lose power. If each "
                "matches one row of an arm with one of the control, give --pair. If they are large "
                "plates, --block in place of --unit asks whether an arm is better on any. If each "
                "arm numbers its own units, give --nested-units."
            )

    def allocate(self, rows: Rows, verdict: Verdict, intervals: Floats) -> Allocation:
        """Equal shares for the k open variants, and √k for the control, which serves them all."""
        best, margins = {1: intervals[1], -1: -intervals[0]}, self.question.margins.items()
        is_open = ~verdict.settled & ~np.all([best[sign] < at for sign, at in margins], axis=0)
        if not is_open.any():
            return Allocation(
                [], None, ["Every variant is found or ruled out: nothing is planned."]
            )
        ends = np.cumsum([math.sqrt(is_open.sum()), *is_open])
        sizes = np.diff(np.round(self.options.next * ends / ends[-1]).astype(int), prepend=0)
        arms = np.repeat(np.array([*self.options.control, *rows.roster.tested], object), sizes)
        return Allocation([arms.tolist()], None, [])
