"""Prints the TPR when both sides are tested: `python scripts/direction_figures.py`"""

import numpy as np

import bmt_gym

SEED, TRIALS = 2028, 300
TASKS = {  # arms, non-null arms, their effect, the budget, and the batch
    "a pull at a time, tight": (100, 6, 1.0, 1200, 1),
    "a pull at a time, ample": (50, 4, 0.45, 8000, 1),
    "two rounds": (200, 20, 1.0, 2400, 1200),
    "four rounds": (200, 10, 1.0, 2400, 600),
}


class Signed:
    """The truth stays the same whichever direction is tested, so each side can be run alone."""

    def __init__(self, rng, n_arms, above, below, effect):
        effects = np.repeat([effect, -effect, 0], [above, below, n_arms - above - below])
        self.means = rng.permutation(effects)

    def sample(self, arm, rng):
        return self.means[arm] + rng.standard_normal()


def found(task, below, policy, direction, part=1.0, seed=SEED):
    """The TPR over all non-null arms and its error, on a `part` of the pulls and of the level."""
    n_arms, non_nulls, effect, budget, batch = task
    arms = {"n_arms": n_arms, "above": non_nulls - below, "below": below, "effect": effect}
    scenario = bmt_gym.Scenario(
        bandit={"name": Signed, **arms},
        assumptions={"threshold": 0, "sigma": 1, "epsilon": 0.02, "direction": direction},
        contamination={"rate": 0.02, "outliers": {"name": "uniform", "loc": -50, "scale": 100}},
        budget=round(part * budget),
        batch_size=max(round(part * batch), 1),
        fdr=0.05 * part,
    )
    counts = bmt_gym.compare(scenario, policy, trials=TRIALS, seed=seed).trials["true_discoveries"]
    return np.array([counts.mean(), counts.sem()]) / non_nulls


def main():
    for name, task in TASKS.items():
        for below in task[1] // 2, 0:
            alone = [found(task, below, "adaptive", "above", 0.5)]
            if below:
                alone.append(found(task, below, "adaptive", "below", 0.5, seed=SEED + 1))
            row = {
                "adaptive": found(task, below, "adaptive", "both"),
                "uniform": found(task, below, "uniform", "both"),
                "separately": (sum(each[0] for each in alone), np.hypot.reduce(alone)[1]),
            }
            if not below:
                row["knowing the side"] = found(task, below, "adaptive", "above")
            cells = (f"{method} {tpr:.3f} ± {error:.3f}" for method, (tpr, error) in row.items())
            print(f"{name}, {below} of {task[1]} below:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
