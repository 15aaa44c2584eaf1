import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions
from bmt_gym.evidence.bets import Model, capped_bets
from bmt_gym.evidence.catoni import Catoni
from tests import reference
from tests.plain import OneBet, Told
from tests.reference import PAPER, log_e_after

SAMPLES = [1, -0.5, 1000, 2]
CLEAN = Assumptions(threshold=1.0, sigma=2.0, epsilon=0.0, sub_gaussian=True)
VARIED = [
    PAPER,
    CLEAN,
    CLEAN.replace(epsilon=0.01),
    Assumptions(threshold=-3, sigma=8, epsilon=0.05, moment=1.5, peeking=False),
    Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05),
    Assumptions(threshold=0.3, bounds=(-2, 5), sigma=0.5, epsilon=0.0),
]
samples = st.lists(st.floats(-30, 30), min_size=1, max_size=40)


def running(evidence):
    return [math.exp(log_e_after(SAMPLES[:n], evidence=evidence)) for n in range(1, 5)]


def test_catoni_check_values():
    assert running("catoni") == pytest.approx([1.00682237, 0.80032034, 1.37689520, 1.61416026])


def test_capped_bet_check_values():
    expected = pytest.approx([1.35714286, 0.53316327, 1.18057580, 2.61413213])
    bet = capped_bets(np.array([[2, 0.1, 3]]), Model.of(PAPER))
    assert np.cumprod(bet.factors(SAMPLES, 2)) == expected
    assert running(OneBet) == expected


@given(samples, st.floats(1.1, 2), st.floats(0.01, 3))
def test_catoni_agrees_with_the_equations(values, moment, lam):
    assumptions = Assumptions(threshold=0.5, sigma=2, epsilon=0.07, moment=moment)
    expected = sum(reference.catoni_log_factor(x, assumptions, lam) for x in values)
    assert log_e_after(values, assumptions, Catoni(lam=lam)) == pytest.approx(expected, abs=1e-9)


@given(
    samples, st.floats(0.1, 9), st.floats(0, 5), st.floats(1, 9), st.floats(1.1, 2), st.booleans()
)
def test_capped_bets_agree_with_their_formula(z, m, a, c, p, peeking):
    ours = capped_bets(np.array([[m, a, c]]), Model(p, 0.1, peeking)).factors(z, p)[:, 0]
    assert ours == pytest.approx(reference.capped_factor(np.array(z), m, a, c, p, 0.1, peeking))


@given(samples, st.floats(0.1, 9), st.floats(0, 5), st.floats(1, 900), st.floats(0.3, 3))
def test_sub_gaussian_bets_agree_with_their_formula(z, m, a, c, rate):
    ours = capped_bets(np.array([[m, a, c]]), Model(2, 0.1, True, True), rate).factors(z, 2)[:, 0]
    rise = rate * np.maximum(np.array(z) + m, 0)
    h = (np.expm1(rise) - rise) / (math.expm1(rate * m + rate**2 / 2) - rate * m)
    assert ours == pytest.approx((a + np.minimum(c, h)) / (a + 1 + 0.1 * c), abs=1e-9)


@pytest.mark.parametrize(("peeking", "t"), [(True, 0.3 + 0.05), (False, 0.95 * 0.3 + 0.05)])
def test_bounded_bets_break_even_at_the_highest_null_mean(peeking, t):
    assumptions = Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05, peeking=peeking)
    assert log_e_after([t], assumptions) == pytest.approx(0, abs=1e-12)
    assert log_e_after([9, -9], assumptions) == pytest.approx(log_e_after([1, 0], assumptions))


@given(samples, st.sampled_from(VARIED))
def test_mixture_agrees_with_numpy(values, assumptions):
    expected = reference.mixture_log_e(values, assumptions)
    assert log_e_after(values, assumptions) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("assumptions", VARIED)
def test_order_does_not_matter_even_when_bets_fall_far_behind(assumptions):
    rng = np.random.default_rng(0)
    values = np.sort(assumptions.threshold + assumptions.scale * rng.normal(1, 2, 50_000))
    expected = pytest.approx(reference.mixture_log_e(values, assumptions), rel=1e-9)
    for order in (values, values[::-1], rng.permutation(values)):
        assert log_e_after(order, assumptions) == expected


@pytest.mark.parametrize("evidence", ["auto", "catoni", "hoeffding"])
@pytest.mark.parametrize("assumptions", [PAPER, CLEAN.replace(epsilon=1e-300)])
def test_nothing_overflows(evidence, assumptions):
    wild = [1e308, -1e308, math.inf, -math.inf, 0.0] * 50
    many = np.full(10_000_000, 3.0)
    for values in (wild, many, -many):
        assert math.isfinite(log_e_after(values, assumptions, evidence))


@given(samples)
def test_hoeffding_agrees_with_its_formula(values):
    s = np.arange(1, len(values) + 1)
    lam = np.minimum(1, np.sqrt(2 * math.log(2 / 0.05) / ((s + 1) * np.log(s + 2)))) / 2
    expected = np.cumsum(lam * (np.array(values) - 1) - 4 * lam**2 / 2)
    agent = EBHAgent(Uniform(), 1, CLEAN, evidence="hoeffding", allow_invalid=True)
    for value in values:
        if not agent.discoveries:
            agent.tell(0, value)
    assert agent.log_e_values[0] == pytest.approx(expected[agent.view.pulls - 1], abs=1e-9)


@pytest.mark.parametrize(("n", "p"), [(1, 0.05), (100, 1e-3), (5000, 1e-30)])
def test_jamieson_jain_inverts_the_radius(n, p):
    terms = (
        2 * math.log(1 / p) + 6 * math.log(math.log(1 / p)) + 3 * math.log(math.log(math.e * n / 2))
    )
    values = [1 + 2 * math.sqrt(terms / n)] * n
    assert log_e_after(values, CLEAN, "jamieson-jain", rule="bh") == pytest.approx(-math.log(p))


@pytest.mark.parametrize(
    ("evidence", "assumptions", "cause"),
    [
        ("catoni", CLEAN, "give lam"),
        ("hoeffding", PAPER, "would not control the FDR"),
        ("jamieson-jain", CLEAN, "needs the rule 'bh'"),
        ("auto", Assumptions(threshold=0.9, bounds=(0, 1), epsilon=0.2), "nothing can be found"),
        ("catonni", PAPER, "did you mean 'catoni'"),
        ({"name": "catoni", "lamda": 1}, PAPER, "did you mean 'lam'"),
        (len, PAPER, "a class with update"),
    ],
)
def test_unsuitable_evidence_is_refused(evidence, assumptions, cause):
    with pytest.raises(ValueError, match=cause):
        EBHAgent(Uniform(), 3, assumptions, evidence=evidence)


@pytest.mark.parametrize("answer", [math.nan, None, [0.0], "0"])
def test_nan_from_a_users_evidence_changes_nothing(answer):
    class Faulty(Told):
        def update(self, value):
            return answer

    agent = EBHAgent(Uniform(), 3, PAPER, evidence=Faulty)
    with pytest.raises(ValueError, match=r"Faulty.update\(1.0\) must return a log e-value"):
        agent.tell(0, 1.0)
    assert agent.view.pulls == 0
