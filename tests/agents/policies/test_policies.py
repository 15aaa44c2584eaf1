import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import UCB, EBHAgent, EProcess, MeanBased, Uniform
from bmt_gym import compare
from tests import reference
from tests.reference import PAPER


def follows(policy, score, seed, n_arms=7):
    """At every pull, the policy picks the unrejected arm with the best plainly computed score."""
    rng = np.random.default_rng(seed)
    agent, samples = EBHAgent(policy, n_arms, PAPER), [[] for _ in range(n_arms)]
    for _ in range(120):
        scores = np.array([score(agent, arm, samples[arm]) for arm in range(n_arms)], float)
        scores[agent.discoveries] = -np.inf
        arm = agent.ask()
        assert scores[arm] == pytest.approx(scores.max(), abs=1e-9)
        samples[arm].append(rng.normal(arm / 4) + 30 * (rng.random() < 0.1))
        agent.tell(arm, samples[arm][-1])


@given(st.integers(0, 10**6))
def test_e_process_pulls_the_largest_e_value(seed):
    follows(EProcess(), lambda agent, arm, _: agent.log_e_values[arm], seed)


@given(st.integers(0, 10**6), st.sampled_from([(None, 0.2), ("printed", 0.05), (0.5, 0.5), (0, 0)]))
def test_mean_based_pulls_the_best_trimmed_mean(seed, trims):
    def score(agent, arm, values):
        return reference.trimmed_mean(values, trims[1]) + 2 / len(values) ** 0.5 if values else 1e9

    follows(MeanBased(trim=trims[0]), score, seed)


def test_mean_based_takes_another_bonus():
    def score(agent, arm, values):
        return np.mean(values) + 0.5 / len(values) ** 0.5 if values else 1e9

    follows(MeanBased(trim=0, bonus=0.5), score, 0)


def test_ucb_pulls_the_highest_bound():
    def score(agent, arm, values):
        n = len(values) or 1
        terms = (
            2 * math.log(20) + 6 * math.log(math.log(20)) + 3 * math.log(math.log(math.e * n / 2))
        )
        return np.mean(values) + math.sqrt(terms / n) if values else 1e9

    follows(UCB(), score, seed=0)


def test_uniform_goes_round_the_unrejected_arms():
    agent = EBHAgent(Uniform(), 4, PAPER)
    agent.tell(1, [9.0] * 30)
    assert agent.ask(6).tolist() == [0, 2, 3, 0, 2, 3]


@pytest.mark.parametrize(
    ("policy", "total"),
    [(EProcess(burn_in="printed"), 22_600), (MeanBased(schedule="printed"), 162_000)],
)
def test_the_printed_schedules_start_evenly(policy, total):
    agent = EBHAgent(policy, 50, PAPER)
    agent.tell(np.arange(50), np.where(np.arange(50) == 9, 0.5, -0.5))
    while len(set(arms := agent.ask(50))) == 50 and agent.view.pulls < 2 * total:
        agent.tell(arms, np.where(arms == 9, 0.1, -0.5))
    assert agent.view.pulls == pytest.approx(total, rel=0.002)


def test_a_compiled_policy_can_be_extended_in_python():
    class Counting(MeanBased):
        def choose(self, view):
            return super().choose(view)

    plain, compiled = (compare("paper", policy, trials=1) for policy in (Counting, MeanBased))
    assert plain.rejections["pull"].tolist() == compiled.rejections["pull"].tolist()


@pytest.mark.parametrize(
    ("method", "low", "high"),
    [
        ("uniform/catoni", 8700, 9700),
        ("e-process/catoni", 840, 990),
        ("mean-based/catoni", 0, 1100),
    ],
)
def test_the_papers_methods_take_the_expected_pulls(method, low, high):
    (summary,) = compare("paper", method, trials=2000).summaries
    assert low < summary.pulls_to_target < high


def test_thompson_beats_uniform_on_clean_data():
    thompson, uniform = compare("clean", ["thompson", "uniform"], trials=200).summaries
    assert thompson.pulls_to_target < 0.6 * uniform.pulls_to_target
