"""Tables for reading: of bounded size, with rounded numbers and plain headings."""

import math
import numbers
import re
from typing import Any, NamedTuple, Self

import numpy as np

from ..checks import printable

_MOST_COLUMNS, _LONGEST_CELL = 16, 120
_ACRONYMS = re.compile(r"\b(tpr|fdr|bdr)\b")
_FIGURE = re.compile(r"[-+−>]?\d[\d,.]*(e[-+]\d+)?%?( ± .*| to .*| or more)?|never|")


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
