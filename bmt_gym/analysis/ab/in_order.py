"""A team's experiments in the order of their first rows, under an online rule.

An experiment's level rests on the rows above its first one, and on nothing else. So rows that are
appended to the table, for whichever experiment, never change it.

For that, earlier experiments are looked at wherever a new one begins, and a variant that is found
there stays found, with the e-value that it had. With K variants, one is found when its e-value
reaches K over its experiment's level. Under LOND, experiment j has the level α·γⱼ·(1 + variants
found before it began).

Validity: if R variants are found in all, each has an e-value of at least K / (α·γⱼ·R). So the false
discovery proportion is at most the sum of α·γⱼ·E / K over the nulls. Each E is an e-process at a
stopping time, and the γⱼ add up to at most 1. That needs the rows to be in an order that does not
depend on their values, and all of an experiment's arms to be listed before any could be found.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...fdr import online_rule
from ...fdr.verdict import leading
from ...jit import Bools, Floats, Ints
from ..grouping import combined, dense
from .groups import Groups

_GROWTH = 1.05  # an experiment is looked at again once its rows have grown by this factor


class Verdicts(NamedTuple):
    """An entry for each variant. `levels` are those of their experiments."""

    log_e: Floats
    signs: Ints
    rejected: Bools
    levels: Floats


def whole_units(groups: Groups) -> Groups:
    """Without the rows that a unit gained after a look, which had counted that unit whole."""
    if (records := groups.records).units is None or not records.arms.size:
        return groups
    eras = _eras(groups, records.rows)
    keys = combined(groups.experiments[records.arms], records.units)
    units = dense(keys)
    first = np.full(units.max() + 1, eras.max())
    np.minimum.at(first, units, eras)
    return groups.select(eras == first[units])


def judge_in_order(groups: Groups, margins: dict[int, float], rule: str, fdr: float) -> Verdicts:
    variants, n_experiments = groups.variants, len(groups.experiment_names)
    owners = groups.experiments[variants]
    looks = _looks(groups, margins)
    _, signs, log_e = leading(groups.log_e(variants, margins))
    rejected, levels = np.zeros(variants.size, np.bool_), np.zeros(n_experiments)
    online, found = online_rule(rule, fdr), 0
    for era in range(n_experiments):
        levels[era] = online.level * (1 + found if rule == "lond" else 1)
        online.record(False)
        for places, seen, sides in looks.get(era, ()):
            new = (seen >= np.log(places.size / levels[owners[places]])) & ~rejected[places]
            log_e[places[new]], signs[places[new]] = seen[new], sides[new]
            rejected[places[new]] = True
            found += int(new.sum())
    rejected |= log_e >= np.log(np.bincount(owners)[owners] / levels[owners])
    return Verdicts(log_e, signs, rejected, levels[owners])


def _eras(groups: Groups, rows: NDArray[np.integer]) -> Ints:
    """For each row, the last experiment that has begun."""
    starts = np.full(len(groups.experiment_names), np.iinfo(np.int64).max)
    np.minimum.at(starts, groups.experiments, groups.first_rows)
    return np.searchsorted(np.minimum.accumulate(starts[::-1])[::-1], rows, side="right") - 1


def _looks(groups: Groups, margins: dict[int, float]) -> dict[int, list[tuple[Ints, Floats, Ints]]]:
    """For each era that has ended: the variants looked at, their log e-values and their signs."""
    records, last = groups.records, len(groups.experiment_names) - 1
    owners, eras = groups.experiments[records.arms], _eras(groups, records.rows)
    listed, variants = _eras(groups, groups.first_rows), groups.variants
    schedule: list[dict[int, int]] = []  # for the n-th looks, each experiment's era
    keys, sizes = np.unique(owners * (last + 1) + eras, return_counts=True)
    current = size = looked = turn = -1
    for experiment, era, added in zip(*np.divmod(keys, last + 1), sizes, strict=True):
        if experiment != current:
            current, size, looked, turn = experiment, 0, 0, 0
        size += added
        if era < last and size >= _GROWTH * looked:
            schedule += [{}] * (turn == len(schedule))
            schedule[turn][experiment] = era
            looked, turn = size, turn + 1
    looks: dict[int, list[tuple[Ints, Floats, Ints]]] = {}
    for due in schedule:
        until = np.full(last + 1, -1)
        until[list(due)] = list(due.values())
        places = np.flatnonzero(listed[variants] <= until[groups.experiments[variants]])
        seen = groups.select(eras <= until[owners])
        _, signs, log_e = leading(seen.log_e(variants[places], margins))
        cuts = np.flatnonzero(np.diff(groups.experiments[variants[places]])) + 1
        for own in np.split(np.arange(places.size), cuts) if places.size else ():
            era = until[groups.experiments[variants[places[own[0]]]]]
            looks.setdefault(int(era), []).append((places[own], log_e[own], signs[own]))
    return looks
