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
from betahat.series.stationarity.changes import arch_lm, autocorrelation_change, variance_change
from betahat.series.stationarity.unit_root import dickey_fuller, kpss_of

FEWEST = 20
_LEVEL, _CHANGE_LEVEL = 0.05, 0.01


@dataclass(frozen=True, eq=False)
class SeriesVerdict:
    """`mean` is "stationary", "trend-stationary", "unit root" or "tests disagree".

    The variance and autocovariance are judged after the `differences`, which are None if unsure.
    """

    series: str
    mean: str
    differences: int | None
    variance: str
    autocovariance: str
    tests: dict[str, HypothesisTest]
    values: FloatArray

    @property
    def verdict(self) -> str:
        changing = [
            name for name in ("variance", "autocovariance") if getattr(self, name) == "changes"
        ]
        if self.mean == "stationary":
            return (
                f"not stationary: its {' and '.join(changing)} changes"
                if changing
                else "stationary"
            )
        if self.mean == "unit root":
            return (
                "not stationary: difference it "
                + {1: "once", 2: "twice", None: "at least twice"}[self.differences]
            )
        return (
            "not stationary: take off a line"
            if self.mean == "trend-stationary"
            else "the tests disagree"
        )


def _mean_verdict(values: FloatArray) -> tuple[str, dict[str, HypothesisTest]]:
    # Enough lags for KPSS not to mistake persistence for a root.
    lags = int(8 * (values.size / 100) ** 0.25)
    tests: dict[str, HypothesisTest] = {
        "adf": dickey_fuller(values, "c"),
        "kpss": kpss_of(values, "c", lags),
        "adf_trend": dickey_fuller(values, "ct"),
        "kpss_trend": kpss_of(values, "ct", lags),
    }
    rejects = {name: test.p_value < _LEVEL for name, test in tests.items()}
    if rejects["adf"] and (
        not rejects["kpss"] or (tests["adf"].p_value < 1e-4 and tests["kpss"].p_bound != "<")
    ):
        return "stationary", tests
    if rejects["adf_trend"] and rejects["kpss"] and not rejects["kpss_trend"]:
        return "trend-stationary", tests
    is_walk = not rejects["adf"] and (rejects["kpss"] or rejects["kpss_trend"])
    return "unit root" if is_walk else "tests disagree", tests


def judge_series(name: str, values: FloatArray) -> SeriesVerdict:
    mean, tests = _mean_verdict(values)
    rest, differences = values, None if mean in ("unit root", "tests disagree") else 0
    if mean == "trend-stationary":
        rest = values - np.polyval(
            np.polyfit(place := np.linspace(-1, 1, values.size), values, 1), place
        )
    for count in (1, 2) if differences is None else ():
        rest = np.diff(rest)
        if mean != "unit root":
            break
        if dickey_fuller(rest, "c").p_value < _LEVEL or kpss_of(rest, "c").p_value >= _LEVEL:
            differences = count
            break
    rest = rest / np.abs(rest).max()
    tests |= {
        "variance_change": variance_change(rest),
        "arch_lm": arch_lm(rest),
        "autocorrelation_change": autocorrelation_change(rest),
    }
    found = {key: test.p_value < _CHANGE_LEVEL for key, test in tests.items()}
    variance = (
        "changes" if found["variance_change"] else "clusters" if found["arch_lm"] else "constant"
    )
    return SeriesVerdict(
        name,
        mean,
        differences,
        variance,
        "changes" if found["autocorrelation_change"] else "constant",
        tests,
        values,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Stationarity(Plottable):
    """`result["gdp"]` gives one series' verdict and tests; `skipped` the reason for any left out."""

    verdicts: tuple[SeriesVerdict, ...]
    skipped: Mapping[str, str]
    frames: FrameKind

    def __getitem__(self, name: str) -> SeriesVerdict:
        by_name = {verdict.series: verdict for verdict in self.verdicts}
        return by_name[one_of("series", name, list(by_name))]

    @property
    def verdict(self) -> str:
        """The verdict in words; for several series, each after its name."""
        if len(self.verdicts) == 1:
            return self.verdicts[0].verdict
        return "; ".join(f"{own.series}: {own.verdict}" for own in self.verdicts)

    def columns(self) -> dict[str, list[Any]]:
        """The columns of `table`, by name."""
        keys = ("series", "verdict", "mean", "differences", "variance", "autocovariance")
        return {key: [getattr(own, key) for own in self.verdicts] for key in keys}

    @property
    def table(self) -> Frame:
        """A row for each series, with its verdict and the differences that it needs."""
        return make_frame(self.columns(), self.frames)


@strict_options
def stationarity(
    data: Data, columns: str | Sequence[str] | None = None, *, time: Vector = None
) -> Stationarity:
    """Judge one series, or a table's `columns` (names or expressions; by default all numeric ones)."""
    is_series = (
        isinstance(data, list | tuple) or np.ndim(data) == 1
        if not isinstance(data, Mapping | str) and not hasattr(data, "columns")
        else False
    )
    if is_series:
        own = read_series(data, None, time, FEWEST)
        return Stationarity((judge_series(own.name, own.values),), {}, own.frames)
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
