"""What every command shares: plain output, and errors without tracebacks."""

import gc
import io
import itertools
import os
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table
from typer.core import TyperCommand

from .. import __version__, interrupts, progress
from ..extras import MissingExtraError

# All but the tab and the line break; and the marks that reverse the direction of text.
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Command(TyperCommand):
    """Shows its help as written, and refuses a repeated option that holds only one value."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        documented: list[Any] = [self, *self.params]
        for part in documented:
            part.help = part.help and escape(part.help)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(order).items():
            if times > 1 and not option.multiple:
                ctx.fail(f"{'/'.join(option.opts)} was given {times} times; give it once")
        return super().parse_args(ctx, args)


class App(typer.Typer):
    """A program whose commands are all of that kind."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode="rich",
            **settings,
        )

    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=_Command, **settings)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bmt-gym {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
]


def run(app: Callable[[], Any]) -> None:
    """Run a command line, turning bad input into a message and exit status 2."""
    sys.path.append(os.getcwd())  # finds a user's own modules; last, so that they shadow nothing
    progress.is_command = True
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack σ, or an arm's name
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make half a million objects that last, and each search for garbage visits them all.
    gc.set_threshold(500_000)
    try:
        with interrupts.exit_quietly():
            app()
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        print(safe_text(f"error: {error}"), file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # spares the exit a third of a second of collecting Numba's objects


def safe_text(text: str) -> str:
    """Keeps its lines and their indentation, but no name in it can send codes to the terminal."""
    return _CONTROL_CODE.sub(lambda code: ascii(code[0])[1:-1], text)


def show(*parts: Any, stderr: bool = False) -> None:
    """Print text as it is, and tables in full, however narrow the terminal."""
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr, width=1000)
    for part in parts:
        is_text = isinstance(part, str)
        console.print(safe_text(part) if is_text else part, soft_wrap=is_text)


def table(*headers: str, numeric: bool = True) -> Table:
    """A table whose columns after the first are aligned for numbers, if `numeric`."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, header in enumerate(headers):
        result.add_column(header, justify="right" if numeric and position else "left")
    return result


def parse_changes(assignments: list[str]) -> dict[str, Any]:
    """`FIELD=VALUE` pairs, in which a value is TOML, or else plain text."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--set takes FIELD=VALUE, not {assignment!r}")
        changes = combine(changes, {name.strip(): parse_value(text)})
    return changes


def combine(*groups: dict[str, Any]) -> dict[str, Any]:
    """Changes from several options as one, refusing a field that two of them give."""
    fields = [field for group in groups for field in _fields(group)]
    for outer, inner in itertools.permutations(fields, 2):
        if f"{inner}.".startswith(f"{outer}."):
            raise ValueError(f"{outer} was given more than once; give it once")
    combined: dict[str, Any] = {}
    for name, value in (item for group in groups for item in group.items()):
        combined[name] = combine(combined[name], value) if name in combined else value
    return combined


def _fields(changes: dict[str, Any]) -> Iterator[str]:
    """The dotted name of each value, so that `a.b=1` and `a={b=2}` are seen to be one field."""
    for name, value in changes.items():
        if isinstance(value, dict) and value:
            yield from (f"{name}.{inner}" for inner in _fields(value))
        else:
            yield name


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}
