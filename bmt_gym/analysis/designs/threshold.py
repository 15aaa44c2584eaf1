"""Each arm's mean or quantile against a threshold, after subtracting any paired control."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.covariates import Covariates
from ...evidence import auto
from ...evidence.bounds import lower_bounds
from ...evidence.p_values import are_successes, of_successes
from ...fdr.intervals import LowerBounds, thresholds_of
from ...fdr.rules import Sides, Verdict
from ...io.grouping import by_group, combined, crossed, linked
from ...io.measurements import Measurements
from ...io.side_columns import named_columns, read_side
from ...io.sources import EMPTY
from ...jit import Floats, Ints
from ..options import Options
from ..plans import Allocation
from ..plans.by_policy import most_urgent
from ..plans.plates import deal, pair_up
from ..rows import Rows
from ..sample import UNKNOWN, Sample, centres
from ..wording import quoted
from . import Design, Earlier, Wording
from .questions import ThresholdQuestion


class Threshold(Design):
    """`auto` evidence. `tested` is multiplied by `sign`, so that "below" is tested as "above"."""

    question: ThresholdQuestion

    def __init__(self, question: ThresholdQuestion, options: Options, sample: Sample) -> None:
        super().__init__(question, options, sample)
        self.sign = -1 if question.direction == "below" else 1
        self.assumptions, self.tested = question.assumptions(self.sign), self._signed()

    @staticmethod
    def ask(options: Options) -> ThresholdQuestion:
        if options.pair and not options.control:
            raise ValueError(
                "--pair goes with --control: that names the control arm, and --pair the column "
                "that says which control measurement each row belongs with"
            )
        if options.pair and options.columns.has_counts:
            raise ValueError("pairing with a control needs one measurement a row, not counts")
        if options.pair:
            options.refuse(["block"], "a pair is a block already, so leave out {}")
        return ThresholdQuestion.of(options, independent=options.independent)

    def _signed(self) -> Sample:
        sample, question = self.sample, self.question
        if question.bounds is not None and not sample.exact.all():
            low, high = (
                np.where(sample.exact, end, np.clip(end, *question.bounds))
                for end in (sample.low, sample.high)
            )
            sample = replace(sample, low=low, high=high)
        sample = sample if self.sign > 0 else sample.mirrored()
        if sample.low.min(initial=0) == -np.inf:  # that stands for a reading that failed
            sample = replace(sample, high=np.maximum(sample.high, -1e300))
        slack = 0.0 if question.quantile is None else _rounding(sample.low)
        if question.control is not None:
            sample, slack = _differences(sample, np.broadcast_to(slack, sample.low.shape))
        if question.quantile is not None:  # its bets jump there, and 1.1 − 1.0 > 0.1 in floats
            for end in self.sign * np.array(thresholds_of(question.margins)):
                low, high = (
                    np.where(np.abs(x - end) <= slack, end, x) for x in (sample.low, sample.high)
                )
                sample = replace(sample, low=low, high=low if sample.high is sample.low else high)
        return sample

    def wording(self) -> Wording:
        question, quantile, pair = self.question, self.question.quantile, self.options.pair
        subject = centre = question.centre
        values, assumptions = "values", list(question.clauses())
        if pair:
            subject += f" of differences from {question.control}"
            values = f"differences from the control {quoted(self.options.control)}"
            values += f" within the same {quoted(pair)}"
            assumptions += ["each pair's members were chosen before any of its values was seen"]
            assumptions += ["an arm's noise is independent of its control's"] * question.independent
        robust = "Means leave out extreme outliers." * (quantile is None and question.epsilon > 0)
        return Wording(
            claim=f"with a {subject} {question.lies()}",
            summary=question.summary(),
            assumptions=assumptions,
            test=f"the {centre} of its {values} is {question.lies()}",
            evidence="the values" if quantile is None else "each value's side of the threshold",
            estimate=f"An estimate is the {centre} of the arm's {values}. {robust}".strip(),
            exact="the binomial tail of its successes" if quantile is None else "a sign test",
        )

    def log_e(self) -> Sides:
        return {
            sign: auto.log_e_values(
                self.question.assumptions(sign), self.n_arms, *self.tested.entries(sign * self.sign)
            )
            for sign in self.question.margins
        }

    def why_no_exact_test(self, earlier: Earlier | None) -> str:
        if self.options.block:
            return "arms that were measured in one block may share an error"
        return super().why_no_exact_test(earlier)

    def tallies(self) -> Floats:
        """The trials, and then each side's successes."""
        tested, rows = self.tested, [self.tested.counts]
        for sign in self.question.margins:
            values = tested.low if sign == self.sign else -tested.high
            rows += [tested.counts * are_successes(values, self.question.assumptions(sign))]
        return np.array([tested.totals(row) for row in rows])

    def p_values(self, earlier: Earlier | None) -> tuple[Sides, bool]:
        trials, *sides = (self.tallies() - (earlier.tallies if earlier else 0))[:, : self.n_arms]
        return {
            sign: of_successes(trials, successes, self.question.assumptions(sign), None)
            for sign, successes in zip(self.question.margins, sides, strict=True)
        }, False

    def estimates(self, signs: Ints) -> Floats:
        facing = self._facing(signs)
        if self.assumptions.quantile is not None:
            facing = facing.with_units_as_one()
        return self.sign * centres(facing.by_arm, self.assumptions)[: self.n_arms]

    def _facing(self, signs: Ints) -> Sample:
        """With each reading at its least favourable for the side of its arm's evidence."""
        tested, is_low = self.tested, signs == self.sign
        if tested.high is tested.low or is_low.all():
            return tested
        return tested.with_values(np.where(is_low[tested.arms], tested.low, tested.high))

    def bounds(self, estimates: Floats) -> LowerBounds:
        def lower(sign: int, arms: Ints, log_critical: Floats) -> Floats:
            mirrored = sign not in self.question.margins
            entries = self.tested.entries(sign * self.sign)
            facing = self.question.assumptions(-sign if mirrored else sign)
            bounds = lower_bounds(
                facing, entries, arms, sign * estimates[arms], log_critical, mirrored
            )
            return np.where(bounds > -UNKNOWN, bounds, -np.inf)

        return lower

    def details(self, rows: Rows, verdict: Verdict) -> dict[str, Any]:
        return {"scale": self.assumptions.scale if self.question.quantile is None else 0.0}

    def allocate(self, rows: Rows, verdict: Verdict, intervals: Floats) -> Allocation:
        options, names, facing = self.options, rows.roster.tested, self._facing(verdict.signs)
        assumptions, ends = self.assumptions, thresholds_of(self.question.margins)
        if self.question.direction == "both":
            assumptions = assumptions.replace(direction="both")
        if len(ends) > 1:  # a policy knows one threshold, so it sees each arm less the nearest null
            nearest = np.clip(np.nan_to_num(self.estimates(verdict.signs)), ends[0], ends[1])
            facing = facing.with_values(facing.low - nearest[facing.arms])
            assumptions = assumptions.replace(threshold=0)
        told = replace(facing.by_arm, names=names)
        if facing.labels is not None:  # each unit as one value
            values = np.nan_to_num(centres(facing.by_unit, assumptions), nan=-np.inf)
            owners = by_group(facing.units, facing.arms)
            told = Measurements.of(names, owners, values, np.ones(values.size))
        sides = self.log_e().values() if len(assumptions.signs) > 1 else [verdict.stronger]
        log_e = [side + (0.0 if rows.weights is None else np.log(rows.weights)) for side in sides]
        terms = told, log_e, verdict.settled, assumptions, options, _covariates(rows, options)
        arms = [names[place] for place in most_urgent(*terms)]
        if options.pair:
            blocks = pair_up(arms, options.control[0], options.next, options.layout or options.next)
        elif options.layout:
            blocks = deal(arms, math.ceil(len(arms) / options.layout))
        else:
            blocks = [list(Counter(arms).elements())]
        return Allocation(blocks, options.layout, list(self._plan_notes(blocks, verdict)))

    def _plan_notes(self, blocks: list[list[str]], verdict: Verdict) -> Iterator[str]:
        options, size = self.options, sum(map(len, blocks))
        advice = (
            "If rows measured together can share an error, as on a plate, record the plate and "
            "name its column with --unit."
        )
        has_repeats = any(len(set(block)) < len(block) for block in blocks)
        if verdict.settled.all():
            yield "Every arm is a discovery, so there is nothing left to measure."
        elif size < options.next - bool(options.pair):
            yield (
                f"The plan has {size:,} of the {options.next:,} rows asked for, since an arm gets "
                f"at most {options.repeats:,}. --repeats N allows more. {advice}"
            )
        elif has_repeats and not (options.columns.has_counts or options.unit):
            yield f"The plan repeats arms. {advice}"


def _differences(sample: Sample, slack: Floats) -> tuple[Sample, Floats]:
    """Each tested reading less the control of its pair and column; and the sum of their `slack`."""
    cells = combined(sample.blocks, sample.columns)
    controls = np.full(cells.max(initial=0) + 1, -1)
    controls[cells[sample.is_control]] = np.flatnonzero(sample.is_control)
    kept = np.flatnonzero(~sample.is_control & (controls[cells] >= 0))
    own, partners = sample.select(kept), controls[cells[kept]]
    low = high = _less(own.low, sample.high[partners])
    if sample.high is not sample.low or np.isinf(sample.low).any():
        high = -_less(-own.high, -sample.low[partners])
    if sample.labels is not None:  # a difference has the errors of both its units
        labels = sample.labels[np.append(kept, partners)]
        own = replace(own, labels=linked(crossed(np.tile(own.arms, 2), labels).reshape(2, -1)))
    return replace(own, low=low, high=high), slack[kept] + slack[partners]


def _less(values: Floats, controls: Floats) -> Floats:
    """The limits differ so that infinity less infinity, of either sign, is unfavourable."""
    return np.clip(values, -1e300, 1e300) - np.clip(controls, -5e299, 2e300)


def _rounding(values: Floats) -> Floats:
    """How far each may be from the decimal that was meant, if stored in 32 bits or in 64."""
    sizes = np.where(np.abs(values) < 1e38, np.abs(values), 0.0)
    is_single = (sizes.astype(np.float32) == sizes) & (sizes % 1 > 0)
    return sizes * np.where(is_single, 2.0**-24, 2.0**-51)


def _covariates(rows: Rows, options: Options) -> Covariates:
    """The features and groups of the tested arms."""
    table, tested, used = rows.table, rows.roster.tested, options.columns.used()
    columns = [named_columns(table, names, used) for names in (options.feature, options.group)]
    for name in columns[0] + columns[1]:
        if table.position(name) not in rows.unused:
            raise ValueError(f"column {name!r} is in use already, so it cannot describe the arms")
    arms = np.where(rows.arms < len(tested), rows.arms, EMPTY)
    return Covariates.at_unit_cost(*read_side(table, columns[0], columns[1], tested, arms))
