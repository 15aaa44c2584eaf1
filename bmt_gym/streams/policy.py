"""What a policy sees of an experiment, and the base of compiled stream policies."""

from typing import Any

import numpy as np

from ..assumptions import NoiseAssumptions
from ..core.policy import CompiledPolicy, PolicyKernel
from ..jit.state import Stateful
from .race import AnyExperiment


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
