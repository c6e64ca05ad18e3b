"""Numba's disk cache, made so that no fault of the disk can cost more than a compilation."""

import contextlib
import pickle
import sys
import threading
import zlib
from collections.abc import Callable
from typing import Any

from numba.core import caching, serialize

from betahat.core.progress import is_watched

_has_announced = threading.Event()


def _announce(outlook: str) -> None:
    if is_watched() and not _has_announced.is_set():
        _has_announced.set()
        print(f"betahat is compiling for this machine; {outlook}.", file=sys.stderr)


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would load without complaint, and then crash or give wrong numbers."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, content = payload
        if zlib.crc32(content) != checksum:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(target_context, pickle.loads(content))


class _MendingCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, target_context)
        except Exception:  # damage can surface as nearly any error of pickle
            compiled = None
            try:
                self.flush()
            except OSError:
                self.disable()
        if compiled is None:
            _announce("later runs start at once")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk, or another user's files
            super().save_overload(signature, compiled)


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce("to keep the result, set NUMBA_CACHE_DIR to a folder that can be written to")


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _MendingCache(function)
    except RuntimeError:  # no folder can be written to
        return _NoCache()
