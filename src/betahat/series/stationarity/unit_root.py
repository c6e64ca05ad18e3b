"""The augmented Dickey-Fuller, Phillips-Perron and KPSS tests."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError
from betahat.core.options import one_of, strict_options, whole_number
from betahat.core.results import HypothesisTest
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.inference.over_time.long_run import bartlett_products
from betahat.series.autocorrelation import long_run_variance
from betahat.series.input import SeriesOption, read_series
from betahat.series.stationarity import critical_values

TRENDS = ("n", "c", "ct")
FEWEST = 10
_MOST_LAGS = 2_000


@dataclass(frozen=True, repr=False)
class UnitRootTest(HypothesisTest):
    """`critical_values` are those at 1%, 5% and 10%. Phillips-Perron also has `z_alpha`."""

    lags: int = 0
    nobs: int = 0
    critical_values: tuple[float, ...] = ()
    z_alpha: float = math.nan


def _deterministic() -> DataError:
    return DataError(
        "The series follows a line or its own lags exactly, so there is no noise to test. Check the"
        " column."
    )


def _trend_columns(trend: str, count: int) -> FloatArray:
    return np.array([np.ones(count), np.linspace(-1, 1, count)])[: TRENDS.index(trend)]


def take_off_trend(values: FloatArray, trend: str) -> None:
    if trend != "n":
        values -= values.sum() / values.size
    if trend == "ct":
        line = np.arange(values.size) - (values.size - 1) / 2
        values -= line * (line @ values / (line @ line))


def _detrended(values: FloatArray, trend: str) -> FloatArray:
    """Scaled, and less whatever the test's own regression would take off."""
    take_off_trend(rest := values / max(values.max(), -values.min()), trend)
    if rest @ rest <= 1e-27 * rest.size:
        raise _deterministic()
    return rest


def _dickey_fuller_factor(level: FloatArray, trend: str, lags: int) -> FloatArray:
    """The Cholesky factor of the trend, the last level, the lagged changes and the change."""
    changes = np.diff(level)
    count = changes.size - lags
    lagged = np.lib.stride_tricks.sliding_window_view(changes, count)[::-1]
    others = np.vstack([_trend_columns(trend, count), level[lags:-1]])
    among = np.empty((lags + 1, lags + 1))
    products = np.array([[*(others @ row), lagged[0] @ row] for row in lagged])
    among[0] = products[:, -1]
    # One step along a diagonal adds a pair at the start and drops one at the end.
    head, tail = changes[:lags][::-1], changes[changes.size - lags :][::-1]
    for lag in range(lags):
        among[lag + 1, lag + 1 :] = (
            among[lag, lag:-1] + head[lag] * head[lag:] - tail[lag] * tail[lag:]
        )
    among = np.triu(among) + np.triu(among, 1).T
    order = np.roll(np.arange(lags + 1), -1)
    mixed = products[order, :-1]
    cross = np.block([[others @ others.T, mixed.T], [mixed, among[np.ix_(order, order)]]])
    factor, failed = lapack.dpotrf(cross)
    if failed or (np.square(factor.diagonal()) < 1e-13 * cross.diagonal()).any():
        raise _deterministic()
    return np.asarray(factor)


def _level_t(factor: FloatArray, trend: str, count: int) -> tuple[float, float, float]:
    """The level's coefficient and standard error, and the residual SD."""
    row = lapack.dtrtri(factor[:-1, :-1])[0][TRENDS.index(trend)]
    sigma = factor[-1, -1] / math.sqrt(count - len(row))
    return float(row @ factor[:-1, -1]), float(sigma * np.linalg.norm(row)), float(sigma)


def dickey_fuller(
    values: FloatArray, trend: str, lags: int | None = None, max_lags: int | None = None
) -> UnitRootTest:
    level, fixed = _detrended(values, trend), TRENDS.index(trend) + 1
    if lags is None:
        most = (
            min(math.ceil(12 * (values.size / 100) ** 0.25), (values.size - fixed) // 2 - 2)
            if max_lags is None
            else max_lags
        )
        effects = _dickey_fuller_factor(level, trend, most)[fixed:, -1]
        rss = np.cumsum(np.square(effects)[::-1])[::-1]
        lags = int(np.argmin((values.size - 1 - most) * np.log(rss) + 2 * np.arange(most + 1)))
    count = values.size - 1 - lags
    slope, error, _ = _level_t(_dickey_fuller_factor(level, trend, lags), trend, count)
    return _tau("ADF", slope / error, trend, lags, count)


def _tau(
    name: str, statistic: float, trend: str, lags: int, count: int, z_alpha: float = math.nan
) -> UnitRootTest:
    p_value, bound = critical_values.dickey_fuller_p(statistic, trend)
    critical = critical_values.dickey_fuller_critical(trend, count)
    return UnitRootTest(
        name,
        statistic,
        p_value,
        (),
        bound,
        f"null: a unit root; {lags} lags",
        lags,
        count,
        critical,
        z_alpha,
    )


def _short_lags(count: int) -> int:
    return int(4 * (count / 100) ** 0.25)


def _lags(name: str, value: int | None) -> int | None:
    return None if value is None else whole_number(name, value, 0, _MOST_LAGS)


@strict_options
def adf(
    series: SeriesOption,
    data: Data = None,
    *,
    trend: str = "c",
    lags: int | None = None,
    max_lags: int | None = None,
    time: Vector = None,
) -> UnitRootTest:
    """The augmented Dickey-Fuller test. A small p-value is evidence against a unit root.

    `trend` is "n" (none), "c" (a constant) or "ct" (and a line). Unless given, `lags` is chosen by
    AIC from 0 to `max_lags`.

    Examples:
        >>> import betahat as bh
        >>> test = bh.adf("y10", bh.example("treasury"))
        >>> round(test.statistic, 2), round(test.p_value, 2)
        (-1.85, 0.36)
    """
    lags, max_lags = _lags("lags", lags), _lags("max_lags", max_lags)
    if lags is not None and max_lags is not None:
        raise OptionError("max_lags= limits the choice of lags, and lags= makes it. Remove one.")
    values = read_series(series, data, time, max(FEWEST, 2 * (lags or max_lags or 0) + 6)).values
    return dickey_fuller(values, one_of("trend", trend, TRENDS), lags, max_lags)


@strict_options
def phillips_perron(
    series: SeriesOption,
    data: Data = None,
    *,
    trend: str = "c",
    lags: int | None = None,
    time: Vector = None,
) -> UnitRootTest:
    """The Phillips-Perron test, with the null and options of `adf`; `lags` is Newey-West's.

    Examples:
        >>> import betahat as bh
        >>> test = bh.phillips_perron("y10", bh.example("treasury"))
        >>> round(test.statistic, 2), round(test.p_value, 2)
        (-1.78, 0.39)
    """
    trend, lags = one_of("trend", trend, TRENDS), _lags("lags", lags)
    level = _detrended(read_series(series, data, time, max(FEWEST, (lags or 0) + 3)).values, trend)
    count = level.size - 1
    lags = _short_lags(count) if lags is None else lags
    slope, error, sigma = _level_t(_dickey_fuller_factor(level, trend, 0), trend, count)
    residuals = np.diff(level) - slope * level[:-1]
    take_off_trend(residuals, trend)
    short, long = long_run_variance(residuals, 0), long_run_variance(residuals, lags)
    scale = count * error / sigma
    statistic = math.sqrt(short / long) * slope / error - scale * (long - short) / (
        2 * math.sqrt(long)
    )
    return _tau(
        "Phillips-Perron",
        statistic,
        trend,
        lags,
        count,
        count * slope - scale**2 * (long - short) / 2,
    )


def kpss_of(values: FloatArray, trend: str, lags: int | None = None) -> UnitRootTest:
    running = _detrended(values, trend).cumsum()
    lags = _short_lags(values.size) if lags is None else lags
    statistic = float(running @ running / values.size / bartlett_products(running, lags))
    p_value, bound = critical_values.kpss_p(statistic, trend)
    return UnitRootTest(
        "KPSS",
        statistic,
        p_value,
        (),
        bound,
        f"null: stationary; {lags} lags",
        lags,
        values.size,
        critical_values.kpss_critical(trend),
    )


@strict_options
def kpss(
    series: SeriesOption,
    data: Data = None,
    *,
    trend: str = "c",
    lags: int | None = None,
    time: Vector = None,
) -> UnitRootTest:
    """The KPSS test. A small p-value is evidence against stationarity about a mean ("c") or a line ("ct").

    Examples:
        >>> import betahat as bh
        >>> test = bh.kpss("diff(y10)", bh.example("treasury"))
        >>> round(test.statistic, 2), test.p_bound, test.p_value
        (0.18, '>', 0.1)
    """
    lags = _lags("lags", lags)
    return kpss_of(
        read_series(series, data, time, max(FEWEST, (lags or 0) + 2)).values,
        one_of("trend", trend, TRENDS[1:]),
        lags,
    )
