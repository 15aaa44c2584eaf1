import re

import numpy as np
import pandas as pd
import pytest

import bmt_gym
from bmt_gym import Method, compare
from bmt_gym.scenarios import PRESETS
from tests.plain import Greedy, Random

VARIED = {"n_arms": 10, "non_nulls": {"low": 0, "high": 4}, "budget": 400, "fdr": 0.3}


@pytest.fixture(scope="module")
def result():
    tight = {"contamination": {"rate": 0.2}, **VARIED}
    return compare("paper", ["uniform", "adaptive"], trials=300, **tight)


def test_methods_share_their_instances(result):
    trials, rejections = result
    assert (trials.groupby("trial")["non_nulls"].nunique() == 1).all()
    assert (rejections.groupby(["trial", "arm"])["truth"].nunique() == 1).all()


def test_summaries_and_curves_agree_with_a_plain_count(result):
    trials = result.trials.query("method == 'adaptive'").set_index("trial")
    rejections = result.rejections.query("method == 'adaptive'")
    true, false = np.zeros((2, 300, 401))
    for row in rejections.itertuples():
        (true if row.truth else false)[row.trial, row.pull :] += 1
    non_nulls = trials["non_nulls"].to_numpy()
    tpr, fdp = (
        true[non_nulls > 0] / non_nulls[non_nulls > 0, None],
        false / np.maximum(true + false, 1),
    )
    summary, curves = result.summaries[1], result.curves.query("method == 'adaptive'")
    assert summary.pulls_to_target == np.argmax(tpr.mean(axis=0) >= 0.95)
    assert summary.pulls_to_target_low < summary.pulls_to_target < summary.pulls_to_target_high
    assert 0 < summary.fdr == pytest.approx(fdp[:, -1].mean())
    assert summary.tpr == pytest.approx(trials["tpr"].mean())
    assert curves["tpr"].to_numpy() == pytest.approx(tpr.mean(axis=0)[curves["pull"]])
    assert curves["fdr"].to_numpy() == pytest.approx(fdp.mean(axis=0)[curves["pull"]])
    errors = fdp.std(axis=0, ddof=1)[curves["pull"]] / 300**0.5
    assert curves["fdr_error"].to_numpy() == pytest.approx(errors, abs=1e-8)


def test_the_interval_covers_the_long_run_value():
    truth = compare("paper", "adaptive", trials=20_000, seed=999).summaries[0].pulls_to_target
    runs = [compare("paper", "adaptive", trials=250, seed=seed).summaries[0] for seed in range(60)]
    assert sum(run.pulls_to_target_low <= truth <= run.pulls_to_target_high for run in runs) >= 51


@pytest.mark.parametrize("trial", [0, 249, 277])
def test_any_trial_can_be_replayed(result, trial):
    history = result.replay("adaptive", trial)
    row = result.trials.query("method == 'adaptive'").iloc[trial]
    assert len(history) == row["pulls"]
    assert history["discoveries"].iloc[-1] == row["true_discoveries"] + row["false_discoveries"]


def test_results_depend_on_the_seed_alone():
    def rejections(methods, **options):
        table = compare("paper", methods, **VARIED, **options).rejections
        return table.query("method == 'Random/auto' and trial < 260").reset_index(drop=True)

    alone = rejections(Random, trials=260)
    pd.testing.assert_frame_equal(alone, rejections(["uniform", Random()], trials=270, workers=2))
    assert not alone.equals(rejections(Random, trials=260, seed=1))


@pytest.mark.parametrize("policy", ["adaptive", Greedy])
def test_batches_are_judged_whole(policy):
    result = compare("paper", policy, trials=10, batch_size=16, budget=1000)
    assert result.summaries[0].tpr > 0.8
    assert ((result.rejections["pull"] % 16 == 0) | (result.rejections["pull"] == 1000)).all()


def test_no_effects_and_no_success_are_reported_as_none():
    assert compare("paper", "uniform", non_nulls=0, budget=10).summaries[0].tpr is None
    assert compare("paper", "uniform", budget=10, trials=1).summaries[0].pulls_to_target is None


def test_saved_names_stay_text(tmp_path):
    label = "=1+1 $x^$"
    paths = compare("paper", Method(policy="adaptive", label=label), trials=5).save(tmp_path)
    assert all(path.stat().st_size for path in paths)
    assert pd.read_csv(tmp_path / "summary.csv")["method"].tolist() == ["'" + label]


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ("adaptiv", "did you mean 'adaptive'"),
        (["uniform", "uniform"], "two methods"),
        ("tests.plain:Absent", "cannot import"),
        ("tests.plain:OneBet", "cannot make the policy"),
        ({"policy": {"name": "e-process", "burnin": 1}}, "burnin"),
        ("uniform/auto/holm", "rule"),
    ],
)
def test_bad_methods_are_named(methods, cause):
    with pytest.raises(ValueError, match=cause):
        compare("paper", methods)


@pytest.mark.parametrize(
    ("changes", "caution"),
    [
        ({"effects": 0.3}, "undetectable"),
        ({"contamination": {"rate": 0.2}}, "epsilon is 0.1"),
        ({"noise": {"name": "t", "df": 2, "scale": 0.01}}, "that no sigma bounds"),
        ({"noise": {"name": "pareto", "b": 1.9, "scale": 0.01}}, "that no sigma bounds"),
        ({"scales": {"name": "expon", "scale": 0.01}}, "that no sigma bounds"),
        *(
            ({"noise": noise, "assumptions": {"sub_gaussian": True}}, "not sub-Gaussian")
            for noise in (
                {"name": "t", "df": 30, "scale": 0.5},
                {"name": "laplace", "scale": 0.5},
                {"name": "expon", "scale": 0.5},
            )
        ),
        ({"noise": {"name": "levy_stable", "alpha": 1.8, "beta": 0}}, "that no sigma bounds"),
        ({"assumptions": {"bounds": (-5, 5)}}, "bounds"),
        ({"assumptions": {"peeking": False}, "contamination": {"attack": "peeking"}}, "peeks"),
    ],
)
def test_cautions(changes, caution):
    (note,) = compare("paper", "uniform", trials=1, budget=1, **changes).cautions
    assert caution in note


@pytest.mark.parametrize(
    ("changes", "sigma"),
    [
        ({"scales": 1.03}, 1.03),
        ({"scales": 2}, 2),
        ({"noise": {"name": "t", "df": 3}}, 3**0.5),
        ({"noise": {"name": "expon", "scale": 3}}, 3),
        ({"noise": "bernoulli", "effects": 1e-4, "assumptions.sigma": 0.0099}, 0.01),
    ],
)
def test_a_caution_gives_the_sigma_that_the_noise_needs(changes, sigma):
    note = bmt_gym.Comparison(bmt_gym.load_scenario("clean", **changes), 0, []).cautions[0]
    needed = re.search(r"need a sigma of about ([\d.]+),", note)[1]
    assert float(needed) == pytest.approx(sigma, rel=0.02)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_keeps_its_assumptions(name):
    cautions = bmt_gym.Comparison(bmt_gym.load_scenario(name), 0, []).cautions
    assert not any("breaks" in note for note in cautions)


def test_sound_scenarios_draw_no_caution():
    assert compare("paper", "uniform", trials=1).cautions == []
    assert compare("paper", "uniform", trials=1, noise=0).cautions == []


def test_hoeffding_is_shown_losing_the_fdr_to_outliers():
    result = compare("paper", "ucb/hoeffding", trials=50)
    assert result.summaries[0].fdr > 0.5
    assert "no FDR guarantee" in result.cautions[0]


@pytest.mark.parametrize(
    ("scenario", "method", "parts"),
    [
        ("paper", "uniform/e-holm", ("auto", "e-holm")),
        ("paper", "uniform//bmt_gym:ebh", ("auto", "bmt_gym:ebh")),
        ("few-controls", "uniform/closed-e-bh", ("ranks", "closed-e-bh")),
        ("few-controls", "uniform/auto/closed-e-bh", ("auto", "closed-e-bh")),
        ("stream-gaussian", "lucb/lord++", ("auto", "lord++")),
    ],
)
def test_a_rule_can_be_named_alone(scenario, method, parts):
    played = compare(scenario, method, trials=1, budget=48).methods[method]
    assert (played.evidence, played.rule) == parts
