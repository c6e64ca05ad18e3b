"""Numba's disk cache, made so that no fault of the disk can cost more than a compilation."""

import functools
import pickle
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

from betahat.core.progress import is_watched

# The files of this folder that shape every kernel's machine code.
_SHAPING = ("bundles", "compiler", "jit", "machine", "typing_context", "vectors")
_has_announced = threading.Event()
unsaved: list[str] = []  # why each kernel that this process could not cache was lost


@functools.cache
def _digest(folder: Path) -> str:
    shaping = (Path(__file__).with_name(f"{name}.py") for name in _SHAPING)
    sources = [*sorted(folder.glob("*.py")), *shaping]
    return f"{zlib.crc32(b''.join(source.read_bytes() for source in sources)):08x}"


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


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Each key gets files of its own, as two processes that add to one index can mix them up.

        They need no stamp of the source's time, which copying would change: the name has its digest.
        """
        key = super()._index_key(signature, codegen)
        name = f"{self._impl.filename_base}.{zlib.crc32(repr(key).encode()):08x}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, 0)
        return key


class _IfReadOnly:
    """Takes just the folders that Numba passes over because it cannot write to them."""

    def ensure_cache_path(self) -> None:
        try:
            super().ensure_cache_path()  # type: ignore[misc]
        except OSError:
            return
        raise OSError("it can be written to")


def _read_only(locator: Any) -> Any:
    class Locator(_IfReadOnly, locator):  # type: ignore[misc]
        pass

    class Files(_Checksummed):
        _locator_classes = (Locator,)

    class Cache(_Cache):
        _impl_class = Files

    return Cache


_READ_ONLY = (_read_only(caching.UserProvidedCacheLocator), _read_only(caching.InTreeCacheLocator))


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Writes where Numba would. It also reads what `betahat compile` left in a read-only install."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Numba checks only a kernel's own file, so its name must change with its neighbours' too.
        function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
        self._function = function

    def _open(self, kind: Any) -> Any:
        try:
            return kind(self._function)
        except RuntimeError:  # it has no folder
            return None

    @functools.cached_property
    def _writable(self) -> Any:
        return self._open(_Cache)

    def _readable(self) -> Iterator[Any]:
        yield from filter(None, [self._writable])
        yield from filter(None, map(self._open, _READ_ONLY))

    @property
    def cache_path(self) -> str | None:
        return None if self._writable is None else str(self._writable.cache_path)

    def is_empty(self) -> bool:
        pattern = f"*{self._function.__qualname__}*.nbi"
        return not any(any(Path(each.cache_path).glob(pattern)) for each in self._readable())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        for cache in self._readable():
            try:
                if (compiled := cache.load_overload(signature, target_context)) is not None:
                    return compiled
            except Exception:  # damage can surface as nearly any error of pickle
                try:
                    cache.flush()
                except OSError:
                    cache.disable()
        if self._writable is None:
            _announce("to keep the result, set NUMBA_CACHE_DIR to a folder that can be written to")
        else:
            _announce("later runs start at once")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._writable is None:
            unsaved.append("no folder for it can be written to")
            return
        try:
            self._writable.save_overload(signature, compiled)
        except OSError as error:  # a full disk, or another user's files
            unsaved.append(str(error))
