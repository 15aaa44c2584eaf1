"""Online rules, which set each test's level from the verdicts before it.

Every guarantee here needs valid p-values: given all earlier tests, a null's p-value is at most x
with probability at most x. An always-valid p-value on fresh samples is one.
"""

import math
from typing import Any

import numpy as np

from ..checks import check_level
from ..settings import name_and_options, unknown

_LARGEST_SCALE = 0.07720838  # Javanmard and Montanari's constant; the γⱼ still sum to under 1


class OnlineRule:
    """Read `level`, run the next test at it, then `record` the verdict.

    Args:
        fdr: α, the level of the whole stream.

    Attributes:
        level: αⱼ, the level of the next test.
        tests, rejections: How many of each have been recorded.
    """

    def __init__(self, fdr: float) -> None:
        self.fdr = check_level(fdr)
        self.tests = self.rejections = self.last_rejection = 0
        self.level = self._next_level()

    def record(self, rejected: bool) -> None:
        """Note the verdict of the test that was run at `level`, and move on to the next."""
        if rejected not in (False, True):
            raise ValueError(f"a verdict is True or False, not {rejected!r}; see test(p_value)")
        self.tests += 1
        if rejected:
            self.rejections += 1
            self.last_rejection = self.tests
        self.level = self._next_level()

    def test(self, p_value: float) -> bool:
        """Reject if `p_value` is at most `level`, and record that."""
        if not 0 <= p_value <= 1:
            raise ValueError(f"a p-value lies from 0 to 1, unlike {p_value}")
        rejected = bool(p_value <= self.level)
        self.record(rejected)
        return rejected

    def _next_level(self) -> float:
        """Called once before each test."""
        raise NotImplementedError


class Uncorrected(OnlineRule):
    """Every test at α. Controls nothing over the stream."""

    def _next_level(self) -> float:
        return self.fdr


class Bonferroni(OnlineRule):
    """αⱼ = 6α / (π²j²). Controls the family-wise error rate, since the levels sum to α."""

    def _next_level(self) -> float:
        return 6 * self.fdr / (math.pi * (self.tests + 1)) ** 2


class _Discounted(OnlineRule):
    """A rule that spreads its level by γⱼ = `scale`·log(max(j, 2)) / (j·exp(√log j))."""

    def __init__(self, fdr: float, scale: float = 0.07) -> None:
        if not 0 < scale <= _LARGEST_SCALE:
            raise ValueError(f"scale must be above 0 and at most {_LARGEST_SCALE}, not {scale}")
        self.scale = scale
        self._table = np.zeros(0)
        super().__init__(fdr)

    def _gamma(self, ages: Any) -> Any:
        """γ at each of `ages`, which run from 1 to the number of the next test."""
        if self._table.size <= self.tests + 1:
            j = np.maximum(np.arange(2 * self.tests + 64), 1)
            self._table = self.scale * np.log(np.maximum(j, 2)) / (j * np.exp(np.sqrt(np.log(j))))
        return self._table[ages]


class Lond(_Discounted):
    """αⱼ = α·γⱼ·(1 + rejections so far). Controls the FDR, whenever the stream stops.

    Validity: if test j is rejected, the final number of rejections is at least 1 + those before it.
    A null j thus adds at most E[αⱼ / (1 + rejections before it)] = αγⱼ to the FDR.
    """

    def _next_level(self) -> float:
        return self.fdr * float(self._gamma(self.tests + 1)) * (1 + self.rejections)


class Lord2015(_Discounted):
    """αⱼ = α·γ(j − τ), τ being the last rejection. Controls the mFDR."""

    def _next_level(self) -> float:
        return self.fdr * float(self._gamma(self.tests + 1 - self.last_rejection))


class _Investing(_Discounted):
    """A rule that starts with the wealth w₀, by default α/2, and earns more by rejecting."""

    def __init__(self, fdr: float, wealth: float | None = None, scale: float = 0.07) -> None:
        self.initial_wealth = check_level(fdr) / 2 if wealth is None else wealth
        if not 0 < self.initial_wealth < fdr:
            raise ValueError(f"wealth must lie strictly between 0 and fdr ({fdr}), not {wealth}")
        super().__init__(fdr, scale)


class Lord3(_Investing):
    """αⱼ = γ(j − τ)·W(τ), as in the MAB-FDR paper's figures. Controls the mFDR.

    The wealth is W(0) = w₀ and W(j) = W(j − 1) − αⱼ + Rⱼ(α − w₀), and τ is the last rejection.
    """

    def _next_level(self) -> float:
        if self.tests == 0:
            self._wealth = self._stake = self.initial_wealth
        else:
            self._wealth -= self.level
            if self.last_rejection == self.tests:
                self._wealth = self._stake = self._wealth + self.fdr - self.initial_wealth
        return self._stake * float(self._gamma(self.tests + 1 - self.last_rejection))


class LordPlusPlus(_Investing):
    """αⱼ = w₀γⱼ + (α − w₀)γ(j − τ₁) + α·Σₖ₌₂ γ(j − τₖ), over the rejections τₖ. Controls the mFDR.

    Each level takes time in proportion to the number of rejections so far.
    """

    def _next_level(self) -> float:
        if self.tests == 0:
            self._times, self._earnings = np.zeros(1, np.int64), np.array([self.initial_wealth])
        elif self.last_rejection == self.tests:
            earned = self.fdr - self.initial_wealth * (self.rejections == 1)
            self._times = np.append(self._times, self.tests)
            self._earnings = np.append(self._earnings, earned)
        return float(self._earnings @ self._gamma(self.tests + 1 - self._times))


ONLINE_RULES: dict[str, type[OnlineRule]] = {
    "lond": Lond,
    "lord-2015": Lord2015,
    "lord-3": Lord3,
    "lord++": LordPlusPlus,
    "bonferroni": Bonferroni,
    "uncorrected": Uncorrected,
}


def online_rule(source: Any = "lond", fdr: float = 0.1, **options: float) -> OnlineRule:
    """A fresh rule, from its name in `ONLINE_RULES` or from `{"name": ..., **options}`."""
    name, written = name_and_options(source)
    if not isinstance(name, str) or name not in ONLINE_RULES:
        raise unknown("online rule", name, ONLINE_RULES)
    try:
        return ONLINE_RULES[name](fdr, **written | options)
    except TypeError as error:
        raise ValueError(f"cannot make the rule {name}: {error}") from error
