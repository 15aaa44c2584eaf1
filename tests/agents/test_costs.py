"""Arms that differ in cost, and arms that are not always available."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import bmt_gym
from bmt_agents import Adaptive, EBHAgent, Uniform
from bmt_gym.core.method import Method
from tests.plain import Greedy, Random

CLEAN = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0)
COSTLY = bmt_gym.Scenario(
    n_arms=30,
    non_nulls=6,
    assumptions=CLEAN,
    costs={"name": "loguniform", "a": 1, "b": 100},
    budget=1500,
)


def test_an_agent_spends_its_budget_on_the_cheap_arms_first():
    costs, rng = np.tile([1, 50], 10), np.random.default_rng(0)
    agent = EBHAgent(Adaptive(), 20, CLEAN, costs=costs, budget=200.5)
    while agent.view.remaining:
        agent.tell(agent.ask(), rng.normal(1))
        if len(agent.discoveries) == 8:
            break
    assert agent.view.remaining == 200.5 - agent.view.counts @ costs > 0
    assert all(arm % 2 == 0 for arm in agent.discoveries)


def test_equal_costs_change_nothing():
    plain = bmt_gym.compare(COSTLY, "adaptive", trials=30, costs=None, budget=250)
    triple = bmt_gym.compare(COSTLY, "adaptive", trials=30, costs=[3] * 30, budget=750)
    assert triple.rejections["arm"].equals(plain.rejections["arm"])
    assert triple.rejections["pull"].equals(3 * plain.rejections["pull"])


@pytest.mark.parametrize("batch_size", [1, 20])
def test_adaptive_is_far_ahead_of_a_policy_that_ignores_costs(batch_size):
    methods = ["adaptive", "e-process", "halving", "informed", "learned"]
    result = bmt_gym.compare(COSTLY, methods, trials=100, batch_size=batch_size)
    ours, *others = (summary.tpr for summary in result.summaries)
    assert ours > 0.2 + max(others[:2])
    assert result.trials["pulls"].max() == 1500


def test_an_environment_shows_the_costs_and_charges_them():
    env = gym.make("bmt_gym/MultipleTesting-v0", scenario=COSTLY)
    check_env(env.unwrapped, skip_render_check=True)
    agent = EBHAgent.for_env(Adaptive(), env)
    observation, _ = env.reset(seed=1)
    costs, total, is_over = bmt_gym.split_observation(observation).features[:, -1], 0.0, False
    assert costs == pytest.approx(agent.view.costs)
    while not is_over:
        assert observation == pytest.approx(bmt_gym.observe(agent.view)) or not agent.view.pulls
        observation, reward, is_over, _, info = env.step(arm := agent.ask())
        agent.tell(arm, info["sample"])
        total += reward
    spent = agent.view.counts @ costs
    assert 1500 <= spent < 1500 + costs[arm]
    assert total == pytest.approx(info["tpr"] - info["fdp"] - spent / 1500, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "options"), [("MultipleTesting", {"shortlist": 8}), ("Rounds", {"batch_size": 25})]
)
def test_shortlists_and_rounds_end_with_the_budget(name, options):
    env, is_over = gym.make(f"bmt_gym/{name}-v0", scenario=COSTLY, **options), False
    env.reset(seed=0)
    env.action_space.seed(0)
    agent, steps = EBHAgent.for_env(Uniform(), env), 0
    while not is_over:
        is_over, steps = env.step(env.action_space.sample())[2], steps + 1
    assert 15 <= steps * options.get("batch_size", 1) < 1500 / agent.view.costs.min() / 3


@pytest.mark.parametrize(
    "policy", ["adaptive", "uniform", "halving", "learned", "altt", "thompson", Greedy, Random]
)
@given(st.data())
@settings(max_examples=12)
def test_only_available_arms_are_asked_for(policy, data):
    options = data.draw(st.sampled_from([{}, {"control": 0}, {"budget": 200}]))
    stated = CLEAN.replace(direction="both") if policy == "adaptive" else CLEAN
    agent = EBHAgent(Method(policy=policy).make_policy(), 6, stated, seed=0, **options)
    rng = np.random.default_rng(0)
    for _ in range(6):
        among, size = (
            data.draw(st.sets(st.integers(0, 5), min_size=1)),
            data.draw(st.integers(1, 20)),
        )
        before, arms = agent.discoveries, agent.ask(size, among=among)
        assert set(arms) <= among
        assert agent.view.pending.tolist() == np.bincount(arms, minlength=6).tolist()
        assert np.flatnonzero(agent.view.rejected).tolist() == [0] * ("control" in options) + before
        agent.tell(arms, rng.normal(2.0 * (arms > 3)))


def test_the_best_available_arm_is_chosen_and_the_others_come_back():
    agent = EBHAgent(Adaptive(), 4, CLEAN, fdr=1e-9)
    agent.tell(np.repeat(np.arange(4), 5), np.repeat([-1, 0.5, -1, 1], 5))
    assert agent.ask(among=[0, 1, 2]) == agent.ask(among=np.arange(4) < 3) == 1
    assert agent.ask() == 3
    for among in ([], [4]):
        with pytest.raises(ValueError, match="arm"):
            agent.ask(among=among)
