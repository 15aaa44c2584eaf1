"""Bandit multiple testing when some measurements are corrupted.

Importing this package registers its Gymnasium environments. The agents are in `bmt_agents`.
"""

import gymnasium
import lazy_loader

from . import fingerprint  # noqa: F401 (it notes which source is running)

__version__ = "0.3.0.dev0"

# Each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# An environment checks its own actions and call order, faster than Gymnasium's wrappers would.
gymnasium.register(
    "bmt_gym/MultipleTesting-v0",
    entry_point="bmt_gym.envs:MultipleTestingEnv",
    vector_entry_point="bmt_gym.envs:MultipleTestingVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "bmt_gym/Rounds-v0",
    entry_point="bmt_gym.envs:RoundsEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "bmt_gym/ExperimentStream-v0",
    entry_point="bmt_gym.streams.env:ExperimentStreamEnv",
    order_enforce=False,
    disable_env_checker=True,
)
