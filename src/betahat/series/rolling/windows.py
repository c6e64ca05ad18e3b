"""The fits of all the windows, in runs that threads share out."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, as_slice
from betahat.core.options import whole_number
from betahat.core.threads import run_all, spans
from betahat.design.design import Design
from betahat.series.rolling.bounds import Layout
from betahat.series.rolling.errors import WindowErrors
from betahat.series.rolling.kernels.serial import SERIAL_WORK_ROWS
from betahat.series.rolling.kernels.state import (
    BLOCKS,
    CLASSICAL,
    LANES,
    SANDWICH,
    SERIAL,
    Decaying,
    Sandwich,
    Serial,
    Windows,
)
from betahat.series.rolling.kernels.windows import fit_windows

_WINDOWS_PER_TASK = 25_000
_MOST_PREFIX_VALUES = 1_000_000  # keeping prefixes saves time, but an expanding window has no end


@dataclass(frozen=True, eq=False)
class CompleteRows:
    """The rows of a layout that have every value, and the windows that hold enough of them."""

    layout: Layout
    rows: IntArray  # in the layout's order
    counted: IntArray | None  # how many lie before each place; None if all rows are complete
    fewest: int
    needs_full_span: bool

    @classmethod
    def of(cls, design: Design, layout: Layout, min_rows: int | None) -> "CompleteRows":
        plan, order = design.blueprint, layout.order
        # A factor's columns are not counted, since later rows may bring more levels.
        fewest = 1 + plan.width
        for term in plan.terms:
            if any(plan.variables[index].kind == "factor" for index in term.variables):
                fewest -= len(term.columns)
        if min_rows is not None:
            fewest = whole_number("min_rows", min_rows, fewest)
        if design.n_rows == design.table.n_rows == order.size:
            return cls(layout, order, None, fewest, min_rows is None)
        is_complete = np.zeros(design.table.n_rows, bool)
        is_complete[design.selection.positions] = True
        counted = np.concatenate([[0], np.cumsum(is_complete[order])])
        return cls(layout, order[is_complete[order]], counted, fewest, min_rows is None)

    @property
    def places(self) -> IntArray:
        """Those of `rows` in the layout."""
        return (
            np.arange(self.rows.size)
            if self.counted is None
            else np.flatnonzero(np.diff(self.counted))
        )

    def windows(self, span: slice) -> tuple[IntArray, IntArray, BoolArray]:
        """For those that end in `span`: where they start and stop in `rows`, and if they count."""
        starts, stops = self.layout.starts[span], np.arange(span.start, span.stop) + 1
        length = stops - starts
        if self.counted is not None:
            starts, stops = self.counted[starts], self.counted[stops]
        is_wanted = stops - starts >= self.fewest
        if self.needs_full_span:
            is_wanted &= self.layout.is_full[span] & (2 * (stops - starts) >= length)
        return starts, stops, is_wanted


def _serial_room(width: int, longest: int, overlap: int, decays: bool) -> Serial:
    size, cuts = width * (width + 1) // 2, BLOCKS - 1
    n_prefixes = min(longest, _MOST_PREFIX_VALUES // max(size, 1))
    return Serial(
        overlap,
        fading=2.0 if decays else 1.0,
        lag_suffixes=np.empty(size * (longest + 1)),
        lag_prefix=np.empty(size),
        n_prefixes=n_prefixes,
        prefixes=np.empty(n_prefixes * size),
        cut_prefixes=np.empty(cuts * size),
        cuts_reached=np.empty(cuts, np.int64),
        lag_products=np.zeros(size * LANES),
        partial_moments=np.zeros(cuts * LANES * size),
        cut_moments=np.empty(size * LANES),
        origins=np.zeros(width * LANES),
        squares=np.zeros(width * LANES),
        cut_scores=np.empty(cuts * width * LANES),
        persistence=np.empty(width * LANES),
        work=np.zeros(SERIAL_WORK_ROWS * LANES),
    )


def fit_run(
    columns: FloatArray,
    weights: FloatArray,
    windows: tuple[IntArray, IntArray, BoolArray],
    intercept: bool,
    errors: WindowErrors,
    factors: FloatArray | None = None,
) -> FloatArray:
    """Rows of estimates, standard errors, sigma, R-squared and nobs, with a column for each window.

    `columns` are the design's and then the outcome, each in a row. `factors` multiply the weights,
    and say how much each row counts, not how precise it is.
    """
    (starts, stops, is_wanted), width, method = windows, len(columns), errors.method
    size, longest = width * (width + 1) // 2, int((stops - starts).max())
    sizes, scales, totals = (stops - starts).astype(np.float64), np.empty(0), np.empty(0)
    if factors is not None:
        totals, squares = (np.append(0.0, np.cumsum(factors**power)) for power in (1, 2))
        total = totals[stops] - totals[starts]
        scales = total / np.where(stops > starts, squares[stops] - squares[starts], 1.0)
        sizes, weights = scales * total, weights * factors  # Kish's effective number of rows
        method = SERIAL if method == CLASSICAL else method  # which knows of the decay
    decays = factors is not None and method == SERIAL
    state = Windows(
        width,
        weights.size,
        intercept,
        method,
        columns,
        weights,
        suffixes=np.empty(size * (longest + 1)),
        prefix=np.empty(size),
        row=np.empty(2 * width),
        origin=np.empty(width),
        triangle=np.zeros(size * LANES),
        shifts=np.zeros(width * LANES),
        work=np.zeros((3 + width) * LANES),
        rotated=np.empty(width * (2 * width + 1)),
        rotated_span=np.empty(2, np.int64),
        bread=np.empty(0 if method == CLASSICAL else width * width * LANES),
    )
    serial = _serial_room(width if method == SERIAL else 0, longest, errors.overlap, decays)
    scores = np.empty(width * (longest + 1) if method == SANDWICH else 0)
    sandwich = Sandwich(errors.lags or 0, errors.leverage_power, errors.kind == "HC1", scores)
    out = np.empty((2 * width + 1, starts.size))
    decaying = Decaying(
        decays,
        errors.method == CLASSICAL,
        width,
        weights.size,
        columns,
        weights if factors is None else weights * factors,
        state.row,
        state.origin,
        suffixes=np.empty(decays * size * (longest + 1)),
        prefix=np.empty(size),
        meat=np.zeros(decays * size * LANES),
        scales=scales,
        totals=totals,
        cuts=np.zeros(BLOCKS - 1, np.int64),
    )
    fit_windows(
        state, serial, sandwich, decaying, starts, stops, sizes * is_wanted, np.zeros(LANES), out
    )
    out[-1] = sizes
    if factors is not None:
        out[-3] *= np.sqrt(scales)  # sigma, whose weights were of any size
    return out


def roll(design: Design, complete: CompleteRows, errors: WindowErrors) -> FloatArray:
    """The results of `fit_run`, by the table's rows."""
    layout, width = complete.layout, design.blueprint.width + 1
    order = layout.order
    everyone = replace(design, selection=replace(design.selection, index=None, weights=None))
    results = np.empty((2 * width + 1, design.table.n_rows))
    if order.size < design.table.n_rows:
        results[:] = np.nan

    places = None if layout.decay is None else complete.places

    def of_span(span: slice) -> None:
        starts, stops, is_wanted = complete.windows(span)
        rows = complete.rows[starts[0] : stops[-1]]
        given, factors = design.roles.weights, None
        if layout.decay is not None and places is not None:
            factors = layout.decay.factors(places[starts[0] : stops[-1]], span.start)
        results[:, as_slice(order[span])] = fit_run(
            everyone.block(as_slice(rows), np.zeros(width), weighted=False),
            np.ones(rows.size) if given is None else given.values[rows],
            (starts - starts[0], stops - starts[0], is_wanted),
            design.blueprint.intercept,
            errors,
            factors,
        )

    longest = int((np.arange(order.size) - layout.starts).max(initial=0))
    tasks = spans(order.size, max(_WINDOWS_PER_TASK, 8 * longest))
    if layout.decay is not None:
        tasks = [run for span in tasks for run in layout.decay.runs(span)]
    run_all(of_span, tasks, design.n_jobs)
    return results
