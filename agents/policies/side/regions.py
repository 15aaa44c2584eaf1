"""The candidate model in which effects crowd into some groups, or some neighbourhoods."""

from typing import Any, NamedTuple

import numpy as np

from bmt_gym.jit import Floats, bind, kernel

from ..tuning import Features
from .candidate import Candidate
from .trees import Forest

# The grid of rates, in log odds: three below the usual one, that one, and four up to the hottest.
_RATES = 8
_BELOW = np.log([1 / 40, 1 / 10, 1 / 3, 1, 1, 1, 1, 1])
_ABOVE = np.array([0, 0, 0, 0, 0.3, 0.58, 0.8, 1])
_FIRST_JUMPS = np.array([0.1, 0.1, 0.1, 0.1, 0.25, 0.25, 0.25, 0.25])


class _Work(NamedTuple):
    """Each array ends in an axis of rates."""

    log_odds: Floats
    rates: Floats
    jumps: Floats  # the number expected in a tree
    found: Floats  # and the number that the samples suggest, in all the trees
    of_arms: Floats  # likelihoods
    of_nodes: Floats  # likelihoods of the arms beneath on the way up; then posterior probabilities
    messages: Floats  # from each node to its parent


class Regions(Candidate):
    """Each region of a tree has a rate of effects: its parent's or, now and then, a new one.

    On a grid of rates that is a hidden Markov tree, whose exact posterior takes one pass up and one
    down. How often regions jump to each rate is learned by EM. Several random trees are averaged,
    which blurs their edges, and so follows smooth structure at any scale.
    """

    def __init__(self, forest: Forest) -> None:
        (self.trees, n_arms), nodes = forest.leaves.shape, forest.sizes.size
        super().__init__(n_arms)
        hazards = forest.sizes**Features.region_size * (forest.parents >= 0)
        hazards = hazards * self.trees / max(hazards.sum(), 1)
        by_rate = (np.zeros(_RATES) for _ in range(4))
        self.work = _Work(*by_rate, *(np.zeros((rows, _RATES)) for rows in (n_arms, nodes, nodes)))
        self.work.jumps[:] = Features.hot_regions * _FIRST_JUMPS
        self._infer = bind(_infer, forest, self.work, hazards, self.probabilities, self.variances)

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        work = self.work
        work.log_odds[:] = (
            usual_log_odds + _BELOW + _ABOVE * max(Features.hottest - usual_log_odds, 2.0)
        )
        work.rates[:] = 1 / (1 + np.exp(-work.log_odds))
        exposure = self._infer(ratios)
        guess = Features.region_weight * Features.hot_regions * _FIRST_JUMPS
        weight = Features.region_weight + exposure / self.trees
        work.jumps[:] = (guess + work.found / self.trees) / weight


def _infer(
    forest: Forest,
    work: _Work,
    hazards: Floats,
    probabilities: Floats,
    variances: Floats,
    ratios: Floats,
) -> float:
    """Fills in the forecasts and `work.found`. Returns the hazard that the jumps came from."""
    _gather(forest, work, ratios)
    _pass_up(forest, work, hazards)
    exposure = _pass_down(forest, work, hazards)
    for arm in range(ratios.size):
        total = probability = mean = square = 0.0
        for rate in range(_RATES):
            weight = 0.0
            for tree in range(len(forest.leaves)):
                weight += work.of_nodes[np.uint64(forest.leaves[tree, arm]), rate]
            if ratios[arm] != 1:
                weight /= work.of_arms[arm, rate]
            total += weight
            probability += weight * work.rates[rate]
            mean += weight * work.log_odds[rate]
            square += weight * work.log_odds[rate] ** 2
        probabilities[arm] = probability / total
        variances[arm] = abs(square / total - (mean / total) ** 2)
    return exposure


@kernel
def _gather(forest: Forest, work: _Work, ratios: Floats) -> None:
    nodes = work.of_nodes
    for node in range(len(nodes)):
        for rate in range(_RATES):
            nodes[node, rate] = 1.0
    for arm in range(ratios.size):
        if ratios[arm] == 1:
            continue
        excess, scale = ratios[arm] - 1, 1 / max(ratios[arm], 1.0)
        for rate in range(_RATES):
            work.of_arms[arm, rate] = scale * (1 + excess * work.rates[rate])
        for tree in range(len(forest.leaves)):
            _absorb(nodes, np.uint64(forest.leaves[tree, arm]), work.of_arms, arm)


@kernel
def _absorb(nodes: Floats, node: Any, factors: Floats, row: int) -> None:
    total = 0.0
    for rate in range(_RATES):
        nodes[node, rate] = nodes[node, rate] * factors[row, rate] + 1e-290
        total += nodes[node, rate]
    if total < 1e-50:
        for rate in range(_RATES):
            nodes[node, rate] /= total


@kernel
def _pass_up(forest: Forest, work: _Work, hazards: Floats) -> None:
    nodes = work.of_nodes
    for node in range(len(nodes) - 1, -1, -1):
        if forest.parents[node] >= 0:
            total = jumped = 0.0
            for rate in range(_RATES):
                total += nodes[node, rate]
                jumped += nodes[node, rate] * work.jumps[rate]
            jumped *= hazards[node]
            scale = 1 / (total + jumped)
            for rate in range(_RATES):
                nodes[node, rate] *= scale
                work.messages[node, rate] = nodes[node, rate] + jumped * scale
            _absorb(nodes, np.uint64(forest.parents[node]), work.messages, node)


@kernel
def _pass_down(forest: Forest, work: _Work, hazards: Floats) -> float:
    nodes, exposure, all_jumps = work.of_nodes, 0.0, 0.0
    for rate in range(_RATES):
        work.found[rate] = 0.0
        all_jumps += work.jumps[rate]
    for node in range(len(nodes)):
        parent, total = forest.parents[node], 0.0
        if parent < 0:
            for rate in range(_RATES):
                nodes[node, rate] *= (1 - work.rates[rate]) ** 2  # most arms are usually null
                total += nodes[node, rate]
            for rate in range(_RATES):
                nodes[node, rate] /= total
            continue
        for rate in range(_RATES):  # the parent's probabilities, but for this node's message
            work.messages[node, rate] = nodes[parent, rate] / work.messages[node, rate]
            total += work.messages[node, rate]
        for rate in range(_RATES):
            jump = total * hazards[node] * work.jumps[rate] * nodes[node, rate]
            work.found[rate] += jump
            nodes[node, rate] = nodes[node, rate] * work.messages[node, rate] + jump
        exposure += hazards[node] / (1 + hazards[node] * all_jumps)
    return exposure
