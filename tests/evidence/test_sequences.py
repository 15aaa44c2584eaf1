"""Each confidence sequence against its definition, written out slowly, and under hard nulls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from bmt_agents import LUCB, StreamAgent
from bmt_gym import NoiseAssumptions, StreamScenario, compare
from bmt_gym.evidence.bounds import Entries, lower_bounds
from bmt_gym.evidence.design import design
from bmt_gym.evidence.sequences import choose_sequence, make_sequence

GAUSSIAN = {"sigma": 1.0, "epsilon": 0.0, "sub_gaussian": True}
UNIT = {"bounds": (0, 1), "epsilon": 0.0}
CORRUPT = {"sigma": 1.0, "epsilon": 0.05}
STAKES = 1 / (1 + 2.0 ** np.arange(-5, 21))


def suitable(assumptions):
    return choose_sequence(NoiseAssumptions(**assumptions))


def told(assumptions, samples, level=0.01, **options):
    """An agent that has heard each arm's samples as one batch."""
    options |= {"rule": "uncorrected", "evidence": suitable(assumptions)}
    agent = StreamAgent(LUCB(), assumptions, level, **options)
    agent.start(len(samples))
    agent.tell(np.repeat(range(len(samples)), list(map(len, samples))), np.concatenate(samples))
    return agent


def radius(n, level):
    surprise = -np.log(min(level, 0.1))
    return np.sqrt(2 * (surprise + 3 * np.log(surprise) + 1.5 * np.log(np.log(np.e * n))) / n)


@pytest.mark.parametrize(
    ("n", "level", "expected"), [(1, 0.05, 3.546068), (100, 0.05, 0.421256), (10, 0.001, 1.702806)]
)
def test_lil_check_values(n, level, expected):
    view = told(GAUSSIAN, [np.zeros(n)] * 4, 2 * level).view
    assert view.upper == pytest.approx(expected, abs=1e-6)
    assert view.lower == pytest.approx(-radius(n, level / 3))


@pytest.mark.parametrize(("n_arms", "margin"), [(2, 0.0), (4, 0.3), (9, 0.0)])
def test_the_p_value_is_the_least_level_so_far_at_which_the_bounds_part(n_arms, margin):
    rng, means = np.random.default_rng(n_arms), np.linspace(0, 2, n_arms)
    samples, least = [[rng.normal(mean)] for mean in means], 1.0
    agent = told(GAUSSIAN, samples, margin=margin)

    def gap(log_level, arm):
        variant, control, level = samples[arm], samples[0], np.exp(log_level)
        lower = np.mean(variant) - radius(len(variant), level / (2 * (n_arms - 1)))
        return lower - np.mean(control) - radius(len(control), level / 2) - margin

    for arm in rng.integers(n_arms, size=80 * n_arms):
        samples[arm].append(rng.normal(means[arm]))
        agent.tell([arm], samples[arm][-1:])
        for variant in range(1, n_arms):
            if gap(np.log(least), variant) > 0:
                least = np.exp(optimize.brentq(gap, -600, np.log(least), args=(variant,)))
        assert agent.p_value == pytest.approx(least, rel=1e-4)
    assert least < 1e-3


def best_log_wealth(values, mean):
    return np.log(1 - STAKES + STAKES * values[:, None] / mean).sum(axis=0).max() - np.log(26)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=300))
def test_bounded_never_claims_more_than_its_bets_have_won(values):
    values = np.array(values)
    view = told(UNIT, [values, values]).view
    assert view.lower[0] <= view.estimates[0] <= view.upper[0]
    for scaled, bound in ((values, view.lower[0]), (1 - values, 1 - view.upper[0])):
        assert bound < 1e-9 or best_log_wealth(scaled, bound) >= np.log(200) - 1e-5


def test_bounded_is_exact_for_clicks_and_narrow_for_steady_values():
    clicks, steady = np.arange(10_000) < 150.0, np.random.default_rng(0).normal(0.5, 0.01, 10_000)
    view = told(UNIT, [clicks, steady]).view
    assert best_log_wealth(clicks, view.lower[0]) == pytest.approx(np.log(200))
    assert best_log_wealth(~clicks, 1 - view.upper[0]) == pytest.approx(np.log(200))
    assert view.upper[1] - view.lower[1] < 0.1 * radius(10_000, 0.005)


@pytest.mark.parametrize(("peeking", "kept"), [(True, 1.0), (False, 0.9)])
def test_bounded_allows_for_corruption(peeking, kept):
    values = [np.arange(1000) % 2] * 2
    clean = told(UNIT, values).view
    view = told({**UNIT, "epsilon": 0.1, "peeking": peeking}, values).view
    assert view.lower == pytest.approx((clean.lower - 0.1) / kept)
    assert 1 - view.upper == pytest.approx((0.9 - clean.upper) / kept)


@pytest.mark.parametrize("moment", [2.0, 1.5])
@pytest.mark.parametrize("n", [30, 300, 5000])
def test_robust_inverts_the_mixture(moment, n):
    rng, promises = np.random.default_rng(n), {**CORRUPT, "sigma": 3.0, "moment": moment}
    values = np.where(rng.random(n) < 0.05, rng.choice([-1e9, 1e9], n), rng.normal(70, 3, n))
    view = told(promises, [values, values]).view
    bets, weights = design(NoiseAssumptions(**promises).at(0.0))
    for z in ((values - view.lower[0]) / 3, (view.upper[0] - values) / 3):
        terms = np.log(bets.factors(z, moment)).sum(axis=0) + np.log(weights)
        assert np.log(200) <= special.logsumexp(terms) <= np.log(200) + 0.11
    assert view.estimates[0] == pytest.approx(70, abs=12 / np.sqrt(n))


@pytest.mark.parametrize("epsilon", [0.0, 0.05])
def test_robust_follows_the_bounds_of_a_table_as_samples_arrive(epsilon):
    assumptions = NoiseAssumptions(sigma=2.0, epsilon=epsilon)
    values = np.random.default_rng(0).standard_t(3, 2000)
    agent = told(assumptions.model_dump(), [values[:20]] * 2)
    for seen, size in ((20, 25), (25, 300), (300, 2000)):
        agent.tell(np.zeros(size - seen, int), values[seen:size])
        table = Entries(np.zeros(size, int), values[:size], np.ones(size))
        terms = np.zeros(1, int), np.zeros(1), np.log([200])
        (expected,) = lower_bounds(assumptions.at(0.0), table, *terms)
        assert agent.view.lower[0] == pytest.approx(expected, abs=0.1 / np.sqrt(size))


def test_robust_does_not_depend_on_the_order_of_a_batch():
    values = np.random.default_rng(0).normal(size=400_000)
    view = told(CORRUPT, [values, np.sort(values)], allow_invalid=True).view
    assert view.lower[1] == pytest.approx(view.lower[0], abs=1e-3)
    assert view.upper[1] == pytest.approx(view.upper[0], abs=1e-3)


@pytest.mark.parametrize("batches", [[1, 50, 5000], [5000, 100, 100]])
def test_bounded_finds_the_best_stake_wherever_the_last_one_was(batches):
    agent, clicks = told(UNIT, [[1.0], [0.0]]), np.ones(1)
    for size, rate in zip(batches, [0.99, 0.001, 0.5], strict=True):
        new = 1.0 * (np.random.default_rng(size).random(size) < rate)
        agent.tell(np.zeros(size, int), new)
        clicks = np.append(clicks, new)
        assert best_log_wealth(clicks, agent.view.lower[0]) == pytest.approx(np.log(200))


@pytest.mark.parametrize("assumptions", [GAUSSIAN, UNIT, CORRUPT])
def test_the_p_value_is_the_level_at_which_the_bounds_touch(assumptions):
    rng = np.random.default_rng(0)
    samples = [rng.random(600) < rate for rate in (0.05, 0.95, 0.5)]
    p_value = told(assumptions, samples, 1e-4).p_value
    assert 0 < p_value < 0.01
    parted = told(assumptions, samples, 1.2 * p_value).view
    assert parted.lower[1] > parted.upper[0]


@pytest.mark.parametrize("assumptions", [GAUSSIAN, UNIT, CORRUPT])
def test_extreme_values_give_no_nan_and_no_zero(assumptions):
    samples = [np.full(3000, -np.inf), np.full(3000, np.inf), [np.inf, -np.inf]]
    agent = told(assumptions, samples, allow_invalid=True)  # or the bounds would refuse them
    assert not np.isnan([agent.view.lower, agent.view.upper, agent.view.estimates]).any()
    assert 0 < agent.p_value < 1e-100


PEEKING = {"rate": 0.05, "attack": "peeking"}
RARE = {"best": 0.02, "rest": 0.02, "noise": "bernoulli"}
# Rare large values are what a variance bound finds hardest.
SKEWED = {"noise": {"name": "binom", "n": 1, "p": 0.05}, "assumptions": {**CORRUPT, "sigma": 0.218}}
NULLS = {
    "lil": {"assumptions": GAUSSIAN},
    "bounded": {"assumptions": UNIT, **RARE},
    "bounded, attacked": {
        "assumptions": {**UNIT, "epsilon": 0.05},
        **RARE,
        "contamination": PEEKING,
    },
    "robust, attacked": {"assumptions": CORRUPT, "contamination": PEEKING},
    "robust, skewed": {**SKEWED, "contamination": PEEKING},
}


def null_stream(**fields):
    """The control is best by a hair, so that attacks work against it."""
    fields = {"best": 0.0, "rest": 0.0, "n_arms": 2, "non_null_share": 0} | fields
    fields["best"] += 1e-9
    return StreamScenario(n_experiments=20, budget=1500, **fields)


def null_p_values(**fields):
    """From a look after every pull, at a level so low that the search does not stop."""
    result = compare(
        null_stream(**fields), f"lucb/{suitable(fields['assumptions'])}", trials=20, fdr=1e-6
    )
    return result.experiments["p_value"].to_numpy()


def too_small(p_values):
    crossings = [(level, (p_values <= level).sum()) for level in (0.01, 0.05, 0.2, 0.5)]
    return any(stats.binom.sf(n - 1, p_values.size, level) < 1e-3 for level, n in crossings)


@pytest.mark.parametrize("name", NULLS)
def test_p_values_are_valid_under_continuous_monitoring(name):
    assert not too_small(null_p_values(**NULLS[name]))
    assert compare(null_stream(**NULLS[name]), "lucb", trials=20).summaries[0].fdr <= 0.1


@pytest.mark.parametrize(
    "lie",
    [
        {"assumptions": {**GAUSSIAN, "sigma": 0.2}},
        {**NULLS["bounded, attacked"], "assumptions": {**UNIT, "epsilon": 0.005}},
        {**NULLS["robust, attacked"], "assumptions": {**CORRUPT, "epsilon": 0.01}},
    ],
)
def test_that_check_catches_a_false_assumption(lie):
    assert too_small(null_p_values(**lie))


@pytest.mark.parametrize("assumptions", [GAUSSIAN, UNIT, {**CORRUPT, "epsilon": 0.0}])
def test_each_bound_covers_at_all_times(assumptions):
    """One bound has much less slack than a p-value, which needs two to fail together."""
    rng, misses = np.random.default_rng(0), 0
    agent = StreamAgent(
        LUCB(), assumptions, 0.2, rule="uncorrected", evidence=suitable(assumptions)
    )
    mean = 0.1 if assumptions is UNIT else 0.0
    for _ in range(4):
        agent.start(100)
        missed = np.zeros(100, bool)
        for _ in range(300):
            agent.tell(np.arange(100), rng.random(100) < mean if mean else rng.normal(size=100))
            missed |= agent.view.upper < mean
        misses += missed.sum()
        agent.stop()
    assert stats.binom.sf(misses - 1, 400, 0.1) > 1e-3


@given(
    epsilon=st.sampled_from([0, 0.01, 0.3]),
    sigma=st.sampled_from([None, 0.01, 0.3]),
    bounded=st.booleans(),
    sub_gaussian=st.booleans(),
)
def test_the_automatic_choice_is_always_valid(epsilon, sigma, bounded, sub_gaussian):
    bounds = (0, 1) if bounded or sigma is None else None
    promises = NoiseAssumptions(
        epsilon=epsilon, sigma=sigma, bounds=bounds, sub_gaussian=sub_gaussian
    )
    assert make_sequence("auto", promises).objection() is None
    assert choose_sequence(promises) != "bounded" or bounds


def test_the_automatic_choice():
    chosen = [choose_sequence(NoiseAssumptions(**each)) for each in (GAUSSIAN, UNIT, CORRUPT)]
    assert chosen == ["lil", "bounded", "robust"]
    assert choose_sequence(NoiseAssumptions(sigma=1, epsilon=0)) == "robust"
