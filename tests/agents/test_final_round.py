"""`ask(n, final=True)`, and scenarios whose last batch is final."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmt_agents import Adaptive, EBHAgent, Uniform
from bmt_gym import Assumptions, Method, Policy, Scenario, analyze, compare

RATES = Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0)


def task(**changes):
    fields = {"n_arms": 200, "non_nulls": 10, "effects": 0.15, "noise": "bernoulli", "final": True}
    fields |= {"assumptions": RATES, "budget": 15_000, "batch_size": 7500}
    return Scenario(**fields | changes)


def play(agent, rng, rates, size, final=False):
    arms = agent.ask(size, final=final)
    agent.tell(arms, values := rng.binomial(1, rates[arms]).astype(float))
    return arms, values


@pytest.mark.parametrize("direction", ["above", "below", "both"])
@pytest.mark.parametrize("control", [None, 3])
def test_one_look_agrees_with_analyze(rng, direction, control):
    assumed = RATES.replace(threshold=0.3 * (control is None), direction=direction)
    agent = EBHAgent(Uniform(), 7, assumed, control=control)
    arms, values = play(agent, rng, np.linspace(0.15, 0.45, 7), 3500, final=True)
    table = pd.DataFrame({"arm": range(7), "n": np.bincount(arms), "k": np.bincount(arms, values)})
    terms = {"threshold": assumed.threshold, "direction": direction, "control": control}
    expected = analyze(table, successes="k", trials="n", epsilon=0, final=True, **terms)
    report, tested = agent.report(), np.arange(7) != control
    penalty = 2.45 if control and direction == "both" else 1  # 1 + 1/2 + … + 1/6
    assert report.p_values[tested] == pytest.approx((penalty * expected.p_values).clip(max=1))
    assert report.discoveries == agent.discoveries != []
    assert (report.directions[tested] == expected.directions)[report.rejected[tested]].all()


def test_it_keeps_the_earlier_discoveries_and_then_takes_no_more(rng):
    agent, rates = EBHAgent(Adaptive(), 30, RATES), np.linspace(0.1, 0.7, 30)
    play(agent, rng, rates, 1500)
    before, earlier = agent.discoveries, agent.log_e_values
    arms = agent.ask(1500, final=True)
    values = rng.binomial(1, rates[arms]).astype(float)
    agent.tell(arms[2:], values[2:])
    assert agent.discoveries == before != []
    with pytest.raises(ValueError, match="2 are outstanding"):
        agent.report()
    with pytest.raises(ValueError, match="at one of the bounds"):
        agent.tell(int(arms[1]), 0.5)
    agent = pickle.loads(pickle.dumps(agent))
    agent.cancel(arms[0])
    agent.tell(int(arms[1]), values[1])
    n, k = np.bincount(arms, None, 30), np.bincount(arms[1:], values[1:], 30)  # one counts as 0
    expected = (stats.binom.sf(k - 1, n, 0.3) / np.exp(earlier)).clip(max=1)
    assert agent.report().p_values == pytest.approx(expected)
    assert set(before) < set(agent.discoveries)
    for more in (agent.ask, lambda: agent.tell(0, 1.0)):
        with pytest.raises(ValueError, match="make a new agent"):
            more()


def test_against_a_control_it_begins_from_the_e_values_as_they_are_now():
    agent, users = EBHAgent(Uniform(), 3, RATES.replace(threshold=0), control=0), np.arange(1000)
    agent.tell(np.repeat([0, 1, 2], 1000), np.r_[users < 100, users < 150, users < 100] * 1.0)
    agent.tell(0, (users[:120] < 40) * 1.0)
    earlier = np.exp(agent.log_e_values[1])
    agent.cancel(agent.ask(30, final=True))
    assert agent.report().p_values[1] == pytest.approx(min(1 / earlier, 1))


def test_a_test_with_no_exact_p_value_is_refused_before_it_is_planned():
    agent = EBHAgent(Uniform(), 3, Assumptions(threshold=0, sigma=1, epsilon=0))
    with pytest.raises(ValueError, match="a mean has no exact test"):
        agent.ask(30, final=True)
    assert agent.ask(3).size == 3
    with pytest.raises(ValueError, match="all at one of the bounds"):
        task(noise="uniform", scales=0.1)


class Chaser(Policy):
    """After an even round, it measures only the three largest e-values."""

    def choose(self, view):
        leaders = np.argsort(-view.log_e_values)[: 3 if view.pulls else None]
        return leaders[view.pending[leaders].argmin()]


@pytest.mark.parametrize("is_broken", [False, True])
def test_the_fdr_holds_only_if_the_last_round_is_declared_first(rng, is_broken):
    """The broken variant looks at each round as if it were final, and stops at a discovery."""
    errors, rates = [], np.full(10, 0.3)
    for _ in range(300):
        agent = EBHAgent(Chaser(), 10, RATES, fdr=0.2)
        play(agent, rng, rates, 100)
        for _ in range(25 if is_broken else 1):
            results = play(twin := pickle.loads(pickle.dumps(agent)), rng, rates, 90, final=True)
            if twin.discoveries:
                break
            agent.tell(*results)
        errors.append(bool(twin.discoveries))
    assert (np.mean(errors) > 0.2 + 2 * stats.sem(errors)) == is_broken


@pytest.mark.parametrize("non_nulls", [0, 10])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"assumptions": RATES.replace(direction="both")},
        {"assumptions": RATES.replace(threshold=0), "control": 0.3},
        {"assumptions": RATES.replace(epsilon=0.05), "contamination": {"rate": 0.05}},
    ],
)
def test_the_fdr_holds_in_simulation(changes, non_nulls):
    sizes = {"n_arms": 20, "non_nulls": non_nulls, "budget": 2000, "batch_size": 1000}
    result = compare(task(fdr=0.2, **sizes, **changes), ["uniform", "e-process"], trials=2000)
    assert (result.summary["fdr"] <= 0.2 * (1 - non_nulls / 20) + 0.015).all()


def test_a_final_round_gains_power_under_either_form_of_e_bh():
    methods = [Method(rule=rule, policy="adaptive") for rule in ("e-bh", "closed-e-bh")]
    final, usual = (compare(task(final=each), methods, trials=150) for each in (True, False))
    assert final.summary["tpr"].min() > usual.summary["tpr"].max() + 0.04
    once = compare(task(budget=30_000, batch_size=30_000), "uniform", trials=200)
    assert once.summaries[0].tpr > 0.8


def test_an_environment_judges_the_last_round_as_compare_does():
    env, tprs = gym.make("bmt_gym/Rounds-v0", scenario=task(budget=30_000, batch_size=30_000)), []
    for seed in range(50):
        env.reset(seed=seed)
        tprs.append(env.step(np.zeros(16))[4]["tpr"])
    assert np.mean(tprs) > 0.75
