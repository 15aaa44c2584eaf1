"""What every kind of scenario has: noise, corruption and a budget."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, field_validator, model_validator

from ..assumptions import Assumptions
from ..checks import MAX_BUDGET
from ..settings import Settings
from .attacks import Contamination
from .distributions import AS_WRITTEN, Distribution, Student, as_distribution
from .replay import Replay


def _as_noise(source: Any) -> Distribution | str:
    if source in ("bernoulli", {"name": "bernoulli"}):
        return "bernoulli"
    return as_distribution(source)


class World(Settings):
    """The fields from which a `Bandit` makes its samples. `Scenario` describes them."""

    noise: Annotated[Distribution | str, PlainValidator(_as_noise), AS_WRITTEN] = Student()
    replay: Replay | None = None
    contamination: Contamination | tuple[Contamination, ...] = Contamination()
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)]

    @field_validator("contamination", mode="before")
    @classmethod
    def _build_contamination(cls, source: Any) -> Any:
        if isinstance(source, list | tuple) and source:
            return tuple(map(cls._build_contamination, source))
        if isinstance(source, dict | Contamination | None):
            return source if isinstance(source, Contamination) else Contamination(**source or {})
        raise ValueError(f"expected a table, or a list of tables, not {source!r}")

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        noise = self.noise
        if isinstance(noise, Distribution) and not math.isfinite(self.noise_centre):
            raise ValueError(
                f"noise: {noise.describe()} has no mean, so no arm is null or non-null, unless a "
                "quantile is tested"
            )
        return self

    @property
    def quantile(self) -> float | None:
        """The quantile that is tested, or None for the mean."""
        return None

    @property
    def noise_centre(self) -> float:
        """What is taken from the noise, so that an arm's mean, or quantile, is as it was drawn."""
        if not isinstance(self.noise, Distribution):
            return 0.0
        if self.quantile is None:
            return float(self.noise.mean())
        return float(self.noise.quantile(np.array([self.quantile]))[0])

    @property
    def contaminations(self) -> tuple[Contamination, ...]:
        chosen = self.contamination
        return chosen if isinstance(chosen, tuple) else (chosen,)

    @property
    def additive_noise(self) -> Distribution | None:
        """The noise added to a mean, or None where samples are made in another way."""
        return self.noise if self.replay is None and isinstance(self.noise, Distribution) else None

    @property
    def anchored(self) -> Assumptions:
        """The assumptions, with a threshold near the means, about which attacks place outliers."""
        raise NotImplementedError

    @property
    def usable_budget(self) -> int:
        """The part of the budget that a policy spends."""
        return self.budget

    @property
    def stops_early(self) -> bool:
        return False

    def _refuse_beside_replay(self, *names: str, source: str = "the replayed table") -> None:
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} cannot be set, because {source} decides it")
