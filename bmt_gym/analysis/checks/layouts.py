"""Notices arms or controls that keep their wells, so that a well's effect passes for theirs."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ...io.grouping import by_group, count_distinct, crossed, determines, one_of_each
from ...io.sources import EMPTY
from ...jit import Ints
from ..sample import Sample
from .audit import FALSE_ALARMS, Audit, Choice, Column, Finding

_FAULT = "Arms or controls keep their wells"
_MOST_WELLS = 1536
_RECURRING = 1.5  # rows for each place, at least


class Layout(NamedTuple):
    """The columns that give positions, and each row's place: by well, then by row and column."""

    titles: tuple[str, ...] = ()
    places: tuple[Ints, ...] = ()

    @classmethod
    def find(cls, audit: Audit) -> Self:
        """From the wells; or else from a column that numbers the units of every block alike."""
        if wells := audit.rows.wells:
            places = (wells.codes, *(wells.rows, wells.columns) * bool(wells.rows.max() != EMPTY))
            return cls(tuple(map(audit.rows.table.title, wells.positions)), places)
        if not audit.options.blocks:
            return cls()
        sample = _by_unit(audit)
        fullest, arms = np.bincount(sample.blocks).max(), ~sample.is_control
        for column in audit.undeclared() if fullest <= _MOST_WELLS else ():
            own = column.labels[sample.rows]
            are_apart = count_distinct(crossed(sample.blocks, own)) == own.size
            recur = count_distinct(own) <= min(own.size / _RECURRING, _RECURRING * fullest)
            # Several labels that stay with one arm are likelier to be its guides or its animals.
            are_nested = determines(own - EMPTY, sample.arms) and not determines(
                sample.arms[arms], own[arms]
            )
            if are_apart and recur and not (are_nested or determines(sample.arms, own)):
                return cls((column.title,), (column.labels,))
        return cls()

    def covers(self, audit: Audit, column: Column) -> bool:
        """Whether the column only says where a well is, which a shuffle makes harmless."""
        rows = audit.sample.rows
        if audit.rows.wells and column.title in self.titles:
            return audit.options.fixed_layout
        return any(
            _RECURRING * count_distinct(places[rows]) <= count_distinct(rows)
            and determines(places[rows] - EMPTY, column.labels[rows])
            for places in self.places
        )

    def check(self, audit: Audit) -> Iterator[Finding]:
        options, titles = audit.options, self.titles
        if options.fixed_layout or (options.ranks and not titles):
            blind = "--fixed-layout says that they do" if titles else "no column gives the wells"
            audit.looked_for(_FAULT, blind=blind)
        if options.fixed_layout or not titles:
            return
        audit.looked_for(_FAULT, *titles)
        sample = _by_unit(audit)
        sample = sample.select(self.places[0][sample.rows] != EMPTY)
        # With several plates unnamed, a plan's small last ones would look like crowded arms.
        sees_plates = bool(options.blocks) or determines(self.places[0][sample.rows], sample.arms)
        kept = (_kept(sample, places[sample.rows], sees_plates) for places in self.places)
        if not (sample.rows.size and (who := next(filter(None, kept), ""))):
            return
        accept = "if these are positions, and you accept that a hit may be its well's"
        choices = [Choice({"fixed_layout": True}, accept)]
        if len(titles) == 1 and not options.well:
            choices += [Choice({"unit": titles, "ignore": titles}, "if it names guides or animals")]
        if len(titles) > 1 or not audit.rows.wells:
            choices += [Choice({"ignore": titles}, "only if this says nothing of where a row was")]
        yield Finding(
            f"{who} keep the same {' and '.join(map(repr, titles))}, or stand together. Whatever "
            "goes with that, such as a bright edge, would then pass for the arm's effect.",
            choices,
            "If the same plates were read several times, these are copies: keep one reading of "
            "each. For a claim about the arms alone, shuffle every plate, controls included.",
        )


def _by_unit(audit: Audit) -> Sample:
    return audit.sample.select(one_of_each(audit.sample.units_or_rows))


def _kept(sample: Sample, places: Ints, with_arms: bool) -> str:
    """Whether the controls, or the arms, share places far more often than after a shuffle.

    With q the sum of the squared shares of a plate's places, wells on two plates share one with
    probability at most √(qq′). The number of pairs that do is held against the bound of Laurent
    and Massart (2000) for sums of χ².
    """
    arms, plates, n_tested = sample.arms, sample.blocks, sample.roster.n_tested
    sizes, cells = np.maximum(np.bincount(plates), 1), crossed(plates, places)
    q = np.bincount(by_group(cells, plates), np.bincount(cells) ** 2) / sizes**2
    on_one_plate = (q * sizes - 1) / np.maximum(sizes - 1, 1)
    visits, returns = crossed(arms, plates), crossed(arms, places)
    n, arm, plate = np.bincount(visits), by_group(visits, arms), by_group(visits, plates)
    expected = np.bincount(arm, n * np.sqrt(q[plate])) ** 2
    expected += np.bincount(arm, n * (n - 1) * on_one_plate[plate] - n**2 * q[plate])
    seen = np.bincount(arms, np.bincount(returns)[returns] - 1)
    crowding, nats = np.bincount(arms, q[plates]), -math.log(FALSE_ALARMS)
    for name, own in (
        ("The arms", slice(n_tested * with_arms)),
        ("The controls", slice(n_tested, None)),
    ):
        mean, largest = max(expected[own].sum(), 0), crowding[own].max(initial=1)
        if seen[own].sum() > mean + 2 * math.sqrt(nats * mean) + 2 * nats * largest:
            return name
    return ""
