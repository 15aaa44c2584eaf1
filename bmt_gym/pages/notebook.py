"""What a result shows in a notebook. Every result's `_repr_html_` is a call of `view`."""

import itertools
from collections.abc import Iterable
from typing import Any

from ..checks import printable
from .grids import Grid

MOST_ROWS, _MOST_NOTES, _LONGEST_NOTE = 20, 10, 600


def view(
    title: str,
    table: Any,
    notes: Iterable[str] = (),
    *,
    marked: Any = None,
    more: str = "",
) -> str:
    """A title, a table's first rows and the first notes, in the notebook's own colours.

    Args:
        table: A DataFrame, or anything that makes one.
        marked: A mask of the rows to show in bold.
        more: The result's most useful attributes, separated by spaces.
    """
    from .templates import render  # on demand, since Jinja is slow to load

    rest = iter(notes)
    shown = [printable(note, _LONGEST_NOTE) for note in itertools.islice(rest, _MOST_NOTES)]
    return render(
        "pages/view.html",
        title=printable(title, _LONGEST_NOTE),
        grid=Grid.of(table, MOST_ROWS, marked),
        notes=shown,
        hidden_notes=sum(1 for _ in rest),
        more=more.split(),
    )
