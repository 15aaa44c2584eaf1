"""The constants with which side information is used. scripts/tune_features.py chose them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Effects, in observed sigmas
    first_effect: float = 1.08  # before any is seen
    effect_pulls: float = 9.45  # the weight of that guess
    effect_spread: float = 0.238  # between arms, as a share of the usual effect
    # Accounts of where the effects lie
    first_slope: float = 0.727  # the variance of the linear score, against 1 for its noise
    slope_weight: float = 3.24  # the weight of that guess, in columns
    hot_regions: float = 9.82  # expected in each tree or grouping
    region_weight: float = 1.16  # the weight of that guess
    region_size: float = 0.383  # a region's chance to stand apart grows as this power of its size
    flat_odds: float = 1.19  # that the side information is useless, against any one account
    temper: float = 0.312  # how much of an account's leave-one-out score counts as evidence
    # The index
    # The tuner gives 3.3, which delays the last discoveries and loses some on real data.
    trust: float = 2.4  # the weight of a forecast's log odds, beyond the `hunch`
    hunch: float = 1.05  # nats, which may be noise and so count only once
    optimism: float = 0.117  # nats for each unit of doubt
    # Rounds
    saving: float = 16.0  # a budget is taken to allow for a search so many times shorter


TUNED = Tuning()
