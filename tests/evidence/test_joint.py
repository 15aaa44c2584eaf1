"""The joint test against its definition, written out slowly, and under its hardest nulls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from bmt_gym import NoiseAssumptions
from bmt_gym.evidence.bets import Bets
from bmt_gym.evidence.joint import PRIOR, joint_test
from bmt_gym.evidence.joint.capped import Capped
from bmt_gym.evidence.joint.mixing import STAKES
from bmt_gym.evidence.joint.sums import Linear
from bmt_gym.evidence.joint.tables import loaded, log_e_values
from bmt_gym.io.measurements import Measurements
from bmt_gym.jit import bind

CLICKS = NoiseAssumptions(bounds=(0, 1), epsilon=0)
ASSUMED = {
    "bounded": CLICKS,
    "bounded, corrupt": CLICKS.replace(epsilon=0.02),
    "bounded, blind": CLICKS.replace(epsilon=0.02, peeking=False),
    "sub-Gaussian": NoiseAssumptions(sigma=0.5, epsilon=0, sub_gaussian=True),
    "variance": NoiseAssumptions(sigma=0.5, epsilon=0),
    "corrupt": NoiseAssumptions(sigma=0.5, epsilon=0.02),
    "heavy": NoiseAssumptions(sigma=0.5, epsilon=0.01, moment=1.3),
}


def load(promises, *samples):
    arms = np.repeat(range(len(samples)), list(map(len, samples)))
    values = np.concatenate(samples).astype(float)
    test = loaded(Measurements.of([""] * len(samples), arms, values, np.ones(arms.size)), promises)
    return test.first if promises.sub_gaussian else test  # its second is that for a variance


def joint(promises, arm, control, margin=0.0):
    return log_e_values(load(promises, arm, control), [0], 1, margin)[0]


def bets_of(test):
    """For each of the mixer's bets. The last is idle."""
    return Bets(*np.column_stack([test.products.bets, [0, 1, 0, 0, 1, 1, 0]]))


def log_wealth(test, promises, values, means):
    """For each of `means`, each bet's log wealth against it."""
    values, counts = np.unique(values, return_counts=True)
    z = (values - means[:, None]) / promises.scale
    if isinstance(test, Capped):
        logs = np.log(bets_of(test).factors(z, promises.moment))
    elif isinstance(test, Linear):
        lifted = means + promises.epsilon * (1 if promises.peeking else 1 - means)
        odds = np.expm1(STAKES)
        logs = np.log1p(odds * values[:, None]) - np.log1p(odds * lifted[:, None, None])
    else:
        logs = STAKES * z[..., None] - STAKES**2 / 2
    return np.einsum("v,mvb->mb", counts, logs)


def by_definition(promises, arm, control, margin, means):
    """The log of the mixture at each of `means`."""
    test = load(promises, arm, control)
    weights, bets = test.mixer.weights, np.arange(test.mixer.weights.size)
    pairs = (1 - PRIOR.matched - PRIOR.adjacent) * np.outer(weights, weights)
    for shift, share in ((0, PRIOR.matched), (-1, PRIOR.adjacent / 2), (1, PRIOR.adjacent / 2)):
        pairs[bets, np.clip(bets + shift, 0, bets[-1])] += share * weights
    assert pairs.sum() == pytest.approx(1)
    own = log_wealth(test, promises, arm, means + margin)
    other = log_wealth(test, promises, 1 - control, 1 - means)
    return special.logsumexp(own[:, :, None] + other[:, None] + np.log(pairs), axis=(1, 2))


def dense_minimum(promises, arm, control, margin):
    low, high = (max(-margin, 0), min(1 - margin, 1)) if promises.bounds else (-4, 5)
    means = np.linspace(low, high, 300)
    for _ in range(2):
        heights = by_definition(promises, arm, control, margin, means)
        best, step = means[heights.argmin()], means[1] - means[0]
        means = np.append(np.clip(np.linspace(best - step, best + step, 100), low, high), best)
    return heights.min()


@pytest.mark.parametrize("name", ASSUMED)
@settings(max_examples=12)
@given(
    sizes=st.tuples(*[st.sampled_from([1, 5, 60, 3000])] * 2),
    rates=st.tuples(*[st.sampled_from([0.02, 0.3, 0.6, 1.0])] * 2),
    margin=st.sampled_from([0.0, 0.07, -0.13]),
)
def test_it_is_just_below_a_dense_minimum(name, sizes, rates, margin):
    promises, rng = ASSUMED[name], np.random.default_rng(sizes)
    arm, control = (1.0 * (rng.random(n) < rate) for n, rate in zip(sizes, rates, strict=True))
    found, least = (
        joint(promises, arm, control, margin),
        dense_minimum(promises, arm, control, margin),
    )
    assert found <= least + 1e-9
    if least > 1:
        assert found >= least - (0.01 if name.startswith(("bounded", "sub")) else 0.3 + 0.1 * least)


@pytest.mark.parametrize("name", ASSUMED)
@pytest.mark.parametrize("size", [40, 1200])
def test_so_it_is_for_spread_values_and_outliers(name, size):
    promises, rng = ASSUMED[name], np.random.default_rng(size)
    arm, control = rng.beta(8, 1, size), rng.beta(1, 8, size)
    if promises.epsilon and not promises.bounds:
        arm[0], control[0] = -1e9, 1e4
    least = dense_minimum(promises, arm, control, 0.0)
    assert 0.8 * least - 1.5 <= joint(promises, arm, control) <= least + 1e-9


@pytest.mark.parametrize("name", ["variance", "corrupt", "heavy"])
def test_no_chord_is_further_above_a_bet_than_its_sag(name):
    test, z = load(ASSUMED[name], [0]), np.linspace(-12, 12, 4001)
    moment = ASSUMED[name].moment
    low, high = (np.log(bets_of(test).factors(z + end, moment)) for end in (0, test.cell))
    for share in (0.2, 0.5, 0.8):
        inside = np.log(bets_of(test).factors(z + share * test.cell, moment))
        assert np.all(
            low + share * (high - low) - inside <= np.append(test.terms["sag"], 0) + 1e-12
        )


def totals(promises, sizes):
    """The e-value for every number of successes of an arm, by every number of its control's."""
    hits = np.concatenate([np.arange(size + 1.0) for size in sizes])
    trials, slots = np.repeat(sizes, np.add(sizes, 1)), np.arange(hits.size)
    entries = np.tile(slots, 2), np.repeat([1.0, 0.0], hits.size), np.append(hits, trials - hits)
    test = loaded(Measurements.of([""] * hits.size, *entries), promises)
    arms, controls = np.meshgrid(*np.split(slots, [sizes[0] + 1]), indexing="ij")
    return np.exp(log_e_values(test, arms.ravel(), controls.ravel(), 0.0)).reshape(arms.shape)


def best_expectation(e_values, rate, epsilon, longest):
    """What an analyst can expect who picks each next arm, and the stop, to make E largest."""
    ahead = {}
    for sizes in sorted(e_values, key=sum, reverse=True):
        best = e_values[sizes]
        for axis, chance in enumerate((rate + epsilon, rate - epsilon)):
            if sizes[axis] < longest:
                after = np.moveaxis(ahead[sizes[0] + 1 - axis, sizes[1] + axis], axis, 0)
                mean = chance * after[1:] + (1 - chance) * after[:-1]
                best = np.maximum(best, np.moveaxis(mean, 0, axis))
        ahead[sizes] = best
    return ahead[0, 0].item()


@pytest.mark.parametrize("name", ["bounded", "bounded, corrupt", "sub-Gaussian", "corrupt"])
def test_no_way_of_sampling_and_stopping_expects_more_than_1(name):
    promises = ASSUMED[name]
    e_values = {sizes: totals(promises, sizes) for sizes in np.ndindex(13, 13)}
    for rate in (0.02, 0.2, 0.5):
        assert best_expectation(e_values, rate, promises.epsilon, 12) <= 1 + 1e-9


def test_that_check_catches_a_control_taken_as_known():
    def known(sizes):
        rates = np.arange(sizes[1] + 1) / max(sizes[1], 1)
        hits, odds = np.arange(sizes[0] + 1)[:, None, None], np.expm1(STAKES)
        logs = hits * STAKES - sizes[0] * np.log1p(odds * rates[:, None])
        return np.exp(logs) @ PRIOR.weights(STAKES) if sizes[1] else np.ones((sizes[0] + 1, 1))

    assert best_expectation({sizes: known(sizes) for sizes in np.ndindex(13, 13)}, 0.5, 0, 12) > 9


def test_a_grids_minimum_forges_evidence_from_equal_arms():
    grid, control = np.linspace(0, 1, 101), np.arange(100_000) % 200 < 21.0
    assert by_definition(CLICKS, 1.0 * control, 1.0 * control, 0.0, grid).min() > 5
    assert joint(CLICKS, control, control) < 0


def test_eleven_against_ten_percent_at_40_000_users_an_arm():
    spread = (np.arange(40) + 0.5) / 40
    hits = np.concatenate([stats.binom.ppf(spread, 40_000, rate) for rate in (0.11, 0.1)])
    entries = np.tile(np.arange(80), 2), np.repeat([1.0, 0], 80), np.append(hits, 40_000 - hits)
    test = loaded(Measurements.of([""] * 80, *entries), CLICKS)
    arms, controls = np.divmod(np.arange(1600), 40)
    assert (log_e_values(test, arms, 40 + controls, 0.0) >= np.log(20)).mean() >= 0.8


@pytest.mark.parametrize("name", ASSUMED)
def test_extreme_values_give_no_nan_and_no_false_evidence(name):
    for value in (np.inf, -np.inf, 1e300, 1e17):
        assert -20 < joint(ASSUMED[name], [value] * 300, [value] * 500) <= 0
    assert -20 < joint(ASSUMED[name], [-np.inf] * 300, [np.inf] * 500) <= 0
    assert 20 < joint(ASSUMED[name], [1e9] * 300, [-1e9] * 500) < np.inf
    assert joint(ASSUMED[name], [1.0] * 300, []) <= 0


@pytest.mark.parametrize("failures", [0, 1])
def test_a_mixture_fed_one_by_one_reaches_just_the_bars_that_its_parts_do_together(failures):
    assumptions = NoiseAssumptions(sigma=1, epsilon=0, sub_gaussian=True)
    test, rng = joint_test(assumptions, 2).with_room(1000), np.random.default_rng(0)
    add, log_e = bind(type(test).add, test), bind(type(test).log_e, test)
    for slot, values in enumerate([rng.normal(0.7, 1, 200), rng.normal(0, 1, 200)]):
        for value in [*values, *[np.inf] * (slot * failures)]:
            add(slot, value, 1.0)
    whole = special.logsumexp([log_e_values(part, [0], 1, 0.0) for part in test]) - np.log(2)
    assert whole > 5
    for bar in whole + np.array([-3, -0.1, 0.1, 3]):
        assert (log_e(0, 1, 0.0, bar, bar) >= bar) == (whole >= bar)


def test_gathering_values_on_the_lattice_never_raises_a_bets_wealth():
    promises, rng = NoiseAssumptions(sigma=1, epsilon=0), np.random.default_rng(0)
    values, arms = rng.uniform(0.03, 0.032, 1500), np.zeros(1500, int)
    gathered = loaded(Measurements.of(["a"], arms, values, np.ones(1500)), promises)
    bets, found = bets_of(gathered), gathered.mixer.logs[0]
    for mean in (0.0, 0.125, 0.25):
        bind(type(gathered).log_wealth, gathered)(0, 0, mean, found)
        exact = np.log(bets.factors(values - mean, 2)).sum(axis=0)
        assert (found[: exact.size] <= exact + 1e-9).all()


@pytest.mark.parametrize("margin", [-0.53, -0.31, 0.07])
@pytest.mark.parametrize("sizes", [(3000, 200), (200, 3000)])
def test_a_margin_is_the_same_as_a_shift_whichever_side_is_gathered(margin, sizes):
    promises, rng = NoiseAssumptions(sigma=1, epsilon=0.01), np.random.default_rng(1)
    arms = np.repeat([0, 1], sizes)
    values = rng.normal(size=arms.size) + 0.7 * (arms == 0)

    def log_e(values, margin):
        table = Measurements.of(["a", "b"], arms, values, np.ones(arms.size))
        return log_e_values(loaded(table, promises), [0], 1, margin)[0]

    shifted = log_e(values - margin * (arms == 0), 0.0)
    assert shifted > 3
    assert log_e(values, margin) == pytest.approx(shifted, rel=0.005, abs=0.05)
