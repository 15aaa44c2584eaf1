import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import ttest_1samp

import bmt_gym
from bmt_agents import EBHAgent, RankAgent, Uniform
from bmt_gym import Assumptions, Blocks, Scenario, compare, load_scenario

WILD = Blocks(
    size=12,
    controls=3,
    shift={"name": "cauchy", "scale": 100},
    scale={"name": "lognorm", "s": 3},
    failure_rate=0.2,
    failed_values={"name": "poisson", "mu": 1, "loc": 1000},
)
# Three arms, so each has about three wells in a block; and three values, so most of them tie.
NULLS = Scenario(
    n_arms=3,
    non_nulls=0,
    noise={"name": "binom", "n": 2, "p": 0.3},
    contamination={"rate": 0.1, "outliers": 50},
    assumptions=Assumptions(threshold=5, sigma=1, epsilon=0.1),
    blocks=WILD,
    budget=360,
    fdr=0.2,
)
HITS = NULLS.replace(n_arms=6, non_nulls=2, effects=2, budget=125)
TAME = Scenario(
    n_arms=2,
    non_nulls=0,
    scales=0.1,
    assumptions=Assumptions(threshold=0, sigma=1, epsilon=0.05),
    blocks={"size": 20, "shift": {"name": "normal", "scale": 0.99}, "failure_rate": 0.05},
    budget=200,
    fdr=0.2,
)


class Watcher(bmt_gym.Policy):
    def reset(self, view, rng):
        Watcher.view, Watcher.values = view, []

    def choose(self, view):
        return int((view.counts + view.pending).argmin())

    def observe(self, arm, value):
        self.values.append(value)


@pytest.mark.parametrize("changes", [{}, {"batch_size": 30, "delay": 1}, {"noise": "normal"}])
def test_ranks_keep_the_fdr_through_ties_repeats_wild_plates_and_blind_corruption(changes):
    methods = ["e-process", "e-process/ranks/closed-e-bh", "e-process/ranks/bh"]
    result = compare(NULLS, methods, trials=1000, **changes)
    assert (result.summary["fdr"] <= 0.2).all()
    (caution,) = result.cautions  # of the rule, and none of the evidence
    assert caution.startswith("e-process/ranks/bh has no FDR guarantee here: Benjamini-Hochberg")
    found = compare(HITS, "e-process", trials=100, budget=360, **changes).summary
    assert found["tpr"][0] > 0.9
    assert found["fdr"][0] <= 0.2


@pytest.mark.parametrize(
    "aim", [{"attack": "inflate"}, {"attack": "peeking"}, {"null_rate": 0.3}, {"null_outliers": 99}]
)
def test_corruption_aimed_at_arms_loses_the_fdr_of_ranks_and_is_flagged(aim):
    result = compare(
        NULLS, "e-process", trials=100, noise="normal", contamination={"rate": 0.3, **aim}
    )
    assert result.summary["fdr"][0] > 0.5
    assert "no FDR guarantee here: the corruption is aimed at arms" in result.cautions[0]
    assert result.fdr_exceeded["e-process"]


def test_nulls_noisier_than_the_controls_are_flagged():
    assert "scales differ" in compare(NULLS, "e-process", trials=1, scales=[1, 1, 9]).cautions[0]


@pytest.mark.parametrize("trial", [0, 3])
def test_a_replayed_trial_agrees_with_the_agent(trial):
    result = compare(HITS, "e-process/ranks", trials=4)
    history, agent = result.replay("e-process/ranks", trial), RankAgent(6, fdr=0.2)
    assert history.groupby("block").size().tolist() == [12] * 10 + [5]
    for _, block in history.groupby("block"):
        wells, controls = block[block["arm"] >= 0], block[block["arm"] < 0]
        assert len(controls) == 3
        agent.tell(wells["arm"].to_numpy(), wells["value"].to_numpy(), controls["value"].to_numpy())
        assert agent.log_e_values[wells["arm"]] == pytest.approx(wells["log_e"].to_numpy())
        assert len(agent.discoveries) == block["discoveries"].iloc[-1]
    assert agent.discoveries == sorted(result.rejections.query(f"trial == {trial}")["arm"]) != []


def test_a_python_policy_sees_scores_and_its_repeats_are_spread_over_the_blocks():
    method = bmt_gym.Method(policy=Watcher)
    result = compare(NULLS, method, trials=1, n_arms=9, batch_size=48, budget=4803, noise="normal")
    assert np.mean(Watcher.values) == pytest.approx(0, abs=0.1)
    assert np.std(Watcher.values) == pytest.approx(1, abs=0.1)
    assert (Watcher.view.assumptions.threshold, Watcher.view.budget) == (0, 3600)
    history = result.replay("Watcher/ranks", 0)
    assert len(history) == 4800  # three wells would hold nothing but controls
    assert not history[history["arm"] >= 0].duplicated(["block", "arm"]).any()


def test_a_block_shares_its_shift_scale_and_failure():
    blocks = {"size": 4, "controls": 1, "shift": "normal", "scale": {"low": 1, "high": 3}}
    blocks |= {"failure_rate": 0.25, "failed_values": -77}
    scenario = Scenario(
        n_arms=3,
        effects=[1, 2],
        scales=0,
        assumptions=NULLS.assumptions,
        blocks=blocks,
        budget=4000,
    )
    history = compare(scenario, {"policy": Watcher, "label": "w"}, trials=1).replay("w", 0)
    wells = np.sort(history["value"].to_numpy().reshape(-1, 4))
    failed = (wells == -77).all(axis=1)
    assert failed.mean() == pytest.approx(0.25, abs=0.05)
    control, null, weak, strong = wells[~failed].T
    assert (control == null).all()
    assert (control.mean(), control.std()) == pytest.approx((5, 1), abs=0.15)
    assert strong - weak == pytest.approx(weak - null)
    assert np.percentile(weak - null, [0, 50, 100]) == pytest.approx([1, 2, 3], abs=0.15)


def test_evidence_about_means_counts_an_arms_wells_in_a_block_as_a_unit():
    result = compare(TAME, ["uniform", "t-test"], trials=500)
    assert result.fdr_exceeded == {"uniform": False, "t-test": True}
    assert not any("breaks" in caution for caution in result.cautions)
    agent = EBHAgent(Uniform(), 2, TAME.assumptions, TAME.fdr)
    for _, block in result.replay("uniform", 0).groupby("block"):
        agent.tell(block["arm"].to_numpy(), block["value"].to_numpy(), unit=True)
        assert agent.log_e_values[block["arm"]] == pytest.approx(block["log_e"].to_numpy())


def test_evidence_that_takes_no_unit_gets_one_well_of_each():
    promised = Assumptions(threshold=0, sigma=1, epsilon=0, sub_gaussian=True)
    result = compare(TAME.replace(assumptions=promised), "uniform/hoeffding", trials=2, fdr=1e-300)
    firsts = result.replay("uniform/hoeffding", 1).query("arm == 0").groupby("block").first()
    agent = EBHAgent(Uniform(), 2, promised, 1e-300, evidence="hoeffding")
    for value, log_e in zip(firsts["value"], firsts["log_e"], strict=True):
        agent.tell(0, value)
        assert agent.log_e_values[0] == pytest.approx(log_e)


def test_the_t_test_subtracts_each_blocks_mean_of_controls():
    history = compare(HITS, "t-test", trials=1, noise="normal").replay("t-test", 0)
    means = history.query("arm < 0").groupby("block")["value"].mean()
    own = history.query("arm == 0")
    p = ttest_1samp(own["value"] - own["block"].map(means), 0, alternative="greater").pvalue
    assert np.exp(-own["log_e"].iloc[-1]) == pytest.approx(p)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"blocks.failure_rate": 0.06}, "with failed blocks, up to 0.06"),
        ({"contamination": {"rate": 0.05}}, "with failed blocks, up to 0.0975"),
        ({"blocks.shift": "normal", "scales": 1}, "sigma of about 1.41"),
        ({"blocks.shift": 0, "blocks.scale": {"low": 1, "high": 3}, "scales": 1}, "of about 2.08"),
        ({"blocks.scale": {"low": 1, "high": 3}, "null_effects": -9}, "sigma of about 5.3"),
        ({"blocks.shift": 0.1}, "its mean is given as 0"),
        ({"assumptions.quantile": 0.9}, "a null arm's values have a quantile of 1.15"),
        ({"blocks.shift": "cauchy"}, "has no mean"),
        ({"scales": 0, "assumptions.bounds": (-3, 3)}, "inf, and bounds is (-3.0, 3.0)"),
        (
            {"blocks.shift": {"name": "t", "df": 9, "scale": 0.5}, "assumptions.sub_gaussian": 1},
            "shift is not sub-Gaussian",
        ),
    ],
)
def test_cautions_say_when_blocks_break_the_assumptions(changes, message):
    assert message in bmt_gym.Comparison(TAME.replace(**changes), 0, []).cautions[0]


def test_a_symmetric_shift_keeps_a_median_however_wild():
    scenario = TAME.replace(**{"assumptions.quantile": 0.5, "blocks.shift": "cauchy"})
    assert not any("breaks" in each for each in bmt_gym.Comparison(scenario, 0, []).cautions)


def test_a_yardstick_and_the_suite_use_ranks_unasked():
    results = bmt_gym.run_suite(
        ["informed", "uniform"], tasks="few-controls", quick=True, workers=1
    )
    rows = results.tasks.set_index("method")
    assert rows["score"]["informed"] > 0.85 > rows["score"]["uniform"]
    assert rows["objection"].isna().all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: compare("paper", "uniform/ranks"), "ranks needs controls"),
        (lambda: compare(TAME, "uniform/ranks"), "ranks needs controls"),
        (lambda: EBHAgent(Uniform(), 2, TAME.assumptions, evidence="ranks"), "use RankAgent"),
        (lambda: gym.make("bmt_gym/MultipleTesting-v0", scenario=TAME), "cannot measure in blocks"),
        (lambda: gym.make_vec("bmt_gym/MultipleTesting-v0", 2, scenario=TAME), "in blocks"),
        (lambda: Blocks(size=8, controls=8), "leave no room"),
        (lambda: Blocks(size=8, scale="normal"), "scale must be finite and above 0"),
        (lambda: Blocks(size=8, failure_rate=2), "failure_rate"),
        (lambda: NULLS.replace(batch_size=3), "batch_size is 3, and counts controls too"),
        (lambda: load_scenario("plates", budget=16), "budget is 16"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
