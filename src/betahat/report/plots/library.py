"""matplotlib, which is made for one thread and keeps its settings in one place for all."""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

drawing_lock = threading.RLock()


def _import_whatever_the_backend() -> Any:
    """A bad MPLBACKEND stops the import, as a notebook's does in the programs that it starts."""
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return importlib.import_module("matplotlib")
    backend = os.environ.pop("MPLBACKEND")
    try:
        module = importlib.import_module("matplotlib")
    finally:
        os.environ["MPLBACKEND"] = backend
    with contextlib.suppress(ValueError):
        module.rcParams["backend"] = backend
    return module


matplotlib = _import_whatever_the_backend()


@contextlib.contextmanager
def default_style() -> Iterator[None]:
    """Set aside the program's style, which every artist reads. Without one, nothing is changed.

    `rc_context` would put back every setting, and so undo what another thread has set meanwhile.
    """
    settings, defaults = matplotlib.rcParams, matplotlib.rcParamsDefault
    with drawing_lock:
        # Reading the backend would choose one, and import pyplot.
        names = (name for name in defaults if not name.startswith(("backend", "interactive")))
        styled = {name: settings[name] for name in names if settings[name] != defaults[name]}
        settings.update({name: defaults[name] for name in styled})
        try:
            yield
        finally:
            settings.update(
                {name: value for name, value in styled.items() if settings[name] == defaults[name]}
            )
