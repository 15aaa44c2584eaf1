"""A user's own bandit: a plain class that draws an instance, gives its means and samples an arm."""

import math
import re
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ..checks import MAX_ARMS
from ..core.covariates import Covariates
from ..jit import Floats
from ..settings import import_object, name_and_options

_FORM = "a class with __init__(rng, **options), means and sample(arm, rng)"


def names_a_class(source: Any) -> bool:
    """Whether `source` is a class or `package.module:Name`, and so no preset or file."""
    if isinstance(source, str):
        return bool(re.fullmatch(r"[\w.]+:[\w.]+", source)) and not source.endswith(".toml")
    return isinstance(source, type)


def as_bandit(source: Any) -> dict[str, Any] | None:
    """A class, `package.module:Name` or `{"name": ..., **options}`, as the last of these."""
    name, options = name_and_options(source)
    if source is not None and not names_a_class(name):
        raise ValueError(f"expected {_FORM}, or its package.module:Name, not {name!r}")
    return None if source is None else {"name": name, **options}


class OwnBandit:
    """One instance of the user's class, with every answer checked.

    Args:
        source: What `as_bandit` returns.
        n_arms: How many means it must have, if that is known.
        quantile: If one is tested, the class's `quantiles(q)` take the place of its `means`.
    """

    def __init__(
        self,
        source: Mapping[str, Any],
        rng: np.random.Generator,
        n_arms: int = 0,
        quantile: float | None = None,
    ):
        maker, options = name_and_options(source)
        maker = import_object(maker) if isinstance(maker, str) else maker
        self.name = getattr(maker, "__name__", str(source["name"]))
        try:
            self.instance = maker(rng, **options)
            means = getattr(self.instance, "means" if quantile is None else "quantiles", None)
            if callable(means):
                means = means() if quantile is None else means(quantile)
        except Exception as error:
            self._blame(f"({', '.join(['rng', *options])})", error)
        if means is None and quantile is not None:
            raise ValueError(
                f"{self.name} needs a method quantiles(q) that gives each arm's q-quantile, since "
                "its means do not say which arms are null when a quantile is tested"
            )
        if means is None or not callable(getattr(self.instance, "sample", None)):
            missing = "means" if means is None else "sample method"
            raise ValueError(f"{self.name} has no {missing}; a bandit is {_FORM}")
        self.means = self._checked(means, n_arms)

    def side(self, widths: tuple[int, int] | None = None) -> Covariates:
        """From the optional `features` and `groups`, which must have these `widths`, if given."""
        try:
            parts = [getattr(self.instance, name, None) for name in Covariates._fields]
            parts = [part() if callable(part) else part for part in parts]
        except Exception as error:
            self._blame("'s features or groups", error)
        try:
            side = Covariates.of(self.means.size, *parts)
        except ValueError as error:
            raise ValueError(f"{self.name}'s {error}") from None
        if widths not in (None, side.widths):
            raise ValueError(
                f"{self.name} must have the same numbers of features and groupings in every "
                f"instance, and had {widths} and then {side.widths}"
            )
        return side

    def sample(self, arm: int, rng: np.random.Generator) -> float:
        try:
            value = self.instance.sample(arm, rng)
        except Exception as error:
            self._blame(f".sample({arm}, rng)", error)
        try:
            if math.isfinite(value):
                return float(value)
        except (TypeError, OverflowError):
            pass
        raise ValueError(
            f"{self.name}.sample({arm}, rng) must return one finite number, not {value!r:.80}"
        )

    def is_telling(
        self, arm: int, value: float, rate: float, high: bool, rng: np.random.Generator
    ) -> bool:
        """Whether a peeking attack replaces `value`: if it is the lowest, or highest, of n draws.

        A sampler has no quantiles to look up, and estimates of them would sometimes corrupt more
        than `rate`. With ties broken at random, one of n = ⌊1 / rate⌋ fresh draws is the lowest
        with probability exactly 1 / n, and a coin thins that to `rate`. A draw that beats `value`
        ends the search, so it takes about log n of them.
        """
        draws = int(min(1 / rate, 2**62)) if rate else 0
        if rng.random() >= rate * draws:
            return False
        tie_break = rng.random()
        for _ in range(draws - 1):
            rival = self.sample(arm, rng)
            beats = rng.random() < tie_break if rival == value else (rival > value) == high
            if beats:
                return False
        return True

    def _checked(self, means: Any, n_arms: int) -> Floats:
        try:
            array = np.ma.filled(np.ma.asarray(means).astype(float, casting="same_kind"), np.nan)
        except (TypeError, ValueError):
            raise ValueError(f"{self.name}'s means must be numbers, not {means!r:.80}") from None
        if array.ndim != 1 or not 0 < array.size <= MAX_ARMS:
            raise ValueError(f"{self.name} needs one mean for each arm, not shape {array.shape}")
        if n_arms not in (0, array.size):
            raise ValueError(
                f"{self.name} drew {array.size:,} means, and n_arms is {n_arms:,}: the class "
                "decides the number of arms, which must be the same in every instance"
            )
        for arm in np.flatnonzero(~np.isfinite(array))[:1]:
            raise ValueError(f"{self.name}'s means must be finite, and arm {arm} has {array[arm]}")
        return array

    def _blame(self, call: str, error: Exception) -> NoReturn:
        """The command line shows no traceback, so the message says where the error arose."""
        inside = traceback.extract_tb(error.__traceback__)[1:]
        where = f", at {inside[0].filename}:{inside[0].lineno}" if inside else ""
        hint = f"; a bandit is {_FORM}" if isinstance(error, TypeError) and not inside else ""
        raise ValueError(
            f"{self.name}{call} raised {type(error).__name__}: {error}{where}{hint}"
        ) from error


def try_out(source: Mapping[str, Any], n_arms: int, quantile: float | None, samples: bool) -> int:
    """Draw one instance twice, so that a faulty class fails at once. Returns its number of arms."""
    seen = []
    for rng in np.random.default_rng(0), np.random.default_rng(0):
        bandit = OwnBandit(source, rng, n_arms, quantile)
        ends = [0, bandit.means.size - 1] * 4 if samples else []
        values = [bandit.sample(arm, rng) for arm in ends]
        seen.append(np.concatenate([bandit.means, values, *map(np.ravel, bandit.side())]))
    if not np.array_equal(seen[0], seen[1]):
        raise ValueError(
            f"{bandit.name} did not repeat itself from the same seed: take all randomness from the "
            "rng that it is given, and share no state between instances"
        )
    return bandit.means.size
