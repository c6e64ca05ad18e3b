"""The seasons of a series: a short one that the methods model, and a long one that is taken out first."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.tags import tagged
from betahat.data.calendar.dates import DAY
from betahat.data.calendar.frequency import Frequency
from betahat.series.grid import Grid
from betahat.series.stationarity.seasons import find_season

MOST_PERIOD = 2_016  # a week of five minutes
_MOST_SHORT = 24
_MOST_HARMONICS = 168
_FOUND_BELOW = 1e-3  # the p-value of a season that no calendar vouches for
_YEAR = 365.25
_CAUTION = 1.5  # times its noise, the power that a wave must pass to count at all


@tagged("Seasons")
@dataclass(frozen=True)
class Seasons:
    """Their lengths in periods; 1 where there is none."""

    short: int = 1
    long: float = 1.0

    @classmethod
    def of(cls, lengths: list[float], count: int) -> "Seasons":
        """Among `lengths`, those of which `count` periods hold two cycles."""
        lengths = [length for length in lengths if 2 <= length <= min(count / 2, MOST_PERIOD)]
        short = [length for length in lengths if length <= _MOST_SHORT and length % 1 == 0]
        long = [length for length in lengths if length not in short]
        return cls(int(max(short, default=1)), float(max(long, default=1)))

    @property
    def cycle(self) -> int:
        """The whole number of periods after which both come round."""
        return max(round(self.long / self.short), 1) * self.short


def season_lengths(grid: Grid, frequency: Frequency | None) -> list[float]:
    """Those that the calendar suggests; without one, any that the values clearly show."""
    if frequency is None or frequency.unit in ("number", "weekdays"):
        present = np.flatnonzero(~np.isnan(grid.outcome))
        found = find_season(grid.outcome[present], present)
        return [found.period] if found and found.p_value < _FOUND_BELOW else []
    if frequency.unit == "clock":
        return [DAY / frequency.step, 7 * DAY / frequency.step]
    if frequency.season == 1 and frequency.unit == "weeks":
        return [_YEAR / (7 * frequency.step)]
    return [frequency.season, _YEAR] if frequency.unit == "days" else [frequency.season]


def _waves(periods: IntArray, length: float, count: int) -> FloatArray:
    """The sines, then the cosines, with a row for each."""
    angles = 2 * np.pi / length * np.outer(np.arange(1, count + 1), periods)
    return np.vstack([np.sin(angles), np.cos(angles)])


@tagged("LongSeason")
@dataclass(frozen=True, eq=False)
class LongSeason:
    """A sum of waves, in the logs if `is_ratio`. Period 0 is the first after the series."""

    length: float
    weights: FloatArray
    is_ratio: bool

    @classmethod
    def of(cls, values: FloatArray, seasons: Seasons) -> "LongSeason":
        """Waves about a trend that bends once a cycle, each shrunk by the noise near its frequency."""
        length, count = seasons.long, values.size
        present = np.flatnonzero(~np.isnan(values))
        n_waves = min(int((length - 0.01) / 2), _MOST_HARMONICS, present.size // 4)
        knots = np.linspace(0, count - 1, max(int(count / length), 1) + 1)
        columns = np.vstack(
            [
                _waves(present - count, length, n_waves),
                [np.interp(present, knots, unit) for unit in np.eye(knots.size)],
                present % seasons.short == np.arange(1, seasons.short)[:, None],
            ]
        )
        targets = values[None, present]
        if targets.min() > 0:  # times the geometric mean, the logs' errors compare with the others
            logs = np.log(targets)
            targets = np.vstack([targets, logs * (middle := np.exp(logs.mean()))])
        # A slight ridge settles what gaps leave open, and the waves that the short season repeats.
        ridge = np.where(np.arange(len(columns)) < 2 * n_waves, 1e-4 * present.size, 1e-9)
        solved = np.linalg.solve(columns @ columns.T + np.diag(ridge), columns @ targets.T).T
        residuals = targets - solved @ columns
        best = int(np.square(residuals).sum(axis=1).argmin())
        spread = np.zeros(count)
        spread[present] = residuals[best]
        power = np.square(np.abs(np.fft.rfft(spread))) / present.size
        cycles = count / length
        distances = np.abs(np.arange(power.size) / cycles - np.arange(1, n_waves + 1)[:, None])
        is_near = distances <= 1 + np.arange(n_waves)[:, None] / 4
        # The fit used up one frequency in every `cycles`.
        noise = is_near @ power / is_near.sum(axis=1) / max(1 - 1 / cycles, 0.25) * 4 / present.size
        waves = solved[best, : 2 * n_waves].reshape(2, -1)
        kept = np.maximum(1 - _CAUTION * noise / (np.square(waves).sum(axis=0) + 1e-300), 0)
        return cls(length, (waves * kept).ravel() / (middle if best else 1.0), bool(best))

    def validate(self) -> None:
        require_shapes((self.weights, (self.weights.size // 2 * 2,)))

    def at(self, periods: IntArray) -> tuple[FloatArray, FloatArray]:
        """The factor by which it multiplies the series, and the amount that it adds."""
        total = self.weights @ _waves(periods, self.length, self.weights.size // 2)
        return (np.exp(total), 0 * total) if self.is_ratio else (1 + 0 * total, total)
