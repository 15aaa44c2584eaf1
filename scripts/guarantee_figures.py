"""Prints figures in docs/guarantees.md: `python scripts/guarantee_figures.py`"""

import numpy as np
import pandas as pd

import bmt_gym

CHECKED = (
    {"sigma": 1, "epsilon": 0.1},
    {"sigma": 1, "epsilon": 0, "sub_gaussian": True},
    {"sigma": 1, "epsilon": 0.05, "moment": 1.5},
    {"bounds": (-1, 1), "epsilon": 0.02},
    {"quantile": 0.5, "epsilon": 0.05},
)


def cost_of_an_assumption():
    """On the preset `paper`, with normal noise and effects of 0.5σ."""
    task = bmt_gym.load_scenario("paper", noise="norm", effects=0.5, budget=60_000)
    for epsilon in 0, 0.05:
        pulls = []
        for sub_gaussian in False, True:
            assumed = {"epsilon": epsilon, "sub_gaussian": sub_gaussian}
            own = task.replace(contamination={"rate": epsilon}, assumptions=assumed)
            pulls.append(bmt_gym.compare(own, "adaptive", trials=4000).summaries[0].pulls_to_target)
        print(f"ε = {epsilon}: sub_gaussian takes {pulls[1] / pulls[0] - 1:+.1%} pulls")


def closed_ebh(rng):
    assumptions = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0)
    for non_nulls in 160, 10:
        means, tprs = 0.5 * (np.arange(200) < non_nulls), []
        for samples in rng.normal(means[:, None], 1, (200, 200, 40)):
            e_values = [bmt_gym.e_values(own, assumptions)[-1] for own in samples]
            rules = bmt_gym.ebh, bmt_gym.closed_ebh
            tprs.append([rule(e_values)[:non_nulls].mean() for rule in rules])
        print(non_nulls, "non-null arms: TPR of e-BH and closed e-BH", np.mean(tprs, 0).round(3))


def last_look():
    for budget, rounds in (30_000, 1), (15_000, 2):
        task = bmt_gym.load_scenario("final-round", budget=budget, batch_size=budget // rounds)
        for final in False, True:
            run = bmt_gym.compare(task.replace(final=final), "adaptive", trials=2000)
            print(f"{rounds = }, {final = }: TPR {run.summaries[0].tpr:.3f}")


def three_rows(rng):
    """On clean tables, and with 1% of the values replaced by −1000."""
    arms = np.repeat(np.arange(20_000), 3)
    for rate in 0, 0.01:
        values = rng.normal(4.0 * (arms < 400), 1, (10, arms.size))
        values[rng.random(values.shape) < rate] = -1000
        tables = [pd.DataFrame({"arm": arms, "value": own}) for own in values]
        for sub_gaussian in False, True:
            terms = {"threshold": 0, "sigma": 1, "epsilon": 0.01, "sub_gaussian": sub_gaussian}
            found = [bmt_gym.analyze(own, value="value", **terms).rejected[:400] for own in tables]
            print(f"three rows, {rate = }, {sub_gaussian = }: TPR {np.mean(found):.3f}")


def highest_fdr():
    for terms in CHECKED:
        assumptions = bmt_gym.Assumptions(threshold=0, **terms)
        check = bmt_gym.check_evidence("auto", assumptions, trials=5000, pulls=2000)
        print(terms, check.passed, max(case.fdr for case in check.cases))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cost_of_an_assumption()
    closed_ebh(rng)
    last_look()
    three_rows(rng)
    highest_fdr()
