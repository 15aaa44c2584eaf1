import numpy as np
import pytest

from bmt_agents import Adaptive, EBHAgent, Learned
from bmt_gym import Assumptions

POLICIES = {
    "adaptive": Adaptive(),
    "learned": Learned(),
    "sampling": Learned(Learned().weights._replace(choice="sample")),
}


@pytest.fixture(params=POLICIES)
def policy(request):
    return POLICIES[request.param]


def first_asked(policy, readings, epsilon, n, budget=None):
    """The next `n` arms and any discoveries, after a row of readings for each arm."""
    assumed = Assumptions(threshold=0, sigma=1, epsilon=epsilon)
    agent = EBHAgent(policy, len(readings), assumed, budget=budget, seed=0)
    agent.tell(np.repeat(np.arange(len(readings)), readings.shape[1]), readings.ravel())
    return set(agent.ask(n).tolist()) | set(agent.discoveries)


@pytest.mark.parametrize("epsilon", [0, 0.01, 0.05])
@pytest.mark.parametrize("effect", [6, 25, 1000])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_huge_readings_come_before_modest_ones(policy, epsilon, effect, rows):
    means = np.repeat([0, -effect, 2, effect], [300, 3, 6, 4])
    readings = means[:, None] + np.random.default_rng(rows).normal(0, 0.4, (means.size, rows))
    assert first_asked(policy, readings, epsilon, 4) >= set(range(309, 313))


@pytest.mark.parametrize("epsilon", [0, 0.01, 0.05])
@pytest.mark.parametrize("budget", [None, 4000])
@pytest.mark.parametrize(("noise", "weakest"), [(0.9, 5), (0.3, 2)])
def test_a_screens_strongest_wells_are_measured_again(policy, epsilon, budget, noise, weakest):
    rng = np.random.default_rng(0)
    readings, hits = rng.normal(0, noise, (3000, 1)), rng.choice(3000, 90, replace=False)
    readings[hits, 0] = np.geomspace(weakest, 40, 90)
    assert first_asked(policy, readings, epsilon, 96, budget) >= set(hits.tolist())


def test_an_outlier_costs_one_more_pull(policy):
    agent = EBHAgent(policy, 50, Assumptions(threshold=0, sigma=1, epsilon=0.1), seed=0)
    agent.tell(np.arange(50), np.append(np.resize([1.0, -1.0], 49), 500))
    assert agent.ask() == 49
    agent.tell(49, -2.0)
    assert agent.ask() != 49
