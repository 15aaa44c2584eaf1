"""Draws the truth of a stream: each experiment's means, its control and its right answers."""

import numpy as np

from ..checks import check_memory
from ..jit import Bools, Floats, Ints, Records
from ..scenarios.instances import ARM, Instances
from .scenario import StreamScenario

_BYTES_PER_ARM = 100
_ROUNDING = 1e-13


def draw_streams(scenario: StreamScenario, rng: np.random.Generator, trials: int) -> Instances:
    """A row for each experiment of each trial, the control first.

    `non_null` marks the right answers, so an experiment is null just when its control is marked.
    """
    rows = trials * scenario.n_experiments
    check_memory(f"{rows:,} × {scenario.n_arms:,} arms", rows * scenario.n_arms * _BYTES_PER_ARM)
    means, origins = _ranked_arms(scenario, rng, trials)
    sizes = np.count_nonzero(origins >= 0, axis=1)
    places = rng.random(means.shape) + (origins < 0)
    places[np.arange(rows), _control_ranks(scenario, rng, origins, sizes)] = -1
    order = places.argsort(axis=1)
    arms = np.zeros(means.shape, ARM)
    arms["mean"] = means = np.take_along_axis(means, order, axis=1)
    arms["origin"] = np.take_along_axis(origins, order, axis=1)
    arms["scale"], arms["non_null"] = 1.0, _right_answers(means, scenario.margin)
    return Instances.of(scenario, rng, arms)


def arm_counts(arms: Records) -> Ints:
    """Each experiment's number of arms. The rest of its row is padding."""
    return np.count_nonzero(arms["origin"] >= 0, axis=1)


def _ranked_arms(
    scenario: StreamScenario, rng: np.random.Generator, trials: int
) -> tuple[Floats, Ints]:
    """Means from the best down, and their origins. An absent arm has −∞ and −1."""
    if scenario.replay is not None:
        ranked = scenario.replay.ranked(scenario.n_experiments, scenario.n_arms)
        origins = np.tile(ranked, (trials, 1))
        return np.where(origins < 0, -np.inf, scenario.replay.means[origins]), origins
    assert scenario.best is not None
    assert scenario.rest is not None
    rows = trials * scenario.n_experiments
    rest = scenario.rest.sample(rng, rows * (scenario.n_arms - 1)).reshape(rows, -1)
    means = np.sort(np.column_stack([scenario.best.sample(rng, rows), rest]))[:, ::-1]
    return means, np.broadcast_to(np.arange(scenario.n_arms), means.shape)


def _control_ranks(
    scenario: StreamScenario, rng: np.random.Generator, origins: Ints, sizes: Ints
) -> Ints:
    """Each control's rank, from 0."""
    if scenario.replay is not None and scenario.replay.control is not None:
        return scenario.replay.is_control()[origins].argmax(axis=1)
    if scenario.non_null_share is None:
        return rng.integers(sizes)
    length = scenario.n_experiments
    shuffled = rng.permuted(np.arange(sizes.size).reshape(-1, length) % length, axis=1)
    beaten = shuffled.ravel() < round(scenario.non_null_share * length)
    return beaten * rng.integers(1, np.minimum(sizes, scenario.worst_control_rank))


def _right_answers(means: Floats, margin: float) -> Bools:
    """Variants within the margin of the best and that far above the control; else the control."""
    best, control = means.max(axis=1, keepdims=True), means[:, :1]
    rounding = _ROUNDING * np.maximum(np.abs(best), np.abs(control))
    non_null = best > control + margin + rounding
    right = non_null & (means >= np.maximum(best - margin, control + margin) - rounding)
    right[:, :1] = ~non_null
    return right
