"""How heavy the tails of a scenario's clean values are."""

import math
from typing import Any

import numpy as np

from ..evidence.limits import coin_scale
from ..jit import Floats, Ints
from ..scenarios.distributions import Distribution, Student
from ..scenarios.world import World

_RATES = np.outer([1, -1], np.geomspace(0.03, 30, 25)).ravel()  # for each sigma promised
_TAIL_SHARES = np.geomspace(1e-14, 0.5, 400)


def sub_gaussian_scale(scenario: World, spans: list[Any], scale: float) -> float:
    """The least s with E exp(θ(X − EX)) ≤ exp(θ²s²/2) for every arm, or a little less.

    `spans` are the ranges of the means, and `scale` the most that multiplies the noise.
    """
    noise, unit = scenario.noise, scenario.anchored.scale
    if scenario.replay is not None:
        table = scenario.replay.measurements
        masses = table.counts / table.totals()[table.arms]
        return unit * _scale_of(table.values / unit, masses, table.arms)
    if not isinstance(noise, Distribution):
        return max(coin_scale(float(np.clip(0.5, low, high))) for low, high in spans)
    if scale == 0:
        return 0.0
    if isinstance(noise, Student):
        return scale * noise.scale if noise.df == math.inf else math.inf
    edges = np.concatenate([[0], _TAIL_SHARES, 1 - _TAIL_SHARES[-2::-1], [1]])
    values = scale * noise.quantile((edges[:-1] + edges[1:]) / 2) / unit
    return 0.97 * unit * _scale_of(values, np.diff(edges), np.zeros(values.size, np.int64))


def _scale_of(values: Floats, masses: Floats, arms: Ints) -> float:
    centred, most = values - np.bincount(arms, masses * values)[arms], 0.0
    for rate in _RATES:
        means = np.bincount(arms, masses * np.exp(np.minimum(rate * centred, 700)))
        most = max(most, 2 * math.log(means.max()) / rate**2)
    return math.sqrt(most)
