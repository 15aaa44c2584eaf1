"""The constants of `adaptive`'s indices. They are state, so that tuning compiles nothing."""

from typing import NamedTuple


class Caution(NamedTuple):
    """How far `RobustSums` believes samples."""

    clip: float  # in observed sigmas, with ε = 0 and with more
    robust_clip: float
    clip_growth: float  # with √n, so that clipping does not hide a small effect in skewed noise
    forgiveness: float  # of an arm's worst sample, which may be forged and must not bury it
    lift: float  # the trust in the nulls' common lift
    lift_doubt: float  # in standard errors
    skew: float  # the trust in the noise's skewness


class Search(NamedTuple):
    """How `Likeliest` searches."""

    # The effect that is sought, θ
    cost: float  # θ², times the pulls an arm that a search for θ takes
    foresight: float  # the pulls planned for, as a multiple of K and those made
    found_prior: float  # discoveries, before their effect counts as much as the first guess
    found_share: float
    survivor_share: float  # of the largest effect that any open arm could hold
    late_share: float  # a factor in that, by the end of the budget
    spread: float  # of the effects, as a share of θ
    # The score, in nats
    patience: float
    breadth: float  # once patience is spent, for each factor of e in the largest effect
    most_hope: float  # past this, only evidence makes an arm more urgent
    # The weight of the log e-value: always, near the end, with ε, and on a scarce budget
    evidence: float
    late_evidence: float
    outlier_evidence: float
    scarce_evidence: float
    # Outstanding pulls
    pending: float  # the share of a null's loss that one counts as
    reach: float
    caution: Caution
    novelty: float = 0.0  # nats for an arm with no sample yet, which teaches a model more


# Their tuners are scripts/tune_index.py and, for `GUIDED`, scripts/tune_features.py. `late_share`
# is set by hand: the tuner gives 0.54, which loses discoveries where effects shade into the nulls.
AMPLE = Caution(
    clip=1.76,
    robust_clip=1.93,
    clip_growth=0.361,
    forgiveness=1.1,
    lift=1.03,
    lift_doubt=1.66,
    skew=0.159,
)
TIGHT = Search(
    cost=4.97,
    foresight=2.78,
    found_prior=2.71,
    found_share=0.985,
    survivor_share=0.922,
    late_share=0.33,
    spread=0.366,
    patience=2.6,
    breadth=4.75,
    most_hope=8.69,
    evidence=0.259,
    late_evidence=0.661,
    outlier_evidence=0.63,
    scarce_evidence=0.129,
    pending=0.456,
    reach=0.536,
    caution=Caution(
        clip=0.982,
        robust_clip=1.55,
        clip_growth=0.144,
        forgiveness=0.524,
        lift=1.29,
        lift_doubt=0.585,
        skew=0.855,
    ),
)
GUIDED = TIGHT._replace(found_prior=9.11, scarce_evidence=0.409, novelty=0.463)
