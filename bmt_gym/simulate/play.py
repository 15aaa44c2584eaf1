"""Plays one method on a chunk of trials in one compiled call, and scores its rule at the stops."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.covariates import Covariates
from ..core.driver import Driver
from ..core.items import ItemDriver
from ..core.loop import Loop
from ..core.method import Method
from ..evidence import make_evidence
from ..evidence.auto import Auto
from ..evidence.base import renew
from ..fdr.rules import Rule
from ..jit import Bools, Callback, Ints, Records, bind, records
from ..scenarios import Scenario
from ..scenarios.bandit import Bandit
from .blocks import Bench
from .samplers import ItemSampler, Sampler

TRIAL = records(pulls=np.int64, non_nulls=np.int64, true=np.int64, false=np.int64)
REJECTION = records(
    pull=np.int64, trial=np.int32, arm=np.int32, origin=np.int32, truth=np.bool_, below=np.bool_
)
STOP = records(log_e=np.float64, below=np.bool_)
PULL = records(arm=np.int64, value=np.float64, log_e=np.float64)


def draws_items(scenario: Scenario, method: Method) -> bool:
    """Whether it measures each cell of a table of items at most once."""
    return bool(scenario.n_items) and isinstance(make_evidence(method.evidence, method.rule), Auto)


def make_driver(
    scenario: Scenario, method: Method, seed: Any, side: Covariates, bench: Bench | None
) -> Driver:
    policy = method.make_policy()
    if told := getattr(policy, "told", None):  # it may know the scenario, but never a trial's arms
        if "bench" in inspect.signature(told).parameters:  # `informed` needs what it will be shown
            told(scenario if scenario.control is None else scenario.as_differences(), bench)
        else:
            told(scenario)
    on_items = functools.partial(ItemDriver, n_items=scenario.n_items)
    return (on_items if draws_items(scenario, method) else Driver)(
        policy,
        scenario.n_arms,
        (bench or scenario).assumptions,
        scenario.fdr,
        evidence=(bench or method).evidence,
        rule=method.rule,
        features=side,
        control=None if scenario.control is None else 0,
        budget=(bench.layout if bench else scenario).budget,
        seed=seed,
        allow_invalid=True,
    )


def prepare(
    scenario: Scenario,
    method: Method,
    seed: np.random.SeedSequence,
    bandits: Bandit,
    sides: Covariates,
    trials: Records,
    rejections: Records,
    history: Records,
    stops: Records,
    bench: Bench | None,
) -> Callable[..., int]:
    side = Covariates(*(part[0].copy() for part in sides))
    sampler_seed = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 2**31))
    driver = make_driver(scenario, method, seed, side, bench)
    driver.reserve(bandits.budget)
    history = np.zeros(0, PULL) if history is None else history
    sampler: Any = bench.sampler(bandits, history) if bench else Sampler(history)
    if scenario.n_items:
        sampler = ItemSampler.of(scenario, bandits, sampler_seed, history)
    show_side = Callback.to(lambda row: side.put(..., sides.take(row)))
    outcome = trials, rejections, stops
    return bind(_play, bandits, show_side, side.width > 0, driver.loop, sampler, *outcome)


def _play(
    bandits: Bandit,
    show_side: Callback,
    has_side: bool,
    loop: Loop,
    sampler: Any,
    trials: Records,
    rejections: Records,
    stops: Records,
    batches: Ints,
    size: int,
) -> int:
    """`batches` is a ring, with room for each batch of `size` whose results are outstanding."""
    ledger, tally, found = loop.ledger, loop.ledger.tally[0], 0
    for row in range(trials.size):
        bandit = bandits.row(row)
        if has_side:
            show_side.call((row,))
        loop.restart()
        asked, start, goes_on = 0, 0, True
        while goes_on and not bandit.finished(tally.spent):
            planned = batches[start : start + min(size, bandit.budget - asked)]
            loop.ask_batch(planned)
            sampler.arrange(loop, planned)
            asked += planned.size
            start = start + size if start + size < batches.size else 0
            if start and not tally.pulls:
                continue  # the ring is still filling
            due = batches[start : start + min(size, bandit.budget - tally.pulls)]
            goes_on = sampler.measure(bandit, loop, due)
            renew(loop.evidence, ledger, False)
            new, _ = bandit.settle(ledger)
            for arm in new:
                rejection = rejections[found]
                rejection.trial, rejection.pull = row, min(math.ceil(tally.spent), bandit.budget)
                rejection.arm, rejection.origin = arm, bandit.arms[arm].origin
                rejection.truth = bandit.is_true(ledger, arm)
                rejection.below = ledger.arms[arm].below
                found += 1
        if stops.size:
            renew(loop.evidence, ledger, True)
        for arm in range(stops.shape[1]):
            stop, entry = stops[row, arm], ledger.arms[arm]
            stop.log_e, stop.below = entry.log_e, entry.below
        trial = trials[row]
        trial.pulls = min(math.ceil(tally.spent), bandit.budget)
        trial.non_nulls = bandit.classes[1].size
        trial.true, trial.false = bandit.classes[1].rejected, bandit.classes[0].rejected
    return found


def rescore(
    rule: Rule, scenario: Scenario, stops: Records, truth: Records, trials: Records, frozen: Records
) -> Records:
    """The rule's rejections, in place of the `frozen` arms'. It sets the counts in `trials`.

    `stops` and `truth` have a row for each trial, which `frozen` numbers from 0. Frozen arms keep
    their times if the rule rejects them all; every other rejection comes at the stop.
    """
    found: Bools = np.zeros(stops.shape, np.bool_)
    tested = ~truth["is_control"][0]
    fdr, sides = scenario.fdr, len(scenario.assumptions.signs)
    found[:, tested] = [rule.apply(row[tested], fdr, sides=sides) for row in stops["log_e"]]
    is_true = truth["non_null"][: trials.size] & (truth["below"][: trials.size] == stops["below"])
    times = np.repeat(trials["pulls"][:, None], found.shape[1], axis=1)
    overruled = frozen["trial"][~found[frozen["trial"], frozen["arm"]]]
    kept = frozen[~np.isin(frozen["trial"], overruled)]
    times[kept["trial"], kept["arm"]] = kept["pull"]
    rejections = np.zeros(found.sum(), frozen.dtype)
    rejections["trial"], rejections["arm"] = where = np.nonzero(found)
    rejections["pull"] = times[where]
    rejections["origin"], rejections["truth"] = truth["origin"][where], is_true[where]
    rejections["below"] = stops["below"][where]
    trials["true"] = (found & is_true).sum(axis=1)
    trials["false"] = found.sum(axis=1) - trials["true"]
    return rejections[np.lexsort((rejections["pull"], rejections["trial"]))]
