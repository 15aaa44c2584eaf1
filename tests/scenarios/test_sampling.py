"""What arms return, seen through the vector environment."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from bmt_gym import check_evidence, compare
from bmt_gym.scenarios.attacks import ATTACKS, LOW, Attack
from tests.plain import count_the_past
from tests.reference import PAPER

ALL_NULL, ALL_NON_NULL = {"non_nulls": 0}, {"non_nulls": 4}


def draw(scenario="quiet", envs=400, steps=50, arm=0, **changes):
    """Samples of one arm, with a column for each episode."""
    fields = {"stop": "budget", **({} if "replay" in changes else {"n_arms": 4}), **changes}
    env = gym.make_vec("bmt_gym/MultipleTesting-v0", envs, scenario=scenario, **fields)
    env.reset(seed=0)
    return np.array([env.step(np.full(envs, arm))[4]["sample"] for _ in range(steps)])


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("normal", stats.norm(1)),
        ({"name": "t", "df": 3}, stats.t(3, 1)),
        ({"name": "gamma", "a": 2}, stats.gamma(2, -1)),
        (stats.expon(scale=3), stats.expon(-2, 3)),
        (stats.Uniform(a=0, b=4), stats.uniform(-1, 4)),
    ],
)
def test_noise_is_centred_on_the_mean(noise, law):
    assert stats.kstest(draw(noise=noise, **ALL_NON_NULL).ravel(), law.cdf).pvalue > 1e-3


def test_bernoulli_noise_and_scales():
    flips = draw(noise="bernoulli", effects=0.2, assumptions={"threshold": 0.1}, **ALL_NON_NULL)
    assert set(flips.ravel()) == {0, 1}
    assert flips.mean() == pytest.approx(0.3, abs=0.015)
    assert draw(arm=2, scales=[1, 1, 5, 1], **ALL_NULL).std() == pytest.approx(5, rel=0.03)


def test_the_papers_outliers_follow_scipys_stable_law():
    ours = draw(contamination={"rate": 1}).ravel()
    theirs = stats.levy_stable.rvs(0.75, 0.5, loc=1000, size=20_000, random_state=0)
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3


def test_contamination_can_differ_by_class():
    contamination = {"rate": 0.1, "null_outliers": 50, "non_null_outliers": -50, "null_rate": 0.3}
    assert (draw(contamination=contamination, **ALL_NULL) == 50).mean() == pytest.approx(0.3, 0.05)
    non_null = draw(contamination=contamination, **ALL_NON_NULL)
    assert (non_null == -50).mean() == pytest.approx(0.1, 0.1)


def test_the_truth_is_drawn_anew_each_episode():
    assert (draw(scales=0, non_nulls=1, envs=2000, steps=1) == 1).mean() == pytest.approx(
        0.25, 0.15
    )
    effects = draw(scales=0, effects={"low": 1, "high": 2}, steps=2, **ALL_NON_NULL)
    assert (effects[0] == effects[1]).all()
    assert stats.kstest(effects[0], stats.uniform(1, 1).cdf).pvalue > 1e-3
    marks = draw(contamination=[{"rate": 1, "outliers": 7}, {"rate": 1, "outliers": 8}])
    assert set(marks.mean(axis=0)) == {7, 8}
    rates = (draw(contamination={"rate": {"low": 0, "high": 1}, "outliers": 7}) == 7).mean(axis=0)
    assert rates.std() > 0.25
    counts = compare("paper", "uniform", non_nulls={"low": 1, "high": 3}, budget=1).trials
    assert set(counts["non_nulls"]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("attack", "raised", "lowered"), [("inflate", 0.2, 0), ("suppress", 0, 0.2), ("both", 0.2, 0.2)]
)
def test_blind_attacks(attack, raised, lowered):
    contamination = {"rate": 0.2, "attack": attack}
    nulls, non_nulls = (draw(contamination=contamination, **c) for c in (ALL_NULL, ALL_NON_NULL))
    assert (nulls == 1000).mean() == pytest.approx(raised, abs=0.01)
    assert (non_nulls == -1000).mean() == pytest.approx(lowered, abs=0.01)


def test_mimics_look_like_the_other_class():
    values = draw(effects=100, contamination={"rate": 0.2, "attack": "mimic"})
    high = values > 50
    assert np.minimum(high.mean(axis=0), 1 - high.mean(axis=0)).mean() == pytest.approx(0.2, 0.1)
    assert stats.kstest((values - 100 * high).ravel(), "norm").pvalue > 1e-3


def test_peeking_replaces_the_most_telling_values():
    contamination, cut = {"rate": 0.1, "attack": "peeking"}, stats.norm.ppf(0.9)
    nulls, non_nulls = (draw(contamination=contamination, **c) for c in (ALL_NULL, ALL_NON_NULL))
    assert nulls.min() == pytest.approx(-cut, abs=0.01)
    assert non_nulls.max() == pytest.approx(1 + cut, abs=0.01)
    assert (nulls == 1000).mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("rate", [0.02, 0.3])
@pytest.mark.parametrize("noise", [{"name": "binom", "n": 3, "p": 0.4, "loc": 0.1}, 0.0])
def test_peeking_keeps_its_rate_under_discrete_noise(noise, rate):
    for arms in (ALL_NULL, ALL_NON_NULL):
        values = draw(noise=noise, contamination={"rate": rate, "attack": "peeking"}, **arms)
        assert (abs(values) == 1000).mean() == pytest.approx(rate, rel=0.1)


@pytest.mark.parametrize("attack", [count_the_past, "tests.plain:count_the_past"])
def test_a_users_attack_sees_only_its_own_episode(attack):
    values = draw(envs=100, steps=21, budget=10, contamination={"rate": 0.3, "attack": attack})
    for episode in (values[:10], values[11:]):
        step, _ = np.nonzero(episode > 500)
        assert step.size == pytest.approx(300, rel=0.2)
        assert (episode[episode > 500] == 1000 + step).all()


def test_one_line_names_a_new_attack(monkeypatch):
    attack = Attack("counts", null="tests.plain:count_the_past", non_null=LOW, peeks=True)
    monkeypatch.setitem(ATTACKS, "counting", attack)
    values = draw(effects=50, non_nulls=2, contamination={"rate": 0.2, "attack": "counting"})
    step, _ = np.nonzero(values > 500)
    assert (values[values > 500] == 1000 + step).all()
    assert (values > 500).mean() == pytest.approx((values == -1000).mean(), abs=0.03)
    assert values[values > -1000].min() == pytest.approx(stats.norm.ppf(0.2), abs=0.01)
    for peeking in (True, False):
        check = check_evidence("catoni", PAPER.replace(peeking=peeking), trials=2, pulls=5)
        assert ("one effect, counting" in str(check)) == peeking
