"""Nested regions of arms: their groups, or random cuts through the space of their features."""

from typing import NamedTuple

import numpy as np

from bmt_gym.jit import Floats, Ints, bind

_TREES = 6
_LEAF = 8  # arms, at most, unless they cannot be told apart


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
