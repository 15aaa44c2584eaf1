import asyncio
import functools
import io
import multiprocessing
import os
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

import bmt_gym
from bmt_agents import Adaptive, EBHAgent
from bmt_gym import Assumptions, ImplausibleAssumptionsError
from tests.discovery.tables import asked, run, scores, table

NORMAL = Assumptions(threshold=0, sigma=1, epsilon=0)
MEANS = [0.3, 0.45, 0.8, 0.5, 0.7, 0.2]
CELLS = table(MEANS, 300)


def discover(measure, arms, stated=NORMAL, **options):
    return bmt_gym.discover(measure, arms, stated, **{"budget": 1000, "progress": False} | options)


def noisy(seed=0):
    return np.random.default_rng(seed).normal


def test_it_names_the_arms_themselves_or_their_names():
    rng, arms = np.random.default_rng(0), [(0, "a"), (2, "b"), (0, "c")]
    assert discover(lambda arm: rng.normal(arm[0]), arms).discoveries == [(2, "b")]
    result = discover(noisy(), {"flat": 0, "high": 2, "also flat": 0})
    assert (result.discoveries, result.spent, result.stopped) == (["high"], 1000, "budget")
    assert dict(result.calls["arm"].value_counts()) == dict(result.table.set_index("arm")["count"])
    assert result.table.loc[0, "lower"] < 2 < result.table.loc[0, "upper"]


def test_it_prints_every_column():
    words = str(discover(noisy(), [0, 1.5], budget=100)).split()
    assert {"1.5", "count", "estimate", "e_value", "lower", "upper"} <= set(words)


def test_it_asks_as_an_agent_does():
    means, draw = [0, 0.8, 0, 0, 0.4], noisy()
    result = discover(noisy(), means, budget=400)
    agent = EBHAgent(Adaptive(), 5, NORMAL, budget=400)
    for _ in range(400):
        agent.tell(arm := agent.ask(), draw(means[arm]))
    assert result.log_e_values.tolist() == agent.report().log_e_values.tolist()


@pytest.mark.parametrize(
    ("means", "changes"),
    [
        ([2, 3], {}),
        ([2, -2, -1], {}),
        ([-2, 2, 1], {"direction": "below"}),
        ([2, -2], {"direction": "both"}),
        ([2, -2], {"quantile": 0.5}),
        ([-2, 2], {"quantile": 0.5, "direction": "below"}),
    ],
)
def test_it_stops_once_nothing_is_left_to_decide(means, changes):
    result = discover(noisy(), means, NORMAL.replace(**changes), budget=10**6)
    assert result.stopped == "decided"
    assert result.spent < 300
    assert result.discoveries[0] == means[0]


def test_an_arm_that_may_yet_be_found_keeps_it_going():
    for seed in range(10):
        assert discover(noisy(seed), [0.15, -1], budget=10**5).discoveries == [0.15]


def test_a_control_and_a_margin():
    arms, stated = {"old": 5, "same": 5, "better": 5.7, "best": 8}, NORMAL
    assert discover(noisy(), arms, control="old").discoveries == ["better", "best"]
    result = discover(noisy(), arms, stated, control="old", margin=1.5, budget=10**5)
    assert (result.discoveries, result.stopped) == (["best"], "decided")
    assert result.names == ["same", "better", "best"]
    assert "less that of old above 1.5" in result.headline


def test_no_cell_is_measured_twice_and_the_claim_is_about_the_items():
    result = run(CELLS)
    assert result.discoveries == [2, 4]
    assert not result.calls.duplicated(["arm", "item"]).any()
    assert (
        result.calls["value"] == CELLS[list(result.calls["arm"]), list(result.calls["item"])]
    ).all()
    assert "over these 300 items" in result.headline
    assert result.spent < CELLS.size / 2


@given(st.data())
@settings(max_examples=25)
def test_with_every_cell_to_spend_the_answer_is_exact(data):
    shape = data.draw(st.tuples(st.integers(1, 5), st.integers(1, 9)))
    cells = np.random.default_rng(data.draw(st.integers(0, 99))).integers(0, 5, shape) / 4
    direction = data.draw(st.sampled_from(["above", "both"]))
    result = run(cells, scores(direction=direction), fdr=1e-9, workers=data.draw(st.integers(1, 3)))
    gaps = cells.mean(axis=1) - 0.5
    sides = np.where(gaps > 0, "above", np.where((gaps < 0) & (direction == "both"), "below", ""))
    assert result.directions.tolist() == sides.tolist()
    found = result.rejected
    assert (result.lower[found] - 1e-6 <= gaps[found] + 0.5).all()
    assert (gaps[found] + 0.5 <= result.upper[found] + 1e-6).all()


@pytest.mark.parametrize(
    ("stated", "options", "found"),
    [
        (scores(direction="below"), {}, [0, 1, 5]),
        (scores(epsilon=0.22), {}, [2]),
        (scores(0), {"control": 3}, [2, 4]),
        (scores(0), {"control": 3, "margin": 0.25}, [2]),
        (scores(0), {"control": 3, "margin": -0.1}, [1, 2, 4]),
        (scores(0, direction="below"), {"control": 3, "margin": 0.1}, [0, 5]),
        (scores(0, direction="both"), {"control": 3, "margin": 0.25}, [2, 5]),
        (scores(0, epsilon=0.11), {"control": 3}, [2]),
    ],
)
def test_items_go_with_every_kind_of_test(stated, options, found):
    result = run(CELLS, stated, workers=2, **options)
    assert result.discoveries == found
    truth = np.delete(np.array(MEANS) - 0.5, 3) if options else np.array(MEANS)
    assert ((result.lower <= truth + 1e-9) & (truth <= result.upper + 1e-9))[result.rejected].all()
    if options:
        assert set(result.calls["arm"][:300]) == {3}


def test_an_estimate_is_not_drawn_towards_the_other_arms():
    result = run(table([0.0, 0.0, *[0.92] * 10], 500), scores(0.8))
    assert result.estimates[:2] == pytest.approx([0, 0], abs=1e-9)
    assert result.estimates[2:].mean() == pytest.approx(0.92, abs=0.03)


def test_scores_may_have_any_range():
    stars = run(1 + 4 * CELLS, scores(3, bounds=(1, 5)))
    assert stars.calls["item"].equals(run(CELLS).calls["item"])
    assert stars.estimates == pytest.approx(1 + 4 * run(CELLS).estimates)


def test_good_predictions_save_calls_and_are_matched_by_label():
    cells = table([0.56] * 4 + [0.3], 2000, difficulty=0)
    frame = pd.DataFrame(cells).iloc[::-1, ::-1]
    plain, told, labelled = (
        [run(cells, predictions=each, seed=seed).spent for seed in range(5)]
        for each in (None, cells, frame)
    )
    assert sum(told) < 0.5 * sum(plain)
    assert told == labelled


def test_the_budget_is_in_the_units_of_the_costs():
    costs = {"dear": 7.5, "cheap": 0.25, "too dear": 500}
    result = discover(
        noisy(), dict.fromkeys(sorted(costs), -0.01), costs=costs, budget=100, workers=4
    )
    assert 99.75 < result.spent == result.calls["arm"].map(costs).sum() <= 100
    result = run(CELLS, costs=[1, 2, 30, 4, 5, 1000], budget=400, workers=4)
    assert 399 < result.spent <= 400


@pytest.mark.parametrize("is_async", [False, True])
def test_the_result_does_not_depend_on_the_timing(is_async):
    def sleeping(arm, item):
        time.sleep(random.expovariate(3000))
        return CELLS[arm, item]

    async def awaiting(arm, item):
        await asyncio.sleep(random.expovariate(3000))
        return CELLS[arm, item]

    slow = run(CELLS, measure=awaiting if is_async else sleeping, workers=8)
    assert asked(slow) == asked(run(CELLS, workers=8))


def test_just_so_many_calls_are_under_way():
    meeting, under_way, most = threading.Barrier(5, timeout=60), set(), []

    def measure(arm):
        under_way.add(token := object())
        most.append(len(under_way))
        if len(most) <= 5:
            meeting.wait()
        under_way.remove(token)
        return 0

    assert discover(measure, range(3), workers=5).calls["error"].isna().all()
    assert max(most) == 5


def test_it_works_inside_a_running_event_loop():
    loops = set()

    async def measure(mean):
        loops.add(asyncio.get_running_loop())
        return mean

    async def cell():
        return discover(measure, [0, 2]), discover(lambda mean: measure(mean), [2, 0], workers=3)

    assert [result.discoveries for result in asyncio.run(cell())] == [[2], [2]]
    assert len(loops) == 1, "a client that is tied to a loop must serve the next run too"


def fresh(mean):
    return mean + int.from_bytes(os.urandom(4)) / 2**32 - 0.5


def test_processes_and_dask_draw_a_new_value_for_every_call():
    import distributed

    local = {"processes": False, "dashboard_address": None, "n_workers": 1}
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawning) as pool, distributed.Client(**local) as client:
        for executor in (pool, client.get_executor()):
            result = discover(fresh, [0, 3], executor=executor, budget=80)
            assert result.discoveries == [3]
            assert result.calls["value"].nunique() == 80
        with pytest.raises(ValueError, match="invalid literal"):
            discover(int, ["a", "b"], executor=pool)


def test_errors_are_retried_and_then_count_at_their_worst():
    seen = set()

    def measure(arm, item):
        if arm == 4 or ((arm, item) not in seen and not seen.add((arm, item))):
            raise TimeoutError("too slow")
        return CELLS[arm, item]

    result = run(CELLS, measure=measure, retry_on=TimeoutError)
    assert result.discoveries == [2]
    assert (result.calls["attempts"] == np.where(result.calls["arm"] == 4, 3, 2)).all()
    assert set(result.calls["error"].dropna()) == {"TimeoutError: too slow"}
    assert "TimeoutError: too slow" in str(result)


@pytest.mark.parametrize(
    ("error", "options", "attempts"),
    [
        (ConnectionRefusedError, {}, 3),
        (BrokenPipeError, {}, 1),
        (KeyError, {"retry_on": KeyError}, 3),
    ],
)
@pytest.mark.parametrize("items", [None, range(50)])
def test_only_errors_that_are_blind_to_the_value_are_retried(error, options, attempts, items):
    def measure(arm, item=None):
        if arm is None:
            raise error
        return arm

    calls = discover(measure, [1, None], scores(), items=items, budget=30, **options).calls
    assert set(calls["attempts"][calls["error"].notna()]) == {attempts}


@pytest.mark.parametrize("direction", ["above", "below", "both"])
@pytest.mark.parametrize("control", [None, 0])
def test_a_broken_arm_neither_stops_the_run_nor_takes_its_budget(direction, control):
    draw, effect = noisy(), -0.7 if direction == "below" else 0.7
    arms, stated = [0, None, effect, 0.01, -0.01], NORMAL.replace(direction=direction)
    result = discover(lambda mean: draw(mean + 0), arms, stated, control=control, budget=1500)
    assert result.discoveries == [effect]
    assert 0 < result.calls["error"].notna().mean() < 0.4


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("good_calls", [0, 3, 200])
def test_a_function_that_always_fails_stops_the_run_with_its_own_traceback(workers, good_calls):
    calls = []

    def forgetful(arm):
        calls.append(arm)
        return 0 / (len(calls) <= good_calls)

    with pytest.raises(ZeroDivisionError) as caught:
        discover(forgetful, range(30), workers=workers, budget=10**5)
    assert caught.traceback[-1].name == "forgetful"
    assert "in a row failed" in caught.value.__notes__[0]
    assert len(calls) <= good_calls + 30 + 25 * (workers - 1)


@pytest.mark.parametrize(("good_calls", "sigma"), [(60, None), (0, 0.2)])
def test_wide_bounds_do_not_delay_the_end_of_a_broken_run(good_calls, sigma):
    calls, draw = [], noisy()

    def expiring(mean):
        calls.append(mean)
        return draw(mean, 0.1) / (len(calls) <= good_calls)

    stated = Assumptions(threshold=1, bounds=(0, 1000), sigma=sigma, epsilon=0)
    with pytest.raises(ZeroDivisionError):
        discover(expiring, [0.99, 1, 1.01], stated)
    assert len(calls) <= good_calls + 40


@pytest.mark.parametrize("items", [None, range(200)])
def test_a_long_list_may_begin_with_arms_that_always_fail(items):
    def measure(arm, item=None):
        return (arm % 2) / (arm >= 40)

    result = discover(measure, range(100), scores(), items=items, budget=10**5)
    assert (result.discoveries, result.stopped) == (list(range(41, 100, 2)), "decided")


@pytest.mark.parametrize("noise", [{"sigma": 0.5}, {"quantile": 0.5}, {"bounds": (0, 1)}])
@pytest.mark.parametrize("direction", ["above", "below", "both"])
def test_failures_give_an_estimate_among_the_values_or_none(noise, direction):
    stated = Assumptions(threshold=0.5, epsilon=0, direction=direction, **noise)
    for seed in range(20):
        rng = np.random.default_rng(seed)

        def measure(failing, rng=rng):
            return np.nan if rng.random() < failing else rng.random()

        sound, flaky, broken = discover(measure, [0, 0.4, 1], stated, budget=90).estimates
        assert 0 <= sound <= 1
        assert not abs(flaky - 0.5) > 0.5
        assert np.isnan(broken)


def test_chance_failures_do_not_end_a_run_before_a_large_effect_is_found():
    for seed in range(150):
        rng = np.random.default_rng(seed)

        def measure(mean, rng=rng):
            return np.nan if rng.random() < 0.3 else rng.normal(mean)

        result = discover(measure, [3, -2], budget=100)
        assert result.discoveries == [3] or result.stopped == "budget"


@pytest.mark.parametrize(("direction", "lost"), [("above", 1), ("below", 0)])
def test_with_items_an_estimate_counts_the_controls_failures_as_the_test_does(direction, lost):
    def measure(arm, item):
        return np.nan if arm == "old" and item % 10 < 3 else item // 10 % 2

    terms = {"items": range(200), "control": "old", "margin": -0.16}
    result = discover(measure, ["old", "same"], scores(0, direction=direction), **terms)
    assert result.estimates[0] == pytest.approx(0.3 * (0.5 - lost), abs=0.04)


@pytest.mark.parametrize("workers", [1, 4])
def test_an_async_function_may_exit(workers):
    async def measure(arm):
        sys.exit("no key")

    with pytest.raises(SystemExit, match="no key"):
        discover(measure, [1, 2], workers=workers)


def test_an_arm_that_is_far_from_all_the_others_is_not_given_up():
    terms = {"items": np.random.default_rng(0).random(5000), "control": 0.02, "margin": 0.8}
    result = discover(np.greater, [0.02, 0.99], scores(0), budget=10_000, **terms)
    assert (result.discoveries, result.spent < 5300) == ([0.99], True)
    assert result.estimates[0] == pytest.approx(0.97, abs=0.12)


def test_a_row_of_an_array_can_be_the_control():
    rows = np.array([[0.0, 1], [1, 2]])
    assert discover(sum, rows, control=rows[0], budget=100).rejected.tolist() == [True]


@pytest.mark.parametrize(("value", "words"), [(None, "not None"), (np.nan, "NaN"), ("a", "'a'")])
def test_a_function_must_return_a_number(value, words):
    with pytest.raises(ValueError, match=words):
        discover(lambda arm: value, range(3), budget=5)


def test_values_that_contradict_the_assumptions_stop_it():
    with pytest.raises(ImplausibleAssumptionsError, match="the value 87 for"):
        run(CELLS, measure=lambda arm, item: 87)
    with pytest.raises(ImplausibleAssumptionsError, match="sigma"):
        discover(functools.partial(noisy(), scale=50), np.zeros(50))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"arms": []}, "from 1 to"),
        ({"arms": "abc"}, "a list or a dict"),
        ({"arms": 5}, "a list or a dict"),
        ({"items": {1, 2}}, "a list or a dict"),
        ({"items": pd.DataFrame({"a": [1]})}, "a list of its rows"),
        ({"items": [1], "assumptions": NORMAL}, "bounds"),
        ({"items": range(50), "control": "a", "assumptions": scores(0)}, "nothing of the budget"),
        ({"items": [1], "predictions": np.zeros((3, 1))}, "each of 2 arms"),
        ({"predictions": [[1], [1]]}, "give items"),
        ({"control": 0}, "exactly one of the arms"),
        ({"costs": {"a": 1}}, "names of all the arms"),
        ({"arms": [1, 0], "costs": pd.Series([1, 2])}, "by position"),
        ({"arms": ["a", "b"], "costs": pd.Series([1, 2, 3], [*"aba"])}, "repeat a label"),
        ({"costs": [1, 0]}, "above 0"),
        ({"budget": 0}, "budget"),
        ({"workers": 0}, "workers"),
        ({"assumptions": {"threshold": 0}}, "must be bmt_gym.Assumptions"),
        ({"measure": 3}, "must be a function"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(changes, words):
    terms = {"measure": pytest.fail, "arms": ["a", "b"], "assumptions": scores(), "budget": 50}
    with pytest.raises(ValueError, match=words):
        bmt_gym.discover(**terms | changes)


def test_the_report_keeps_names_as_text(tmp_path):
    arms = {"<script>x</script>": 2, "=1+1": 4, "$a^$": 0}
    result = bmt_gym.discover(
        CELLS.item, arms, scores(), items=range(300), budget=900, out=tmp_path
    )
    page = BeautifulSoup((tmp_path / "analysis.html").read_text("utf-8"), "html.parser")
    assert not page.find("script")
    assert "<script>x</script>" in page.find(id="discoveries").text
    assert "over these 300 items" in page.find(id="methods").text
    assert "Waudby-Smith, I." in page.find(id="methods").text
    assert len(page.find_all("img")) == 2
    assert "'=1+1" in set(pd.read_csv(tmp_path / "calls.csv")["arm"])
    assert len(pd.read_csv(tmp_path / "calls.csv")) == result.spent
    assert "&lt;script&gt;" in result._repr_html_()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_the_discoveries(monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setenv("TERM", "xterm")
    screen.isatty = lambda: is_terminal
    discover(float, {"[/red]": 3, "flat": 0}, progress=True)
    assert "1,000 calls, 1 found: [/red]" in screen.getvalue()


def test_a_huge_cost_does_not_stretch_the_budget():
    rng, assumed = np.random.default_rng(0), bmt_gym.Assumptions(threshold=0, sigma=1, epsilon=0)
    result = bmt_gym.discover(
        lambda _: rng.normal(), range(3), assumed, costs=[1, 1, 1e12], budget=100
    )
    assert len(result.calls) == 100
