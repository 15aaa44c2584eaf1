"""`check_evidence` finds faults that start late or are tiny, and leaves valid evidence alone."""

import math

import numpy as np
import pytest

from bmt_gym import Assumptions, check_evidence
from bmt_gym.evidence.team import Team

COIN = Assumptions(threshold=0.3, bounds=(0, 1), epsilon=0)
NOISY = Assumptions(threshold=0, sigma=1, epsilon=0.05)
GAUSSIAN = Assumptions(threshold=0, sigma=1, epsilon=0, sub_gaussian=True)


class Bet:
    """A fair bet on values from 0 to 1."""

    def __init__(self, assumptions):
        self.n, self.total, self.last, self.log_e = 0, 0.0, 0.0, 0.0

    def stake(self, gap):
        return 0.2

    def bonus(self):
        return 0.0

    def update(self, value):
        gap = value - 0.3
        self.log_e += math.log1p(self.stake(gap) * gap) + self.bonus()
        self.n, self.total, self.last = self.n + 1, self.total + gap, gap
        return self.log_e


def bet(**methods):
    return type("Variant", (Bet,), methods)


class Drifts(Bet):
    def update(self, value):
        self.n += 1
        return 0.007 * (self.n - 1)


class SharesWealth(Bet):
    wealth = 0.0

    def __init__(self, assumptions):
        SharesWealth.wealth = 0.0

    def update(self, value):
        SharesWealth.wealth += math.log1p(0.001 * (value - 0.3))
        return SharesWealth.wealth


class SharesStake(Bet):
    """Valid: the stake comes from the last sample of any arm."""

    latest = 0.0

    def stake(self, gap):
        stake, SharesStake.latest = 0.5 + SharesStake.latest, gap
        return stake


class RandomStake(Bet):
    rng = np.random.default_rng(0)

    def stake(self, gap):
        return self.rng.random()


class HoldsBack(Bet):
    """Valid, though not a supermartingale: it is never above one."""

    def update(self, value):
        return super().update(value) - self.n % 2


class WrongScale(Bet):
    def update(self, value):
        self.n += 1
        self.log_e += 0.01 * value - 0.01**2 / (2 if self.n < 50 else 3)
        return self.log_e


FAULTY = {
    "peeks": bet(stake=lambda s, gap: max(s.total + gap, 0) / (s.n + 1) if s.n else 0),
    "peeks a little": bet(stake=lambda s, gap: 1e-6 * (gap > 0) * (s.n > 0)),
    "from sample 50": bet(bonus=lambda s: 1e-5 * (s.n >= 49)),
    "from sample 500": bet(bonus=lambda s: 1e-5 * (s.n >= 499)),
    "at sample 237 only": bet(bonus=lambda s: 1e-3 * (s.n == 236)),
    "after a loss": bet(bonus=lambda s: 1e-5 * (s.last < 0)),
    "when rich": bet(bonus=lambda s: 1e-5 * (s.log_e > 8)),
    "when poor": bet(bonus=lambda s: 1e-5 * (s.log_e < -8)),
    "bets on either side": bet(stake=lambda s, gap: s.total / (s.n + 1)),
    "shares wealth": SharesWealth,
}


@pytest.mark.parametrize(
    ("evidence", "assumptions"),
    [*((faulty, COIN) for faulty in FAULTY.values()), (Drifts, NOISY), (WrongScale, GAUSSIAN)],
    ids=[*FAULTY, "drifts", "sub-Gaussian"],
)
def test_the_search_alone_finds_the_fault(evidence, assumptions):
    check = check_evidence(evidence, assumptions, trials=1)
    assert check.growth.factor > 1
    assert "NOT VALID" in str(check)


@pytest.mark.parametrize(
    ("evidence", "assumptions"),
    [
        (Bet, COIN),
        (bet(stake=lambda s, gap: max(s.total, 0) / (s.n + 1)), COIN),
        (SharesStake, COIN),
        (RandomStake, COIN),
        (HoldsBack, COIN),
        ("hoeffding", COIN),
        (Team(agents=["auto", "catoni"]), NOISY),
        (Team(agents=["auto", "catoni"], samples="own", merge="product"), NOISY),
    ],
)
def test_valid_evidence_passes(evidence, assumptions):
    check = check_evidence(evidence, assumptions, trials=5, pulls=100)
    assert check, str(check)
