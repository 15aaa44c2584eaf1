"""The agent for screens, which is told a block at a time."""

from typing import Any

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
from bmt_gym.core.copies import Copies
from bmt_gym.core.report import NONE_BY_RANKS, Report, directions_of, without_intervals
from bmt_gym.evidence.prospects import FEW_CONTROLS, HOPELESS, HOPELESS_IF_WEAK, by_promise
from bmt_gym.evidence.ranks import RankEvidence
from bmt_gym.fdr.rules import E_BH, make_rule
from bmt_gym.fdr.verdict import Judge, Sides, leading
from bmt_gym.jit import Floats, Ints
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
        self._sides = {sign: RankEvidence(self.n_arms) for sign in SIGNS[direction]}
        self._found = np.zeros(self.n_arms, np.bool_)
        self._leads = np.zeros(self.n_arms)  # summed over each arm's values
        self._weak_majority = 0  # the weak blocks, less the others
        self._copies = Copies(_FEWEST_RARE_VALUES)

    @property
    def discoveries(self) -> list[int]:
        """The arms that e-BH rejects, sorted. Their evidence is frozen, so the list only grows."""
        return np.flatnonzero(self._found).tolist()

    @property
    def log_e_values(self) -> Floats:
        """Each arm's evidence. With both directions, it is half that of its stronger side."""
        return leading(self._logs())[2]

    def ask(self, n: int) -> Ints:
        """Up to `n` different arms for the next block, the most promising first.

        Settled and hopeless arms are left out, so in the end there are none.
        """
        least = HOPELESS_IF_WEAK if self._weak_majority > 0 else HOPELESS
        return by_promise(leading(self._logs())[0], self._found, least)[: check_whole("n", n, 0)]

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
        self._copies.note(self._copies.check(members, block, *parts), block)
        is_open = np.append(~self._found, True)[members]
        members, block = members[is_open], block[is_open]
        for sign, evidence in self._sides.items():
            evidence.add(np.zeros_like(members), members, sign * block)
        arms, values = members[: -controls.size], block[: -controls.size]
        leads = np.clip(values, -1e290, 1e290) - np.median(np.clip(controls, -1e290, 1e290))
        np.add.at(self._leads, arms, leads)
        self._weak_majority += 1 if np.unique(controls).size < FEW_CONTROLS else -1
        self._found |= Judge(E_BH, self.fdr, None).verdict(self._logs()).rejected

    @exclusive
    def report(self, rule: Any = "closed-e-bh") -> Report:
        """The answer if one stops now. It may hold more than `discoveries`; never pool several.

        An estimate is the mean of an arm's values, each less the median of its block's controls.
        """
        _, signs, log_e, rejected, _ = Judge(make_rule(rule), self.fdr, None).verdict(self._logs())
        counts = next(iter(self._sides.values())).counts.copy()
        estimates = self._leads / np.where(counts > 0, counts, np.nan)
        return Report(
            self.fdr,
            range(self.n_arms),
            counts,
            estimates,
            log_e,
            rejected,
            directions_of(signs, rejected),
            **without_intervals(self.n_arms, NONE_BY_RANKS),
            thresholds=(0.0,),
        )

    def _logs(self) -> Sides:
        return {sign: evidence.log_e for sign, evidence in self._sides.items()}
