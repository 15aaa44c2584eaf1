"""Puts the arms that read far above the threshold first, until they are found or fall back.

Robust scores cannot tell such an arm from an outlier, or from a modest effect. One more sample can,
and if the reading was real, no arm is nearer to discovery.
"""

import math

from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import kernel

_FAR_OUT = 4.0  # in sigmas
_TRIAL_PULLS = 16  # after these, a leader must have earned its place with evidence
_FIRST = 1e4  # above any ordinary score
_TURN = 100.0  # above any difference in evidence, so each leader is served before any is again


@kernel
def lead(ledger: Ledger, arm: int, noise: float) -> float:
    """A leader's score, or 0 for any other arm. `noise` is the observed share of `sigma`."""
    entry = ledger.arms[arm]
    if entry.location <= _FAR_OUT * noise:
        return 0.0
    signs = int(entry.location > _FAR_OUT) + int(entry.log_e > 0) + int(entry.pulls < _TRIAL_PULLS)
    if signs < 2:
        return 0.0
    # A batch at most doubles a leader's samples, and stops at those that should get it rejected.
    expected = entry.log_e + max(entry.log_e, 0.0) * entry.pending / entry.pulls
    if entry.pending >= min(entry.pulls, _TRIAL_PULLS) or expected > ledger.next_bar():
        return 0.0
    evidence = min(max(entry.log_e, -_TURN / 4), _TURN / 2)
    return _FIRST - _TURN * entry.pending + evidence + 1e-3 * math.log(entry.location)
