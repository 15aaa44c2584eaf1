"""One way in which side information may bear on the effects."""

import numpy as np

from bmt_gym.jit import Floats
from bmt_gym.jit.state import Stateful


class Candidate(Stateful):
    """Forecasts each arm from the other arms' samples.

    Attributes:
        probabilities: Each arm's probability of holding an effect.
        variances: The variance of its log odds.
        turn: How near its next update is, from 0 to 1.
    """

    def __init__(self, n_arms: int) -> None:
        self.probabilities, self.variances = np.zeros(n_arms), np.zeros(n_arms)
        self.turn = 0.0

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        """Take one step towards the best fit to these likelihood ratios, one for each arm."""
        raise NotImplementedError
