"""What the text of a cell says about a measurement. A column has one reading, or is refused."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..jit import Bools, Floats

_NOT_MEASURED = r"|#?n/?a|n\.a\.|<na>|-?nan|null|none"
_FAILED = (
    r"fail(ed)?|err(or)?|invalid|undetermined|n\.?/?d\.?|b[dq]l|b?l?lo[dq]|uloq"
    r"|over|overflow|ovrflw|under|underflow|sat|saturated|[<>≤≥]=? ?[a-z][a-z. ]*"
)
_SPACES = " '’\xa0\u202f"  # these can only group digits
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


class Readings(NamedTuple):
    """Each row's value lies from `low` to `high`. Both are NaN if it was not measured."""

    low: Floats
    high: Floats
    are_shares: bool = False  # written as percentages or as truth values


class Notation(NamedTuple):
    """The marks that the user stated, and what else is known of the column."""

    decimal: str | None
    thousands: str | None
    separator: str
    whole: bool


def read_text(
    text: Any, are_numbers: Bools, notation: Notation, refuse: Callable[[Bools, str], None]
) -> Readings:
    """From trimmed text, null where empty. `refuse` raises an error for the first row of a mask.

    The cells that `are_numbers` were written out by Python, whatever the user's notation is.
    """
    readings = _read(text, are_numbers, notation, refuse)
    if (infinite := np.isinf(readings.low) & (readings.low == readings.high)).any():
        refuse(
            infinite & _matches(text, r".*\d.*"),
            "is too large to hold: correct it, or write a limit such as >100, or 'failed'",
        )
    return readings


def _read(text: Any, are_numbers: Bools, notation: Notation, refuse: Any) -> Readings:
    if notation.decimal != "," and notation.thousands != ".":
        with contextlib.suppress(pa.ArrowInvalid):  # the usual column needs nothing more
            values = _floats(text)
            if notation.decimal or notation.thousands or not _may_be_grouped(values[~are_numbers]):
                return Readings(values, values)
    text = pc.replace_substring(pc.utf8_lower(text.fill_null("")), "−", "-")
    is_word = ~_matches(text, r".*\d.*|[-+]?inf(inity)?")
    failed, true, false, missing = np.zeros((4, len(text)), np.bool_)
    words = text.filter(is_word)
    failed[is_word], missing[is_word] = _matches(words, _FAILED), _matches(words, _NOT_MEASURED)
    true[is_word], false[is_word] = _matches(words, "true|yes"), _matches(words, "false|no")
    below, above, percent = (_matches(text, form) for form in ("[<≤].*", "[>≥].*", ".*%"))
    if (below | above | percent).any():
        text = pc.utf8_rtrim(pc.utf8_ltrim(text, "<>≤≥= "), "%" + _SPACES)
    numeric = ~(failed | missing | true | false)
    typed = numeric & ~are_numbers
    values = _numbers(pc.if_else(typed, text, None), typed, notation, refuse)
    if are_numbers.any():
        values = np.where(are_numbers, _parse(text, "."), values)
    if percent.any():
        refuse(numeric & ~percent & (values != 0), "has no %, unlike others: write all alike")
        values = np.round(values / 100, 15)
    values = np.select([true, false], [1.0, 0.0], values)
    return Readings(
        np.where(failed | (below & numeric), -np.inf, values),
        np.where(failed | (above & numeric), np.inf, values),
        bool((percent | true | false).any()),
    )


def _numbers(text: Any, numeric: Bools, notation: Notation, refuse: Any) -> Floats:
    """Tries each decimal mark that the user has not ruled out, with the other for thousands."""
    marks = [notation.decimal] if notation.decimal else [m for m in ".," if m != notation.thousands]
    fits = {mark: _matches(text, _number_pattern(mark)) for mark in marks}
    likeliest = max(marks, key=lambda mark: fits[mark].sum())
    refuse(
        numeric & ~fits[likeliest],
        f"is not a number with {likeliest!r} as its decimal mark. Write <0.5 or >100 for a value "
        "beyond a limit, 'failed' for a reading that failed, and NA only if none was taken",
    )
    values = _parse(text, likeliest)
    either = _matches(text, _GROUPED)
    if len(marks) == 1 or not either.any():
        return values
    as_point, as_comma = _parse(text, "."), _parse(text, ",")
    both_fit = (fits["."] == fits[","]).all()
    commas = _matches(text, ".*,.*")
    if both_fit and notation.whole:  # 1,204 is a count only one way, and so is 12,000 beside 90
        usual_grouping = commas.any() or notation.separator == ";"
        fractions = np.fmin(abs(as_point), abs(as_comma))[either] % 1
        if fractions.all() or (usual_grouping and (numeric & ~either).any()):
            return np.where(abs(as_point) > abs(as_comma), as_point, as_comma)
    # 1.204 is an ordinary decimal, unless it is beside 987 or in a file that suits decimal commas.
    suspect = notation.separator == ";" or (abs(values[numeric & ~either]) >= 10).any()
    for mark, cells in ((".", either & ~commas), (",", either & commas)):
        groups_elsewhere = _matches(text, rf".*\{mark}.*[.,].*").any()
        if both_fit:
            is_ambiguous = mark == "," or suspect or notation.whole
        else:
            is_ambiguous = mark != likeliest and not groups_elsewhere
        if is_ambiguous and cells.any():
            small, large = sorted((as_point[cells][0], as_comma[cells][0]), key=abs)
            refuse(
                cells,
                f"is ambiguous: give --thousands {mark} if it is {large:.0f}, "
                f"or --decimal {mark} if it is {small:g}",
            )
    return values


def _may_be_grouped(values: Floats) -> bool:
    """Whether every number could be one below a million, with a point for its thousands."""
    sizes = abs(values)
    if ((sizes >= 1000) | ((sizes > 0) & (sizes < 1))).any():
        return False
    return bool((sizes > 1).any() and not (abs(sizes - np.round(sizes, 3)) > 1e-9).any())


def _number_pattern(decimal: str) -> str:
    groups = rf"[1-9]\d{{0,2}}([{_SPACES}{'.,'.replace(decimal, '')}]\d{{3}})+"
    return rf"[-+]?(((\d+|{groups})(\{decimal}\d*)?|\{decimal}\d+)(e[-+]?\d+)?|inf(inity)?)"


def _parse(text: Any, decimal: str) -> Floats:
    """NaN where the text is not a number with this decimal mark."""
    text = pc.if_else(_matches(text, _number_pattern(decimal)), text, None)
    text = pc.replace_substring_regex(text, f"[{_SPACES}{'.,'.replace(decimal, '')}]", "")
    return _floats(pc.replace_substring(text, decimal, "."))


def _floats(text: Any) -> Floats:
    return np.asarray(pc.cast(text, pa.float64()))


def _matches(text: Any, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))
