"""The record of a run's calls, from which it resumes. docs/discover.md has its format."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..io.folder import claim_folder, versions

FORMAT = 1
_SYNC_SECONDS = 0.1  # a kill loses no line, and a power cut only those of quicker calls than this

Call = dict[str, Any]


def has_ended(call: Call) -> bool:
    return call.get("value") is not None or call.get("error") is not None


class Journal:
    """`calls` are in the order asked. Each line of any `file` gives some fields of one of them."""

    def __init__(self, calls: list[Call], file: BinaryIO | None = None) -> None:
        self.calls, self.file, self._written, self._synced = calls, file, len(calls), 0.0

    def note(self, number: int, fields: Call) -> None:
        """An outcome is written at once. An ask may wait for `write_up_to`."""
        if self.file is not None:
            self.file.write(json.dumps({"call": number, **fields}).encode() + b"\n")
            if "arm" not in fields:
                self.write_up_to(len(self.calls))
                if time.monotonic() > self._synced + _SYNC_SECONDS:
                    os.fsync(self.file.fileno())
                    self._synced = time.monotonic()
        _merge(self.calls, number, fields)

    def write_up_to(self, number: int) -> None:
        if self.file is not None and number >= self._written:
            self.file.flush()
            self._written = len(self.calls)


@contextlib.contextmanager
def open_journal(folder: Path, test: dict[str, Any]) -> Iterator[Journal]:
    """Hold the folder, which must be new or be that of the same `test`."""
    manifest = {"format": FORMAT, **test, "versions": versions()}
    path, calls = folder / "journal.jsonl", list[Call]()
    with claim_folder(folder / "test.json", manifest, any_versions=True), path.open("ab") as file:
        text = path.read_bytes()
        *lines, torn = text.split(b"\n")  # a line that was being written had not counted
        for number, line in enumerate(lines, 1):
            try:
                fields = json.loads(line)
                _merge(calls, place := fields.pop("call"), fields)
                _check(calls[place], test)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise ValueError(
                    f"line {number:,} of {path} is damaged. Delete it and all that follow, and "
                    "those calls are made again"
                ) from None
        file.truncate(len(text) - len(torn))
        del text, lines
        yield Journal(calls, file)
        os.fsync(file.fileno())


def _merge(calls: list[Call], number: int, fields: Call) -> None:
    if number == len(calls):
        calls.append({})
    calls[number].update(fields)


def _check(call: Call, test: dict[str, Any]) -> None:
    """Compiled code checks no index."""
    range(test["arms"]["count"]).index(call["arm"])
    float(call.get("value") or 0)
    if test["items"]:
        range(test["items"]["count"]).index(call["item"])
        side, *terms = call["bet"]
        if side not in (0, 1) or len(terms) != 3 or not min(terms) >= 0:
            raise ValueError
