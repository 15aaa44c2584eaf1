"""Refuses a table whose dates show the values drifting while the split of traffic changes.

A variant that got more of its users in good periods than the control did would lead for that reason
alone. That lead is Σ (its share of users in a period − the control's)·(the period's mean), with
each arm's own mean taken off the values. With no drift, it is a weighted sum of centred values, and
is held against Bernstein's bound. A split that only wavers by chance is never refused.
"""

import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import chdtri

from ...assumptions import ImplausibleAssumptionsError
from ...io.sources import EMPTY
from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..grouping import combined, distinct
from .groups import Groups

_FALSE_ALARMS = 1e-4  # for each column and each run
_NAME = re.compile(
    r"(?i)(date|day|week|month|hour|time|timestamp|datetime|period|phase|wave|ts|dt|ds)"
    r"([ _.]?(id|no|number))?|.*[ _.](date|timestamp|at)"
)
_STAGE = re.compile(
    r"(?i)(run|round|batch|plate|stage|cohort|test|experiment|exp)([ _.]?(id|no|number|name))?"
)
_DAY = (
    r"^(?P<day>\d{1,4}[-/]\d{1,2}[-/]\d{2,4}|\d{1,2}\.\d{1,2}\.\d{2,4}|\d{4}-W?\d\d\b"
    r"|\d{1,2}[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d{1,2},? \d{4})"
)
_HOUR = r"^(?P<hour>[^:]*\d):"
_MOST_PERIODS = 400  # more numbers than this are times, which are cut into so many periods:
_CUTS = 30
_HARMLESS = 0.5  # a lead of fewer standard errors is not worth a refusal
_REACH = 6  # values further than so many sigmas from their arm's estimate count as that far


def periods_of(table: Table, position: int) -> Ints | None:
    """Each row's period, or `EMPTY`, if the column is named or written like a date."""
    text = table.text(position)
    first = text[:200].drop_null()
    if len(first) and np.mean(pc.match_substring_regex(first, _DAY)) >= 0.8:
        days, periods = encode(_part(text, _DAY))
        return periods if len(days) > 1 else encode(_part(text, _HOUR))[1]
    if not _NAME.fullmatch(table.header[position]):
        return None
    labels, periods = encode(text)
    if len(labels) <= _MOST_PERIODS:
        return periods
    try:
        times = np.asarray(pc.cast(labels, pa.float64()))
    except pa.ArrowInvalid:
        return None
    return np.append(times.argsort().argsort() * _CUTS // times.size, EMPTY)[periods]


def stages_of(table: Table, position: int, are_totals: bool) -> Ints | None:
    """Each row's label, if the column is named like a round or, among totals, is one of words.

    Any other may be an outcome, which differs between the arms whenever a variant works.
    """
    if not _STAGE.fullmatch(table.header[position]):
        first = table.text(position, np.arange(min(table.n_rows, 200)))
        if not (are_totals and pc.all(pc.match_substring_regex(first, r"^\pL")).as_py()):
            return None
    return encode(table.text(position))[1]


def _part(text: Any, pattern: str) -> Any:
    """The pattern is run on the distinct beginnings only, which are few."""
    coded = pc.dictionary_encode(pc.utf8_slice_codeunits(text, 0, 18)).combine_chunks()
    parts = pc.struct_field(pc.extract_regex(coded.dictionary, pattern), 0)
    return pa.chunked_array([parts.take(coded.indices)])


def check_drift(
    groups: Groups, estimates: Floats, periods: Ints, signs: list[int], column: str
) -> None:
    records, scale = groups.records, groups.promises.scale
    periods = periods[records.rows]
    kept = records.exact & (periods != EMPTY)
    owners, counts, periods = records.arms[kept], records.weights()[kept], periods[kept]
    if not owners.size or periods.min() == periods.max():
        return
    offsets = (records.values[kept] - np.nan_to_num(estimates)[owners]) / scale
    values, n_groups = np.clip(offsets, -_REACH, _REACH), groups.controls.size
    sizes = np.bincount(owners, counts, n_groups)
    values -= (np.bincount(owners, counts * values, n_groups) / np.maximum(sizes, 1e-300))[owners]
    keys, cells = distinct(combined(owners, periods))
    owner, period = np.divmod(keys, periods.max() + 1)
    sums = np.array([np.bincount(cells, counts * values**power) for power in range(3)])
    starts, largest = np.searchsorted(owner, np.arange(n_groups + 1)), np.abs(values).max()
    surprise = math.log(len(signs) * groups.variants.size / _FALSE_ALARMS)
    for variant in groups.variants:
        pair = [slice(starts[at], starts[at + 1]) for at in (variant, groups.controls[variant])]
        shared = np.union1d(*(period[part] for part in pair))
        if shared.size < 2 or not all(part.stop > part.start for part in pair):
            continue
        both = np.zeros((2, 3, shared.size))
        for side, part in zip(both, pair, strict=True):
            side[:, np.searchsorted(shared, period[part])] = sums[:, part]
        lead, chance = _unearned_lead(both, largest, surprise)
        if max(sign * lead for sign in signs) > chance:
            raise ImplausibleAssumptionsError(
                f"the values change with {column!r}, and so does the split of traffic between "
                f"{records.names[variant]!r} and the control. That alone makes a difference of at "
                f"least {abs(lead) * scale:.2g}, which would pass for an effect. Analyse only a "
                "stretch in which the split was steady, chosen by its dates and not its results. "
                f"If it names separate tests or audiences, give --experiment {column}. (Only if "
                f"that column is itself an outcome, give --ignore {column} instead.)"
            )


def _unearned_lead(both: Floats, largest: float, surprise: float) -> tuple[float, float]:
    """The lead that is owed to the periods, and the most that is let pass.

    `both` has, for the variant and the control, each period's count, sum and sum of squares.
    """
    (sizes, totals, _), counts = both.sum(axis=0), both[:, 0]
    arm_sizes = counts.sum(axis=1, keepdims=True)
    expected = arm_sizes * sizes / sizes.sum()
    if ((counts - expected) ** 2 / expected).sum() < chdtri(sizes.size - 1, math.exp(-surprise)):
        return 0.0, math.inf
    weights = np.subtract(*(counts / arm_sizes)) / sizes
    variances = both[:, 2].sum(axis=1, keepdims=True) / arm_sizes
    variance = (weights**2 * counts * variances).sum()
    chance = math.sqrt(2 * surprise * variance) + surprise * largest * np.abs(weights).max() / 1.5
    return float(weights @ totals), max(
        chance, _HARMLESS * math.sqrt((variances / arm_sizes).sum())
    )
