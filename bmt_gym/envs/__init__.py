"""Gymnasium environments."""

from .reward import Reward
from .rounds import RoundsEnv
from .single import MultipleTestingEnv
from .vector import MultipleTestingVectorEnv

__all__ = [
    "MultipleTestingEnv",
    "MultipleTestingVectorEnv",
    "Reward",
    "RoundsEnv",
]
