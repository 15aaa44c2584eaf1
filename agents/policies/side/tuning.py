"""The constants with which side information is used. scripts/tune_features.py chose them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Effects, in observed sigmas
    first_effect: float = 1.0  # before any is seen
    effect_pulls: float = 4.0  # the weight of that guess
    effect_spread: float = 0.3  # between arms, as a share of the usual effect
    # Accounts of where the effects lie
    first_slope: float = 2.0  # the variance of the linear score, against 1 for its noise
    slope_weight: float = 1.0  # the weight of that guess, in columns
    hot_regions: float = 2.0  # expected in each tree or grouping
    region_weight: float = 1.0  # the weight of that guess
    region_size: float = 0.5  # a region's chance to stand apart grows as this power of its size
    flat_odds: float = 1.0  # that the side information is useless, against any one account
    temper: float = 0.5  # how much of an account's leave-one-out score counts as evidence
    # The index
    caution: float = 1.0  # the effect that is looked for first, as a share of the usual one
    patience: float = 1.0  # times that of the plain index
    greed: float = 0.4  # the score for each nat of posterior odds
    breadth: float = 1.0  # and, among the other arms, for each factor of e in the largest effect
    trust: float = 1.0  # in the forecast
    optimism: float = 0.2  # nats for each unit of doubt
    # Rounds
    saving: float = 2.0  # a budget is taken to suit effects that would need so many times more


TUNED = Tuning()
