"""After an install, a spare core compiles kNN and boosting while this process does all that comes before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from betahat.core.threads import thread_count

_SCRIPT = """
import gc, os
gc.disable()
import betahat
data = dict(x=list(range(40)), y=list(range(40)))
betahat.knn("y ~ x", data).predict(data)
betahat.boost("y ~ x", data, n_estimators=1)
os._exit(0)  # someone is waiting, and there is nothing to tidy
"""
_begun: ContextVar[Callable[[], object] | None] = ContextVar("begun", default=None)


@contextmanager
def compiling_boosting(is_wanted: bool, n_jobs: int | None) -> Iterator[Callable[[], object]]:
    """Gives a function that waits for it. Of nested uses, the outermost starts the process."""
    if (begun := _begun.get()) is not None or not is_wanted or thread_count(n_jobs) < 2:
        yield begun or (lambda: None)
        return
    from betahat.core.jit import compiling_meanwhile
    from betahat.trees.engine.kernels.boosting import boost_rounds

    with compiling_meanwhile(boost_rounds, _SCRIPT) as wait:
        token = _begun.set(wait)
        try:
            yield wait
        finally:
            _begun.reset(token)
