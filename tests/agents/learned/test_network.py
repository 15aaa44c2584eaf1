import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

import torch

from bmt_agents import EBHAgent, Learned
from bmt_agents.learned.training.feature_env import FeatureEnv
from bmt_agents.learned.training.network import Scorer


@pytest.fixture
def scorer():
    torch.manual_seed(0)
    scorer = Scorer(width=11).requires_grad_(False)
    for layer in scorer.parameters():
        layer.normal_(0, 0.4)
    return scorer


def start(scorer, **changes):
    """A training environment, its first observation, and an agent with the exported weights."""
    env = FeatureEnv(1, "paper", stop="budget", **changes)
    env.seed(0)
    policy, scenario = Learned(scorer.export("argmax")), env.scenario
    agent = EBHAgent(policy, scenario.n_arms, scenario.assumptions, budget=scenario.budget)
    return env, env.reset(), policy, agent


@pytest.mark.parametrize("n_arms", [8, 60])
def test_exported_weights_give_the_torch_scores(scorer, n_arms):
    env, _, policy, agent = start(scorer, n_arms=n_arms, effects=0.1, budget=1000)
    for arm in np.random.default_rng(0).integers(n_arms, size=300).tolist():
        observation = env.step(np.array([arm]))[0]
        agent.tell(arm, env.venv.batch_info["sample"][0])
        if agent.view.pulls % n_arms == 0:  # the snapshot was just taken
            expected = scorer(torch.as_tensor(observation))[0].numpy()
            assert policy.scores(agent.view) == pytest.approx(expected, abs=1e-3)


def test_the_snapshot_is_the_same_in_training_and_in_use(scorer):
    scorer.layers["direct"][0] = -5.0  # favours the least pulled, so that arms get rejected
    env, observation, _, agent = start(scorer, n_arms=40, non_nulls=30, effects=2.0, budget=900)
    scored = 0
    for _ in range(899):
        logits, arm = scorer(torch.as_tensor(observation))[0], agent.ask()
        if agent.view.estimates[arm] <= 4:  # further out, it comes first whatever its score
            assert float(logits[arm]) == pytest.approx(float(logits.max()), abs=1e-3)
            scored += 1
        observation = env.step(np.array([arm]))[0]
        agent.tell(arm, env.venv.batch_info["sample"][0])
    assert len(agent.discoveries) > 20
    assert scored > 800
