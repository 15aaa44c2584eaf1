"""`analyze`: one look at everything measured so far."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..assumptions import Direction
from ..io.sources import TableFile
from .options import Options
from .results import Analysis

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..io.tables import Table

Names = str | Sequence[str]


def analyze(
    data: "str | os.PathLike[str] | DataFrame",
    *,
    arm: str = "arm",
    value: Names | None = None,
    count: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    id: Names = (),
    unit: Names = (),
    ignore: Names = (),
    exclude: Names = (),
    exclude_block: Names = (),
    threshold: float | None = None,
    margin: float | None = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    moment: float = 2.0,
    bounds: tuple[float, float] | None = None,
    peeking: bool = True,
    sub_gaussian: bool = False,
    quantile: float | None = None,
    direction: Direction = "above",
    control: Names | None = None,
    ranks: bool = False,
    block: Names = (),
    well: str | None = None,
    pair: str | None = None,
    experiment: str | None = None,
    running: str | None = None,
    independent: bool = False,
    row_units: bool = False,
    nested_units: bool = False,
    fixed_layout: bool = False,
    distinct_names: bool = False,
    allow_ties: bool = False,
    fdr: float = 0.05,
    rule: Any = None,
    final: bool = False,
    folder: "str | os.PathLike[str] | None" = None,
    weights: str | None = None,
    next: int = 0,
    repeats: int | None = None,
    remaining: int | None = None,
    policy: Any = "adaptive",
    feature: Names = (),
    group: Names = (),
    layout: int | None = None,
    control_wells: int | None = None,
    replay: bool = False,
    **reading: Any,
) -> Analysis:
    """Find the arms that lie beyond a threshold, or beyond controls. See docs/which-test.md.

    The FDR is at most `fdr` whichever arms one chooses to measure and whenever one stops, provided
    that the table holds every measurement, the list of arms was fixed before any was seen, and so
    were the rows of each pair, block or unit before any of its values. Their order does not matter,
    except that an online rule takes it as the order of time.

    Args:
        data: A CSV, xlsx or Parquet file, or a DataFrame. A row with no value lists an arm.
        arm, value, count, successes, trials: Its columns: one `value` or several; `value` and
            `count`; or `successes` and `trials`, which imply the bounds (0, 1).
        id: The column, or columns, that identify a record. Repeats are refused.
        unit: A column, or several, in which an arm's rows that may share an error have one name.
        ignore: Unused columns that are of no concern, and so are not checked.
        exclude, exclude_block: Arms that were never meant to be tested, such as blanks; and blocks
            that were lost for a reason that had nothing to do with their values.
        margin: Against a control, how far a discovery must beat it, in whichever direction. If it
            is negative, how far it may lose. It takes the place of `threshold`.
        threshold, epsilon, sigma, moment, bounds, peeking, sub_gaussian: As in `Assumptions`,
            about single measurements. The first two, and `sigma` or `bounds`, are required.
        quantile: Test this quantile q in place of the mean, with no `sigma` or `bounds`. An arm is
            null for "above" if a clean value is strictly above the threshold with probability at
            most 1 − q, and for "below" if it is strictly below with probability at most q. Values
            on the threshold thus count against it, as does a censored one that could be. Against
            a control, it is the quantile of the paired differences.
        direction: The side of the threshold on which a discovery lies; or "both". Each discovery
            then has its direction, and a wrong one counts as false. Against a control, the
            threshold for both is a distance from it.
        control: An arm to subtract from the others. The threshold then applies to differences.
            With no `pair` it is an A/B/n test, whose threshold is 0 by default. By ranks, the arm
            or arms that the others are ranked against.
        ranks: Whether to test by ranks against the controls, which needs none of those assumptions.
        block: The column, or columns, that name the plates or periods. Arms are compared with a
            control only within one.
        well: The column of wells, unless its cells are like B07.
        pair: The column that matches each row with one measurement of the control.
        experiment: The column that names each row's experiment, which has its own control.
        running: The column in whose order the rows are running totals.
        independent: Whether the values of one row, the readings of one well and an arm's rows of
            totals are independent; with `pair`, also the noise of an arm and of its control.
        row_units: Whether each row is a unit, as when it has one user's clicks and views.
        nested_units: Whether each arm numbers its own units, so that mouse 1 of two arms is two.
        fixed_layout: Accept that arms or controls keep their wells: a hit may be its well's.
        distinct_names: Whether names that differ only by case or spacing are different.
        allow_ties: Whether rows that look like copies are separate measurements.
        fdr: The level at which the false discovery rate is held.
        rule: Names the discoveries. Anything that `Method` takes as a rule; by default closed
            e-BH. With `experiment`, also "bonferroni" or "lond", the default for A/B/n tests.
        final: Take one last look, with the power of an exact test. Every arm's size must have been
            fixed before any value was seen. With `next`, it is the plan that is declared final.
        folder: Where the study is saved. It is needed once a plan there has been declared final.
        weights: A column with each arm's prior weight, fixed before any data, on any scale.
        next: How many measurements to plan, controls included.
        repeats: The most that one arm may get. By default 1, or no limit for a table of counts.
        remaining: How many more can be afforded in all, these included; by default, no limit.
        policy: Plans them. Anything that `Method` takes as a policy.
        feature, group: Columns of numbers, and of labels, that describe the arms: names, ranges
            such as `f0..f63`, or patterns such as `f*`. They guide the plan, and nothing else.
        layout: The wells on a plate, 96 or 384, over which the plan is shuffled. By ranks it always
            is, by default on plates like the table's.
        control_wells: By ranks, the controls on each planned plate: by default 12 of 96, 24 of 384.
        replay: By ranks, whether also to replay the table, to show what dropping arms would save.
        **reading: `decimal`, `thousands`, `skip_rows` and `sheet`, for a file.

    Raises:
        ImplausibleAssumptionsError: If the table has two readings, or plainly contradicts the
            assumptions. It lists every finding, with the options that settle it.
    """
    options = Options.of(locals(), analyze.__kwdefaults__ or {})
    from .pipeline import run  # on demand, since Arrow is slow to load

    return run(functools.partial(_open, data, reading), options)


def _open(data: Any, reading: dict[str, Any], wanted: list[str]) -> "Table":
    from ..io.tables import Table

    if isinstance(data, str | os.PathLike):
        return Table(TableFile(file=Path(data), **reading), wanted)
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise ValueError(f"data must be a path or a pandas DataFrame, not {type(data).__name__}")
    if reading:
        raise ValueError(f"{', '.join(reading)}: not an option for a DataFrame")
    return Table(data, wanted)
