"""Engle and Granger's test, against the table for what the regression holds."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.calendar.timeline import period_numbers
from betahat.design.blueprint import Term
from betahat.design.design import Design
from betahat.formula.time_functions import inputs_of
from betahat.series.stationarity import critical_values
from betahat.series.stationarity.unit_root import UnitRootTest, dickey_fuller

_SLOW_WAVES = 6
_SLOW_SHARE = 0.3  # a random walk has more of its variance in those waves, all but always
_UNEXPLAINED = 1e-3  # the share of a trend that may lie outside columns that hold it
_MOST_COLUMNS = 60  # in one term
_TRENDS = ("n", "c", "ct", "ctt")


@dataclass(frozen=True)
class Regressors:
    """What a regression has that can follow a wandering outcome by chance."""

    trend: str
    n_series: int  # the outcome, and each slowly moving column that is not part of the trend
    has_other_curve: bool  # in time, such as a spline, for which there is no table

    @property
    def has_table(self) -> bool:
        most = critical_values.most_cointegrated(self.trend)
        return self.n_series <= most and not self.has_other_curve


def periods_of(design: Design) -> IntArray:
    """Each row's period on the calendar that all the units share, from 0."""
    assert design.roles.time is not None
    periods = period_numbers(design.roles.time, design.roles.unit, design.selection.positions)
    return periods - periods.min()


def _shares_explained(columns: FloatArray, targets: FloatArray) -> FloatArray:
    """Of the squares of each row of `targets`, by the rows of `columns`."""
    lengths = np.linalg.norm(columns, axis=1, keepdims=True)
    scaled = columns / np.where(lengths > 0, lengths, 1)
    fitted = np.linalg.lstsq(scaled.T, targets.T, rcond=1e-10)[0].T @ scaled
    return np.asarray(np.square(fitted).sum(axis=1) / np.square(targets).sum(axis=1))


def _is_curve_in_time(design: Design, term: Term) -> bool:
    """Whether the term is made of columns that count the periods, and is not a factor."""
    if any(design.blueprint.variables[index].kind == "factor" for index in term.variables):
        return False
    names = {name for i in term.variables for name in inputs_of(design.terms.variables[i])}
    columns = list(map(design.input, names))
    if any(column.is_labelled for column in columns):
        return False
    sources = np.array([design.selection.take(column.numbers()) for column in columns])
    sources -= sources.mean(axis=1, keepdims=True)
    periods = periods_of(design)
    line = periods - periods.mean()
    with np.errstate(invalid="ignore"):  # a source may be missing or constant
        shares = np.square(sources @ line) / np.square(sources).sum(axis=1) / (line @ line)
    return bool((shares > 1 - _UNEXPLAINED).all())


def regressors_of(design: Design) -> Regressors:
    """A break's dummy follows a walk by chance about as well as another walk, so counts as one."""
    count, plan, rows = design.n_rows, design.blueprint, design.selection.positions
    waves = np.cos(np.pi * np.outer(np.arange(_SLOW_WAVES) + 1, np.arange(count) + 0.5) / count)
    has_constant, slow, n_slow, n_curves = plan.intercept, [np.empty((0, count))], 0, 0
    for term in plan.terms:
        if len(term.columns) > _MOST_COLUMNS:
            n_slow += len(term.columns)
            continue
        columns = design.encoded.product(term, rows).astype(np.float64)
        has_constant |= bool(columns[:, 0].any() and not np.ptp(columns.sum(axis=0)))
        columns -= columns.mean(axis=1, keepdims=True)
        by_chance = min(_SLOW_WAVES * len(columns) / count, 0.5 * len(columns))
        if _shares_explained(columns, waves).sum() > _SLOW_SHARE + by_chance:
            slow.append(columns)
            n_slow += len(columns)
            n_curves += len(columns) if _is_curve_in_time(design, term) else 0
    degree = 0
    if has_constant and len(slow) > 1:
        periods = periods_of(design)
        powers = np.linalg.qr(np.vander(periods / periods[-1], 3, increasing=True))[0].T[1:]
        is_held = _shares_explained(np.vstack(slow), powers) > 1 - _UNEXPLAINED
        degree = int(np.cumprod(is_held).sum())
    return Regressors(_TRENDS[degree + has_constant], 1 + n_slow - degree, n_curves > degree)


def engle_granger(residuals: FloatArray, regressors: Regressors) -> UnitRootTest:
    """Where there is no table, by the nearest, whose p-value is then too small."""
    trend, found = regressors.trend, dickey_fuller(residuals, "n")
    n_series = min(regressors.n_series, critical_values.most_cointegrated(trend))
    nobs = residuals.size - 1
    p_value, bound = critical_values.cointegration_p(found.statistic, trend, nobs, n_series)
    return UnitRootTest(
        "Engle-Granger",
        found.statistic,
        p_value,
        p_bound=bound if regressors.has_table else ">",
        note=f"null: no cointegration among {regressors.n_series} series; trend {trend!r}",
        lags=found.lags,
        nobs=found.nobs,
        critical_values=critical_values.dickey_fuller_critical(trend, nobs, n_series),
    )
