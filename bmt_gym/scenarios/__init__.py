"""The truth behind a trial: scenarios, noise, contamination and the replay of real tables."""

from .attacks import Contamination
from .blocks import Blocks
from .effects import Structure
from .items import Items
from .loading import PRESETS, load_any, load_scenario
from .replay import Replay
from .scenario import Scenario

__all__ = [
    "PRESETS",
    "Blocks",
    "Contamination",
    "Items",
    "Replay",
    "Scenario",
    "Structure",
    "load_any",
    "load_scenario",
]
