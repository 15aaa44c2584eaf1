"""What the page says of each check, whether or not it ran."""

from collections.abc import Iterator

from ..provenance import Provenance
from .wording import quoted

_NO_COLUMN = "no unused column could have shown it"
_EVERY_TEST = ("threshold", "ranks", "groups")
# For each check: what it looks for, the tests that always list it, and why it may not have run.
_CHECKS = {
    "scatter": (
        "An arm's values differ by more than the promises allow",
        ("threshold", "groups"),
        "no promise about the noise could be tested",
    ),
    "running totals": ("An arm's rows are running totals", (), ""),
    "drift": (
        "The values drift while the split of traffic changes",
        ("groups",),
        "no column of dates or rounds was in use",
    ),
    "pairs": ("Rows are matched in runs that differ, and that some arms missed", (), ""),
    "pooled controls": ("The pooled controls differ from each other", (), ""),
    "controls": ("The controls differ by a column that names no block", ("ranks",), _NO_COLUMN),
    "position": (
        "The controls differ by their position on the plate",
        ("ranks",),
        "no column of wells was in use",
    ),
    "shared errors": (
        "An arm's rows that agree in a column move together",
        _EVERY_TEST,
        _NO_COLUMN,
    ),
    "rows": ("The values, or the trials, of one row move together", (), ""),
    "wells": ("The readings of one well move together", (), ""),
    "records": ("A record appears twice", _EVERY_TEST, "no --id was given"),
    "last run": (
        "Arms or measurements were dropped, added or changed since the last run",
        _EVERY_TEST,
        "no earlier run of this table was saved in the same folder",
    ),
}


def check_rows(provenance: Provenance, has_data: bool) -> Iterator[dict[str, str]]:
    """Each check's `subject`, its `outcome` in a word or two, and any `detail`."""
    for name, (subject, tests, reason) in _CHECKS.items():
        if check := provenance.checks.get(name):
            looked = f"Looked at {quoted(check.columns)}." if check.columns else ""
            outcome = "Note" if check.finding else "Passed"
            yield {"subject": subject, "outcome": outcome, "detail": check.finding or looked}
        elif provenance.test in tests:
            reason = reason if has_data else "nothing is measured yet"
            detail = f"{reason[0].upper()}{reason[1:]}."
            yield {"subject": subject, "outcome": "Not run", "detail": detail}
