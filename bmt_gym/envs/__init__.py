"""Gymnasium environments."""

from .reward import Reward
from .single import MultipleTestingEnv
from .stream import ExperimentStreamEnv, StreamReward
from .vector import MultipleTestingVectorEnv

__all__ = [
    "ExperimentStreamEnv",
    "MultipleTestingEnv",
    "MultipleTestingVectorEnv",
    "Reward",
    "StreamReward",
]
