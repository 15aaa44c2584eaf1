"""Noise that is heavy-tailed or skewed says more about an effect than its mean does."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Floats, Ints, bind

from ..tuning import Rounds

_PLACES = np.linspace(-8, 8, 257)  # in standard deviations


class Density(NamedTuple):
    """The noise's log density at each of `_PLACES`."""

    logs: Floats
    noise: float

    @classmethod
    def of(cls, residuals: Floats, arms: Ints) -> "Density | None":
        """None if a normal one serves as well, or if the tails come from arms of unequal noise."""
        if residuals.size < Rounds.fewest_residuals or (noise := float(residuals.std())) == 0:
            return None
        step, scaled = _PLACES[1] - _PLACES[0], residuals / noise
        bins = np.rint((scaled.clip(_PLACES[0], _PLACES[-1]) - _PLACES[0]) / step).astype(np.int64)
        counts = np.bincount(bins, minlength=_PLACES.size) / bins.size
        low, high = np.interp([0.25, 0.75], np.cumsum(counts), _PLACES)
        width = max(Rounds.bandwidth * (high - low) * bins.size**-0.2, 0.1)
        # The kernel has long tails, so that the density's are smooth where samples are few.
        kernel = (1 + (np.arange(-256, 257) * step / width) ** 2 / 5) ** -3
        density = np.convolve(kernel, counts, mode="valid")
        logs = np.log(density + 1e-4 * density.max() / (1 + _PLACES**2))
        information = -counts @ np.gradient(np.gradient(logs, step), step)
        is_unequal = _between_arms(np.abs(scaled).clip(max=2), arms) > Rounds.most_correlation
        if is_unequal or information < Rounds.least_information:
            return None
        return cls(Rounds.density_temper * logs, noise)

    def add_to(self, logs: Floats, z: Floats, arms: Ints, effects: Floats) -> None:
        """Add the log likelihood of each value to its arm's row, at each effect."""
        step = self.noise * (_PLACES[1] - _PLACES[0])
        bind(_add, logs)(self.logs, z / step + _PLACES.size // 2, arms, effects / step)


def _add(logs: Floats, table: Floats, places: Floats, arms: Ints, shifts: Floats) -> None:
    for sample, arm in enumerate(arms):
        for effect in range(shifts.size):
            place = min(max(places[sample] - shifts[effect], 0.0), table.size - 1.001)
            below = int(place)
            logs[arm, effect] += table[below] + (place - below) * (table[below + 1] - table[below])


def _between_arms(values: Floats, arms: Ints) -> float:
    """The correlation between two values of one arm, with the arms weighted by their counts."""
    values = values - values.mean()
    counts, totals, squares = (np.bincount(arms, w) for w in (None, values, values**2))
    products = ((totals**2 - squares) / (counts - 1).clip(1)).sum()
    return float(products / max(squares[counts > 1].sum(), 1e-9))
