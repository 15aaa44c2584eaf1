import pytest

from bmt_gym import compare

PLATE = {
    "n_arms": 384,
    "non_nulls": 10,
    "effects": 2,
    "contamination": {"rate": 0.05, "outliers": 1000},
    "assumptions": {"epsilon": 0.05},
    "batch_size": 96,
}


@pytest.mark.parametrize(
    ("preset", "target"),
    [
        ("paper", 457),
        ("paper-200", 1900),
        ("graded", 690),
        ("quiet", 450),
        ("suppress", 700),
        ("heavy", 260),
        ("clean", 360),
        ("clean-weak", 2800),
    ],
)
def test_the_panel(preset, target):
    """Each target is within 4% of the figure in docs/benchmarks.md."""
    (summary,) = compare(preset, "adaptive", trials=2000).summaries
    assert summary.pulls_to_target_low <= target, "it is significantly slower than its target"


@pytest.mark.parametrize("attack", ["inflate", "suppress", "both", "mimic", "peeking"])
def test_no_attack_stops_it(attack):
    changes = {"effects": 1.3, "contamination": {"attack": attack}}
    ours, uniform = compare("paper", ["adaptive", "uniform"], trials=300, **changes).summaries
    assert ours.pulls_to_target < 0.3 * uniform.pulls_to_target


@pytest.mark.parametrize(
    "changes",
    [
        {"effects": 30, "null_effects": -30},
        {
            "effects": 0.1,
            "assumptions": {"epsilon": 0},
            "noise": {"name": "lognorm", "s": 1},
            "scales": 0.46,
        },
        {"effects": [0.2, 0.2, 0.2, 0.2] + [1] * 6, "non_nulls": 10, "budget": 3000},
        {"non_nulls": 9},
    ],
    ids=["huge", "tiny and skewed", "beside undetectable effects", "dense"],
)
def test_unusual_effects_are_found(changes):
    fields = {"n_arms": 10, "budget": 100_000, **changes}
    found = compare("quiet", "adaptive", trials=20, **fields).trials
    assert found["true_discoveries"].mean() >= 0.95 * min(found["non_nulls"].mean(), 6)


def test_bad_luck_buries_no_effect_on_a_tight_budget():
    changes = {"n_arms": 200, "non_nulls": 4, "trials": 1000}
    tight, ample = (compare("paper", "adaptive", budget=n, **changes).trials for n in (8000, 10**5))
    assert tight["pulls"].mean() < 1.1 * ample["pulls"].mean()


def test_a_tight_budget_does_not_pile_a_batch_onto_one_arm():
    ours, greedy = compare(
        "paper", ["adaptive", "e-process"], trials=50, budget=960, **PLATE
    ).summaries
    assert ours.tpr > max(greedy.tpr, 0.8)
