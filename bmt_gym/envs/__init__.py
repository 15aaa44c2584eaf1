"""Gymnasium environments."""

from typing import Any

from .reward import Reward
from .single import MultipleTestingEnv
from .trial import RandomTaskEnv, RoundsEnv, ShortlistEnv
from .vector import MultipleTestingVectorEnv

__all__ = [
    "MultipleTestingEnv",
    "MultipleTestingVectorEnv",
    "RandomTaskEnv",
    "Reward",
    "RoundsEnv",
    "ShortlistEnv",
    "parallel_env",
]


def parallel_env(*arguments: Any, **options: Any) -> Any:
    """The PettingZoo environment. See `bmt_gym.envs.parallel.CollaborationEnv`."""
    from .parallel import CollaborationEnv  # on demand, since PettingZoo is an extra

    return CollaborationEnv(*arguments, **options)
