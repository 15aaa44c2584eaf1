import pytest

from bmt_gym import Scenario, compare, load_scenario

ASSUMPTIONS = {"threshold": 0.3, "epsilon": 0, "bounds": (0, 1)}
SHAPES = [
    ("arm,y\n" + "good,1\n" * 3 + "good,0\n" + "edge,1\n" * 3 + "edge,0\n" * 7, {"value": "y"}),
    ("arm,y,n\ngood,1,3\nedge,0,7\ngood,0,1\nedge,1,3\n", {"value": "y", "count": "n"}),
    ("arm,s,n\ngood,3,4\nedge,3,10\n", {"successes": "s", "trials": "n"}),
]


def replay(tmp_path, text, columns, **fields):
    (tmp_path / "t.csv").write_text(text)
    source = {"file": tmp_path / "t.csv", **columns}
    return Scenario(replay=source, assumptions=ASSUMPTIONS, budget=4000, **fields)


def test_replays_of_one_table_are_equal(tmp_path):
    one, same, other = (replay(tmp_path, *SHAPES[shape]) for shape in (0, 0, 1))
    assert one == same != other
    assert hash(one.replay) == hash(same.replay)


@pytest.mark.parametrize(("text", "columns"), SHAPES)
def test_each_shape_resamples_the_same_truth(tmp_path, text, columns):
    result = compare(replay(tmp_path, text, columns), "uniform", trials=40)
    assert (result.trials["non_nulls"] == 1).all()
    found = result.rejections[result.rejections["truth"]]
    assert set(found["name"]) == {"good"}
    assert set(found["arm"]) == {0, 1}, "the arms are shuffled"
    history = result.replay("uniform", 0)
    edge = history[history["arm"] != found["arm"].iloc[0]]
    assert edge["value"].mean() == pytest.approx(0.3, abs=0.03)


def test_a_replay_can_be_contaminated(tmp_path):
    scenario = replay(tmp_path, *SHAPES[2], contamination={"rate": 0.2, "outliers": 0.25})
    values = compare(scenario, "uniform", trials=1).replay("uniform", 0)["value"]
    assert (values == 0.25).mean() == pytest.approx(0.2, abs=0.03)


def test_a_scenario_file_finds_its_table_beside_it(tmp_path):
    (tmp_path / "t.csv").write_text(SHAPES[0][0])
    (tmp_path / "s.toml").write_text(
        'budget = 9\nreplay = {file = "t.csv", value = "y"}\n'
        "assumptions = {threshold = 0.3, epsilon = 0, sigma = 1}"
    )
    assert load_scenario(tmp_path / "s.toml", budget=5).n_arms == 2


@pytest.mark.parametrize(
    ("text", "columns", "fields", "cause"),
    [
        ("arm,y\na,1\n", {"value": "z"}, {}, "column 'z'"),
        ("arm,y\na,1\nb,\n", {"value": "y"}, {}, "'b' has no measurements"),
        ("arm,y\na,inf\n", {"value": "y"}, {}, "infinite"),
        ("arm,y\na,lost\n", {"value": "y"}, {}, "not a number"),
        ("arm,y\na,1\n", {"value": "y"}, {"effects": 2}, "effects cannot be set"),
        ("arm,y\na,1\n", {"value": "y"}, {"n_arms": 2}, "has 1 arms"),
    ],
)
def test_bad_tables_are_named(tmp_path, text, columns, fields, cause):
    with pytest.raises(ValueError, match=cause):
        replay(tmp_path, text, columns, **fields)


def test_the_caption_contest(real_data):
    source = {"arm": "caption", "successes": "positive", "trials": "votes"}
    scenario = Scenario(
        replay={"file": real_data / "captions-540.csv", **source},
        assumptions=ASSUMPTIONS,
        budget=450_000,
    )
    trials = compare(scenario, ["uniform", "adaptive"], trials=3).trials
    assert (trials["non_nulls"] == 240).all()
    found = trials.groupby("method")["true_discoveries"].mean()
    assert found["uniform"] < 3
    assert found["adaptive"] > 85
