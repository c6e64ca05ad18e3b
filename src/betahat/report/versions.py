"""The software that a report was made with."""

import platform
from importlib.metadata import version

from betahat import __version__


def versions() -> dict[str, str]:
    libraries = {
        name: version(name) for name in ("numpy", "scipy", "numba", "polars", "matplotlib")
    }
    return {"betahat": __version__, "Python": platform.python_version(), **libraries}
