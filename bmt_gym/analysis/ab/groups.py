"""A table's measurements by group: one arm of one experiment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...assumptions import NoiseAssumptions
from ...evidence.joint import JointTest
from ...evidence.joint.tables import loaded, log_e_values, lower_bounds
from ...evidence.sequences import choose_sequence
from ...fdr.intervals import LowerBounds
from ...fdr.verdict import Sides
from ...io.measurements import Measurements
from ...io.sources import EMPTY
from ...jit import Bools, Floats, Ints
from ..grouping import distinct
from ..records import Records
from ..rows import Roles, Rows, unit_codes

if TYPE_CHECKING:
    from ...io.tables import Table


@dataclass(frozen=True, eq=False)
class Groups:
    """Each experiment's variants, and then its control. Experiments go by their first rows.

    Attributes:
        records: Their measurements, each at the least that it could be.
        experiments, arms, first_rows: For each group: its experiment, its place in `Rows.names`,
            and the first row that names it.
        controls: For each group, that of its experiment's control.
    """

    records: Records
    promises: NoiseAssumptions
    experiment_names: list[str]
    experiments: Ints
    arms: Ints
    first_rows: Ints
    controls: Ints

    @classmethod
    def read(cls, table: "Table", rows: Rows, roles: Roles, promises: NoiseAssumptions) -> Self:
        width, named = len(rows.names), rows.arms != EMPTY
        titles, keys, groups = [""], np.arange(width), rows.arms
        first_rows = np.zeros(width, np.int64)
        if roles.experiment is not None:
            titles, codes = table.labels(roles.experiment, needed=named)
            control_keys = np.unique(codes[named]) * width + width - 1
            every = np.append(
                np.where(named, codes * width + rows.arms, control_keys[0]), control_keys
            )
            keys, groups = distinct(every)
            first_rows = np.full(keys.size, named.size)
            np.minimum.at(first_rows, groups[: named.size][named], np.flatnonzero(named))
            groups = groups[: named.size]
        experiments, arms = np.divmod(keys, width)
        names = [rows.names[arm] for arm in arms]
        if roles.experiment is not None:
            names = [f"{titles[at]}: {name}" for at, name in zip(experiments, names, strict=True)]
        low, high, counts, _ = rows.cells
        counted = counts > 0

        def entries(part: Any) -> Any:
            part = np.broadcast_to(part, counted.shape)
            return part.reshape(-1) if counted.all() else part[counted]

        lows, places = entries(low), entries(np.arange(named.size, dtype=np.uint32))
        highs = lows if high is low else entries(high)
        units = None
        if roles.units:
            owners = experiments[groups]  # so that rows are linked across an experiment's arms
            units = unit_codes(table, roles.units, owners, places)
        records = Records(
            names, entries(groups), lows, entries(counts), lows == highs, places, units, highs
        )
        controls = np.searchsorted(experiments, experiments, side="right") - 1
        return cls(records, promises, titles, experiments, arms, first_rows, controls)

    @cached_property
    def variants(self) -> Ints:
        return np.flatnonzero(self.controls != np.arange(self.controls.size))

    def select(self, entries: Bools) -> Self:
        if entries.all():
            return self
        return replace(self, records=self.records.select(entries))

    def log_e(self, variants: Ints, margins: dict[int, float]) -> Sides:
        return {
            sign: log_e_values(*self._facing(variants, sign), margin)
            for sign, margin in margins.items()
        }

    def bounds(self, differences: Floats) -> LowerBounds:
        """The bounds that `intervals` asks for, on each variant's mean less its control's."""
        records = self.records
        counts = np.bincount(records.arms, records.weights(), len(records.names)).astype(float)

        def lower(sign: int, places: Ints, bars: Floats) -> Floats:
            test, *pairs = self._facing(self.variants[places], sign)
            terms = counts, np.array(pairs), sign * differences[places], bars
            return lower_bounds(test, self.promises, *terms)

        return lower

    def _facing(self, variants: Ints, sign: int) -> tuple[JointTest, Ints, Ints]:
        """The test, the groups that are to be higher, and those that are to be lower."""
        if sign > 0:
            return self._for_above, variants, self.controls[variants]
        test = self._for_above if self.records.exact.all() else self._for_below
        return test, self.controls[variants], variants

    @cached_property
    def _for_above(self) -> JointTest:
        return self._load(raised=self.controls == np.arange(self.controls.size))

    @cached_property
    def _for_below(self) -> JointTest:
        return self._load(raised=self.controls != np.arange(self.controls.size))

    def _load(self, raised: Bools) -> JointTest:
        """Censored readings stand at their most in the `raised` groups, and else at their least."""
        records = self.records
        if records.highs is not None and not records.exact.all():
            records = replace(
                records, values=np.where(raised[records.arms], records.highs, records.values)
            )
        table = records.by_arm if records.units is None else self._by_unit(records)
        return loaded(table, self.promises)

    def _by_unit(self, records: Records) -> Measurements:
        """Each unit counts once, or half on each side if it has both a control and a variant.

        The weights of a unit's rows in any one comparison thus add up to at most 1. A bet on
        bounded values is linear, so there the unit's mean value gives the mean of its factors.
        """
        assert records.units is not None
        owners, members = records.groups
        labels = np.empty(owners.size, np.int64)
        labels[members] = records.units
        keys = self.experiments[owners] * (labels.max(initial=0) + 1) + labels
        is_control = self.controls[owners] == owners
        shares = np.where(
            np.isin(keys, np.intersect1d(keys[is_control], keys[~is_control])), 0.5, 1
        )
        weights, bounds = records.weights(), self.promises.bounds
        if bounds is None or choose_sequence(self.promises) != "bounded":
            return Measurements.of(
                records.names, records.arms, records.values, weights * shares[members]
            )
        means = np.bincount(members, weights * np.clip(records.values, *bounds), owners.size)
        return Measurements.of(records.names, owners, np.asarray(means, np.float64), shares)
