"""All of `adaptive`'s tuned constants. Each group names its tuner, which tells their history.

They are read when a run is set up or a round is planned, so a tuner may assign to them and compile
nothing. The constants in other files are numerical: grids, numbers of iterations and guards. These
are here, and not with the policy, because environments use the model of features too.
"""

import functools

import numpy as np

from bmt_gym.jit import Records, records


class Noise:
    """For `NoiseModel`, whose docstring has the symbols. Its tuner is scripts/tune_index.py."""

    nearest_cutoff = 6.0  # the range of the cut-off for outliers, in assumed sigmas
    furthest_cutoff = 12.0
    extreme = 4.0  # in widths; the moments are winsorised here, and an arm beyond it is urgent
    clip = 2.0  # in widths, for each arm's sum; and for outliers, once there are too many for ε
    null_z = 2.0  # an arm looks null while its z-score is at most this
    variance_pulls = 9.0  # the weight of the null arms' second moment in the variance
    skew_pulls = 50.0  # at so many samples, the skewness is shrunk by half
    centre_errors = 0.5  # standard errors taken off the nulls' mean
    rate_pulls = 30.0  # the weight of the pooled rate of outliers in that of a class of arms


class Search:
    """For `Likeliest`, whose docstring has the symbols. Its tuner is scripts/tune_index.py."""

    cost = 4.97  # θ² times the pulls an arm that a search for θ takes
    foresight = 20.0  # pulls an arm; on such a budget, θ suits twice the pulls made so far
    guess_weight = 2.71  # of the first guess at θ, in discoveries
    late_share = 0.33  # the most that θ may be by the end, as a share of the largest θ*
    boundary = 2.6  # the SPRT's, in nats
    breadth = 4.75  # past the boundary, nats for each factor of e in θ*
    evidence = 0.259  # the weight of the log e-value
    late_evidence = 0.661  # and what that gains by the end of the budget
    patience = 16.0  # the pulls that a nat of evidence may cost an arm, at an effect of σ or more
    most_share = 0.08  # of the budget, that each nat may cost
    pending = 0.456  # the share of a null's expected loss that an outstanding pull counts as
    booking = 0.536  # the share of the missing evidence that outstanding pulls may cover freely
    least_missing = 0.5  # nats of evidence that an arm is always taken to lack
    urgent_pulls = 16.0  # after these, an extreme arm needs an e-value above 1 to stay urgent
    thrift = 2.0  # nats for each factor of e in an arm's cost; its tuner is scripts/tune_costs.py


class Items:
    """For `SoonestFound`, whose docstring has the symbols. Its tuner is scripts/tune_items.py."""

    dismissal = 0.349  # nats against an effect, at which the search for it is given up
    mixing_nats = 0.758  # what the bets pay for not knowing the effect
    pending = 4.82  # the weight of an outstanding call, in a search that is given up
    booking = 2.27  # the rate at which outstanding calls discount an effect that they may find


class Rounds:
    """For the planner of rounds. Its tuner is scripts/tune_policies.py."""

    # Which batches are planned, and how far ahead
    smallest_batch = 8.0
    large_batch = 2.0  # pulls for each open arm
    most_rounds = 12.0  # with more left, the end is far off
    open_rounds = 3.0  # taken to be left when the end is far off, or there is no budget
    discount = 0.01  # what a discovery loses by coming one round later
    open_discount = 0.15  # the same, when the end is far off
    # The critical value
    critical_error = 0.3  # the standard error of its forecast, in z
    last_critical_error = 0.1  # the same, in the last round
    closed_slack = 0.15  # the share of the discoveries that count as rivals under closed e-BH
    mixing_nats = 2.0  # what evidence pays for not knowing the best bet
    plain_drift = 4.0  # one sample reveals it, so larger drifts are drawn in towards it
    drift_growth = 0.3  # and grow only by this for each factor of e in the excess
    # The prior over the effects
    search_nats = 3.0  # the usual budget for each arm, in the evidence that an effect would gain
    confirm_factor = 1.5  # and beside that, as a multiple of what the effects need to be rejected
    budget_spread = 0.3  # of budgets about the usual one, on a log scale
    sparsity = 0.5  # the power by which small shares of effects are favoured
    narrow = 0.5  # the spread of effects that are alike, in steps of the grid
    wide = 2.0  # and of effects that differ widely
    wide_odds = 0.5  # that they do
    scattered_odds = 0.3  # that the nulls are not all on the threshold
    candidate_arms = 200.0  # the weight of the candidate priors' average in the free fit
    # Outliers
    least_rate = 0.002  # allowed for even when ε is less
    lone_probability = 0.2  # that an arm whose only value is an outlier has a huge effect
    # The density of the noise
    fewest_residuals = 200.0  # from which to estimate it
    bandwidth = 0.7  # in interquartile ranges, at one sample
    density_temper = 0.85  # the power to which it is raised, since it is only an estimate
    least_information = 1.2  # Fisher's, as a multiple of normal noise's, for it to be used
    most_correlation = 0.04  # within arms, of the residuals' sizes; more means unequal noise


class Features:
    """For a `FeatureModel`. Its tuner is scripts/tune_features.py."""

    # Effects, in widths of the noise
    first_effect = 1.08  # before any is seen
    effect_pulls = 9.45  # the weight of that guess
    effect_spread = 0.238  # between arms, as a share of the usual effect
    # The candidate models of where the effects lie
    usual_log_odds = -3.0  # the prior mean of the log odds that an arm has an effect
    usual_variance = 3.0  # and their prior variance
    intercept = -1.6  # the same two for the probit's intercept, if its score has unit variance
    intercept_variance = 0.6
    first_slope = 2.0  # the variance of the linear score, against 1 for its noise
    slope_weight = 1.0  # the weight of that guess, in columns
    hot_regions = 9.82  # expected in each tree or grouping
    cold_regions = 0.4  # expected for each hot one
    region_weight = 1.16  # the weight of those guesses
    hottest = 1.8  # the highest log odds of a region
    region_size = 0.383  # a region's probability of standing apart grows as this power of its size
    flat_odds = 1.19  # that the side information is useless, against any one candidate
    temper = 0.312  # how much of a candidate's leave-one-out score counts as evidence
    anywhere = 0.01  # the share of effects taken to lie anywhere, so that no arm is ruled out
    sure = 16.0  # nats; a larger log likelihood ratio says no more
    hit = 5.0  # nats of likelihood ratio, above which an arm is used to screen the columns


class Guidance:
    """For using a `FeatureModel`'s forecasts. Its tuner is scripts/tune_features.py."""

    # The index
    refit_growth = 1 / 6  # of the pulls or of the discoveries, between refits
    favoured = 1.0  # nats of prior odds, above which an arm does not look null
    firm_weight = 2.4  # of a forecast's log odds beyond those, which are unlikely to be noise
    novelty = 0.463  # nats for an arm with no sample yet, which teaches the model more
    guided_weight = 9.11  # in place of `Search.guess_weight`
    guided_evidence = 0.6  # in place of `Search.evidence`
    # Rounds
    saving = 16.0  # a budget is taken to allow for a search so many times shorter


def values_of(group: type) -> dict[str, float]:
    return {name: value for name, value in vars(group).items() if not name.startswith("_")}


def packed(group: type, **others: float) -> Records:
    """The group's constants, with any `others`, as one record for compiled code."""
    values = values_of(group) | others
    return np.array([tuple(values.values())], _record(*values))


@functools.cache
def _record(*names: str) -> np.dtype:
    return records(**dict.fromkeys(names, np.float64))
