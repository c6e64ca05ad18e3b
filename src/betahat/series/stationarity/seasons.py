"""A pattern that repeats with a fixed period, found from the values alone."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, IntArray

_USUAL_PERIODS = (*range(2, 14), 24)  # each has a mean for every phase
_HARMONICS = 3  # for any other period
_FEWEST_CYCLES = 3
_MOST_VALUES = 5_000  # the latest are searched
_LAGS = 3  # that a season must beat, or any damped cycle would pass for one


@dataclass(frozen=True)
class Season:
    period: float
    p_value: float = 1.0  # multiplied by the number of periods that were open to the search
    share: float = 0.0  # of what a trend and the lags leave unexplained

    @property
    def has_phases(self) -> bool:
        """Whether it is fitted by a dummy for each phase, and not by waves."""
        return self.period in _USUAL_PERIODS

    def columns(self, periods: IntArray) -> FloatArray:
        """A basis for it, less the constant, with a row for each column."""
        if self.has_phases:
            phases = np.arange(1, self.period)[:, None]
            return np.asarray(periods % self.period == phases, np.float64)
        multiples = np.arange(1, min(_HARMONICS, (self.period - 0.01) // 2) + 1)
        angles = 2 * np.pi / self.period * np.outer(multiples, periods)
        return np.vstack([np.sin(angles), np.cos(angles)])

    def taken_from(self, values: FloatArray) -> FloatArray:
        """Consecutive values without it. It is fitted to their changes, which no trend disturbs."""
        basis = self.columns(np.arange(values.size))
        changes = np.vstack([np.diff(basis), np.ones(values.size - 1)])
        weights = np.linalg.lstsq(changes.T, np.diff(values))[0][:-1]
        return np.asarray(values - weights @ (basis - basis.mean(axis=1, keepdims=True)))


def left_by(columns: FloatArray, target: FloatArray) -> FloatArray:
    """The residuals of `target` on the rows of `columns`."""
    return np.asarray(target - np.linalg.lstsq(columns.T, target.T)[0].T @ columns)


def _strongest_wave(values: FloatArray, periods: IntArray) -> float:
    """The period at the peak of a finely spaced periodogram."""
    span = int(periods[-1]) + 1
    spaced = np.zeros(32 * span)
    spaced[periods] = values
    lowest = 32 * _FEWEST_CYCLES
    period = spaced.size / (lowest + int(np.abs(np.fft.rfft(spaced))[lowest:].argmax()))
    # Over the whole span, the nearest whole number may drift by a tenth of a cycle.
    is_whole = abs(period - round(period)) * span / period**2 < 0.1
    return float(round(period) if is_whole or period < 2.1 else round(period, 2))


def _f_p_value(rss: float, left: float, added: int, df: int) -> float:
    return float(special.fdtrc(added, df, max(rss - left, 0) / added / max(left / df, 1e-300)))


def find_season(values: FloatArray, periods: IntArray | None = None) -> Season | None:
    """The likeliest season, with its evidence. `periods` number the values, if they have gaps."""
    periods = np.arange(values.size) if periods is None else periods
    values, periods = values[-_MOST_VALUES:], periods[-_MOST_VALUES:]
    periods, count = periods - periods[0], values.size - _LAGS
    if count < 12 or periods[-1] > 3 * values.size or not np.ptp(values):
        return None
    values = (values - values.mean()) / np.ptp(values)
    target, times = values[_LAGS:], periods[_LAGS:]
    lagged = [values[_LAGS - lag : -lag] for lag in range(1, _LAGS + 1)]
    known = np.array([np.ones(count), times / times[-1], *lagged])
    screened = left_by(known[:3], target)
    total = float(screened @ screened)
    if total < 1e-20:
        return None

    def misfit(season: Season, penalty: float = 0.5) -> float:
        """Schwarz's criterion, with its penalty scaled."""
        if season.has_phases:
            phases = times % int(season.period)
            sums, sizes = np.bincount(phases, screened), np.maximum(np.bincount(phases), 1)
            left, width = total - float(sums @ (sums / sizes)), season.period - 1
        else:  # by its first wave, and with the period as one more parameter
            waves = season.columns(times)
            left = float(np.square(left_by(waves[:: len(waves) // 2], screened)).sum())
            width = 4
        return float(count * np.log(max(left, 1e-12 * total)) + penalty * width * np.log(count))

    detrended = left_by(known[:2], target)
    open_periods = {
        *_USUAL_PERIODS,
        *(_strongest_wave(series, times) for series in (screened, detrended)),
    }
    seasons = [
        Season(period) for period in sorted(open_periods) if _FEWEST_CYCLES * period <= values.size
    ]
    season = min(seasons, key=misfit)
    # Any multiple of a period fits as well, so a longer one must earn its place.
    divisors = (candidate for candidate in seasons if season.period % candidate.period == 0)
    season = min(divisors, key=lambda candidate: misfit(candidate, 0.8))
    basis = season.columns(times)
    if (df := count - len(known) - len(basis)) < 3:
        return None
    rss, left = (
        float(np.square(left_by(columns, target)).sum())
        for columns in (known, np.vstack([known, basis]))
    )
    tried = len(_USUAL_PERIODS) if season.has_phases else 2 * count
    if left < 1e-20:  # a season without noise, which its own lags may also give exactly
        return Season(season.period, 0.0, 1.0) if _is_exact(known[:2], basis, target) else None
    return Season(
        season.period, min(_f_p_value(rss, left, len(basis), df) * tried, 1.0), 1 - left / rss
    )


def _is_exact(trend: FloatArray, basis: FloatArray, target: FloatArray) -> bool:
    return bool(np.square(left_by(np.vstack([trend, basis]), target)).sum() < 1e-20)
