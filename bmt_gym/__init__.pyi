from .analysis import Analysis, analyze
from .assumptions import Assumptions, ImplausibleAssumptionsError, NoiseAssumptions
from .core.inputs import split_inputs
from .core.method import Method
from .core.observation import Observation, observe, split_observation
from .core.policy import Policy, View
from .core.report import Report
from .discovery import discover
from .discovery.results import Discovery
from .envs import parallel_env
from .evidence import e_values
from .evidence.joint.power import plan_traffic
from .evidence.merging import calibrate, merge_e_values
from .evidence.planning import plan
from .fdr import ebh, online_rule
from .fdr.closed import closed_ebh
from .fdr.ebh import e_holm
from .fdr.rules import Rule
from .scenarios import Blocks, Contamination, Items, Replay, Scenario, Structure, load_scenario
from .simulate.compare import compare
from .simulate.comparison import Comparison
from .simulate.validity import check_evidence
from .streams.driver import StreamView
from .streams.observation import split_stream_observation
from .streams.problem import StreamMethod
from .streams.results import StreamComparison
from .streams.scenario import StreamReplay, StreamScenario, load_stream
from .study import StudyResults, open_study, run_study
from .study.suite import SuiteResults, run_suite

__version__: str
__all__ = [
    "Analysis",
    "Assumptions",
    "Blocks",
    "Comparison",
    "Contamination",
    "Discovery",
    "ImplausibleAssumptionsError",
    "Items",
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
    "discover",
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
