"""Bandit multiple testing when some measurements are corrupted.

Importing this package registers its Gymnasium environments. The agents are in `bmt_agents`.
"""

import gymnasium

from .assumptions import Assumptions
from .bandits import Contamination, Replay, Scenario, load_scenario
from .fdr import ebh
from .method import Method
from .observation import Observation, observe, split_observation
from .planning import plan
from .policy import Policy, View
from .study import Comparison, check_evidence, compare

__all__ = [
    "Assumptions",
    "Comparison",
    "Contamination",
    "Method",
    "Observation",
    "Policy",
    "Replay",
    "Scenario",
    "View",
    "check_evidence",
    "compare",
    "ebh",
    "load_scenario",
    "observe",
    "plan",
    "split_observation",
]

# The environment checks its own actions and call order, faster than Gymnasium's wrappers would.
gymnasium.register(
    "bmt_gym/MultipleTesting-v0",
    entry_point="bmt_gym.envs:MultipleTestingEnv",
    vector_entry_point="bmt_gym.envs:MultipleTestingVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
