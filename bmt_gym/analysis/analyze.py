"""`analyze`: one look at everything measured so far."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..checks import check_level, check_whole
from ..fdr import ebh
from ..measurements import Columns
from ..tables import Table, TableFile
from .next_batch import MAX_PLAN, Planned, plan, with_controls
from .plausibility import check_plausible
from .question import Question
from .records import read_records
from .results import Analysis, Layout
from .statistics import log_e_values, robust_means

if TYPE_CHECKING:
    from pandas import DataFrame


def analyze(
    data: "str | os.PathLike[str] | DataFrame",
    *,
    arm: str = "arm",
    value: str | None = None,
    count: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    id: str | Sequence[str] = (),
    threshold: float | None = None,
    epsilon: float | None = None,
    sigma: float | None = None,
    moment: float = 2.0,
    bounds: tuple[float, float] | None = None,
    peeking: bool = True,
    direction: Literal["above", "below"] = "above",
    control: str | None = None,
    pair: str | None = None,
    independent: bool = False,
    fdr: float = 0.05,
    next: int = 0,
    remaining: int | None = None,
    policy: Any = "adaptive",
    **reading: Any,
) -> Analysis:
    """Find the arms whose clean mean is beyond a threshold. See docs/your-data.md.

    The FDR is at most `fdr` whichever arms one chooses to measure and whenever one stops, provided
    that the table holds every measurement, the list of arms was fixed before any was seen, and so
    were the members of each pair before any of its values. The order of the rows does not matter.

    Args:
        data: A CSV or xlsx file, or a DataFrame. A row with no value lists an arm.
        arm, value, count, successes, trials: Its columns: `value`, perhaps with `count`; or
            `successes` and `trials`, which imply the bounds (0, 1).
        id: The column, or columns, that identify a record. Repeats are refused.
        threshold, epsilon, sigma, moment, bounds, peeking: As in `Assumptions`, about single
            measurements. The first two, and `sigma` or `bounds`, are required.
        direction: The side of the threshold on which a discovery lies.
        control: An arm to subtract from the others. The threshold then applies to differences.
        pair: The column that matches each row with one measurement of the control.
        independent: Whether the noise of an arm and of its control are independent.
        fdr: The level at which the false discovery rate is held.
        next: How many measurements to plan, controls included.
        remaining: How many more can be afforded in all, these included; by default, no limit.
        policy: Plans them. Anything that `Method` takes as a policy.
        **reading: `decimal`, `skip_rows` and `sheet`, for a file.

    Raises:
        ImplausibleAssumptionsError: If the data plainly contradict the assumptions.
    """
    columns = Columns(arm=arm, value=value, count=count, successes=successes, trials=trials)
    question = Question(
        threshold=threshold,  # type: ignore[arg-type]
        epsilon=epsilon,  # type: ignore[arg-type]
        sigma=sigma,
        moment=moment,
        bounds=(0, 1) if successes and bounds is None else bounds,
        peeking=peeking,
        direction=direction,
        control=None if control is None else str(control),
        independent=independent,
    )
    assumptions, fdr = question.assumptions(), check_level(fdr)
    n_next = check_whole("next", next, 0, MAX_PLAN)
    remaining = None if remaining is None else check_whole("remaining", remaining, max(n_next, 1))
    if control is not None and n_next == 1:
        raise ValueError("a plan against a control needs at least 2 measurements")
    table = _open(data, reading)
    tested, pair_names, unpaired = read_records(
        table, columns, question, pair, [id] if isinstance(id, str) else id
    )
    layout = Layout.of(table, arm, pair)
    del table  # its text is the largest thing in memory
    check_plausible(tested, assumptions, question.sign, paired=control is not None)
    log_e = log_e_values(tested, assumptions)
    chosen = plan(tested, log_e, assumptions, fdr, policy, n_next, remaining) if n_next else []
    if question.control is None:
        planned = [Planned(tested.names[place]) for place in sorted(chosen)]
    else:
        urgent = [tested.names[place] for place in chosen]
        planned = with_controls(urgent, question.control, pair_names, n_next)
    return Analysis(
        question=question,
        fdr=fdr,
        names=tested.names,
        counts=tested.totals().astype(int),
        estimates=question.sign * robust_means(tested, assumptions),
        log_e_values=log_e,
        rejected=ebh(log_e, fdr, log=True),
        planned=planned,
        skipped=tested.skipped,
        unpaired=unpaired,
        layout=layout,
    )


def _open(data: Any, reading: dict[str, Any]) -> Table:
    if isinstance(data, str | os.PathLike):
        return Table(TableFile(file=Path(data), **reading))
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise ValueError(f"data must be a path or a pandas DataFrame, not {type(data).__name__}")
    if reading:
        raise ValueError(f"{', '.join(reading)}: not an option for a DataFrame")
    return Table(data)
