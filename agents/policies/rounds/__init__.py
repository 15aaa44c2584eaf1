"""Plans a batch as one round of several: how many samples each arm gets, given those to come.

tallies → learning → a `Model` of the kinds of arm, and each arm's chance of being each kind
        → planner, which values each sample size by `last_round` or `lookahead`
        → market, which sets the price of a sample so that the round is filled
"""

from .planned import Planned

__all__ = ["Planned"]
