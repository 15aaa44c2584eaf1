"""Progress on standard error, if that is a terminal. It leaves nothing behind."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Step = TypeVar("Step")

is_command = False  # the command line sets it; a program hears of compiling only beside a bar
_display: Any = None  # one for all, since a terminal can redraw only one


def with_progress(
    steps: Iterable[Step], doing: str, total: int, at_first: str | None = None
) -> Iterator[Step]:
    """`steps`, with a bar. `at_first` is its label until the first step is done."""
    with progress_line(at_first or doing, total) as update:
        for step in steps:
            update(description=doing, advance=1)
            yield step


def on_terminal() -> bool:
    """Beside a bar, Rich stands in for the stream, and Rich 14 denies being a terminal."""
    return _display is not None or bool(sys.stderr and sys.stderr.isatty())


def compiling() -> contextlib.AbstractContextManager[Any]:
    """Says why nothing seems to be happening."""
    if is_command or _display is not None:
        return progress_line("Compiling, on the first run only", None)
    return contextlib.nullcontext()


@contextlib.contextmanager
def progress_line(label: str, total: float | None) -> Iterator[Any]:
    """Gives a function that takes the changes of Rich's `Progress.update`."""
    global _display
    if not on_terminal():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    outer = _display
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    display = _display = outer or Progress(*columns, console=Console(stderr=True), transient=True)
    task = display.add_task(label, total=total)
    try:
        display.start()
        yield lambda **changes: display.update(task, **changes)
    finally:
        display.remove_task(task)
        if outer is None:
            _display = None
            display.stop()
