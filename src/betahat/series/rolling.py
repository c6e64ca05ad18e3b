"""Least squares on sliding or expanding windows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError
from betahat.core.options import flag, one_of, strict_options
from betahat.core.results import Plottable
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data, as_table
from betahat.formula.assembly import assemble
from betahat.formula.design import Design
from betahat.formula.encoding import UNSEEN_CODE
from betahat.formula.outcomes import split_outcomes
from betahat.formula.roles import Vector, read_roles
from betahat.formula.terms import expand
from betahat.series.window_bounds import Layout, Window, layout_of
from betahat.series.window_fits import roll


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
            [self._fitted(own, max(own.design.timing.lead, 1)) for own in self.outcomes.values()]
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
    layout = layout_of(roles, Window.of(2 if window is None else window, roles.time), expanding)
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


def in_fitting_order(design: Design, window: int) -> Rolling:
    """Sliding windows over a design that has a time."""
    layout = layout_of(replace(design.roles, cluster=()), Window.of(window, None), False)
    return Rolling(
        design.blueprint.formula,
        layout,
        {design.blueprint.response: OneOutcome(design, roll(design, layout, None))},
    )
