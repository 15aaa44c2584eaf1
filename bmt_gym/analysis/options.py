"""The keywords of `analyze`, in one form however they were given."""

import shlex
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ..checks import check_level, check_whole
from ..core.method import name_of
from ..fdr.online import ONLINE_RULES
from ..io.sources import Columns, TableFile
from ..settings import unknown
from .wells import SHAPES

MAX_PLAN = 1_000_000
_LISTS = {"value", "id", "unit", "ignore", "block", "feature", "group"}
_LISTS |= {"control", "exclude", "exclude_block"}
_IN_ORDER = ("lond", "bonferroni")  # the online rules that hold when experiments overlap
_SINGLE = ("pair", "weights", "well", "experiment", "running")


class Options(SimpleNamespace):
    """An attribute for each keyword. Those that take several names are tuples of text.

    Attributes:
        given: The keywords that differ from their defaults, as plain values.
        reading: Those that say how a file is written.
        columns: The columns of arms and measurements.
        is_online: Whether the rule takes the experiments in order.
    """

    given: dict[str, Any]
    reading: dict[str, Any]
    columns: Columns
    next: int
    repeats: int
    remaining: int | None
    rule: Any

    @classmethod
    def of(cls, arguments: dict[str, Any], defaults: dict[str, Any]) -> Self:
        fields, reading = {name: arguments[name] for name in defaults}, arguments["reading"]
        known = [*defaults, *TableFile.model_fields.keys() - {"file"}]
        for name in reading.keys() - set(known):
            raise unknown("option", name, known)
        given = {name: _plain(name, value) for name, value in fields.items()}
        given = {name: value for name, value in given.items() if value != defaults[name]} | reading
        given.pop("folder", None)  # a report shows these, and should not show a path
        fields |= {name: _listed(fields[name]) for name in _LISTS}
        for name in ("arm", "count", "successes", "trials", *_SINGLE):
            if len(names := _listed(fields[name])) > 1:
                raise ValueError(f"{name} takes one column, not {len(names)}")
            fields[name] = names[0] if names else None
        named: Any = {name: fields[name] or None for name in Columns.model_fields}
        options = cls(**fields, given=given, reading=reading, columns=Columns(**named))
        options.fdr = check_level(options.fdr)
        if not options.columns.has_counts:
            options.refuse(["running"], "{} is for counts. Of running means, keep the last alone")
        if not options.unit:
            options.refuse(["nested_units"], "{} needs --unit")
        if not options.blocks:
            options.refuse(["exclude_block"], "{} needs --block")
        options._check_rule()
        options._check_plan()
        return options

    def adding(self, more: dict[str, Any]) -> Self:
        """As if these were typed after the others."""
        lists = {name: getattr(self, name) + more[name] for name in more if name in _LISTS}
        return type(self)(**vars(self) | more | lists)

    def refuse(self, names: Iterable[str], advice: str) -> None:
        """An option that did nothing would let its user believe that it had."""
        if unused := [flag(name) for name in names if name in self.given]:
            raise ValueError(advice.format(", ".join(unused)))

    @property
    def blocks(self) -> tuple[str, ...]:
        """The columns that name blocks. A pair is a block too."""
        return (self.pair,) if self.pair else self.block

    @property
    def counts_whole_blocks(self) -> bool:
        """Whether a block that gained rows after a look would void the guarantee."""
        return bool(self.control and (self.blocks or self.ranks))

    @property
    def is_ab_test(self) -> bool:
        return bool(self.control and not (self.ranks or self.pair))

    def declared(self) -> list[str]:
        """The columns that say how rows belong together, or weigh the arms."""
        single = (getattr(self, name) for name in _SINGLE)
        return [*filter(None, single), *self.unit, *self.block]

    def _check_rule(self) -> None:
        is_history = self.experiment and self.is_ab_test
        self.rule = self.rule or ("lond" if is_history else "closed-e-bh")
        self.is_online = self.rule in list(ONLINE_RULES)
        if self.is_online and not self.experiment:
            raise ValueError(f"{self.rule} takes experiments in order, so it needs --experiment")
        if self.is_online and self.rule not in _IN_ORDER:
            raise ValueError(f"experiments may overlap, so take {' or '.join(_IN_ORDER)}")
        if self.is_online:
            advice = "if the experiments were all fixed beforehand, give --rule closed-e-bh"
            self.refuse(["weights", "replay"], "{} needs all the arms judged together: " + advice)

    def _check_plan(self) -> None:
        self.next = check_whole("next", self.next, 0, MAX_PLAN)
        if self.control and self.next == 1:
            raise ValueError("a plan against a control needs at least 2 measurements")
        if self.layout is not None and self.layout not in SHAPES:
            raise ValueError(f"layout must be {' or '.join(map(str, SHAPES))}, not {self.layout!r}")
        if self.repeats is None:
            self.repeats = MAX_PLAN if self.columns.has_counts and not self.ranks else 1
        for name, least in ("repeats", 1), ("remaining", max(self.next, 1)), ("control_wells", 1):
            if getattr(self, name) is not None:
                setattr(self, name, check_whole(name, getattr(self, name), least))
        if self.final and self.next:
            if self.remaining not in (None, self.next):
                raise ValueError(
                    "a final plan uses up all that remains: give --next as --remaining"
                )
            self.remaining = self.next
        if self.final:
            self.refuse(["replay"], "{} replays many looks, so it does not go with --final")
        if self.experiment:
            self.refuse(["next"], "{} is for one experiment: give that one a table of its own")
        if self.running:
            self.refuse(["next"], "{} plans rows of new trials, which running totals do not have")


def flag(name: str) -> str:
    return "--out-of" if name == "trials" else f"--{name.replace('_', '-')}"


def as_typed(options: dict[str, Any]) -> str:
    """Options as they can be pasted into a command."""
    words = []
    for name, given in options.items():
        for value in [None] if given is True else _listed(given):
            words += [flag(name)] if value is None else [flag(name), value]
    return shlex.join(words)


def _listed(names: Any) -> tuple[str, ...]:
    """A DataFrame's names may be numbers."""
    is_list = np.iterable(names) and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names if is_list else [] if names is None else [names])))


def _plain(name: str, given: Any) -> Any:
    if name in ("rule", "policy") and given is not None:
        return name_of(given)
    if np.iterable(given) and not isinstance(given, str):
        return tuple(_plain("", part) for part in given)
    return given.item() if isinstance(given, np.generic) else given
