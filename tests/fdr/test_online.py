import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from online_fdr.p_values.investing.lond.lond import Lond
from online_fdr.p_values.investing.lord.plus_plus import LordPlusPlus

from bmt_gym import online_rule

PUBLISHED_SCALE = 0.07720838


def levels(rule, verdicts):
    seen = [rule.level]
    for verdict in verdicts:
        rule.record(verdict)
        seen.append(rule.level)
    return np.array(seen)


def test_lord_3_check_values():
    expected = [0.00242602, 0.00052758, 0.00470872, 0.00102400, 0.00087216, 0.00681427]
    rule = online_rule("lord-3", 0.1, wealth=0.05)
    assert levels(rule, [0, 1, 0, 0, 1]) == pytest.approx(expected, abs=5e-9)


def test_the_simple_rules():
    first, second = 0.07 * np.log(2), 0.07 * np.log(2) / (2 * np.exp(np.sqrt(np.log(2))))
    expected = {
        "lord-2015": [first, second, first],
        "bonferroni": 6 / (np.pi * np.arange(1, 4)) ** 2,
        "uncorrected": [1, 1, 1],
    }
    for name, shares in expected.items():
        assert levels(online_rule(name, 0.1), [0, 1]) == pytest.approx(0.1 * np.array(shares))


@pytest.mark.parametrize("name", ["lond", "lord++"])
def test_agreement_with_online_fdr(name):
    theirs = Lond(0.1) if name == "lond" else LordPlusPlus(0.1, wealth=0.05)
    ours = online_rule({"name": name, "scale": PUBLISHED_SCALE}, 0.1)
    for p_value in np.random.default_rng(0).random(400) ** 8:
        level = ours.level
        assert ours.test(p_value) == theirs.test_one(p_value)
        assert level == pytest.approx(theirs.last_test_level, rel=1e-9)
    assert 50 < ours.rejections < 350


@given(st.sampled_from(["lord-2015", "lord-3", "lord++"]), st.lists(st.booleans(), max_size=200))
def test_lord_never_spends_more_than_it_has_earned(name, verdicts):
    spent = levels(online_rule(name, 0.1, scale=PUBLISHED_SCALE), verdicts).cumsum()
    assert (spent <= 0.1 * (1 + np.cumsum([0, *verdicts]))).all()


@pytest.mark.parametrize("name", ["lond", "lord-2015", "lord-3", "lord++", "bonferroni"])
def test_exact_p_values_keep_the_fdr_that_uncorrected_tests_lose(name):
    def fdr(name):
        rng, shares = np.random.default_rng(1), []
        for null in rng.random((150, 100)) < 0.9:
            rule = online_rule(name, 0.1)
            rejected = np.array([rule.test(p) for p in rng.random(100) * np.where(null, 1, 1e-4)])
            shares.append((rejected & null).sum() / max(rejected.sum(), 1))
        return np.mean(shares)

    assert fdr(name) < 0.1 < fdr("uncorrected")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: online_rule("lord3"), "did you mean 'lord-3'"),
        (lambda: online_rule("lond", 1.0), "fdr"),
        (lambda: online_rule("lond", scale=0.2), "scale"),
        (lambda: online_rule("lond", wealth=0.01), "wealth"),
        (lambda: online_rule("lord++", 0.1, wealth=0.1), "wealth"),
        (lambda: online_rule().test(np.nan), "p-value"),
        (lambda: online_rule().record(0.03), "True or False"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
