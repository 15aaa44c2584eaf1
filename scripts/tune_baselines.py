"""Tunes each baseline for each task, and compares it with `adaptive`.

Usage: python scripts/tune_baselines.py OUT DATA [suite | presets]...

Every setting of a baseline plays a few trials, and the best three play more. The winner is then
measured on a third seed, beside the default setting and the one that did best over all the tasks.
A lead in TPR that is within two standard errors of 0.03, on either side, is measured again with
more trials. DATA holds the real tables. Each result is kept in OUT, so the script can be
stopped and started.
"""

import itertools
import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cache import cached
from scipy.special import expit

import bmt_gym
from bmt_agents.learned.training.evolution import work_a_pull
from bmt_gym.study.suite.tasks import RULE, Entry, select, sort_out

OUT, DATA = map(Path, sys.argv[1:3])
PRESETS = ("paper", "paper-200", "graded", "quiet", "suppress", "heavy", "clean", "clean-weak")
PRESETS += ("linear",)
SCREEN, RACE, TEST, RETEST = 5001, 5002, 2027, 2028  # seeds
MOST_WORK = {SCREEN: 400_000, RACE: 1_600_000, TEST: 8_000_000, RETEST: 80_000_000}  # in pulls
SHARE = {SCREEN: 0.25, RACE: 0.5, TEST: 1, RETEST: 5}  # of a task's trials
FINALISTS, LARGE_LEAD = 3, 0.03


class Logistic:
    """The best posterior odds of an effect of σ, with a prior from a logistic model and a bonus.

    The model predicts from the features and groups, and its bonus is for its own error, as in
    GLM-UCB (Filippi and others 2010). Every 25 pulls it takes one step of EM on the posteriors.
    """

    def __init__(self, weight, bonus, evidence):
        self.weight, self.bonus, self.evidence = weight, bonus, evidence

    def reset(self, view, rng):
        features, groups = view.side.features, view.side.groups
        columns = [np.ones((view.n_arms, 1)), (features - features.mean(0)) / features.std(0)]
        self.x = np.hstack(columns + [np.eye(kind.max() + 1)[kind] for kind in groups.T])
        self.first = -3.0 * np.eye(self.x.shape[1])[0]  # few arms have effects
        self.slopes, self.next_fit = self.first.copy(), 0

    def fit(self, log_ratios, seen):
        x, odds = self.x[seen], self.x[seen] @ self.slopes
        labels, p = expit(odds + log_ratios[seen]), expit(odds)
        covariance = np.linalg.inv((x.T * (p * (1 - p))) @ x + np.eye(x.shape[1]))
        self.slopes += covariance @ ((labels - p) @ x - self.slopes + self.first)  # Newton's step
        errors = np.sqrt(((self.x @ covariance) * self.x).sum(axis=1))
        self.prior = self.weight * (self.x @ self.slopes + self.bonus * errors)

    def choose(self, view):
        z = (view.estimates - view.assumptions.threshold) / view.assumptions.scale
        log_ratios = view.counts * (z.clip(-3, 3) - 0.5)
        if view.pulls >= self.next_fit:
            self.fit(log_ratios, view.counts > 0)
            self.next_fit = view.pulls + 25
        scores = log_ratios + self.prior + self.evidence * view.log_e_values - 0.5 * view.pending
        scores[view.rejected] = -np.inf
        return scores.argmax()


def grid(**options):
    """Each option's default comes first, and so does the default setting."""
    return [dict(zip(options, row, strict=True)) for row in itertools.product(*options.values())]


STAKES, SHARES = (None, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0), (0.054, 0.02, 0.12, 0.3)
BONUSES = (2, 0.15, 0.3, 0.5, 0.7, 1, 1.4, 3)
# A baseline's policy, its evidence, and their settings. `stake` is λσ, and `cap` is that of `ons`.
BASELINES = {
    "e-process/catoni": ("e-process", "catoni", grid(stake=STAKES)),
    "mean-based/catoni": ("mean-based", "catoni", grid(bonus=BONUSES, stake=STAKES)),
    "ucb/hoeffding": ("ucb", "hoeffding", grid()),
    "altt": ("altt", "ons", grid(exploration=(0.25, 0, 0.08), cap=(0.75, 0.2, 0.4))),
    "e-process": ("altt", None, grid(exploration=(0, 0.03, 0.1, 0.25))),
    "mean-based": ("mean-based", None, grid(bonus=BONUSES)),
    "halving": ("halving", None, grid(stages=(23, 4, 8), last_share=SHARES, outlier=(math.inf, 6))),
    "two stages": ("halving", None, grid(stages=[2], last_share=(0.1, *SHARES, 0.2), outlier=[6])),
    "halving/t-test": ("halving", "t-test", grid(stages=(23, 2, 6), last_share=SHARES)),
    "logistic": (Logistic, None, grid(weight=(1, 2, 4), bonus=(1, 0, 2, 4), evidence=(0, 1, 2))),
}
NEED_A_BUDGET = {"halving", "two stages", "halving/t-test"}
ONLY_PRESETS = {"mean-based/catoni", "ucb/hoeffding"}


def method(name, setting, scenario):
    if name == "adaptive":
        policy, evidence = name, None
    else:
        policy, evidence, _ = BASELINES[name]
    options, fields = dict(setting), {"rule": "e-bh" if scenario.stops_early else RULE}
    stake, cap = options.pop("stake", None), options.pop("cap", None)
    if evidence:
        own = {"lam": stake / scenario.assumptions.for_means.scale} if stake else {}
        fields["evidence"] = {"name": evidence, **own, **({"cap": cap} if cap else {})}
    if evidence == "t-test":
        fields["rule"] = "final-bh"
    return bmt_gym.Method(policy={"name": policy, **options}, label=name, **fields)


def play(entry, name, setting, seed):
    """The `merit` is TPR over the reference or, on a preset, minus the pulls to target."""
    scenario, is_preset = entry.scenario, entry.task is None
    if name == "logistic" and not any(scenario.side_widths):
        return None
    if name == "ucb/hoeffding" and scenario.assumptions.epsilon:
        return None
    if is_preset:
        trials = int(SHARE[seed] * min(2000, 3e6 / entry.reference))
        if seed != TEST:  # these policies ignore the budget, so a hopeless one can be cut short
            scenario = scenario.replace(budget=int(8 * entry.reference))
            trials //= 5 if name == "logistic" else 1  # it is plain Python
    else:
        work = scenario.budget * (work_a_pull(scenario) if name == "logistic" else 1)
        trials = math.ceil(min(SHARE[seed] * entry.task.trials, MOST_WORK[seed] / work))
        trials = math.ceil(trials / 2) if scenario.n_items and seed != TEST else trials
    contender = method(name, setting, scenario)
    try:
        sort_out([entry], [contender])
    except ValueError:  # it cannot take the task
        return None
    result = bmt_gym.compare(scenario, contender, trials=trials, seed=seed)
    summary, totals = result.summaries[0], result.outcomes[name].trials
    merit = -(summary.pulls_to_target or 1e9) if is_preset else summary.tpr / entry.reference
    tprs = (totals["true"] / totals["non_nulls"].clip(1)).round(4).tolist()
    return {
        "merit": merit,
        "exceeded": result.fdr_exceeded[name],
        "tprs": tprs * (seed in (TEST, RETEST)),
    }


def kept(entry, name, setting, seed):
    key = "-".join(map(str, [name.replace("/", "-"), *setting.values(), seed]))
    return cached(OUT / entry.name / f"{key}.json", play, entry, name, setting, seed)


def merit(entry, name, setting, seed):
    """A setting that loses the FDR, or cannot take the task, comes last."""
    result = kept(entry, name, setting, seed)
    if result is None or result["exceeded"]:
        return -2e9 if entry.task is None else 0.0
    return result["merit"]


def tuned(entries, name):
    """For each task, the results of the default, of the best single setting and of its own best."""
    settings = BASELINES[name][2]
    merits = np.array([[merit(each, name, own, SCREEN) for own in settings] for each in entries])
    single = settings[np.where(merits < 0, -np.log(abs(merits) + 1), merits).sum(axis=0).argmax()]
    for entry, row in zip(entries, merits, strict=True):
        finalists = [settings[place] for place in np.argsort(-row, kind="stable")[:FINALISTS]]
        best = max(finalists, key=lambda setting: merit(entry, name, setting, RACE))
        for column, setting in {"default": settings[0], "single": single, "own": best}.items():
            if result := kept(entry, name, setting, TEST):
                about = {"task": entry.name, "method": name, "column": column, "setting": setting}
                yield about | result


def table(entries, left_out):
    names = [name for name in BASELINES if name not in left_out]
    rows = pd.DataFrame([row for name in names for row in tuned(entries, name)])
    ours = {entry.name: kept(entry, "adaptive", {}, TEST) for entry in entries}
    rows["adaptive"] = [ours[task]["merit"] for task in rows["task"]]
    rows[["lead", "error"]] = [lead(row.tprs, ours[row.task]["tprs"]) for row in rows.itertuples()]
    return rows.drop(columns="tprs")


def lead(theirs, ours):
    gaps = pd.Series([their - own for their, own in zip(theirs, ours, strict=False)])
    return gaps.mean(), gaps.sem()


def best_of_all(rows):
    valid = rows[~rows["exceeded"]]
    return valid.loc[valid.groupby(["task", "column"], sort=False)["merit"].idxmax()]


def suite():
    """Scores are means over the tasks that a baseline can take. `lead` is in TPR."""
    entries = {entry.name: entry for entry in select([], [], DATA)}
    rows = table(list(entries.values()), ONLY_PRESETS)
    rows.to_csv(OUT / "suite.csv", index=False)
    best = best_of_all(rows)
    both = pd.concat([rows, best.assign(method="the best for each task")])
    both["score"] = both["merit"].mask(both["exceeded"], 0)
    scores = {"score": "mean", "adaptive": "mean", "exceeded": "sum", "task": "count"}
    print(both.groupby(["method", "column"], sort=False).agg(scores).round(3))
    print(rows[rows["column"] == "single"].groupby("method")["setting"].first().to_string())
    own = best[best["column"] == "own"]
    print(own.nlargest(15, "lead").round(3).to_string())
    for row in own[(own["lead"] - LARGE_LEAD).abs() < 2 * own["error"]].itertuples():
        methods = (row.method, row.setting), ("adaptive", {})
        tprs = (kept(entries[row.task], *each, RETEST)["tprs"] for each in methods)
        print(row.task, row.method, "leads by {:.3f} ± {:.3f}".format(*lead(*tprs)), flush=True)


def presets():
    entries = []
    for name in PRESETS:
        scenario = bmt_gym.load_scenario(name)
        rough = bmt_gym.compare(scenario, "adaptive", trials=50, seed=SCREEN).summaries[0]
        entries.append(Entry(name, None, scenario, rough.pulls_to_target))
    rows = table(entries, NEED_A_BUDGET).drop(columns=["lead", "error"])
    rows.to_csv(OUT / "presets.csv", index=False)
    is_ours = rows["method"].map(lambda name: BASELINES[name][1] is None)
    for title, own in (("Published evidence", rows[~is_ours]), ("Our evidence", rows[is_ours])):
        best = best_of_all(own).assign(pulls=lambda best: -best["merit"])
        print(title, best.assign(ratio=best["merit"] / best["adaptive"]).to_string(), sep="\n")


if __name__ == "__main__":
    for part in sys.argv[3:]:
        {"suite": suite, "presets": presets}[part]()
