"""One verdict for each series: on its mean, its variance and its autocovariance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.options import one_of, strict_options
from betahat.core.results import HypothesisTest, Plottable
from betahat.data.calendar.finding import time_of
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.series.input import read_series, series_in
from betahat.series.stationarity.changes import (
    arch_lm,
    autocorrelation_change,
    innovations,
    level_shift,
    mean_shift,
    sd_ratio_at_change,
    size_of_autocorrelation_change,
    variance_change,
)
from betahat.series.stationarity.seasons import find_season, left_by
from betahat.series.stationarity.unit_root import dickey_fuller, kpss_of

FEWEST = 20
_LEVEL, _CHANGE_LEVEL, _SEASON_LEVEL = 0.05, 0.01, 0.001
_LEAST_SEASON = 0.05  # of the variance that a trend and the lags leave
_LEAST_SHIFT = 0.4  # in SDs
_LEAST_CHANGE = 0.15  # in the autocorrelation of the signs
_WIDEST_SPELL = 3.0  # the ratio of SDs beyond which two spans are not just calm and stormy
_BREAK_CRITICAL = -4.95  # ADF's at 1% after a shift at an unknown date (Vogelsang, 1993)


@dataclass(frozen=True, eq=False)
class SeriesVerdict:
    """`mean` is "stationary", "trend-stationary", "seasonal", "break", "unit root" or "tests disagree".

    The tests are made without any `season`, which is its period. A break comes before the value at
    `break_at`. The variance and autocovariance are judged after the `differences`, which are None
    if unsure.
    """

    series: str
    mean: str
    differences: int | None
    variance: str
    autocovariance: str
    tests: dict[str, HypothesisTest]
    values: FloatArray
    season: float | None = None
    break_at: int | None = None

    @property
    def may_wander(self) -> bool:
        is_unsettled = self.mean in ("unit root", "tests disagree")
        return is_unsettled and self.tests["adf"].p_value >= _CHANGE_LEVEL

    @property
    def verdict(self) -> str:
        if self.season is None:
            return self._without_season()
        seasonal = f"seasonal, with a period of {self.season:g}"
        if self.mean == "seasonal":
            return f"not stationary: {seasonal}"
        return f"{self._without_season()}; also {seasonal}"

    def _without_season(self) -> str:
        match self.mean:
            case "unit root":
                times = {1: "once", 2: "twice", None: "at least twice"}[self.differences]
                return f"not stationary: difference it {times}"
            case "trend-stationary":
                return "not stationary: take off a line"
            case "break":
                return f"not stationary: a break in its level after {self.break_at:,} values"
            case "tests disagree":
                return "the tests disagree"
        parts = {"variance": self.variance, "autocovariance": self.autocovariance}
        if changing := [name for name, state in parts.items() if state == "changes"]:
            return f"not stationary: its {' and '.join(changing)} changes"
        return (
            "stationary, with volatility clustering"
            if self.variance == "clusters"
            else "stationary"
        )


def _kpss_lags(values: FloatArray) -> int:
    """Enough not to mistake persistence for a root."""
    return int(8 * (values.size / 100) ** 0.25)


def _has_slight_drift(values: FloatArray) -> bool:
    """In a long series of returns, KPSS sees changes of the mean that are too small to matter."""
    return bool(level_shift(values)[1].var() > 0.98 * values.var())


def _mean_verdict(values: FloatArray) -> tuple[str, dict[str, HypothesisTest]]:
    lags = _kpss_lags(values)
    tests: dict[str, HypothesisTest] = {
        "adf": dickey_fuller(values, "c"),
        "kpss": kpss_of(values, "c", lags),
        "adf_trend": dickey_fuller(values, "ct"),
        "kpss_trend": kpss_of(values, "ct", lags),
    }
    rejects = {name: test.p_value < _LEVEL for name, test in tests.items()}
    is_outweighed = tests["adf"].p_value < 1e-4 and (
        tests["kpss"].p_bound != "<" or _has_slight_drift(values)
    )
    if rejects["adf"] and (not rejects["kpss"] or is_outweighed):
        return "stationary", tests
    if rejects["adf_trend"] and rejects["kpss"] and not rejects["kpss_trend"]:
        return "trend-stationary", tests
    is_walk = not rejects["adf"] and (rejects["kpss"] or rejects["kpss_trend"])
    return "unit root" if is_walk else "tests disagree", tests


def find_break(values: FloatArray) -> tuple[int, FloatArray] | None:
    """A shift in level that matters, fits better than a line, and leaves a stationary series."""
    after, rest = level_shift(values)
    gap = abs(values[:after].mean() - values[after:].mean())
    if gap < _LEAST_SHIFT * rest.std() or rest.std() >= _detrended(values).std():
        return None
    if mean_shift("", values)[0].p_value >= _LEVEL:
        return None
    try:
        is_stationary = (
            dickey_fuller(rest, "c", max_lags=4).statistic < _BREAK_CRITICAL
            and kpss_of(rest, "c", _kpss_lags(rest)).p_value >= _LEVEL
        )
    except DataError:  # a dummy, which has no noise
        return None
    return (after, rest) if is_stationary else None


def _detrended(values: FloatArray) -> FloatArray:
    return left_by(np.vander(np.linspace(-1, 1, values.size), 2).T, values)


def _differenced(values: FloatArray) -> tuple[int | None, FloatArray]:
    for count in (1, 2):
        values = np.diff(values)
        if dickey_fuller(values, "c").p_value < _LEVEL or kpss_of(values, "c").p_value >= _LEVEL:
            return count, values
    return None, values


def _variance_verdict(values: FloatArray, tests: dict[str, HypothesisTest]) -> str:
    """Calm and stormy spells pass for a change, unless undoing that change also ends them."""
    if min(tests["variance_change"].p_value, tests["arch_lm"].p_value) >= _CHANGE_LEVEL:
        return "constant"
    shocks = innovations(values)  # an autocorrelated series has autocorrelated squares too
    if not shocks.std() > 1e-10:
        return "constant"
    if tests["variance_change"].p_value < _CHANGE_LEVEL:
        ratio, evened = sd_ratio_at_change(shocks)
        is_clustered = ratio < _WIDEST_SPELL and arch_lm(evened).p_value < _CHANGE_LEVEL
        return "clusters" if is_clustered else "changes"
    return "clusters" if arch_lm(shocks).p_value < _CHANGE_LEVEL else "constant"


def judge_series(name: str, values: FloatArray) -> SeriesVerdict:
    rest, period, break_at = values, None, None
    season = find_season(values)
    if season and season.p_value < _SEASON_LEVEL and season.share >= _LEAST_SEASON:
        rest, period = season.taken_from(values), season.period
        if np.ptp(rest) <= 1e-9 * np.ptp(values):
            raise DataError(
                f"{name} repeats exactly every {period:g} periods, so it has no noise to test."
                " Check the column."
            )
    mean, tests = _mean_verdict(rest)
    differences: int | None = 0
    if mean != "stationary" and (found := find_break(rest)):
        mean, (break_at, rest) = "break", found
    elif mean == "trend-stationary":
        rest = _detrended(rest)
    elif mean == "unit root":
        differences, rest = _differenced(rest)
    elif mean == "tests disagree":
        differences, rest = None, np.diff(rest)
    elif period is not None:
        mean = "seasonal"
    rest = rest / np.abs(rest).max()
    tests |= {
        "variance_change": variance_change(rest),
        "arch_lm": arch_lm(rest),
        "autocorrelation_change": autocorrelation_change(rest),
    }
    has_changed = (
        tests["autocorrelation_change"].p_value < _CHANGE_LEVEL
        and size_of_autocorrelation_change(rest) >= _LEAST_CHANGE
    )
    autocovariance = "changes" if has_changed else "constant"
    variance = _variance_verdict(rest, tests)
    return SeriesVerdict(
        name, mean, differences, variance, autocovariance, tests, values, period, break_at
    )


@dataclass(frozen=True, eq=False, repr=False)
class Stationarity(Plottable):
    """`result["gdp"]` gives one series' verdict and tests; `skipped` the reason for any left out."""

    verdicts: tuple[SeriesVerdict, ...]
    skipped: Mapping[str, str]
    _frames: FrameKind

    def __getitem__(self, name: str) -> SeriesVerdict:
        by_name = {verdict.series: verdict for verdict in self.verdicts}
        return by_name[one_of("series", name, list(by_name))]

    @property
    def verdict(self) -> str:
        """The verdict in words; for several series, each after its name."""
        if len(self.verdicts) == 1:
            return self.verdicts[0].verdict
        return "; ".join(f"{verdict.series}: {verdict.verdict}" for verdict in self.verdicts)

    def _columns(self) -> dict[str, list[Any]]:
        """The columns of `table`, by name."""
        keys = ("series", "verdict", "mean", "differences", "variance", "autocovariance")
        return {key: [getattr(verdict, key) for verdict in self.verdicts] for key in keys}

    @property
    def table(self) -> Frame:
        """A row for each series, with its verdict and the differences that it needs."""
        return make_frame(self._columns(), self._frames)


@strict_options
def stationarity(
    data: Data, columns: str | Sequence[str] | None = None, *, time: Vector = None
) -> Stationarity:
    """Judge one series, or a table's `columns` (names or expressions; by default all numeric ones).

    Examples:
        >>> import betahat as bh
        >>> bh.stationarity(bh.example("treasury"), "y10").verdict
        'not stationary: difference it once'
    """
    is_series = (
        isinstance(data, list | tuple) or np.ndim(data) == 1
        if not isinstance(data, Mapping | str) and not hasattr(data, "columns")
        else False
    )
    if is_series:
        series = read_series(data, None, time, FEWEST)
        return Stationarity((judge_series(series.name, series.values),), {}, series.frames)
    table = as_table(data)
    time = time_of(table, time)
    others = (name for name in table.names if name != (time if isinstance(time, str) else None))
    numeric = table.numeric_names(others) if columns is None else []
    verdicts, skipped = [], {}
    for name in numeric if columns is None else [columns] if isinstance(columns, str) else columns:
        try:
            verdicts.append(judge_series(name, series_in(table, name, time, FEWEST).values))
        except DataError as error:
            if columns is not None:
                raise
            skipped[name] = str(error)
    if not verdicts:
        raise DataError(
            next(
                iter(skipped.values()),
                "The data has no numeric column to test. Check how it was read.",
            )
        )
    return Stationarity(tuple(verdicts), skipped, table.frames)
