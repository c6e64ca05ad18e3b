"""Giving and collecting our own warnings.

`warnings.catch_warnings` swaps the filters of the whole process, so two threads that use it can
leave everybody's warnings off. What is collected here belongs to one call alone.
"""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from betahat.core.errors import BetahatWarning

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    """Give a `BetahatWarning` at the caller's own line, unless warnings are being collected."""
    if (collected := _collected.get()) is not None:
        collected.append(message)
    else:
        warnings.warn(message, BetahatWarning, stacklevel=_level_of_caller())


def _level_of_caller() -> int:
    """The stack level, counted from `warn`, of the code that called into betahat."""
    packages = []
    frame = inspect.currentframe()
    while frame is not None:
        packages.append(frame.f_globals.get("__name__", "").partition(".")[0])
        frame = frame.f_back
    return max(level for level, package in enumerate(packages) if package == "betahat") + 1


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The messages that `warn` is given inside the block, which are not shown.

    It covers this thread and the work that it hands to `map_ordered`. Do not yield inside the
    block: a generator's caller would be muted too.
    """
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
