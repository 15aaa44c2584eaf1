import math

import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, compare, plan
from tests.reference import PAPER


def test_the_limit_matches_the_closed_forms():
    assert plan(PAPER, 2).smallest_effect == pytest.approx(2 * math.sqrt(0.2 / 0.8))
    blind = PAPER.replace(peeking=False, sigma=3)
    assert plan(blind, 2).smallest_effect == pytest.approx(6 * math.sqrt(0.1 / 0.8))
    light = PAPER.replace(sub_gaussian=True)
    assert plan(light, 2).smallest_effect == pytest.approx(0.4 * math.sqrt(2 * math.log(4) / 0.6))
    clicks = Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05)
    assert plan(clicks, 0.2).smallest_effect == pytest.approx(0.1)


@pytest.mark.parametrize(
    "assumptions",
    [
        *(PAPER.replace(epsilon=epsilon) for epsilon in (0, 1e-4, 0.01, 0.1, 0.3)),
        *(PAPER.replace(epsilon=epsilon, sub_gaussian=True) for epsilon in (0, 1e-4, 0.01, 0.25)),
        PAPER.replace(peeking=False, sub_gaussian=True),
        PAPER.replace(peeking=False),
        PAPER.replace(moment=1.5),
        PAPER.replace(moment=1.5, epsilon=0),
        Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05),
        Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0.05, peeking=False),
        Assumptions(threshold=0.015, bounds=(0, 1), epsilon=0),
    ],
)
def test_auto_has_no_blind_spot(assumptions):
    limit, step = plan(assumptions, 0.1).smallest_effect, 0.01 * assumptions.scale
    just_above = plan(assumptions, limit + step)
    assert just_above.detectable
    assert just_above.pulls is not None
    if limit > step:
        just_below = plan(assumptions, limit - step)
        assert not just_below.detectable
        assert just_below.pulls is None


def test_a_hundredth_of_sigma_is_found():
    agent = EBHAgent(Uniform(), 1, PAPER.replace(epsilon=0))
    agent.tell(0, np.random.default_rng(0).normal(0.01, 1, 2_000_000))
    assert agent.discoveries == [0]


@pytest.mark.parametrize("effect", [0.7, 1.5, 3])
def test_predicted_pulls_match_a_simulation(effect):
    one_arm = {"n_arms": 1, "non_nulls": 1, "effects": effect, "fdr": 0.001}
    pulls = compare("quiet", "uniform", **one_arm).trials["pulls"].mean()
    assert plan(PAPER, effect, n_arms=50).typical_pulls == pytest.approx(pulls, rel=0.3)


def test_hopeless_and_senseless_plans():
    assert not plan(Assumptions(threshold=0.9, bounds=(0, 1), epsilon=0.2), 0.05).detectable
    for effect in (0, math.nan, math.inf):
        with pytest.raises(ValueError, match="effect"):
            plan(PAPER, effect)


def test_a_loose_sigma_beside_bounds_changes_the_plan_little():
    clicks = Assumptions(threshold=0.01, bounds=(0, 1), epsilon=0)
    expected = plan(clicks, 0.002).typical_pulls
    assert plan(clicks.replace(sigma=0.11), 0.002).typical_pulls == pytest.approx(expected, 0.3)
