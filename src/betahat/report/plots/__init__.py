"""Figures. The module here named after a result's package draws it."""

import functools
from typing import Any

from matplotlib.figure import Figure

from betahat.core.options import strict_options
from betahat.report.views import import_beside


@functools.singledispatch
def _draw(result: object, **options: Any) -> Figure:
    raise NotImplementedError(type(result))


draws = _draw.register


def plot(result: object, **options: Any) -> Figure:
    import_beside(__name__, result)
    return strict_options(_draw.dispatch(type(result)))(result, **options)
