"""Lets compiled loops run a policy that is written in plain Python."""

from typing import NamedTuple

import numpy as np

from ..checks import check_whole
from ..jit import Callback, struct
from .ledger import Ledger
from .policy import CompiledPolicy, Policy, PolicyKernel, View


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
