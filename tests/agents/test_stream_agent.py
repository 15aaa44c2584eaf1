import pickle

import numpy as np
import pytest

from bmt_agents import LUCB, Adaptive, EBHAgent, EvenSplit, StreamAgent
from bmt_gym import Assumptions, online_rule

GAUSSIAN = {"sigma": 1.0, "epsilon": 0.0, "sub_gaussian": True}


def run(agent, means, rng):
    agent.start(len(means))
    while not agent.done:
        arm = agent.ask()
        agent.tell(arm, rng.normal(means[arm]))
    return agent.stop()


def test_a_stream_of_experiments_of_different_sizes():
    agent, rule, rng = StreamAgent(LUCB(), GAUSSIAN), online_rule(), np.random.default_rng(0)
    for means in ([0, 1, 3], [2, 0], [0] * 99 + [4], [0, 2], [0, 0, 0, 3, 0], [0, 2]):
        assert (agent.level, agent.p_value) == (rule.level, 1)
        decision = run(agent, means, rng)
        assert decision.arm == np.argmax(means)
        assert decision.rejected == rule.test(decision.p_value) == (decision.arm > 0)
    assert agent.discoveries == {0: 2, 2: 99, 3: 1, 4: 3, 5: 1}


@pytest.mark.parametrize("margin", [0.0, 0.4])
@pytest.mark.parametrize("means", [[0, 1.5], [0, 0.2, 1.5, 1, -1], [1, 0, 0.2]])
def test_lucb_pulls_and_stops_as_the_paper_says(means, margin):
    agent = StreamAgent(LUCB(), GAUSSIAN, evidence="lil", margin=margin)
    rng = np.random.default_rng(0)
    agent.start(len(means))
    view, due = agent.view, set(range(len(means)))
    while not agent.done:
        arm = agent.ask()
        due.remove(arm)
        agent.tell(arm, rng.normal(means[arm]))
        best = view.estimates.argmax()
        rival = np.where(np.arange(len(means)) == best, -np.inf, view.upper).argmax()
        control_wins = view.lower[0] > view.upper[1:].max() - margin
        best_wins = view.lower[best] > max(view.upper[rival] - margin, view.upper[0] + margin)
        assert agent.done == (control_wins or best_wins)
        due = due or {best, rival, *([0, 1 + view.upper[1:].argmax()] if margin else [])}
    assert agent.stop().arm == np.argmax(means)


def test_a_margin_keeps_the_control_against_a_slight_improvement():
    decision = run(StreamAgent(LUCB(), GAUSSIAN, margin=1), [0, 0.5], np.random.default_rng(0))
    assert (decision.arm, decision.rejected) == (0, False)


def test_stopping_by_hand_and_by_budget():
    agent = StreamAgent(LUCB(), GAUSSIAN, budget=30)
    agent.start(3)
    assert agent.stop()[:4] == (0, 1.0, False, 0)
    agent.start(3)
    agent.tell([0, 1, 2] * 5, [0, 9.0, 9.1] * 5)
    assert not agent.done
    agent.stop()
    assert agent.discoveries == {1: 2}
    assert run(agent, [0, 0], np.random.default_rng(0)).pulls == 30


def test_a_batch_is_one_look_whatever_its_order():
    agent = StreamAgent(LUCB(), GAUSSIAN)
    agent.start(2)
    values = np.sort(np.random.default_rng(0).normal(size=2000))
    agent.tell(np.tile([0, 1], 2000), np.column_stack([values, values[::-1]]).ravel())
    assert agent.p_value == 1


def test_a_pickled_agent_carries_on_alone():
    agent = StreamAgent(LUCB(), {"sigma": 1.0, "epsilon": 0.0})
    agent.start(2)
    agent.tell([0, 1], [0.0, 1.0])
    twin, batch = pickle.loads(pickle.dumps(agent)), ([0, 1] * 5000, [0.0, 1.0] * 5000)
    twin.tell(*batch)
    assert (agent.view.pulls, twin.view.pulls) == (2, 10_002)
    agent.tell(*batch)
    assert twin.p_value == agent.p_value < 1e-6


def test_mistakes_are_named_and_change_nothing():
    agent = StreamAgent(LUCB(), Assumptions(threshold=5, **GAUSSIAN))
    for idle in (agent.ask, agent.stop, lambda: agent.tell(0, 1.0)):
        with pytest.raises(ValueError, match="call start"):
            idle()
    with pytest.raises(ValueError, match="includes the control"):
        agent.start(1)
    agent.start(5)
    agent.stop()
    agent.start(2)
    for mistake, message in (
        (lambda: agent.start(2), "call stop"),
        (lambda: agent.tell(2, 1.0), "from 0 to 1"),
        (lambda: agent.tell([0, 1], [1.0, np.nan]), "NaN"),
        (lambda: StreamAgent(LUCB(), {"sigma": 1, "epsilon": 0}, evidence="lil"), "sub_gaussian"),
        (lambda: StreamAgent(LUCB(), GAUSSIAN, evidence="bounded"), "needs bounds"),
        (lambda: StreamAgent(LUCB(), GAUSSIAN, margin=np.nan), "margin"),
        (lambda: StreamAgent(Adaptive(), GAUSSIAN), "cannot run a stream"),
        (lambda: EBHAgent(EvenSplit(), 2, Assumptions(threshold=0, **GAUSSIAN)), "StreamAgent"),
    ):
        with pytest.raises(ValueError, match=message):
            mistake()
    assert agent.view.pulls == 0


def test_stopping_by_hand_does_not_crown_one_lucky_click():
    agent = StreamAgent(LUCB(), {"bounds": (0, 1), "epsilon": 0}, fdr=0.1)
    agent.start(3)
    for arm, clicks, views in ((0, 200, 2000), (1, 600, 2000), (2, 1, 1)):
        agent.tell(arm, np.arange(views) < clicks)
    with pytest.raises(ValueError, match="running"):
        agent.start(2)
    assert agent.stop().rejected
    assert agent.discoveries == {0: 1}


def test_only_a_variant_that_was_shown_to_beat_the_control_is_a_discovery():
    agent = StreamAgent(LUCB(), {"bounds": (0, 1), "epsilon": 0}, fdr=0.1)
    agent.start(3)
    for arm, clicks, views in ((0, 2000, 20_000), (1, 2500, 20_000), (2, 8, 50)):
        agent.tell(arm, np.arange(views) < clicks)
    assert agent.view.estimates.argmax() == 2
    assert agent.stop()[::2] == (1, True, agent.decisions[0].level)


@pytest.mark.parametrize("batch", [1, 50])
def test_a_control_that_leads_gets_the_root_of_k_times_the_pulls(batch):
    agent = StreamAgent(LUCB(), GAUSSIAN)
    agent.start(17)
    agent.tell(np.arange(17), 0.01 * (np.arange(17) == 0))
    while agent.view.pulls < 20_000:
        arms = agent.ask(batch)
        agent.tell(arms, 0.01 * (arms == 0))
    assert agent.view.counts[0] / agent.view.counts[1:].mean() == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("evidence", ["auto", "lil"])
def test_an_arm_that_is_slow_to_report_gets_only_its_share(evidence):
    agent = StreamAgent(LUCB(), GAUSSIAN, evidence=evidence)
    agent.start(3)
    agent.ask(3)
    agent.tell([0, 1], [0.1, 0.2])
    assert np.bincount(agent.ask(300)).tolist() == [100] * 3
