import numpy as np
import pytest

from bmt_agents import Adaptive, EBHAgent, Learned
from bmt_agents.learned.advice import FIRST_WEIGHTS
from bmt_agents.learned.weights import ADVISED, Layers, Weights
from bmt_gym import compare
from tests.reference import PAPER

MEANS = np.repeat([0.0, 1.0], [54, 6])


def reading(**weights):
    layers = Layers(*map(np.zeros, ADVISED.shapes(1).values()))
    for name, weight in weights.items():
        layers.direct[ADVISED.arm_features.index(name)] = weight
    return Learned(Weights(layers, "argmax"))


def agreement(policy, budget, batch, steps):
    """The share of `adaptive`'s pulls that `policy` would make too, from the same samples."""
    ours, theirs = (EBHAgent(each, 60, PAPER, budget=budget) for each in (policy, Adaptive()))
    rng, shared = np.random.default_rng(0), 0
    for _ in range(steps):
        mine, arms = ours.ask(batch), theirs.ask(batch)
        shared += np.minimum(*(np.bincount(each, minlength=60) for each in (mine, arms))).sum()
        told = np.union1d(mine, arms) if batch == 1 else np.concatenate([mine, arms])
        values = rng.normal(MEANS[told])
        ours.tell(told, values)
        theirs.tell(told, values)
    return shared / (batch * steps)


@pytest.mark.parametrize(
    ("budget", "batch", "steps"), [(None, 1, 300), (400, 1, 300), (900, 180, 3)]
)
def test_the_advice_alone_is_adaptive_and_the_shipped_network_is_not(budget, batch, steps):
    assert agreement(reading(**FIRST_WEIGHTS), budget, batch, steps) > 0.98
    assert 0.2 < agreement(Learned(), budget, batch, steps) < 0.98


@pytest.mark.parametrize(
    ("name", "arm"), [("high_outliers", 1), ("low_outliers", 2), ("scatter", 3)]
)
def test_a_network_sees_what_an_estimate_hides(name, arm):
    agent = EBHAgent(reading(**{name: 1.0}), 4, PAPER)
    for each, last in enumerate([0.0, 1000.0, -1000.0, -2.0]):
        agent.tell(each, [0.0, 0.0, 0.0, 2.0 * (each == 3), last])
    assert agent.ask() == arm


@pytest.mark.parametrize("batch_size", [1, 150])
def test_a_direction_with_no_effects_does_not_get_half_the_pulls(batch_size):
    fields = {"n_arms": 60, "non_nulls": 6, "budget": 450, "batch_size": batch_size}
    fields |= {"stop": "budget", "assumptions.direction": "both"}
    learned, adaptive = compare("clean", ["learned", "adaptive"], trials=60, **fields).summaries
    assert learned.tpr > adaptive.tpr - 0.08 > 0.4


def test_scores_need_weights_that_take_no_advice():
    with pytest.raises(ValueError, match="take advice"):
        Learned().scores(EBHAgent(Adaptive(), 3, PAPER).view)
