"""One multiple test: a policy, evidence and a rule run together, whatever supplies the samples."""

import dataclasses
import math
from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..assumptions import Assumptions, Hypothesis
from ..checks import check_arms, check_budget, check_whole
from ..evidence import Evidence, EvidenceKernel, valid_evidence
from ..evidence.base import renew
from ..evidence.directions import BySide, build_directed
from ..evidence.estimates import have_estimates
from ..evidence.merging import Resumption
from ..evidence.p_values import lie_between
from ..evidence.scaling import FINITE
from ..fdr.ebh import as_weights
from ..fdr.intervals import signed_threshold
from ..fdr.rules import E_BH, make_rule
from ..jit import Bools, Floats, Ints
from ..jit.state import exclusive
from .ask_and_tell import AskAndTell
from .control import AgainstControl, WithControl, check_evidence_for_control, for_differences
from .covariates import Covariates
from .directions import Directed, exchange, only
from .intervals import Intervals, Kept, tested_arms
from .last_round import LastRound, takes_final_round
from .ledger import Ledger
from .loop import Loop
from .method import name_of
from .plausibility import Copies, Plausibility
from .policy import CompiledPolicy, Policy, View, as_compiled
from .report import Report, directions_of, report_without_intervals
from .stale import StaleAsks

_ENDING = (
    "this agent's last round was declared final, so it takes that round's results and no others. "
    "Its report is the answer. To measure more, make a new agent and tell it only new results"
)
_WORST_READINGS = {"above": -math.inf, "below": math.inf, "both": math.nan}


def _look_at_all(loop: Loop) -> None:
    renew(loop.evidence, loop.ledger, True)
    loop.ledger.settle()


class Driver(AskAndTell):
    """Runs one multiple test. It can be copied or pickled between any two calls.

    Args:
        policy: Chooses the arms.
        n_arms: The number of arms tested, and 1 more for any control.
        assumptions: What the FDR guarantee rests on, and the direction in which to look.
        fdr: The level at which the false discovery rate is held.
        evidence: A name, an `Evidence`, or a user's own e-process class.
        rule: A name, or a user's own. It says which arms count as found while the test runs.
        weights: Each arm's prior weight, fixed before any data, on any scale. A control's is
            ignored.
        features: A row of numbers for each arm, on any scale, for the policy alone to use.
        groups: Likewise, a label for each arm, or a row of labels. Both go by position, unless
            they are labelled with the arms' numbers.
        control: The arm that the others are compared with, by the joint test. The threshold and
            the estimates are then differences from it. It is asked for and told like any other.
        margin: How far a discovery beats the control, in the direction tested; with both, on either
            side. If negative, it is how far one may lose. The threshold must then be 0.
        costs: The cost of a pull of each arm, in any unit. By default each costs 1.
        budget: The pulls planned, or their total cost. It informs the policy, and is not enforced.
        seed: Seeds the policy's randomness.
        allow_invalid: Run evidence that the assumptions do not justify, as a simulation may,
            on values as they come: in their own order, and whatever they show of the assumptions.

    Attributes:
        view: A live, read-only `View` of each arm's counts and estimates.
    """

    _faces_user = False
    _takes_failures = False  # whether NaN may be told, for a reading that failed

    def __init__(
        self,
        policy: Policy,
        n_arms: int,
        assumptions: Assumptions,
        fdr: float = 0.05,
        *,
        evidence: Any = "auto",
        rule: Any = "e-bh",
        weights: Any = None,
        features: Any = None,
        groups: Any = None,
        control: int | None = None,
        margin: float | None = None,
        costs: Any = None,
        budget: float | None = None,
        seed: int | np.random.SeedSequence | None = None,
        allow_invalid: bool = False,
    ) -> None:
        super().__init__()
        self.rule = make_rule(rule)
        evidence = valid_evidence(evidence, rule, assumptions, allow_invalid)
        budget = None if budget is None else check_budget(budget, costs is not None)
        self.control, shown = control, assumptions
        if control is not None:
            n_arms = check_whole("n_arms, which includes the control,", n_arms, 2)
            self.control = check_whole("control", control, 0, n_arms - 1)
            check_evidence_for_control(evidence)
            shown = self._for_differences(assumptions, margin)
        elif margin is not None:
            raise ValueError("a margin is a distance from a control, so give control= too")
        terms = self.rule.freezes, evidence.sees_all_arms(), control is not None
        ledger = Ledger.allocate(1, n_arms, shown, fdr, *terms).row(0)
        # A simulation gives `Covariates` of its own, which it fills anew before each trial.
        side = (
            features
            if isinstance(features, Covariates)
            else Covariates.of(n_arms, features, groups, costs)
        )
        ledger = ledger._replace(costs=side.costs)
        self.view: View = View(ledger, shown, fdr, budget, name_of(rule), side)
        self._n_arms, self._stale = self.view.n_arms, StaleAsks.of(ledger.arms, ledger.tally)
        self._take_weights(weights)
        by_side, rng = BySide.of(ledger), np.random.default_rng(seed)
        if evidence.sees_all_arms():
            ledger.seed(rng)
        self._policy = self._wrap_policy(as_compiled(policy), by_side)
        kernel = self._build_evidence(evidence, assumptions, by_side, rng)
        self.loop = Loop(ledger, kernel, self._policy.build(self.view, rng))
        if not allow_invalid:
            self._guard(evidence, assumptions, rng)
        self._started, self._evidence = False, evidence
        self._by_side, self._assumptions = by_side, assumptions
        self._last: LastRound | None = None
        self._intervals = Intervals(assumptions, evidence, self.rule, self.control, allow_invalid)
        self._kept = Kept.empty() if self._intervals.need_results else None

    def _for_differences(self, assumptions: Assumptions, margin: float | None) -> Assumptions:
        threshold = assumptions.threshold
        if self._faces_user or margin is not None:  # a scenario's threshold has one reading
            threshold = signed_threshold(assumptions.direction, threshold, margin)
        return for_differences(assumptions, threshold)

    def _take_weights(self, weights: Any) -> None:
        """`_weights` are those of the tested arms, and `_log_weights` has an entry for any arm."""
        self._tested = tested_arms(self.n_arms, self.control)
        self._weights, self._log_weights = None, np.zeros(self.n_arms)
        if weights is not None:
            self._weights = as_weights(weights, range(self.n_arms))[self._tested]
            if self.control is not None:
                self._weights = as_weights(self._weights, range(self.n_arms - 1))
            self._log_weights[self._tested] = np.log(self._weights)

    def _wrap_policy(self, policy: CompiledPolicy, by_side: BySide) -> CompiledPolicy:
        if self.view.assumptions.direction != "above" and not policy.reads_both_sides:
            policy = Directed(policy, by_side, self.control)
        if self.control is not None and self._is_joint:
            policy = WithControl(policy, self.control)
        return policy

    @property
    def _is_joint(self) -> bool:
        """Whether the evidence is the joint test, against a control that is pulled all along."""
        return self.control is not None

    def _build_evidence(
        self, evidence: Evidence, assumptions: Assumptions, by_side: BySide, rng: Any
    ) -> EvidenceKernel:
        if self.control is not None:
            terms = by_side, self._log_weights, self._takes_failures
            return AgainstControl.of(assumptions, self.view, self.control, *terms)
        kernel = build_directed(evidence, assumptions, self.view.fdr, by_side)
        if self._weights is None:
            return kernel
        return Resumption.of(kernel, self._log_weights, "product")

    def _guard(
        self, evidence: Evidence, assumptions: Assumptions, rng: np.random.Generator
    ) -> None:
        """Against a batch that is sorted by value, and results that contradict the assumptions."""
        if evidence.depends_on_order() or self.rule.freezes == "bh":
            self._shuffler = rng
        if self._faces_user:
            worst, self._copies = _WORST_READINGS[assumptions.direction], Copies()
            terms = assumptions, self.n_arms, worst, self.control
            self._plausibility = Plausibility(*terms, takes_nan=self._takes_failures)

    @property
    def discoveries(self) -> list[int]:
        """The rejected arms, sorted. Their FDR is controlled whenever one stops."""
        if self._implausible is not None:
            raise self._halted()
        if self._last:
            return np.flatnonzero(self._final_verdict(self._last)[0]).tolist()
        ledger = self.loop.ledger
        return sorted(ledger.order[: ledger.tally["n_rejected"][0]].tolist())

    @property
    def directions(self) -> NDArray[np.str_]:
        """For each arm, "above" or "below" if it is among the `discoveries`, and otherwise ""."""
        signs = 1 - 2 * self.loop.ledger.arms["below"]
        if self._last:
            signs = self._final_verdict(self._last)[2]
        return directions_of(signs, self._is_found())

    def _is_found(self) -> Bools:
        """The ledger's own flags also mark a control, and any arm that is hopeless."""
        is_found = np.zeros(self.n_arms, np.bool_)
        is_found[self.discoveries] = True
        return is_found

    @property
    def log_e_values(self) -> Floats:
        """Each arm's own evidence: with both directions, half of its stronger side's.

        The view's is not halved, and is multiplied by any weights.
        """
        return self._stronger_sides()[0] - math.log(len(self.view.assumptions.signs))

    @exclusive
    def report(self, rule: Any = None) -> Report:
        """The answer if one stops now: by default closed e-BH's, or that of the agent's own rule.

        Closed e-BH names all of `discoveries`, and maybe more. Those may be missing from a later
        report, so take the last report alone as the answer, and never pool several. Its intervals
        use all of an arm's results, so measuring a discovery again narrows them.
        """
        if self._halt != self._ending:
            raise self._halted()
        if self._last and (rule is not None or self.view.pending.any()):
            raise ValueError(
                "a final round has one report, by Benjamini-Hochberg: give no rule, and first "
                f"tell or cancel all its asks, of which {self.view.pending.sum():,} are outstanding"
            )
        usual = make_rule("closed-e-bh") if self.rule == E_BH else self.rule
        judge, view = usual if rule is None else make_rule(rule), self.view
        if (self.rule.freezes == "bh" or not self._evidence.is_e_process) and judge != self.rule:
            raise ValueError("this agent holds p-values, which no rule but its own takes")
        (log_e, signs), tested = self._stronger_sides(), self._tested
        hypotheses, counts = view.assumptions.hypotheses(self.control is not None), view.counts
        rejected = self._is_found()
        if self._last:
            _, scores, signs = self._final_verdict(self._last)
        elif judge != self.rule or not judge.is_live:
            rejected[tested] = judge.apply(log_e[tested], view.fdr, self._weights, len(hypotheses))
        if self._is_joint:
            estimates = self.loop.evidence.differences()
        else:
            estimates = view.estimates
            is_known = (counts > 0) & have_estimates(view.ledger.arms) & (abs(estimates) < FINITE)
            estimates = np.where(is_known, estimates, np.nan)
        terms = counts.copy(), estimates, log_e, signs, rejected
        report = report_without_intervals(view.fdr, hypotheses, *terms)
        if self._last:
            p_values = np.exp(self._log_weights - scores) * len(hypotheses)
            report = dataclasses.replace(report, p_values=np.where(tested, p_values.clip(0, 1), 1))
        return self._with_intervals(report, hypotheses)

    def last_round(self, last_pull: int) -> LastRound:
        """Let the policy know that the round which ends at that pull is final."""
        last = LastRound(self.loop.ledger, self._by_side, self._assumptions, self.control)
        self.loop.ledger.tally["last_pull"] = last_pull
        return last

    def _ask_final(self, n: int, among: ArrayLike | None) -> Ints:
        view, tally = self.view, self.view.ledger.tally
        if not takes_final_round(self._evidence, self.rule):
            raise ValueError("a final round needs e-values, and the rule e-bh or closed-e-bh")
        if view.pending.any():
            raise ValueError("tell or cancel all the outstanding asks before a final round")
        if not self._started:
            self._start()
        self._binder(_look_at_all)()  # against a control, an e-value that lags is not one
        last = self.last_round(view.pulls + tally["lost"][0] + n)
        try:
            arms = self._ask_array(n) if among is None else self._ask_among(n, among)
        finally:
            tally["last_pull"] = 0
        last.begin()
        self._last, self._intervals.by_own_bets = last, False
        self._halt = self._ending = _ENDING
        return arms

    def _check_final(self, arms: Ints, values: Floats, unit: bool) -> None:
        if (np.bincount(arms, minlength=self.n_arms) > self.view.pending).any():
            raise ValueError(_ENDING)
        if unit:
            raise ValueError("a final round takes no unit: its results must be independent")
        if (bounds := self._assumptions.bounds) and lie_between(values, bounds):
            raise ValueError(
                "a final round takes only values at one of the bounds, so nothing was counted. For "
                "a faulty reading, tell the least favourable bound. If such values are usual, tell "
                "every result to a new agent, with no final round"
            )

    def _count(self, batch: Any, done: int | None = None) -> None:
        super()._count(batch, done)
        if self._last:
            self._last.add(batch.arms, batch.values)

    def _final_verdict(self, last: LastRound) -> tuple[Bools, Floats, Ints]:
        """The discoveries, and `LastRound.scores`. Until it is whole, the round adds nothing."""
        is_whole = not self.view.pending.any()
        scores, signs = last.scores(is_whole)
        found, tested = np.zeros(self.n_arms, np.bool_), self._tested
        found[tested] = E_BH.apply(scores[tested], self.view.fdr, sides=len(last.facing))
        return found, scores, signs

    def _with_intervals(self, report: Report, hypotheses: tuple[Hypothesis, ...]) -> Report:
        return self._intervals.add_to(report, hypotheses, self.loop, self._kept, self._weights)

    def _stronger_sides(self) -> tuple[Floats, Ints]:
        """Each arm's unweighted log e-value on its stronger side, and the sign of that side.

        Against a control they are as of now, unlike the view's. Reading them changes nothing.
        """
        arms = self.view.ledger.arms
        log_e, signs = arms["log_e"] - self._log_weights * self._started, 1 - 2 * arms["below"]
        if self._started and self._is_joint:
            still_open = np.flatnonzero(~arms["rejected"])
            log_e[still_open], signs[still_open] = self.loop.evidence.current(still_open)
        return log_e, signs

    def _check_unit(self, arms: Ints) -> None:
        if not self._evidence.takes_units():
            raise ValueError(
                f"{type(self._evidence).__name__} evidence cannot take a unit, so nothing was "
                "counted: use auto or catoni evidence, or measure each arm at most once in a unit"
            )
        if self._evidence.sees_all_arms() and (arms != arms[:1]).any():
            raise ValueError(
                "an e-process that sees all the arms cannot take a unit with several arms, so "
                "nothing was counted: a bet learned from one of them could exploit the error that "
                "it shares with the next. Use auto or catoni evidence, or one arm in each unit"
            )

    def _ask_among(self, n: int, among: ArrayLike) -> Ints:
        """If the policy chooses another arm, the least measured of these takes its place."""
        listed, view = np.asarray(list(among) if isinstance(among, Set) else among), self.view
        if listed.dtype == np.bool_ and listed.shape == (self.n_arms,):
            listed = np.flatnonzero(listed)
        if not (arms := check_arms(listed, self.n_arms)).size:
            raise ValueError("among must list at least one arm")
        if not self._started:
            self._start()
        available = np.bincount(arms, minlength=self.n_arms) > 0
        with only(self.loop, available):
            chosen = self._ask_array(n)
        is_closed = view.rejected[arms] & self._tested[arms]
        arms = arms if is_closed.all() else arms[~is_closed]
        for place in np.flatnonzero(~available[chosen]):
            arm = arms[(view.counts[arms] + view.pending[arms]).argmin()]
            exchange(self.loop, chosen[place], arm)
            chosen[place] = arm
        return chosen

    def _withdraw(self, arms: Ints, counts: Ints) -> None:
        if self._last:  # as failed readings, or one could stop as soon as the round looked good
            lost = np.repeat(arms, np.minimum(counts, self.view.pending[arms]))
            self._last.add(lost, np.full(lost.size, math.nan))
        self.view.ledger.tally["lost"] += np.minimum(counts, self.view.pending[arms]).sum()
        super()._withdraw(arms, counts)

    def _reserve(self, samples: int) -> None:
        if self._is_joint:
            evidence = self.loop.evidence.with_room(2 * self.view.pulls + samples + 1024)
            self._use(self.loop._replace(evidence=evidence))
        super()._reserve(samples)

    def _start(self) -> None:
        self._binder(Loop.restart)()
        self._started = True

    def _entry(self, method: Any, *more: Any) -> Any:
        """Kernels are compiled on first use, since most callers need only some of them."""
        if not self._started:
            self._start()
        return super()._entry(method, *more)
