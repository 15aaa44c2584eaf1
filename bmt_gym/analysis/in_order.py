"""A team's experiments in the order of their first rows, under an online rule.

An experiment's level rests on the rows above its first one, and on nothing else. So rows that are
appended to the table, for whichever experiment, never change it.

For that, earlier experiments are looked at wherever a new one begins, and an arm that is found
there stays found, with the e-value that it had. With K arms, one is found when its e-value reaches
K over its experiment's level. Under LOND, experiment j has the level α·γⱼ·(1 + arms found before
it began).

Validity: if R arms are found in all, each has an e-value of at least K / (α·γⱼ·R). So the false
discovery proportion is at most the sum of α·γⱼ·E / K over the nulls. Each E is an e-process at a
stopping time, and the γⱼ add up to at most 1. That needs the rows to be in an order that does not
depend on their values, and all of an experiment's arms to be listed before any could be found.
"""

import numpy as np

from ..assumptions import ImplausibleAssumptionsError
from ..fdr import online_rule
from ..fdr.rules import Verdict, leading
from ..io.grouping import by_group, crossed, dense, mid_ranks, runs
from ..jit import Floats, Ints
from .designs import Design
from .options import Options
from .rows import Arms
from .sample import Sample

_FEWEST_SORTED, _PLAIN = 8, 4.5  # experiments; and standard errors of a correlation's transform
_FEWEST_STEPS = 5  # with fewer, a few rows of totals would often look sorted by chance
_GROWTH = 1.05  # an experiment is looked at again once its rows have grown by this factor


def whole_units(sample: Sample, options: Options) -> Sample:
    """Without the rows that a unit gained after a look, which had counted that unit whole."""
    if sample.labels is None or not sample.arms.size:
        return sample
    eras = _eras_of_entries(sample, options)
    units = crossed(sample.roster.experiments[sample.arms], sample.labels)
    first = np.full(units.max() + 1, eras.max())
    np.minimum.at(first, units, eras)
    return sample.select(eras == first[units])


def judge_in_order(design: Design, rule: str, fdr: float) -> tuple[Verdict, Floats]:
    """The verdict, and the level of each arm's experiment."""
    roster, looks = design.sample.roster, _looks(design)
    owners = roster.experiments[: roster.n_tested]
    stronger, signs, log_e = leading(design.log_e())
    _refuse_sorted(owners, log_e)
    rejected, levels = np.zeros(owners.size, np.bool_), np.zeros(len(roster.titles))
    online, found = online_rule(rule, fdr), 0
    for era in range(levels.size):
        levels[era] = online.level * (1 + found if rule == "lond" else 1)
        online.record(False)
        for places, seen, sides in looks.get(era, ()):
            new = (seen >= np.log(places.size / levels[owners[places]])) & ~rejected[places]
            log_e[places[new]], signs[places[new]] = seen[new], sides[new]
            rejected[places[new]] = True
            found += int(new.sum())
    rejected |= log_e >= np.log(np.bincount(owners)[owners] / levels[owners])
    return Verdict(stronger, signs, log_e, rejected, rejected), levels[owners]


def _refuse_sorted(owners: Ints, log_e: Floats) -> None:
    """The first experiments get the highest levels, so the strongest must not be put first."""
    if (size := owners.max(initial=0) + 1) >= _FEWEST_SORTED:
        best = np.full(size, -np.inf)
        np.maximum.at(best, owners, log_e)
        ranks, places = mid_ranks(np.zeros(size, np.int64), best), np.arange(size)
        spearman = -ranks @ places / max(size * ranks.std() * places.std(), 1e-9)
        if spearman > max(0.6, np.tanh(_PLAIN / np.sqrt(size - 3))):
            raise ImplausibleAssumptionsError(
                "the experiments look sorted by their results, which voids an online rule. Put "
                "them in the order in which they began, or give --rule closed-e-bh"
            )


def _eras(roster: Arms, rows: Ints) -> Ints:
    """For each row, the last experiment that has begun."""
    starts = np.full(len(roster.titles), np.iinfo(np.int64).max)
    np.minimum.at(starts, roster.experiments, roster.first_rows)
    return np.searchsorted(np.minimum.accumulate(starts[::-1])[::-1], rows, side="right") - 1


def _eras_of_entries(sample: Sample, options: Options) -> Ints:
    """A block is not looked at until its last row. Nor is a tally, or a table sorted by value."""
    eras = _eras(sample.roster, sample.rows)
    if not (options.counts_whole_blocks or options.count or _are_sorted(sample)):
        return eras
    ends = np.zeros(len(sample.block_names), np.int64)
    np.maximum.at(ends, sample.blocks, eras)
    return ends[sample.blocks]


def _are_sorted(sample: Sample) -> bool:
    """Whether some number in an arm's rows rises, or else falls, a tenth as often as by chance.

    It may be one column's value, the row's mean, or its successes or failures.
    """
    rows, values = dense(sample.rows), sample.low.clip(-1e99, 1e99)
    sums, sizes = np.bincount(rows, sample.counts * values), np.bincount(rows, sample.counts)
    arms, keys = (
        by_group(rows, sample.arms),
        np.zeros((sample.columns.max(initial=0) + 1, sums.size)),
    )
    keys[sample.columns, rows] = values
    if rows.size > sums.size:
        keys = np.vstack([keys, sums / sizes, sums, sizes - sums])

    def rarer_steps(order: Ints) -> Ints:
        order = order[np.argsort(arms[order], kind="stable")]
        steps = np.diff(keys[:, order])[:, np.diff(arms[order]) == 0]
        return np.minimum((steps > 0).sum(axis=1), (steps < 0).sum(axis=1))

    seen = rarer_steps(np.arange(arms.size))
    by_chance = rarer_steps(np.random.default_rng(0).permutation(arms.size))
    return bool(((by_chance >= _FEWEST_STEPS) & (10 * seen <= by_chance)).any())


def _looks(design: Design) -> dict[int, list[tuple[Ints, Floats, Ints]]]:
    """For each era that has ended: the arms looked at, their log e-values and their signs."""
    sample, roster = design.sample, design.sample.roster
    last, tested = len(roster.titles) - 1, roster.experiments[: roster.n_tested]
    owners, eras = roster.experiments[sample.arms], _eras_of_entries(sample, design.options)
    listed = _eras(roster, roster.first_rows[: roster.n_tested])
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
        places = np.flatnonzero(listed <= until[tested])
        _, signs, log_e = leading(design.on(sample.select(eras <= until[owners])).log_e())
        for own in runs(places, tested):
            for era in until[tested[own[:1]]].tolist():
                looks.setdefault(era, []).append((own, log_e[own], signs[own]))
    return looks
