"""A problem to simulate: the truth, and what the analyst assumes about it."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ..assumptions import Assumptions
from ..checks import MAX_ARMS
from ..core.control import for_differences
from ..evidence.p_values import lie_between, why_no_exact_test
from ..settings import Level
from .attacks import Contamination
from .blocks import Blocks, BlockSizes
from .distributions import (
    Distribution,
    DistributionField,
    DistributionOrList,
    Point,
    Range,
    support,
)
from .effects import Placement, Structure
from .items import Items
from .own_bandit import OwnBandit, as_bandit, try_out
from .replay import Replay
from .world import World

_SYNTHETIC = (
    "non_nulls",
    "effects",
    "null_effects",
    "noise",
    "scales",
    "structure",
    "control",
    "share_below",
    "items",
)


class Scenario(World):
    """The arms, their corruption, and the terms of the test. See docs/scenarios.md.

    If the assumptions have a `quantile` q, read "q-quantile" for "mean" throughout. A Bernoulli
    sample is then 1 with probability 1 − q plus its effect. A `bandit` needs `quantiles(q)`.

    If their `direction` is "below", the arms and the named attacks are mirrored about the
    threshold. With "both", each arm is mirrored or not, and a negative effect always lies below.

    Attributes:
        assumptions: What the analyst assumes. The rest is the truth, and may break them.
        n_arms: K. A replay takes it from its table, and a `bandit` from its means.
        non_nulls: How many arms are above the threshold, or a distribution of that number.
            By default, one for each listed effect.
        effects: How far above: a number, a list with one for each, or a distribution.
        share_below: With both directions and no negative effects, each non-null arm's probability
            of lying below the threshold; by default a half.
        null_effects: The nulls' means less the threshold: at most 0, or a distribution of that.
        noise: A distribution, which is centred and added to the mean; or "bernoulli".
        scales: Multiplies the noise: a number, a list with one for each arm, or a distribution.
        structure: A `Structure`: features or groups that bear on which arms are non-null.
        control: The mean of a shared control, which is then arm 0 and counts in `n_arms`. The
            threshold is the margin over it. Attacks treat it as they do the non-null arms.
        items: `Items`: a finite set that all the arms are scored on. It needs Bernoulli noise.
        replay: A table to resample, in place of all of the above but `assumptions`.
        bandit: In their place too, a user's own class, `package.module:Name`, or
            `{"name": ..., **options}`. `Name(rng, **options)` draws an instance, which has `means`
            and `sample(arm, rng)`, and may have `features` and `groups`.
        check_bandit: Whether to sample that class, apart from the trials, to look for mistakes.
        contamination: A `Contamination`, or several, of which each episode draws one.
        blocks: `Blocks`, such as plates, in which each batch is measured. `budget` and `batch_size`
            then count controls too, and a batch is by default one block.
        costs: The cost of a pull, at least 1: a list with one for each arm, or a distribution.
        budget: The most pulls in an episode or, with `costs`, the total at which it ends.
        batch_size: How many pulls `compare` plans before it sees their results.
        delay: How many further batches it plans before they arrive.
        final: Whether the last batch is declared final, and so judged by exact p-values. It needs
            successes or a quantile.
        fdr: The level of e-BH.
        stop: "budget", or "all-found" to end as soon as every non-null arm is rejected.
    """

    stored_if_changed = (
        "bandit",
        "check_bandit",
        "blocks",
        "structure",
        "control",
        "share_below",
        "items",
        "costs",
        "final",
    )

    assumptions: Assumptions
    n_arms: Annotated[int, Field(ge=1, le=MAX_ARMS)] = 0
    non_nulls: DistributionField | None = None
    effects: DistributionOrList = Point(1.0)
    share_below: Annotated[float, Field(ge=0, le=1)] | None = None
    null_effects: DistributionField = Point(0.0)
    scales: DistributionOrList = Point(1.0)
    structure: Structure | None = None
    control: float | None = None
    bandit: Annotated[dict[str, Any] | None, BeforeValidator(as_bandit)] = None
    check_bandit: bool = True
    blocks: Blocks | None = None
    items: Items | None = None
    costs: DistributionOrList | None = None
    batch_size: Annotated[int, Field(ge=1, le=10_000_000)] = 1
    delay: Annotated[int, Field(ge=0)] = 0
    final: bool = False
    fdr: Level = 0.05
    stop: Literal["budget", "all-found"] = "budget"

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        for sign in self.assumptions.signs if self.control is None else ():
            self.assumptions.facing(sign)
        if self.bandit is not None:
            self._refuse_beside_replay(*_SYNTHETIC, "replay", source="the bandit's class")
            vars(self)["n_arms"] = try_out(
                self.bandit, self.n_arms, self.quantile, self.check_bandit
            )
            return self
        if self.replay is not None:
            self._check_replay(self.replay)
            return self
        if not self.n_arms:
            raise ValueError("give n_arms, a table to replay, or a bandit")
        self._check_counts()
        if self.control is not None:
            self._check_control(self.control)
        self._check_means()
        return self

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.blocks is None:
            return self
        if self.replay is not None or self.bandit is not None:
            raise ValueError("blocks cannot be added to a replay or to your own bandit")
        if self.assumptions.direction != "above":
            raise ValueError(
                "blocks are simulated only for the direction 'above', which mirrors a screen for "
                "'below'. To analyse a real screen, analyze --ranks takes any direction"
            )
        if "batch_size" not in self.model_fields_set:
            vars(self)["batch_size"] = self.blocks.size
        BlockSizes.of(self.blocks, self.batch_size, self.budget)
        return self

    @model_validator(mode="after")
    def _check_costs(self) -> Self:
        if self.costs is None:
            return self
        if self.blocks is not None:
            raise ValueError("costs cannot be added to blocks, whose wells are all alike")
        if not 1 <= support(self.costs)[0] < math.inf:
            raise ValueError("costs must be finite and at least 1: state them in smaller units")
        if isinstance(self.costs, tuple) and len(self.costs) != self.n_arms:
            raise ValueError(f"{len(self.costs)} costs are listed for {self.n_arms} arms")
        return self

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        if not self.n_items:
            return self
        bounds = self.assumptions.bounds
        if bounds is None:
            raise ValueError("a scenario with items needs the bounds of its scores")
        if self.blocks or self.control is not None or self.contaminations != (Contamination(),):
            raise ValueError("a scenario with items takes no blocks, control or contamination")
        if self.items and (self.noise != "bernoulli" or self.assumptions.direction != "above"):
            raise ValueError("simulated items need noise = 'bernoulli', and the direction 'above'")
        return self

    @model_validator(mode="after")
    def _check_final(self) -> Self:
        if not self.final:
            return self
        assumed, replay = self.assumptions, self.replay
        if self.batch_size == 1 or self.delay or self.blocks or self.n_items or self.costs:
            raise ValueError("final needs a batch_size, and no delay, blocks, items or costs")
        margin = None if self.control is None else assumed.threshold
        if why_not := why_no_exact_test(assumed, margin):
            raise ValueError(f"there can be no final round: {why_not}")
        is_binary = self.noise == "bernoulli" or self.bandit
        if assumed.bounds and (
            lie_between(replay.measurements.values, assumed.bounds) if replay else not is_binary
        ):
            raise ValueError("final needs a quantile, or values that are all at one of the bounds")
        return self

    @property
    def n_items(self) -> int:
        """The size of a finite set of items, or 0 if there is none."""
        if self.replay is not None and self.replay.item is not None:
            return self.replay.scores.shape[1]
        return self.items.size if self.items else 0

    def _check_replay(self, replay: Replay) -> None:
        n_arms = len(replay.measurements.names)
        self._refuse_beside_replay(*_SYNTHETIC)
        if self.n_arms not in (0, n_arms):
            raise ValueError(f"n_arms is {self.n_arms}, but {replay.file} has {n_arms} arms")
        vars(self)["n_arms"] = n_arms

    def _check_counts(self) -> None:
        low, high = self.non_null_count.support()
        whole = low % 1 == 0 and (high == math.inf or high % 1 == 0)
        if not (whole and low >= 0 and (high <= self.n_arms or high == math.inf)):
            raise ValueError(
                f"non_nulls must be whole and from 0 to n_arms ({self.n_arms}), "
                f"not {self.non_null_count.describe()}"
            )
        if isinstance(self.effects, tuple) and not low == high == len(self.effects):
            raise ValueError(f"{len(self.effects)} effects are listed, so non_nulls must be that")
        if isinstance(self.scales, tuple) and len(self.scales) != self.n_arms:
            raise ValueError(f"{len(self.scales)} scales are listed for {self.n_arms} arms")

    def _check_control(self, mean: float) -> None:
        if self.structure or self.blocks or self.quantile:
            raise ValueError("a scenario with a control takes no structure, blocks or quantile")
        for_differences(self.assumptions)
        if self.noise == "bernoulli" and not 0 <= mean <= 1:
            raise ValueError("control is its mean, so with Bernoulli noise it lies from 0 to 1")
        if self.n_arms < 2 or self.non_null_count.support()[1] >= self.n_arms:
            raise ValueError("n_arms includes the control, so it must exceed both 1 and non_nulls")

    def as_differences(self) -> "Scenario":
        """Roughly what a policy sees of a scenario with a control: the variants, less its mean."""
        changes: dict[str, Any] = {"assumptions": for_differences(self.assumptions)}
        if self.noise == "bernoulli":
            spread = math.sqrt(self.null_level * (1 - self.null_level))
            changes |= {"noise": "norm", "scales": spread}
        if self.assumptions.direction == "both":  # with no control, no margin has room for any
            changes["null_effects"] = 0
        return self.replace(control=None, final=False, **changes)

    def _check_means(self) -> None:
        self.placement.check()
        if not 0 <= support(self.scales)[0] < math.inf:
            raise ValueError("scales must be finite and at least 0")
        if self.noise == "bernoulli":
            base = "threshold" if self.quantile is None else "1 − quantile"
            if np.min(ranges := self.placement.ranges()) < 0 or np.max(ranges) > 1:
                raise ValueError(f"with Bernoulli noise, {base} + effects must lie from 0 to 1")
            threshold, looks_below = self.assumptions.threshold, -1 in self.assumptions.signs
            if self.quantile and not (0 <= threshold < 1 and (threshold or not looks_below)):
                raise ValueError("Bernoulli quantiles are 0 or 1, so give a threshold such as 0.5")
            if self.scales != Point(1.0):
                raise ValueError("scales cannot be set for Bernoulli noise")

    @property
    def placement(self) -> Placement:
        """Where the effects put the arms' means."""
        assumed, effects = self.assumptions, (self.effects, self.null_effects, self.share_below)
        is_distance = self.control is not None and assumed.direction == "both"
        lowest = self.null_level - 2 * assumed.threshold * is_distance
        return Placement(*effects, assumed.direction, self.null_level, lowest)

    @property
    def anchored(self) -> Assumptions:
        if self.control is None or self.assumptions.bounds is not None:
            return self.assumptions
        return self.assumptions.at(self.null_level, direction=self.assumptions.direction)

    @property
    def quantile(self) -> float | None:
        return self.assumptions.quantile

    @property
    def null_level(self) -> float:
        """What the effects are added to."""
        assumed = self.assumptions
        level = (assumed.for_means if self.noise == "bernoulli" else assumed).threshold
        return level + (self.control or 0.0)

    @property
    def additive_noise(self) -> Distribution | None:
        return super().additive_noise if self.bandit is None else None

    @cached_property
    def side_widths(self) -> tuple[int, int]:
        """The numbers of features and of groupings."""
        if self.bandit is not None:
            return OwnBandit(self.bandit, np.random.default_rng(0)).side().widths
        if self.replay is not None:
            return self.replay.side.widths
        return self.structure.widths if self.structure else (0, 0)

    @property
    def shown_width(self) -> int:
        """The columns of side information in an observation, which include any costs."""
        return sum(self.side_widths) + (self.costs is not None)

    @property
    def n_controls(self) -> int:
        """In each block."""
        return self.blocks.controls if self.blocks else 0

    def only_above(self, user: str) -> Self:
        """Itself, for a `user` that cannot look below the threshold."""
        if self.assumptions.direction != "above":
            raise ValueError(f"{user} takes only scenarios whose direction is 'above'")
        return self

    @property
    def usable_budget(self) -> int:
        blocks = self.blocks and BlockSizes.of(self.blocks, self.batch_size, self.budget)
        return (blocks or self).budget

    @property
    def stops_early(self) -> bool:
        return self.stop == "all-found"

    @property
    def non_null_count(self) -> Distribution:
        if self.bandit is not None:
            return Range(0, self.n_arms)
        if self.non_nulls is not None:
            return self.non_nulls
        if isinstance(self.effects, tuple):
            return Point(len(self.effects))
        raise ValueError("give non_nulls, or list the effects")
