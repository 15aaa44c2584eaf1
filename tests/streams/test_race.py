"""Streams under the joint test: their pulls, and their errors where those are hardest to hold."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from bmt_gym import Policy, StreamScenario, compare
from bmt_gym.jit import struct
from bmt_gym.streams import race


@pytest.mark.parametrize(
    ("name", "most"),
    [("bernoulli", 70_000), ("clicks", 450_000), ("gaussian", 50_000), ("outliers", 140_000)],
)
def test_the_presets_pulls(name, most):
    (summary,) = compare(f"stream-{name}", "lucb", trials=1 if name == "outliers" else 5).summaries
    assert summary.pulls <= most
    assert summary.bdr >= 0.97


class Lopsided(Policy):
    """Starves a control that has been unlucky."""

    def choose(self, view):
        return 1 if view.counts[0] and view.estimates[0] < view.estimates[1] else view.pulls % 2


def clicks(rate, epsilon=0.0):
    promises = {"bounds": (0, 1), "epsilon": epsilon}
    return {"best": rate + 1e-9, "rest": rate, "noise": "bernoulli", "assumptions": promises}


HOSTILE = {"contamination": {"rate": 0.05, "attack": "peeking"}}
SPREAD = {"best": 1e-9, "rest": 0.0}
NULLS = {
    "rare": clicks(0.001) | {"budget": 20_000},
    "even": clicks(0.5),
    "many": clicks(0.1) | {"n_arms": 6},
    "attacked clicks": clicks(0.2, 0.05) | HOSTILE,
    "attacked": SPREAD | {"assumptions": {"sigma": 1, "epsilon": 0.05}, "budget": 500} | HOSTILE,
}


def too_many_wins(fields, policy="lucb", experiments=200):
    """Each experiment stops at its first rejection, at a level of 0.2."""
    terms = {"n_arms": 2, "budget": 2000, "non_null_share": 0, "fdr": 0.2} | fields
    method = {"policy": policy, "rule": "uncorrected"}
    runs = compare(
        StreamScenario(n_experiments=experiments, **terms), [method], trials=1
    ).experiments
    return stats.binom.sf(np.sum(runs["p_value"] <= 0.2) - 1, experiments, 0.2) < 1e-3


@pytest.mark.parametrize("name", NULLS)
def test_equal_arms_seldom_win(name):
    assert not too_many_wins(NULLS[name])


def test_nor_do_they_when_the_control_is_starved():
    assert not too_many_wins(clicks(0.3) | {"budget": 300}, Lopsided, 60)


def test_that_check_catches_a_control_taken_as_known(monkeypatch):
    @struct
    class Overcounted(NamedTuple):
        inner: object

        def with_room(self, samples):
            return self

        def clear(self):
            self.inner.clear()

        def add(self, slot, value, weight):
            self.inner.add(slot, value, weight if slot else 1e6)

        def log_e(self, slot, control, margin, bar, enough):
            return self.inner.log_e(slot, control, margin, bar, enough)

    honest = race.joint_test
    monkeypatch.setattr(race, "joint_test", lambda *terms: Overcounted(honest(*terms)))
    assert too_many_wins(clicks(0.3) | {"budget": 300}, Lopsided, 60)


@pytest.mark.parametrize("name", ["attacked clicks", "attacked"])
def test_and_outliers_that_were_not_promised(name):
    fields = NULLS[name] | {"assumptions": NULLS[name]["assumptions"] | {"epsilon": 0.002}}
    assert too_many_wins(fields, experiments=50)
