"""The agent for screens, which is told a block at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bmt_gym.assumptions import SIGNS, Direction
from bmt_gym.checks import (
    MAX_ARMS,
    check_aligned,
    check_arms,
    check_level,
    check_values,
    check_whole,
)
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.loop import Loop
from bmt_gym.core.plausibility import Copies
from bmt_gym.core.report import NONE_BY_RANKS, Report, report_without_intervals
from bmt_gym.evidence.by_ranks import SCORES
from bmt_gym.evidence.directions import BySide, directed
from bmt_gym.evidence.prospects import FEW_CONTROLS, HOPELESS, HOPELESS_IF_WEAK, by_evidence
from bmt_gym.evidence.ranks import Ranks
from bmt_gym.fdr.rules import make_rule
from bmt_gym.jit import Floats, Ints, bind, struct
from bmt_gym.jit.state import Exclusive, exclusive
from bmt_gym.settings import unknown

_FEWEST_RARE_VALUES = 6  # fewer could come again by chance, in the first blocks of coarse data


class RankAgent(Exclusive):
    """Finds the arms that rank beyond the controls measured beside them. See docs/screens.md.

    It needs no threshold, σ or ε. The false discovery rate is at most `fdr` whichever arms one
    measures and whenever one stops, provided that within a block a null arm's values are
    exchangeable with the controls', or less far in the `direction`. With "both", a discovery on
    the wrong side counts as false, and a report gives each one's side.
    """

    def __init__(self, n_arms: int, fdr: float = 0.05, direction: Direction = "above") -> None:
        if direction not in SIGNS:
            raise unknown("direction", direction, SIGNS)
        self.n_arms, self.fdr = check_whole("n_arms", n_arms, 1, MAX_ARMS), check_level(fdr)
        self._assumptions = SCORES.replace(direction=direction)
        self._ledger = Ledger.allocate(1, self.n_arms, self._assumptions, self.fdr).row(0)
        self._by_side = BySide.of(self._ledger)
        self._sides = tuple(Ranks.allocate(self.n_arms, 0) for _ in SIGNS[direction])
        # Each arm's finite differences from the controls: their sum, and their number.
        self._differences, self._n_finite = np.zeros((2, self.n_arms))
        self._weak_majority = 0  # the weak blocks, less the others
        self._copies = Copies(_FEWEST_RARE_VALUES)

    @property
    def discoveries(self) -> list[int]:
        """The arms that e-BH rejects, sorted. Their evidence is frozen, so the list only grows."""
        return np.flatnonzero(self._ledger.arms["rejected"]).tolist()

    @property
    def log_e_values(self) -> Floats:
        """Each arm's evidence. With both directions, it is half that of its stronger side."""
        return self._ledger.arms["log_e"] - np.log(len(self._sides))

    def ask(self, n: int) -> Ints:
        """Up to `n` different arms for the next block, the most promising first.

        Settled and hopeless arms are left out, so in the end there are none, but for any arms
        that only ever tie with all the controls.
        """
        least = HOPELESS_IF_WEAK if self._weak_majority > 0 else HOPELESS
        arms = self._ledger.arms
        queue = by_evidence(arms["log_e"], arms["rejected"], least, arms["pulls"])
        return queue[: check_whole("n", n, 0)]

    @exclusive
    def tell(self, arms: ArrayLike, values: ArrayLike, controls: ArrayLike) -> None:
        """Report one whole block: any arms, which may repeat, their values, and the controls'.

        Choose the block's members before seeing any of its values, and never use a control's value
        in a second block. Give values that share an error beyond the block as one, their mean.

        Raises:
            ImplausibleAssumptionsError: If the values or the controls are copies of earlier ones.
        """
        check_aligned(arms, values)
        arms, values = check_arms(arms, self.n_arms), check_values("values", values)
        controls = check_values("controls", controls)
        if arms.size != values.size:
            raise ValueError(f"{arms.size} arms came with {values.size} values")
        if not controls.size:
            raise ValueError("a block needs at least one control: there is nothing to rank against")
        members = np.append(arms, np.full(controls.size, self.n_arms))
        block, parts = np.append(values, controls), (np.s_[: arms.size], np.s_[arms.size :])
        digests = self._copies.check(members, block, *parts)
        rows = np.flatnonzero(~self._ledger.arms["rejected"][arms])
        rows = rows[arms[rows].argsort(kind="stable")]
        # The limits differ, so that infinity less infinity is not 0.
        gaps = np.clip(values[rows], -1e290, 1e290) - np.median(np.clip(controls, -1e295, 1e295))
        self._sides = tuple(side.with_room(controls.size) for side in self._sides)
        evidence = directed(self._sides, self._assumptions, self._by_side)
        policy: Any = _NoPolicy(0)
        tell_block = bind(_tell_block, Loop(self._ledger, evidence, policy))
        tell_block(arms[rows], values[rows], controls.copy())
        self._copies.note(digests, block)
        np.add.at(self._differences, arms[rows], gaps * (is_finite := np.abs(gaps) < 1e280))
        np.add.at(self._n_finite, arms[rows], is_finite)
        self._weak_majority += 1 if np.unique(controls).size < FEW_CONTROLS else -1

    @exclusive
    def report(self, rule: Any = "closed-e-bh") -> Report:
        """The answer if one stops now. It may hold more than `discoveries`; never pool several.

        An estimate is the mean of an arm's finite values, each less its controls' median.
        """
        arms = self._ledger.arms.copy()
        counts, log_e = arms["pulls"], arms["log_e"]
        rejected = make_rule(rule).apply(log_e, self.fdr, sides=len(self._sides))
        estimates = self._differences / np.where(self._n_finite > 0, self._n_finite, np.nan)
        terms = counts, estimates, log_e, 1 - 2 * arms["below"], rejected, NONE_BY_RANKS
        return report_without_intervals(self.fdr, self._assumptions.hypotheses(), *terms)


@struct
class _NoPolicy(NamedTuple):
    """`RankAgent.ask` reads the ledger itself, so nothing needs to hear each result."""

    unused: int

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        pass


def _tell_block(loop: Loop, arms: Ints, values: Floats, controls: Floats) -> None:
    if loop.ledger.tally[0].pulls == 0:
        loop.ledger.restart(loop.evidence)
    loop.receive_unit(arms, values, controls, 0)
    loop.settle()
