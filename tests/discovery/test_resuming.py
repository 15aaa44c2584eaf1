import json
import os
import signal
import threading
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import bmt_gym
from tests.discovery.tables import asked, run, scores, table

CELLS = table([0.3, 0.48, 0.6, 0.5, 0.55, 0.2], 400)


class Counting:
    def __init__(self):
        self.cells = []

    def __call__(self, arm, item):
        self.cells.append((arm, item))
        return CELLS[arm, item]


def test_the_same_call_pays_for_nothing_again(tmp_path):
    first, measure = run(CELLS, out=tmp_path, workers=3), Counting()
    again = run(CELLS, measure=measure, out=tmp_path, workers=3)
    assert measure.cells == []
    assert again.table.equals(first.table)
    assert again.calls.equals(first.calls)


@pytest.mark.parametrize(
    "changes", [{}, {"workers": 5}, {"policy": "uniform"}, {"predictions": 1 - CELLS}]
)
@pytest.mark.parametrize("direction", ["above", "both"])
def test_a_larger_budget_goes_on_with_the_old_calls_and_their_bets(tmp_path, changes, direction):
    stated, measure = scores(direction=direction), Counting()
    first = run(CELLS, stated, measure, out=tmp_path, budget=150)
    same = run(CELLS, stated, measure, out=tmp_path, budget=20, **changes)
    assert same.log_e_values.tolist() == first.log_e_values.tolist()
    later = run(CELLS, stated, measure, out=tmp_path, **changes)
    assert later.calls[:150].equals(first.calls)
    assert len(set(measure.cells)) == len(measure.cells) == later.spent
    assert {2, 4} <= set(later.discoveries)


def test_plain_arms_and_a_control_go_on_too(tmp_path):
    stated, draw = bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0), np.random.default_rng(0)
    terms, options = (draw.normal, [0, 0.1, 0.8], stated), {"control": 0, "progress": False}
    first = bmt_gym.discover(*terms, budget=40, out=tmp_path, **options)
    later = bmt_gym.discover(*terms, budget=600, out=tmp_path, workers=4, **options)
    assert later.calls[:40].equals(first.calls)
    assert (later.spent, later.discoveries) == (600, [0.8])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("workers", [1, 4])
def test_killed_at_fifty_random_moments(tmp_path, workers):
    whole, rng = run(CELLS, workers=workers), np.random.default_rng(0)
    paid, out = tmp_path / "paid", tmp_path / "out"
    paid.touch()

    def measure(arm, item):
        with paid.open("a") as file:
            file.write(f"{arm},{item}\n")
        return CELLS[arm, item]

    for _ in range(50):
        calls, delay = (
            iter(range(rng.integers(whole.spent // 60), -(10**6), -1)),
            rng.random() / 5e3,
        )

        def doomed(arm, item, calls=calls, delay=delay):
            if next(calls) == 0:
                signal.setitimer(signal.ITIMER_REAL, delay)  # which kills it
            return measure(arm, item)

        if not (child := os.fork()):
            try:
                run(CELLS, measure=doomed, workers=workers, out=out)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGALRM
    resumed = run(CELLS, measure=measure, workers=workers, out=out)
    assert asked(resumed) == asked(whole)
    assert resumed.table.equals(whole.table)
    times = Counter(paid.read_text().split())
    assert len(times) == whole.spent
    assert times.total() <= whole.spent + 50 * workers


def test_a_torn_line_is_dropped_and_a_damaged_one_is_named(tmp_path):
    whole, journal = run(CELLS, out=tmp_path, budget=200), tmp_path / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:101]) + lines[101][:15])
    assert asked(run(CELLS, measure=(measure := Counting()), out=tmp_path, budget=200)) == asked(
        whole
    )
    assert len(measure.cells) == 150
    assert len([json.loads(line) for line in journal.read_bytes().splitlines()]) == 400
    for damage in (b"\0\0\n", b'{"call": 70}\n', b'{"call": 2, "item": 400}\n', b"[]\n"):
        journal.write_bytes(b"".join([*lines[:6], damage, *lines[6:]]))
        with pytest.raises(ValueError, match=r"line 7 of .* is damaged"):
            run(CELLS, out=tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"arms": {"a": 0, "b": 2}},
        {"arms": {"b": 1, "a": 0}},
        {"items": range(1, 31)},
        {"items": None},
        {"assumptions": scores(0.4)},
        {"assumptions": scores(0, epsilon=0.1)},
        {"control": "a"},
        {"fdr": 0.1},
        {"seed": 1},
    ],
)
def test_a_folder_of_another_test_is_refused_and_unharmed(tmp_path, changes):
    terms = {"arms": {"a": 0, "b": 1}, "items": range(30), "assumptions": scores(0), "budget": 50}
    bmt_gym.discover(CELLS.item, **terms, out=tmp_path)
    before = (tmp_path / "journal.jsonl").read_bytes()
    with pytest.raises(ValueError, match="other settings"):
        bmt_gym.discover(pytest.fail, **terms | changes, out=tmp_path)
    assert (tmp_path / "journal.jsonl").read_bytes() == before


def test_arms_are_recognised_by_their_contents_or_else_need_names(tmp_path):
    def start(arms, folder):
        return bmt_gym.discover(lambda arm: 0, arms, scores(), budget=5, out=tmp_path / folder)

    long = np.zeros(5000)
    for _ in range(2):
        start([{"b": {1, "x"}, "a": long.copy()}, sorted, "met at 0x1f"], "plain")
        start({"one": object(), "other": lambda: 0}, "named")
    long[2500] = 1
    with pytest.raises(ValueError, match="other settings"):
        start([{"b": {1, "x"}, "a": long}, sorted, "met at 0x1f"], "plain")
    with pytest.raises(ValueError, match="as a dict"):
        start([lambda: 0, lambda: 1], "opaque")


@dataclass
class Adam:
    rate: float

    def step(self):
        pass


class Momentum(Adam):
    pass


@pytest.mark.parametrize("arms", [[Adam(1), Momentum(1)], [Adam(1).step, Adam(2).step]])
def test_arms_that_look_alike_cannot_change_places(tmp_path, arms):
    bmt_gym.discover(lambda arm: 0, arms, scores(), budget=5, out=tmp_path)
    with pytest.raises(ValueError, match="other settings"):
        bmt_gym.discover(pytest.fail, arms[::-1], scores(), budget=5, out=tmp_path)


def test_a_failure_just_after_ctrl_c_is_not_drawn_again(tmp_path):
    meeting, interrupts = threading.Barrier(2, timeout=60), [signal.SIGINT]

    def measure(arm):
        if meeting.wait() == 0:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, interrupts.pop())
        time.sleep(0.3)
        return 1 / arm

    options = {"budget": 2, "workers": 2, "out": tmp_path}
    assert bmt_gym.discover(measure, [0, 1], scores(), **options).stopped == "interrupted"
    calls = bmt_gym.discover(pytest.fail, [0, 1], scores(), **options).calls
    assert calls["error"].notna().tolist() == [True, False]


def test_unfinished_calls_are_not_made_past_a_smaller_budget(tmp_path):
    run(CELLS, out=tmp_path, budget=100)
    lines = (journal := tmp_path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:-1]))
    with pytest.raises(ValueError, match="a budget of at least 100"):
        run(CELLS, measure=pytest.fail, out=tmp_path, budget=99)
    assert run(CELLS, out=tmp_path, budget=100).spent == 100


def test_an_upgrade_resumes(tmp_path):
    run(CELLS, out=tmp_path, budget=50)
    manifest = json.loads((tmp_path / "test.json").read_text())
    manifest["versions"] = {"bmt-gym": "0.0.1"}
    (tmp_path / "test.json").write_text(json.dumps(manifest))
    assert run(CELLS, out=tmp_path, budget=80).spent == 80


def test_after_an_outage_its_failures_are_made_again(tmp_path):
    measure = Counting()
    with pytest.raises(ZeroDivisionError):
        run(
            CELLS,
            measure=lambda *cell: float(measure(*cell)) / (len(measure.cells) < 150),
            out=tmp_path,
        )
    resumed = run(CELLS, out=tmp_path)
    assert resumed.calls["error"].isna().all()
    assert list(resumed.calls[["arm", "item"]].itertuples(False))[:149] == measure.cells[:149]
    assert resumed.discoveries == [2, 4]


@pytest.mark.parametrize("workers", [1, 4])
def test_ctrl_c_gives_a_result_and_the_run_resumes(tmp_path, workers):
    whole, measure, main = run(CELLS, workers=workers), Counting(), threading.main_thread()
    if threading.current_thread() is not main:
        pytest.skip("only the main thread hears Ctrl-C")
    calls = iter(range(10**6))

    def impatient(arm, item):
        if next(calls) == 300:
            signal.pthread_kill(main.ident, signal.SIGINT)
            time.sleep(0.05)
        return measure(arm, item)

    result = run(CELLS, measure=impatient, workers=workers, out=tmp_path)
    assert result.stopped == "interrupted"
    assert 300 < result.spent < whole.spent
    assert result.calls["item"].equals(whole.calls["item"][: result.spent])
    assert result.calls["value"].notna().sum() >= len(measure.cells) - 1
    assert (workers > 1) or result.calls["error"].dropna().index.tolist() == [300]
    assert asked(run(CELLS, measure=measure, workers=workers, out=tmp_path)) == asked(whole)


def test_failures_that_a_run_kept_are_kept_with_fewer_workers(tmp_path):
    rng, calls = np.random.default_rng(0), iter(range(1000))

    def measure(arm):
        if 200 <= next(calls) < 250 or rng.random() < 0.3:
            raise TimeoutError
        return 1.0

    assumed = bmt_gym.Assumptions(threshold=0.7, bounds=(0, 1), epsilon=0)
    first, second = (
        bmt_gym.discover(measure, range(10), assumed, budget=600, workers=workers, out=tmp_path)
        for workers in (16, 1)
    )
    assert next(calls) == 600
    assert second.calls.equals(first.calls)


def test_variants_that_all_fail_beside_a_working_control_are_a_broken_function(tmp_path):
    assumed = bmt_gym.Assumptions(threshold=0, bounds=(0, 1), epsilon=0)
    options = {"items": range(200), "control": 0, "budget": 2200, "out": tmp_path}
    with pytest.raises(KeyError, match="highest for a control"):
        bmt_gym.discover(lambda arm, item: {0: item % 2}[arm], range(11), assumed, **options)
    mended = bmt_gym.discover(
        lambda arm, item: 1 if arm else item % 2, range(11), assumed, **options
    )
    assert len(mended.discoveries) == 10
