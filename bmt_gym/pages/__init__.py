"""Results as HTML, in a notebook or on a page. The templates escape all that they are given."""

import functools
import itertools
import math
import numbers
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..checks import printable

_MOST_COLUMNS, _LONGEST_CELL = 16, 120
_ACRONYMS = re.compile(r"\b(tpr|fdr|bdr)\b")
_FIGURE = re.compile(r"[-+−>]?\d[\d,.]*(e[-+]\d+)?%?( ± .*| to .*| or more)?|never|")
MOST_ROWS, _MOST_NOTES, _LONGEST_NOTE = 20, 10, 600


class Grid(NamedTuple):
    """A table's first rows, as text. `numeric` has an entry a column, and `marked` one a row."""

    header: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    marked: list[bool]
    total: int

    @classmethod
    def of(cls, table: Any, most: int, marked: Any = None) -> Self:
        """From a DataFrame, or anything that makes one. Empty columns are left out."""
        import pandas as pd  # on demand, since it is slow to load

        table = pd.DataFrame(table)
        shown = table[:most].dropna(axis=1, how="all").iloc[:, :_MOST_COLUMNS].astype(object)
        cells = shown.where(shown.notna(), None).to_numpy()
        return cls(
            [_heading(str(name)) for name in shown.columns],
            [all(map(_is_figure, column)) for column in cells.T],
            [[cell_text(cell) for cell in row] for row in cells],
            [False] * len(cells) if marked is None else list(marked[:most]),
            len(table),
        )


def cell_text(cell: Any) -> str:
    """A float keeps four digits, or all those before its point if there are up to seven."""
    if cell is None:
        return "–"
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if isinstance(cell, numbers.Integral):
        return f"{cell:,}".replace("-", "−")
    if isinstance(cell, float | np.floating):
        text = format(cell + 0.0, ",.0f" if 1e3 <= math.fabs(cell) < 1e7 else ".4g")
        return "–" if math.isnan(cell) else text.replace("inf", "∞").replace("-", "−")
    return printable(str(cell), _LONGEST_CELL)


def _is_figure(cell: Any) -> bool:
    if isinstance(cell, str):
        return _FIGURE.fullmatch(cell) is not None
    return not isinstance(cell, bool | np.bool_)


def _heading(name: str) -> str:
    name = re.sub(r"\b([ep])_value", r"\1-value", name).replace("_", " ")
    return printable(_ACRONYMS.sub(lambda found: found[0].upper(), name), _LONGEST_CELL)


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


def render(template: str, **content: Any) -> str:
    """`template` is a path within the package, such as `pages/view.html`."""
    return _environment().get_template(template).render(content)


@functools.cache
def _environment() -> Any:
    import jinja2  # on demand, since it is slow to load

    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = _number
    return environment


def _number(value: Any, spec: str = ",.0f", missing: str = "–") -> str:
    import pandas as pd

    if pd.isna(value) or not math.isfinite(value):
        return missing
    return format(value, spec).replace("-", "−")
