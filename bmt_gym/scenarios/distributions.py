"""Probability distributions as scenarios name them."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import scipy  # which loads `stats` only when it is used
from pydantic import PlainSerializer, PlainValidator

from ..jit import Floats
from ..settings import name_and_options, unknown

_FAR_TAIL = 1e-14  # about the smallest probability that can be taken from 1
_WRAPPED = ("vonmises", "vonmises_line", "wrapcauchy")
# Where these have no mean, SciPy's formula still gives a number.
_DIVERGES = {
    "gengamma": lambda shapes: shapes["a"] + 1 / shapes["c"] <= 0,
    "invweibull": lambda shapes: shapes["c"] <= 1,
    "tukeylambda": lambda shapes: shapes["lam"] <= -1,
}


class Distribution:
    """Something to draw from. `as_distribution` makes one from what a user writes.

    The common ones have classes of their own, because importing SciPy's takes a second.
    """

    scipy: Any  # the same distribution as a SciPy object

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        drawn = np.asarray(_draw(self.scipy, rng, size), dtype=np.float64)
        if np.isnan(drawn).any():
            raise ValueError(f"the distribution {self.describe()} drew NaN")
        return drawn

    def mean(self) -> float:
        """NaN or infinite if there is none."""
        frozen = self.scipy
        diverges = hasattr(frozen, "dist") and _DIVERGES.get(frozen.dist.name)
        return math.nan if diverges and diverges(_parameters(frozen)) else float(frozen.mean())

    def has_moment(self, order: float) -> bool:
        """Whether E|X|^order is finite, for an order up to 2. SciPy tells only of 1 and 2."""
        if np.isfinite(self.support()).all():
            return True
        variance = self.scipy.var if hasattr(self.scipy, "var") else self.scipy.variance
        return math.isfinite(self.mean() if order < 2 else variance())

    def outruns_normal(self, sigma: float) -> bool:
        """Whether its far tails are heavier than any that are sub-Gaussian with this `sigma`."""
        reach = np.abs(self.quantile(np.array([_FAR_TAIL, 1 - _FAR_TAIL])) - self.mean()).max()
        return reach > sigma * math.sqrt(-2 * math.log(_FAR_TAIL))

    def quantile(self, share: Floats) -> Floats:
        return (self.scipy.ppf if hasattr(self.scipy, "ppf") else self.scipy.icdf)(share)

    def cut(self, share: Floats) -> tuple[Floats, Floats]:
        """The quantiles, and the part of any mass on each that belongs to the lowest `share`."""
        cuts = self.quantile(share)
        near = np.where(np.isfinite(cuts), 1e-12 * (1 + np.abs(cuts)), 0.0)
        below, up_to = self.scipy.cdf(np.array([cuts - near, cuts + near]))
        return cuts, np.divide(share - below, up_to - below, out=0 * below, where=up_to > below)

    def has_mass_at(self, value: float) -> bool:
        frozen = self.scipy if isinstance(self, Named | Given) else None
        return hasattr(getattr(frozen, "dist", frozen), "pmf") and bool(self.scipy.pmf(value) > 0)

    def support(self) -> tuple[float, float]:
        low, high = self.scipy.support()
        return float(low), float(high)

    def describe(self) -> Any:
        """The distribution as it would be written in a scenario file."""
        frozen = self.scipy
        return (
            {"name": frozen.dist.name, **_parameters(frozen)}
            if hasattr(frozen, "dist")
            else repr(frozen)
        )


@dataclass(frozen=True)
class Point(Distribution):
    value: float

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        return np.full(size, self.value)

    def mean(self) -> float:
        return self.value

    def support(self) -> tuple[float, float]:
        return self.value, self.value

    @property
    def scipy(self) -> Any:
        return scipy.stats.randint(0, 1, loc=self.value)

    def describe(self) -> float:
        return self.value


@dataclass(frozen=True)
class Range(Distribution):
    """Uniform from `low` to `high`."""

    low: float
    high: float

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        return rng.uniform(self.low, self.high, size)

    def support(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def scipy(self) -> Any:
        return scipy.stats.uniform(self.low, self.high - self.low)

    def describe(self) -> dict[str, float]:
        return {"low": self.low, "high": self.high}


@dataclass(frozen=True)
class Student(Distribution):
    """Student's t, which is normal when `df` is infinite."""

    df: float = math.inf
    loc: float = 0.0
    scale: float = 1.0

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        draws = rng.standard_normal(size) if self.df == math.inf else rng.standard_t(self.df, size)
        return draws if (self.loc, self.scale) == (0, 1) else self.loc + self.scale * draws

    def mean(self) -> float:
        return self.loc if self.df > 1 else math.nan

    def has_moment(self, order: float) -> bool:
        return order < self.df

    def outruns_normal(self, sigma: float) -> bool:
        return self.df < math.inf or self.scale > sigma

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def scipy(self) -> Any:
        return scipy.stats.t(self.df, self.loc, self.scale)

    def describe(self) -> dict[str, Any]:
        family = {"name": "normal"} if self.df == math.inf else {"name": "t", "df": self.df}
        return {**family, "loc": self.loc, "scale": self.scale}


@dataclass(frozen=True)
class PaperOutliers(Distribution):
    """Zhou and Liu's Lévy-stable outliers. They give no stability or scale; these are ours."""

    STABILITY = 0.75
    SKEWNESS = 0.5
    LOCATION = 1000.0

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """By the formula of Chambers, Mallows and Stuck (1976), a few times as fast as SciPy."""
        alpha = self.STABILITY
        tilt = math.atan(self.SKEWNESS * math.tan(math.pi * alpha / 2))
        angle = rng.uniform(-math.pi / 2, math.pi / 2, size)
        turned = alpha * angle + tilt
        cosine = np.cos(angle)
        ratio = np.cos(angle - turned) / (cosine * rng.standard_exponential(size))
        radius = ratio ** (1 / alpha - 1) / (cosine * math.cos(tilt) ** (1 / alpha))
        return self.LOCATION + np.sin(turned) * radius

    @property
    def scipy(self) -> Any:
        return scipy.stats.levy_stable(self.STABILITY, self.SKEWNESS, loc=self.LOCATION)

    def describe(self) -> str:
        return "paper"


@dataclass(frozen=True)
class Named(Distribution):
    """Any distribution in `scipy.stats`, by its name and parameters."""

    name: str
    parameters: tuple[tuple[str, float], ...]

    @cached_property
    def scipy(self) -> Any:
        stats = scipy.stats
        kinds = (stats.rv_continuous, stats.rv_discrete)
        families = {name: item for name, item in vars(stats).items() if isinstance(item, kinds)}
        if self.name not in families:
            raise unknown("distribution", self.name, ["normal", "paper", *families])
        try:
            return families[self.name](**dict(self.parameters))
        except TypeError:
            shapes = families[self.name].shapes or "no shape"
            rest = " and loc" if hasattr(families[self.name], "pmf") else ", loc and scale"
            raise ValueError(
                f"{self.name} takes {shapes}{rest}, not {dict(self.parameters)}"
            ) from None


@dataclass(frozen=True)
class Given(Distribution):
    """A SciPy object passed from Python: frozen, or a random variable such as `stats.Normal()`."""

    scipy: Any


def _parameters(frozen: Any) -> dict[str, Any]:
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    return dict(zip(names, frozen.args, strict=False)) | frozen.kwds


def _draw(frozen: Any, rng: np.random.Generator, size: int) -> Any:
    """Draws that agree with the distribution's own mean, support and quantiles.

    After shifting them, SciPy cuts discrete draws to integers and wraps circular ones into a fixed
    turn. So those are drawn unshifted, and moved here.
    """
    if not hasattr(frozen, "rvs"):
        return frozen.sample(size, rng=rng)
    family = getattr(frozen, "dist", None)
    if family is None or not (hasattr(family, "pmf") or family.name in _WRAPPED):
        return frozen.rvs(size=size, random_state=rng)
    shapes = _parameters(frozen)
    loc, scale = shapes.pop("loc", 0), shapes.pop("scale", 1)
    return loc + scale * family.rvs(**shapes, size=size, random_state=rng)


def as_distribution(source: Any) -> Distribution:
    """A number, `{low, high}`, a name, `{name, **parameters}` or a SciPy distribution."""
    parsed = _parse(source)
    low, high = parsed.support() if not isinstance(parsed, PaperOutliers) else (0, 0)
    if not low <= high:
        raise ValueError(f"{parsed.describe()} is NaN or has invalid parameters")
    return parsed


def _parse(source: Any) -> Distribution:
    if isinstance(source, Distribution):
        return source
    if isinstance(source, numbers.Real):
        return Point(float(source))
    if hasattr(source, "support"):
        return Given(source)
    if isinstance(source, Mapping) and set(source) == {"low", "high"}:
        ends = _numbers(source)
        if not math.isfinite(ends["high"] - ends["low"]):
            raise ValueError(f"a range needs finite ends, not {ends}")
        return Range(**ends)
    name, options = name_and_options(source)
    if not isinstance(name, str):
        raise ValueError(f"expected a number or a distribution, not {source!r}")
    name, parameters = "norm" if name == "normal" else name, _numbers(options)
    if name == "paper" and not parameters:
        return PaperOutliers()
    shapes = parameters.keys() - {"loc", "scale"}
    if (name, shapes) in (("norm", set()), ("t", {"df"})):
        parsed = Student(**parameters)
        if parsed.df > 0 and 0 < parsed.scale < math.inf and math.isfinite(parsed.loc):
            return parsed
    return Named(name, tuple(parameters.items()))


def _numbers(parameters: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in parameters.items():
        if not isinstance(value, numbers.Real):
            raise ValueError(f"{name} must be a number, not {value!r}")
    return dict(parameters)


def _one_or_each(source: Any) -> Distribution | tuple[float, ...]:
    if not isinstance(source, list | tuple | np.ndarray | range):
        return as_distribution(source)
    values = np.asarray(source, dtype=np.float64)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError("expected a list of finite numbers")
    return tuple(values.tolist())


def support(source: Distribution | tuple[float, ...]) -> tuple[float, float]:
    if isinstance(source, Distribution):
        return source.support()
    return min(source, default=math.inf), max(source, default=-math.inf)


AS_WRITTEN = PlainSerializer(
    lambda field: field.describe() if isinstance(field, Distribution) else field
)
DistributionField = Annotated[Distribution, PlainValidator(as_distribution), AS_WRITTEN]
DistributionOrList = Annotated[
    Distribution | tuple[float, ...], PlainValidator(_one_or_each), AS_WRITTEN
]
