"""`bmt-gym plan`."""

import json
import math
from typing import Annotated

import typer

from ..assumptions import Assumptions
from ..evidence.planning import plan
from . import options
from .console import given, show


def plan_command(
    effect: Annotated[
        float,
        typer.Option(
            help="How far above the threshold the arm's mean is. With --quantile q, how far "
            "the share of its values above the threshold exceeds 1 − q."
        ),
    ],
    arms: Annotated[int, typer.Option(help="The number of arms tested together.")] = 1,
    fdr: options.Fdr = None,
    as_json: options.Json = False,
    threshold: options.Threshold = 0.0,
    epsilon: options.Epsilon = None,
    sigma: options.Sigma = None,
    moment: options.Moment = None,
    bounds: options.Bounds = None,
    quantile: options.Quantile = None,
    sub_gaussian: options.SubGaussian = False,
) -> None:
    """Say whether an effect can be detected, and about how many pulls its arm needs."""
    promises = given(
        threshold=threshold, epsilon=epsilon, sigma=sigma, moment=moment, bounds=bounds
    )
    answer = plan(
        Assumptions(**promises, quantile=quantile, sub_gaussian=sub_gaussian),
        effect,
        arms,
        **given(fdr=fdr),
    )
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
