"""Thread pools for work that releases the GIL."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from typing import Any, TypeVar

from betahat.core.blas import limit_this_thread
from betahat.core.blas import single_threaded_blas as single_threaded_blas
from betahat.core.cores import usable_cores
from betahat.core.options import whole_number

T = TypeVar("T")
R = TypeVar("R")

_CELLS_WORTH_THREADS = 1_500_000
_BLAS_THREADS_FROM = 10_000  # the length of a dot product, in OpenBLAS


def thread_count(n_jobs: int | None) -> int:
    """Threads to use: all cores for None or -1, and never more than there are."""
    cores = usable_cores()
    if n_jobs is None or n_jobs == -1:
        return cores
    return min(whole_number("n_jobs", n_jobs, 1), cores)


def jobs_for(cells: int, n_jobs: int | None) -> int | None:
    """`n_jobs` for one light pass over so many values: a short one is over before threads start."""
    return n_jobs if cells >= _CELLS_WORTH_THREADS else 1


def quiet_blas(n_rows: int) -> AbstractContextManager[None]:
    """For light work on vectors. Once woken, BLAS's threads spin on the cores that ours need next."""
    return single_threaded_blas() if n_rows >= _BLAS_THREADS_FROM else nullcontext()


def map_ordered(
    work: Callable[[T], R],
    items: Iterable[T],
    n_jobs: int | None,
    stop: threading.Event | None = None,
) -> Iterator[R]:
    """`work` on each item, in threads, with the results in the order of the items.

    Callers merge in that order, so the number of threads changes no digit. Only a few results
    wait at a time, which bounds memory and lets Ctrl-C through. `stop` is then set, for long
    tasks to notice.
    """
    count = len(items) if isinstance(items, Sized) else sys.maxsize
    if count <= 1:
        yield from map(work, items)
        return
    threads = min(thread_count(n_jobs), count)
    with single_threaded_blas():
        if threads == 1:
            yield from map(work, items)
            return
        # A pool inherited through fork hangs, so each call has its own.
        pool = ThreadPoolExecutor(threads, initializer=limit_this_thread)
        try:
            waiting: deque[Future[R]] = deque()
            for item in items:
                waiting.append(pool.submit(copy_context().run, work, item))
                if len(waiting) > 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BaseException:
            if stop is not None:
                stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(
    work: Callable[[T], object],
    items: Sequence[T],
    n_jobs: int | None,
    stop: threading.Event | None = None,
) -> None:
    """`work` on each item, for work that writes its own results."""
    deque(map_ordered(work, items, n_jobs, stop), maxlen=0)


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` cut into runs of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def run_team(work: Callable[..., object], arguments: Sequence[Sequence[Any]]) -> None:
    """Calls that wait for each other, and so must all start or none, even under Ctrl-C."""
    if len(arguments) == 1:
        work(*arguments[0])
        return
    go_ahead: Future[None] = Future()

    def member(member_arguments: Sequence[Any]) -> None:
        go_ahead.result()
        work(*member_arguments)

    with ThreadPoolExecutor(len(arguments)) as pool:
        try:
            members = [pool.submit(member, member_arguments) for member_arguments in arguments]
            go_ahead.set_result(None)
        finally:
            go_ahead.cancel()  # does nothing once it is set
        for running in members:
            running.result()
