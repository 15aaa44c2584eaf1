"""`bmt-gym list`."""

from typing import Any

from ..bandits import PRESETS
from ..bandits.contamination import ATTACKS
from ..evidence import EVIDENCE
from ..method import installed_policies
from .console import show, table


def list_command() -> None:
    """List the scenarios, policies, kinds of evidence and attacks."""
    sections = {
        "Scenario": {name: preset.summary for name, preset in PRESETS.items()},
        "Policy": {name: _headline(point.load()) for name, point in installed_policies().items()},
        "Evidence": {name: _headline(kind) for name, kind in EVIDENCE.items()},
        "Attack": ATTACKS,
    }
    for title, entries in sections.items():
        listing = table(title, "", numeric=False)
        for name, summary in entries.items():
            listing.add_row(name, summary)
        show(listing)


def _headline(documented: Any) -> str:
    return (documented.__doc__ or "").partition("\n")[0]
