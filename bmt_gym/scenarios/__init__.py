"""The truth behind a trial: scenarios, noise, contamination and the replay of real tables."""

from .blocks import Blocks
from .contamination import Contamination
from .loading import PRESETS, load_any, load_scenario
from .replay import Replay
from .scenario import Scenario
from .structure import Structure

__all__ = [
    "PRESETS",
    "Blocks",
    "Contamination",
    "Replay",
    "Scenario",
    "Structure",
    "load_any",
    "load_scenario",
]
