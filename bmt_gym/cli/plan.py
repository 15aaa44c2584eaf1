"""`bmt-gym plan`, for an effect or for a base rate and a lift."""

import json
import math
from typing import Annotated, Any

import typer

from . import options
from .console import given, show


def plan_command(
    effect: Annotated[
        float | None,
        typer.Option(
            help="How far above the threshold the arm's mean is. With --quantile q, how far "
            "the share of its values above the threshold exceeds 1 − q."
        ),
    ] = None,
    base_rate: Annotated[
        float | None, typer.Option(help="For an A/B test: the control's rate, such as 0.1.")
    ] = None,
    lift: Annotated[
        str | None, typer.Option(help="The variant's relative gain on it, such as 0.05 or 5%.")
    ] = None,
    power: Annotated[
        float | None, typer.Option(help="The probability of finding that lift; by default 0.8.")
    ] = None,
    arms: Annotated[int, typer.Option(help="The number of arms tested, less any control.")] = 1,
    fdr: options.Fdr = None,
    as_json: options.Json = False,
    threshold: options.Threshold = 0.0,
    direction: options.Direction = None,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
    quantile: options.Quantile = None,
    sub_gaussian: options.SubGaussian = False,
) -> None:
    """Say whether an effect can be detected, and about how many pulls its arm needs.

    For the users of an A/B test, give --base-rate and --lift in place of --effect.
    """
    from ..assumptions import Assumptions
    from ..evidence.planning import plan

    if given(base_rate=base_rate, lift=lift, power=power) or effect is None:
        if base_rate is None or lift is None:
            raise ValueError("give --effect; or, for an A/B test, --base-rate and --lift")
        others = given(effect=effect, sigma=sigma, moment=moment, bounds=bounds, quantile=quantile)
        for name in [*others, *["threshold"] * bool(threshold), *["sub-gaussian"] * sub_gaussian]:
            raise ValueError(f"--base-rate and --lift say all about the rates: leave out --{name}")
        terms = given(variants=arms, fdr=fdr, power=power, epsilon=epsilon)
        return _show_traffic(base_rate, lift, direction, as_json, **terms)
    assumed = given(threshold=threshold, epsilon=epsilon, sigma=sigma, moment=moment, bounds=bounds)
    assumed |= given(direction=direction, quantile=quantile, sub_gaussian=sub_gaussian)
    answer = plan(Assumptions(**assumed), effect, arms, **given(fdr=fdr))
    smallest = answer.smallest_effect if math.isfinite(answer.smallest_effect) else None
    if as_json:
        print(json.dumps(answer._asdict() | {"smallest_effect": smallest}, indent=2))
        return
    verdict = "is" if answer.detectable else "is not"
    limit = "none is" if smallest is None else f"the limit is {smallest:.3g}"
    show(
        f"An effect of {effect:g} {verdict} detectable in the worst case: {limit}.",
        f"Pulls of that arm, under the worst noise and attack: {_about(answer.pulls)}.",
        f"With ordinary noise and no outliers: {_about(answer.typical_pulls)}.",
    )


def _about(pulls: int | None) -> str:
    return "more than any budget" if pulls is None else f"about {pulls:,}"


def _show_traffic(
    base_rate: float, lift: str, direction: str | None, as_json: bool, **terms: Any
) -> None:
    from ..evidence.joint.power import plan_traffic

    change = _share(lift)
    if direction not in (None, "both", "above" if change > 0 else "below"):
        raise ValueError(f"--direction {direction} cannot find a lift of {lift}")
    if direction == "both":  # each variant is two hypotheses
        terms["variants"] *= 2
    traffic = plan_traffic(base_rate, change, **terms)
    if as_json:
        print(json.dumps(traffic._asdict(), indent=2))
        return
    (users, median, fixed, final), sides = traffic, "two" if direction == "both" else "one"
    lines = [
        f"To find a rate of {base_rate * (1 + change):.4g} against {base_rate:g} with a "
        f"probability of {terms.get('power', 0.8):g}, the users in each arm:",
        f"Fixed horizon, a {sides}-sided z-test with one look and no corruption: {fixed:,}.",
        *(
            [f"One look at a size fixed in advance, with analyze --final: {final:,}."]
            if final
            else []
        ),
    ]
    if users is None or median is None:
        show(*lines, "Stopping at any time: no number is enough. Corruption can hide this lift.")
    else:
        show(
            *lines,
            f"Stopping at any time: {users:,}, or {users / fixed:.1f} times as many.",
            f"Half of such tests are over by {median:,}, and a larger lift ends sooner.",
        )


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"--lift takes a number such as 0.1 or 10%, not {text!r}") from None
