"""The decorators of all compiled code. Importing this loads Numba, so plain OLS never does."""

import functools
import os
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from betahat.core.progress import is_watched

F = TypeVar("F", bound=Callable[..., Any])
_REGROUPING = {"reassoc", "contract", "nsz"}
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _digest(folder: Path) -> str:
    sources = [
        *sorted(folder.glob("*.py")),
        *(Path(__file__).with_name(f"{name}.py") for name in ("jit", "machine", "vectors")),
    ]
    return f"{zlib.crc32(b''.join(source.read_bytes() for source in sources)):08x}"


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls, and cache it on disk. It may not allocate."""
    # Numba checks only a kernel's own file, so its name must change with its neighbours' too.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        return cast(F, numba.njit(cache=True, _nrt=False, **_COMMON, **options)(function))
    except RuntimeError:  # no folder can be written to
        announcer.has_cache = False
        return cast(F, numba.njit(_nrt=False, **_COMMON, **options)(function))


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be regrouped into vectors. The grouping is the same on every run."""
    return kernel(function, fastmath=_REGROUPING)


def _inner(function: F, **options: Any) -> F:
    compiled = numba.njit(_nrt=False, no_cpython_wrapper=True, **_COMMON, **options)(function)
    # Numba would compile it again for each constant passed to it, though LLVM folds those anyway.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return _inner(function)


def inlined(function: F) -> F:
    """A step that is merged into its callers, where constant arguments then simplify it."""
    return _inner(function, forceinline=True)


def vector_step(function: F) -> F:
    return _inner(function, fastmath=_REGROUPING)


def compile_for(function: Any, *arguments: Any) -> None:
    """Compile in this thread, where Ctrl-C can reach, before the work goes to others."""
    if not function.signatures:
        function.compile(tuple(map(numba.typeof, arguments)))


@contextmanager
def compiling_meanwhile(function: Any, script: str) -> Iterator[Callable[[], object]]:
    """Let another process fill a kernel's cache by running `script`, as one compiles on one core.

    Gives a function that waits for it. If that process fails, the kernel compiles here as usual.
    """
    folder, name = function.stats.cache_path, function.py_func.__qualname__
    is_ready = function.signatures or not folder or any(Path(folder).glob(f"*{name}*.nbi"))
    if is_ready or getattr(sys, "frozen", False) or not sys.executable:
        yield lambda: None
        return
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen([sys.executable, "-P", "-c", script], env=environment, **quiet) as helper:
        try:
            yield helper.wait
        finally:
            helper.kill()


class _Announcer(event.Listener):  # type: ignore[misc]
    has_spoken = False
    has_cache = True

    def on_start(self, happening: Any) -> None:
        is_ours = happening.data["dispatcher"].py_func.__module__.startswith("betahat.")
        if is_ours and not self.has_spoken and is_watched():
            self.has_spoken = True
            outlook = (
                "later runs start at once"
                if self.has_cache
                else "to keep the result, set NUMBA_CACHE_DIR to a folder that can be written to"
            )
            print(f"betahat is compiling for this machine; {outlook}.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


announcer = _Announcer()
event.register("numba:compile", announcer)
