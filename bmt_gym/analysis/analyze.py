"""`analyze`: one look at everything measured so far."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..assumptions import ABOUT_MEANS, Direction
from ..checks import check_level, check_whole
from ..fdr.online import ONLINE_RULES
from ..fdr.rules import make_rule
from ..io.measurements import check_shares
from ..io.sources import Columns, TableFile
from .ab.question import IN_ORDER, ABQuestion
from .job import Job
from .next_batch import MAX_PLAN, Request
from .plates import SHAPES
from .provenance import Provenance, Test
from .question import Question
from .results import Analysis
from .rows import Roles
from .screens.question import RankQuestion

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..io.tables import Table

Names = str | Sequence[str]

_FOR_MEANS = (
    "--ranks takes no {}: it needs only --control, and --block for the plates, days or pairs "
    "within which arms and controls are compared"
)
_FOR_RANKS = (
    "{} goes with --control ARM --ranks. For a test against a threshold, name rows that share an "
    "error with --unit"
)
_FOR_PAIRS = "a --control with no --pair is an A/B/n test, which takes no {}"
_FOR_ONE_EXPERIMENT = "{} is for one experiment: give that one a table of its own"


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
    quantile: float | None = None,
    direction: Direction = "above",
    control: Names | None = None,
    ranks: bool = False,
    block: Names = (),
    well: str | None = None,
    pair: str | None = None,
    experiment: str | None = None,
    independent: bool = False,
    fdr: float = 0.05,
    rule: Any = None,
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
    were the rows of each pair, block or unit before any of its values. Their order does not matter.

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
        quantile: Test this quantile q in place of the mean, with no `sigma` or `bounds`. An arm is
            null for "above" if a clean value is strictly above the threshold with chance at most
            1 − q, and for "below" if it is strictly below with chance at most q. Values on the
            threshold thus count against it, as does a censored one that could be. Against a
            control, it is the quantile of the paired differences.
        direction: The side of the threshold on which a discovery lies; or "both". Each discovery
            then has its direction, and a wrong one counts as false. Against a control, the
            threshold for both is a distance from it.
        control: An arm to subtract from the others. The threshold then applies to differences.
            With no `pair` it is an A/B/n test, whose threshold is 0 by default. By ranks, the arm
            or arms that the others are ranked against.
        ranks: Whether to test by ranks against the controls, which takes none of those promises.
        block: The column, or columns, that name the plates within which arms are ranked.
        well: The column of wells, if it is not called `well` or the like.
        pair: The column that matches each row with one measurement of the control.
        experiment: The column that names each row's A/B/n test, if the table holds several.
        independent: Whether the noise of an arm and of its control are independent. By ranks,
            whether the values in one row are, so that each `value` column is a block of its own.
        fdr: The level at which the false discovery rate is held.
        rule: Names the discoveries. Anything that `Method` takes as a rule; by default closed
            e-BH. With `experiment`, also "bonferroni" or, by default, "lond".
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
        ImplausibleAssumptionsError: If the data plainly contradict the assumptions.
    """
    arguments = dict(locals())
    values = None if value is None else _listed(value)
    columns = Columns(arm=str(arm), value=values, count=count, successes=successes, trials=trials)
    roles = Roles(
        pair, weights, well, experiment, *map(_listed, (id, unit, block, ignore, exclude))
    )
    controls = () if control is None else tuple(dict.fromkeys(_listed(control)))
    promises = {
        "threshold": threshold,
        "epsilon": epsilon,
        "sigma": sigma,
        "moment": moment,
        "bounds": bounds,
        "peeking": peeking,
        "sub_gaussian": sub_gaussian,
        "quantile": quantile,
    }
    asked: dict[str, Any] = {"direction": direction, "independent": independent}
    unpaired = bool(controls) and pair is None and not ranks
    if experiment is not None and not unpaired:
        raise ValueError("--experiment goes with --control ARM, and neither --pair nor --ranks")
    rule = rule or ("closed-e-bh" if experiment is None else "lond")
    online = rule if experiment is not None and rule in IN_ORDER else None
    if ranks:
        _refuse_unused(promises | {"pair": pair, "policy": policy}, _FOR_MEANS)
        question: Any = RankQuestion(control=controls, block=_listed(block), **asked)
    else:
        _refuse_unused(
            {"block": roles.blocks, "control_wells": control_wells, "replay": replay}, _FOR_RANKS
        )
        question = _question(promises | asked, controls, bool(successes), unpaired)
    if unpaired:
        plates = {"layout": layout, "well": well, "repeats": repeats, "remaining": remaining}
        _refuse_unused(plates | {"policy": policy}, _FOR_PAIRS)
    if experiment is not None:
        _refuse_unused({"next": next, "weights": weights}, _FOR_ONE_EXPERIMENT)
        if isinstance(rule, str) and rule in ONLINE_RULES and not online:
            raise ValueError(f"experiments in a table may overlap, so take {' or '.join(IN_ORDER)}")
    n_next = check_whole("next", next, 0, MAX_PLAN)
    if controls and n_next == 1:
        raise ValueError("a plan against a control needs at least 2 measurements")
    if layout is not None and layout not in SHAPES:
        raise ValueError(f"layout must be {' or '.join(map(str, SHAPES))}, not {layout!r}")
    described = {"feature": _listed(feature), "group": _listed(group)}
    if controls and pair is None:
        _refuse_unused(
            described, "{} guides the plan of a test against a threshold, or with --pair"
        )
    repeats = (MAX_PLAN if columns.has_counts and not ranks else 1) if repeats is None else repeats
    request = Request(
        policy,
        rule,
        n_next,
        check_whole("repeats", repeats, 1),
        None if remaining is None else check_whole("remaining", remaining, max(n_next, 1)),
        layout,
        None if control_wells is None else check_whole("control_wells", control_wells, 1),
        *described.values(),
    )
    read = functools.partial(_open, data, reading, [*columns.used(), *roles.columns()])
    test: Test = "ranks" if ranks else "groups" if unpaired else "threshold"
    provenance, judge = (
        Provenance.of(test, analyze, arguments),
        make_rule("e-bh" if online else rule),
    )
    if roles.ids:  # reading the rows checks them
        provenance.ran("records", roles.ids)
    job = Job(read, columns, roles, check_level(fdr), judge, request, provenance)
    # These are imported on demand, since Arrow and pandas are slow to load.
    if ranks:
        from .screens.by_ranks import analyze_screen

        return analyze_screen(job, question, replay)
    if unpaired:
        from .ab.by_groups import analyze_groups

        return analyze_groups(job, question, online)
    from .by_means import analyze_means

    return analyze_means(job, question)


def _question(
    fields: dict[str, Any], controls: tuple[str, ...], successes: bool, unpaired: bool
) -> Question | ABQuestion:
    if len(controls) > 1:
        raise ValueError("more than one --control needs --ranks")
    if fields["quantile"] is not None:
        unused = {name: fields[name] for name in ABOUT_MEANS}
        _refuse_unused(unused, "--quantile needs no promise about the noise, so leave out {}")
    if successes and fields["threshold"] is not None:
        check_shares(np.ones(1), fields["threshold"], fields["bounds"])
    if successes and fields["bounds"] is None:
        fields["bounds"] = 0, 1
    if unpaired:
        _refuse_unused({"independent": fields.pop("independent")}, _FOR_PAIRS)
        return ABQuestion(**fields, control=controls[0])
    return Question(**fields, control=controls[0] if controls else None)


def _refuse_unused(options: dict[str, Any], advice: str) -> None:
    """An option that did nothing would let its user believe that it had."""
    defaults = analyze.__kwdefaults__ or {}
    if given := [name for name, value in options.items() if value != defaults[name]]:
        raise ValueError(advice.format(", ".join(f"--{name.replace('_', '-')}" for name in given)))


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
