"""Which arms are worth another block, judged by their evidence from ranks.

This affects power and cost alone. `python -m scripts.tune_dropping` chooses the constants.
"""

from typing import Any

import numpy as np

from ..jit import Bools, Floats, Ints

HOPELESS = 0.1  # an arm with a lower e-value is not worth even a spare well
HOPELESS_IF_WEAK = 0.03
FEW_CONTROLS = 4  # a block is weak if its controls have fewer different values
BASE, URGENCY, FLOOR = 0.3, 30.0, 0.07
USUAL_BLOCKS_LEFT = 4  # for a screen with no set end
_FEW_BLOCKS = 8  # the most in the screens that chose BASE and URGENCY


def promising_level(
    blocks_left: Any, base: float = BASE, urgency: float = URGENCY, floor: float = FLOOR
) -> Any:
    """The e-value that earns an arm a place. It rises as its chances to catch up run out.

    Many blocks can show a small effect. Little wealth is bet on those, so such a hit's e-value
    falls a long way before it rises, and the level falls with it.
    """
    left = np.maximum(blocks_left, 1)
    return base * urgency ** (1 / left) * np.clip(_FEW_BLOCKS / left, floor, 1)


def by_evidence(log_e: Floats, found: Bools, least: Any = HOPELESS, wells: Any = 0) -> Ints:
    """The arms not yet found whose e-value is at least `least`, the strongest first.

    An arm that has no evidence either way, with an e-value of 1, is always among them. Coarse
    values can leave it so for ever, and so those with the fewest `wells` go first.
    """
    is_even = np.abs(log_e) < 1e-9
    arms = np.flatnonzero(~found & ((log_e >= np.log(least)) | is_even))
    return arms[np.lexsort(((wells * is_even)[arms], -np.where(is_even, 0, log_e)[arms]))]
