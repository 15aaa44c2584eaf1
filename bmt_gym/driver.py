"""Ask and tell: a policy, evidence and a ledger run together, whatever supplies the samples."""

from functools import cached_property, partial
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from .assumptions import Assumptions
from .checks import check_arms, check_memory, check_number, check_values, check_whole
from .evidence import EvidenceKernel, make_evidence
from .jit import Floats, Ints, bind, struct
from .ledger import Ledger, Rule
from .policy import CompiledPolicy, Policy, PolicyKernel, View, as_compiled

MAX_BATCH = 100_000_000


@struct
class Loop(NamedTuple):
    """The compiled half of `Driver`, which the trial runner calls directly."""

    ledger: Ledger
    evidence: EvidenceKernel
    policy: PolicyKernel

    def restart(self) -> None:
        self.ledger.clear()
        self.policy.start(self.ledger)

    def ask(self) -> int:
        arm = self.policy.choose(self.ledger)
        if not 0 <= arm < self.ledger.arms.size:
            raise ValueError("the policy chose an arm that is out of range")
        self.ledger.arms[arm].pending += 1
        return arm

    def receive(self, arm: int, value: float) -> None:
        self.ledger.record(self.evidence, arm, value)
        entry = self.ledger.arms[arm]
        entry.pending = max(entry.pending - 1, 0)
        self.policy.observe(self.ledger, arm, value)

    def tell(self, arm: int, value: float) -> None:
        self.receive(arm, value)
        self.ledger.settle()

    def ask_batch(self, arms: Ints) -> None:
        for position in range(arms.size):
            arms[position] = self.ask()

    def tell_batch(self, arms: Ints, values: Floats) -> None:
        for position in range(arms.size):
            self.receive(arms[position], values[position])
        self.ledger.settle()


class AskAndTell:
    """Checks what goes into a `Loop`, and calls it. A subclass supplies these attributes."""

    loop: Loop
    view: Any
    n_arms: int
    _policy: CompiledPolicy
    _room: int
    _shuffler: np.random.Generator | None = None

    @overload
    def ask(self) -> int: ...
    @overload
    def ask(self, n: int) -> Ints: ...
    def ask(self, n: int | None = None) -> int | Ints:
        """The next arm to measure, or an array of the next `n`, in which arms may repeat.

        Each stays outstanding until it is told, and later plans allow for it.
        """
        if n is None:
            return self._ask()
        n = check_whole("the batch size", n, 0, MAX_BATCH)
        check_memory(f"a batch of {n:,}", 8 * n)
        arms = np.empty(n, np.int64)
        self._ask_batch(arms)
        return arms

    def tell(self, arm: int | ArrayLike, value: float | ArrayLike) -> None:
        """Report a result, or arrays of results, for any arms, asked for or not.

        A batch is counted whole before anything is rejected, so its order cannot forge a
        discovery. Separate calls must come in an order that does not depend on the values. So must
        a batch for a user's own e-process, which gets it as it is.
        """
        if type(arm) is not int or not isinstance(value, float):
            if np.ndim(arm) or np.ndim(value):
                return self._tell_arrays(arm, value)
            arm, value = check_whole("an arm", arm, 0, self.n_arms - 1), check_number(value)
        if not 0 <= arm < self.n_arms:
            check_whole("an arm", arm, 0, self.n_arms - 1)
        if value != value:
            raise ValueError(f"the value for arm {arm} is NaN")
        if self._room < 1:
            self.reserve(1)
        self._room -= 1
        self._tell(arm, value)

    def _tell_arrays(self, arm: ArrayLike, value: ArrayLike) -> None:
        values = check_values("values", value)
        arms = check_arms(arm if np.ndim(arm) else np.full(values.size, arm), self.n_arms)
        if arms.size != values.size:
            raise ValueError(f"{arms.size} arms came with {values.size} values")
        if self._room < arms.size:
            self.reserve(arms.size)
        self._room -= arms.size
        if self._shuffler is not None:
            order = self._shuffler.permutation(arms.size)
            arms, values = arms[order], values[order]
        self._tell_batch(arms, values)

    def reserve(self, samples: int) -> None:
        """Make room for so many more samples, in case the policy keeps them."""
        self._room = samples + self.view.pulls + 1024
        policy = self._policy.reserve(self.loop.policy, self.view.pulls + self._room)
        if policy is not self.loop.policy:
            self._use(self.loop._replace(policy=policy))

    def _use(self, loop: Loop) -> None:
        """Switch to `loop`, forgetting the kernels that were bound to the last one."""
        self.loop = loop
        for name in [name for name, value in vars(self).items() if isinstance(value, partial)]:
            delattr(self, name)

    def _entry(self, method: Any) -> Any:
        return bind(method, self.loop)

    _ask = cached_property(lambda self: self._entry(Loop.ask))
    _tell = cached_property(lambda self: self._entry(Loop.tell))
    _ask_batch = cached_property(lambda self: self._entry(Loop.ask_batch))
    _tell_batch = cached_property(lambda self: self._entry(Loop.tell_batch))


class Driver(AskAndTell):
    """Runs one multiple test. It can be pickled at any point.

    Args:
        policy: Chooses the arms.
        n_arms: The number of hypotheses.
        assumptions: What the FDR guarantee rests on.
        fdr: The level at which the false discovery rate is held.
        evidence: A name, an `Evidence`, or a user's own e-process class.
        rule: "e-bh", or "bh" for comparison; the latter lacks e-BH's guarantee.
        budget: The number of pulls planned. It informs the policy; `ask` does not enforce it.
        seed: Seeds the policy's randomness.
        allow_invalid: Run evidence that the assumptions do not justify, as a simulation may.
    """

    def __init__(
        self,
        policy: Policy,
        n_arms: int,
        assumptions: Assumptions,
        fdr: float = 0.05,
        *,
        evidence: Any = "auto",
        rule: Rule = "e-bh",
        budget: int | None = None,
        seed: int | np.random.SeedSequence | None = None,
        allow_invalid: bool = False,
    ) -> None:
        if not isinstance(assumptions, Assumptions):
            raise ValueError(f"assumptions must be an Assumptions object, not {assumptions!r}")
        evidence = make_evidence(evidence, rule)
        if (objection := evidence.objection(assumptions)) and not allow_invalid:
            raise ValueError(f"{type(evidence).__name__} would not control the FDR: {objection}")
        budget = None if budget is None else check_whole("budget", budget, 1)
        ledger = Ledger.allocate(1, n_arms, assumptions, fdr, rule).row(0)
        self.view: View = View(ledger, assumptions, fdr, budget)
        self.n_arms = self.view.n_arms
        self._policy, rng = as_compiled(policy), np.random.default_rng(seed)
        self.loop = Loop(
            ledger,
            evidence.build(assumptions, fdr, self.n_arms),
            self._policy.build(self.view, rng),
        )
        if evidence.depends_on_order() or rule == "bh":
            self._shuffler = rng
        self._room = 0
        self._started = False

    @property
    def discoveries(self) -> list[int]:
        """The rejected arms, sorted. Their FDR is controlled whenever one stops."""
        ledger = self.loop.ledger
        return sorted(ledger.order[: ledger.tally["n_rejected"][0]].tolist())

    @property
    def log_e_values(self) -> Floats:
        return self.view.log_e_values.copy()

    def _entry(self, method: Any) -> Any:
        """Kernels are compiled on first use, since most callers need only some of them."""
        if not self._started:
            bind(Loop.restart, self.loop)()
            self._started = True
        return super()._entry(method)
