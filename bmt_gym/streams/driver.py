"""Ask and tell for a stream of experiments, and what its policies see."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import NoiseAssumptions, as_noise_assumptions
from ..checks import MAX_BUDGET, MAX_STREAM_ARMS, check_whole
from ..core.ask_and_tell import AskAndTell
from ..core.plausibility import FALSE_ALARMS, Copies, Plausibility
from ..core.policy import CompiledPolicy, Policy, PolicyKernel, as_compiled
from ..core.stale import StaleAsks
from ..evidence.sequences import make_sequence
from ..fdr import online_rule
from ..jit import bind, struct
from ..jit.state import Stateful, exclusive
from ..pages import view
from .experiment import CONTROL
from .race import AnyExperiment, experiment_kind

_IDLE = "no experiment is running: call start(n_arms) first"


def _status(name: str) -> Any:
    return property(lambda view: view.ledger.status[name][0].item())


def _column(name: str) -> Any:
    def read(view: "StreamView") -> Any:
        column = view.ledger.arms[name][: view.n_arms]
        column.flags.writeable = False
        return column

    return property(read)


class StreamView(Stateful):
    """A live, read-only window on the current experiment. It holds nothing of the truth.

    Arrays have an entry for each arm, the control first. A plain-Python `Policy` gets this view,
    and is reset at the start of every experiment.

    Attributes:
        estimates: Each arm's estimated mean; 0, before its first result.
        lower, upper: Bounds at δ/2K for K variants, and at δ/2, which may be infinite. δ is 0.05
            under the joint test, and `level` under a named confidence sequence.
        counts, pending: The results, and the pulls that were asked for and are still outstanding.
        margin: The smallest improvement that matters.
        budget: The most pulls that an experiment is to take, or None.
        remaining: How many of those are left, or None.
        n_arms, pulls, level, p_value: Those of the experiment, now.
    """

    ledger: AnyExperiment
    n_arms, pulls, level, p_value = map(_status, ("n_arms", "pulls", "level", "p_value"))
    estimates, lower, upper = map(_column, ("estimate", "lower", "upper"))
    counts, pending = map(_column, ("pulls", "pending"))

    def __init__(self, assumptions: NoiseAssumptions, margin: float, budget: int | None) -> None:
        self.assumptions, self.margin, self.budget = assumptions, margin, budget

    @property
    def remaining(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.pulls, 0)


class StreamPolicy(CompiledPolicy):
    """A policy that gives only `kernel`: a `PolicyKernel` whose ledger is `AnyExperiment`."""

    def kernel(self, view: StreamView, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def build(self, view: Any, rng: np.random.Generator) -> PolicyKernel:
        if not isinstance(view, StreamView):
            raise ValueError(f"{type(self).__name__} runs streams of experiments: see StreamAgent")
        return self.kernel(view, rng)


def check_stream_policy(policy: Any) -> None:
    if isinstance(policy, CompiledPolicy) and not isinstance(policy, StreamPolicy):
        raise ValueError(
            f"{type(policy).__name__} tests arms against a threshold, and cannot run a stream; "
            "use LUCB, EvenSplit or a plain-Python policy"
        )


class Decision(NamedTuple):
    """How an experiment ended.

    Attributes:
        arm: The arm that it settled on. Failing that, the highest estimate among the variants shown
            to beat the control, or among all the arms if there is none.
        p_value: The always-valid p-value at the end.
        rejected: Whether `arm` is a discovery: not the control, and `p_value` at most `level`.
        pulls: The number of results.
        level: The level that the online rule gave it.
    """

    arm: int
    p_value: float
    rejected: bool
    pulls: int
    level: float

    def _repr_html_(self) -> str:
        return view(f"Arm {self.arm} is a discovery" if self.rejected else "No discovery", [self])


@struct
class StreamLoop(NamedTuple):
    """An experiment and its policy. `AskAndTell` builds all its calls on `ask` and `receive`."""

    ledger: AnyExperiment
    policy: Any

    def begin(self, n_arms: int, level: float) -> None:
        self.ledger.begin(n_arms, level)
        self.policy.start(self.ledger)

    def ask(self) -> int:
        arm = self.policy.choose(self.ledger)
        if not 0 <= arm < self.ledger.status[0].n_arms:
            raise ValueError("the policy chose an arm that this experiment does not have")
        self.ledger.arms[arm].pending += 1
        return arm

    def receive(self, arm: int, value: float) -> None:
        self.ledger.record(arm, value)
        self.policy.observe(self.ledger, arm, value)

    def settle(self) -> None:
        self.ledger.settle()


class StreamAgent(AskAndTell):
    """Runs A/B/n experiments one after another, with few false wins across all of them.

    `start` an experiment, `ask` which arm to serve and `tell` the result until it is `done`, then
    `stop` it for its `Decision`. `p_value` and `level` may be read at any time, and an experiment
    may be stopped for any reason. Each experiment needs samples of its own: tell a result to the
    experiment that it came from, or drop it. It can be copied or pickled between any two calls.

    Args:
        policy: Chooses the arms.
        assumptions: `NoiseAssumptions`, or a table of its fields.
        fdr: The level at which the whole stream's error is held.
        evidence: "auto" for the joint test; or "lil", "bounded" or "robust" for separate bounds.
        rule: The online rule's name, or `{"name": ..., **options}`.
        margin: The smallest improvement on the control that matters.
        budget: The number of pulls after which an experiment is `done`, settled or not.
        seed: Seeds the policy's randomness.
        allow_invalid: Run a sequence that the assumptions do not justify, as a simulation may,
            and take values whatever they show of the assumptions.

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
        assumptions = as_noise_assumptions(assumptions)
        self._sequence, self._rule = make_sequence(evidence, assumptions), online_rule(rule, fdr)
        self._kind = experiment_kind(evidence)
        if not 0 <= margin < math.inf:
            raise ValueError(f"margin must be finite and at least 0, not {margin}")
        if (objection := self._sequence.objection()) and not allow_invalid:
            raise ValueError(f"the {evidence} sequence would not control the FDR: {objection}")
        check_stream_policy(policy)
        self._policy, self._rng = as_compiled(policy), np.random.default_rng(seed)
        budget = None if budget is None else check_whole("budget", budget, 1)
        self.view = StreamView(assumptions, float(margin), budget)
        self.decisions: list[Decision] = []
        self._halt, self._n_arms = _IDLE, 0
        self._no_units = (
            "a stream cannot take a unit, so nothing was counted: tell one value for each unit, "
            "such as a user's mean, under assumptions that hold for that value"
        )
        self._copies = None if allow_invalid else Copies()
        self._allocate(2)

    @exclusive
    def start(self, n_arms: int) -> None:
        """Begin the next experiment. Arm 0 is its control, and `n_arms` includes it."""
        if self.running:
            raise ValueError("an experiment is running: call stop() first")
        n_arms = check_whole("n_arms, which includes the control,", n_arms, 2, MAX_STREAM_ARMS)
        if not n_arms <= self.view.ledger.arms.size <= 4 * n_arms + 64:
            self._allocate(n_arms)
        self._begin(n_arms, self._rule.level)
        self._stale.clear()
        if self._copies:
            number = len(self.decisions) + 1
            level = FALSE_ALARMS / (number * (number + 1))  # these add up to `FALSE_ALARMS`
            terms = self.view.assumptions, n_arms, -math.inf, CONTROL, level
            self._plausibility, self._tell = Plausibility(*terms), None
        self._n_arms, self._room, self._capacity, self._halt = n_arms, 0, 0, ""

    @property
    def running(self) -> bool:
        """Whether an experiment has been started, and not yet stopped."""
        return self._halt != _IDLE

    @property
    def done(self) -> bool:
        """Whether it has settled on an arm, the budget is spent, or nothing is running."""
        return self._halt == _IDLE or self._finished(self.view.budget or MAX_BUDGET)

    @exclusive
    def stop(self) -> Decision:
        """End the experiment, `done` or not. Stopping early costs power, but never validity."""
        if self._halt:
            raise self._halted()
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

    def _allocate(self, n_arms: int) -> None:
        """Make room for any experiment of up to `n_arms`."""
        self.view.ledger = self._kind.allocate(n_arms, self._sequence, self.view.margin)
        self._stale = StaleAsks.of(self.view.ledger.arms, self.view.ledger.status)
        self._use(StreamLoop(self.view.ledger, self._policy.build(self.view, self._rng)))

    def _reserve(self, samples: int) -> None:
        room = 2 * self.view.pulls + samples + 1024
        experiment = self.view.ledger.with_room(self._sequence, room)
        if experiment is not self.view.ledger:
            self._use(StreamLoop(experiment, self.loop.policy))
            self.view.ledger = experiment
        super()._reserve(samples)

    _begin = cached_property(lambda self: self._entry(StreamLoop.begin))
    _finished = cached_property(lambda self: bind(self._kind.finished, self.view.ledger))
    _decide = cached_property(lambda self: bind(self._kind.decide, self.view.ledger))
