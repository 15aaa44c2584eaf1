"""A table's last look: of all its rows, or of those that came after a plan was declared final.

`evidence.p_values` has the argument.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ..evidence.p_values import corrected, dependence_factor
from ..fdr.rules import E_BH, Judge, Verdict, leading
from ..jit import Floats
from .designs import Design, Earlier
from .options import Options

RULE = "ep-bh"


class Ending(NamedTuple):
    """How a run stands to a last look.

    Attributes:
        record: What its folder keeps: whether the study `is_over` and, if a plan was declared
            final, the state of the study at that time. It is None for a run that is neither.
        earlier: That state, if this run reads the last round.
        why_not: The reason, if there is no exact test for it.
    """

    record: dict[str, Any] | None
    earlier: Earlier | None = None
    why_not: str = ""

    @classmethod
    def of(cls, design: Design, declared: dict[str, Any] | None) -> Self:
        """`declared` is the folder's record."""
        options, earlier = design.options, None
        if declared and "names" in declared and not (earlier := _earlier(design, declared)):
            declared = None  # the test or the arms have changed, as the folder will object
        is_claimed = options.final and not options.next
        if earlier and declared and not declared["is_over"]:
            if is_claimed or (design.sample.totals() != earlier.counts).any():
                _check_round(design, earlier, is_claimed)
            else:
                declared = earlier = None
        if not (declared or options.final):
            return cls(None)
        if declared and earlier and earlier.counts.any() and _has_more_blocks(options, declared):
            why_not = "the final round was planned with other blocks"
        else:
            why_not = design.why_no_exact_test(earlier)
        if options.given.get("rule") not in (None, "e-bh", "closed-e-bh"):
            why_not = "an exact test goes with Benjamini-Hochberg, and you chose another rule"
        if declared or (is_claimed and not why_not and design.sample.counts.any()):
            return cls((declared or {}) | {"is_over": True}, earlier, why_not)
        return cls(None, None, why_not)

    @property
    def is_exact(self) -> bool:
        """Whether this run is judged by exact p-values."""
        return self.is_over and not self.why_not

    @property
    def is_over(self) -> bool:
        return bool(self.record and self.record["is_over"])

    def declaring(self, design: Design, planned: list[str]) -> Self:
        """With the plan as the last round, if that was asked for."""
        if not (design.options.final and planned) or self.why_not:
            return self
        options, roster = design.options, design.sample.roster
        if 2 * len(planned) < options.next:
            raise ValueError(
                f"this plan would spend the last look on only {len(planned):,} of the "
                f"{options.next:,} measurements, since an arm gets at most {options.repeats:,}. "
                "Give a larger --repeats, or a smaller --next"
            )
        places = {name: place for place, name in enumerate(roster.tested)}
        arms = [places.get(name, roster.n_tested) for name in planned]  # the controls come last
        readings = np.bincount(arms, minlength=len(roster.names)) * max(len(options.value), 1)
        state = {
            "names": roster.names,
            "log_e": [side.tolist() for side in design.log_e().values()],
            "counts": design.sample.totals().tolist(),
            "planned": readings.tolist(),
            "tallies": design.tallies().tolist(),
            "blocks": design.counted_blocks(),
            "block_columns": len(options.block),
        }
        return self._replace(record=state | {"is_over": False})

    def judge(self, design: Design, weights: Floats | None) -> tuple[Verdict, Floats]:
        """The verdict, with the e-values before the last round; and each arm's q/W.

        Arms that share a control have each direction judged alone, at half the level. The false
        discovery proportion of the two lists together is at most the sum of theirs. The arms that
        e-BH had found in one direction are sure to stay found, so they count among the other's R.
        """
        (tails, is_positive), fdr = design.p_values(self.earlier), design.options.fdr
        sharing, size = design.sharing(), (len(tails), design.n_arms)
        before, scores = self.earlier.log_e if self.earlier else np.zeros(size), {}
        factors = np.where(is_positive, 1, dependence_factor(design.n_arms, sharing))
        past = Judge(E_BH, fdr, weights).verdict(dict(zip(tails, before, strict=True)))
        for log_e, (sign, own) in zip(before, tails.items(), strict=True):
            scores[sign] = log_e - np.log(corrected(own, factors, past.rejected))
        stronger, signs, halved = leading(scores)
        if sharing.max() > 1:
            found = []
            for sign, side in scores.items():
                others = past.rejected & (past.signs != sign)
                chosen = E_BH.apply(np.where(others, np.inf, side), fdr / len(scores), weights)
                found.append(chosen & ~others)
            rejected = np.any(found, 0)
            eligible = np.where(found | ~rejected, [*scores.values()], -np.inf)
            _, signs, halved = leading(dict(zip(scores, eligible, strict=True)))
        else:
            rejected = E_BH.apply(stronger, fdr, weights, len(scores))
        log_e = np.where(signs == next(iter(scores)), before[0], before[-1])
        verdict = Verdict(log_e, signs, log_e - math.log(len(scores)), rejected, rejected)
        return verdict, np.exp(-halved.clip(0))

    def notes(self, options: Options) -> Iterator[str]:
        if self.why_not:
            yield f"No last look was taken, so this is the usual answer: {self.why_not}."
        if self.is_over and options.next:
            yield "This study has had its final round, so nothing is planned."
        if self.record and not self.is_over:
            yield (
                "This plan is the final round. It counts as one only if it is saved in the study's "
                "folder before it is measured. Then add all its results, and run again there."
            )
            if not (options.ranks or options.is_ab_test):
                yield "Its rows must be independent. If they need --unit or --block, omit --final."


def _has_more_blocks(options: Options, declared: dict[str, Any]) -> bool:
    """Whether a further column divides the blocks on which the stored evidence rests."""
    return 0 < declared["block_columns"] < len(options.block)


def _check_round(design: Design, earlier: Earlier, is_claimed: bool) -> None:
    made = design.sample.totals() - earlier.counts
    if design.options.running:
        raise ValueError(
            "running totals may restate the earlier rounds, so they cannot hold a final one: put "
            "the earlier rows back, and give that round rows of its own"
        )
    if not made.any():
        raise ValueError("the final round has no results yet: add them to the table")
    if not is_claimed and (odd := np.flatnonzero(made != earlier.planned)).size:
        raise ValueError(
            f"the final round is not as planned: {design.sample.names[odd[0]]!r} has "
            f"{made[odd[0]]:,} measurements, not {earlier.planned[odd[0]]:,}. It can be read only "
            "once, so add any that are missing. If it is over, and its sizes did not depend on "
            "its values, give --final and no --next"
        )


def _earlier(design: Design, declared: dict[str, Any]) -> Earlier | None:
    """In today's order of the arms."""
    names, places = design.sample.names, {n: at for at, n in enumerate(declared["names"])}
    is_alike = np.shape(declared["log_e"]) == (len(design.question.margins), design.n_arms)
    if not (
        is_alike
        and {*names[: design.n_arms]} == {*declared["names"][: design.n_arms]}
        and {*names} == {*places}
    ):
        return None
    lost = sorted({*declared["blocks"]} - {"", *design.counted_blocks()})
    if lost and not _has_more_blocks(design.options, declared):
        raise ValueError(
            f"block {lost[0]!r} came before the final round, so it must stay as it was"
        )
    order = np.array([places[name] for name in names])
    log_e = np.array(declared["log_e"])[:, order[: design.n_arms]]
    counts, planned = (np.array(declared[part])[order] for part in ("counts", "planned"))
    tallies = np.reshape(declared["tallies"], (-1, order.size))[:, order]
    return Earlier(log_e, counts, planned, tallies, declared["blocks"])
