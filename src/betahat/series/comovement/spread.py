"""The first of some series, less its least-squares fit on the others."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.series.autocorrelation import half_life
from betahat.series.stationarity.critical_values import small_sample_p
from betahat.series.stationarity.unit_root import dickey_fuller, take_off_trend


@dataclass(frozen=True, eq=False)
class Spread:
    """`statistic` is Engle and Granger's, and `p_value` allows for the series' length."""

    values: FloatArray
    slopes: FloatArray
    statistic: float
    p_value: float
    lags: int

    @property
    def robust_statistic(self) -> float:
        """With the jackknife's standard error, which allows for calm and stormy spells."""
        changes = np.lib.stride_tricks.sliding_window_view(np.diff(self.values), self.lags + 1)
        before, last = self.values[self.lags : -1], changes[:, -1]
        basis, _ = np.linalg.qr(np.column_stack([changes[:, :-1], before]))
        level = basis[:, -1] * np.sign(basis[:, -1] @ before)
        left_out = (last - basis @ (last @ basis)) / (1 - np.square(basis).sum(axis=1))
        return float(level @ last / np.linalg.norm(level * left_out))

    @property
    def half_life(self) -> float:
        before, after = self.values[:-1], self.values[1:]
        return half_life(float(before @ after / (before @ before)))


def fit_spread(series: FloatArray, trend: str, lags: int | None) -> Spread:
    rest = series.copy()
    for line in rest:
        take_off_trend(line, trend)
    sizes = np.linalg.norm(rest, axis=1)
    slopes, _, rank, _ = np.linalg.lstsq((rest[1:] / sizes[1:, None]).T, rest[0], rcond=1e-10)
    slopes /= sizes[1:]
    values = rest[0] - slopes @ rest[1:]
    if rank < slopes.size or np.linalg.norm(values) < 1e-10 * sizes[0]:
        raise DataError(
            "One series repeats the others exactly, so there is no spread. Leave it out."
        )
    if lags is None:
        # One more than AIC's, as a moving average that it misses makes a walk seem to return.
        most = int(4 * (values.size / 100) ** 0.25)
        lags = dickey_fuller(values, "n", max_lags=most).lags + 1
    statistic = dickey_fuller(values, "n", lags).statistic
    p_value = small_sample_p(statistic, trend, values.size - 1, len(series))
    return Spread(values, slopes, statistic, p_value, lags)
