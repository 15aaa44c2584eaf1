"""`bmt-gym plan` for a base rate and a lift."""

import json
from typing import Any

from ..evidence.joint.power import plan_traffic
from .console import show


def show_traffic(
    base_rate: float, lift: str, direction: str | None, as_json: bool, **terms: Any
) -> None:
    change = _share(lift)
    if direction not in (None, "both", "above" if change > 0 else "below"):
        raise ValueError(f"--direction {direction} cannot find a lift of {lift}")
    if direction == "both":  # each variant is two hypotheses
        terms["variants"] *= 2
    traffic = plan_traffic(base_rate, change, **terms)
    if as_json:
        print(json.dumps(traffic._asdict(), indent=2))
        return
    (users, median, fixed), sides = traffic, "two" if direction == "both" else "one"
    lines = [
        f"To find a rate of {base_rate * (1 + change):.4g} against {base_rate:g} with a "
        f"probability of {terms.get('power', 0.8):g}, the users in each arm:",
        f"Fixed horizon, a {sides}-sided z-test with one look and no corruption: {fixed:,}.",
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
