"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps imports, so that a missing package is reported with the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, from the {extra} extra: "
            f'run `pip install ".[{extra}]"` in a clone of bmt-gym'
        ) from error
