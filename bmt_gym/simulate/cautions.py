"""What a reader should know before trusting a comparison on a scenario, as sentences."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..evidence.planning import smallest_effect
from ..scenarios import Scenario
from ..scenarios.distributions import support
from ..scenarios.world import World
from .audit import SLACK, Breach, OwnAudit, audit_blocks, audit_corruption, audit_noise

_SIDES = {"above": "above", "below": "below", "both": "beyond"}
_BROKEN = "The truth breaks the assumptions, so the FDR may be lost"
_UNCHECKED = OwnAudit([], math.inf, "The bandit was not checked against the assumptions.")


def scenario_cautions(scenario: Scenario, own: OwnAudit | None) -> list[str]:
    """Where the truth breaks the assumptions, or has effects that they make undetectable."""
    blocks = scenario.blocks
    breaches = [*audit_corruption(scenario, blocks.failure_rate if blocks else 0.0)]
    if scenario.bandit is not None:
        sampled, weakest, note = own or _UNCHECKED
        notes = [*_as_sentences(breaches + sampled), note]
    else:
        has_effects = scenario.replay is None and scenario.non_null_count.support()[1] > 0
        spans = scenario.placement.ranges(has_effects)
        breaches += audit_blocks(scenario, blocks) if blocks else ()
        breaches += audit_noise(scenario, spans, support(scenario.scales)[1])
        notes, weakest = _as_sentences(breaches), _weakest_effect(scenario)
    assumptions = scenario.assumptions
    if scenario.control is not None and assumptions.direction != "above":  # a margin has no side
        assumptions = assumptions.at(assumptions.bounds[0] if assumptions.bounds else 0.0)
    smallest = smallest_effect(assumptions)
    if weakest * SLACK < smallest:
        effects = "Effects" if smallest == math.inf else f"Effects below {smallest:.3g}"
        if scenario.quantile is not None:
            effects += f", in the share of values {_SIDES[assumptions.direction]} the threshold,"
        notes.append(
            f"{effects} are undetectable under the worst noise and attack that the assumptions "
            f"allow, and here they start at {weakest:.3g}."
        )
    return notes


def stream_cautions(scenario: World, spans: list[Any]) -> list[str]:
    """For a stream of experiments, whose arms' means lie in the ranges `spans`."""
    return _as_sentences([*audit_corruption(scenario), *audit_noise(scenario, spans)])


def objection_to_ranks(scenario: Scenario) -> str | None:
    """Why null arms may not be exchangeable with the controls, if so."""
    if any(each.is_aimed for each in scenario.contaminations):
        return "the corruption is aimed at arms, and ranks cancel only what is blind to them"
    narrowest, widest = support(scenario.scales)
    if narrowest < widest:
        return "the arms' scales differ, so a null arm can be noisier than the controls"
    return None


def _as_sentences(breaches: Iterable[Breach]) -> list[str]:
    """The first breach of each assumption."""
    first: dict[str, str] = {}
    for assumption, how in breaches:
        first.setdefault(assumption, f"{_BROKEN}: {how}.")
    return list(first.values())


def _weakest_effect(scenario: Scenario) -> float:
    """In the terms of `plan`."""
    null, replay = (scenario.assumptions.threshold, scenario.quantile), scenario.replay
    if replay is not None:
        sides = replay.non_null_by_side(scenario.assumptions).items()
        return min(replay.effects(*null, sign)[own].min(initial=math.inf) for sign, own in sides)
    if not scenario.non_null_count.support()[1]:
        return math.inf
    effects, noise = scenario.effects, scenario.additive_noise
    nearest = effects if isinstance(effects, tuple) else np.clip(0, *support(effects))
    weakest = float(np.abs(nearest).min())
    if scenario.quantile is None or noise is None:
        return weakest
    widest = support(scenario.scales)[1]
    signs = np.array(scenario.assumptions.signs)
    cuts = scenario.noise_centre - signs * (weakest / widest if widest else math.inf)
    return float((signs * (scenario.quantile - noise.scipy.cdf(cuts))).min())
