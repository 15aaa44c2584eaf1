"""One A/B/n experiment as the paper runs it, with separate bounds for each arm."""

import math
from typing import NamedTuple

import numpy as np

from ..evidence.sequences import LOWER, UPPER, ConfidenceSequence, SequenceKernel
from ..jit import Ints, Records, records, struct
from ..jit.search import find_root
from ..jit.tournament import Tournament

CONTROL = 0
UNDECIDED = -1
SMALLEST_P = 1e-300

_LOG_2 = math.log(2)
_UNBOUNDED = 1e300
_TOLERANCE = 1e-6  # on the logarithm of the p-value
_MOST_STEPS = 28

_ARM = records(
    estimate=np.float64,
    lower=np.float64,
    upper=np.float64,
    reach=np.float64,  # its lower bound at the level of the p-value is no higher than this
    pulls=np.int64,
    pending=np.int32,  # asked for and not yet told
    changed=np.bool_,
)
_STATUS = records(
    n_arms=np.int64,
    pulls=np.int64,
    unheard=np.int64,  # arms with no result
    n_changed=np.int64,
    level=np.float64,
    critical=np.float64,  # log(1 / level)
    log_split=np.float64,  # log 2K
    p_value=np.float64,
    record=np.float64,  # log(1 / p_value)
    ceiling=np.float64,  # the control's upper bound at the level of the p-value, plus the margin
)


@struct
class Experiment(NamedTuple):
    """All that is known about the current experiment.

    Arm 0 is the control, and there are K variants. At level δ, each arm has a lower bound at δ/2K
    and an upper bound at δ/2. The null is that no variant beats the control by more than `margin`.

    The p-value is the smallest δ at which, at any time so far, a variant's lower bound has been
    above the control's upper bound plus the margin. Under the null, that needs one of the K lower
    bounds or the control's upper bound to be wrong, which has probability at most δ over all time.
    So P(p ≤ δ) ≤ δ however the arms are pulled and whenever one stops.
    """

    arms: Records
    status: Records
    changed: Ints  # the arms with results since the last `settle`
    by_estimate: Tournament
    by_upper: Tournament  # the variants only
    sequence: SequenceKernel
    margin: float

    @classmethod
    def allocate(cls, n_arms: int, sequence: ConfidenceSequence, margin: float) -> "Experiment":
        """Room for experiments of up to `n_arms`."""
        trees = Tournament.of(n_arms), Tournament.of(n_arms)
        arms, changed = np.zeros(n_arms, _ARM), np.zeros(n_arms, np.int64)
        return cls(arms, np.zeros(1, _STATUS), changed, *trees, sequence.build(n_arms), margin)

    def with_room(self, sequence: ConfidenceSequence, samples: int) -> "Experiment":
        """Itself, or one that shares its results, with room for so many samples in all."""
        larger = sequence.reserve(self.sequence, samples)
        return self if larger is self.sequence else self._replace(sequence=larger)

    def begin(self, n_arms: int, level: float) -> None:
        if not 2 <= n_arms <= self.arms.size:
            raise ValueError("the experiment's number of arms is out of range")
        status = self.status[0]
        status.n_arms, status.level, status.critical = n_arms, level, -math.log(level)
        status.log_split = math.log(2 * (n_arms - 1))
        status.pulls, status.unheard, status.n_changed = 0, n_arms, 0
        status.p_value, status.record, status.ceiling = 1.0, 0.0, math.inf
        self.sequence.clear()
        for arm, entry in enumerate(self.arms):
            entry.estimate, entry.lower, entry.upper = 0.0, -math.inf, math.inf
            entry.reach, entry.pulls, entry.pending, entry.changed = -math.inf, 0, 0, False
            self.by_estimate.enter(arm, -math.inf)
            self.by_upper.enter(arm, math.inf if CONTROL < arm < status.n_arms else -math.inf)
        self.by_estimate.play_all()
        self.by_upper.play_all()

    def record(self, arm: int, value: float) -> None:
        """Count one sample. The bounds wait for `settle`, so that a batch is a single look."""
        entry, status = self.arms[arm], self.status[0]
        self.sequence.add(arm, entry.pulls, value)
        if not entry.changed:
            entry.changed, self.changed[status.n_changed] = True, arm
            status.n_changed += 1
        status.unheard -= entry.pulls == 0
        entry.pulls, entry.pending = entry.pulls + 1, max(entry.pending - 1, 0)
        status.pulls += 1

    def settle(self) -> None:
        """Bring the bounds and the p-value up to date."""
        status, n_moved, control_moved = self.status[0], 0, False
        for arm in self.changed[: status.n_changed]:
            self.arms[arm].changed = False
            if self.sequence.refresh(arm, self.arms[arm].pulls):
                if arm == CONTROL:
                    status.ceiling = self.ceiling()
                self.rebound(arm)
                self.changed[n_moved] = arm
                n_moved += 1
                control_moved |= arm == CONTROL
        status.n_changed = 0
        if self.by_estimate.scores[1] > status.ceiling:
            for position in range(status.n_arms if control_moved else n_moved):
                arm = position if control_moved else self.changed[position]
                if arm != CONTROL and self.arms[arm].reach > status.ceiling:
                    self.challenge(arm)
        if self.arms[self.leader()].lower > self.arms[CONTROL].upper + self.margin:
            status.p_value = min(status.p_value, status.level)  # whatever the search's tolerance

    def rebound(self, arm: int) -> None:
        entry, status, sequence = self.arms[arm], self.status[0], self.sequence
        entry.estimate = entry.reach = sequence.estimate(arm)
        entry.lower = sequence.bound(arm, LOWER, status.critical + status.log_split)
        entry.upper = sequence.bound(arm, UPPER, status.critical + _LOG_2)
        self.by_estimate.rescore(arm, entry.estimate)
        if arm != CONTROL:  # of the arms with no upper bound yet, the least pulled comes first
            self.by_upper.rescore(arm, min(entry.upper, _UNBOUNDED / entry.pulls))

    def challenge(self, arm: int) -> None:
        """Lower the p-value, if this variant and the control now part at a smaller level."""
        entry, status, parting = self.arms[arm], self.status[0], _Parting(self, arm)
        record, low, high = status.record, status.ceiling, entry.reach
        entry.reach, evidence = low, parting.variant_above(low)
        if evidence <= record:
            return
        shortfall = parting.compare(low, evidence)
        if shortfall < -_TOLERANCE:
            entry.reach, surplus = high, parting.height(high)
            if surplus > _TOLERANCE:
                below, above = (low, shortfall), (high, surplus)
                entry.reach, _ = find_root(parting, below, above, _TOLERANCE, _MOST_STEPS, 1)
        if status.record > record:
            status.p_value = min(status.p_value, max(math.exp(-status.record), SMALLEST_P))
            status.ceiling = self.ceiling()

    def ceiling(self) -> float:
        return self.sequence.bound(CONTROL, UPPER, self.status[0].record + _LOG_2) + self.margin

    def leader(self) -> int:
        """The arm with the highest estimate; the control, before any result."""
        return self.by_estimate.winners[1]

    def top_variant(self) -> int:
        """The variant with the highest upper bound."""
        return self.by_upper.winners[1]

    def rival(self) -> int:
        """Of the arms other than the leader, the one with the highest upper bound."""
        leader, variant = self.leader(), self.top_variant()
        if leader == CONTROL:
            return variant
        if self.status[0].n_arms == 2:
            return CONTROL
        if variant == leader:
            variant = self.by_upper.runner_up()
        return variant if self.arms[variant].upper > self.arms[CONTROL].upper else CONTROL

    def winner(self) -> int:
        """The arm that the bounds have settled on, or `UNDECIDED`."""
        control, leader = self.arms[CONTROL], self.leader()
        if control.lower > self.arms[self.top_variant()].upper - self.margin:
            return CONTROL
        lower = self.arms[leader].lower
        if (
            lower > control.upper + self.margin
            and lower > self.arms[self.rival()].upper - self.margin
        ):
            return leader
        return UNDECIDED

    def best_supported(self) -> int:
        """The highest estimate among the variants whose bounds beat the control; else the leader.

        A small p-value may be owed to one variant while another leads on a few lucky samples.
        """
        best, highest, to_beat = self.leader(), -math.inf, self.arms[CONTROL].upper + self.margin
        for arm in range(1, self.status[0].n_arms):
            estimate = self.by_estimate.scores[self.by_estimate.scores.size // 2 + arm]
            if self.arms[arm].lower > to_beat and estimate > highest:
                best, highest = arm, estimate
        return best

    def finished(self, budget: int) -> bool:
        return self.status[0].pulls >= budget or self.winner() != UNDECIDED

    def decide(self) -> tuple[int, float, bool, int]:
        """If it ended now: the arm returned, the p-value, whether it rejects, and the pulls."""
        arm, status = self.winner(), self.status[0]
        if arm == UNDECIDED:
            arm = self.best_supported() if status.p_value <= status.level else self.leader()
        return arm, status.p_value, arm != CONTROL and status.p_value <= status.level, status.pulls


@struct
class _Parting(NamedTuple):
    """Any mean m shows a variant and the control parted at the larger of two levels.

    They are the level at which the variant is above m, and that at which the control is below
    m − margin. The best m makes the two equal. Every m that is tried may set a new `record`.
    """

    experiment: Experiment
    arm: int

    def variant_above(self, mean: float) -> float:
        experiment = self.experiment
        return (
            experiment.sequence.minus_log_p(self.arm, LOWER, mean) - experiment.status[0].log_split
        )

    def compare(self, mean: float, above: float) -> float:
        experiment, status = self.experiment, self.experiment.status[0]
        below = experiment.sequence.minus_log_p(CONTROL, UPPER, mean - experiment.margin) - _LOG_2
        status.record = max(status.record, min(above, below))
        return below - above

    def height(self, mean: float) -> float:
        return self.compare(mean, self.variant_above(mean))
