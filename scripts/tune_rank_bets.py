"""Chooses the bets in bmt_gym/evidence/ranks.py, from simulated screens alone.

From a large menu, it picks and weights the few bets that find the most hits by e-BH, and
judges them on families that it has not seen. It takes about a minute.
"""

import itertools
import math

import numpy as np
from scipy.special import expit, logsumexp

from bmt_gym.evidence.ranks import BET, BETS, RankEvidence

from .simulated_screens import FDR, draw_family, entries

KINDS = ["plates", "pooled"] * 3 + ["long"]
HITS, DRAWS, KEPT = 75, 4, 10
SOFTNESS = 0.3  # of the critical value, in log e-value, so that power has a gradient
# Few families are long enough to need these. For 4% of the weight, small effects are found in time.
PATIENT = [(shift, 1.0, 0.02, math.inf, 0.01) for shift in (0.02, 0.06, 0.18, 0.45)]
MENU = np.array(
    [
        (*bet, 1.0)
        for bet in itertools.product(
            [0.7, 1.0, 1.4, 1.8, 2.3, 3.0, 4.0],
            [1.0, 1.5],
            [0.01, 0.08, 0.2, 0.45],
            [2.5, 4.0, 8.0, 20.0, 60.0, math.inf],
        )
    ],
    BET,
)
EVEN = np.array(
    [(s, 1, idle, math.inf, 1 / 14) for s in np.geomspace(0.15, 5, 7) for idle in (0.02, 0.2)], BET
)


def log_wealth(bets, seed, n_families):
    """Each bet's weighted log wealth by family and hit, and each family's share of hits."""
    rng, wealth, shares = np.random.default_rng(seed), [], []
    for kind in itertools.islice(itertools.cycle(KINDS), n_families):
        family = draw_family(rng, kind)
        shares.append(family.hit_share)
        for _ in range(DRAWS):
            effects, evidence = family.effects(rng, HITS), RankEvidence(HITS, bets)
            controls = family.noise(rng, family.blocks, family.controls)
            evidence.add(*entries(effects + family.noise(rng, *effects.shape), controls))
            wealth.append(evidence.kernel.state)
    return np.reshape(wealth, (n_families, -1, bets.size)), np.array(shares)


def critical_values(log_e, shares):
    """e-BH's last in each family, or what it would be with a tenth of the hits found."""
    n = log_e.shape[1]
    lines = -np.log(FDR * shares[:, None] * np.arange(1, n + 1) / n)
    passing = -np.sort(-log_e) >= lines
    passing[:, n // 10] = True
    return np.where(passing, lines, np.inf).min(axis=1, keepdims=True)


def slopes(wealth, shares, e):
    """How fast the mean power grows with each bet's weight, given the mixture's e-values."""
    found = expit((np.log(e) - critical_values(np.log(e), shares)) / SOFTNESS)
    return np.tensordot((found * (1 - found) / e).astype(np.float32), wealth, 2)


def fit(wealth, shares, weights, steps):
    """Exponentiated gradient ascent."""
    for _ in range(steps):
        gains = slopes(wealth, shares, wealth @ weights.astype(np.float32))
        weights = weights * (gains / (gains @ weights)) ** 2
        weights = np.maximum(weights / weights.sum(), 1e-12)
    return weights


def tune():
    """Adds, one at a time, the bet that would help most."""
    logs, shares = log_wealth(MENU, seed=0, n_families=420)
    wealth = np.exp(np.clip(logs, -30, 30), dtype=np.float32)
    kept, weights = [slopes(wealth, shares, wealth.mean(axis=2)).argmax()], np.ones(1)
    while len(kept) < KEPT:
        gains = slopes(wealth, shares, wealth[..., kept] @ weights)
        gains[kept] = 0
        kept.append(gains.argmax())
        weights = fit(wealth[..., kept], shares, np.append(0.95 * weights, 0.05), 40)
    kept.sort()
    weights = np.full(KEPT, 1 / KEPT)
    bets = MENU[kept]
    room = 1 - sum(bet[-1] for bet in PATIENT)
    bets["weight"] = np.round(room * fit(wealth[..., kept], shares, weights, 200), 3)
    bets["weight"][bets["weight"].argmax()] += room - bets["weight"].sum()
    return np.append(np.array(PATIENT, BET), bets[bets["weight"] > 0])


def judge(name, bets):
    logs, shares = log_wealth(bets, seed=1, n_families=210)
    log_e = logsumexp(logs, axis=2)
    power, kinds = (
        (log_e >= critical_values(log_e, shares)).mean(axis=1),
        np.resize(KINDS, shares.size),
    )
    print(name, *(f"{kind} {power[kinds == kind].mean():.3f}" for kind in dict.fromkeys(KINDS)))


if __name__ == "__main__":
    tuned = tune()
    for bet in tuned.tolist():
        print(f"{tuple(round(field, 3) for field in bet)},".replace("inf", "math.inf"))
    print("The share of hits found, in new families:")
    for name, bets in (("tuned", tuned), ("shipped", BETS), ("14 even bets", EVEN)):
        judge(name, bets)
