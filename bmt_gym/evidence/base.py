"""The one interface between a ledger and any kind of evidence."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from numba.extending import overload

from ..assumptions import Assumptions
from ..jit import Floats, Ints
from ..jit.internals import INLINED
from ..settings import Settings


class EvidenceKernel(Protocol):
    """Evidence as a `struct`, with one slot of state for each arm of each trial.

    An e-process that reads nothing but its own arm's samples needs only `update`. To take units it
    has `update_unit`, which gets all of an arm's values in one unit. Evidence that depends on more
    also has some of the methods that `reset`, `open_unit`, `show`, `locate` and `renew` call.

    If the slots are the rows of a float array named `state`, vector environments prefetch them.
    """

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        """The log e-value after `value`, given that it was `log_e` after `seen` samples.

        A slot starts afresh whenever `seen` is 0. `value` may be infinite, but is never NaN.
        """


def optional(name: str, otherwise: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorates a function that calls the method `name` of the struct that is its first argument.

    For a struct with no such method, `otherwise` is called. Compiled code makes that choice once,
    from the struct's type, so a method that is left out costs nothing.
    """

    def decorate(call: Callable[..., Any]) -> Callable[..., Any]:
        def either(owner: Any, *arguments: Any) -> Any:
            return (call if hasattr(owner, name) else otherwise)(owner, *arguments)

        @overload(either, jit_options=INLINED, strict=False)
        def choose(owner: Any, *_: Any) -> Any:
            return call if hasattr(owner.instance_class, name) else otherwise

        return either

    return decorate


@optional("reset", lambda evidence, ledger: None)
def reset(evidence: Any, ledger: Any) -> None:
    """A trial begins, in this ledger."""
    evidence.reset(ledger)


@optional("open_unit", lambda evidence, arms, controls: None)
def open_unit(evidence: Any, arms: Ints, controls: Floats) -> None:
    """A unit begins, with a row for each of `arms`. If it is a block, it has these controls."""
    evidence.open_unit(arms, controls)


@optional("show", lambda evidence, value: value)
def show(evidence: Any, value: float) -> float:
    """What a policy is shown of a value, such as its difference from the controls."""
    return evidence.show(value)


@optional("locate", lambda evidence, ledger, arm, shown: ledger.estimate(arm, shown))
def locate(evidence: Any, ledger: Any, arm: int, shown: float) -> None:
    """Update an arm's estimate, after a sample."""
    evidence.locate(ledger, arm, shown)


@optional("renew", lambda evidence, ledger, is_stop: None)
def renew(evidence: Any, ledger: Any, is_stop: bool) -> None:
    """Bring up to date each e-value that the coming look could reject; at a stop, every one."""
    evidence.renew(ledger, is_stop)


class Evidence(Settings):
    """A kind of compiled evidence, with its options."""

    is_e_process: ClassVar[bool] = True

    def objection(self, assumptions: Assumptions) -> str | None:
        """Why these assumptions do not make it valid, if so. Only simulations may then run it."""
        return None

    def why_only_simulated(self) -> str | None:
        """What an agent would lack to run it validly, if anything."""
        return None

    def depends_on_order(self) -> bool:
        """Whether samples sorted by value could forge evidence. Batches are then shuffled."""
        return False

    def takes_units(self) -> bool:
        """Whether its kernel has `update_unit`: as `update`, for values that may share an error."""
        return False

    def sees_all_arms(self) -> bool:
        """Whether one arm's bets may depend on the samples of the others."""
        return False

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> EvidenceKernel:
        raise NotImplementedError
