"""Slow, plain versions of the kernels, written straight from the formulas."""

import math

import numpy as np
from scipy.special import logsumexp

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions
from bmt_gym.evidence.design import design

PAPER = Assumptions(threshold=0.0, sigma=1.0, epsilon=0.1)


def ebh(e_values, fdr):
    n = len(e_values)
    ranked = sorted(e_values, reverse=True)
    passing = [k for k in range(1, n + 1) if ranked[k - 1] * k / n >= 1 / fdr]
    return np.array([bool(passing) and e >= ranked[passing[-1] - 1] for e in e_values], bool)


def catoni_log_factor(x, assumptions, lam):
    p, u = assumptions.moment, lam * (x - assumptions.threshold)
    if u < -1:
        influence = -math.log(p)
    elif u < 0:
        influence = math.log(1 + u + abs(u) ** p / p)
    elif u < 1:
        influence = -math.log(1 - u + u**p / p)
    else:
        influence = math.log(p)
    kappa = assumptions.sigma**p
    return influence - math.log(1 + lam**p * kappa / p + (p - 1 / p) * assumptions.epsilon)


def capped_factor(z, m, a, c, p, epsilon, peeking):
    y, d = np.maximum(z, -m), (p - 1) * m**p
    h = (np.abs(y) ** p + p * m ** (p - 1) * y + d) / (1 + d)
    return (a + np.minimum(c, h)) / (a + 1 + epsilon * c - (0 if peeking else epsilon))


def mixture_log_e(values, assumptions):
    bets, weights = design(assumptions)
    z = (np.asarray(values) - assumptions.threshold) / assumptions.scale
    return logsumexp(np.log(bets.factors(z, assumptions.moment)).sum(axis=0), b=weights)


def trimmed_mean(values, share):
    cut = min(int(share * len(values)), (len(values) - 1) // 2)
    return np.mean(sorted(values)[cut : len(values) - cut])


def log_e_after(values, assumptions=PAPER, evidence="auto", **options):
    """The library's answer, for one arm told `values` as a single batch."""
    agent = EBHAgent(Uniform(), 1, assumptions, evidence=evidence, **options, allow_invalid=True)
    agent.tell(0, np.asarray(values, dtype=float))
    return agent.log_e_values[0]
