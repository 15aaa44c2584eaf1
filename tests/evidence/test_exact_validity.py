"""For every bet, linear programming finds the worst null and corruption. Its mean must be ≤ 1."""

import itertools

import numpy as np
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions
from bmt_gym.evidence.bets import Bets, Model, capped_bets
from bmt_gym.evidence.catoni import Catoni
from bmt_gym.evidence.design import design
from bmt_gym.evidence.worst_case import grid, maximise
from tests.reference import PAPER

MOMENT = [
    Assumptions(threshold=0, sigma=1, epsilon=epsilon, moment=moment, peeking=peeking)
    for epsilon, moment, peeking in itertools.product(
        (0, 0.01, 0.1, 0.45), (1.2, 1.85, 2), (True, False)
    )
]
SUB_GAUSSIAN = [
    Assumptions(threshold=0, sigma=1, epsilon=epsilon, peeking=peeking, sub_gaussian=True)
    for epsilon, peeking in itertools.product((0, 1e-4, 0.01, 0.1, 0.25, 0.45), (True, False))
]
BOUNDED = [
    Assumptions(threshold=threshold, bounds=(0, 1), sigma=sigma, epsilon=epsilon, peeking=peeking)
    for threshold, sigma, epsilon, peeking in itertools.product(
        (0.015, 0.6), (None, 0.1), (0, 0.2), (True, False)
    )
]


def worst_means(bets, assumptions, effect=0.0):
    points = grid(assumptions, effect, 800)
    factors = bets.factors(points, assumptions.moment)
    assert (factors > 0).all()
    assert (np.diff(factors, axis=0) >= -1e-12).all(), "lower means must be no worse"
    return np.array([maximise(factor, points, assumptions, effect).mean for factor in factors.T])


@pytest.mark.parametrize("assumptions", MOMENT + SUB_GAUSSIAN + BOUNDED)
def test_every_bet_of_auto_is_valid(assumptions):
    bets, weights = design(assumptions)
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    worst = worst_means(bets, assumptions)
    ramps = (bets.curved == 0) & assumptions.sub_gaussian  # their θ is not among the programme's
    assert (worst <= 1 + np.where(ramps, 1e-5, 1e-8)).all()
    assert worst.max() > 0.9999, "a search that finds no tight null would also miss a fault"


@pytest.mark.parametrize("assumptions", MOMENT)
@pytest.mark.parametrize("lam", [0.05, 0.3, 2])
def test_catoni_is_valid(assumptions, lam):
    points = grid(assumptions, 0.0, 800)
    agent = EBHAgent(Uniform(), points.size, assumptions, evidence=Catoni(lam=lam))
    agent.tell(np.arange(points.size), points)
    assert maximise(np.exp(agent.log_e_values), points, assumptions, 0.0).mean <= 1 + 1e-8


@pytest.mark.parametrize(
    "truth", [{"epsilon": 0.11}, {"moment": 1.5}], ids=["more corruption", "heavier tails"]
)
def test_the_search_catches_a_slightly_false_assumption(truth):
    points = grid(PAPER, 0.0, 800)
    factors = design(PAPER)[0].factors(points, PAPER.moment)
    assert max(maximise(f, points, PAPER.replace(**truth), 0.0).mean for f in factors.T) > 1.001


@pytest.mark.parametrize("truth", [{"sub_gaussian": False}, {"epsilon": 0.011}, {"peeking": True}])
def test_the_search_catches_sub_gaussian_bets_on_a_false_assumption(truth):
    promised = PAPER.replace(epsilon=0.01, peeking=False, sub_gaussian=True)
    assert worst_means(design(promised)[0], promised.replace(**truth)).max() > 1.001


def test_the_search_catches_a_sub_gaussian_scale_that_is_slightly_small():
    promised = PAPER.replace(epsilon=0, sub_gaussian=True)
    bets = design(promised)[0]
    sharper = bets._replace(linear=1.02 * bets.linear, rate=1.02 * bets.rate)
    worst = worst_means(Bets(*(field[bets.rate > 0] for field in sharper)), promised)
    assert worst.min() > 1.001


def test_the_search_catches_peeking_and_a_wrong_threshold():
    blind = capped_bets(np.array([[2, 0.1, 3]]), Model(2, 0.1, peeking=False))
    assert worst_means(blind, PAPER.replace(peeking=False)) <= 1 + 1e-8
    assert worst_means(blind, PAPER) > 1.05
    assert worst_means(design(PAPER)[0], PAPER, effect=0.01).max() > 1.001
