"""Ask and tell, for a stream of experiments."""

from functools import cached_property
from typing import Any

import numpy as np

from ..checks import MAX_BUDGET, check_whole
from ..core.driver import AskAndTell
from ..core.loop import Loop
from ..core.policy import Policy, as_compiled
from ..core.strays import FALSE_ALARMS, BoundsCheck
from ..fdr import online_rule
from ..jit import bind, kernel
from ..jit.state import exclusive
from .experiment import UNDECIDED, Experiment
from .policy import StreamView, check_stream_policy
from .terms import Decision, Terms, check_arm_count

_IDLE = "no experiment is running: call start(n_arms) first"


@kernel
def begin(loop: Any, n_arms: int, level: float) -> None:
    """Start an experiment, in a `Loop` whose ledger is an `Experiment`."""
    loop.ledger.plan(n_arms, level)
    loop.restart()


@kernel
def finished(loop: Any, budget: int) -> bool:
    return loop.ledger.status[0].pulls >= budget or loop.ledger.winner() != UNDECIDED


class StreamDriver(AskAndTell):
    """Runs one experiment after another. It can be copied or pickled between any two calls.

    Args:
        policy: Chooses the arms.
        assumptions: `NoiseAssumptions`, or a table of its fields.
        fdr: The level at which the whole stream's error is held.
        evidence: The confidence sequence: "auto", "lil", "bounded" or "robust".
        rule: The online rule's name, or `{"name": ..., **options}`.
        margin: The smallest improvement on the control that matters.
        budget: The number of pulls after which an experiment is `done`, settled or not.
        seed: Seeds the policy's randomness.
        allow_invalid: Run a sequence that the assumptions do not justify, as a simulation may,
            and take any number of values outside the bounds.

    Attributes:
        decisions: How each finished experiment ended.
        view: The current experiment's bounds and counts, or the last one's.
    """

    def __init__(
        self,
        policy: Policy,
        assumptions: Any,
        fdr: float = 0.1,
        *,
        evidence: str = "auto",
        rule: Any = "lond",
        margin: float = 0.0,
        budget: int | None = None,
        seed: int | np.random.SeedSequence | None = None,
        allow_invalid: bool = False,
    ) -> None:
        super().__init__()
        self.terms = terms = Terms(assumptions, fdr, evidence, rule, margin)
        if (objection := terms.sequence.objection()) and not allow_invalid:
            raise ValueError(f"the {evidence} sequence would not control the FDR: {objection}")
        check_stream_policy(policy)
        self._policy, self._rng = as_compiled(policy), np.random.default_rng(seed)
        self._rule = online_rule(rule, fdr)
        budget = None if budget is None else check_whole("budget", budget, 1)
        self.view = StreamView(terms.allocate(2), terms.assumptions, budget)
        self.decisions: list[Decision] = []
        self._halt, self._n_arms = _IDLE, 0
        self._no_units = (
            "a stream cannot take a unit, so nothing was counted: tell one value for each unit, "
            "such as a user's mean, under assumptions that hold for that value"
        )
        self._watches_bounds = bool(terms.assumptions.bounds) and not allow_invalid
        self._allocate(2)

    @exclusive
    def start(self, n_arms: int) -> None:
        """Begin the next experiment. Arm 0 is its control, and `n_arms` includes it."""
        self._check_idle()
        n_arms = check_arm_count(n_arms)
        if not n_arms <= self._experiment.arms.size <= 4 * n_arms + 64:
            self._allocate(n_arms)
        self._begin(n_arms, self._rule.level)
        if self._watches_bounds:
            number = len(self.decisions) + 1
            level = FALSE_ALARMS / (number * (number + 1))  # these add up to `FALSE_ALARMS`
            arms = self._experiment.arms
            self._check_bounds(BoundsCheck(self.terms.assumptions, arms, level, one_sided=False))
        self._n_arms, self._room, self._capacity, self._halt = n_arms, 0, 0, ""

    @property
    def running(self) -> bool:
        return self._halt != _IDLE

    @property
    def done(self) -> bool:
        """Whether the bounds have settled on an arm, the budget is spent, or nothing is running."""
        return self._halt == _IDLE or self._finished(self.view.budget or MAX_BUDGET)

    @exclusive
    def stop(self) -> Decision:
        """End the experiment, `done` or not. Stopping early costs power, but never validity."""
        if self._halt:
            raise ValueError(self._halt)
        decision = Decision._make([*self._decide(), self._rule.level])
        self._halt = _IDLE
        self._rule.record(decision.rejected)
        self.decisions.append(decision)
        return decision

    @property
    def level(self) -> float:
        """The level of the current experiment, or between experiments, of the next."""
        return self._rule.level

    @property
    def p_value(self) -> float:
        """The current experiment's always-valid p-value; 1 between experiments."""
        return self.view.p_value if self.running else 1.0

    @property
    def discoveries(self) -> dict[int, int]:
        """The winning variant of each rejected experiment, by that experiment's number from 0."""
        return {number: end.arm for number, end in enumerate(self.decisions) if end.rejected}

    @exclusive
    def allocate(self, n_arms: int) -> None:
        """Make room, between experiments, for any of up to `n_arms`."""
        self._check_idle()
        self._allocate(n_arms)

    def _allocate(self, n_arms: int) -> None:
        experiment: Any = self.terms.allocate(n_arms)
        self.view.ledger = experiment
        self._use(Loop(experiment, None, self._policy.build(self.view, self._rng)))  # type: ignore[arg-type]

    def _reserve(self, samples: int) -> None:
        room = self.view.pulls + samples + self.view.pulls + 1024
        experiment: Any = self.terms.reserve(self._experiment, room)
        if experiment is not self._experiment:
            self._use(self.loop._replace(ledger=experiment))
            self.view.ledger = experiment
        super()._reserve(samples)

    @property
    def _experiment(self) -> Experiment:
        return self.loop.ledger  # type: ignore[return-value]

    def _check_idle(self) -> None:
        if self.running:
            raise ValueError("an experiment is running: call stop() first")

    _begin = cached_property(lambda self: self._entry(begin))
    _finished = cached_property(lambda self: self._entry(finished))
    _decide = cached_property(lambda self: bind(Experiment.decide, self._experiment))
