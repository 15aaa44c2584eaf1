import math
import pickle

import pytest
from scipy import stats

from bmt_gym import Assumptions, Scenario, compare, load_scenario
from bmt_gym.scenarios import PRESETS, load_any
from bmt_gym.scenarios.loading import kinds

TOML = """
n_arms = 50
non_nulls = 2
effects = 1
budget = 20_000
stop = "all-found"
contamination = { rate = 0.1 }

[assumptions]
threshold = 0
sigma = 1
epsilon = 0.1
"""


@pytest.mark.parametrize("text", [TOML, "\ufeff" + TOML.replace("\n", "\r\n"), 'base = "paper"'])
def test_a_file_gives_the_same_scenario_as_the_preset(tmp_path, text):
    (tmp_path / "s.toml").write_bytes(text.encode())
    assert load_scenario(tmp_path / "s.toml") == load_scenario("paper")


@pytest.mark.parametrize("name", ["paper", "graded", "heavy", "suppress", "clean"])
def test_presets_survive_dumping_and_pickling(name):
    scenario = load_scenario(name)
    assert name in PRESETS
    assert Scenario(**scenario.model_dump(mode="json")) == scenario
    assert pickle.loads(pickle.dumps(scenario)) == scenario


@pytest.mark.parametrize("kind", kinds())
def test_each_preset_is_of_its_kind_and_opens_with_a_summary(kind):
    assert kind.presets
    for name, file in kind.presets.items():
        assert type(load_any(name)) is kind.model
        assert file.read_text(encoding="utf-8").startswith("# ")


@pytest.mark.parametrize("name", ["quiet", "clean"])
def test_an_attack_on_a_clean_preset_needs_a_rate(name):
    with pytest.raises(ValueError, match="give the rate"):
        load_scenario(name, contamination={"attack": "both"})


def test_scenarios_are_frozen_and_changes_are_partial():
    paper = load_scenario("paper")
    with pytest.raises(ValueError, match="frozen"):
        paper.n_arms = 3
    changed = paper.replace(**{"assumptions.epsilon": 0.2, "contamination.outliers": 5})
    assert changed.assumptions == Assumptions(threshold=0, sigma=1, epsilon=0.2)
    assert changed.contamination.rate == paper.contamination.rate


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"n_arm": 5}, "did you mean 'n_arms'"),
        ({"assumptions": {"epsilon": 0.5}}, "epsilon.*less than 0.5"),
        ({"assumptions": {"epsilon": -0.1}}, "epsilon"),
        ({"assumptions": {"threshold": math.nan}}, "threshold.*finite"),
        ({"assumptions": {"sigmaa": 1}}, "did you mean 'sigma'"),
        ({"assumptions": {"sigma": None}}, "sigma or bounds"),
        ({"assumptions": {"bounds": (1, 2)}}, "threshold"),
        ({"n_arms": 10**12}, "n_arms"),
        ({"non_nulls": 51}, "non_nulls"),
        ({"non_nulls": 1.5}, "non_nulls"),
        ({"effects": math.nan}, "NaN"),
        ({"effects": -1}, "effects"),
        ({"effects": [1, 2, 3]}, "3 effects"),
        ({"null_effects": 0.1}, "null_effects"),
        ({"scales": [1, 2]}, "2 scales"),
        ({"noise": "cauchy"}, "no mean"),
        ({"noise": stats.t(1)}, "no mean"),
        ({"noise": "laplas"}, "did you mean 'laplace'"),
        ({"noise": "t"}, "takes df"),
        ({"noise": {"name": "gamma", "a": -1}}, "invalid parameters"),
        ({"noise": "bernoulli", "effects": 2}, "from 0 to 1"),
        ({"contamination": {"rate": 2}}, "from 0 to 1"),
        ({"contamination": {"attack": "mimik"}}, "did you mean 'mimic'"),
        ({"contamination": {"attack": "no.such:thing"}}, "cannot import"),
        ({"stop": "never"}, "stop"),
    ],
)
def test_bad_fields_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        load_scenario("paper", **changes)


def test_bad_sources_are_named(tmp_path):
    (tmp_path / "bad.toml").write_text("n_arms = ")
    for source, cause in [
        ("papre", "did you mean 'paper'"),
        (tmp_path / "absent.toml", "no file"),
        (tmp_path / "bad.toml", "not valid"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load_scenario(source)


def test_what_cannot_fit_in_memory_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        compare("paper", "uniform", n_arms=10**6, non_nulls=10**4, trials=10**8)
    with pytest.raises(ValueError, match="GB of memory"):
        compare("paper", "mean-based", budget=10**13, trials=1)
