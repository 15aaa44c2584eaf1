"""Plays one method on a chunk of trials in one compiled call, and scores its rule at the stops."""

import functools
import inspect
import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import check_memory
from ..core.covariates import Covariates
from ..core.driver import Driver
from ..core.items import ItemDriver
from ..core.last_round import takes_final_round
from ..core.loop import Loop
from ..core.method import Method
from ..evidence import make_evidence
from ..evidence.auto import Auto
from ..evidence.base import renew
from ..fdr.rules import Rule, make_rule
from ..jit import Bools, Callback, Ints, Records, records, struct
from ..jit.state import Stateful
from ..scenarios import Scenario
from ..scenarios.bandit import Bandit
from .blocks import Bench
from .samplers import FinalSampler, ItemSampler, Sampler

TRIAL = records(pulls=np.int64, non_nulls=np.int64, true=np.int64, false=np.int64)
REJECTION = records(
    pull=np.int64, trial=np.int32, arm=np.int32, origin=np.int32, truth=np.bool_, below=np.bool_
)
STOP = records(log_e=np.float64, below=np.bool_)
PULL = records(arm=np.int64, value=np.float64, log_e=np.float64)
_CLOCK = records(asked=np.int64, start=np.int64, can_measure=np.bool_)


def draws_items(scenario: Scenario, method: Method) -> bool:
    """Whether it measures each cell of a table of items at most once."""
    return bool(scenario.n_items) and isinstance(make_evidence(method.evidence, method.rule), Auto)


def ends_exactly(scenario: Scenario, method: Method) -> bool:
    """Whether its last batch is final. Other methods play such a scenario as they would any."""
    rule = make_rule(method.rule)
    return scenario.final and takes_final_round(make_evidence(method.evidence, method.rule), rule)


def tell_scenario(policy: Any, scenario: Scenario, bench: Bench | None) -> None:
    if told := getattr(policy, "told", None):  # it may know the scenario, but never a trial's arms
        if "bench" in inspect.signature(told).parameters:  # `informed` needs what it will be shown
            told(scenario, bench)
        else:
            told(scenario)


def make_driver(
    scenario: Scenario, method: Method, seed: Any, side: Covariates, bench: Bench | None
) -> Driver:
    policy = method.make_policy()
    tell_scenario(policy, scenario, bench)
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
        budget=scenario.usable_budget,
        seed=seed,
        allow_invalid=True,
    )


@struct
class Trial(NamedTuple):
    """The course of a simulated trial, which `compare`, environments and training all follow.

    While it `goes_on`, the loop asks for the `next_batch`, and then the trial must `advance`.
    """

    loop: Loop
    sampler: Any
    show_side: Callback
    has_side: bool
    batches: Ints  # a ring, with room for each batch whose results are outstanding
    size: int
    clock: Records

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        method: Method,
        seed: np.random.SeedSequence,
        bandits: Bandit,
        sides: Covariates,
        history: Records = None,
    ) -> "Trial":
        """`history`, an array of `PULL` records, receives the last trial's pulls."""
        bench = Bench.of(scenario, method, seed)
        side = Covariates(*(part[0].copy() for part in sides))
        driver = make_driver(scenario, method, seed, side, bench)
        driver.reserve(bandits.budget)
        history = np.zeros(0, PULL) if history is None else history
        sampler: Any = bench.sampler(bandits, history) if bench else Sampler(history)
        if scenario.n_items:
            own_seed = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 2**31))
            sampler = ItemSampler.of(scenario, bandits, own_seed, history)
        if ends_exactly(scenario, method):
            sampler = FinalSampler.of(
                driver.last_round(scenario.budget), scenario.batch_size, history
            )
        size = bench.layout.batch if bench else scenario.batch_size
        in_flight = min(scenario.delay, (bandits.budget - 1) // size) + 1
        check_memory("the batches whose results are delayed", 8 * in_flight * size)
        batches, show_side = np.zeros(in_flight * size, np.int64), _ShowSide(side, sides)
        terms = batches, size, np.zeros(1, _CLOCK)
        return cls(driver.loop, sampler, Callback.to(show_side), side.width > 0, *terms)

    def restart(self, row: int) -> None:
        if self.has_side:
            self.show_side.call((row,))
        self.loop.restart()
        clock = self.clock[0]
        clock.asked, clock.start, clock.can_measure = 0, 0, True

    def goes_on(self, bandit: Bandit) -> bool:
        return self.clock[0].can_measure and not bandit.finished(self.loop.ledger.tally[0].spent)

    def next_batch(self, bandit: Bandit) -> slice:
        """Its place in `batches`."""
        clock = self.clock[0]
        return slice(clock.start, clock.start + min(self.size, bandit.budget - clock.asked))

    def advance(self, bandit: Bandit, asked: Ints, source: Any) -> tuple[Any, int]:
        """Measure the batch that is due, by `source.pull`. Returns what `Bandit.settle` does."""
        clock, loop, pulls = self.clock[0], self.loop, self.loop.ledger.tally[0].pulls
        self.sampler.arrange(loop, asked)
        clock.asked += asked.size
        clock.start = start = (clock.start + self.size) * (
            clock.start + self.size < self.batches.size
        )
        if start and not pulls:
            return loop.ledger.order[:0], 0  # the ring is still filling
        due = self.batches[start : start + min(self.size, bandit.budget - pulls)]
        clock.can_measure = self.sampler.measure(source, loop, due)
        renew(loop.evidence, loop.ledger, False)
        return bandit.settle(loop.ledger)


class _ShowSide(Stateful):
    def __init__(self, shown: Covariates, sides: Covariates) -> None:
        self.shown, self.sides = shown, sides

    def __call__(self, row: int) -> None:
        self.shown.put(..., self.sides.take(row))


def play_all(
    trial: Trial, bandits: Bandit, trials: Records, rejections: Records, stops: Records
) -> int:
    """Returns the number of rejections."""
    loop, found = trial.loop, 0
    ledger, tally = loop.ledger, loop.ledger.tally[0]
    for row in range(trials.size):
        bandit = bandits.row(row)
        trial.restart(row)
        while trial.goes_on(bandit):
            batch = trial.batches[trial.next_batch(bandit)]
            loop.ask_batch(batch)
            for arm in trial.advance(bandit, batch, bandit)[0]:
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
        totals = trials[row]
        totals.pulls = min(math.ceil(tally.spent), bandit.budget)
        totals.non_nulls = bandit.classes[1].size
        totals.true, totals.false = bandit.classes[1].rejected, bandit.classes[0].rejected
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
    for trial, log_e in enumerate(stops["log_e"]):
        # A user's rule may weigh the arms of a user's bandit by their own numbers.
        arms = truth["origin"][trial].argsort() if scenario.bandit else tested
        found[trial, arms] = rule.apply(log_e[arms], fdr, sides=sides)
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
