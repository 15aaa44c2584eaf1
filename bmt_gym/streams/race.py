"""One A/B/n experiment under the joint test, which is what `auto` evidence runs."""

import math
from typing import NamedTuple

import numpy as np

from ..evidence.joint import JointTest, Prior, joint_test
from ..evidence.sequences import ConfidenceSequence
from ..jit import Ints, Records, records, struct
from ..jit.tournament import Tournament
from .experiment import CONTROL, SMALLEST_P, UNDECIDED, Experiment

# Chosen by scripts/tune_joint.py: the level at which an arm is dropped, and the bets' weights.
DROP_LEVEL = 0.1
PRIOR = Prior(0.0, 0.3, 0.06, 0.3, 0.1)

BOUNDS_LEVEL = 0.05

_NOBODY = -1
_RECHECK_SHARE = 4  # a proven variant's p-value waits for its pulls to grow by one part in this

_RUNNER = records(
    moved=np.bool_,  # refreshed in this look
    dropped=np.bool_,
    proven=np.bool_,
    checked=np.int64,  # its pulls and the control's, when the two were last compared
)
_STANDING = records(
    champion=np.int64,
    surest=np.int64,  # the variant that last had the highest lower bound
    survivor=np.int64,  # the rival that the champion last failed to drop
    n_dropped=np.int64,
    squares=np.float64,  # the sum of the arms' squared pulls
)


@struct
class Race(NamedTuple):
    """Has the methods of an `Experiment`, but compares arms two at a time with the joint test.

    The champion is the arm with the highest estimate, or the control if that leads it by no more
    than the margin. A variant is *proven* once its e-value against the control, with the margin,
    has reached K / level. It is *dropped* once the champion's e-value against it, less the margin,
    has reached 1 / `DROP_LEVEL`; a new champion starts afresh. The race is settled when every other
    variant is dropped, and the champion is the control or proven.

    Validity: the p-value is K over the largest e-value against the control that any look has seen.
    Each is computed from all the samples so far, so by Ville's inequality the probability that any
    of the variants that do not beat the control ever reaches K/δ is at most δ. Only a proven
    variant is ever a discovery. Dropping only decides when to stop: each arm drops one that is more
    than the margin above it with probability at most `DROP_LEVEL`.

    The bounds of `bounded_by` give the estimates, order the rivals and time the looks.
    """

    arms: Records
    status: Records
    bounded_by: Experiment
    joint: JointTest
    runners: Records
    standing: Records
    rivals: Tournament  # by upper bound, the variants that are neither champion nor dropped
    dropped: Ints
    margin: float
    drop_at: float  # log(1 / DROP_LEVEL)

    @classmethod
    def allocate(cls, n_arms: int, sequence: ConfidenceSequence, margin: float) -> "Race":
        inner = Experiment.allocate(n_arms, sequence, margin)
        return cls(
            inner.arms,
            inner.status,
            inner,
            joint_test(sequence.assumptions, n_arms, PRIOR),
            np.zeros(n_arms, _RUNNER),
            np.zeros(1, _STANDING),
            Tournament.of(n_arms),
            np.zeros(n_arms, np.int64),
            margin,
            -math.log(DROP_LEVEL),
        )

    def with_room(self, sequence: ConfidenceSequence, samples: int) -> "Race":
        inner, joint = self.bounded_by.with_room(sequence, samples), self.joint.with_room(samples)
        if inner is self.bounded_by and joint is self.joint:
            return self
        return self._replace(bounded_by=inner, joint=joint)

    def begin(self, n_arms: int, level: float) -> None:
        self.bounded_by.begin(n_arms, level)
        self.status[0].critical = -math.log(BOUNDS_LEVEL)
        self.joint.clear()
        standing = self.standing[0]
        standing.champion, standing.surest, standing.survivor = CONTROL, 1, _NOBODY
        standing.n_dropped, standing.squares = 0, 0.0
        for arm, runner in enumerate(self.runners):
            runner.moved = runner.dropped = runner.proven = False
            runner.checked = 0
            self.rivals.enter(arm, self.score(arm))
        self.rivals.play_all()

    def record(self, arm: int, value: float) -> None:
        self.standing[0].squares += 2 * self.arms[arm].pulls + 1
        self.bounded_by.record(arm, value)
        self.joint.add(arm, value, 1.0)

    def settle(self) -> None:
        inner, status, standing = self.bounded_by, self.status[0], self.standing[0]
        n_changed, status.n_changed, any_moved = status.n_changed, 0, False
        for arm in inner.changed[:n_changed]:
            self.arms[arm].changed = False
            if inner.sequence.refresh(arm, self.arms[arm].pulls):
                inner.rebound(arm)
                self.rivals.rescore(arm, self.score(arm))
                self.runners[arm].moved = any_moved = True
                if arm != CONTROL and self.arms[arm].lower > self.arms[standing.surest].lower:
                    standing.surest = arm
        if any_moved:
            self.look()
            for arm in inner.changed[:n_changed]:
                self.runners[arm].moved = False

    def look(self) -> None:
        standing, leader = self.standing[0], self.leader()
        champion = leader if self.is_ahead(leader) else CONTROL
        is_new = champion != standing.champion
        if is_new:
            self.crown(champion)
        for turn in range(1 + (standing.surest != champion)):
            arm = standing.surest if turn else champion
            moved = is_new or self.runners[arm].moved or self.runners[CONTROL].moved
            if moved and self.is_ahead(arm):
                self.challenge(arm)
        while self.has_rivals():
            rival = self.rivals.winners[1]
            moved = is_new or self.runners[champion].moved or self.runners[rival].moved
            if rival == standing.survivor and not moved:
                break
            standing.survivor, critical = rival, self.drop_at
            if self.joint.log_e(champion, rival, -self.margin, critical, critical) < critical:
                break
            self.runners[rival].dropped, self.dropped[standing.n_dropped] = True, rival
            standing.n_dropped += 1
            self.rivals.rescore(rival, -math.inf)

    def crown(self, champion: int) -> None:
        standing = self.standing[0]
        old, standing.champion = standing.champion, champion
        for arm in self.dropped[: standing.n_dropped]:
            self.runners[arm].dropped = False
            self.rivals.rescore(arm, self.score(arm))
        standing.n_dropped = 0
        for arm in (old, champion):
            self.rivals.rescore(arm, self.score(arm))

    def challenge(self, arm: int) -> None:
        """Compare a variant with the control, and lower the p-value if it can be."""
        runner, status = self.runners[arm], self.status[0]
        pulls = self.arms[arm].pulls + self.arms[CONTROL].pulls
        if runner.proven and pulls <= runner.checked + runner.checked // _RECHECK_SHARE:
            return
        runner.checked, variants = pulls, status.n_arms - 1
        to_beat = status.p_value if runner.proven else max(status.p_value, status.level)
        log_e = self.joint.log_e(arm, CONTROL, self.margin, math.log(variants / to_beat), math.inf)
        p_value = max(variants * math.exp(-log_e), SMALLEST_P)
        runner.proven |= p_value <= status.level
        status.p_value = min(status.p_value, p_value)

    def score(self, arm: int) -> float:
        """An arm's score among `rivals`."""
        if arm == self.standing[0].champion or self.runners[arm].dropped:
            return -math.inf
        scores = self.bounded_by.by_upper.scores
        return scores[scores.size // 2 + arm]

    def is_ahead(self, arm: int) -> bool:
        control, entry = self.arms[CONTROL], self.arms[arm]
        return entry.pulls > 0 and entry.estimate > control.estimate + self.margin

    def has_rivals(self) -> bool:
        standing = self.standing[0]
        return standing.n_dropped + (standing.champion != CONTROL) < self.status[0].n_arms - 1

    def needs_proof(self) -> bool:
        champion = self.standing[0].champion
        return champion != CONTROL and not self.runners[champion].proven

    def leader(self) -> int:
        return self.bounded_by.leader()

    def rival(self) -> int:
        """The variant most likely to overtake the champion; the control, if all are dropped."""
        return self.rivals.winners[1] if self.has_rivals() else CONTROL

    def winner(self) -> int:
        return UNDECIDED if self.has_rivals() or self.needs_proof() else self.standing[0].champion

    def finished(self, budget: int) -> bool:
        return self.status[0].pulls >= budget or self.winner() != UNDECIDED

    def decide(self) -> tuple[int, float, bool, int]:
        """If unsettled: the proven variant with the highest estimate, or else the leader."""
        arm, status = self.winner(), self.status[0]
        if arm == UNDECIDED:
            arm, highest = self.leader(), -math.inf
            for other in range(1, status.n_arms):
                if self.runners[other].proven and self.arms[other].estimate > highest:
                    arm, highest = other, self.arms[other].estimate
        return arm, status.p_value, bool(self.runners[arm].proven), status.pulls


AnyExperiment = Experiment | Race


def experiment_kind(evidence: str) -> type[Experiment] | type[Race]:
    """A named confidence sequence runs the paper's algorithm, which bounds each arm separately."""
    return Race if evidence == "auto" else Experiment
