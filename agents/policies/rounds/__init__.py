"""Plans a batch as one round of several: how many samples each arm gets, given those to come.

`NoiseModel` → `Learner` → each arm's `Posterior` over the components of a mixture
             → `Lookahead` or `rejection_probabilities` → what each sample size is worth to each arm
             → `allocate` → the sizes that fill the round
"""

from .planned import Planned

__all__ = ["Planned"]
