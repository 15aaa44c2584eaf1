"""Users' names within sentences."""

from collections.abc import Iterable

from ..checks import printable

_MOST_LISTED, _LONGEST_NAME = 12, 80


def quoted(names: Iterable[str] | str) -> str:
    """As in: “a”, “b” and “c”."""
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    shown = [f"“{printable(name, _LONGEST_NAME)}”" for name in names[:_MOST_LISTED]]
    return listed(shown + [f"{len(names) - len(shown):,} more"] * (len(names) > len(shown)))


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def figure(number: float) -> str:
    """A number that the user gave, in full."""
    return f"{number + 0.0:.12g}".replace("-", "−")
