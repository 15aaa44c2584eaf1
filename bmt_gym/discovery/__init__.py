"""The function that users call."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ..assumptions import Assumptions, ImplausibleAssumptionsError
from ..checks import check_budget, check_whole, printable
from ..core.method import Method
from ..io.files import own_files
from ..progress import on_terminal, progress_line
from .arguments import Named, label
from .drivers import InOrder, InOrderOnItems
from .journal import Call, Journal, has_ended, open_journal
from .results import FILES, Discovery
from .run import Run
from .workers import Calling, Workers

_MOST_WORKERS, _EXECUTOR_WORKERS = 4096, 32


def discover(
    measure: Callable[..., Any],
    arms: Any,
    assumptions: Assumptions,
    *,
    budget: float,
    items: Any = None,
    predictions: Any = None,
    control: Any = None,
    margin: float | None = None,
    costs: Any = None,
    features: Any = None,
    groups: Any = None,
    workers: int | None = None,
    executor: Executor | None = None,
    retries: int = 2,
    retry_on: type[Exception] | tuple[type[Exception], ...] = ConnectionRefusedError,
    out: str | Path | None = None,
    fdr: float = 0.05,
    policy: Any = "adaptive",
    seed: int = 0,
    progress: bool = True,
) -> Discovery:
    """Call `measure` on the arms that are worth it, and name those that beat the threshold.

    It stops when the budget is spent, when nothing is left to decide, or at Ctrl-C. The false
    discovery rate is at most `fdr` in each case.

    Args:
        measure: `measure(arm)`, or with items `measure(arm, item)`, returns a number. It may be
            async. A call that raises an error, or returns NaN, counts as the worst value.
        arms: A list of any objects, or a dict from names to them.
        assumptions: What the guarantee rests on. With items, that is only the scores' `bounds`
            and the share `epsilon` of an arm's scores that may be wrong.
        budget: The most calls, or with `costs`, the most that they may cost. Retries are free.
        items: A finite set, as a list or a dict. No arm is scored twice on one item, and the
            claim is about each arm's mean over these items.
        predictions: Earlier or cheaper scores, with a row for each arm and a column for each item,
            or one row for all. NaN is unknown. Bad ones can only cost calls.
        control: The arm, or its name, with which the others are compared. The threshold is then 0.
            With items, it is first scored on all of them.
        margin: How far a discovery beats the control. If negative, it is how far one may lose.
        costs: The cost of a call of each arm, in any unit.
        features, groups: What is known of each arm, as for `EBHAgent`. These and `costs` go by the
            arms' names if they have labels, and otherwise by position.
        workers: The number of calls under way at once. By default 1, or 32 with an `executor`.
        executor: Any `concurrent.futures.Executor`, to make the calls in place of threads.
        retries: How many more attempts a call gets.
        retry_on: The errors that are retried. A retry may draw a new value, so list only errors
            that cannot depend on what the value would have been.
        out: A folder for the journal and the report. The same call resumes it, or with a larger
            budget goes on from it.
        fdr: The level at which the false discovery rate is held.
        policy: Chooses the arms: a name, or a policy.
        seed: With the same seed and number of workers, the same values give the same result.
        progress: Whether to show the calls and the discoveries so far, on standard error.
    """
    if not callable(measure):
        raise ValueError(f"measure must be a function, not {measure!r:.80}")
    if not isinstance(assumptions, Assumptions):
        raise ValueError("assumptions must be bmt_gym.Assumptions(threshold=..., epsilon=..., ...)")
    arms, items = Named.of("arms", arms), None if items is None else Named.of("items", items)
    usual = 1 if executor is None else _EXECUTOR_WORKERS
    workers = check_whole("workers", usual if workers is None else workers, 1, _MOST_WORKERS)
    retries, seed = check_whole("retries", retries, 0, 100), check_whole("seed", seed, 0, 2**128)
    issubclass(Exception, retry_on)  # a TypeError now is better than at the first failure
    by_arm = {"costs": costs, "features": features, "groups": groups}
    options = {name: arms.in_order(name, values) for name, values in by_arm.items()}
    options["control"] = None if control is None else arms.position("control", control)
    options |= {"margin": margin, "budget": check_budget(budget, costs is not None), "seed": seed}
    if items is not None:
        options |= {"n_items": len(items.names), "predictions": _table(predictions, arms, items)}
    elif predictions is not None:
        raise ValueError("predictions are of each arm's score on each item, so give items= too")

    def make_driver() -> InOrder:
        terms = Method(policy=policy).make_policy(), len(arms.names), assumptions, fdr
        return (InOrder if items is None else InOrderOnItems)(*terms, **options)

    def arguments(call: Call) -> tuple[Any, ...]:
        arm = arms.objects[call["arm"]]
        return (arm,) if items is None else (arm, items.objects[call["item"]])

    driver, journal = make_driver(), Journal([])
    with contextlib.ExitStack() as stack:
        if out is not None:
            test = _test(driver, arms, items, assumptions) | {"seed": seed}
            journal = stack.enter_context(open_journal(out := Path(out).expanduser(), test))
            own_files(out, FILES)
        if executor is None and workers > 1:
            executor = ThreadPoolExecutor(workers)
            stack.callback(executor.shutdown, wait=False)
        pool = Workers(Calling(measure, arguments, workers, executor, retries, retry_on), journal)
        run = Run(driver, journal, pool)
        if is_interrupted := not _play(run, pool, arms, progress):
            # Ctrl-C may have come half-way through anything, so all is counted again.
            cut_off = {"error": "it was under way at Ctrl-C"}
            calls = [c if has_ended(c) else c | cut_off for c in journal.calls[: pool.started]]
            del run, driver
            (run := Run(make_driver(), Journal(calls), None)).play()
        result = Discovery.of(run, arms, items, assumptions, is_interrupted)
        if out is not None:
            result.save(out)
        return result


def _table(predictions: Any, arms: Named, items: Named) -> Any:
    if predictions is None:
        return None
    if np.ndim(predictions) == 2:
        predictions = arms.in_order("the rows of predictions", predictions)
    if hasattr(predictions, "iloc"):
        predictions = items.in_order("the columns of predictions", predictions.T).T.astype(float)
    table, shape = np.asarray(predictions), (len(arms.names), len(items.names))
    if table.shape not in (shape, shape[1:], (1, shape[1])) or table.dtype.kind not in "biuf":
        raise ValueError(
            f"predictions must be numbers, with a row for each of {shape[0]:,} arms and a column "
            f"for each of {shape[1]:,} items, not {table.dtype} of shape {table.shape}"
        )
    return np.broadcast_to(table, shape)


def _test(driver: InOrder, arms: Named, items: Named | None, stated: Assumptions) -> dict[str, Any]:
    """What must not change once there are results."""
    return {
        "arms": arms.identity(),
        "items": items and items.identity(),
        "assumptions": stated.model_dump(mode="json", exclude_defaults=True),
        "control": driver.control,
        "margin": None if driver.control is None else driver.view.assumptions.threshold,
        "fdr": driver.view.fdr,
    }


def _play(run: Run, pool: Workers, arms: Named, progress: bool) -> bool:
    """False at Ctrl-C, if there are results to report."""
    try:
        with _showing(run, arms) if progress else contextlib.nullcontext() as show:
            run.play(show)
    except KeyboardInterrupt:
        pool.wind_down()
        if not any(map(has_ended, run.journal.calls)):
            raise
        return False
    except ImplausibleAssumptionsError:
        call = run.journal.calls[run.counted]
        raise ImplausibleAssumptionsError(
            f"the values contradict the assumed bounds or sigma by more than epsilon explains, as "
            f"of the value {call['value']:g} for {label(arms.names[call['arm']])!r:.80}. No "
            "discovery could be trusted. Start again, in a new folder if there is one, with "
            "assumptions from what is known of the measurement. Do not drop or clip the values"
        ) from None
    finally:
        pool.wind_down()
    return True


@contextlib.contextmanager
def _showing(run: Run, arms: Named) -> Iterator[Callable[[], None]]:
    """A bar in a terminal. A notebook or a log gets lines, which come ever more seldom."""
    view, start = run.driver.view, time.monotonic()
    is_terminal, due = on_terminal(), start + 0.2

    def show(update: Callable[..., None], is_last: bool = False) -> None:
        nonlocal due
        if (now := time.monotonic()) < due and not is_last:
            return
        due = now + (0.2 if is_terminal else 5 + (now - start) / 5)
        found = view.ledger.order[: view.ledger.tally["n_rejected"][0]]
        latest = ", ".join(printable(label(arms.names[arm]), 16) for arm in found[:-3:-1])
        text = f"{run.counted:,} calls, {found.size:,} found{': ' * bool(latest)}{latest}"
        text += ", …" * (found.size > 2)
        if is_terminal:
            update(description=text, completed=view.ledger.tally["spent"][0], refresh=True)
        else:
            print(text, file=sys.stderr)

    with progress_line("Starting", view.budget) as update:
        yield functools.partial(show, update)
        show(update, is_last=True)
