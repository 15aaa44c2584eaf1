"""A method: a policy, evidence and a rejection rule, each with its options."""

import copy
import functools
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from ..evidence import make_evidence
from ..fdr import ONLINE_RULES
from ..fdr.rules import RULES, make_rule
from ..settings import Settings, import_object, name_and_options, read_toml, unknown
from .policy import Policy, as_compiled

_SHORT_NAMES = {"t-test": "uniform/t-test/final-bh", "altt": "altt/ons"}


class Method(Settings):
    """One contender in a comparison.

    Attributes:
        policy: A name, `package.module:Class`, a table `{"name": ..., **options}`, or a policy
            class or instance.
        evidence: The same, for evidence. By default `auto`, or `ranks` if there are controls.
        rule: The same, for the rejection rule, which is scored when each trial stops.
        label: Its name in results; by default `policy/evidence`.
    """

    entry_points: ClassVar[str] = "bmt_gym.policies"

    policy: Any
    evidence: Any = "auto"
    rule: Any = "e-bh"
    label: str = ""

    @model_validator(mode="after")
    def _check_and_label(self) -> Self:
        as_compiled(self.make_policy())
        self._check_parts()
        if not self.label:
            parts = [name_of(self.policy), name_of(self.evidence), name_of(self.rule)]
            usual_rule = self.rule == type(self).model_fields["rule"].default
            vars(self)["label"] = "/".join(parts[:2] if usual_rule else parts)
        return self

    def _check_parts(self) -> None:
        make_rule(self.rule)
        make_evidence(self.evidence, self.rule)

    def make_policy(self) -> Policy:
        """A fresh policy, which shares no state with any other."""
        source, options = name_and_options(self.policy)
        if isinstance(source, str):
            source = _policy_class(source, self.entry_points)
        if not callable(source) or (hasattr(source, "choose") and not isinstance(source, type)):
            return copy.deepcopy(source)
        try:
            return source(**options)
        except TypeError as error:
            raise ValueError(f"cannot make the policy {name_of(self.policy)}: {error}") from error


def load_method(source: Any, kind: type[Method] = Method) -> Method:
    """A method from `POLICY[/EVIDENCE][/RULE]`, a TOML file, a table or a policy.

    A user's own rule, with no evidence, is `POLICY//RULE`.
    """
    if isinstance(source, Method):
        fields = {name: getattr(source, name) for name in source.model_fields_set}
        return source if type(source) is kind else kind(**fields)
    if isinstance(source, Mapping):
        return kind(**source)
    if isinstance(source, Path) or (isinstance(source, str) and source.lower().endswith(".toml")):
        return kind(**files_beside(read_toml(source), Path(source).expanduser().parent))
    if not isinstance(source, str):
        return kind(policy=source)
    policy, *rest = _SHORT_NAMES.get(source, source).split("/")
    if len(rest) > 2:
        raise ValueError(f"a method is POLICY[/EVIDENCE][/RULE] or a TOML file, not {source!r}")
    is_rule = len(rest) == 1 and rest[0] in (*RULES, *ONLINE_RULES)
    parts = zip(["rule"] if is_rule else ["evidence", "rule"], rest, strict=False)
    return kind(policy=policy, label=source, **{part: name for part, name in parts if name})


def files_beside(source: Any, folder: Path) -> Any:
    """A method as a file in `folder` gives it, with the files that it names found from there."""
    if isinstance(source, str) and source.lower().endswith(".toml"):
        return folder / Path(source).expanduser()
    policy = source.get("policy") if isinstance(source, Mapping) else None
    if isinstance(policy, Mapping) and isinstance(policy.get("weights"), str):
        weights = folder / Path(policy["weights"]).expanduser()
        return {**source, "policy": {**policy, "weights": str(weights)}}
    return source


@functools.cache
def installed_policies(group: str = Method.entry_points) -> dict[str, EntryPoint]:
    """The policies that packages offer through an entry-point group."""
    return {point.name: point for point in entry_points(group=group)}


def _policy_class(name: str, group: str) -> Any:
    if ":" in name:
        return import_object(name)
    if name not in installed_policies(group):
        raise unknown("policy", name, installed_policies(group))
    return installed_policies(group)[name].load()


def name_of(part: Any) -> str:
    """What to call a policy, evidence or rule, however it was given."""
    source, _ = name_and_options(part)
    return source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
