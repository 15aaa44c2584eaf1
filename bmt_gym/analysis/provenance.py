"""How an analysis came about: the options that it was given, and the checks that it ran."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ..core.method import name_of

Test = Literal["threshold", "ranks", "groups"]


class Check(NamedTuple):
    """One that failed has raised an error. A `finding` is what it saw, short of that."""

    columns: tuple[str, ...] = ()
    finding: str = ""


class Provenance(NamedTuple):
    """`options` are the keywords of `analyze` that differ from its defaults, as plain values."""

    test: Test
    options: dict[str, Any]
    checks: dict[str, Check]

    @classmethod
    def of(cls, test: Test, function: Callable[..., Any], arguments: dict[str, Any]) -> Self:
        options: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                options |= arguments[name]
            elif parameter.kind is parameter.KEYWORD_ONLY:
                given = arguments[name]
                is_part = name in ("rule", "policy") and given is not None
                if (plain := name_of(given) if is_part else _plain(given)) != parameter.default:
                    options[name] = plain
        return cls(test, options, {})

    def names(self, option: str) -> list[str]:
        """The columns or arms that an option gave."""
        given = self.options.get(option, ())
        return [str(name) for name in (given if isinstance(given, tuple) else [given])]

    def ran(self, check: str, columns: Iterable[str] = (), finding: str = "") -> None:
        earlier = self.checks.get(check, Check())
        self.checks[check] = Check((*earlier.columns, *columns), earlier.finding or finding)


def _plain(given: Any) -> Any:
    if np.iterable(given) and not isinstance(given, str):
        return tuple(map(_plain, given))
    return given.item() if isinstance(given, np.generic) else given
