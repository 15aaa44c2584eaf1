"""What a pull earns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.ledger import Ledger
from ..jit import Ints, kernel, struct
from ..scenarios.bandit import Bandit
from ..settings import NonNegative, Settings


class Reward(Settings):
    """The reward is `tpr` × the gain in TPR, less `fdp` × the gain in FDP, less `pull` × the cost.

    By default `pull` is 1 / budget, so that spending everything cancels finding everything.
    Three more terms, which a shortlist turns on, give a learner a signal at every pull.

    Attributes:
        tpr, fdp, pull: The weights of the plain reward.
        undiscovered: The cost of a pull, for each non-null arm that was not yet rejected.
        shaping: The reward for each nat by which a potential rises. The potential is minus the log
            evidence that the unrejected non-null arms lack, and 0 once the episode is over. Its
            rises sum to the same whatever is pulled, so the best policy stays the best
            (Ng, Harada and Russell, 1999).
        hit: The reward for pulling a non-null arm that is not yet rejected. It is far less noisy
            than `shaping`, so an ordinary network learns from it. It may change the best policy.
    """

    tpr: NonNegative = 1.0
    fdp: NonNegative = 1.0
    pull: NonNegative | None = None
    undiscovered: NonNegative = 0.0
    shaping: NonNegative = 0.0
    hit: NonNegative = 0.0

    @classmethod
    def of(cls, given: "Reward | Mapping[str, float] | None", usual: Any = None) -> "Reward":
        chosen = usual if given is None else given
        return chosen if isinstance(chosen, Reward) else cls(**chosen or {})

    def weights(self, budget: int) -> "Weights":
        pull = 1 / budget if self.pull is None else self.pull
        guides = self.undiscovered > 0 or self.shaping > 0 or self.hit > 0
        return Weights(self.tpr, self.fdp, pull, self.undiscovered, self.shaping, self.hit, guides)


def shortlist_reward(histograms: bool) -> Reward:
    """The default. An id never changes its reward, so only the newer inputs come with `hit`."""
    return Reward(undiscovered=0.002, shaping=0.2, hit=float(histograms))


@struct
class Weights(NamedTuple):
    per_tpr: float
    per_fdp: float
    per_pull: float
    per_undiscovered: float
    per_nat: float
    per_hit: float
    guides: bool  # whether `guidance` can be anything but 0

    def earned(self, tpr_gain: float, fdp_gain: float, cost: float) -> float:
        return self.per_tpr * tpr_gain - self.per_fdp * fdp_gain - self.per_pull * cost

    def guidance(
        self, bandit: Bandit, ledger: Ledger, arm: int, old_log_e: float, found: Any
    ) -> float:
        """The optional terms, after a pull of `arm` that led to rejecting those `found`."""
        rise, was_open = 0.0, not ledger.arms[arm].rejected
        undiscovered = bandit.classes[1].size - bandit.classes[1].rejected
        if bandit.arms[arm].non_null:
            rise += _lacking(ledger, old_log_e) - _lacking(ledger, ledger.arms[arm].log_e)
        for new in found:
            was_open |= new == arm
            if bandit.arms[new].non_null:
                rise += _lacking(ledger, ledger.arms[new].log_e)
                undiscovered += bandit.is_true(ledger, new)
        if bandit.finished(ledger.tally[0].spent):
            for missed in range(ledger.arms.size):
                if bandit.arms[missed].non_null and not ledger.arms[missed].rejected:
                    rise += _lacking(ledger, ledger.arms[missed].log_e)
        hit = self.per_hit * (bandit.arms[arm].non_null and was_open)
        return self.per_nat * rise - self.per_undiscovered * undiscovered + hit

    def all_guidance(self, ledger: Ledger, effects: Ints, status: Any, over: bool) -> float:
        """The sum of those terms so far, up to a constant, given the non-null arms."""
        total = self.per_hit * status.hits - self.per_undiscovered * status.waited
        for arm in effects:
            entry = ledger.arms[arm]
            if not (over or entry.rejected):
                total -= self.per_nat * _lacking(ledger, entry.log_e)
        return total


@kernel
def _lacking(ledger: Ledger, log_e: float) -> float:
    """How far an arm is from being rejected alone; bounded, since an e-value can reach 0."""
    critical = ledger.step_up.log_critical
    return min(max(critical - log_e, 0.0), 2 * critical)
