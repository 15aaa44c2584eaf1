"""Bandit multiple testing when some measurements are corrupted.

Importing this package registers its Gymnasium environments. The agents are in `bmt_agents`.
"""

from typing import Any

import gymnasium

from .analysis import Analysis, ImplausibleAssumptionsError, analyze
from .assumptions import Assumptions, NoiseAssumptions
from .core.inputs import split_inputs
from .core.method import Method
from .core.observation import Observation, observe, split_observation
from .core.policy import Policy, View
from .core.report import Report
from .evidence.joint.power import plan_traffic
from .evidence.merging import calibrate, merge_e_values
from .evidence.planning import plan
from .evidence.running import e_values
from .fdr import ebh, online_rule
from .fdr.closed import closed_ebh
from .fdr.holm import e_holm
from .fdr.rules import Rule
from .scenarios import Blocks, Contamination, Replay, Scenario, Structure, load_scenario
from .scenarios.loading import KINDS
from .simulate.compare import compare
from .simulate.comparison import Comparison
from .simulate.multiple_test import MultipleTest
from .simulate.validity import check_evidence
from .streams.method import StreamMethod
from .streams.observation import split_stream_observation
from .streams.policy import StreamView
from .streams.problem import Stream
from .streams.replay import StreamReplay
from .streams.results import StreamComparison
from .streams.scenario import StreamScenario, load_stream
from .study import StudyResults, open_study, run_study
from .study.suite import SuiteResults, run_suite

__version__ = "0.1.0"
__all__ = [
    "Analysis",
    "Assumptions",
    "Blocks",
    "Comparison",
    "Contamination",
    "ImplausibleAssumptionsError",
    "Method",
    "NoiseAssumptions",
    "Observation",
    "Policy",
    "Replay",
    "Report",
    "Rule",
    "Scenario",
    "StreamComparison",
    "StreamMethod",
    "StreamReplay",
    "StreamScenario",
    "StreamView",
    "Structure",
    "StudyResults",
    "SuiteResults",
    "View",
    "analyze",
    "calibrate",
    "check_evidence",
    "closed_ebh",
    "compare",
    "e_holm",
    "e_values",
    "ebh",
    "load_scenario",
    "load_stream",
    "merge_e_values",
    "observe",
    "online_rule",
    "open_study",
    "parallel_env",
    "plan",
    "plan_traffic",
    "run_study",
    "run_suite",
    "split_inputs",
    "split_observation",
    "split_stream_observation",
]


def parallel_env(*arguments: Any, **options: Any) -> Any:
    """The PettingZoo environment. See `bmt_gym.envs.parallel.CollaborationEnv`."""
    from .envs.parallel import CollaborationEnv  # on demand, since PettingZoo is an extra

    return CollaborationEnv(*arguments, **options)


KINDS.extend([MultipleTest, Stream])

# The environment checks its own actions and call order, faster than Gymnasium's wrappers would.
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
