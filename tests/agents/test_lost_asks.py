"""Asks that are cancelled, or are never told."""

import collections
import pickle

import numpy as np
import pytest

from bmt_agents import LUCB, Adaptive, EBHAgent, Learned, StreamAgent, Uniform
from bmt_gym import Assumptions

NOISE = Assumptions(threshold=0, sigma=1, epsilon=0.02)
MEANS = np.repeat([0, 1.0], [27, 3])


def share_found(policy, direction, control, cancels):
    rng, found = np.random.default_rng(0), 0
    for _ in range(8):
        budget = 600 if control is None else 1500
        terms = NOISE.replace(direction=direction)
        agent = EBHAgent(policy(), 30, terms, control=control, budget=budget, seed=0)
        while agent.view.remaining:
            arm = agent.ask()
            if rng.random() > 0.3:
                agent.tell(arm, rng.normal(MEANS[arm]))
            elif cancels:
                agent.cancel(arm)
        found += MEANS[agent.discoveries].sum()
    return found / 24


@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize(
    ("policy", "direction", "control"),
    [
        (Adaptive, "above", None),
        (Adaptive, "both", None),
        (Adaptive, "above", 0),
        (Learned, "above", None),
    ],
)
def test_lost_asks_starve_no_arm(policy, direction, control, cancels):
    assert share_found(policy, direction, control, cancels) > 0.9


@pytest.mark.parametrize("direction", ["above", "below", "both"])
def test_a_cancelled_arm_is_next_again(direction):
    agent = EBHAgent(Uniform(), 5, NOISE.replace(direction=direction))
    agent.cancel(2)  # which was never asked for
    agent.ask(10)
    agent.cancel([3, 1, 3, 3])
    assert agent.view.pending.tolist() == [2, 1, 2, 0, 2]
    assert pickle.loads(pickle.dumps(agent)).ask(3).tolist() == [3, 1, 3]
    with pytest.raises(ValueError, match="from 0 to 4"):
        agent.cancel([0, 5])


def test_rounds_count_cancelled_asks_as_spent():
    """The second round is then the last, which gives an arm enough to be found, or nothing."""
    rng, means = np.random.default_rng(0), np.repeat([0, 1.0], [180, 20])
    agent, twin = (EBHAgent(Adaptive(), 200, NOISE, budget=budget) for budget in (1500, 1000))
    arms = np.arange(600) % 200
    values = rng.normal(means[arms])
    for each in agent, twin:
        each.tell(arms, values)
    agent.cancel(agent.ask(500))
    assert np.unique(agent.ask(400)).tolist() == np.unique(twin.ask(400)).tolist()


def test_results_that_come_in_order_are_awaited_however_late():
    rng, agent = np.random.default_rng(0), EBHAgent(Adaptive(), 30, NOISE)
    waiting = collections.deque(agent.ask() for _ in range(50))
    for _ in range(500):
        arm = waiting.popleft()
        agent.tell(arm, rng.normal(MEANS[arm]))
        waiting.append(agent.ask())
        assert agent.view.pending.sum() == 50


def test_an_arm_that_never_answers_does_not_take_over():
    agent, asks = EBHAgent(Uniform(), 20, NOISE), np.zeros(20)
    for _ in range(4000):
        asks[arm := agent.ask()] += 1
        if arm:
            agent.tell(arm, 0.0)
    assert asks[0] < 4 * asks[1]


def test_a_stream_gets_over_lost_asks():
    rng, agent = np.random.default_rng(0), StreamAgent(LUCB(), NOISE)
    for _ in range(2):
        agent.start(3)
        agent.cancel(agent.ask(10))
        assert not agent.view.pending.any()
        for is_lost in rng.random(3000) < 0.3:
            arm = agent.ask()
            if not is_lost:
                agent.tell(arm, rng.normal())
        assert agent.view.pending.sum() < 200  # of about 900
        agent.stop()
