"""Least squares on sliding or expanding windows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, as_slice
from betahat.core.errors import DataError, OptionError
from betahat.core.options import flag, one_of, strict_options, whole_number
from betahat.core.results import Plottable
from betahat.core.threads import run_all, spans
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data, as_table
from betahat.formula.design import Design, assemble
from betahat.formula.encoding import UNSEEN_CODE
from betahat.formula.outcomes import split_outcomes
from betahat.formula.roles import Roles, Vector, read_roles
from betahat.formula.terms import expand
from betahat.formula.timeline import in_time_order
from betahat.linear.size import require_width
from betahat.series.kernels.windows import LANES, Windows, fit_windows
from betahat.series.window_bounds import Window

MAX_COLUMNS = 200
_WINDOWS_PER_TASK = 25_000


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows that have a place in time, by group and time."""

    roles: Roles
    order: IntArray
    firsts: IntArray  # for each, the place of its group's first row
    starts: IntArray
    is_full: BoolArray
    description: str


@dataclass(frozen=True, eq=False)
class OneOutcome:
    """`results` has rows of estimates, standard errors, sigma, R-squared and nobs, by the table's rows."""

    design: Design
    results: FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class Rolling(Plottable):
    """Each frame has a row for each row of the data: the window that ends there, or NaN.

    With several outcomes they are stacked under a column `outcome`, and `result["a"]` gives one.
    """

    formula: str
    layout: Layout
    outcomes: dict[str, OneOutcome]

    def __getitem__(self, name: str) -> "Rolling":
        name = one_of("outcome", name, list(self.outcomes))
        return Rolling(
            self.outcomes[name].design.blueprint.formula, self.layout, {name: self.outcomes[name]}
        )

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the design's columns."""
        return next(iter(self.outcomes.values())).design.blueprint.column_names

    def columns(self, names: tuple[str, ...], first: int) -> dict[str, Any]:
        """The windows' results from position `first` on, under these names."""
        parts = [own.results[first : first + len(names)] for own in self.outcomes.values()]
        if len(parts) == 1:
            return dict(zip(names, parts[0], strict=True))
        labels = [
            name
            for name, part in zip(self.outcomes, parts, strict=True)
            for _ in range(part.shape[1])
        ]
        return {"outcome": labels} | dict(zip(names, np.hstack(parts), strict=True))

    def _frame(self, names: tuple[str, ...], first: int) -> Frame:
        table, columns = next(iter(self.outcomes.values())).design.table, self.columns(names, first)
        return (
            table.frame(columns) if len(self.outcomes) == 1 else make_frame(columns, table.frames)
        )

    @property
    def estimates(self) -> Frame:
        """A column for each term, from the window that ends at each row."""
        return self._frame(self.terms, 0)

    @property
    def std_errors(self) -> Frame:
        """Classical ones."""
        return self._frame(self.terms, len(self.terms))

    @property
    def stats(self) -> Frame:
        """sigma, r2 and nobs."""
        return self._frame(("sigma", "r2", "nobs"), 2 * len(self.terms))

    def _fitted(self, own: OneOutcome, back: int) -> FloatArray:
        """Each row under the estimates of `back` rows before it."""
        design, layout, width = own.design, self.layout, len(self.terms)
        design.require_unchanged(design.sample)
        places = np.flatnonzero(np.arange(layout.order.size) - back >= layout.firsts)
        rows, sources = layout.order[places], layout.order[places - back]
        estimates = own.results[:width, sources]
        if not back:  # within its own window, an aliased column counts for nothing
            estimates = np.where(
                np.isnan(estimates) & np.isfinite(own.results[2 * width, sources]), 0, estimates
            )
        fitted = np.full(design.table.n_rows, np.nan)
        fitted[rows] = (
            design.encoded.map_rows(np.asarray, rows, rows.size, np.zeros(width), design.n_jobs)
            * estimates
        ).sum(axis=0)
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
            if variable.kind == "factor":
                fitted[(values == -1) | (values == UNSEEN_CODE)] = np.nan
        return fitted if design.encoded.offset is None else fitted + design.encoded.offset

    @property
    def residuals(self) -> FloatArray:
        """Each row's, in the window that ends with it."""
        return np.concatenate(
            [own.design.response - self._fitted(own, 0) for own in self.outcomes.values()]
        )

    @property
    def predictions(self) -> FloatArray:
        """One step ahead: from the last window whose outcomes were all known before the row's own."""
        return np.concatenate(
            [self._fitted(own, max(own.design.horizon, 1)) for own in self.outcomes.values()]
        )


@strict_options
def rolling(
    formula: str,
    data: Data,
    *,
    window: int | str | None = None,
    expanding: bool = False,
    min_rows: int | None = None,
    weights: Vector = None,
    time: Vector = None,
    by: Vector = None,
    n_jobs: int | None = None,
) -> Rolling:
    """Fit least squares on the window that ends at each row. "cbind(a, b) ~ x" fits several outcomes.

    Args:
        window: A number of rows, or a calendar length such as "90D", "6mo" or "5Y".
        expanding: Keep every earlier row; `window` is then the size of the first fit.
        min_rows: The fewest complete rows that a window needs. By default a window must be full
            in span, and at least half of its rows must be complete.
        time: The column that orders the rows; by default, their order in the data.
        by: A column whose groups, such as assets, each have their own windows.
    """
    table, expanding = as_table(data), flag("expanding", expanding)
    if window is None and not expanding:
        raise OptionError("Give the window's length, as in window=60, or pass expanding=True.")
    roles = read_roles(table, weights, None, np.arange(table.n_rows) if time is None else time, by)
    layout = _layout(roles, Window.of(2 if window is None else window, roles.time), expanding)
    outcomes = {}
    for name, own in (split_outcomes(formula) or {"": formula}).items():
        terms = expand(own, table.names, roles.names.columns)
        if terms.is_over_time and time is None:
            raise OptionError(
                "Lags need the rows' times, to tell where periods are missing. Name them with"
                " time=."
            )
        # Only lags need the design to know the order, which is slow to set up for a large panel.
        design = assemble(
            terms, table, roles if terms.is_over_time else read_roles(table, weights), n_jobs, False
        )
        outcomes[name or terms.response.text] = OneOutcome(design, roll(design, layout, min_rows))
    if len({own.design.blueprint.column_names for own in outcomes.values()}) > 1:
        raise DataError(
            "The outcomes have different terms, as their rows hold different levels. Fit them one"
            " at a time."
        )
    return Rolling(formula, layout, outcomes)


def _layout(roles: Roles, window: Window, expanding: bool) -> Layout:
    time, unit = roles.time, roles.unit
    assert isinstance(time, Column)
    order = in_time_order(
        np.flatnonzero(~time.missing() if unit is None else ~(time.missing() | unit.missing())),
        time,
        unit,
    )
    groups = np.zeros(order.size, bool) if unit is None else unit.values[order]
    heads = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
    firsts = np.repeat(heads, np.diff(heads, append=order.size))
    starts, is_full = window.starts(firsts, None if window.rows else time.values[order])
    description = f"expanding from {window.text}" if expanding else f"sliding, of {window.text}"
    return Layout(roles, order, firsts, firsts if expanding else starts, is_full, description)


def in_fitting_order(design: Design, window: int) -> Rolling:
    """Sliding windows over a design that has a time."""
    layout = _layout(replace(design.roles, cluster=()), Window.of(window, None), False)
    return Rolling(
        design.blueprint.formula,
        layout,
        {design.blueprint.response: OneOutcome(design, roll(design, layout, None))},
    )


def roll(design: Design, layout: Layout, min_rows: int | None) -> FloatArray:
    require_width(design, MAX_COLUMNS)
    width, order, n_rows = design.blueprint.width + 1, layout.order, design.table.n_rows
    fewest = width if min_rows is None else whole_number("min_rows", min_rows, width)
    if design.n_rows == n_rows:
        counted, usable = None, order
    else:
        is_usable = np.zeros(n_rows, bool)
        is_usable[design.selection.positions] = True
        counted, usable = (
            np.concatenate([[0], np.cumsum(is_usable[order])]),
            order[is_usable[order]],
        )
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
