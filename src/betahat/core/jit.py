"""The decorators of all compiled code. Importing this loads Numba, so plain OLS never does."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, cast

import numba

from betahat.core.compiler import ColdStepCompiler, KernelCompiler, StepCompiler
from betahat.core.errors import OptionError
from betahat.core.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
_REGROUPING = {"reassoc", "contract", "nsz"}
_COMMON = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _refuse_uncompiled(*_: Any) -> NoReturn:
    """Kernels work on raw addresses, which Python cannot."""
    raise OptionError(
        "This needs compiled code, which NUMBA_DISABLE_JIT turns off. Trees, kNN, the lasso and"
        " elastic net, absorbed effects, trailing windows in formulas, rolling fits, forecasts and"
        " GARCH cannot run without it. Unset NUMBA_DISABLE_JIT."
    )


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls, and cache it on disk. It may not allocate."""
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_uncompiled)
    compiled = numba.njit(pipeline_class=KernelCompiler, **_COMMON, **options)(function)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be regrouped into vectors. The grouping is the same on every run."""
    return kernel(function, fastmath=_REGROUPING)


def _inner(function: F, compiler: type = StepCompiler, **options: Any) -> F:
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(pipeline_class=compiler, no_cpython_wrapper=True, **_COMMON, **options)(
        function
    )
    # Numba would compile it again for each constant passed to it, though LLVM folds those anyway.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a function that only compiled code calls. If it has a loop, it is never inlined."""
    return _inner(function)


def cold_step(function: F) -> F:
    """A step that takes too little of the time to be worth unrolling or vectorising."""
    return _inner(function, ColdStepCompiler)


def inlined(function: F) -> F:
    """A step that is merged into its callers, where constant arguments then simplify it."""
    return _inner(function, forceinline=True)


def vector_step(function: F) -> F:
    return _inner(function, fastmath=_REGROUPING)


def compile_for(function: Any, *arguments: Any) -> None:
    """Compile in this thread, where Ctrl-C can reach, before the work goes to others."""
    if function is _refuse_uncompiled:
        _refuse_uncompiled()
    if not function.signatures:
        function.compile(tuple(map(numba.typeof, arguments)))


def _awaits_caching(function: Any) -> bool:
    if function is _refuse_uncompiled or function.signatures:
        return False
    return bool(function._cache.cache_path and function._cache.is_empty())


@contextmanager
def compiling_meanwhile(function: Any, script: str) -> Iterator[Callable[[], object]]:
    """Let another process fill a kernel's cache by running `script`, as one compiles on one core.

    Gives a function that waits for it. If that process fails, the kernel compiles here as usual.
    """
    if not _awaits_caching(function) or getattr(sys, "frozen", False) or not sys.executable:
        yield lambda: None
        return
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen([sys.executable, "-P", "-c", script], env=environment, **quiet) as helper:
        try:
            yield helper.wait
        finally:
            helper.kill()
