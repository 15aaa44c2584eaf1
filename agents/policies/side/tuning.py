"""The constants with which side information is used. scripts/tune_features.py chose them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Effects, in observed sigmas
    first_effect: float = 0.89  # before any is seen
    effect_pulls: float = 6.8  # the weight of that guess
    effect_spread: float = 0.31  # between arms, as a share of the usual effect
    # Accounts of where the effects lie
    first_slope: float = 1.0  # the variance of the linear score, against 1 for its noise
    slope_weight: float = 2.9  # the weight of that guess, in columns
    hot_regions: float = 9.4  # expected in each tree or grouping
    region_weight: float = 1.5  # the weight of that guess
    region_size: float = 0.58  # a region's chance to stand apart grows as this power of its size
    flat_odds: float = 1.5  # that the side information is useless, against any one account
    temper: float = 0.32  # how much of an account's leave-one-out score counts as evidence
    # The index
    caution: float = 0.94  # the effect that is looked for first, as a share of the usual one
    patience: float = 0.71  # times that of the plain index
    greed: float = 0.72  # the score for each nat of posterior odds
    breadth: float = 3.7  # and, among the other arms, for each factor of e in the largest effect
    # The tuner gives 2.5, but real effects shade into the nulls, and there that loses discoveries.
    trust: float = 1.6  # the weight of a forecast's log odds, beyond the `hunch`
    hunch: float = 1.0  # nats, which may be noise and so count only once; set by hand
    optimism: float = 0.21  # nats for each unit of doubt
    # Rounds
    saving: float = 16.0  # a budget is taken to allow for a search so many times shorter


TUNED = Tuning()
