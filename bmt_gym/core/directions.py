"""Runs a policy that looks above the threshold in a test that looks below it, or on both sides.

Each side gets a copy of the policy and a view of its own, which is that of a plain test for
"above": of the values for one side, and of the negated values for the other. Both hear every
result, and an arm that is found is closed to both. Nothing here reaches the evidence.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..evidence.base import optional
from ..evidence.directions import ABOVE, BELOW, BySide
from ..jit import Bools, Ints, bind, struct
from .control import ControlShare
from .ledger import Ledger
from .policy import CompiledPolicy, PolicyKernel, View, announce

_SHARED = "tally", "order", "step_up", "costs", "log_entry"  # a side only reads these


class Directed(CompiledPolicy):
    """`policy`, on each side that is tested.

    Args:
        by_side: Where the evidence keeps each side's e-values.
        control: The arm that is pulled without the policy's hearing of it, if any.
    """

    def __init__(self, policy: CompiledPolicy, by_side: BySide, control: int | None) -> None:
        self.policies, self.by_side = [policy], by_side
        self.control = -1 if control is None else control

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        hypotheses, facings = view.assumptions.hypotheses(self.control >= 0), []
        shared = {name: getattr(view.ledger, name) for name in _SHARED}
        self.policies[1:] = [_copied(self.policies[0]) for _ in hypotheses[1:]]
        for policy, (sign, margin, share) in zip(self.policies, hypotheses, strict=True):
            shown = view.assumptions.facing(sign).at(margin)
            ledger = Ledger.allocate(1, view.n_arms, shown, view.fdr).row(0)._replace(**shared)
            terms = share * view.fdr, view.budget, view.rule, view._side, sign < 0, view.items
            kernel, closed = policy.build(View(ledger, shown, *terms), rng), np.zeros(1, np.int64)
            facings.append(_Facing(ledger, kernel, self.by_side, sign, self.control, closed))
        if len(facings) == 1:
            return facings[0]
        above, below = facings
        if hasattr(kernel, "join"):
            above.policy.join(below.policy)
        return _Both(above, below, np.zeros(1, np.int64), hasattr(kernel, "bid"))

    def reserve(self, kernel: Any, samples: int) -> PolicyKernel:
        old = _facings(kernel)
        new = [
            facing._replace(policy=policy.reserve(facing.policy, samples))
            for policy, facing in zip(self.policies, old, strict=True)
        ]
        if all(one.policy is other.policy for one, other in zip(old, new, strict=True)):
            return kernel
        return new[0] if len(new) == 1 else kernel._replace(above=new[0], below=new[1])


def _copied(policy: CompiledPolicy) -> CompiledPolicy:
    try:
        return copy.deepcopy(policy)
    except TypeError as error:
        raise ValueError(
            f"with both directions, each side runs a copy of the policy, and this one cannot be "
            f"copied ({error}): make that part in its reset method"
        ) from error


def ledgers_of(loop: Any) -> list[Ledger]:
    """A loop's own, and any that its policy keeps for a side. Python must change all or none."""
    return [ledger for ledger, _ in _policies(loop.policy, loop.ledger)]


def withdraw(policy: Any, ledger: Any, arms: Ints, counts: Ints) -> None:
    """Take back up to so many asks for each of these arms, and let the policy score them again."""
    for own, kernel in _policies(policy, ledger):
        withdrawn = np.minimum(counts, own.arms["pending"][arms])
        own.arms["pending"][arms] -= withdrawn
        _score_again(kernel, own, arms[withdrawn > 0])


def exchange(loop: Any, chosen: int, arm: int) -> None:
    """Make the policy's ask for one arm an ask for another."""
    for ledger, kernel in _policies(loop.policy, loop.ledger):
        pending = ledger.arms["pending"]
        pending[chosen] -= pending[chosen] > 0
        pending[arm] += 1
        _score_again(kernel, ledger, np.array([chosen, arm]))


@contextlib.contextmanager
def only(loop: Any, available: Bools) -> Iterator[None]:
    """Policies pass over rejected arms, so for a while the others are shown as rejected."""
    hidden, is_shared = (
        ~(available | loop.ledger.arms["rejected"]),
        isinstance(loop.policy, ControlShare),
    )
    for ledger in ledgers_of(loop):
        ledger.arms["rejected"][hidden] = True
    if is_shared:
        loop.policy.allocation["is_absent"] = not available[loop.policy.control]
    try:
        yield
    finally:
        if is_shared:
            loop.policy.allocation["is_absent"] = False
        for ledger, kernel in _policies(loop.policy, loop.ledger):
            ledger.arms["rejected"][hidden] = False
            _score_again(kernel, ledger, np.flatnonzero(hidden))


def _policies(policy: Any, ledger: Ledger) -> list[tuple[Ledger, Any]]:
    """Each ledger, with the kernel that reads it."""
    policy = policy.policy if isinstance(policy, ControlShare) else policy
    return [(ledger, policy), *((facing.ledger, facing.policy) for facing in _facings(policy))]


def _score_again(policy: Any, ledger: Ledger, arms: Ints) -> None:
    if hasattr(policy, "rescore"):
        bind(_rescore, policy, ledger)(arms)


def _rescore(policy: Any, ledger: Ledger, arms: Ints) -> None:
    for arm in arms:
        policy.rescore(ledger, arm)


def _facings(kernel: Any) -> tuple["_Facing", ...]:
    if isinstance(kernel, ControlShare):
        return _facings(kernel.policy)
    if isinstance(kernel, _Both):
        return kernel.above, kernel.below
    return (kernel,) if isinstance(kernel, _Facing) else ()


@struct
class _Facing(NamedTuple):
    """A policy with one side's `ledger`, which it keeps in step with the `real` one."""

    ledger: Ledger
    policy: Any
    by_side: BySide
    sign: int
    control: int  # or −1
    closed: Ints  # how many of the rejections it has marked

    def start(self, real: Ledger) -> None:
        for arm, entry in enumerate(self.ledger.arms):
            entry.location, entry.support = 0.0, 0
            self.follow(real, arm)
            entry.log_e = real.arms[arm].log_e
        self.closed[0] = 0
        self.policy.start(self.ledger)

    def expect(self, real: Ledger, size: int, cap: int) -> None:
        self.catch_up(real)
        announce(self.policy, self.ledger, size, cap)

    def choose(self, real: Ledger) -> int:
        self.catch_up(real)
        arm = self.policy.choose(self.ledger)
        if not 0 <= arm < real.arms.size:
            raise ValueError("the policy chose an arm that is out of range")
        self.ledger.arms[arm].pending += 1
        return arm

    def bid(self, real: Ledger) -> float:
        self.catch_up(real)
        return _bid(self.policy, self.ledger)

    def concede(self, arm: int) -> None:
        """Hear that the other side has asked for `arm`."""
        self.ledger.arms[arm].pending += 1
        concede(self.policy, self.ledger, arm)

    def observe(self, real: Ledger, arm: int, value: float) -> None:
        self.record(real, arm, value)
        self.pass_on(arm, value)

    def record(self, real: Ledger, arm: int, value: float) -> None:
        self.follow(real, arm)
        self.ledger.estimate(arm, self.sign * value)
        lag = self.by_side.lag(arm, ABOVE if self.sign > 0 else BELOW)
        self.ledger.arms[arm].log_e = real.arms[arm].log_e - lag
        self.catch_up(real)

    def pass_on(self, arm: int, value: float) -> None:
        self.policy.observe(self.ledger, arm, self.sign * value)

    def follow(self, real: Ledger, arm: int) -> None:
        entry, source = self.ledger.arms[arm], real.arms[arm]
        entry.pulls, entry.pending, entry.rejected = source.pulls, source.pending, source.rejected

    def catch_up(self, real: Ledger) -> None:
        for arm in real.order[self.closed[0] : real.tally[0].n_rejected]:
            self.ledger.arms[arm].rejected = True
        self.closed[0] = real.tally[0].n_rejected
        if self.control >= 0:
            self.follow(real, self.control)


@struct
class _Both(NamedTuple):
    """The side whose policy bids more chooses. If they tie, or make no bids, they take turns."""

    above: _Facing
    below: _Facing
    turns: Ints
    bids: bool

    def start(self, real: Ledger) -> None:
        self.turns[0] = 0
        self.above.start(real)
        self.below.start(real)

    def expect(self, real: Ledger, size: int, cap: int) -> None:
        """A bidder may win the whole batch. The others know their part of it."""
        self.below.catch_up(real)  # the sides may plan together
        first = (size + 1 - self.turns[0] % 2) // 2
        if self.bids or first:
            self.above.expect(real, size if self.bids else first, cap)
        if self.bids or first < size:
            self.below.expect(real, size if self.bids else size - first, cap)

    def choose(self, real: Ledger) -> int:
        above, below = self.above.bid(real), self.below.bid(real)
        if above > below or (above == below and self.turns[0] % 2 == 0):
            arm = self.above.choose(real)
            self.below.concede(arm)
        else:
            arm = self.below.choose(real)
            self.above.concede(arm)
        self.turns[0] += 1
        return arm

    def observe(self, real: Ledger, arm: int, value: float) -> None:
        self.above.record(real, arm, value)  # both first, in case a policy raises an error
        self.below.record(real, arm, value)
        self.above.pass_on(arm, value)
        self.below.pass_on(arm, value)


@optional("bid", lambda policy, ledger: 0.0)
def _bid(policy: Any, ledger: Ledger) -> float:
    return policy.bid(ledger)


@optional("concede", lambda policy, ledger, arm: None)
def concede(policy: Any, ledger: Ledger, arm: int) -> None:
    policy.concede(ledger, arm)
