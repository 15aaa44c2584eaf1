"""Tunes `auto`'s bets for huge effects. Run it as `python -m scripts.tune_bets`.

A task draws its ε, noise, outliers, effect and critical value at random. A search has an effect of
up to 2.5σ, and is judged by the geometric mean of the rows an arm needs. A screen has a larger one,
and is judged by the share of arms that two to five rows find. The constants serve screens best,
while searches need at most 1% more rows than with the fitted quadratic bets alone. They are chosen
with `sub_gaussian` and without, and judged on fresh tasks. No preset or real file is used.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bmt_gym.evidence.bets import Model
from bmt_gym.evidence.design import HugeBets, design_capped, smallest_detectable
from bmt_gym.jit import Bools, Floats

TASKS, ARMS, ALLOWED = 400, 24, 1.01
EPSILONS = (0.001, 0.003, 0.008, 0.02, 0.05, 0.12)
WEIGHTS = (0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2)
REACHES = list(itertools.product((0.2, 0.4, 0.8, 1.6), (2.0, 4.0, 8.0)))
NONE = HugeBets(0.0, 0.0, 1.0, 1.0)


class Task(NamedTuple):
    model: Model
    values: Floats  # a row for each arm
    critical: float


def draw_task(rng: np.random.Generator, sub_gaussian: bool, is_screen: bool) -> Task:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    model = Model(2.0, float(rng.choice(EPSILONS)), True, sub_gaussian)
    gap = between(2.5, 40) if is_screen else between(0.35, 2.5)
    shape = ARMS, 5 if is_screen else int(24 + 150 / gap**2)
    noises = [rng.standard_normal(shape), rng.uniform(-(3**0.5), 3**0.5, shape)]
    if not sub_gaussian:
        noises += [rng.standard_t(4, shape) / 2**0.5, rng.standard_exponential(shape) - 1]
    noise = min(between(0.4, 2), 1) * noises[rng.integers(len(noises))]
    values = smallest_detectable(model) / 2 + gap + noise
    corrupted = rng.random(shape) < model.epsilon * rng.choice([0, 0.5, 1])
    values[corrupted] = rng.choice([-1000, 1000])
    return Task(model, values, between(100, 20_000))


def passes(task: Task, options: list[HugeBets]) -> Bools:
    """Whether each arm is discovered after each row, for options that share their reaches."""
    bets = design_capped(task.model, options[0])[0]
    weights = np.array([design_capped(task.model, option)[1] for option in options])
    logs = np.log(bets.factors(task.values, task.model.moment)).cumsum(axis=1)
    return np.exp(np.minimum(logs, 100)) @ weights.T >= task.critical


def log_rows(searches: list[Task], options: list[HugeBets]) -> Floats:
    total = np.zeros(len(options))
    for task in searches:
        passed = passes(task, options)
        passed[:, -1] = True
        total += np.log(passed.argmax(axis=1) + 1).mean(axis=0)
    return total / len(searches)


def judge(seed: int, sub_gaussian: bool, groups: list[list[HugeBets]]) -> dict[HugeBets, Floats]:
    """For each option, the rows that searches need, as a ratio, and the share that screens find."""
    rng = np.random.default_rng(seed)
    searches, screens = (
        [draw_task(rng, sub_gaussian, is_screen) for _ in range(TASKS)]
        for is_screen in (False, True)
    )
    quadratic = [task._replace(model=task.model._replace(sub_gaussian=False)) for task in searches]
    before, scores = log_rows(quadratic, [NONE]), {}
    for options in groups:
        rows = np.exp(log_rows(searches, options) - before)
        found = np.mean([passes(task, options)[:, 1:] for task in screens], axis=(0, 1, 2))
        scores |= dict(zip(options, np.column_stack([rows, found]), strict=True))
    return scores


def main() -> None:
    pairs = list(itertools.product(WEIGHTS, WEIGHTS))
    groups = [[HugeBets(*weights, *reaches) for weights in pairs] for reaches in REACHES]
    for sub_gaussian in (False, True):
        scores = judge(0, sub_gaussian, groups)
        allowed = [option for option, (rows, _) in scores.items() if rows <= ALLOWED]
        best = max(allowed, key=lambda option: scores[option][1])
        print(f"sub_gaussian = {sub_gaussian}: {best}")
        for option, (rows, found) in judge(1, sub_gaussian, [[NONE], [best]]).items():
            label = "with them" if option == best else "without"
            print(f"  fresh tasks, {label}: searches take {rows:.3f}, screens find {found:.3f}")


if __name__ == "__main__":
    main()
