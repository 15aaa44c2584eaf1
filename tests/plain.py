"""A policy, evidence and an attack as a user would write them."""

import math

import numpy as np


class Greedy:
    def choose(self, view):
        return np.argmax(np.where(view.rejected, -np.inf, view.log_e_values - view.pending))


class Random:
    def reset(self, view, rng):
        self.rng = rng

    def choose(self, view):
        return self.rng.integers(view.n_arms)


class Chatty(Greedy):
    def observe(self, arm, value):
        print("pulled", arm)


class OneBet:
    """A single capped bet, tight enough to show any mistake made with it."""

    def __init__(self, assumptions, knee=2.0, floor=0.1, cap=3.0):
        self.threshold, self.sigma = assumptions.threshold, assumptions.sigma
        self.epsilon, self.peeking = assumptions.epsilon, assumptions.peeking
        self.knee, self.floor, self.cap = knee, floor, cap
        self.log_e = 0.0

    def log_factor(self, value):
        rise = min(max((value - self.threshold) / self.sigma + self.knee, 0), 1e9)
        height = min(self.cap, rise**2 / (1 + self.knee**2))
        total = self.floor + 1 + self.epsilon * (self.cap if self.peeking else self.cap - 1)
        return math.log((self.floor + height) / total)

    def update(self, value):
        self.log_e += self.log_factor(value)
        return self.log_e


class Told:
    """Takes each value to be the log e-value itself, to test the rejection rule alone."""

    def __init__(self, assumptions):
        pass

    def update(self, value):
        return value


def count_the_past(history):
    return 1000.0 + len(history.values)
