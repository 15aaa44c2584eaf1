import numpy as np
import pytest
from scipy import stats

from bmt_agents import Adaptive, EBHAgent
from bmt_gym import Assumptions, compare

PLATE = {
    "n_arms": 384,
    "non_nulls": 10,
    "effects": 2,
    "contamination": {"rate": 0.05, "outliers": 1000},
    "assumptions": {"epsilon": 0.05},
    "batch_size": 96,
}


@pytest.mark.parametrize(
    ("preset", "target", "trials"),
    [
        ("paper", 438, 10_000),
        ("paper-200", 1840, 2000),
        ("graded", 690, 4000),
        ("quiet", 426, 10_000),
        ("suppress", 667, 6000),
        ("heavy", 260, 10_000),
        ("clean", 360, 10_000),
        ("clean-weak", 2800, 2000),
    ],
)
def test_the_panel(preset, target, trials):
    """Each target is within 2% of a long run's figure, so a loss of about 5% fails."""
    (summary,) = compare(preset, "adaptive", trials=trials).summaries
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


def test_small_effects_stand_out_from_deep_nulls():
    """An index that takes every null to lie on the threshold finds 0.36 of them."""
    nulls = {"name": "triang", "c": 0.5, "loc": -1, "scale": 1}
    changes = {"n_arms": 150, "effects": 0.1, "null_effects": nulls, "budget": 5500}
    assert compare("clean", "adaptive", trials=2000, **changes).summaries[0].tpr > 0.44


@pytest.mark.parametrize(("task", "least"), [("inflated-nulls", 0.71), ("peeked", 0.72)])
def test_outliers_tell_against_an_arm_if_only_nulls_have_them(task, least):
    """An index that only sets them aside finds 0.68 and 0.69 of the effects."""
    assert compare(task, "adaptive", trials=2000).summaries[0].tpr > least


@pytest.mark.parametrize("policy", ["adaptive", "learned"])
@pytest.mark.parametrize(("n_arms", "small"), [(50, 0.5), (50, 0.6), (50, 0.7), (15, 0.6)])
def test_an_effect_too_small_to_prove_does_not_take_the_budget(policy, n_arms, small):
    """An index that stays with its likeliest arm misses up to a quarter of the large effects."""
    changes = {"non_nulls": 6, "effects": [small] * 3 + [1.5] * 3, "scales": 0.8, "budget": 700}
    changes["n_arms"] = n_arms
    assert compare("suppress", policy, trials=300, **changes).summaries[0].tpr > 0.97 / 2


def largest_effect(total, count):
    return (total + np.sqrt(total**2 + 5.2 * count)) / count


class PlainIndex:
    """The seven steps of docs/policies.md, for ε = 0.05 and σ = 1."""

    def __init__(self, view):
        self.view, self.w, self.due, self.scatter, self.nulls = view, 1.0, 0, [], []
        self.n, self.raw, self.total, self.squares, self.excess = np.zeros((5, view.n_arms))
        self.kinds, self.tally = np.zeros((view.n_arms, 3)), np.zeros((2, 3))
        self.refresh(view.rejected)

    def add(self, arm, z):
        n, w = self.n[arm], self.w
        looks_null, kind = self.total[arm] <= 2 * w * n**0.5, int(np.sign(z)) * (abs(z) > 6)
        self.kinds[arm, int(kind)] += 1
        self.tally[int(not looks_null), int(kind)] += 1
        if kind:
            self.excess[arm] += np.sign(z)
            return
        if n:
            self.scatter.append(min((z - self.raw[arm] / n) ** 2 * n / (n + 1), (4 * w) ** 2))
        if looks_null:
            self.nulls.append(np.clip(z, -4 * w, 4 * w))
        v = (0.5 + np.square(self.nulls).sum()) / (0.5 + len(self.nulls))
        self.w = w = min(1, (9 * v + sum(self.scatter)) / (9 + len(self.scatter))) ** 0.5
        top = max(self.total[arm] / max(n, 1), self.theta * self.width)
        clipped = np.clip(z, -2 * w, top + 2 * w)
        self.n[arm], self.raw[arm] = n + 1, self.raw[arm] + z
        self.total[arm] += clipped
        self.squares[arm] += clipped**2

    def refresh(self, found):
        t, budget, arms, size = self.view.pulls, self.view.budget, self.n.size, len(self.nulls)
        self.due = t + int(max(min(t / 2, budget / 16), arms / 8, 8))
        self.width, self.weight = self.w, 0.259 + 0.661 * (t / budget) ** 3
        mean, skew, kurtosis = 0, 0, 3
        if size:
            mean, skew = np.mean(self.nulls), stats.skew(self.nulls)
            kurtosis = stats.kurtosis(self.nulls, fisher=False)
        self.c = np.clip(mean / self.w - 0.5 / (size + 1) ** 0.5, 0, 0.2)
        self.depth = (np.pi / 2) ** 0.5 * max(-mean / self.w - 4 / (size + 1e-9) ** 0.5, 0)
        shrunk = skew * size / (size + 50)
        self.b = shrunk / max(kurtosis - 1, skew**2 + 1)
        self.g = 1 / max(1 - self.b * shrunk, 0.2)
        pooled = (self.tally.sum(axis=0) + 1e-12) / (t + 3e-12)
        shares = (self.tally + 30 * pooled) / (self.tally.sum(axis=1, keepdims=True) + 30)
        gain = (self.tally * np.log(shares / pooled)).sum()
        self.log_ratios = np.log(shares[1] / shares[0]) / (1 + np.exp(2 - gain))
        self.most = 0.08 * min(budget, t + 20 * arms)
        guess = (4.97 * arms / min(budget, (t + arms) * (1 + 20 * arms / budget))) ** 0.5
        n = self.n + 1e-9
        effects = (self.total / n / self.w)[found & (self.total > 0)]
        mean_log = (2.71 * np.log(guess) + np.log(effects).sum()) / (2.71 + effects.size)
        largest = largest_effect(self.total / self.w - n * self.c, n)[~found].max()
        self.theta = min(np.exp(mean_log), 0.33 ** (t / budget) * largest)

    def scores(self):
        n, w, theta, a = self.n, self.width, self.theta, self.c + self.theta / 2
        spread = self.squares / w**2 - 2 * a * self.total / w + n * a**2
        expected = 0.05 * (n + np.abs(self.excess))
        real = (np.abs(self.excess) - 1 - expected - 2 * expected**0.5).clip(0)
        total = self.g * (self.total / w - n * self.c - self.b * (spread - n))
        total, count = total + 2 * real * np.sign(self.excess), self.g * n + real + 1e-9
        beta = (self.kinds @ self.log_ratios).clip(-2.6, 2.6)
        odds = theta * total - count * theta**2 / 2 + beta
        made_up = total + beta.clip(0) / theta, count - 2 * beta.clip(max=0) / theta**2
        queued = 4.75 * np.log(largest_effect(*made_up) / theta) - 2.6
        log_e, estimates = self.view.log_e_values, self.view.estimates
        scores = np.where(odds >= -2.6, odds, queued) + self.weight * log_e
        r = (1 + count * self.depth**2) ** 0.5
        y = total * self.depth / r
        scores -= y**2 / 2 + np.log(2 * stats.norm.cdf(-y) / r)
        allowed = min(16 / min(theta * w, 1) ** 2, self.most) * (log_e.clip(0) + 2.6)
        excess = self.view.counts.clip(1) / allowed
        scores = np.where(excess > 1, np.minimum(scores, -np.log(excess)), scores)
        signs = np.sum([estimates > 4, log_e > 0, self.view.counts < 16], axis=0)
        scores[(estimates > 4 * w) & (signs >= 2)] = 1e4
        return np.where(self.view.rejected, -np.inf, scores)


@pytest.mark.parametrize("nulls", [0, -0.8])
@pytest.mark.parametrize(
    ("budget", "outliers"), [(500, (30, 30)), (100_000, (30, 30)), (500, (30, -30))]
)
def test_the_index_is_the_one_in_the_manual(budget, nulls, outliers):
    rng, means = np.random.default_rng(0), np.repeat([nulls, 0.5, 1.2], [24, 3, 3])
    agent = EBHAgent(Adaptive(), 30, Assumptions(threshold=0, sigma=1, epsilon=0.05), budget=budget)
    plain = PlainIndex(agent.view)
    for _ in range(499):
        scores, arm, found = plain.scores(), agent.ask(), agent.view.rejected.copy()
        assert scores[arm] == pytest.approx(scores.max(), abs=1e-3)
        value = means[arm] + 0.7 * (rng.exponential() - 1)
        value += outliers[arm >= 24] * (rng.random() < 0.05)
        agent.tell(arm, value)
        plain.add(arm, value)
        if agent.view.pulls >= plain.due:
            plain.refresh(found)  # a policy hears a result before e-BH does
    assert len(agent.discoveries) >= 3
