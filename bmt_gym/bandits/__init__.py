"""The truth behind a trial: scenarios, noise, contamination and the replay of real tables."""

from .contamination import Contamination
from .presets import PRESETS, load_any, load_scenario, load_stream
from .replay import Replay
from .scenario import Scenario
from .stream_presets import STREAM_PRESETS
from .stream_replay import StreamReplay
from .stream_scenario import StreamScenario

__all__ = [
    "PRESETS",
    "STREAM_PRESETS",
    "Contamination",
    "Replay",
    "Scenario",
    "StreamReplay",
    "StreamScenario",
    "load_any",
    "load_scenario",
    "load_stream",
]
