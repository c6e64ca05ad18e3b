"""Least squares on sliding or expanding windows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import flag, one_of, strict_options
from betahat.core.results import Plottable
from betahat.data.calendar.finding import time_of
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.keys import key_columns, keyed_frame
from betahat.data.table import Data
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.horizon import Timing, timing_of
from betahat.design.roles import GIVEN, Roles, Vector, read_roles
from betahat.formula.outcomes import split_outcomes
from betahat.formula.terms import expand
from betahat.lstsq.size import require_width
from betahat.series.rolling.bounds import Layout, Window, layout_of
from betahat.series.rolling.decay import Halflife
from betahat.series.rolling.errors import WindowErrors
from betahat.series.rolling.learning import (
    Relearned,
    learning_nodes,
    roll_relearning,
    with_early_levels,
)
from betahat.series.rolling.predictions import predicted_places, predictions_of, residuals_of
from betahat.series.rolling.windows import CompleteRows, roll

MAX_COLUMNS = 200
_STATS = ("sigma", "r2", "nobs")


@dataclass(frozen=True, eq=False)
class OneOutcome:
    """`results` has rows of estimates, standard errors, sigma, R-squared and nobs, by the table's rows."""

    design: Design
    complete: CompleteRows
    errors: WindowErrors
    gap: int  # in rows, from a window's end to the row that it predicts
    results: FloatArray
    relearned: Relearned | None

    @property
    def residuals(self) -> FloatArray:
        if self.relearned is not None:
            return self.relearned.residuals
        self.design.require_unchanged(self.design.sample)
        return residuals_of(self.design, self.results)

    @property
    def predictions(self) -> FloatArray:
        if self.relearned is not None:
            return self.relearned.predictions
        self.design.require_unchanged(self.design.sample)
        return predictions_of(self.design, self.complete, self.results, self.gap)


@dataclass(frozen=True, eq=False, repr=False)
class Rolling(Plottable):
    """Each frame has a row for each row of the data: the window that ends there, or NaN.

    With several outcomes they are stacked under a column `outcome`, and `result["a"]` gives one.
    """

    formula: str
    _layout: Layout
    _outcomes: dict[str, OneOutcome]
    _keys: tuple[tuple[str, Column], ...]  # the group and the time, where there are any

    def __getitem__(self, name: str) -> "Rolling":
        name = one_of("outcome", name, list(self._outcomes))
        one = self._outcomes[name]
        return replace(self, formula=one.design.blueprint.formula, _outcomes={name: one})

    @property
    def _first(self) -> OneOutcome:
        return next(iter(self._outcomes.values()))

    @property
    def errors(self) -> str:
        """The type of the standard errors, in words."""
        return self._first.errors.label

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the design's columns."""
        return self._first.design.blueprint.column_names

    def _columns(self, names: tuple[str, ...], first: int) -> dict[str, Any]:
        """The windows' results from position `first` on, under these names."""
        parts = [rolled.results[first : first + len(names)] for rolled in self._outcomes.values()]
        if len(parts) == 1:
            return dict(zip(names, parts[0], strict=True))
        labels = [
            name
            for name, part in zip(self._outcomes, parts, strict=True)
            for _ in range(part.shape[1])
        ]
        return {"outcome": labels} | dict(zip(names, np.hstack(parts), strict=True))

    def _frame(self, names: tuple[str, ...], first: int) -> Frame:
        table, columns = self._first.design.table, self._columns(names, first)
        return (
            table.frame(columns) if len(self._outcomes) == 1 else make_frame(columns, table.frames)
        )

    @property
    def estimates(self) -> Frame:
        """A column for each term, from the window that ends at each row."""
        return self._frame(self.terms, 0)

    @property
    def std_errors(self) -> Frame:
        """Those of `estimates`. By default, 1.96 of them either way make a 95% interval."""
        return self._frame(self.terms, len(self.terms))

    @property
    def stats(self) -> Frame:
        """sigma, r2 and nobs; with a half-life, that is the number of equal rows worth as much."""
        return self._frame(_STATS, 2 * len(self.terms))

    @property
    def table(self) -> Frame:
        """The group and the time, beside `estimates`, "std_error" of each term, and `stats`."""
        stats = (f"{name}_" if name in self.terms else name for name in _STATS)
        names = (*self.terms, *(f"std_error {term}" for term in self.terms), *stats)
        table, columns = self._first.design.table, self._columns(names, 0)
        if len(self._outcomes) == 1:
            return keyed_frame(table, self._keys, columns)
        rows = np.tile(np.arange(table.n_rows), len(self._outcomes))
        return make_frame(key_columns(table, self._keys, rows, columns) | columns, table.frames)

    @property
    def residuals(self) -> FloatArray:
        """Each row's, in the window that ends with it."""
        return np.concatenate([outcome.residuals for outcome in self._outcomes.values()])

    @property
    def predictions(self) -> FloatArray:
        """From the last window whose outcomes were known, and share no period with the row's own."""
        return np.concatenate([outcome.predictions for outcome in self._outcomes.values()])


def _fit_outcome(
    design: Design,
    layout: Layout,
    timing: Timing,
    min_rows: int | None = None,
    errors: str | None = None,
    lags: int | None = None,
) -> OneOutcome:
    choice = WindowErrors.of(errors, lags, timing.outcome.length - 1)
    require_width(design, MAX_COLUMNS)
    complete = CompleteRows.of(design, layout, min_rows)
    design, relearned = with_early_levels(design, complete), None
    if learning_nodes(design):
        targets = predicted_places(design, layout, timing.gap)
        relearned = roll_relearning(design, complete, choice, targets)
    results = roll(design, complete, choice) if relearned is None else relearned.results
    if np.isnan(results[-len(_STATS)]).all():
        raise DataError(
            f"No window ({layout.description}) has enough complete rows for"
            f" {design.blueprint.width} coefficients. Change its length, or set {option('min_rows')}."
        )
    return OneOutcome(design, complete, choice, timing.gap, results, relearned)


def _keys(roles: Roles, has_time: bool) -> tuple[tuple[str, Column], ...]:
    filled = [("group", roles.names.unit, roles.unit)]
    if has_time:
        filled.append(("time", roles.names.time, roles.time))
    return tuple(
        (role if name == GIVEN else name, column)
        for role, name, column in filled
        if column is not None
    )


@strict_options
def rolling(
    formula: str,
    data: Data,
    *,
    window: int | str | None = None,
    expanding: bool = False,
    halflife: float | str | None = None,
    min_rows: int | None = None,
    weights: Vector = None,
    time: Vector = None,
    by: Vector = None,
    horizon: int | None = None,
    errors: str | None = None,
    lags: int | None = None,
    n_jobs: int | None = None,
) -> Rolling:
    """Fit least squares on the window that ends at each row. "cbind(a, b) ~ x" fits several outcomes.

    Args:
        window: A number of rows, or a calendar length such as "90D", "6mo" or "5Y".
        expanding: Keep every earlier row; `window` is then the size of the first fit.
        halflife: Rows, or a calendar length, over which a row's weight halves. Without `window`,
            every earlier row is kept, and the first fit comes after one half-life.
        min_rows: The fewest complete rows that a window needs. By default a window must be full
            in span, and at least half of its rows must be complete.
        time: The column that orders the rows; by default the table's only time column, or
            else their order in the data.
        by: A column whose groups, such as assets, each have their own windows.
        horizon: For an outcome that was made elsewhere, how many periods ahead it reaches.
        errors: By default, robust to autocorrelation and uneven spread. Or "classical", "HC0" to
            "HC3", or "HAC" with `lags` for Newey-West.

    Examples:
        >>> import betahat as bh
        >>> macro = bh.example("macro")
        >>> fits = bh.rolling("diff(unemp) ~ infl", macro, halflife=20, time="date")
        >>> round(fits.estimates["infl"][-1], 3)
        -0.041
    """
    table, expanding = as_table(data), flag("expanding", expanding)
    if window is None and halflife is None and not expanding:
        raise OptionError(
            f"Give the window's length, as in {option('window', 60)}, or pass {option('expanding', True)}"
            f" or {option('halflife')}."
        )
    time = time_of(table, time, by)
    order = np.arange(table.n_rows) if time is None else time
    roles = read_roles(table, weights, None, order, by, horizon)
    halving = None if halflife is None else Halflife.of(halflife, roles.time)
    first_window = 2 if halving is None else halving.first_window
    length = Window.of(first_window if window is None else window, roles.time)
    layout = layout_of(roles, length, expanding or window is None)
    if halving is not None:
        layout = layout.decaying(halving, window is None)
    outcomes = {}
    for name, text in (split_outcomes(formula) or {"": formula}).items():
        terms = expand(text, table.names, roles.names.columns)
        if terms.is_over_time and time is None:
            raise OptionError(
                "Lags need the rows' times, to tell where periods are missing. Name them with"
                f" {option('time')}."
            )
        # Few terms need the design to know the order, which is slow to set up for a large panel.
        is_timed = time is not None and (terms.needs_time or terms.has_groups)
        design = assemble(
            terms, table, roles if is_timed else read_roles(table, weights), n_jobs, False
        )
        outcomes[name or terms.response.text] = _fit_outcome(
            design, layout, timing_of(terms, roles.names), min_rows, errors, lags
        )
    if len({rolled.design.blueprint.column_names for rolled in outcomes.values()}) > 1:
        raise DataError(
            "The outcomes have different terms, as their rows hold different levels. Fit them one"
            " at a time."
        )
    return Rolling(formula, layout, outcomes, _keys(roles, time is not None))


def in_fitting_order(design: Design, window: int) -> Rolling:
    """Sliding windows over a design that has a time."""
    layout = layout_of(replace(design.roles, cluster=()), Window.of(window, None), False)
    outcomes = {design.blueprint.response: _fit_outcome(design, layout, design.timing)}
    return Rolling(design.blueprint.formula, layout, outcomes, _keys(design.roles, True))
