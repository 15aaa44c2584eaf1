import math

import numpy as np
import pandas as pd
import pytest

from bmt_agents import EBHAgent, Uniform
from bmt_gym import Assumptions, analyze

ASSUMED = {"threshold": 0.0, "sigma": 1.0, "epsilon": 0.05}
PAIRED = {"value": "value", "control": "blank", "pair": "pair", **ASSUMED}


def plate(means=(2, 0, 0, 2.5, -2, 0.3), repeats=30, seed=0):
    rng = np.random.default_rng(seed)
    arms = np.repeat(np.arange(len(means)), repeats)
    values = np.array(means)[arms] + rng.normal(size=arms.size)
    values[rng.random(arms.size) < 0.05] = 1000
    return pd.DataFrame({"arm": [f"A{arm}" for arm in arms], "value": values})


def paired_plate():
    frame = plate((0, 5, 0, 0), repeats=60).replace({"arm": {"A0": "blank"}})
    frame["pair"] = np.tile(np.arange(60), 4)
    return frame.assign(value=frame["value"] + 50 * frame["pair"])  # each pair has its own level


@pytest.mark.parametrize("extra", [{}, {"moment": 1.5}, {"bounds": (-9, 9)}, {"peeking": False}])
def test_it_agrees_with_an_agent_told_the_same_samples(extra):
    frame = plate(repeats=1500)
    result = analyze(frame, value="value", **ASSUMED, **extra)
    agent = EBHAgent(Uniform(), 6, Assumptions(**ASSUMED, **extra))
    agent.tell(frame["arm"].str[1:].astype(int).to_numpy(), frame["value"].to_numpy())
    assert result.log_e_values == pytest.approx(agent.log_e_values)
    assert result.discoveries == [f"A{arm}" for arm in agent.discoveries]
    assert result.estimates == pytest.approx([2, 0, 0, 2.5, -2, 0.3], abs=0.1)


def test_neither_result_nor_plan_depends_on_row_order():
    frame = plate(repeats=12)
    orders = [frame, frame.sort_values("value"), frame.sort_values("value")[::-1]]
    first, *others = (
        analyze(rows, value="value", next=40, repeats=40, **ASSUMED) for rows in orders
    )
    assert len(first.next) == 40
    assert first.discoveries
    assert not set(first.next) & set(first.discoveries)
    for other in others:
        assert other.table.equals(first.table)
        assert other.next == first.next


def test_below_mirrors_above():
    frame = plate()
    above = analyze(frame, value="value", **ASSUMED)
    mirrored = frame.assign(value=10 - frame["value"])
    below = analyze(mirrored, value="value", direction="below", **ASSUMED | {"threshold": 10})
    assert below.discoveries == above.discoveries == ["A0", "A3"]
    assert below.log_e_values == pytest.approx(above.log_e_values)
    assert below.estimates == pytest.approx(10 - above.estimates)


def test_counts_in_the_billions_cost_no_more_than_their_rows():
    frame = pd.DataFrame({"arm": list("abcd"), "s": [2.02e9, 2e9, 1e9, 1], "n": [1e11] * 3 + [9]})
    result = analyze(frame, successes="s", trials="n", threshold=0.02, epsilon=0, next=20)
    assert result.discoveries == ["a"]
    assert result.estimates == pytest.approx([0.0202, 0.02, 0.01, 1 / 9])
    assert "d" in result.next
    assert "a" not in result.next


def test_listed_arms_without_data_are_planned():
    frame = pd.DataFrame({"arm": ["A10", "A2", "A1"], "value": np.nan})
    result = analyze(frame, value="value", next=30, repeats=10, policy="uniform", **ASSUMED)
    assert result.next == ["A1"] * 10 + ["A2"] * 10 + ["A10"] * 10
    assert (result.discoveries, result.skipped) == ([], 3)


@pytest.mark.parametrize("n_arms", [5, 512, 1300])
def test_a_planner_hears_every_row_once_and_in_no_order(n_arms):
    heard = []

    class Listener:
        def observe(self, arm, value):
            heard.append((arm, value))

        def choose(self, view):
            return 0

    frame = plate([0] * n_arms, repeats=40)
    names = analyze(frame, value="value", next=1, policy=Listener, **ASSUMED).names
    assert sorted((names[arm], x) for arm, x in heard) == sorted(frame.itertuples(index=False))
    by_arm = pd.DataFrame(heard).groupby(0)[1]
    assert (by_arm.diff() > 0).mean() == pytest.approx(0.5, abs=0.1)
    assert len({arm for arm, _ in heard[: len(heard) // 2]}) > 0.75 * n_arms


def test_a_last_plate_goes_to_the_leaders():
    frame = plate([1.5] * 4 + [0] * 60, repeats=2)
    open_ended, last = (
        analyze(frame, value="value", next=60, repeats=60, remaining=left, **ASSUMED)
        for left in (None, 60)
    )
    assert len(set(last.next)) < len(set(open_ended.next))


def test_repeated_records_are_refused():
    frame = plate().assign(plate=np.arange(180) // 90, well=np.arange(180) % 90)
    assert analyze(frame, value="value", id=["plate", "well"], **ASSUMED).discoveries
    with pytest.raises(ValueError, match=r"row 181: the record '0', '4' is also in data row 5"):
        analyze(pd.concat([frame, frame[4:5]]), value="value", id=["plate", "well"], **ASSUMED)


@pytest.mark.parametrize(("independent", "sigma"), [(False, 2), (True, math.sqrt(2))])
def test_a_control_is_subtracted_by_pair_with_wider_assumptions(independent, sigma):
    frame = paired_plate()
    result = analyze(frame.sample(frac=1, random_state=0), independent=independent, **PAIRED)
    values = frame["value"].to_numpy()
    differences = frame[60:].assign(value=values[60:] - np.tile(values[:60], 3))
    expected = analyze(differences, value="value", threshold=0, sigma=sigma, epsilon=0.1)
    assert result.discoveries == ["A1"]
    assert result.log_e_values == pytest.approx(expected.log_e_values)


def test_a_pair_without_its_control_is_counted_aloud():
    result = analyze(paired_plate()[2:], **PAIRED)
    assert (result.unpaired, result.counts.tolist()) == (6, [58] * 3)


def test_a_control_measurement_serves_each_arm_once():
    frame = paired_plate()
    with pytest.raises(ValueError, match="pair '0' already has 'A1'"):
        analyze(pd.concat([frame, frame[60:61]]), **PAIRED)


def test_a_paired_plan_gives_every_repeat_a_fresh_control():
    planned = analyze(paired_plate(), next=25, repeats=25, **PAIRED).planned
    pairs = {pair for _, pair in planned}
    assert 24 <= len(set(planned)) == len(planned) <= 25
    assert {pair for arm, pair in planned if arm == "blank"} == pairs
    assert not pairs & set(map(str, range(60)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sigma": None}, "--sigma or --bounds"),
        ({"epsilon": None, "threshold": None}, "--threshold; --epsilon"),
        ({"epsilon": 0.25}, "below 0.25"),
        ({"control": None}, "--pair goes with --control"),
        ({"control": "Blank"}, "did you mean 'blank'"),
        ({"direction": "up"}, "'above', 'below' or 'both'"),
        ({"value": "arm"}, "must all differ"),
        ({"next": 9, "remaining": 8}, "remaining must be from 9"),
        ({"next": -1}, "next must be"),
    ],
)
def test_bad_options_name_their_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        analyze(paired_plate(), **PAIRED | changes)


def test_arms_that_are_named_only_in_their_first_rows_are_refused():
    frame = plate()
    with pytest.raises(ValueError, match=r"data row 2: .* name it in every row"):
        analyze(
            frame.assign(arm=frame["arm"].mask(frame["arm"].duplicated())),
            value="value",
            **ASSUMED,
        )
    assert analyze(frame.replace({"A1": None}), value="value", **ASSUMED).skipped == 30


def test_a_row_of_totals_is_refused_and_a_hard_space_is_a_space():
    options = {"value": "y", "threshold": 0, "sigma": 1, "epsilon": 0}
    with pytest.raises(ValueError, match="'Total' look like totals"):
        analyze(pd.DataFrame({"arm": ["a", "Total"], "y": 1}), **options)
    assert analyze(pd.DataFrame({"arm": ["a b", "a\u00a0b"], "y": 1}), **options).names == ["a b"]
