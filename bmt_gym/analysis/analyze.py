"""`analyze`: one look at everything measured so far."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..checks import check_level, check_whole
from ..core.method import name_of
from ..fdr import ebh
from ..fdr.rules import make_rule
from ..io.measurements import check_shares
from ..io.sources import Columns, TableFile
from .history import History
from .next_batch import MAX_PLAN, Planned, Request, plan, with_controls
from .question import Question
from .records import Roles, read_records
from .results import Analysis, Layout
from .statistics import estimates, log_e_values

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
    threshold: float | None = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    moment: float = 2.0,
    bounds: tuple[float, float] | None = None,
    peeking: bool = True,
    sub_gaussian: bool = False,
    direction: Literal["above", "below"] = "above",
    control: str | None = None,
    pair: str | None = None,
    independent: bool = False,
    fdr: float = 0.05,
    rule: Any = "closed-e-bh",
    weights: str | None = None,
    next: int = 0,
    repeats: int | None = None,
    remaining: int | None = None,
    policy: Any = "adaptive",
    **reading: Any,
) -> Analysis:
    """Find the arms whose clean mean is beyond a threshold. See docs/your-data.md.

    The FDR is at most `fdr` whichever arms one chooses to measure and whenever one stops, provided
    that the table holds every measurement, the list of arms was fixed before any was seen, and so
    were the rows of each pair or unit before any of its values. The rows' order does not matter.

    Args:
        data: A CSV, xlsx or Parquet file, or a DataFrame. A row with no value lists an arm.
        arm, value, count, successes, trials: Its columns: one `value` or several; `value` and
            `count`; or `successes` and `trials`, which imply the bounds (0, 1).
        id: The column, or columns, that identify a record. Repeats are refused.
        unit: A column, or several, in which an arm's rows that may share an error have one name.
        ignore: Unused columns that are of no concern, and so are not checked for shared errors.
        exclude: Arms that were never meant to be tested, such as blanks.
        threshold, epsilon, sigma, moment, bounds, peeking, sub_gaussian: As in `Assumptions`,
            about single measurements. The first two, and `sigma` or `bounds`, are required.
        direction: The side of the threshold on which a discovery lies.
        control: An arm to subtract from the others. The threshold then applies to differences.
        pair: The column that matches each row with one measurement of the control.
        independent: Whether the noise of an arm and of its control are independent.
        fdr: The level at which the false discovery rate is held.
        rule: Names the discoveries. Anything that `Method` takes as a rule.
        weights: A column with each arm's prior weight, fixed before any data, on any scale.
        next: How many measurements to plan, controls included.
        repeats: The most that one arm may get. By default 1, or no limit for a table of counts.
        remaining: How many more can be afforded in all, these included; by default, no limit.
        policy: Plans them. Anything that `Method` takes as a policy.
        **reading: `decimal`, `thousands`, `skip_rows` and `sheet`, for a file.

    Raises:
        ImplausibleAssumptionsError: If the data plainly contradict the assumptions.
    """
    from .checks import check_table  # on demand, since Arrow and pandas are slow to import

    values = None if value is None else _listed(value)
    columns = Columns(arm=str(arm), value=values, count=count, successes=successes, trials=trials)
    roles = Roles(pair, _listed(id), _listed(unit), _listed(ignore), _listed(exclude), weights)
    if successes and threshold is not None:
        check_shares(np.ones(1), threshold, bounds)
    question = Question(
        threshold=threshold,  # type: ignore[arg-type]
        epsilon=epsilon,  # type: ignore[arg-type]
        sigma=sigma,
        moment=moment,
        bounds=(0, 1) if successes and bounds is None else bounds,
        peeking=peeking,
        sub_gaussian=sub_gaussian,
        direction=direction,
        control=None if control is None else str(control),
        independent=independent,
    )
    assumptions, fdr, judge = question.assumptions(), check_level(fdr), make_rule(rule)
    n_next = check_whole("next", next, 0, MAX_PLAN)
    remaining = None if remaining is None else check_whole("remaining", remaining, max(n_next, 1))
    if control is not None and n_next == 1:
        raise ValueError("a plan against a control needs at least 2 measurements")
    repeats = (MAX_PLAN if columns.has_counts else 1) if repeats is None else repeats
    request = Request(policy, rule, n_next, check_whole("repeats", repeats, 1), remaining)
    table = _open(data, reading, [*columns.used(), *roles.columns()])
    read = read_records(table, columns, question, roles)
    notes = check_table(table, read, columns, question, roles)
    layout, records = Layout.of(table, arm, pair), read.records
    del table  # its text is the largest thing in memory
    log_e = log_e_values(records, assumptions)
    rejected = judge.apply(log_e, fdr, read.weights)
    weighted = log_e if read.weights is None else log_e + np.log(read.weights)
    settled = rejected & ebh(weighted, fdr, log=True)  # the rest could drop out of a later report
    chosen = plan(records, weighted, settled, assumptions, fdr, request) if n_next else []
    urgent = [records.names[place] for place in chosen]
    if question.control is None:
        planned = [Planned(name) for name in Counter(urgent).elements()]
    else:
        planned = with_controls(urgent, question.control, read.pair_names, n_next)
    return Analysis(
        question=question,
        fdr=fdr,
        rule=name_of(rule),
        names=records.names,
        counts=records.by_arm.totals().astype(int),
        estimates=question.sign * estimates(records, assumptions),
        log_e_values=log_e,
        rejected=rejected,
        planned=planned,
        skipped=read.skipped,
        unpaired=read.unpaired,
        notes=[*notes, *_plan_notes(planned, bool(settled.all()), request, columns, roles)],
        layout=layout,
        history=functools.partial(
            History.of, read.names, read.arms, read.cells, columns, assumptions.scale
        ),
    )


def _listed(names: Any) -> tuple[str, ...]:
    """A DataFrame's names may be numbers."""
    return (
        tuple(map(str, names))
        if np.iterable(names) and not isinstance(names, str)
        else (str(names),)
    )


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


def _plan_notes(
    planned: list[Planned], all_found: bool, request: Request, columns: Columns, roles: Roles
) -> Iterator[str]:
    if request.size and all_found:
        yield "Every arm is a discovery, so there is nothing left to measure."
    elif len(planned) < request.size - (roles.pair is not None):
        yield (
            f"The plan has {len(planned):,} of the {request.size:,} rows asked for, since an arm "
            f"gets at most {request.repeats:,}. --repeats N allows more. If rows measured together "
            "can share an error, as on a plate, record the plate and name its column with --unit."
        )
    elif len(set(planned)) < len(planned) and not (columns.has_counts or roles.units):
        yield (
            "The plan repeats arms. If rows measured together can share an error, as on a plate, "
            "record the plate and name its column with --unit."
        )
