"""What a sampling policy sees, and what it must provide, compiled or in plain Python."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions
from ..checks import check_number, check_whole
from ..evidence.base import optional
from ..evidence.estimates import sketched_quantiles
from ..evidence.items import Outlook
from ..jit import Bools, Callback, Floats, Ints, bind, struct
from ..jit.state import Exclusive, Stateful, exclusive, portable
from .covariates import Covariates
from .ledger import Ledger


class View(Stateful):
    """A live, read-only window on a run. It holds nothing of the truth.

    Attributes:
        log_e_values: Each arm's evidence against its null.
        counts: Each arm's number of results.
        pending: Each arm's number of pulls that were asked for and are still outstanding.
        rejected: Which arms are discoveries.
        n_arms, assumptions, fdr: The terms of the run.
        budget: The number of pulls planned or, with `costs`, their total cost; or None.
        pulls: The number of results so far.
        remaining: What is left of the budget, or None.
        rule: The name of the rejection rule.
        side: `features` and `groups` together, each as a table that may have no columns.
        mirrored: Whether its values are the negated ones. That is how a policy looks below the
            threshold: all that it is shown then describes a test for "above" of those.
        items: With a finite set of items, what the evidence predicts of each arm; or None.
    """

    def __init__(
        self,
        ledger: Ledger,
        assumptions: Assumptions,
        fdr: float,
        budget: float | None,
        rule: str = "e-bh",
        side: Covariates | None = None,
        mirrored: bool = False,
        items: Outlook | None = None,
    ):
        self.mirrored, self.items = mirrored, items
        self.ledger, self.assumptions, self.fdr, self.budget = ledger, assumptions, fdr, budget
        self.rule, self._side = rule, side or Covariates.blank(len(ledger.arms))
        self._arms, self.side = _read_only(ledger.arms), Covariates(*map(_read_only, self._side))
        self.log_e_values: Floats = self._arms["log_e"]
        self.counts: Ints = self._arms["pulls"]
        self.pending: NDArray[np.int32] = self._arms["pending"]
        self.rejected: Bools = self._arms["rejected"]

    @property
    def n_arms(self) -> int:
        return len(self._arms)

    @property
    def features(self) -> Floats | None:
        """A row of numbers for each arm, as they were given; None if there are none."""
        return self.side.features if self.side.features.size else None

    @property
    def groups(self) -> Ints | None:
        """Each arm's group, numbered from 0; a row an arm if there are several kinds; or None."""
        groups = self.side.groups
        return None if not groups.size else groups[:, 0] if groups.shape[1] == 1 else groups

    @property
    def costs(self) -> Floats | None:
        """The cost of a pull of each arm; None if each costs 1."""
        return self.side.costs[:, 0] if self.side.costs.size else None

    @property
    def estimates(self) -> Floats:
        """A robust estimate of each arm's mean, or quantile; at first, the threshold."""
        if self.assumptions.quantile is not None:
            quantiles = sketched_quantiles(self.ledger.sketches, self.counts)
            return np.where(np.isnan(quantiles), self.assumptions.threshold, quantiles)
        return self.assumptions.threshold + self.assumptions.scale * self._arms["location"]

    @property
    def pulls(self) -> int:
        return int(self.ledger.tally["pulls"][0])

    @property
    def remaining(self) -> float | None:
        spent = self.pulls if self.costs is None else float(self.ledger.tally["spent"][0])
        return None if self.budget is None else max(self.budget - spent, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled as they are, the arrays would come back as copies, cut off from the ledger.
        terms = self.assumptions, self.fdr, self.budget, self.rule
        rest = portable(self._side), self.mirrored, portable(self.items)
        return View, (portable(self.ledger), *terms, *rest)


def _read_only(array: Any) -> Any:
    window = array.view()
    window.flags.writeable = False
    return window


class Policy:
    """Chooses the next arm. Only `choose` is required. No choice can harm the FDR.

    If it has a method `told(scenario)`, a simulation calls that before its trials.
    """

    def reset(self, view: View, rng: np.random.Generator) -> None:
        """Begin a trial. Take any randomness from `rng`."""

    def expect(self, view: View, size: int, cap: int) -> None:
        """Hear that `size` choices come next, as one batch with room for `cap` pulls of an arm."""

    def choose(self, view: View) -> int:
        """The arm to pull. In a batch, `view.pending` includes the choices made so far."""
        raise NotImplementedError(f"{type(self).__name__} needs a choose(view) method")

    def observe(self, arm: int, value: float) -> None:
        """Hear one result."""


class PolicyKernel(Protocol):
    """A policy as a `struct`, which compiled loops call directly. See also `announce`.

    For both directions it may also have `concede(ledger, arm)`, which hears that the other side has
    asked for an arm, and `bid(ledger)`, the worth of its next choice. The higher bid chooses.
    Any kernel may have `rescore(ledger, arm)`, which hears that an ask for that arm was withdrawn.
    If it has `join(other)`, Python calls that once, on the kernel for above, with that for below.
    """

    def start(self, ledger: Ledger) -> None: ...
    def choose(self, ledger: Ledger) -> int: ...
    def observe(self, ledger: Ledger, arm: int, value: float) -> None: ...


@optional("expect", lambda listener, ledger, size, cap: False)
def announce(listener: Any, ledger: Any, size: int, cap: int) -> Any:
    """Call a struct's `expect(ledger, size, cap)`, which is optional. Without one, gives False."""
    return listener.expect(ledger, size, cap)


def _expect(kernel: Any, ledger: Ledger, size: int, cap: int) -> None:
    announce(kernel, ledger, size, cap)


class CompiledPolicy(Policy, Exclusive):
    """A policy that gives only `build`. Its Python methods call the kernel that this returns."""

    reads_both_sides = False  # or else a copy of it runs on each side that is tested

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        raise NotImplementedError

    def reserve(self, kernel: Any, samples: int) -> PolicyKernel:
        """`kernel`, or a copy of it, with room for so many samples in all, if it keeps them."""
        return kernel

    @exclusive
    def reset(self, view: View, rng: np.random.Generator) -> None:
        self._ledger, self._kernel = view.ledger, self.build(view, rng)
        self._samples = 0
        self._make_room()
        bind(type(self._kernel).start, self._kernel, self._ledger)()

    @exclusive
    def expect(self, view: View, size: int, cap: int) -> None:
        size, cap = check_whole("size", size, 1), check_whole("cap", cap, 1)
        bind(_expect, self._kernel, self._ledger)(size, cap)

    @exclusive
    def choose(self, view: View) -> int:
        return self._choose()

    @exclusive
    def observe(self, arm: int, value: float) -> None:
        arm = check_whole("an arm", arm, 0, len(self._ledger.arms) - 1)
        if math.isnan(value := check_number(value)):
            raise ValueError(f"the value for arm {arm} is NaN")
        if self._samples >= self._room:
            self._make_room()
        self._samples += 1
        self._observe(arm, value)

    def _make_room(self) -> None:
        self._room: int = 2 * self._samples + 1024
        self._kernel = self.reserve(self._kernel, self._room)
        self._choose = bind(type(self._kernel).choose, self._kernel, self._ledger)
        self._observe = bind(type(self._kernel).observe, self._kernel, self._ledger)


@struct
class _PythonKernel(NamedTuple):
    on_start: Callback
    on_expect: Callback
    on_choose: Callback
    on_observe: Callback
    observes: bool

    def start(self, ledger: Ledger) -> None:
        self.on_start.call(())

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        self.on_expect.call((size, cap))

    def choose(self, ledger: Ledger) -> int:
        return int(self.on_choose.call(()))

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if self.observes:
            self.on_observe.call((arm, value))


class _PythonPolicy(CompiledPolicy):
    """Lets compiled loops call a plain-Python policy, and checks what it returns."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        self.view, self.rng = view, rng
        self.subject = f"the arm chosen by {type(self.policy).__name__}"
        return _PythonKernel(
            Callback.to(self._on_start),
            Callback.to(self._on_expect),
            Callback.to(self._on_choose),
            Callback.to(self._on_observe),
            _defines(self.policy, "observe", Policy),
        )

    def _on_start(self) -> None:
        if hasattr(self.policy, "reset"):
            self.policy.reset(self.view, self.rng)

    def _on_expect(self, size: int, cap: int) -> None:
        if hasattr(self.policy, "expect"):
            self.policy.expect(self.view, size, cap)

    def _on_choose(self) -> int:
        return check_whole(self.subject, self.policy.choose(self.view), 0, self.view.n_arms - 1)

    def _on_observe(self, arm: int, value: float) -> None:
        self.policy.observe(arm, value)


def _defines(policy: Policy, method: str, base: type) -> bool:
    inherited = getattr(base, method)
    own = getattr(policy, method, inherited)
    return getattr(own, "__func__", own) is not inherited


def as_compiled(policy: Policy) -> CompiledPolicy:
    """Any policy in the form that compiled loops can run."""
    if isinstance(policy, type) or not callable(getattr(policy, "choose", None)):
        raise ValueError(f"a policy must be an instance with a choose(view) method, not {policy!r}")
    if isinstance(policy, CompiledPolicy) and not any(
        _defines(policy, method, CompiledPolicy)
        for method in ("reset", "expect", "choose", "observe")
    ):
        return policy
    return _PythonPolicy(policy)
