"""Uniform sampling."""

from typing import NamedTuple

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import struct

from ..index import IndexPolicy


class Uniform(IndexPolicy):
    """Round-robin over the arms not yet rejected."""

    def index(self, view: View) -> "_FewestPulls":
        return _FewestPulls()


@struct
class _FewestPulls(NamedTuple):
    def score(self, ledger: Ledger, arm: int) -> float:
        return -float(ledger.arms[arm].pulls + ledger.arms[arm].pending)
