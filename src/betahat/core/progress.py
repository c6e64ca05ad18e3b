"""What a long call shows on standard error, and only to a person who is watching."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Event, Thread, current_thread, main_thread
from typing import Any, TypeVar

from betahat.core.threads import map_ordered

T = TypeVar("T")
R = TypeVar("R")
Advance = Callable[[float], None]
_QUIET_SECONDS = 1.5
_is_nested = ContextVar("is_nested", default=False)
_has_bar = Event()
_previewer: ContextVar[Callable[[Any], None] | None] = ContextVar("previewer", default=None)
_WIPE = " " * len("Working: 10000 s")


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(task: str, total: float | None) -> Iterator[Advance]:
    """Gives a function to call with each amount done. The bar appears only once the work is slow."""
    if _is_nested.get() or current_thread() is not main_thread() or not is_watched():
        yield lambda _: None
        return
    started, done = time.monotonic(), 0.0
    show: Advance | None = None
    with ExitStack() as stack:
        stack.callback(_is_nested.reset, _is_nested.set(True))

        def advance(amount: float) -> None:
            nonlocal done, show
            done += amount
            if show is None and time.monotonic() - started > _QUIET_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                _has_bar.set()
                stack.callback(_has_bar.clear)
                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                handle = bar.add_task(task, total=total)
                show = lambda completed: bar.update(handle, completed=completed)  # noqa: E731
            if show is not None:
                show(done)

        yield advance


@contextmanager
def ticking() -> Iterator[None]:
    """The seconds that have passed, for slow steps with no bar, such as reading and compiling."""
    started, ended = time.monotonic(), Event()

    def tick() -> None:
        line = ""
        while not ended.wait(_QUIET_SECONDS):
            if not _has_bar.is_set():
                line = f"Working: {time.monotonic() - started:.0f} s"
                print(line, end="\r", file=sys.stderr, flush=True)
        if line:
            print(_WIPE, end="\r", file=sys.stderr, flush=True)

    clock = Thread(target=tick, daemon=True)
    if is_shown := is_watched():
        clock.start()
    try:
        yield
    finally:
        ended.set()
        if is_shown:
            clock.join()


@contextmanager
def previews(show: Callable[[Any], None]) -> Iterator[None]:
    """Have `show` called with a result that is worth reading before its slow last part is done."""
    token = _previewer.set(show)
    try:
        yield
    finally:
        _previewer.reset(token)


def preview(result: object) -> None:
    if (show := _previewer.get()) is not None:
        if is_watched():
            print(_WIPE, end="\r", file=sys.stderr, flush=True)
        show(result)


def map_showing(
    task: str, work: Callable[[T], R], items: Sequence[T], n_jobs: int | None
) -> list[R]:
    """`map_ordered`, with a progress bar."""
    results = []
    with progress(task, len(items)) as advance:
        for result in map_ordered(work, items, n_jobs):
            results.append(result)
            advance(1)
    return results
