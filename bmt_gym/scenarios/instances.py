"""Draws the truth of each trial: which arms are non-null, by how much, and what attacks them."""

from typing import Any, NamedTuple

import numpy as np

from ..core.covariates import Covariates
from ..jit import Bools, Floats, Ints, Records, records
from ..jit.intrinsics import scattered_zeros
from .attacks import MIMIC, History
from .distributions import Distribution, Range
from .own_bandit import OwnBandit
from .scenario import Scenario
from .world import World

ARM = records(
    mean=np.float64,
    scale=np.float64,
    origin=np.int32,
    non_null=np.bool_,
    is_control=np.bool_,
    below=np.bool_,  # see `History.below`
)
_CLASS = records(
    rate=np.float64,
    low_cut=np.float64,  # for a peeking attack, the draws beyond which a value is replaced
    high_cut=np.float64,
    low_tie=np.float64,  # and the probability that it is, for a draw on the cut
    high_tie=np.float64,
    mirrored=np.float64,  # the outlier for an arm that faces down, if the plan `mirrors`
    size=np.int64,
    rejected=np.int64,
    contamination=np.int32,  # which of the scenario's was drawn
    stand_in=np.int32,  # the arm of the other class that a mimic copies
    peeks=np.bool_,
    mimics=np.bool_,
    mirrors=np.bool_,
    calls=np.bool_,  # whether the attack is a Python function
)


class Instances(NamedTuple):
    """A row for each trial. `classes` has two columns: the null arms, then the non-null arms.

    An arm's `origin` is its place before shuffling, as in a replayed table or a user's bandit.
    """

    arms: Records
    classes: Records
    histories: dict[int, History]  # of the running trials whose attack is a function
    own: list[Any]  # each trial's `OwnBandit`, if the scenario has one
    side: Covariates  # the one part that policies may see

    @classmethod
    def of(cls, scenario: World, rng: np.random.Generator, arms: Records) -> "Instances":
        """Draw the contamination, given which arms are non-null."""
        classes = np.zeros((len(arms), 2), _CLASS)
        classes["size"][:, 1] = arms["non_null"].sum(axis=1)
        classes["size"][:, 0] = arms.shape[1] - classes["size"][:, 1]
        classes["stand_in"][:, 0] = arms["non_null"].argmax(axis=1)
        classes["stand_in"][:, 1] = arms["non_null"].argmin(axis=1)
        _draw_contamination(scenario, rng, classes)
        return cls(arms, classes, {}, [], Covariates.blank(*arms.shape))

    @classmethod
    def blank(cls, scenario: Scenario, trials: int) -> "Instances":
        arms = scattered_zeros((trials, scenario.n_arms), ARM)
        classes = np.zeros((trials, 2), _CLASS)
        side = Covariates.blank(*arms.shape, widths=scenario.side_widths)
        side = side._replace(costs=np.ones((*arms.shape, int(scenario.costs is not None))))
        return cls(arms, classes, {}, [None] * trials if scenario.bandit else [], side)


def draw_instances(
    scenario: Scenario, rng: np.random.Generator, trials: int, shuffles_own: bool = False
) -> Instances:
    """The arms come in random order, but those of a user's bandit only if it `shuffles_own`."""
    instances = _draw_arms(scenario, rng, trials, shuffles_own)
    if scenario.costs is None:
        return instances
    # A list goes by a table's or a bandit's own order, and otherwise by position.
    origin = instances.arms["origin"]
    places = origin if scenario.replay or scenario.bandit else np.indices(origin.shape)[1]
    costs = _listed_or_drawn(scenario.costs, places, rng)[..., None]
    return instances._replace(side=instances.side._replace(costs=costs))


def _draw_arms(
    scenario: Scenario, rng: np.random.Generator, trials: int, shuffles_own: bool
) -> Instances:
    arms = np.zeros((trials, scenario.n_arms), ARM)
    origin: Any = np.broadcast_to(np.arange(scenario.n_arms), arms.shape)
    if scenario.bandit is not None:
        own = [
            OwnBandit(scenario.bandit, rng, scenario.n_arms, scenario.quantile)
            for _ in range(trials)
        ]
        arms["origin"] = origin = rng.permuted(origin, axis=1) if shuffles_own else origin
        arms["mean"] = [each.means[order] for each, order in zip(own, origin, strict=True)]
        threshold, signs = scenario.assumptions.threshold, scenario.assumptions.signs
        gaps, rounding = arms["mean"] - threshold, 1e-13 * abs(threshold)
        _take_sides(scenario, rng, arms, {sign: sign * gaps > rounding for sign in signs})
        side = Covariates.blank(*arms.shape, widths=scenario.side_widths)
        for trial, bandit in enumerate(own):
            side.put(trial, bandit.side(side.widths).reordered(origin[trial]))
        return Instances.of(scenario, rng, arms)._replace(own=own, side=side)
    if scenario.structure is not None:
        side, origin = scenario.structure.draw(rng, *arms.shape)
    else:
        origin = rng.permuted(origin, axis=1)
        if scenario.control is not None:  # the last origin is always null, and goes first
            variants = origin[origin < scenario.n_arms - 1].reshape(trials, -1)
            origin = np.insert(variants, 0, scenario.n_arms - 1, axis=1)
        side = Covariates.blank(*arms.shape, widths=scenario.side_widths)
    arms["origin"] = origin
    if scenario.replay is None:
        _draw_means(scenario, rng, arms, origin)
    else:
        arms["mean"] = scenario.replay.means[origin]
        sides = scenario.replay.non_null_by_side(scenario.assumptions)
        _take_sides(scenario, rng, arms, {sign: sides[sign][origin] for sign in sides})
        side = side if side.is_empty else scenario.replay.side.reordered(origin)
    return Instances.of(scenario, rng, arms)._replace(side=side)


def _take_sides(
    scenario: Scenario, rng: np.random.Generator, arms: Records, non_null: dict[int, Bools]
) -> None:
    """Mark the arms, given which are `non_null` on the side of each sign that is tested."""
    _face(scenario, rng, arms)
    for sign, chosen in non_null.items():
        arms["non_null"][chosen], arms["below"][chosen] = True, sign < 0


def _face(scenario: Scenario, rng: np.random.Generator, arms: Records) -> None:
    """Turn each arm to a side that is tested."""
    direction = scenario.assumptions.direction
    if direction == "both":
        shares = np.where(arms["non_null"], scenario.placement.probability_below, 0.5)
        arms["below"] = rng.random(arms.shape) < shares
    elif direction == "below":
        arms["below"] = True


def _draw_means(scenario: Scenario, rng: np.random.Generator, arms: Records, origin: Ints) -> None:
    count = scenario.non_null_count
    if isinstance(count, Range):
        counts: Any = rng.integers(int(count.low), int(count.high), len(arms), endpoint=True)
    else:
        counts = count.sample(rng, len(arms)).round()
    arms["non_null"] = non_null = origin < counts[:, None]
    effects = scenario.null_effects.sample(rng, arms.size).reshape(arms.shape)
    effects[non_null] = _listed_or_drawn(scenario.effects, origin[non_null], rng)
    if scenario.assumptions.direction == "above":
        arms["mean"] = scenario.null_level + effects
    else:
        _face(scenario, rng, arms)
        arms["below"] |= non_null & (effects < 0)
        beyond = np.where(non_null, 1, -1) * np.abs(effects)
        arms["mean"] = scenario.placement.means(arms["below"], beyond)
    if scenario.control is not None:
        arms["mean"][:, 0], arms["is_control"][:, 0] = scenario.control, True
    positions = np.broadcast_to(np.arange(scenario.n_arms), arms.shape)
    arms["scale"] = _listed_or_drawn(scenario.scales, positions, rng)


def _listed_or_drawn(
    source: Distribution | tuple[float, ...], places: Ints, rng: np.random.Generator
) -> Floats:
    if isinstance(source, tuple):
        return np.array(source)[places]
    return source.sample(rng, places.size).reshape(places.shape)


def _draw_contamination(scenario: World, rng: np.random.Generator, classes: Records) -> None:
    drawn = rng.integers(len(scenario.contaminations), size=len(classes))
    classes["contamination"] = drawn[:, None]
    for index, contamination in enumerate(scenario.contaminations):
        rows = np.flatnonzero(drawn == index)
        shared_rate = contamination.rate.sample(rng, rows.size)
        for non_null, plan in enumerate(contamination.plans(scenario.anchored)):
            rate = shared_rate if plan.rate is None else plan.rate.sample(rng, rows.size)
            if plan.outliers == MIMIC:
                rate = rate * (classes["size"][rows, 1 - non_null] > 0)
                classes["mimics"][rows, non_null] = True
            if plan.peeks:
                noise, shares = scenario.additive_noise, np.array([rate, 1 - rate])
                cuts, lower = noise.cut(shares) if noise else (shares, 0 * shares)
                own = classes[:, non_null]
                own["low_cut"][rows], own["high_cut"][rows] = cuts
                own["low_tie"][rows], own["high_tie"][rows] = lower[0], 1 - lower[1]
                classes["peeks"][rows, non_null] = True
            if plan.mirrored is not None:
                classes["mirrored"][rows, non_null] = plan.mirrored
                classes["mirrors"][rows, non_null] = True
            classes["rate"][rows, non_null] = rate
            classes["calls"][rows, non_null] = callable(plan.outliers)
