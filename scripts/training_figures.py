"""The figures of docs/training.md.

Usage: python scripts/training_figures.py OUT DATA [curves | suite | pilot | general]...

`curves` draws the reference learning curves, `suite` runs `bmt-train` on every task, `pilot`
trains on some real tables and tests on others, and `general` trains on random tasks with no advice.
DATA holds those tables. Each run is kept in OUT, so the script can be stopped and started again.
"""

import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from cache import cached
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

import bmt_agents.sb3  # noqa: F401  (gives PPO the name "ScorerPolicy")
import bmt_gym
from bmt_agents import Learned
from bmt_agents.learned import Training
from bmt_agents.learned.training import train
from bmt_gym.envs.sb3 import MultipleTestingVecEnv
from bmt_gym.io.files import write_png
from bmt_gym.plotting.curves import add_legend, line_styles
from bmt_gym.study.suite.tasks import RULE, our_tasks

OUT, DATA = map(Path, sys.argv[1:3])
# Of the simulated tasks of single pulls, these leave `adaptive` furthest behind `informed`.
TASKS = ("left-skew", "right-skew", "peeked", "inflated-nulls")
TASKS += ("suppressed", "rare-clicks", "unequal-noise", "spread-nulls")
TEST_SEED, TRIALS, FINAL_TRIALS = 4096, 100, 1000
PPO_STEPS, PPO_POINTS = 1_500_000, (0, 150_000, 400_000, 800_000)
# Chosen by hand, with seed 0, on the first four tasks.
PPO_RATES = {"MlpPolicy": 0.003, "ScorerPolicy": 0.02}
PPO_SETTINGS = {"n_steps": 16, "batch_size": 512, "n_epochs": 1, "gamma": 0.9, "gae_lambda": 0.3}


def kept(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*key: Any) -> Any:
        name = "-".join([function.__name__, *map(str, key)])
        return cached(OUT / f"{name}.json", function, *key)

    return run


def played(task: str, act: Callable[[Any], Any], trials: int) -> float:
    """The final TPR under e-BH, with all the trials side by side so that a network is fast."""
    envs = gym.make_vec(f"bmt_gym/{task}-v1", trials)
    observations, _ = envs.reset(seed=TEST_SEED)
    for _ in range(envs.unwrapped.scenario.budget):
        observations, *_, info = envs.step(act(observations))
    return info["tpr"].mean()


def compared(task: Any, policy: Any, trials: int, rule: str = "e-bh") -> float:
    method = bmt_gym.Method(policy=policy, rule=rule)
    return bmt_gym.compare(task, method, trials=trials, seed=TEST_SEED).summaries[0].tpr


class Curve(BaseCallback):
    """The steps so far and the TPR, at each of `PPO_POINTS` and at the end."""

    def __init__(self, task: str) -> None:
        super().__init__()
        self.task, self.points, self.seconds = task, [], 0.0

    def measure(self, trials: int) -> None:
        started = time.process_time()
        tpr = played(self.task, lambda seen: self.model.predict(seen)[0], trials)
        self.points.append((self.num_timesteps, tpr))
        self.seconds += time.process_time() - started

    def _on_step(self) -> bool:
        if np.searchsorted(PPO_POINTS, self.num_timesteps) > len(self.points):
            self.measure(TRIALS)
        return True

    def _on_training_end(self) -> None:
        self.measure(FINAL_TRIALS // 2)


@kept
def ppo(policy: str, task: str, seed: int) -> dict[str, Any]:
    envs, curve = MultipleTestingVecEnv(512, task, shortlist=16, histograms=True), Curve(task)
    rate, started = PPO_RATES[policy], time.process_time()
    model = PPO(policy, envs, lambda left: rate * max(left, 0), seed=seed, **PPO_SETTINGS)
    model.learn(PPO_STEPS, curve)
    return {"curve": curve.points, "seconds": time.process_time() - started - curve.seconds}


@kept
def evolved(mixture: bool, task: str, seed: int) -> dict[str, Any]:
    """`bmt-train`'s own curve is under closed e-BH, so each checkpoint is measured again."""
    folder, scenario = OUT / f"{task}-{mixture}-{seed}", our_tasks()[task].scenario(DATA)
    checkpoints, started = [], time.process_time()

    def keep(point: Any) -> None:
        checkpoints.append((point.pulls, Learned(folder / "checkpoint.npz")))

    train(Training(scenarios=[scenario], seed=seed, mixture=mixture), folder, on_checkpoint=keep)
    seconds = time.process_time() - started
    curve = [(pulls, compared(task, own, 500)) for pulls, own in checkpoints * (task in TASKS)]
    return {"seconds": seconds, "curve": curve, "tpr": on_suite(task, checkpoints[-1][1])}


def on_suite(task: str, policy: Any) -> float:
    """With four times the suite's trials, and its rule."""
    own = our_tasks()[task]
    return compared(own.scenario(DATA), policy, 4 * own.trials, RULE)


baseline = kept(on_suite)
LEARNERS = {
    "PPO, MlpPolicy": functools.partial(ppo, "MlpPolicy"),
    "PPO, ScorerPolicy": functools.partial(ppo, "ScorerPolicy"),
    "bmt-train": functools.partial(evolved, True),
    "bmt-train, mixture=false": functools.partial(evolved, False),
}


def curves() -> None:
    """Each line is the mean of five seeds, and its band their range. The last has one seed."""
    figure, finals = Figure(figsize=(11, 5.5), layout="constrained"), {}
    for task, axes in zip(TASKS, figure.subplots(2, 4, sharex=True).flat, strict=True):
        row = {name: compared(task, name, 2 * FINAL_TRIALS) for name in ("informed", "adaptive")}
        row["first slot"] = played(task, lambda seen: np.zeros(len(seen), int), FINAL_TRIALS)
        for (name, tpr), dash in zip(row.items(), ("-", "--", ":"), strict=True):
            axes.axhline(tpr, color="grey", ls=dash, lw=1, label=name)
        for (name, learn), style in zip(LEARNERS.items(), line_styles(), strict=False):
            runs = [learn(task, seed) for seed in range(1 if "mixture" in name else 5)]
            pulls, tprs = np.transpose([run["curve"] for run in runs])
            pulls = pulls.mean(1).clip(50_000)  # the untrained network, on a log scale
            axes.plot(pulls, tprs.mean(1), color=style["color"], label=name)
            axes.fill_between(pulls, tprs.min(1), tprs.max(1), color=style["color"], alpha=0.2)
            seconds = np.median([run["seconds"] for run in runs])
            row[name] = f"{tprs[-1].mean():.3f} (worst {tprs[-1].min():.3f}, {seconds:.0f} s)"
        axes.set(title=task, xscale="log", ylim=(0.3, 0.87))
        finals[task] = row
    figure.supylabel("final TPR")
    for axes in figure.axes[4:]:
        axes.set_xlabel("pulls in training")
    add_legend(figure, figure.axes[0])
    write_png(figure, OUT / "learning-curves.png")
    print(pd.DataFrame(finals).T.to_string(float_format="{:.3f}".format))


def suite() -> None:
    """Three seeds for plain single pulls, and one for the other tasks, which take longer."""
    for name, task in our_tasks().items():
        scenario = task.scenario(DATA)
        seeds = 3 if scenario.batch_size == 1 and not any(scenario.side_widths) else 1
        runs = [evolved(True, name, seed) for seed in range(seeds)]
        known = (f"{each} {baseline(name, each):.3f}" for each in ("adaptive", "informed"))
        trained = (f"{run['tpr']:.3f} ({run['seconds']:.0f} s)" for run in runs)
        print(name, *known, *trained, sep=", ", flush=True)


def real_tables() -> dict[str, bmt_gym.Scenario]:
    """Each table's threshold is its median arm's mean, and its budget 100 pulls an arm."""
    contests, tasks = pd.read_csv(DATA / "captions-520-551-top100.csv"), {}
    replays = {}
    for contest, rows in contests.groupby("contest"):
        rows.to_csv(file := OUT / f"{contest}.csv", index=False)
        columns = {"arm": "caption", "successes": "positive", "trials": "votes"}
        replays[str(contest)] = {"file": file, **columns}, rows.positive / rows.votes
    for name in ("animals", "antonyms", "german", "sentiment"):
        file = DATA / f"prompts-{name}.csv.gz"
        columns = {"arm": "prompt", "value": "score", "item": "item"}
        replays[name] = {"file": file, **columns}, pd.read_csv(file).groupby("prompt").score.mean()
    for name, (replay, means) in replays.items():
        assumed = {"threshold": means.median(), "epsilon": 0, "bounds": (0, 1)}
        size = {"n_arms": means.size, "budget": 100 * means.size}
        tasks[name] = bmt_gym.Scenario(replay=replay, assumptions=assumed, **size)
    return tasks


def pilot() -> None:
    """The first 15 contests against the last 15, and each prompt table against the other three."""
    names = list(tables := real_tables())
    splits = [(names[:15], names[15:30])]
    splits += [([each for each in names[30:] if each != last], [last]) for last in names[30:]]
    for pilots, studies in splits:
        if not (weights := OUT / f"pilot-{studies[0]}" / "weights.npz").exists():
            train([tables[name] for name in pilots], weights.parent)
        policies, gains = ("adaptive", Learned(weights)), []
        for name in studies:
            methods = [bmt_gym.Method(policy=each, rule=RULE) for each in policies]
            result = bmt_gym.compare(tables[name], methods, trials=200, seed=TEST_SEED)
            totals = [outcome.trials for outcome in result.outcomes.values()]
            gains.append([each["true"] / each["non_nulls"] for each in totals])
        usual, ours = np.hstack(gains)
        print(
            studies, f"{usual.mean():.3f} {ours.mean():.3f} ± {pd.Series(ours - usual).sem():.3f}"
        )


def general() -> None:
    if not (weights := OUT / "general" / "weights.npz").exists():
        train(Training(), weights.parent)
    own = bmt_gym.Method(policy={"name": "learned", "weights": str(weights)}, label="no advice")
    print(bmt_gym.run_suite([own, "learned"], quick=True, data=DATA, seed=TEST_SEED, workers=1))


if __name__ == "__main__":
    torch.set_num_threads(1)
    OUT.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:]:
        {"curves": curves, "suite": suite, "pilot": pilot, "general": general}[part]()
