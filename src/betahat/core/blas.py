"""Holding BLAS to one thread while ours work, and leaving it as it was found."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Lowered = list[tuple[Any, int]]
"""Libraries that were set to one thread, each with the count that it had."""


@functools.cache
def _libraries(per_thread: bool) -> list[Any]:
    """Those that have a limit for each calling thread, or those that have one for the process."""
    from threadpoolctl import ThreadpoolController

    def is_per_thread(library: Any) -> bool:
        is_on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
        return is_on_openmp or library.internal_api == "mkl"

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if is_per_thread(library) == per_thread]


def _set_threads(library: Any, count: int) -> None:
    """threadpoolctl lets the first thread that sets OpenBLAS's limit own it, and ignores others.

    One thread may set our limit and another lift it, and the program's own must work afterwards.
    """
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def _lower(libraries: list[Any]) -> Lowered:
    lowered = [(library, count) for library in libraries if (count := library.num_threads) != 1]
    for library, _ in lowered:
        _set_threads(library, 1)
    return lowered


def _restore(lowered: Lowered) -> None:
    for library, count in lowered:
        if library.num_threads == 1:  # otherwise the program has set its own meanwhile
            _set_threads(library, count)


class _SharedLimit:
    """The limit of the whole process: the first fit in sets it, and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.lowered: Lowered = []

    def reset_in_child(self) -> None:
        self.lock = threading.Lock()
        if self.holders:
            self.holders.clear()
            _restore(self.lowered)

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        with self.lock:
            if not self.holders:
                self.lowered = _lower(_libraries(per_thread=False))
            self.holders.add(holder)
        try:
            yield
        finally:
            with self.lock:
                if self.holders == {holder}:
                    _restore(self.lowered)
                self.holders.discard(holder)


_shared_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.reset_in_child)


def limit_this_thread() -> Lowered:
    """For the libraries that the limit of the process does not reach."""
    return _lower(_libraries(per_thread=True))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _shared_limit.held():
        lowered = limit_this_thread()
        try:
            yield
        finally:
            _restore(lowered)
