import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import Adaptive, EBHAgent
from bmt_agents.index import IndexPolicy
from bmt_agents.policies.adaptive import Likeliest
from bmt_agents.policies.rounds.values import allocate, whole_samples
from bmt_gym import Assumptions, Scenario, analyze, compare

CLEAN = Assumptions(threshold=0, sigma=1, epsilon=0)
ROBUST = Assumptions(threshold=0, sigma=1, epsilon=0.05)


class Greedy(IndexPolicy):
    def index(self, view):
        return Likeliest.of(view)


def task(rounds, budget, assumptions=CLEAN, **fields):
    fields = {"n_arms": 100, "non_nulls": 6, "effects": 0.6, **fields}
    return Scenario(budget=budget, batch_size=budget // rounds, assumptions=assumptions, **fields)


@pytest.mark.parametrize(
    ("scenario", "least"),
    [
        (task(2, 1000, null_effects=-1), 0.8),
        (task(3, 2100), 0.77),
        (task(3, 1500, Assumptions(threshold=0, sigma=3, epsilon=0), effects=1), 0.8),
        (task(3, 1500, noise={"name": "lognorm", "s": 1}, scales=0.46), 0.93),
        (task(3, 1500, ROBUST, effects=1, contamination={"rate": 0.05, "attack": "both"}), 0.9),
        (
            task(
                3, 3000, Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0), effects=0.2
            ).replace(noise="bernoulli"),
            0.57,
        ),
    ],
    ids=["low nulls", "weak", "loose sigma", "skewed", "attacked", "clicks"],
)
def test_planned_rounds_beat_a_greedy_fill(scenario, least):
    planned, greedy = compare(scenario, [Adaptive, Greedy], trials=40).summaries
    assert planned.tpr > max(greedy.tpr, least)


@pytest.mark.parametrize("rate", [0, 0.02])
def test_huge_effects_that_could_pass_for_outliers_are_confirmed_in_the_last_round(rate):
    scenario = task(2, 600, ROBUST, n_arms=300, effects=20, contamination={"rate": rate})
    assert compare(scenario, Adaptive, trials=10).summaries[0].tpr > 0.9


def screened(budget, n_arms=60):
    """An agent after an even first round, in which the first five arms stand out."""
    rng, means = np.random.default_rng(0), np.where(np.arange(n_arms) < 5, 0.7, -0.7)
    agent = EBHAgent(Adaptive(), n_arms, CLEAN, budget=budget)
    arms = agent.ask(6 * n_arms)
    assert (np.bincount(arms) == 6).all()
    agent.tell(arms, rng.normal(means[arms]))
    return agent


def test_the_last_round_goes_to_a_few_arms_in_earnest():
    plan = np.bincount(screened(budget=600).ask(240), minlength=60)
    assert plan[:5].sum() > plan[5:].sum()
    assert np.count_nonzero(plan) <= 10


def test_pending_pulls_count_towards_an_arms_share():
    agent = screened(budget=840)
    first, second = (np.bincount(agent.ask(240), minlength=60) for _ in range(2))
    assert np.count_nonzero(first + second) < 30
    assert (first + second).max() < 160


def test_a_copy_plans_as_the_original_does():
    agent = screened(budget=1000)
    copy = pickle.loads(pickle.dumps(agent))
    for each in (copy, agent):
        each.tell(np.full(9, 7), np.full(9, 0.8))
    assert copy.ask(200).tolist() == agent.ask(200).tolist()


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([None, 30, 300, 10**6]),
    st.sampled_from([CLEAN, ROBUST, Assumptions(threshold=0.1, bounds=(0, 1), epsilon=0.01)]),
    st.sampled_from([[0], [1], [0, 1], [-np.inf, 0.2, 1e300], np.linspace(0, 1, 50).tolist()]),
)
def test_any_values_give_a_full_batch_of_open_arms(seed, n_arms, budget, assumptions, values):
    rng = np.random.default_rng(seed)
    agent = EBHAgent(Adaptive(), n_arms, assumptions, budget=budget, allow_invalid=True)
    for size in rng.integers(8, 120, 3):
        arms = agent.ask(size)
        assert arms.size == size
        assert agent.view.rejected.all() or not agent.view.rejected[arms].any()
        told = arms[: rng.integers(size + 1)]
        agent.tell(told, rng.choice(values, told.size))


@given(st.integers(0, 10**6), st.integers(1, 60))
def test_the_knapsack_spends_its_supply_as_well_as_can_be(seed, capacity):
    """With diminishing returns, the best plan takes the largest gains."""
    gains = -np.sort(-np.random.default_rng(seed).uniform(0.01, 0.1, (10, 6)))
    values, sizes = np.pad(gains.cumsum(axis=1), ((0, 0), (1, 0))), np.arange(7.0)
    plan = whole_samples(allocate(values, np.ones(10), sizes, capacity), sizes, capacity, 6)
    assert plan.sum() == capacity
    best = np.sort(gains.ravel())[-capacity:].sum()
    assert values[np.arange(10), plan].sum() == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("repeats", [1, 25, 200])
def test_analyze_plans_a_round_within_the_repeats(repeats):
    rng, arms = np.random.default_rng(1), np.repeat(np.arange(60), 6)
    table = pd.DataFrame({"arm": arms, "value": rng.normal(np.where(arms < 5, 0.7, -0.7))})
    options = {"threshold": 0, "sigma": 1, "epsilon": 0, "repeats": repeats}
    planned = analyze(table, arm="arm", value="value", next=200, remaining=200, **options).planned
    plan = np.bincount([int(row.arm) for row in planned], minlength=60)
    assert plan.sum() == min(200, 60 * repeats)
    assert plan.max() <= repeats
    assert plan[:5].sum() >= min(3 * repeats, 120)


def test_a_plain_policy_hears_of_each_batch():
    class Listener:
        def expect(self, view, size, cap):
            heard.append((size, cap))

        def choose(self, view):
            return 0

    heard = []
    agent = EBHAgent(Listener(), 3, CLEAN)
    agent.ask(), agent.ask(5)
    assert heard == [(5, 5)]
