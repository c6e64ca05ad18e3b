"""A forked process inherits polars' pool without its threads, and would wait for them for ever."""

import contextlib
import os
import sys
from pathlib import Path

from betahat.core.errors import BetahatError

_THREAD_NAMES = ("polars-0", "async-executor", "tokio-")


class _Inheritance:
    def __init__(self) -> None:
        self.has_threads = False
        self.has_lost_threads = False

    def before_fork(self) -> None:
        if "polars" in sys.modules and not self.has_threads:
            self.has_threads = any(name.startswith(_THREAD_NAMES) for name in _thread_names())

    def in_child(self) -> None:
        self.has_lost_threads = self.has_threads


def _thread_names() -> list[str]:
    """Only Linux tells them, and only there is forking a default."""
    names = []
    for thread in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # it has just ended
            names.append((thread / "comm").read_text(errors="replace"))
    return names


_inheritance = _Inheritance()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_inheritance.before_fork, after_in_child=_inheritance.in_child)


def require_polars_threads(task: str) -> None:
    if _inheritance.has_lost_threads:
        raise BetahatError(
            f"{task} needs polars, which would hang: this process was forked from one that had"
            " already used it. Start the pool with multiprocessing.get_context('spawn'), or use"
            " threads."
        )
