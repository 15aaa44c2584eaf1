"""Each interface reaches the same e-values and rejections from the same samples."""

import gymnasium as gym
import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import compare, load_scenario, split_observation
from tests.plain import OneBet

SCENARIO = load_scenario("paper", n_arms=8, non_nulls=4, budget=600, stop="budget")


class Script:
    """An attack that replaces every sample, and so feeds an environment a given history."""

    def __init__(self, values):
        self.values = values

    def __call__(self, history):
        return self.values[len(history.values)]


@pytest.mark.parametrize("evidence", ["auto", "catoni", OneBet])
def test_runner_agent_and_both_environments(evidence):
    method = {"policy": "uniform", "evidence": evidence, "label": "m"}
    history = compare(SCENARIO, method, trials=3).replay("m", 2)
    assert history["discoveries"].iloc[-1] >= 2
    scripted = SCENARIO.replace(contamination={"rate": 1, "attack": Script(history["value"])})
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=scripted, evidence=evidence)
    envs = gym.make_vec("bmt_gym/MultipleTesting-v0", 2, scenario=scripted, evidence=evidence)
    agent = EBHAgent.for_env(Uniform(), env)
    env.reset(seed=0), envs.reset(seed=0)
    for pull in history.itertuples():
        assert agent.ask() == pull.arm
        agent.tell(pull.arm, pull.value)
        assert agent.log_e_values[pull.arm] == pull.log_e
        assert len(agent.discoveries) == pull.discoveries
        for observation in (env.step(pull.arm)[0], *envs.step([pull.arm] * 2)[0]):
            state = split_observation(observation)
            assert (state.log_e_values == agent.log_e_values.astype(np.float32)).all()
            assert np.flatnonzero(state.rejected).tolist() == agent.discoveries
