"""Published tables of unit-root statistics."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special


class _Surface(NamedTuple):
    """The normal quantile of the p-value is one polynomial below `knee`, and another above."""

    knee: float
    least: float
    most: float
    below: tuple[float, ...]
    above: tuple[float, ...]


# MacKinnon (1994), by trend and number of integrated series.
_SURFACES = {
    ("n", 1): _Surface(
        -1.04, -19.04, math.inf, (0.6344, 1.2378, 0.032496), (0.4797, 0.93557, -0.06999, 0.033066)
    ),
    ("c", 1): _Surface(
        -1.61, -18.83, 2.74, (2.1659, 1.4412, 0.038269), (1.7339, 0.93202, -0.12745, -0.010368)
    ),
    ("c", 2): _Surface(
        -2.62, -18.86, 0.92, (2.92, 1.5012, 0.039796), (2.1945, 0.64695, -0.29198, -0.042377)
    ),
    ("c", 3): _Surface(
        -3.13, -23.48, 0.55, (3.4699, 1.4856, 0.03164), (2.5893, 0.45168, -0.36529, -0.050074)
    ),
    ("c", 4): _Surface(
        -3.47, -28.07, 0.61, (3.9673, 1.4777, 0.026315), (3.0387, 0.45452, -0.33666, -0.041921)
    ),
    ("c", 5): _Surface(
        -3.78, -25.96, 0.79, (4.5509, 1.5338, 0.029545), (3.5049, 0.52098, -0.29158, -0.033468)
    ),
    ("c", 6): _Surface(
        -3.93, -23.27, 1, (5.1399, 1.6036, 0.034445), (3.9489, 0.58933, -0.25359, -0.02721)
    ),
    ("ct", 1): _Surface(
        -2.89, -16.18, 0.7, (3.2512, 1.6047, 0.049588), (2.5261, 0.61654, -0.37956, -0.060285)
    ),
}
MOST_COINTEGRATED = 6
# MacKinnon (2010): the 1%, 5% and 10% points as polynomials in 1 / n.
_CRITICAL = {
    "n": (
        (-2.56574, -2.2358, -3.627, 0.0),
        (-1.941, -0.2686, -3.365, 31.223),
        (-1.61682, 0.2656, -2.714, 25.364),
    ),
    "c": (
        (-3.43035, -6.5393, -16.786, -79.433),
        (-2.86154, -2.8903, -4.234, -40.04),
        (-2.56677, -1.5384, -2.809, 0.0),
    ),
    "ct": (
        (-3.95877, -9.0531, -28.428, -134.155),
        (-3.41049, -4.3904, -9.036, -45.374),
        (-3.12705, -2.5856, -3.925, -22.38),
    ),
}
# Kwiatkowski, Phillips, Schmidt and Shin (1992).
_KPSS_LEVELS = (0.10, 0.05, 0.025, 0.01)
_KPSS = {"c": (0.347, 0.463, 0.574, 0.739), "ct": (0.119, 0.146, 0.176, 0.216)}


def dickey_fuller_p(statistic: float, trend: str, n_series: int = 1) -> tuple[float, str]:
    """The p-value, and "<" or ">" if the statistic is beyond the table."""
    surface = _SURFACES[trend, n_series]
    inside = min(max(statistic, surface.least), surface.most)
    p_value = special.ndtr(
        polyval(inside, surface.below if inside <= surface.knee else surface.above)
    )
    return float(p_value), "<" if statistic < inside else ">" if statistic > inside else ""


def dickey_fuller_critical(trend: str, nobs: int) -> tuple[float, ...]:
    return tuple(float(polyval(1 / nobs, row)) for row in _CRITICAL[trend])


def kpss_p(statistic: float, trend: str) -> tuple[float, str]:
    points = _KPSS[trend]
    bound = ">" if statistic < points[0] else "<" if statistic > points[-1] else ""
    return float(np.interp(statistic, points, _KPSS_LEVELS)), bound


def kpss_critical(trend: str) -> tuple[float, ...]:
    return _KPSS[trend][3], _KPSS[trend][1], _KPSS[trend][0]
