"""A plain class as a scenario."""

import copy
import json
import math
import pickle
import subprocess
import sys

import gymnasium as gym
import joblib
import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import bmt_gym
from bmt_agents.learned import Training
from bmt_agents.learned.training import train
from bmt_gym import compare, load_scenario, run_study
from bmt_gym.cli import app
from tests.plain import count_the_past

ENV = "bmt_gym/MultipleTesting-v0"
TERMS = {"assumptions": {"threshold": 0, "sigma": 1, "epsilon": 0.1}, "budget": 300}


class Pair:
    """Arm 0 is null and arm 1 is not."""

    def __init__(self, rng, effect=2.0, noise=1.0, bias=0.0):
        self.means, self.noise, self.bias = [0.0, effect], noise, bias

    def sample(self, arm, rng):
        return self.means[arm] + self.bias + self.noise * rng.normal()


class Shifting:
    def __init__(self, rng):
        self.effects = 2.0 * (rng.random(6) < 0.4)

    def means(self):
        return self.effects

    def sample(self, arm, rng):
        return self.effects[arm] + rng.normal()


class Counter:
    """Samples tell which instance they came from, and how many it has given."""

    means = (0, 0)

    def __init__(self, rng):
        self.count = 1000 * int(rng.integers(10**9))

    def sample(self, arm, rng):
        self.count += 1
        return self.count + rng.random() / 2


class Coins(Pair):
    def sample(self, arm, rng):
        return rng.random() < 0.5


def draw(arm, bandit=Pair, steps=100, **contamination):
    env = gym.make_vec(ENV, 100, scenario=bandit, contamination=contamination, **TERMS)
    env.reset(seed=0)
    return np.array([env.step(np.full(100, arm))[4]["sample"] for _ in range(steps)])


def test_compare_scores_against_the_means_and_repeats_itself():
    options = {"trials": 25, "contamination": {"rate": 0.1, "attack": "peeking"}, **TERMS}
    result = compare(Shifting, ["uniform", "e-process"], **options)
    first, second = (rows for _, rows in result.trials.groupby("method"))
    assert list(first["non_nulls"]) == list(second["non_nulls"])
    assert first["non_nulls"].nunique() > 2
    assert result.summaries[1].tpr > 0.8
    assert result.summaries[1].fdr <= 0.05
    again = compare(f"{__name__}:Shifting", ["uniform", "e-process"], workers=2, **options)
    assert again.rejections.equals(result.rejections)
    found = second.iloc[13][["true_discoveries", "false_discoveries"]].sum()
    assert result.replay("uniform", trial=13)["discoveries"].iloc[-1] == found


def test_arms_keep_their_numbers():
    rejections = compare(Pair, "uniform", trials=20, **TERMS).rejections
    assert list(rejections["arm"]) == [1] * 20
    assert rejections["truth"].all()
    assert stats.kstest(draw(1).ravel(), stats.norm(2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("attack", "raised", "lowered"),
    [("inflate", 0.15, 0), ("suppress", 0, 0.15), ("both", 0.15, 0.15), ("peeking", 0.15, 0.15)],
)
def test_attacks_corrupt_at_their_rate(attack, raised, lowered):
    assert (draw(0, rate=0.15, attack=attack) == 1000).mean() == pytest.approx(raised, abs=0.012)
    assert (draw(1, rate=0.15, attack=attack) == -1000).mean() == pytest.approx(lowered, abs=0.012)


def test_peeking_takes_the_lowest_of_ten_draws_even_with_ties():
    lowest_of_ten = 1.539  # minus its mean, for a standard normal
    nulls, non_nulls = (draw(arm, rate=0.1, attack="peeking") for arm in (0, 1))
    assert nulls[nulls < 500].mean() == pytest.approx(lowest_of_ten / 9, abs=0.03)
    assert non_nulls[non_nulls > -500].mean() == pytest.approx(2 - lowest_of_ten / 9, abs=0.03)
    flips = draw(0, Coins, rate=0.1, attack="peeking")
    shares = [(flips == value).mean() for value in (0, 1, 1000)]
    assert shares == pytest.approx([0.4, 0.5, 0.1], abs=0.015)


def test_mimics_and_a_users_attack():
    assert draw(0, rate=0.25, attack="mimic").mean() == pytest.approx(0.5, abs=0.05)
    values = draw(0, rate=0.25, attack=count_the_past)
    assert (values[values > 500] == 1000 + np.nonzero(values > 500)[0]).all()
    assert (values > 500).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("seed", [0, [1, 2, 3]])
def test_each_episode_has_an_instance_that_sees_every_pull(seed):
    env = gym.make_vec(ENV, 3, scenario=Counter, autoreset_mode="SameStep", **TERMS | {"budget": 4})
    env.reset(seed=seed)
    infos = [env.step([0, 1, 0])[4] for _ in range(8)]
    samples = np.array([info.get("final_info", info)["sample"] for info in infos], np.int64)
    assert (samples % 1000).T.tolist() == [[1, 2, 3, 4] * 2] * 3
    assert np.unique(samples // 1000).size == 6


def single():
    env = gym.make(ENV, scenario=Counter, **TERMS | {"budget": 3})
    env.reset(seed=0)

    def step(env):
        *_, over, _, info = env.step(0)
        if over:
            env.reset()
        return info["sample"]

    return env, step


def vector():
    env = gym.make_vec(ENV, 2, scenario=Counter, **TERMS | {"budget": 3})
    env.reset(seed=0)
    return env, lambda env: env.step([0, 1])[4]["sample"][1]


def sb3():
    env = pytest.importorskip("bmt_gym.envs.sb3").MultipleTestingVecEnv(2, Counter, **TERMS)
    env.seed(0)
    env.reset()
    return env, lambda env: (env.step(np.array([0, 1])), env.batch_info["sample"][1])[1]


def parallel():
    env = bmt_gym.parallel_env(Counter, **TERMS)
    env.reset(seed=0)
    return env, lambda env: env.step(dict.fromkeys(env.agents, 0))[4]["agent_1"]["sample"]


@pytest.mark.parametrize("make", [single, vector, sb3, parallel])
def test_copies_and_reseeded_environments_carry_on_alike(make, tmp_path):
    (env, step), (twin, _) = make(), make()
    assert step(env) == step(twin) > 0
    joblib.dump(env, tmp_path / "env")
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), joblib.load(tmp_path / "env")]
    expected = [step(env) for _ in range(8)]
    for other in (twin, *copies):
        assert [step(other) for _ in range(8)] == expected


def test_a_new_generator_keeps_the_instance_and_changes_the_samples():
    env, step = single()
    other = copy.deepcopy(env)
    other.np_random = np.random.default_rng(1)
    assert 0 < abs(step(env) - step(other)) < 0.5


def variant(**members):
    return type("Mine", (Pair,), members)


def with_means(means):
    return variant(__init__=lambda self, rng: setattr(self, "means", means(rng)))


@pytest.mark.parametrize(
    ("bandit", "cause"),
    [
        (variant(sample=None), "Mine has no sample method"),
        (variant(__init__=lambda self, rng: None), "Mine has no means"),
        (variant(__init__=lambda self: None), r"Mine\(rng\) raised TypeError.*a bandit is"),
        (variant(sample=lambda self, arm: 0), r"sample\(0, rng\) raised TypeError.*a bandit is"),
        (variant(sample=lambda *_: math.nan), "one finite number, not nan"),
        (variant(sample=lambda *_: None), "one finite number, not None"),
        (variant(sample=lambda *_: "1"), "one finite number, not '1'"),
        (variant(sample=lambda *_: np.ones(2)), "one finite number, not array"),
        (variant(sample=lambda *_: np.random.default_rng().random()), "did not repeat itself"),
        (with_means(lambda rng: [0, math.nan]), "arm 1 has nan"),
        (with_means(lambda rng: []), "one mean for each arm"),
        (with_means(lambda rng: np.eye(2)), "one mean for each arm"),
        (with_means(lambda rng: ["1", "2"]), "means must be numbers"),
        ({"name": Pair, "efect": 1}, "unexpected keyword argument 'efect'"),
        ({"effect": 1}, "needs a name"),
        (Pair(None), "expected a class"),
        ("no_such_module:Pair", "cannot import"),
    ],
)
def test_a_faulty_class_is_refused_at_once(bandit, cause):
    with pytest.raises(ValueError, match=cause):
        bmt_gym.Scenario(bandit=bandit, **TERMS)


@pytest.mark.parametrize(
    ("change", "cause"), [({"n_arms": 5}, "drew 2 means"), ({"effects": 3}, "class decides it")]
)
def test_the_class_decides_the_arms(change, cause):
    with pytest.raises(ValueError, match=cause):
        load_scenario(Pair, **TERMS, **change)


class Ragged(Shifting):
    def __init__(self, rng):
        self.effects = np.zeros(rng.integers(2, 9))


class Tires(Counter):
    def sample(self, arm, rng):
        return {0: 0.0}[int(super().sample(arm, rng)) % 1000 // 20]


def test_faults_that_come_later_name_the_class_and_end_the_episode():
    with pytest.raises(ValueError, match="same in every instance"):
        compare(Ragged, "uniform", **TERMS)
    with pytest.raises(ValueError, match=r"Tires.sample.*KeyError: 1, at .*own_bandit") as caught:
        compare(Tires, "uniform", **TERMS)
    assert isinstance(caught.value.__cause__, KeyError)
    env = gym.make(ENV, scenario=Tires, **TERMS)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="KeyError"):
        list(map(env.step, [0] * 20))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    assert env.step(0)[4]["sample"] == 0


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, None),
        ({"bandit.noise": 1.5}, "need a sigma of about 1."),
        ({"bandit.bias": 0.5}, "its mean is given as"),
        ({"bandit.effect": 0.1}, "here they start at 0.1"),
        ({"assumptions.bounds": (-2, 9)}, "and bounds is"),
        ({"contamination.rate": 0.2}, "and epsilon is 0.1"),
    ],
)
def test_cautions_say_what_samples_show(changes, said):
    cautions = compare(Pair, "uniform", trials=1, **TERMS, **changes).cautions
    others = [caution for caution in cautions if "Pair was checked on only 8,000" not in caution]
    assert len(others) == len(cautions) - 1
    assert [said in caution for caution in others] == [True] * bool(said)


class Lingering(Pair):
    noise_now = 0.0

    def sample(self, arm, rng):
        self.noise_now = 0.8 * self.noise_now + 0.3 * rng.normal()
        return self.means[arm] + self.noise_now


def test_noise_that_lingers_is_noticed():
    assert (
        "depend on the one before" in compare(Lingering, "uniform", trials=1, **TERMS).cautions[0]
    )


@pytest.mark.parametrize(("check", "calls"), [(True, 100 + 16 + 8000), (False, 100)])
def test_results_never_call_the_bandit_and_its_check_can_be_switched_off(check, calls, tmp_path):
    made, sampled = [], []

    class Costly(Pair):
        def __init__(self, rng):
            super().__init__(rng)
            made.append(self)

        def sample(self, arm, rng):
            sampled.append(arm)
            return super().sample(arm, rng)

    result = compare(Costly, "uniform", trials=1, check_bandit=check, **TERMS | {"budget": 100})
    before = len(made)
    assert len(sampled) == calls
    assert ("not checked" in repr(result)) == ("not checked" in result._repr_html_()) != check
    result.save(tmp_path)
    assert (len(made), len(sampled)) == (before, calls)


def test_a_study_notices_an_edit_to_a_file_that_any_option_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "reading.py").write_text(MODULE.replace("found=1", "table, found=1"))
    study = STUDY.replace("my_bandit", "reading").replace("200,", '200, bandit.table = "a.csv",')
    (tmp_path / "study.toml").write_text(study)
    (tmp_path / "a.csv").write_text("1")
    run_study("study.toml", "out", workers=1)
    (tmp_path / "a.csv").write_text("2")
    with pytest.raises(ValueError, match="table: sha256: it has been edited"):
        run_study("study.toml", "out", workers=1)


MODULE = """
class Mine:
    def __init__(self, rng, found=1):
        self.means = [3.0] * found + [0.0] * 3

    def sample(self, arm, rng):
        return rng.normal(self.means[arm])
"""
STUDY = """
methods = ["uniform"]
trials = 12
[[scenarios]]
base = "my_bandit:Mine"
set = { budget = 200, assumptions = { threshold = 0, sigma = 1, epsilon = 0.05 } }
sweep = { bandit.found = [1, 2] }
"""


def test_a_study_sweeps_options_and_notices_an_edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_bandit.py").write_text(MODULE)
    (tmp_path / "study.toml").write_text(STUDY)
    trials = run_study("study.toml", "out", workers=1).trials
    assert list(trials["non_nulls"]) == [1] * 12 + [2] * 12
    (tmp_path / "my_bandit.py").write_text(MODULE.replace("3.0", "2.0"))
    script = "import bmt_gym; bmt_gym.run_study('study.toml', 'out')"
    rerun = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True)
    assert "bandit: name: sha256" in rerun.stderr


def test_other_scenarios_are_stored_without_the_field():
    assert "bandit" not in load_scenario("paper").model_dump()


def test_the_command_line_takes_a_file_or_the_class(tmp_path):
    file = tmp_path / "pair.toml"
    assumptions = "assumptions = { threshold = 0, sigma = 1, epsilon = 0.05 }"
    file.write_text(f'bandit = "{__name__}:Pair"\nbudget = 1\n{assumptions}')
    promises = ["--threshold", "0", "--sigma", "1", "--epsilon", "0.05"]
    common = ["--budget", "200", "--method", "uniform", "--trials", "5", "--json"]
    for source in ([str(file)], [f"{__name__}:Pair", *promises]):
        for effect, tpr in ((3, 1), (0.01, 0)):
            arguments = ["compare", *source, *common, "--set", f"bandit.effect={effect}"]
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert json.loads(result.stdout)[0]["tpr"] == tpr


class Listed:
    """Three effects, listed before 97 nulls or after them."""

    def __init__(self, rng, first=True):
        self.means = np.array([3.0] * 3 + [0.0] * 97)[:: 1 if first else -1]

    def sample(self, arm, rng):
        return self.means[arm] + rng.normal()


class Labelled(Listed):
    def groups(self):
        return np.arange(100) // 4

    def features(self):
        return self.means


class Lowest:
    """Pulls the arm with the lowest group number, or with the highest feature."""

    def __init__(self, by):
        self.by = by

    def reset(self, view, rng):
        self.arm = view.groups.argmin() if self.by == "group" else view.features.argmax()

    def choose(self, view):
        return self.arm


def test_the_order_of_the_means_favours_no_policy():
    first, last = (
        compare(Listed, ["halving", "e-process"], trials=200, **TERMS | {"budget": 80} | order)
        for order in ({"bandit.first": True}, {"bandit.first": False})
    )
    assert list(first.summary["tpr"]) == pytest.approx(list(last.summary["tpr"]), abs=0.1)
    assert set(first.rejections.query("truth")["arm"]) == {0, 1, 2}
    assert set(last.rejections.query("truth")["arm"]) == {97, 98, 99}
    pulls = compare(Listed, "uniform", trials=20, **TERMS).replay("uniform", trial=13)
    assert set(pulls.groupby("arm")["value"].mean().nlargest(3).index) == {0, 1, 2}


def test_features_follow_their_arms_and_group_numbers_tell_nothing():
    methods = [bmt_gym.Method(policy=Lowest(by), label=by) for by in ("feature", "group")]
    by_feature, by_group = compare(Labelled, methods, trials=100, **TERMS).summaries
    assert by_feature.tpr == pytest.approx(1 / 3)
    assert by_group.tpr < 0.05


def test_a_rule_sees_the_arms_in_the_users_order():
    first_three = bmt_gym.Method(policy="uniform", rule=lambda log_e, fdr: np.arange(100) < 3)
    (summary,) = compare(Listed, first_three, trials=10, **TERMS).summaries
    assert (summary.tpr, summary.fdr) == (1, 0)


def test_attacks_and_costs_go_by_the_users_numbers():
    def hide_arm_0(history):
        assert list(np.flatnonzero(history.non_null)) == [0, 1, 2]
        return -9 if history.arm == 0 else history.clean

    attack = {"rate": 0.45, "attack": hide_arm_0}
    found = compare(Listed, "adaptive", trials=20, contamination=attack, **TERMS).rejections
    assert (found["arm"] == 0).sum() < (found["arm"] == 1).sum() / 2
    found = compare(Listed, "adaptive", trials=20, costs=[200] + [1] * 99, **TERMS).rejections
    assert set(found.query("truth")["arm"]) == {1, 2}


def test_a_class_and_an_attack_that_are_objects_can_be_trained_on_but_not_resumed(tmp_path):
    attack = {"rate": 0.1, "attack": lambda history: -9}
    settings = Training(scenarios=[load_scenario(Listed, contamination=attack, **TERMS)])
    settings = settings.replace(rounds=1, trials=4, envs=8, evaluations=1)
    train(settings, tmp_path).weights.unlink()
    with pytest.raises(ValueError, match="given as objects"):
        train(settings, tmp_path)
