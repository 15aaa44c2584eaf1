"""The figures of docs/checks.md. Run it as `python -m scripts.check_figures [PART]...`."""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from bmt_gym import ImplausibleAssumptionsError, analyze
from tests.analysis import plates, test_designs, test_totals
from tests.analysis.screens import labs
from tests.analysis.test_plausibility import as_table, readings

RUNS = 200


def outcome(table, options):
    """The number of discoveries, or the first finding."""
    try:
        return len(analyze(table, **options).discoveries)
    except ImplausibleAssumptionsError as error:
        return str(error).splitlines()[2][:70]


def users(rng, rates, shares, amounts=False):
    """A row a user, whose country and device move the values too."""
    day = np.sort(rng.integers(14, size=5000))
    new = rng.random(day.size) < np.broadcast_to(shares, 14)[day]
    table = pd.DataFrame({"arm": np.where(new, "new", "old"), "day": day, "run": 144 * day})
    table = test_designs.with_ordinary_columns(rng, table).drop(columns="run")
    rates = np.broadcast_to(rates, 14)[day] + 0.03 * (table["device"] == "desk")
    rates += 0.05 * (table["country"] == "jp") + rng.choice([0, 0.03]) * new
    return table.assign(y=(rng.random(day.size) < rates) * (rng.random(day.size) if amounts else 1))


def valid_tables(rng):
    for name, options in test_designs.DESIGNS.items():
        table = test_designs.study(rng.integers(2**32), rng.choice([0, 0, 1], 8), 120)
        yield name, test_designs.with_ordinary_columns(rng, table), options
    for case in plates.CASES:
        table = plates.with_ordinary_columns(plates.loop(rng, case, rounds=6)[1])
        yield f"plans for means, {case}", table, plates.ASSUMED
    yield "two stages", plates.with_ordinary_columns(plates.two_stages(rng, 400)), plates.ASSUMED
    for case in labs.CASES:
        for table in labs.screen(rng, case, 40, plates=8, repeats=2), labs.loop(rng, case)[1]:
            yield f"screens, {case}", labs.with_ordinary_columns(table), labs.RANKS
    drift, by_day = rng.uniform(0.05, 0.15, 14), test_totals.USERS | {"block": "day"}
    yield "users", users(rng, drift, rng.choice([0.1, 0.5])), test_totals.USERS
    yield "amounts", users(rng, drift, 0.5, amounts=True), test_totals.USERS
    yield "users, ramped, by day", users(rng, drift, test_totals.RAMP), by_day
    yield "users, ramped, no drift", users(rng, 0.1, test_totals.RAMP), test_totals.USERS
    totals = test_totals.daily(rng, drift)
    yield "totals by day", totals, test_totals.AB | {"block": "day"}
    yield "running totals", test_totals.running(totals), test_totals.AB | {"running": "day"}


def valid(rng):
    results = [(name, outcome(*case)) for _ in range(RUNS) for name, *case in valid_tables(rng)]
    refusals = Counter(result for result in results if isinstance(result[1], str))
    print(
        f"valid tables refused: {refusals.total()} of {len(results)}", *refusals.items(), sep="\n"
    )


def faulty(rng):
    def share(name, make, options=plates.ASSUMED):
        refused = [isinstance(outcome(make(), options), str) for _ in range(RUNS)]
        print(f"{name}: {np.mean(refused):.0%}")

    def scattered(factor):
        table = labs.screen(rng, hits=0, plates=8)
        return table.assign(value=rng.normal(0, np.where(table["arm"] == "DMSO", 1, factor)))

    def to_date(days):
        totals = test_totals.running(test_totals.daily(rng, days=days))
        return totals[["day", "arm"]].assign(y=totals["s"] / totals["n"])

    for rows, sigma, rate in (2, 2, 0.05), (2, 3, 0.05), (5, 1.5, 0.05), (5, 2, 0.05), (5, 1, 0.1):
        terms = rng, "normal", (384, rows), sigma, rate
        share(f"{rows} rows, σ = {sigma}, ε = {rate}", lambda t=terms: as_table(readings(*t)))
    for shared in 0.2, 0.4:
        share(f"guides sharing {shared}", lambda s=shared: plates.guides(rng, 100, 4, 3, s))
    for factor in 1.5, 2:
        share(f"arms scattering {factor}×", lambda f=factor: scattered(f), labs.RANKS)
    by_day = {"value": "y", "control": "old", "ranks": True, "block": "day"}
    for days in 7, 14, 30:
        share(f"a rate to date over {days} days", lambda d=days: to_date(d), by_day)


def ramps(rng):
    """A/A tests whose split steps from 10% to 90% on the day that the rate rises."""
    step = test_totals.RAMP.round()
    for drift in 0.005, 0.01, 0.02, 0.04, 0.1:
        wins = np.zeros(3)
        for _ in range(RUNS):
            table = test_totals.daily(rng, 0.1 + drift * step, 0.1 + 0.8 * step, users=2000)
            cases = (table.groupby("arm").sum(), {}), (table, {"block": "day"})
            wins[:2] += [outcome(rows, test_totals.AB | more) == 1 for rows, more in cases]
            wins[2] += outcome(test_totals.by_user(table), test_totals.USERS) == 1
        print(f"drift {drift}: false wins when pooled, by periods and undeclared: {wins / RUNS}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (valid, faulty, ramps)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(2027))
