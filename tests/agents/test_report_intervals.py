import contextlib
import pickle

import numpy as np
import pytest

from bmt_agents import EBHAgent, RankAgent, Uniform
from bmt_gym import Assumptions, Policy, analyze
from bmt_gym.core import intervals
from tests.analysis.coverage import all_reported, as_table, everything

PROMISED = {"threshold": 0, "sigma": 1, "epsilon": 0.02}
MEANS = Assumptions(**PROMISED)


def told(values, assumptions=MEANS, **options):
    agent = EBHAgent(Uniform(), len(values), assumptions, **options)
    agent.tell(np.repeat(np.arange(len(values)), values.shape[1]), values.ravel())
    return agent


def ends(report):
    return np.array([report.lower, report.upper])


@pytest.mark.parametrize(
    "promised",
    [PROMISED, PROMISED | {"direction": "both"}, {"threshold": 0, "quantile": 0.3, "epsilon": 0}],
)
def test_they_are_those_of_analyze_and_use_the_results_after_an_arm_froze(rng, promised):
    values, weights = rng.normal([[2], [0], [-3], [4]], 1, (4, 150)), [1, 2, 3, 0.5]
    agent = EBHAgent(Uniform(), 4, Assumptions(**promised), weights=weights)
    for column in values.T[:100]:
        for arm, value in enumerate(column):
            agent.tell(arm, value)
    agent = pickle.loads(pickle.dumps(agent))
    agent.tell(np.repeat(range(4), 10), values[:, 100:110].ravel())
    for arm, column in np.ndindex(4, 40):
        agent.tell(arm, values[arm, 110 + column])
    table = as_table(values, prior=np.repeat(weights, 150))
    whole = analyze(table, value="value", weights="prior", **promised)
    assert agent.report().directions.tolist() == whole.directions.tolist()
    assert ends(agent.report()) == pytest.approx(ends(whole), abs=0.02, nan_ok=True)


def test_a_unit_counts_once(rng):
    values = np.repeat(rng.normal(3, 1, (2, 40)), 5, axis=1)
    agent = EBHAgent(Uniform(), 2, MEANS)
    for unit in np.split(values, 40, axis=1):
        agent.tell(np.tile([0, 1], 5), unit.T.ravel(), unit=True)
    assert ends(agent.report()) == pytest.approx(ends(told(values[:, ::5]).report()), abs=0.02)


@pytest.fixture
def just_frozen(rng):
    agent = EBHAgent(Uniform(), 30, MEANS)
    while len(agent.discoveries) < 10:
        agent.tell(agent.ask(), rng.normal(1.0))
    return agent


def test_an_arm_that_has_just_frozen_has_no_null_in_its_interval(just_frozen):
    report = just_frozen.report("e-bh")
    assert np.all(report.lower[report.rejected] >= 0)


def test_a_frozen_e_value_is_not_replaced_by_a_later_one(rng, just_frozen):
    """To take whichever is the larger would be to look twice."""
    weakest = min(just_frozen.discoveries, key=just_frozen.log_e_values.item)
    just_frozen.tell(weakest, rng.normal(1, 1, 500))
    report = just_frozen.report(lambda e_values, fdr: np.arange(30) == weakest)
    assert report.lower[weakest] == -np.inf
    assert 1 < report.upper[weakest] < 2


@pytest.mark.parametrize(("direction", "sign"), [("above", 1), ("below", -1)])
def test_a_failed_reading_could_be_on_either_side(rng, direction, sign):
    values = np.where(np.arange(100) < 20, -np.inf, rng.normal(3, 1, (1, 100)))
    promised = {"threshold": 0, "quantile": 0.5, "epsilon": 0, "direction": direction}
    table = as_table(np.where(np.isinf(values), "failed", (sign * values).astype(str)))
    report = told(sign * values, Assumptions(**promised)).report()
    assert ends(report) == pytest.approx(ends(analyze(table, value="value", **promised)))


@pytest.mark.parametrize("direction", ["above", "both"])
def test_lifts_over_a_control(rng, direction):
    values = (rng.random((4, 3000)) < [[0.2], [0.3], [0.2], [0.1]]).astype(float)
    promised = {"threshold": 0, "bounds": (0, 1), "epsilon": 0, "direction": direction}
    report = told(values, Assumptions(**promised), control=0).report()
    whole = analyze(as_table(values), value="value", control=0, **promised)
    assert report.directions[1:].tolist() == whole.directions.tolist()
    expected = ends(whole)[:, whole.rejected]
    assert ends(report)[:, report.rejected] == pytest.approx(expected, rel=0.02)


def test_a_resumed_agent_rests_them_on_its_own_results(rng):
    agent, values = EBHAgent(Uniform(), 2, MEANS), rng.normal(0.1, 1, (1, 50))
    agent.resume([1e9, 1e9])
    agent.tell(0, values[0])
    report = agent.report(everything)
    alone = all_reported(as_table(values), **PROMISED | {"threshold": -9})
    assert ends(report)[:, 0] == pytest.approx(ends(alone)[:, 0], abs=0.02)
    assert ends(report)[:, 1].tolist() == [-np.inf, np.inf]
    assert "cannot rule out the threshold" in report.interval_note


class Eager:
    def __init__(self, assumptions):
        pass

    def update(self, value):
        return 50.0


def test_a_report_says_why_it_has_none(rng, monkeypatch):
    values, ranked = rng.normal(3, 1, (2, 50)), RankAgent(2)
    for column in values.T:
        ranked.tell([0, 1], column, rng.normal(size=9))
    reports = {
        "ranks": ranked.report(),
        "your own e-process": told(values, evidence=Eager).report(),
        "allow_invalid": told(values, allow_invalid=True).report(),
    }
    monkeypatch.setattr(intervals, "MOST_KEPT", 100)
    agent = told(values)
    assert np.isfinite(ends(agent.report())).all()
    agent.tell(0, 3.0)
    for reason, report in (reports | {"100 results at most": agent.report()}).items():
        assert report.discoveries == [0, 1]
        assert np.isnan(ends(report)).all()
        assert reason in repr(report)


class Flaky(Policy):
    heard = 0

    def choose(self, view):
        return 0

    def observe(self, arm, value):
        self.heard += 1
        if self.heard % 700 == 0:
            raise OSError


def test_interrupted_tells_keep_each_result_once(rng):
    values, agent = rng.normal(3, 1, (1, 4000)), EBHAgent(Flaky(), 1, MEANS)
    for part in [*values[0, :3000], *np.split(values[0, 3000:], 10)]:
        with contextlib.suppress(OSError):
            agent.tell(0, part)
        agent.finish()
    assert ends(agent.report()) == pytest.approx(ends(told(values).report()), abs=1e-9)
