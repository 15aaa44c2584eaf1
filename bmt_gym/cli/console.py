"""What every command shares: plain output, and errors without tracebacks."""

import _thread
import gc
import os
import sys
import threading
import tomllib
from collections.abc import Callable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ..extras import MissingExtraError


def run(app: Callable[[], Any]) -> None:
    """Run a command line, turning bad input into a message and exit status 2."""
    sys.path.append(os.getcwd())  # finds a user's own modules; last, so that they shadow nothing
    sys.unraisablehook = _repeat_swallowed_interrupt
    try:
        app()
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # spares the exit a third of a second of collecting Numba's objects


def _repeat_swallowed_interrupt(unraisable: Any) -> None:
    """Ctrl-C is lost if it lands in one of the compiler's callbacks, so it is sent again."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.001, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def show(*parts: Any, stderr: bool = False) -> None:
    """Print text as it is, and tables in full, however narrow the terminal."""
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr, width=1000)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))


def table(*headers: str, numeric: bool = True) -> Table:
    """A table whose columns after the first are aligned for numbers, if `numeric`."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, header in enumerate(headers):
        result.add_column(header, justify="right" if numeric and position else "left")
    return result


def parse_changes(assignments: list[str]) -> dict[str, Any]:
    """`FIELD=VALUE` pairs, in which a value is TOML, or else plain text."""
    changes = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--set takes FIELD=VALUE, not {assignment!r}")
        changes[name.strip()] = parse_value(text)
    return changes


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}
