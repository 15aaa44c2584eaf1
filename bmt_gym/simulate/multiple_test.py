"""The first kind of problem: which of these arms are beyond the threshold?"""

from pathlib import Path
from typing import Any

import numpy as np

from ..assumptions import Assumptions, require_assumptions
from ..core.control import check_evidence_for_control
from ..core.env_policy import EnvPolicy
from ..core.method import Method
from ..core.policy import as_compiled
from ..evidence import make_evidence
from ..evidence.by_ranks import InBlocks
from ..fdr.rules import make_rule
from ..io.measurements import check_shares
from ..jit import Records, bind
from ..scenarios import PRESETS, Replay, Scenario
from ..scenarios.bandit import Bandit
from ..scenarios.instances import Instances, draw_instances
from ..scenarios.loading import TASK_PRESETS
from .blocks import Bench
from .comparison import Comparison
from .play import REJECTION, STOP, TRIAL, Trial, ends_exactly, make_driver, play_all, rescore
from .problem import Play, Problem


class MultipleTest(Problem):
    scenario: Scenario
    model, presets, method, results = Scenario, PRESETS | TASK_PRESETS, Method, Comparison
    misplaced = "that is not a stream of experiments, like stream-gaussian"
    fewest_trials = 10

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        if scenario.bandit is not None:  # a whole chunk is drawn at once, which may be costly
            self.chunk_size = min(self.chunk_size, 10)
        if scenario.n_items:  # a call takes as long as fifty plain pulls
            self.chunk_size = min(self.chunk_size, 5)
        if width := sum(scenario.side_widths):
            self.chunk_size = max(min(self.chunk_size, 25, 2**22 // (width * scenario.n_arms)), 1)

    @staticmethod
    def from_table(file: Path, reading: dict[str, Any], assumed: dict[str, Any]) -> Scenario:
        require_assumptions(assumed)
        replay = Replay(file=file, **reading)
        if replay.measurements.are_shares:
            check_shares(replay.measurements.values, assumed["threshold"], assumed.get("bounds"))
        budget = int(replay.measurements.counts.sum())
        return Scenario(replay=replay, assumptions=Assumptions(**assumed), budget=budget)

    def default_methods(self) -> list[str]:
        """`catoni` is undefined at ε = 0 and against a control, so our evidence stands in."""
        if self.scenario.n_items:
            return ["uniform", "altt", "adaptive"]
        if self.scenario.n_controls:
            return ["uniform", "halving", "t-test", "adaptive"]
        is_defined = self.scenario.assumptions.epsilon > 0 and self.scenario.control is None
        evidence = "catoni" if is_defined else "auto"
        published = "uniform", "mean-based", "e-process"
        return [*(f"{name}/{evidence}" for name in published), "adaptive"]

    def complete(self, method: Method) -> Method:
        """Controls are there to be ranked against, so that is the default evidence with them."""
        by_ranks = self.scenario.n_controls and "evidence" not in method.model_fields_set
        return method.replace(evidence="ranks") if by_ranks else method

    def check(self, method: Method) -> None:
        scenario, evidence = self.scenario, make_evidence(method.evidence, method.rule)
        if scenario.control is not None:
            return check_evidence_for_control(evidence)
        if scenario.blocks is not None:
            evidence = InBlocks(evidence=evidence, controls=scenario.n_controls)
        evidence.build(scenario.assumptions, scenario.fdr, 1)

    def rehearse(self, method: Method) -> None:
        """Begin a trial, so that a policy that calls Python can refuse this scenario."""
        scenario, policy, seed = self.scenario, method.make_policy(), np.random.SeedSequence(0)
        if as_compiled(policy) is not policy or isinstance(policy, EnvPolicy):
            side = draw_instances(scenario, np.random.default_rng(seed), 1).side.take(0)
            bench = Bench.of(scenario, method, seed)
            loop = make_driver(scenario, method, seed, side, bench).loop
            bind(type(loop).restart, loop)()

    def trial_bytes(self) -> float:
        scenario = self.scenario
        if scenario.replay is not None:
            sides = scenario.replay.non_null_by_side(scenario.assumptions)
            non_nulls = float(np.sum([*sides.values()]))
        else:
            non_nulls = min(scenario.non_null_count.support()[1], scenario.n_arms, scenario.budget)
        return TRIAL.itemsize + 4 * REJECTION.itemsize * non_nulls

    def draw(self, rng: np.random.Generator) -> Instances:
        instances = draw_instances(self.scenario, rng, self.chunk_size, shuffles_own=True)
        self._sides = instances.side
        return instances

    def prepare(
        self,
        method: Method,
        seed: np.random.SeedSequence,
        bandits: Bandit,
        trials: range,
        history: Records = None,
    ) -> Play:
        scenario, totals = self.scenario, np.zeros(len(trials), TRIAL)
        trial = Trial.of(scenario, method, seed, bandits, self._sides, history)
        rejections = np.zeros(totals.size * scenario.n_arms, REJECTION)
        rule = make_rule("e-bh" if ends_exactly(scenario, method) else method.rule)
        stops = np.zeros((totals.size, 0 if rule.is_live else scenario.n_arms), STOP)
        compiled = bind(play_all, trial, bandits, totals, rejections, stops)

        def play() -> tuple[Records, Records]:
            found = rejections[: compiled()].copy()
            if stops.size:
                found = rescore(rule, scenario, stops, bandits.arms, totals, found)
            if scenario.blocks:
                totals["pulls"] = trial.sampler.layout.wells(totals["pulls"])
                found["pull"] = trial.sampler.layout.wells(found["pull"])
            if scenario.bandit is not None:  # back to the user's numbering
                found["arm"] = found["origin"]
                if history is not None:
                    history["arm"] = bandits.arms["origin"][totals.size - 1, history["arm"]]
            found["trial"] += trials.start
            return totals, found

        return play
