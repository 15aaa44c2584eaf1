"""Candidate models of where the effects lie: along a slope in the features, or in some regions."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, Ints, bind, kernel
from ...jit.state import Stateful
from ..tuning import Features

_DAMPING = 0.8
_REACH, _FINENESS = 7.0, 64  # Φ is read from a table, which is several times faster than erfc
_PLACES = np.arange(-_REACH, _REACH + 1, 1 / _FINENESS)
_PHI = np.array([min(math.erfc(-z / math.sqrt(2)) / 2, 1 - 1e-9) for z in _PLACES])

_TREES = 6
_LEAF = 8  # arms, at most, unless they cannot be told apart

# The grid of rates, in log odds: three below the usual one, that one, and four up to the hottest.
_RATES = 8
_BELOW = np.log([1 / 40, 1 / 10, 1 / 3, 1, 1, 1, 1, 1])
_ABOVE = np.array([0, 0, 0, 0, 0.3, 0.58, 0.8, 1])


class Candidate(Stateful):
    """Forecasts each arm from the other arms' samples.

    Attributes:
        probabilities: Each arm's probability of holding an effect.
        variances: The variance of its log odds.
        turn: How near its next update is, from 0 to 1.
    """

    def __init__(self, n_arms: int) -> None:
        self.probabilities, self.variances = np.zeros(n_arms), np.zeros(n_arms)
        self.turn = 0.0

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        """Take one step towards the best fit to these likelihood ratios, one for each arm."""
        raise NotImplementedError


class Slope(Candidate):
    """Probit regression on labels that are known only by their likelihood ratios.

    Arm i holds an effect with probability Φ(c + w·xᵢ). The prior of w is normal, with a variance
    fitted by MacKay's (1992) update. Expectation propagation (Minka, 2001) stands a Gaussian site
    in for each arm's samples. Dividing it out again gives the arm's forecast from the others alone.
    """

    def __init__(self, columns: Floats) -> None:
        super().__init__(len(columns))
        self.variance = Features.first_slope
        self.design = np.ascontiguousarray(np.vstack([np.ones(len(columns)), columns.T]))
        self.sites = np.zeros((2, len(columns)))  # precisions, and precisions times means
        self.cavities = np.zeros((2, len(columns)))  # of the score: means and variances
        self._match = bind(_match_moments, self.sites, self.cavities, self.probabilities)
        self._divide = bind(
            _divide_out, self.sites, self.cavities, self.probabilities, self.variances
        )
        self._solve()

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        self._match(ratios)
        self._solve()

    def _solve(self) -> None:
        design, width = self.design, len(self.design) - 1
        precision, pull = (design * self.sites[0]) @ design.T, design @ self.sites[1]
        prior, spread = width / self.variance, 1 + self.variance
        precision.flat[width + 2 :: width + 2] += prior
        precision[0, 0] += 1 / (Features.intercept_variance * spread)
        pull[0] += Features.intercept / (Features.intercept_variance * math.sqrt(spread))
        covariance = np.linalg.inv(precision)
        weights = covariance @ pull
        np.dot(weights, design, out=self.cavities[0])
        np.einsum("ca,ca->a", covariance @ design, design, out=self.cavities[1])
        self._divide()
        settled = width - prior * (covariance.trace() - covariance[0, 0])
        squares = width * (weights[1:] @ weights[1:]) + Features.slope_weight * Features.first_slope
        self.variance = min(squares / (settled + Features.slope_weight), 100.0)


def _match_moments(sites: Floats, cavities: Floats, probabilities: Floats, ratios: Floats) -> None:
    for arm in range(ratios.size):
        if ratios[arm] == 1 and sites[1, arm] == 0:
            continue
        mean, variance, excess = cavities[0, arm], cavities[1, arm], ratios[arm] - 1
        spread = 1 + variance
        density = math.exp(-mean * mean / (2 * spread)) / math.sqrt(2 * math.pi * spread)
        slope = excess * density / (1 + excess * probabilities[arm])
        curvature = max(slope * (slope + mean / spread), 0.0)  # a negative one could diverge
        kept = 1 - curvature * variance
        sites[0, arm] += _DAMPING * (curvature / kept - sites[0, arm])
        sites[1, arm] += _DAMPING * ((slope + mean * curvature) / kept - sites[1, arm])


def _divide_out(sites: Floats, cavities: Floats, probabilities: Floats, variances: Floats) -> None:
    for arm in range(probabilities.size):
        mean, variance = cavities[0, arm], cavities[1, arm]
        widening = 1 / max(1 - variance * sites[0, arm], 1e-6)
        cavities[0, arm] = mean = (mean - variance * sites[1, arm]) * widening
        cavities[1, arm] = variance = variance * widening
        kept = 1 / (1 + variance)
        z = mean * math.sqrt(kept)
        place = (min(z, _REACH) + _REACH) * _FINENESS if z > -_REACH else 0.0
        below = int(place)
        probabilities[arm] = _PHI[below] + (place - below) * (_PHI[below + 1] - _PHI[below])
        variances[arm] = variance * kept * (2.5 + z * z)  # Φ's slope in log odds, squared


class Forest(NamedTuple):
    """Trees whose nodes are numbered together, each after its parent."""

    parents: Ints  # −1 for a root
    sizes: Ints
    leaves: Ints  # by tree and arm

    @classmethod
    def of_groups(cls, groups: Ints) -> "Forest":
        sizes = np.append(groups.size, np.bincount(groups))
        return cls(np.append(-1, np.zeros(sizes.size - 1, np.int64)), sizes, groups[None] + 1)

    @classmethod
    def of_points(cls, points: Floats, rng: np.random.Generator) -> "Forest":
        """Each cut lies square to the line between two of a region's arms, near its middle."""
        n_arms, width = points.shape
        parents, sizes = np.zeros((2, _TREES * 2 * n_arms), np.int64)
        forest = cls(parents, sizes, np.zeros((_TREES, n_arms), np.int64))
        stack, order = np.zeros((n_arms + 1, 4), np.int64), np.zeros(n_arms, np.int64)
        grow = bind(_grow, forest, points, stack, order)
        nodes = grow(np.zeros(width), np.zeros(n_arms), rng.random(1021))
        return forest._replace(parents=parents[:nodes].copy(), sizes=sizes[:nodes].copy())


def _grow(
    forest: Forest,
    points: Floats,
    stack: Ints,
    order: Ints,
    direction: Floats,
    heights: Floats,
    dice: Floats,
) -> int:
    """Returns the number of nodes. Only every other cut makes one, which halves later work."""
    nodes = cuts = 0
    for arm in range(order.size):
        order[arm] = arm
    for tree in range(len(forest.leaves)):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], waiting = 0, order.size, -1, tree, 1
        while waiting:
            waiting -= 1
            low, high, node = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
            depth, size, middle = stack[waiting, 3], high - low, low
            for _ in range(4 if size > _LEAF else 0):
                cuts += 3
                one = order[low + int(dice[cuts % dice.size] * size)]
                other = order[low + int(dice[(cuts + 1) % dice.size] * size)]
                for column in range(direction.size):
                    direction[column] = points[one, column] - points[other, column]
                total = squares = 0.0
                for place in range(low, high):
                    row, height = np.uint64(order[place]), 0.0
                    for column in range(direction.size):
                        height += direction[column] * points[row, column]
                    heights[place] = height
                    total += height
                    squares += height * height
                spread = max(squares / size - (total / size) ** 2, 0.0) ** 0.5
                level = total / size + spread * (dice[(cuts + 2) % dice.size] - 0.5)
                middle = low
                for place in range(low, high):  # with no branch, which would be mispredicted
                    order[place], order[middle] = order[middle], order[place]
                    middle += heights[place] < level
                if low < middle < high:
                    break
            is_leaf = not low < middle < high
            if node < 0 or is_leaf or depth % 2 == 0:
                forest.parents[nodes], forest.sizes[nodes], node = node, size, nodes
                nodes += 1
            for place in range(low, high if is_leaf else low):
                forest.leaves[tree, order[place]] = node
            for start, end in (low, middle), (middle, high):
                stack[waiting, 0], stack[waiting, 1] = start, end
                stack[waiting, 2], stack[waiting, 3] = node, depth + 1
                waiting += not is_leaf
    return nodes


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
        regions = Features.hot_regions * np.where(_ABOVE > 0, 1, Features.cold_regions)
        self.work.jumps[:] = self.first_jumps = regions / np.count_nonzero(_ABOVE)
        self._infer = bind(_infer, forest, self.work, hazards, self.probabilities, self.variances)

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        work = self.work
        work.log_odds[:] = (
            usual_log_odds + _BELOW + _ABOVE * max(Features.hottest - usual_log_odds, 2.0)
        )
        work.rates[:] = 1 / (1 + np.exp(-work.log_odds))
        exposure = self._infer(ratios)
        guess = Features.region_weight * self.first_jumps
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
