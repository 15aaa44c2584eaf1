"""The measurements that every design tests, with the units and blocks that they belong to."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..assumptions import Assumptions
from ..evidence.bounds import Entries
from ..evidence.estimates import robust_means, sample_quantiles
from ..io.grouping import by_group, crossed, dense, linked, mid_ranks
from ..io.measurements import Measurements
from ..io.sources import EMPTY
from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .options import Options
from .rows import Arms, Rows, natural_ranks
from .running import increments

_BY_ENTRY = ("arms", "low", "high", "counts", "rows", "columns", "blocks", "labels")
UNKNOWN = 1e299  # a value this large stands for a reading that is censored on that side
_BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class Sample:
    """An entry for each reading, the controls' too.

    Attributes:
        arms: Each entry's place in the roster.
        low, high: The least and the most that it could be, which differ if it is censored or
            failed. Every bet is monotone, so the unfavourable end can only lower the evidence.
        counts: How often it was seen.
        rows, columns: Its row in the table, and its place among the columns of values.
        blocks: Its place in `block_names`. A block lies within one experiment.
        labels: Entries of one arm that have the same number here are one unit.
        is_ab_test: Whether a label is one user in all the arms of its experiment.
    """

    roster: Arms
    block_names: list[str]
    arms: Ints
    low: Floats
    high: Floats
    counts: Floats
    rows: Ints
    columns: Ints
    blocks: Ints
    labels: Ints | None
    is_ab_test: bool = False

    @classmethod
    def of(cls, rows: Rows, options: Options) -> Self:
        (low, high, counts, _), (block_names, blocks) = rows.cells, _blocks(rows, options)
        counts = increments(rows, options, blocks) if options.running else counts
        counted = counts > 0

        def entries(part: Any) -> Any:
            part = np.broadcast_to(part, counted.shape)
            return part.reshape(-1) if counted.all() else part[counted]

        lows, labels = entries(low), _unit_labels(rows, options, blocks)
        return cls(
            rows.roster,
            block_names,
            entries(rows.arms),
            lows,
            lows if high is low else entries(high),
            entries(counts),
            entries(np.arange(rows.arms.size, dtype=np.int32)),
            entries(np.arange(len(low))[:, None] if len(options.value) > 1 else 0),
            entries(blocks),
            None if labels is None else entries(labels),
            options.is_ab_test,
        )

    def select(self, chosen: Bools | Ints) -> Self:
        if chosen.dtype == np.bool_ and chosen.all():
            return self
        parts = {name: getattr(self, name) for name in _BY_ENTRY}
        parts = {name: part[chosen] for name, part in parts.items() if part is not None}
        return replace(self, **parts | ({"high": parts["low"]} if self.high is self.low else {}))

    def in_blocks(self, names: Sequence[str]) -> Bools:
        for name in set(names).difference(self.block_names):
            raise unknown("block", name, filter(None, self.block_names))
        return np.isin(self.blocks, list(map(self.block_names.index, names)))

    def in_failed_blocks(self) -> Bools:
        """The entries of the blocks in which every reading failed."""
        is_known = (self.low > -np.inf) | (self.high < np.inf)
        return ~(is_known if is_known.all() else np.isin(self.blocks, self.blocks[is_known]))

    def with_values(self, values: Floats) -> Self:
        return self if values is self.low else replace(self, low=values, high=values)

    def mirrored(self) -> Self:
        low = -self.high
        return replace(self, low=low, high=low if self.high is self.low else -self.low)

    @property
    def names(self) -> list[str]:
        return self.roster.names

    @cached_property
    def exact(self) -> Bools:
        return self.low == self.high

    @cached_property
    def is_control(self) -> Bools:
        return self.arms >= self.roster.n_tested

    @cached_property
    def units(self) -> Ints:
        """Each entry's unit, numbered in the order of the arms. With no labels, it is its own."""
        return np.arange(self.arms.size) if self.labels is None else crossed(self.arms, self.labels)

    @cached_property
    def units_or_rows(self) -> Ints:
        return dense(self.rows) if self.labels is None else self.units

    @cached_property
    def has_control(self) -> Bools:
        """Which entries are in a block with a control."""
        return (np.bincount(self.blocks, self.is_control) > 0)[self.blocks]

    @cached_property
    def users(self) -> Ints:
        """Each entry's unit, across the arms of an A/B/n test."""
        return crossed(self.roster.experiments[self.arms], self.labels)

    @cached_property
    def weights(self) -> Floats:
        """The counts, scaled so that each unit counts once.

        A user's rows share that equally, in whichever arms. If each of its arms got a whole share,
        regular users would weigh more in a small arm than in a large one. That cannot happen if
        every unit of an experiment holds all its arms, as plates may.
        """
        if self.labels is None:
            return self.counts
        sizes = np.bincount(self.units, self.counts)[self.units]
        if self.is_ab_test:
            users, owners = self.users, self.roster.experiments[self.arms]
            n_arms = np.bincount(by_group(dense(self.arms), owners))[owners]
            lacks_one = np.bincount(by_group(self.units, users))[users] < n_arms
            are_users = np.bincount(owners, lacks_one)[owners] > 0
            sizes = np.where(are_users, np.bincount(users, self.counts)[users], sizes)
        return self.counts / sizes

    def totals(self, terms: Floats | None = None) -> Any:
        """For every arm, the sum of its entries' `terms`; by default, its whole count."""
        sums = np.bincount(self.arms, self.counts if terms is None else terms, len(self.names))
        return sums.astype(np.int64 if terms is None else float)

    @cached_property
    def ranks(self) -> Floats:
        """Each entry's mid-rank within its arm."""
        return mid_ranks(self.arms, self.low, self.weights)

    def with_units_as_one(self) -> Self:
        """With `weights` for counts, and no units."""
        return self if self.labels is None else replace(self, counts=self.weights, labels=None)

    @cached_property
    def by_arm(self) -> Measurements:
        """The values `low`."""
        return Measurements.of(self.names, self.arms, self.low, self.counts)

    @cached_property
    def by_unit(self) -> Measurements:
        """The same, with each unit in the place of an arm."""
        size = self.units.max(initial=-1) + 1
        return Measurements.of([""] * size, self.units, self.low, self.counts)

    def entries(self, sign: int) -> Entries:
        """For evidence: the measurements times `sign`, each at the least that it could be."""
        if sign < 0 and self.high is not self.low:
            return self.mirrored().entries(1)
        if self.labels is None:
            return Entries(self.by_arm.arms, sign * self.by_arm.values, self.by_arm.counts)
        table, arms = self.by_unit, by_group(self.units, self.arms)
        return Entries(arms[table.arms], sign * table.values, table.counts, table.arms)

    def by_block(self, blocks: Ints) -> "Strata":
        """Divided by these blocks, none of which may span experiments."""
        cells = crossed(self.arms, blocks)
        arms, blocks = by_group(cells, self.arms), by_group(cells, blocks)
        partners, is_control = np.full(blocks.max(initial=0) + 1, -1), arms >= self.roster.n_tested
        partners[blocks[is_control]] = np.flatnonzero(is_control)
        sizes = np.append(np.bincount(cells, self.weights), 0.0)
        own, other = sizes[:-1], sizes[partners[blocks]]
        precisions = np.where(is_control, 0.0, own * other / (own + other))
        return Strata(cells, arms, blocks, own, partners[blocks], precisions, self.roster.n_tested)


class Strata(NamedTuple):
    """A cell is one arm in one block. All but `cells`, which has each entry's, are by cell.

    Attributes:
        partners: The cell of its block's control, or −1.
        precisions: nm / (n + m), for a tested arm of size n beside a control of size m.
    """

    cells: Ints
    arms: Ints
    blocks: Ints
    sizes: Floats
    partners: Ints
    precisions: Floats
    n_tested: int

    def total(self, values: Floats) -> Floats:
        """For each tested arm, the sum over its cells."""
        return np.bincount(self.arms, values, self.n_tested)[: self.n_tested].astype(float)

    def average(self, values: Floats) -> Floats:
        """For each tested arm, the mean over its cells by precision; NaN if none is known."""
        weights = np.where(np.isnan(values), 0.0, self.precisions)
        total = self.total(weights)
        return self.total(weights * np.nan_to_num(values)) / np.where(total > 0, total, np.nan)


def _blocks(rows: Rows, options: Options) -> tuple[list[str], Any]:
    """The blocks' names in their natural order, and each measured row's place among them."""
    columns = [*filter(None, [options.experiment]), *options.blocks]
    if not columns:
        return [""], 0
    labelled = [rows.table.labels(column, needed=rows.measured) for column in columns]
    taken, places = np.flatnonzero(rows.measured), np.full(rows.arms.size, EMPTY)
    places[taken] = crossed(*(natural_ranks(names)[codes[taken]] for names, codes in labelled))
    firsts = by_group(places[taken], taken)
    parts = ([names[code] for code in codes[firsts].tolist()] for names, codes in labelled)
    return list(map(", ".join, zip(*parts, strict=True))), places


def _unit_labels(rows: Rows, options: Options, blocks: Any) -> Ints | None:
    """For each row. Rows of an arm that share a label of any kind, or are linked so, are one."""
    table, wells, keys = rows.table, rows.wells, []
    blocks, numbers = np.broadcast_to(blocks, rows.arms.shape), np.arange(rows.arms.size)
    for column in options.unit:  # numbered by name, so that the rows' order leaves no trace
        names, codes = table.labels(column, needed=rows.measured)
        keys.append(np.append(np.argsort(np.argsort(np.array(names, object))), EMPTY)[codes])
        if options.ranks and wells and (table.position(column),) == wells.positions:
            keys[-1] = crossed(keys[-1], blocks)  # B07 is another well on every plate
    if wells and not options.independent:
        places = crossed(blocks, wells.codes, np.where(wells.codes == EMPTY, numbers, 0))
        readings = np.bincount(crossed(rows.arms, places), rows.cells.counts.sum(axis=0))
        are_repeated = readings[readings > 0] > max(len(options.value), 1)
        # With no plates named, an arm comes back to a few of its wells by chance.
        keys += [places] * bool(are_repeated.sum() > are_repeated.size / 2 * (not options.blocks))
    if options.row_units or (len(options.value) > 1 and not options.independent):
        keys = keys or [numbers]
    if not keys:
        return None
    are_pooled = len(options.control) > 1 and options.ranks  # one arm, but with separate units
    if are_pooled or options.nested_units:
        keys = [crossed(rows.codes, key) for key in keys]
    if len(keys) == 1:
        return keys[0]
    # In an A/B/n test a unit may be in both groups, so rows are linked across the arms.
    owners = rows.roster.experiments[rows.arms] if options.is_ab_test else rows.arms
    ends = np.array([crossed(np.where(rows.measured, owners, EMPTY), key) for key in keys])
    return linked(ends * len(keys) + np.arange(len(keys))[:, None])


def centres(table: Measurements, assumptions: Assumptions) -> Floats:
    """NaN for an arm with no readings, or with half of them known only to be unfavourable."""
    if assumptions.quantile is not None:
        entries = table.arms, table.values, table.counts
        return sample_quantiles(*entries, len(table.names), assumptions.quantile)
    means = np.full(len(table.names), np.nan)
    # A few arms at a time, since the working arrays are several times the size of the values.
    for first, end in itertools.pairwise([*np.unique(table.arms[::_BLOCK]), means.size]):
        block = slice(table.starts[first], table.starts[end])
        arms, values, counts = table.arms[block] - first, table.values[block], table.counts[block]
        known = counts * (np.abs(values) < UNKNOWN)
        enough = np.bincount(arms, 2 * known - counts, end - first) > 0
        found = robust_means(arms, values, known, end - first, assumptions)
        means[first:end] = np.where(enough, found, np.nan)
    return means
