"""Keeps calls of a user's function under way, and writes down how each one ends."""

import asyncio
import collections
import contextlib
import functools
import inspect
import os
import queue
import secrets
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from typing import Any, NamedTuple

from ..checks import check_number, printable
from .journal import Call, Journal, has_ended

_GRACE_SECONDS = 5.0
_LOOP_LOCK = threading.Lock()


class Calling(NamedTuple):
    """How calls are made. With no `executor`, they are made in the caller's own thread."""

    measure: Callable[..., Any]
    arguments: Callable[[Call], tuple[Any, ...]]
    workers: int
    executor: Executor | None
    retries: int
    retry_on: type[Exception] | tuple[type[Exception], ...]


class Workers:
    """Calls start in the order asked. None starts in the place of one that is not yet written down.

    Attributes:
        started: The number of calls, from the first, that may ever have been started.
        last_error: Of a call that failed for good.
    """

    def __init__(self, calling: Calling, journal: Journal) -> None:
        self.calling, self.journal, self.started = calling, journal, len(journal.calls)
        self.last_error: BaseException | None = None
        self.waiting = collections.deque[int]()
        self._under_way: dict[Future[float], tuple[int, int, float]] = {}
        self._ended = queue.SimpleQueue[Future[float]]()
        self._run = secrets.token_hex(8)

    def wait_for(self, number: int, seconds: float) -> bool:
        """Whether that call has ended. It gives up if no call ends for so many seconds."""
        call = self.journal.calls[number]
        while True:
            while self.waiting and len(self._under_way) < self.calling.workers:
                self.journal.write_up_to(first := self.waiting.popleft())
                self.started = max(self.started, first + 1)
                self._start(first, 1)
            if has_ended(call) and self._ended.empty():
                return True
            try:
                self._collect(self._ended.get(timeout=seconds))
            except queue.Empty:
                return False

    def wind_down(self) -> None:
        """Start nothing more, and keep the outcomes that come soon, or before Ctrl-C."""
        with contextlib.suppress(KeyboardInterrupt):
            wait(self._under_way, _GRACE_SECONDS)
        for future in list(self._under_way):
            if not future.cancel() and future.done():
                with contextlib.suppress(KeyboardInterrupt, BrokenExecutor):
                    self._collect(future, is_last=True)
        self._under_way.clear()

    def _start(self, number: int, attempts: int) -> None:
        calling, attempt = self.calling, (number, attempts, time.perf_counter())
        terms = calling.measure, calling.arguments(self.journal.calls[number])
        if calling.executor is None:
            try:
                value = _call(*terms)
            except Exception as error:
                failure = error
            else:
                return self._end(*attempt, value=value)
            return self._fail(failure, *attempt)  # out here, a retry's error is not chained to it
        future = calling.executor.submit(_call, *terms, (self._run, number, attempts))
        self._under_way[future] = attempt
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future[float], is_last: bool = False) -> None:
        attempt, error = self._under_way.pop(future), future.exception()
        if error is None:
            self._end(*attempt, value=future.result())
        elif isinstance(error, Exception) and not isinstance(error, BrokenExecutor):
            if not (is_last and isinstance(error, self.calling.retry_on)):  # a later run retries it
                self._fail(error, *attempt)
        else:
            raise error

    def _fail(self, error: Exception, number: int, attempts: int, start: float) -> None:
        if attempts <= self.calling.retries and isinstance(error, self.calling.retry_on):
            return self._start(number, attempts + 1)
        self.last_error, text = error, traceback.format_exception_only(error)[0].strip()
        self._end(number, attempts, start, error=printable(text, 500))

    def _end(self, number: int, attempts: int, start: float, **outcome: Any) -> None:
        outcome["attempts"], outcome["seconds"] = attempts, round(time.perf_counter() - start, 6)
        self.journal.note(number, outcome)


def _call(measure: Callable[..., Any], arguments: tuple[Any, ...], token: Any = None) -> float:
    """Without a `token` that differs, Dask would give two calls on one arm the same result."""
    value = measure(*arguments)
    if inspect.isawaitable(value):
        with _LOOP_LOCK:
            loop = _event_loop(os.getpid())
        value = asyncio.run_coroutine_threadsafe(_awaited(value), loop).result()
    if (number := check_number(value)) != number:
        raise ValueError("the function returned NaN")
    return number


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value


@functools.cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy with the cell. This one lasts, since clients stay with it."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:  # these two stop a loop, which must go on to pass them to the caller
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop
