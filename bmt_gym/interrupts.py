"""Ctrl-C, in the places where Python's own answer to it would be lost or would be a traceback."""

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

STATUS = 130  # what a shell reports for Ctrl-C
_GRACE_SECONDS = 5


@contextlib.contextmanager
def held(try_at_once: bool = False) -> Iterator[None]:
    """Ctrl-C waits until the block ends. If it is tried at once, it waits only if that is lost."""
    answer = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(answer):
        yield
        return
    heard: list[Any] = []

    def hear(*details: Any) -> None:
        heard.append(details)
        if try_at_once:
            answer(*details)

    signal.signal(signal.SIGINT, hear)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, answer)
        if heard and not isinstance(sys.exception(), KeyboardInterrupt):
            answer(*heard[0])


@contextlib.contextmanager
def exit_quietly() -> Iterator[None]:
    """Ctrl-C unwinds the block once, and then exits with `STATUS`, whatever error it has become.

    An extension module that is loading may turn it into an `ImportError`, for one.
    """
    before = signal.getsignal(signal.SIGINT)
    if before is signal.SIG_IGN:  # a job in the background
        yield
        return
    listener = _Listener()
    sys.unraisablehook = listener.hear_again
    try:
        signal.signal(signal.SIGINT, listener.hear)
        yield
    finally:
        listener.is_unwinding = True
        if listener.has_heard:
            sys.exit(STATUS)
        signal.signal(signal.SIGINT, before)


class _Listener:
    has_heard = is_unwinding = False

    def hear(self, *_: Any) -> None:
        """A second Ctrl-C would break into the tidying up, so it does nothing."""
        if not self.has_heard:
            self.has_heard = True
            threading.excepthook = lambda _: None  # a pool's threads fail as it is torn down
            _thread.start_new_thread(_exit_later, ())
        if not self.is_unwinding:
            self.is_unwinding = True
            raise KeyboardInterrupt

    def hear_again(self, unraisable: Any) -> None:
        """Python drops an exception in a destructor or a callback from C, so it is sent again."""
        if unraisable.exc_type is KeyboardInterrupt:
            self.is_unwinding = False
            _thread.start_new_thread(_resend, ())
        elif not self.has_heard:
            sys.__unraisablehook__(unraisable)


def _resend() -> None:
    time.sleep(0.001)
    _thread.interrupt_main()


def _exit_later() -> None:
    """In case someone's `except` swallowed it. Every file is written so as to survive a kill."""
    time.sleep(_GRACE_SECONDS)
    os._exit(STATUS)
