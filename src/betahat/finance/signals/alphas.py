"""Factors' returns over the periods that a portfolio is held, and the portfolio's alpha on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.calendar.join import match_periods
from betahat.data.calendar.timeline import Timeline
from betahat.data.inputs import as_table
from betahat.data.names import is_unnamed
from betahat.data.table import Data, Table
from betahat.finance.returns import timeline_of
from betahat.finance.signals.panel import Panel, shifted
from betahat.finance.units import (
    PERCENT_RATIO,
    is_risk_free,
    known,
    looks_like_percent,
    looks_like_prices,
)
from betahat.formula.functions import numeric
from betahat.formula.syntax import quote
from betahat.formula.time_functions import Window
from betahat.linear.ols import ols
from betahat.linear.ols_model import OLSModel

_SPARE_PERIODS = 5  # beyond one for each factor
Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Factors:
    """In decimals, with a row for each of the panel's periods: the return that its outcome spans."""

    names: tuple[str, ...]
    returns: FloatArray
    in_percent: tuple[str, ...]  # as they were given


def _numbers(table: Table, name: str) -> FloatArray:
    return np.asarray(numeric(table.column(name), name), np.float64)


def _from_panel(panel: Panel, name: str) -> FloatArray:
    cells = panel.spread(_numbers(panel.table, name))
    highest = np.fmax.reduce(cells, axis=1)
    if (highest > np.fmin.reduce(cells, axis=1)).any():
        raise DataError(
            f"The factor {name!r} differs between units at one time. A factor is one return for"
            " each period; to hold a characteristic equal, take it out of the signal."
        )
    return np.asarray(highest)


def _from_table(panel: Panel, table: Table, time: str, names: list[str]) -> dict[str, FloatArray]:
    if (own_time := time_of(table, time if time in table else None)) is None:
        raise OptionError("The factors are joined on their dates, and have none. Add them.")
    if not names:
        numbers = table.numeric_names(n for n in table.names if n != own_time and not is_unnamed(n))
        names = [name for name in numbers if not is_risk_free(name, table)]
    times = panel.times, time_column(table, own_time)
    lines = Timeline.of(panel.times, None, panel.frequency), timeline_of(table, own_time)
    places, rows = match_periods(times, lines, ("returns", "factors"))
    if not places.size or not names:
        raise DataError("No factor has a value at the returns' dates. Check what each covers.")
    joined = np.full((len(names), len(panel.rows)), np.nan)
    joined[:, panel.periods[places]] = [_numbers(table, name)[rows] for name in names]
    return dict(zip(names, joined, strict=True))


def panel_columns(factors: Data) -> list[str]:
    """Those that `factors` names, if it is not a table of its own."""
    if isinstance(factors, list | tuple):
        return list(factors)
    is_name = isinstance(factors, str) and not Path(factors).suffix and not Path(factors).exists()
    return [factors] if is_name else []


def read_factors(
    panel: Panel, factors: Data, chosen: Names, time: str, window: Window, check_units: bool
) -> Factors:
    if columns := panel_columns(factors):
        series = {name: _from_panel(panel, name) for name in columns}
    else:
        names = [chosen] if isinstance(chosen, str) else list(chosen or ())
        series = _from_table(panel, as_table(factors), time, names)
    present = {name: known(values) for name, values in series.items()}
    if flat := [name for name, values in present.items() if not (values.size and np.ptp(values))]:
        raise DataError(f"The factor {flat[0]!r} does not vary at the returns' dates. Remove it.")
    if check_units and (
        prices := [n for n, values in present.items() if looks_like_prices(values)]
    ):
        raise DataError(
            f"The factor {abbreviate(prices)} is never negative, so it looks like prices. Give its"
            f" returns; if these are, pass {option('check_units', False)}."
        )
    # A quiet factor in percent may not show it, but is then far wider than one in decimals.
    clear = [values.std() for values in present.values() if looks_like_percent(values)]
    in_percent = tuple(
        name
        for name, values in present.items()
        if clear and PERCENT_RATIO * values.std() > min(clear)
    )
    returns = np.column_stack([series[n] / (100 if n in in_percent else 1) for n in series])
    if window.length > 1:
        padded = np.pad(returns, ((0, window.length - 1), (0, 0)), constant_values=np.nan)
        returns = sliding_window_view(padded + 1, window.length, axis=0).prod(axis=2) - 1
    return Factors(tuple(series), shifted(returns, window.first), in_percent)


def _explained(series: FloatArray, factors: FloatArray) -> float:
    columns = np.column_stack([factors, series])
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) < 4 * factors.shape[1] + 20 or not np.ptp(columns[:, -1]):
        return 0.0
    columns = columns - columns.mean(axis=0)
    fitted = columns[:, :-1] @ np.linalg.lstsq(columns[:, :-1], columns[:, -1])[0]
    return float(fitted @ fitted / (columns[:, -1] @ columns[:, -1]))


def misalignment(factors: Factors, average: FloatArray) -> list[str]:
    """A doubt, if the units' `average` return follows the factors of a neighbouring period."""
    earlier, own, later = (_explained(average, shifted(factors.returns, k)) for k in (-1, 0, 1))
    if max(earlier, later) < max(0.5, 2 * own):
        return []
    return [
        f"The factors of one period {'earlier' if earlier > later else 'later'} explain"
        f" {max(earlier, later):.0%} of the units' average return, and those of its own period"
        f" {own:.0%}. One table's dates are out by a period, and the alpha is then wrong."
    ]


def fit_alpha(
    long_short: FloatArray, factors: Factors, overlap: int, scale: float, level: float
) -> OLSModel:
    """Its intercept is the alpha, in units of which `scale` make a whole."""
    is_complete = ~np.isnan(long_short) & ~np.isnan(factors.returns).any(axis=1)
    if (count := int(is_complete.sum())) < (needed := len(factors.names) + _SPARE_PERIODS):
        raise DataError(
            f"The portfolios and the factors share only {count} periods, and an alpha needs"
            f" {needed}. Check that they cover the same span."
        )
    columns = dict(zip(factors.names, scale * factors.returns[is_complete].T, strict=True))
    own = {"long_short": scale * long_short[is_complete], "(period)": np.flatnonzero(is_complete)}
    formula = f"long_short ~ {' + '.join(map(quote, factors.names))}"
    model: OLSModel = ols(formula, columns | own, time="(period)", horizon=overlap + 1, level=level)
    if model.aliased:
        raise DataError(f"The factor {next(iter(model.aliased))} repeats the others. Remove it.")
    return model
