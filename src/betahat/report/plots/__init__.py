"""Figures. The module here named after a result's package draws it."""

import functools
from typing import TYPE_CHECKING, Any

from betahat.core.options import strict_options
from betahat.report.plots.library import drawing_lock
from betahat.report.views import import_beside

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@functools.singledispatch
def _draw(result: object, **options: Any) -> "Figure":
    raise NotImplementedError(type(result))


draws = _draw.register


def plot(result: object, **options: Any) -> "Figure":
    import_beside(__name__, result)
    with drawing_lock:
        return strict_options(_draw.dispatch(type(result)))(result, **options)
