"""The answer at a stop: each arm's evidence and estimate, and which arms are discoveries."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..jit import Bools, Floats, Ints

if TYPE_CHECKING:
    from pandas import DataFrame

LARGEST_E_VALUE = 1e300


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The arrays have an entry for each of `names`.

    Attributes:
        names: The arms: their names in a table, or an agent's numbers.
        counts: The number of measurements, or of differences from the control.
        estimates: Robust estimates of the means, or quantiles; NaN with no usable measurement.
    """

    fdr: float
    names: Any
    counts: Ints
    estimates: Floats
    log_e_values: Floats
    rejected: Bools

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.table!r}"

    @property
    def headline(self) -> str:
        return f"{self.rejected.sum():,} of {len(self.names):,} arms found, at level {self.fdr:g}"

    @property
    def ranking(self) -> Ints:
        """Positions in `names`, strongest evidence first."""
        return np.argsort(-self.log_e_values, kind="stable")

    @property
    def discoveries(self) -> list[Any]:
        """The rejected arms, in order. They replace those of any earlier report."""
        return [self.names[place] for place in np.flatnonzero(self.rejected)]

    @property
    def table(self) -> "DataFrame":
        """One row an arm, strongest evidence first. `e_value` stops at 10³⁰⁰; its log does not."""
        import pandas as pd  # on demand, since it is slow to load

        columns = {
            "arm": self.names if isinstance(self.names, range) else np.array(self.names, object),
            "count": self.counts,
            "estimate": self.estimates,
            "e_value": np.exp(np.minimum(self.log_e_values, np.log(LARGEST_E_VALUE))),
            "log_e_value": self.log_e_values,
            "discovery": self.rejected,
        }
        return pd.DataFrame(columns).take(self.ranking).reset_index(drop=True)
