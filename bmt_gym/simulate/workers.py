"""Runs pieces of work here, in local processes, or on a Dask cluster."""

import concurrent.futures
import contextlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from .. import interrupts
from ..checks import check_whole
from ..extras import needs_extra
from ..progress import with_progress

Result = TypeVar("Result")

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_CONNECT_SECONDS = 10


def count_workers(workers: int | None, scheduler: str | None) -> int:
    """The local processes to use: by default, one for each core."""
    import loky

    if workers is not None and scheduler is not None:
        raise ValueError("give workers or a scheduler, not both")
    return loky.cpu_count() if workers is None else check_whole("workers", workers, 1, 1024)


def run_all(
    function: Callable[[Any], Result],
    pieces: Sequence[Any],
    workers: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Each piece's position and result, as they finish. Few results are held at a time."""
    at_first = "Starting workers, which compile on the first run"
    if scheduler is not None and pieces:
        results = _on_cluster(function, pieces, scheduler)
    elif min(workers, len(pieces)) > 1:
        results = _in_processes(function, pieces, min(workers, len(pieces)))
    else:
        at_first = "Simulating"
        results = ((position, function(piece)) for position, piece in enumerate(pieces))
    with contextlib.closing(results):  # type: ignore[type-var]
        shown = with_progress(results, "Simulating", len(pieces), at_first)
        yield from shown if progress else results


def _in_processes(function: Any, pieces: Sequence[Any], workers: int) -> Iterator[tuple[int, Any]]:
    import loky

    pool = loky.ProcessPoolExecutor(
        workers, initializer=_die_with, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        with _deaf_to_interrupts():
            pool.submit(int)  # starts the workers, which inherit the deafness
        yield from _few_at_a_time(pool, function, pieces, lambda: 3 * workers)
    except loky.BrokenProcessPool as error:
        cause = str(error).partition("\n")[0]
        raise OSError(f"a worker process died: {cause}") from error
    finally:
        pool.shutdown(kill_workers=True)


def _on_cluster(function: Any, pieces: Sequence[Any], address: str) -> Iterator[tuple[int, Any]]:
    with needs_extra("cluster"):
        import distributed

    with distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        pool = client.get_executor(pure=False)
        try:
            yield from _few_at_a_time(
                pool, function, pieces, lambda: 3 * max(sum(client.nthreads().values()), 1)
            )
        except (distributed.KilledWorker, concurrent.futures.CancelledError) as error:
            raise OSError(f"the cluster at {address} lost a piece of work: {error}") from error


def _few_at_a_time(
    pool: Any, function: Any, pieces: Sequence[Any], capacity: Callable[[], int]
) -> Iterator[tuple[int, Any]]:
    waiting = enumerate(pieces)
    running: dict[concurrent.futures.Future[Any], int] = {}
    while True:
        for position, piece in itertools.islice(waiting, max(capacity() - len(running), 0)):
            running[pool.submit(function, piece)] = position
        if not running:
            return
        done, _ = concurrent.futures.wait(running, 5, concurrent.futures.FIRST_COMPLETED)
        for future in done:
            yield running.pop(future), future.result()


@contextlib.contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, and only the parent should answer it."""
    from multiprocessing import resource_tracker

    with interrupts.held(), contextlib.ExitStack() as stack:
        if os.name == "posix":
            resource_tracker.ensure_running()  # starting it would unblock the signal
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
