"""The bets on a finite set of items, with every draw enumerated."""

import itertools

import numpy as np
import pytest

from bmt_agents import Uniform
from bmt_gym import Assumptions
from bmt_gym.core.items import ItemDriver
from bmt_gym.evidence.items import ANY_ITEM
from bmt_gym.jit import Floats, bind


def _replay(loop, scores, uniforms: Floats, is_weighted: int) -> tuple[int, float]:
    """Arm 0's last item and log e-value, if the bets take these random numbers."""
    bets, item = loop.evidence, 0
    loop.restart()
    for place in range(uniforms.size):
        bets.uniforms.blocks[0, uniforms.size - 1 - place] = uniforms[place]
    bets.uniforms.left[0] = uniforms.size
    for turn in range(uniforms.size // 2):
        item = bets.draw(0, ANY_ITEM)
        if not is_weighted:
            bets.draws[turn].weight = 1.0
        loop.receive(0, scores[item])
    return item, loop.ledger.arms[0].log_e


def player(scores, threshold, predictions, is_weighted=True, **more):
    stated = Assumptions(threshold=threshold, bounds=(0, 1), **{"epsilon": 0} | more)
    terms = {"n_items": len(scores), "predictions": np.array([predictions]), "seed": 0}
    driver = ItemDriver(Uniform(), 1, stated, 1e-12, **terms)
    replay = bind(_replay, driver.loop, np.array(scores, float))
    return lambda uniforms: replay(np.array(uniforms, float), is_weighted)


def branches(play, history):
    """Each next draw, with its probability: the length of the range of uniforms that gives it."""
    low = 0.0
    while low < 1 - 1e-12:
        item, inside, outside = play([*history, 0, low])[0], low, 1.0
        for _ in range(45):
            middle = (inside + outside) / 2
            is_same = play([*history, 0, middle])[0] == item
            inside, outside = (middle, outside) if is_same else (inside, middle)
        yield [*history, 0, (low + inside) / 2], outside - low
        low = outside


def worst_factor(play, depth, history=(), log_e=0.0):
    """The largest mean of a factor, after any sequence of draws."""
    after = [(draws, share, play(draws)[1]) for draws, share in branches(play, history)]
    own = sum(share * np.exp(new - log_e) for _, share, new in after)
    alive = [(draws, new) for draws, _, new in after if new > -1e5 and depth > 1]
    return max([own, *(worst_factor(play, depth - 1, *each) for each in alive)])


PREDICTIONS = [0.9, 0.7, 0.3, 0.1]


@pytest.mark.parametrize("direction", ["above", "below"])
@pytest.mark.parametrize("levels", [(0, 0, 1, 1), (0, 0, 0, 1), (0.1, 0.3, 0.9, 1)])
def test_every_factor_of_a_null_on_the_threshold_has_a_mean_of_at_most_one(levels, direction):
    terms = np.mean(levels), PREDICTIONS
    plays = [
        player(own, *terms, direction=direction) for own in set(itertools.permutations(levels))
    ]
    worst = max(worst_factor(play, 4) for play in plays)
    assert worst <= 1 + 1e-7
    if (levels, direction) != ((0, 0, 0, 1), "below"):  # there any draw may end all hope
        assert worst > 1 - 1e-7


def test_a_share_of_the_scores_may_be_wrong():
    assert worst_factor(player([1, 1, 1, 0], 0.5, PREDICTIONS, epsilon=0.25), 4) <= 1 + 1e-7
    assert worst_factor(player([1, 1, 1, 0], 0.5, PREDICTIONS, epsilon=0.2), 1) > 1.001


@pytest.mark.parametrize("direction", ["above", "below"])
def test_failures_lower_the_mean(direction):
    play = player([1, np.nan, np.nan, 0], 0.5, PREDICTIONS, direction=direction)
    assert worst_factor(play, 1) < 0.999
    assert worst_factor(play, 4) <= 1 + 1e-7


def test_ignoring_an_items_probability_is_caught():
    play = player([1, 1, 0, 0], 0.5, PREDICTIONS, is_weighted=False)
    assert worst_factor(play, 4) > 1.005


def test_the_candidates_are_a_fair_sample_of_many_items():
    size, rng = 280, np.random.default_rng(0)
    scores = rng.permutation(size) % 2
    play = player(scores, 0.5, rng.random(size))
    draws = itertools.product((np.arange(size) + 0.5) / size, range(256))
    factors = np.exp([play([start, (at + rng.random()) / 256])[1] for start, at in draws])
    assert factors.std() > 0.1
    assert factors.mean() == pytest.approx(1, abs=3 * factors.std() / len(factors) ** 0.5)
