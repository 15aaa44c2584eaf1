"""One multiple test: a policy, evidence and a rule run together, whatever supplies the samples."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions
from ..checks import check_whole
from ..evidence import valid_evidence
from ..evidence.directions import Leads, build_directed
from ..evidence.resumption import Resumption
from ..fdr.intervals import margins_of, signed_threshold, thresholds_of
from ..fdr.rules import E_BH, make_rule
from ..fdr.weights import as_weights
from ..jit import Floats, Ints, bind
from ..jit.state import exclusive
from .ask_and_tell import AskAndTell
from .control import (
    ControlLoop,
    check_evidence_for_control,
    for_differences,
)
from .copies import Copies
from .directions import Directed
from .intervals import Intervals
from .kept import Kept
from .ledger import Ledger
from .loop import Loop
from .method import name_of
from .plausibility import Plausibility
from .policy import Policy, View
from .python_policy import as_compiled
from .report import Report, directions_of, without_intervals
from .shared_ledger import SharedLedger, allocate_beside_control
from .side import Side
from .stale import StaleAsks

_WORST_READINGS = {"above": -math.inf, "below": math.inf, "both": math.nan}


class Driver(AskAndTell):
    """Runs one multiple test. It can be copied or pickled between any two calls.

    Args:
        policy: Chooses the arms.
        n_arms: The number of arms tested, and 1 more for any control.
        assumptions: What the FDR guarantee rests on, and the direction in which to look.
        fdr: The level at which the false discovery rate is held.
        evidence: A name, an `Evidence`, or a user's own e-process class.
        rule: A name, or a user's own. It says which arms count as found while the test runs.
        weights: Each arm's prior weight, fixed before any data, on any scale.
        features: A row of numbers for each arm, on any scale, for the policy alone to use.
        groups: Likewise, a label for each arm, or a row of labels. Both go by position, unless
            they are labelled with the arms' numbers.
        control: The arm that the others are compared with, by the joint test. The threshold and
            the estimates are then differences from it. It is asked for and told like any other.
        margin: How far a discovery beats the control, in the direction tested; with both, on either
            side. If negative, it is how far one may lose. The threshold must then be 0.
        budget: The number of pulls planned. It informs the policy; `ask` does not enforce it.
        seed: Seeds the policy's randomness.
        allow_invalid: Run evidence that the assumptions do not justify, as a simulation may,
            on values as they come: in their own order, and whatever they show of the assumptions.

    Attributes:
        view: A live, read-only `View` of each arm's counts and estimates.
    """

    _faces_user = False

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
        budget: int | None = None,
        seed: int | np.random.SeedSequence | None = None,
        allow_invalid: bool = False,
    ) -> None:
        super().__init__()
        self.rule = make_rule(rule)
        evidence = valid_evidence(evidence, rule, assumptions, allow_invalid)
        budget = None if budget is None else check_whole("budget", budget, 1)
        self.control, shown = control, assumptions
        if control is None:
            if margin is not None:
                raise ValueError("a margin is a distance from a control, so give control= too")
            ledger = Ledger.allocate(1, n_arms, assumptions, fdr, self.rule.freezes).row(0)
        else:
            n_arms = check_whole("n_arms, which includes the control,", n_arms, 2)
            self.control = check_whole("control", control, 0, n_arms - 1)
            check_evidence_for_control(evidence)
            if weights is not None:
                raise ValueError("an agent with a control takes no weights; analyze does")
            threshold = assumptions.threshold
            if self._faces_user or margin is not None:  # a scenario's threshold has one reading
                threshold = signed_threshold(assumptions.direction, threshold, margin)
            shown = for_differences(assumptions, threshold)
            ledger = allocate_beside_control(n_arms, shown, fdr, self.rule.freezes)
        # A simulation gives a `Side` of its own, which it fills anew before each trial.
        side = features if isinstance(features, Side) else Side.of(n_arms, features, groups)
        self.view: View = View(ledger, shown, fdr, budget, name_of(rule), side)
        self._n_arms = self.view.n_arms
        self._policy, rng = as_compiled(policy), np.random.default_rng(seed)
        self._weights = None if weights is None else as_weights(weights, range(self.n_arms))
        leads = Leads.of(ledger)
        if assumptions.direction != "above":
            sides = [shown.facing(sign).at(least) for sign, least in self._margins().items()]
            self._policy = Directed(self._policy, sides, leads, self.control)
        if self.control is None:
            kernel = build_directed(evidence, assumptions, fdr, leads)
            if self._weights is not None:
                kernel = Resumption.of(kernel, self._log_weights(), "product")
            self.loop = Loop(ledger, kernel, self._policy.build(self.view, rng))
        else:
            shared = SharedLedger.of(ledger, assumptions, self.control, leads)
            self.loop = ControlLoop(shared, self._policy.build(self.view, rng))
            self._no_units = (
                "an agent with a control cannot take a unit, so nothing was counted: tell one "
                "value for each unit, such as a user's mean, or use analyze with unit="
            )
        if (evidence.depends_on_order() or self.rule.freezes == "bh") and not allow_invalid:
            self._shuffler = rng
        if not evidence.takes_units():
            self._no_units = (
                f"{type(evidence).__name__} evidence cannot take a unit, so nothing was counted: "
                "use auto or catoni evidence, or measure each arm at most once in a unit"
            )
        if self._faces_user and not allow_invalid:
            worst, self._copies = _WORST_READINGS[assumptions.direction], Copies()
            self._plausibility = Plausibility(assumptions, self.n_arms, worst, self.control)
        self._stale = StaleAsks.of(ledger.arms, ledger.tally)
        self._started, self._has_e_values = False, evidence.is_e_process
        self._intervals = Intervals(assumptions, evidence, self.rule, self.control, allow_invalid)
        self._kept = Kept.empty() if self._intervals.need_results else None

    @property
    def discoveries(self) -> list[int]:
        """The rejected arms, sorted. Their FDR is controlled whenever one stops."""
        if self._doubted is not None:
            raise self._halted()
        ledger = self.loop.ledger
        return sorted(ledger.order[: ledger.tally["n_rejected"][0]].tolist())

    @property
    def directions(self) -> NDArray[np.str_]:
        """For each arm, "above" or "below" if it is among the `discoveries`, and otherwise ""."""
        is_found = np.zeros(self.n_arms, np.bool_)
        is_found[self.discoveries] = True
        return directions_of(1 - 2 * self.loop.ledger.arms["below"], is_found)

    @property
    def log_e_values(self) -> Floats:
        """Each arm's own evidence: with both directions, half of its stronger side's.

        The view's is not halved, and is multiplied by any weights.
        """
        return self._evidence()[0] - math.log(len(self.view.assumptions.signs))

    @exclusive
    def report(self, rule: Any = None) -> Report:
        """The answer if one stops now: by default closed e-BH's, or that of the agent's own rule.

        Closed e-BH names all of `discoveries`, and maybe more. Those may be missing from a later
        report, so take the last report alone as the answer, and never pool several. Its intervals
        use all of an arm's results, so measuring a discovery again narrows them.
        """
        if self._halt:
            raise self._halted()
        usual = make_rule("closed-e-bh") if self.rule == E_BH else self.rule
        judge, view = usual if rule is None else make_rule(rule), self.view
        if (self.rule.freezes == "bh" or not self._has_e_values) and judge != self.rule:
            raise ValueError("this agent holds p-values, which no rule but its own takes")
        (log_e, signs), sides = self._evidence(), len(view.assumptions.signs)
        counts = view.counts.copy()
        is_own = judge == self.rule and judge.is_live
        tested = np.arange(self.n_arms) != self.control
        rejected = view.rejected & tested
        if not is_own:
            rejected[tested] = judge.apply(log_e[tested], view.fdr, self._weights, sides)
        estimates = np.where(counts > 0, view.estimates, np.nan)
        if self.control is not None:
            estimates = self.loop.ledger.differences()
        report = Report(
            view.fdr,
            range(self.n_arms),
            counts,
            estimates,
            log_e - math.log(sides),
            rejected,
            directions_of(signs, rejected),
            **without_intervals(self.n_arms, ""),
            thresholds=thresholds_of(self._margins()),
        )
        terms = self._margins(), self.loop.ledger, self._kept, self._weights
        return self._intervals.add_to(report, *terms)

    def _log_weights(self) -> Any:
        return 0.0 if self._weights is None else np.log(self._weights)

    def _evidence(self) -> tuple[Floats, Ints]:
        """Each arm's unweighted log e-value on its stronger side, and the sign of that side.

        Against a control they are as of now, unlike the view's. Reading them changes nothing.
        """
        ledger = self.loop.ledger
        arms = ledger.current() if self._started and self.control is not None else ledger.arms
        log_e = arms["log_e"] - (self._log_weights() if self._started else 0.0)
        return log_e, 1 - 2 * arms["below"]

    def _margins(self) -> dict[int, float]:
        shown = self.view.assumptions
        return margins_of(shown.direction, shown.threshold, self.control is not None)

    def _withdraw(self, arms: Ints, counts: Ints) -> None:
        self.view.ledger.tally["lost"] += np.minimum(counts, self.view.pending[arms]).sum()
        super()._withdraw(arms, counts)

    def _reserve(self, samples: int) -> None:
        if self.control is not None:
            self._use(self.loop.with_room(2 * self.view.pulls + samples + 1024))
        super()._reserve(samples)

    def _start(self) -> None:
        merges = self.control is None and isinstance(self.loop.evidence, Resumption)
        bind(_start_merged if merges else type(self.loop).restart, self.loop)()
        self._started = True

    def _entry(self, method: Any, *more: Any) -> Any:
        """Kernels are compiled on first use, since most callers need only some of them."""
        if not self._started:
            self._start()
        return super()._entry(method, *more)


def _start_merged(loop: Any) -> None:
    ledger = loop.ledger
    ledger.clear()
    for arm in range(ledger.arms.size):
        ledger.revise(arm, loop.evidence.merged(arm))
    ledger.settle()
    loop.policy.start(ledger)
