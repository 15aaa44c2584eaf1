import itertools

import numpy as np
import pandas as pd
import pytest

from bmt_agents import RankAgent
from bmt_gym import analyze
from tests.analysis.plates import rates
from tests.analysis.screens.labs import CASES, RANKS, guides, lengthened, screen

HITS = [str(arm) for arm in range(6)]
WIDE = RANKS | {"value": ["r1", "r2", "r3"], "block": ()}


@pytest.mark.parametrize("case", CASES)
def test_it_finds_the_hits_and_holds_the_fdr(rng, case):
    fdr, tpr = np.mean([rates(analyze(screen(rng, case), **RANKS), 6) for _ in range(15)], axis=0)
    assert fdr <= 0.05
    assert tpr > 0.6


def test_order_distortion_and_direction_change_nothing(rng):
    table = screen(rng, "heavy ties", repeats=2)
    usual = analyze(table, **RANKS).log_e_values
    mirrored = table.assign(value=-np.exp(table["value"] / 9)).sample(frac=1, random_state=0)
    assert analyze(mirrored, direction="below", **RANKS).log_e_values == pytest.approx(usual)


def test_both_directions_name_each_discoverys_side(rng):
    table = screen(rng, plates=7)
    table.loc[table["arm"] == "9", "value"] = -1e9
    result = analyze(table, direction="both", **RANKS).table.query("discovery")
    sides = dict(zip(result["arm"], result["direction"], strict=True))
    assert sides == dict.fromkeys(HITS, "above") | {"9": "below"}


def test_several_controls_are_pooled(rng):
    table = screen(rng)
    renamed = table.assign(arm=table["arm"].mask((table["arm"] == "DMSO") & (table.index % 2), "w"))
    pooled = analyze(renamed, **RANKS | {"control": ["DMSO", "w"]})
    assert pooled.log_e_values == pytest.approx(analyze(table, **RANKS).log_e_values)


def test_an_agent_reaches_the_same_evidence(rng):
    table, agent = screen(rng, "heavy ties", hits=0, repeats=2), RankAgent(60)
    for _, plate in table.groupby("plate"):
        arms, controls = plate.query("arm != 'DMSO'"), plate.query("arm == 'DMSO'")
        agent.tell(arms["arm"].astype(int), arms["value"], controls["value"])
    assert agent.log_e_values == pytest.approx(analyze(table, **RANKS).log_e_values)


def test_counts_are_so_many_rows(rng):
    table = screen(rng, "heavy ties", n_arms=8, repeats=9).drop(columns="well")
    counted = table.value_counts().reset_index()
    assert analyze(counted, count="count", **RANKS).log_e_values == pytest.approx(
        analyze(table, **RANKS).log_e_values
    )
    with pytest.raises(ValueError, match="at most 10,000,000"):
        analyze(counted.assign(count=10**9), count="count", **RANKS)


def test_the_mean_over_every_choice_of_an_arms_units_is_one_though_they_differ_in_size(rng):
    sizes = [1, 1, 1, 2, 2, 2, 3, 3, 3]
    units = np.repeat(np.arange(9), sizes)
    table = pd.DataFrame({"unit": units, "value": rng.normal(size=units.size).round(1)})
    e_values = [
        analyze(
            table.assign(arm=np.where(np.isin(units, own), "arm", "DMSO")),
            unit="unit",
            **RANKS | {"block": ()},
        ).table["e_value"][0]
        for own in itertools.product(range(3), range(3, 6), range(6, 9))
    ]
    assert np.mean(e_values) == pytest.approx(1)


def test_arms_with_missing_readings_are_not_found_for_straying_further(rng):
    table = guides(rng, shared=0, genes=300, hits=0, controls=600)
    table.loc[(table["arm"] != "DMSO") | (table.index % 2 == 0), ["r2", "r3"]] = np.nan
    assert analyze(table, **WIDE).table["e_value"].mean() < 3
    reduced = table.assign(value=table[WIDE["value"]].mean(axis=1))[["arm", "value"]]
    fair_controls = reduced[(reduced["arm"] != "DMSO") | (reduced.index % 2 == 1)]
    with pytest.raises(ValueError, match="scatter plainly more"):
        analyze(fair_controls, **RANKS | {"block": ()})


def test_a_row_of_values_a_unit_of_rows_and_a_unit_across_blocks_all_count_once(rng):
    table = guides(rng, shared=0.5)
    wide = analyze(table, **WIDE)
    assert "count as one unit" in wide.notes[0]
    assert rates(wide, 10) == (0, 1)
    for result in (
        analyze(table, unit="guide", **WIDE),
        analyze(lengthened(table), unit="guide", **RANKS),
        analyze(lengthened(table), unit="guide", **RANKS | {"block": ()}),
    ):
        assert result.log_e_values == pytest.approx(wide.log_e_values)


def test_independent_columns_are_blocks(rng):
    table = guides(rng, shared=0)
    assert analyze(table, independent=True, **WIDE).log_e_values == pytest.approx(
        analyze(lengthened(table), ignore="guide", **RANKS).log_e_values
    )


def test_wild_readings_in_units_leave_the_hits(rng):
    table = guides(rng, shared=0.2)
    table[WIDE["value"]] += 1000 * (rng.random((len(table), 3)) < 0.05)
    assert rates(analyze(table, **WIDE), 10)[1] >= 0.9


def test_units_that_are_like_no_control_are_refused(rng):
    table = lengthened(guides(rng, shared=0.5))
    is_control = table["arm"] == "DMSO"
    with pytest.raises(ValueError, match="Only like can be ranked against like"):
        analyze(table[~is_control | (table["plate"] == "r1")], unit="guide", **RANKS)
    lucky = table["guide"].isin(table.query("plate == 'r1' and value > 1")["guide"])
    with pytest.raises(ValueError, match="measured again for their results"):
        analyze(table[lucky | is_control | (table["plate"] == "r1")], unit="guide", **RANKS)


@pytest.mark.parametrize("direction", ["above", "below"])
def test_censoring_can_only_lower_the_evidence(rng, direction):
    table = screen(rng, "heavy ties")
    marks = rng.choice(["", "<", ">", "failed"], len(table), p=[0.85, 0.05, 0.05, 0.05])
    limits = table["value"] + 2 * (marks == "<") - 2 * (marks == ">")
    text = np.where(marks == "failed", marks, marks + limits.astype(str))
    censored = analyze(table.assign(value=text), direction=direction, **RANKS)
    whole = analyze(table, direction=direction, **RANKS)
    assert (censored.log_e_values <= whole.log_e_values + 1e-9).all()
    assert any("Censored or failed" in note for note in censored.notes)


@pytest.mark.parametrize("loss", ["no control", "failed", "constant"])
def test_a_useless_block_changes_nothing(rng, loss):
    table = screen(rng).astype({"value": object})
    last = table["plate"] == "P5"
    expected = analyze(table[~last], **RANKS).log_e_values
    if loss == "no control":
        table.loc[last & (table["arm"] == "DMSO"), "value"] = None
    else:
        table.loc[last, "value"] = "failed" if loss == "failed" else 0.0
    result = analyze(table, exclude_block=["P5"] * (loss == "failed"), **RANKS)
    assert result.log_e_values == pytest.approx(expected)
    assert result.unpaired == 60 * (loss == "no control")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control": None}, "--ranks needs --control"),
        ({"control": "dmso"}, "unknown control arm"),
        ({"sigma": 1, "threshold": 0}, "--ranks takes no --threshold, --sigma"),
        ({"pair": "plate"}, "--ranks takes no --pair"),
        ({"ranks": False, "replay": True}, "--replay goes with --control ARM --ranks"),
        ({"ranks": False, "block": ()}, "(?s)--control ARM --ranks.*Which test do I need"),
        ({"block": (), "next": 96}, "needs --block"),
        ({"block": (), "replay": True}, "needs --block"),
        ({"block": "arm"}, "DMSO has no measurement in the same arm"),
        ({"unit": "plate"}, "Name plates with --block"),
        ({"exclude": "DMSO"}, "both a control and excluded"),
        ({"exclude_block": "P9"}, "unknown block 'P9'"),
        ({"next": 96, "layout": 100}, "96 or 384"),
        ({"next": 96, "control_wells": 96}, "leave no room"),
    ],
)
def test_options_that_do_not_fit_are_refused(rng, changes, message):
    with pytest.raises(ValueError, match=message):
        analyze(screen(rng), **RANKS | changes)


def test_a_replay_reads_only_what_it_chooses(rng):
    table = screen(rng, n_arms=80, plates=6)
    result = analyze(table, replay=True, **RANKS)
    first, *_, last = result.replay
    assert first[:3] == (80, 80, 12)
    assert last.shared == len(result.discoveries) == 6
    assert last.measurements == sum(state.arms for state in result.replay) < 0.4 * 480
    # An arm that starts last is dropped, so what its later wells hold cannot matter.
    table.loc[table["arm"] == "50", "value"] = [-1e9, *[1e9] * 5]
    changed = analyze(table, replay=True, **RANKS)
    assert "50" in changed.discoveries
    assert changed.replay[-1].discoveries == 6


def test_the_crispr_screen(real_data):
    options = {"arm": "gene", "value": ["rep1", "rep2", "rep3"], "control": "control"}
    found = analyze(real_data / "hap1.csv", ranks=True, direction="below", **options).discoveries
    reference = pd.read_csv(real_data / "hap1-reference.csv")
    is_found = reference["gene"].isin(found).groupby(reference["kind"] == "essential").sum()
    assert is_found[True] >= 600
    assert is_found[False] <= 4


def test_the_compound_screen(real_data):
    options = RANKS | {"value": "cells", "direction": "below", "replay": True}
    with pytest.raises(ValueError, match="--fixed-layout"):
        analyze(real_data / "lincs.csv", **options)
    result = analyze(real_data / "lincs.csv", fixed_layout=True, **options)
    assert len(result.discoveries) == 728
    assert result.replay[-1].shared >= 0.9 * len(result.discoveries)
    assert result.replay[-1].measurements <= result.counts.sum() / 3


def test_each_benchmark_is_ranked_against_its_own_baseline(real_data):
    options = {"arm": "build", "value": "ns_per_op", "control": "base", "direction": "both"}
    file = real_data / "timings-2020.csv.gz"
    assert len(analyze(file, ranks=True, experiment="benchmark", **options).discoveries) >= 49


def test_a_block_that_failed_counts_against_its_arms(rng):
    """Were it skipped, marking the plates whose arms read low would forge discoveries."""
    table = screen(rng, n_arms=4, hits=0, plates=300, controls=2).astype({"value": object})
    lead = table.groupby("plate")["value"].rank().sub(3.5).where(table["arm"] != "DMSO", 0)
    is_low = lead.groupby(table["plate"]).transform("sum") < 0
    table.loc[is_low, "value"] = "failed"
    result = analyze(table, **RANKS)
    assert not result.discoveries
    assert "--exclude-block P" in result.notes[-1]
    assert analyze(table, exclude_block=table["plate"][is_low].unique(), **RANKS).discoveries


def test_a_heavy_weight_cannot_make_an_arm_count_on_both_sides(rng):
    table = screen(rng, hits=30)
    table["prior"] = np.where(table["arm"] == "0", 1e3, 1.0)
    table = table.assign(value=table["value"].mask(table["arm"] == "0"))

    def rule(e_values, fdr, weights):
        assert (e_values * weights)[60:].max() <= 1 + 1e-9
        return np.zeros(e_values.size, bool)

    analyze(table, weights="prior", direction="both", rule=rule, **RANKS)


def test_a_control_in_the_wrong_case_is_suggested_among_many_arms(rng):
    table = screen(rng, n_arms=80).sort_values("arm")
    with pytest.raises(ValueError, match="did you mean 'DMSO'"):
        analyze(table, **RANKS | {"control": "dmso"})
