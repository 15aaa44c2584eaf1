"""A method for streams: a policy, a confidence sequence and an online rule."""

from typing import Any, ClassVar

from ..core.method import Method
from ..evidence.sequences import check_sequence
from ..fdr import online_rule
from .driver import check_stream_policy


class StreamMethod(Method):
    """One contender in a comparison on a stream.

    Attributes:
        policy: "lucb", "uniform", or anything else that `Method` takes.
        evidence: "auto" for the joint test; or "lil", "bounded" or "robust" for separate bounds.
        rule: The online rule's name, or `{"name": ..., **options}`.
        label: Its name in results; by default `policy/evidence`, and the rule unless it is LOND.
    """

    entry_points: ClassVar[str] = "bmt_gym.stream_policies"

    rule: Any = "lond"

    def _check_parts(self) -> None:
        check_stream_policy(self.make_policy())
        check_sequence(self.evidence)
        online_rule(self.rule, fdr=1 - 1e-9)  # the scenario's level is not known yet
