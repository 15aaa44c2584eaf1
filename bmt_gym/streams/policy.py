"""What a policy sees of an experiment, and the base of compiled stream policies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..assumptions import NoiseAssumptions
from ..core.policy import CompiledPolicy, PolicyKernel
from ..jit import Floats, Ints
from ..jit.state import Stateful
from .experiment import Experiment


class StreamView(Stateful):
    """A live, read-only window on the current experiment. It holds nothing of the truth.

    Arrays have an entry for each arm, the control first. A plain-Python `Policy` gets this view,
    and is reset at the start of every experiment.

    Attributes:
        margin: The smallest improvement that matters.
        budget: The most pulls that an experiment is to take, or None.
    """

    def __init__(self, experiment: Experiment, assumptions: NoiseAssumptions, budget: int | None):
        self.ledger, self.assumptions, self.budget = experiment, assumptions, budget
        self.margin = experiment.margin

    @property
    def n_arms(self) -> int:
        return int(self.ledger.status["n_arms"][0])

    @property
    def pulls(self) -> int:
        return int(self.ledger.status["pulls"][0])

    @property
    def remaining(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.pulls, 0)

    @property
    def level(self) -> float:
        return float(self.ledger.status["level"][0])

    @property
    def p_value(self) -> float:
        return float(self.ledger.status["p_value"][0])

    @property
    def estimates(self) -> Floats:
        """Each arm's estimated mean; 0, before its first result."""
        return self._column("estimate")

    @property
    def lower(self) -> Floats:
        """Lower bounds at `level` / 2K, for K variants. They may be infinite."""
        return self._column("lower")

    @property
    def upper(self) -> Floats:
        """Upper bounds at `level` / 2. They may be infinite."""
        return self._column("upper")

    @property
    def counts(self) -> Ints:
        return self._column("pulls")

    @property
    def pending(self) -> NDArray[np.int32]:
        """Pulls that were asked for and are still outstanding."""
        return self._column("pending")

    def _column(self, name: str) -> Any:
        column = self.ledger.arms[name][: self.n_arms]
        column.flags.writeable = False
        return column


class StreamPolicy(CompiledPolicy):
    """A policy that gives only `kernel`: a `PolicyKernel` whose ledger is an `Experiment`."""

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
