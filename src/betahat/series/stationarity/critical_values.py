"""Published tables of unit-root statistics."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from betahat.series.stationarity.mackinnon import CRITICAL_POINTS, SURFACES

# Kwiatkowski, Phillips, Schmidt and Shin (1992).
_KPSS_LEVELS = (0.10, 0.05, 0.025, 0.01)
_KPSS = {"c": (0.347, 0.463, 0.574, 0.739), "ct": (0.119, 0.146, 0.176, 0.216)}


def dickey_fuller_p(statistic: float, trend: str, n_series: int = 1) -> tuple[float, str]:
    """The p-value, and "<" or ">" if the statistic is beyond the table."""
    surface = SURFACES[trend, n_series]
    inside = min(max(statistic, surface.least), surface.most)
    p_value = special.ndtr(
        polyval(inside, surface.below if inside <= surface.knee else surface.above)
    )
    return float(p_value), "<" if statistic < inside else ">" if statistic > inside else ""


def dickey_fuller_critical(trend: str, nobs: int, n_series: int = 1) -> tuple[float, ...]:
    """The 1%, 5% and 10% points; none if they are not published."""
    return tuple(
        float(polyval(1 / nobs, row)) for row in CRITICAL_POINTS.get((trend, n_series), ())
    )


def most_cointegrated(trend: str) -> int:
    return max(count for kind, count in (*SURFACES, *CRITICAL_POINTS) if kind == trend)


def cointegration_p(statistic: float, trend: str, nobs: int, n_series: int) -> tuple[float, str]:
    """As `dickey_fuller_p`. For many series, only the critical points are there to interpolate."""
    if (trend, n_series) in SURFACES:
        return dickey_fuller_p(statistic, trend, n_series)
    points = dickey_fuller_critical(trend, nobs, n_series)
    bound = "<" if statistic < points[0] else ">" if statistic > points[-1] else ""
    return float(
        special.ndtr(np.interp(statistic, points, special.ndtri([0.01, 0.05, 0.1])))
    ), bound


def small_sample_p(statistic: float, trend: str, nobs: int, n_series: int) -> float:
    """The p-value for `nobs` rows, by the line that takes their critical points to the limit's."""
    points = dickey_fuller_critical(trend, nobs, n_series)
    limits = [row[0] for row in CRITICAL_POINTS[trend, n_series]]
    slope = (limits[1] - limits[0]) / (points[1] - points[0])
    in_limit = limits[1] + slope * (statistic - points[1])
    return cointegration_p(in_limit, trend, 10**9, n_series)[0]


def kpss_p(statistic: float, trend: str) -> tuple[float, str]:
    points = _KPSS[trend]
    bound = ">" if statistic < points[0] else "<" if statistic > points[-1] else ""
    return float(np.interp(statistic, points, _KPSS_LEVELS)), bound


def kpss_critical(trend: str) -> tuple[float, ...]:
    return _KPSS[trend][3], _KPSS[trend][1], _KPSS[trend][0]
