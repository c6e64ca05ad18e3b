"""The fits of all the windows, in runs that threads share out."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import FloatArray, as_slice
from betahat.core.errors import DataError
from betahat.core.options import whole_number
from betahat.core.threads import run_all, spans
from betahat.formula.design import Design
from betahat.linear.size import require_width
from betahat.series.kernels.windows import LANES, Windows, fit_windows
from betahat.series.window_bounds import Layout

MAX_COLUMNS = 200
_WINDOWS_PER_TASK = 25_000


def roll(design: Design, layout: Layout, min_rows: int | None) -> FloatArray:
    require_width(design, MAX_COLUMNS)
    width = design.blueprint.width + 1
    order = layout.order
    n_rows = design.table.n_rows
    fewest = width if min_rows is None else whole_number("min_rows", min_rows, width)
    if design.n_rows == n_rows:
        counted, usable = None, order
    else:
        is_usable = np.zeros(n_rows, bool)
        is_usable[design.selection.positions] = True
        counted = np.concatenate([[0], np.cumsum(is_usable[order])])
        usable = order[is_usable[order]]
    everyone = replace(design, selection=replace(design.selection, index=None))
    results, size = np.empty((2 * width + 1, n_rows)), width * (width + 1) // 2
    if order.size < n_rows:
        results[:] = np.nan
    any_wanted = []

    def of_span(span: slice) -> None:
        starts, stops = layout.starts[span], np.arange(span.start, span.stop) + 1
        length = stops - starts
        if counted is not None:
            starts, stops = counted[starts], counted[stops]
        is_wanted = stops - starts >= fewest
        if min_rows is None:
            is_wanted &= layout.is_full[span] & (2 * (stops - starts) >= length)
        any_wanted.append(is_wanted.any())
        rows = usable[starts[0] : stops[-1]]
        weights = (
            np.ones(rows.size)
            if design.roles.weights is None
            else design.roles.weights.values[rows]
        )
        room = (
            np.empty(size * (int((stops - starts).max()) + 1)),
            np.empty(size),
            np.empty(width),
            np.empty(width),
        )
        lanes = (np.zeros(size * LANES), np.zeros(width * LANES), np.empty((3 + width) * LANES))
        columns = everyone.block(as_slice(rows), np.zeros(width), weighted=False)
        state = Windows(
            width,
            rows.size,
            design.blueprint.intercept,
            columns,
            weights,
            *room,
            *lanes,
            np.empty(width * (2 * width + 1)),
            np.empty(2, np.int64),
        )
        out = np.empty((2 * width + 1, is_wanted.size))
        fit_windows(state, starts - starts[0], stops - starts[0], is_wanted, np.zeros(LANES), out)
        out[-1] = stops - starts
        results[:, as_slice(order[span])] = out

    longest = int((np.arange(order.size) - layout.starts).max(initial=0))
    run_all(of_span, spans(order.size, max(_WINDOWS_PER_TASK, 8 * longest)), design.n_jobs)
    if not any(any_wanted):
        raise DataError(
            f"No window ({layout.description}) has enough complete rows for {width - 1}"
            " coefficients. Change its length, or set min_rows=."
        )
    return results
