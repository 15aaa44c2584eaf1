import json
import pickle
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from bmt_gym import Policy, StreamMethod, StreamScenario, compare, load_scenario, load_stream
from bmt_gym.cli import app
from bmt_gym.simulate.outcome import Outcome
from bmt_gym.simulate.problem import Chunk, problem_of, run_chunk

UNIT = {"bounds": (0, 1), "epsilon": 0}


def invoke(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).stdout


def test_the_papers_gaussian_result():
    lucb, uniform = compare(
        "stream-gaussian", ["lucb/lil/lord-3", "uniform/lil/lord-3"], trials=5
    ).summaries
    assert lucb.pulls == pytest.approx(72_000, rel=0.03)
    assert lucb.bdr >= 0.99
    assert uniform.pulls == pytest.approx(150_000, rel=0.001)
    assert uniform.bdr < 0.02


@pytest.mark.parametrize("evidence", ["auto", "lil", "bounded", "robust"])
@pytest.mark.parametrize("margin", [0.0, 0.05])
def test_without_truncation_the_bdr_meets_its_bound(evidence, margin):
    changes = {"n_arms": 5, "budget": 10**12, "margin": margin, "fdr": 0.3}
    result = compare("stream-bernoulli", f"lucb/{evidence}/uncorrected", trials=4, **changes)
    non_nulls = result.experiments.query("truth")
    assert len(non_nulls) == 80
    assert result.summaries[0].bdr >= (1 - non_nulls["level"]).mean()
    assert result.summaries[0].fdr <= 0.3


def test_outliers_defeat_the_papers_method_and_not_the_robust_one():
    result = compare("stream-outliers", ["lucb/lil", "lucb"], trials=2, n_experiments=100)
    paper, robust = result.summaries
    assert paper.fdr > 0.3
    assert robust.fdr <= 0.1
    assert robust.bdr >= 0.9
    assert [note.split()[0] for note in result.cautions] == ["lucb/lil"]


def test_rare_clicks_need_a_fifth_of_the_pulls():
    changes = {"n_experiments": 10, "budget": 10**8}
    lil, auto = compare("stream-clicks", ["lucb/lil", "lucb"], trials=1, **changes).summaries
    assert auto.bdr == lil.bdr == 1
    assert auto.pulls <= lil.pulls / 5


def test_a_plain_python_policy_and_a_custom_attack():
    class Fewest(Policy):
        def choose(self, view):
            return int(view.counts.argmin())

    corruption = {"rate": 0.1, "attack": lambda history: history.clean - 0.1}
    changes = {"n_experiments": 5, "n_arms": 4, "contamination": corruption}
    mine, uniform = compare("stream-gaussian", [Fewest, "uniform"], trials=2, **changes).summaries
    assert mine[1:-1] == uniform[1:-1]


def test_chunks_pickle_and_join_into_the_comparison():
    scenario, method = load_stream("stream-gaussian"), StreamMethod(policy="lucb", rule="lord++")
    assert StreamScenario(**json.loads(scenario.model_dump_json())) == scenario
    assert method.model_dump(mode="json")["label"] == "lucb/auto/lord++"
    chunks = [Chunk(scenario, method, 3, span) for span in problem_of(scenario).split(12)]
    joined = Outcome.join([run_chunk(pickle.loads(pickle.dumps(chunk))) for chunk in chunks])
    result = compare(scenario, method, trials=11, seed=3)
    assert len(chunks) == 2
    assert result.trials["pulls"].tolist() == joined.trials["pulls"][:11].tolist()
    assert result.rejections.groupby("trial").size().tolist() == [200] * 11
    assert result.curves["pulls"].iloc[-1] == result.summaries[0].pulls


def test_a_table_from_the_command_line(tmp_path):
    (tmp_path / "t.csv").write_text(
        "test,arm,clicks,views\n=x,old,100,1000\ny,old,500,1000\n=x,new,500,1000\n"
        "y,new,100,1000\ny,newer,200,1000\n"
    )
    command = (
        f"compare {tmp_path}/t.csv --experiment test --control old --successes clicks "
        "--out-of views --epsilon 0 --method lucb --trials 2"
    )
    (summary,) = json.loads(invoke(f"{command} --json --out {tmp_path}"))
    assert (summary["bdr"], summary["fdr"], summary["mfdr"]) == (1, 0, 0)
    assert not summary.keys() & {"tpr", "pulls_to_target"}
    rows = (tmp_path / "rejections.csv").read_text().splitlines()[1:]
    assert [row.split(",")[-2:] for row in rows] == [["'=x", "new"]] * 2
    assert "ran out of budget in 100%" in invoke(f"{command} --budget 5")
    with pytest.raises(ValueError, match="experiment '=x' has no arm named 'newer'"):
        invoke(command.replace("--control old", "--control newer"))
    assert "lord++" in invoke("list")


def test_the_caption_contests(real_data):
    columns = {
        "experiment": "contest",
        "arm": "caption",
        "successes": "positive",
        "trials": "votes",
    }
    stream = StreamScenario(
        replay={"file": real_data / "captions-520-551-top100.csv", **columns},
        assumptions=UNIT,
        n_arms=10,
        non_null_share=0.4,
        worst_control_rank=6,
        budget=130_000,
    )
    lil, auto = compare(stream, ["lucb/lil", "lucb"], trials=2).summaries
    assert stream.n_experiments == 30
    assert auto.fdr <= 0.1
    assert auto.pulls <= 1.1 * lil.pulls
    assert auto.bdr >= 0.9 * lil.bdr > 0


def test_the_upworthy_tests(real_data):
    columns = {"experiment": "test_id", "successes": "clicks", "trials": "impressions"}
    replay = {"file": real_data / "upworthy.csv", **columns}
    stream = StreamScenario(replay=replay, assumptions=UNIT, budget=200_000)
    assert (stream.n_experiments, stream.n_arms) == (3824, 14)
    (summary,) = compare(stream, "lucb", trials=1, n_experiments=100).summaries
    assert summary.fdr <= 0.1 < summary.bdr


def test_the_stated_share_is_non_null_in_a_new_order_each_trial():
    experiments = compare("stream-gaussian", "lucb", trials=2, budget=1).experiments
    assert experiments.groupby("trial")["truth"].sum().tolist() == [200, 200]
    assert not np.array_equal(*experiments["truth"].to_numpy().reshape(2, -1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_arms": 1}, "n_arms"),
        ({"margin": -1}, "margin"),
        ({"n_experiment": 3}, "did you mean 'n_experiments'"),
        ({"noise": "bernoulli"}, "best must lie from 0 to 1"),
        ({"assumptions.threshold": 0}, "no threshold"),
        ({"methods": "adaptive"}, "unknown policy"),
        ({"methods": "lucb/catoni"}, "unknown confidence sequence"),
        ({"methods": "lucb/auto/e-bh"}, "unknown online rule"),
        ({"methods": "lucb/bounded"}, "needs bounds"),
        ({"n_arms": 10**6, "n_experiments": 10**6, "trials": 1}, "GB"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare("stream-gaussian", **arguments)


def test_each_loader_refuses_the_other_kind():
    with pytest.raises(ValueError, match="load_stream"):
        load_scenario("stream-gaussian")
    with pytest.raises(ValueError, match="not a stream"):
        load_stream("paper")
