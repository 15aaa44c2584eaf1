"""Ask and tell, for a stream of experiments."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import MAX_BUDGET, check_whole
from ..driver import AskAndTell, Loop
from ..fdr import online_rule
from ..jit import bind, kernel
from ..policy import Policy, as_compiled
from .experiment import UNDECIDED, Experiment
from .policy import StreamView, check_stream_policy
from .terms import Decision, Terms, check_arm_count


@kernel
def begin(loop: Any, n_arms: int, level: float) -> None:
    """Start an experiment, in a `Loop` whose ledger is an `Experiment`."""
    loop.ledger.plan(n_arms, level)
    loop.restart()


@kernel
def finished(loop: Any, budget: int) -> bool:
    return loop.ledger.status[0].pulls >= budget or loop.ledger.winner() != UNDECIDED


class StreamDriver(AskAndTell):
    """Runs one experiment after another. It can be pickled at any point.

    Args:
        policy: Chooses the arms.
        assumptions: `NoiseAssumptions`, or a table of its fields.
        fdr: The level at which the whole stream's error is held.
        evidence: The confidence sequence: "auto", "lil", "bounded" or "robust".
        rule: The online rule's name, or `{"name": ..., **options}`.
        margin: The smallest improvement on the control that matters.
        budget: The number of pulls after which an experiment is `done`, settled or not.
        seed: Seeds the policy's randomness.
        allow_invalid: Run a sequence that the assumptions do not justify, as a simulation may.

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
        self.terms = terms = Terms(assumptions, fdr, evidence, rule, margin)
        if (objection := terms.sequence.objection()) and not allow_invalid:
            raise ValueError(f"the {evidence} sequence would not control the FDR: {objection}")
        check_stream_policy(policy)
        self._policy, self._rng = as_compiled(policy), np.random.default_rng(seed)
        self._rule = online_rule(rule, fdr)
        budget = None if budget is None else check_whole("budget", budget, 1)
        self.view = StreamView(terms.allocate(2), terms.assumptions, budget)
        self.decisions: list[Decision] = []
        self.running = False
        self.allocate(2)

    def start(self, n_arms: int) -> None:
        """Begin the next experiment. Arm 0 is its control, and `n_arms` includes it."""
        if self.running:
            raise ValueError("an experiment is running: call stop() first")
        n_arms = check_arm_count(n_arms)
        if not n_arms <= self._experiment.arms.size <= 4 * n_arms + 64:
            self.allocate(n_arms)
        self._begin(n_arms, self._rule.level)
        self.n_arms, self.running, self._room = n_arms, True, 0

    def ask(self, n: int | None = None) -> Any:
        """The next arm to serve, or an array of the next `n`, in which arms may repeat."""
        self._check_running()
        return super().ask() if n is None else super().ask(n)

    def tell(self, arm: int | ArrayLike, value: float | ArrayLike) -> None:
        """Report a result of the current experiment, or arrays of them, asked for or not.

        A batch is counted whole before the bounds move, so its order does not matter. Separate
        calls must come in an order that does not depend on the values.
        """
        self._check_running()
        super().tell(arm, value)

    @property
    def done(self) -> bool:
        """Whether the bounds have settled on an arm, the budget is spent, or nothing is running."""
        return not self.running or self._finished(self.view.budget or MAX_BUDGET)

    def stop(self) -> Decision:
        """End the experiment, `done` or not. Stopping early costs power, but never validity."""
        self._check_running()
        decision = Decision._make([*self._decide(), self._rule.level])
        self._rule.record(decision.rejected)
        self.decisions.append(decision)
        self.running = False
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

    def allocate(self, n_arms: int) -> None:
        """Make room, between experiments, for any of up to `n_arms`."""
        if self.running:
            raise ValueError("an experiment is running: call stop() first")
        experiment: Any = self.terms.allocate(check_arm_count(n_arms))
        self.view.ledger = experiment
        self._use(Loop(experiment, None, self._policy.build(self.view, self._rng)))  # type: ignore[arg-type]

    def reserve(self, samples: int) -> None:
        room = self.view.pulls + samples + self.view.pulls + 1024
        experiment: Any = self.terms.reserve(self._experiment, room)
        if experiment is not self._experiment:
            self.view.ledger = experiment
            self._use(self.loop._replace(ledger=experiment))
        super().reserve(samples)

    @property
    def _experiment(self) -> Experiment:
        return self.view.ledger

    def _check_running(self) -> None:
        if not self.running:
            raise ValueError("no experiment is running: call start(n_arms) first")

    _begin = cached_property(lambda self: self._entry(begin))
    _finished = cached_property(lambda self: self._entry(finished))
    _decide = cached_property(lambda self: bind(Experiment.decide, self._experiment))
