import numpy as np
import pandas as pd
import pytest

from bmt_gym import analyze, ebh
from bmt_gym.cli.analysis_text import document, report
from tests.analysis.coverage import ASSUMED, as_table

BOTH = {"value": "value", "direction": "both", "epsilon": 0}


@pytest.mark.parametrize("promise", [*ASSUMED.values(), {"quantile": 0.3}], ids=str)
def test_it_is_e_bh_on_the_2k_one_sided_e_values(rng, promise):
    values = rng.beta(*rng.uniform(0.1, 1, (2, 60, 1)), (60, 300)).astype(object)
    values[::2, :3], values[::3, 3:6] = ">0.2", "<0.9"
    table, options = as_table(values), BOTH | {"threshold": 0.4, "rule": "e-bh", **promise}
    sides = np.array(
        [analyze(table, **options | {"direction": d}).log_e_values for d in ("above", "below")]
    )
    above, below = ebh(sides.ravel(), log=True).reshape(2, -1)
    result = analyze(table, **options)
    assert min(above.sum(), below.sum()) > 0
    assert result.directions.tolist() == np.select([above, below], ["above", "below"], "").tolist()
    assert result.log_e_values == pytest.approx(sides.max(axis=0) - np.log(2))
    assert np.all(result.lower[above] >= 0.4)
    assert np.all(result.upper[below] <= 0.4)


def paired(rng, means, n_pairs):
    runs = rng.normal(0, 50, n_pairs) + rng.normal(np.c_[means], 1, (len(means), n_pairs))
    return as_table(runs, run=np.tile(np.arange(n_pairs), len(means)))


@pytest.mark.parametrize("promise", [{"sigma": 1}, {"quantile": 0.5}])
def test_against_a_control_the_threshold_is_a_distance(rng, promise, tmp_path):
    table = paired(rng, [0, 3, 0.9, -0.9, -3], 100)
    options = BOTH | {"control": 0, "pair": "run", **promise}
    result = analyze(table, threshold=1, **options)
    assert [arm["direction"] for arm in document(result)["arms"]].count(None) == 2
    assert result.directions.tolist() == ["above", "", "", "below"]
    assert result.estimates == pytest.approx([3, 0.9, -0.9, -3], abs=0.5)
    assert "above 1 or below −1" in result.headline
    assert sum(line.endswith("discovery, below") for line in report(result)) == 1
    saved = pd.read_csv(result.save(tmp_path)[0]).set_index("arm")
    assert saved["direction"].dropna().to_dict() == {1: "above", 4: "below"}
    with pytest.raises(ValueError, match="distance"):
        analyze(table, threshold=-1, **options)


def test_the_plan_follows_up_promising_arms_on_either_side(rng):
    means = np.append([1, 1, -1, -1], np.zeros(36))
    noise = rng.normal(size=(40, 8))
    table = as_table(means[:, None] + noise - noise.mean(axis=1, keepdims=True))
    result = analyze(table, **BOTH, threshold=0, sigma=1, next=4)
    assert sorted(result.next) == ["0", "1", "2", "3"]
    table.loc[table["arm"] == 2, "value"] -= 3
    result = analyze(table, **BOTH, threshold=0, sigma=1, next=78, repeats=2)
    assert result.discoveries == ["2"]
    assert sorted(map(int, result.next)) == sorted(2 * [*{*range(40)} - {2}])


def test_the_plan_passes_over_arms_within_the_distance(rng):
    table = paired(rng, [0, 6, -6, 3, -3, 0, 4, -4], 8)
    result = analyze(table, **BOTH, threshold=5, sigma=1, control=0, pair="run", next=3)
    assert sorted(result.next) == ["0", "1", "2"]
