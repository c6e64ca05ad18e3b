"""Whether wandering series keep to a long-run relation, and how fast they return to it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, FormulaError
from betahat.core.options import confidence_level, one_of, strict_options, whole_number
from betahat.core.results import Plottable
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.keys import keyed_frame
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.formula.outcomes import split_outcomes
from betahat.formula.syntax import quote
from betahat.linear.ols import ols
from betahat.linear.ols_model import OLSModel
from betahat.series.comovement.aligned import FEWEST, Aligned, lag_terms, unit_root_p
from betahat.series.comovement.scan import scan_pairs
from betahat.series.comovement.spread import Spread, fit_spread
from betahat.series.stationarity import critical_values

_PLAINLY_STATIONARY = 1e-4
_MOST_DYNAMIC_LAGS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Cointegration(Plottable):
    """Engle and Granger's test. A small `p_value` is evidence that the spread does not wander.

    `stationary` names any series that may not wander itself, which can also make it small.
    """

    formula: str
    trend: str
    level: float
    statistic: float
    p_value: float
    critical_values: tuple[float, ...]  # at 1%, 5% and 10%
    lags: int
    stationary: tuple[str, ...]
    _series: Aligned
    _spread: Spread

    @property
    def n_series(self) -> int:
        """The outcome and its regressors."""
        return len(self._series.names)

    @property
    def is_cointegrated(self) -> bool:
        """Whether the test rejects at 5%."""
        return self.p_value < 0.05

    @property
    def hedge_ratio(self) -> Any:
        """The least-squares slope; with several regressors, a dict of them."""
        ratios = dict(zip(self._series.names[1:], self._spread.slopes.tolist(), strict=True))
        return ratios if len(ratios) > 1 else ratios.popitem()[1]

    @property
    def spread(self) -> FloatArray:
        """The outcome less its long-run fit, for each row of the data; NaN in rows not used."""
        design = self._series.design
        spread = np.full(design.table.n_rows, np.nan)
        spread[design.selection.positions] = self._spread.values
        return spread

    @property
    def table(self) -> Frame:
        """For each row of the data: its time, the spread, and that in SDs, as z."""
        design, spread = self._series.design, self.spread
        columns = {"spread": spread, "z": spread / self._spread.values.std(ddof=1)}
        name = design.roles.names.time
        keys = [(name, design.roles.time)] if name in design.table else []
        return keyed_frame(design.table, keys, columns)

    @property
    def half_life(self) -> float:
        """The periods in which the spread closes by half. It means nothing without cointegration."""
        return self._spread.half_life

    @functools.cached_property
    def error_correction(self) -> OLSModel:
        """The outcome's change, on the last spread and on earlier changes in each series."""
        series, name = self._series.by_name, "spread"
        while name in series:
            name += "_"
        lags = range(1, max(self.lags, 1) + 1)
        changes = (term for each in series for term in lag_terms(each, lags, of_changes=True))
        outcome = f"diff({quote(self._series.names[0])})"
        terms = [f"lag({name})", *changes]
        return self._series.fit_on_lags(outcome, terms, **{name: self._spread.values})

    @functools.cached_property
    def _long_run(self) -> OLSModel:
        """Stock and Watson's (1993) dynamic least squares, with leads and lags of the changes."""
        outcome, *regressors = self._series.values
        most = outcome.size // (10 * len(regressors))
        leads = min(int(outcome.size ** (1 / 3) / 1.5), most)
        # A change in a regressor stays in the spread for as long as any other shock does.
        lags = int(max(min(3 * self.half_life, most, _MOST_DYNAMIC_LAGS), leads))
        periods = np.arange(lags + 1, outcome.size - leads)
        columns = [series[periods] for series in regressors]
        for changes in np.diff(regressors, prepend=np.nan):
            columns += [changes[periods + shift] for shift in range(-lags, leads + 1)]
        if self.trend == "ct":
            columns.append(periods.astype(np.float64))
        data = {"y": outcome[periods]} | {f"x{index}": x for index, x in enumerate(columns)}
        return ols("y ~ .", data, time=periods, level=self.level)

    def _coefficient_columns(self) -> dict[str, Any]:
        columns = self._long_run._coefficient_columns()
        shown = {key: np.array(values[1 : self.n_series]) for key, values in columns.items()}
        if not self.is_cointegrated:
            unknown = np.full(self.n_series - 1, np.nan)
            shown |= dict.fromkeys(shown.keys() - {"term", "estimate"}, unknown)
        return shown | {"term": self._series.names[1:]}

    @property
    def coefficients(self) -> Frame:
        """The long-run slopes by dynamic least squares. Only cointegrated series get inference."""
        return make_frame(self._coefficient_columns(), self._series.design.table.frames)


def _require_wandering(series: Aligned) -> tuple[str, ...]:
    """The names of those that may not wander."""
    p_values = {name: unit_root_p(values) for name, values in series.by_name.items()}
    for name in series.names:
        if p_values[name] < _PLAINLY_STATIONARY:
            raise DataError(
                f"{name} is stationary already, and cointegration is about series that wander. Give"
                " levels such as prices, not changes or returns; or relate them with ols."
            )
    return tuple(name for name in series.names if p_values[name] < 0.05)


@strict_options
def cointegration(
    formula: str,
    data: Data,
    *,
    time: Vector = None,
    trend: str = "c",
    lags: int | None = None,
    level: float = 0.95,
) -> Cointegration | Any:  # with several outcomes, another kind of result
    """Test whether wandering series keep together, and give their spread.

    Args:
        formula: The series, as in "log(a) ~ log(b)". With several on the left, as in ". ~ ." or
            "log(cbind(a, b, c)) ~ log(index)", each pair is tested, with a correction for their number.
        data: A table with a row for each period.
        time: The column that orders the rows; by default, the table's only one of dates.
        trend: "c" for a relation with a constant, or "ct" for one with a line in time too.
        lags: Those of the test; by default, one more than AIC chooses.
        level: The level of the long-run slopes' intervals.

    Examples:
        >>> import betahat as bh
        >>> pair = bh.cointegration("y3 ~ y1", bh.example("treasury"))
        >>> pair.is_cointegrated, round(pair.hedge_ratio, 2)
        (True, 0.95)
    """
    trend, level = one_of("trend", trend, ("c", "ct")), confidence_level(level)
    lags = None if lags is None else whole_number("lags", lags, 0, 500)
    fewest = max(FEWEST, 3 * (lags or 0) + 8)
    if split_outcomes(formula, [""]):
        return scan_pairs(formula, as_table(data), time, trend, lags, fewest)
    series = Aligned.of(formula, data, time, fewest)
    if (n_series := len(series.names)) > (most := critical_values.most_cointegrated(trend)):
        raise FormulaError(
            f"The test's tables end at {most} series, and there are {n_series}. Use fewer."
        )
    stationary = _require_wandering(series)
    spread = fit_spread(series.values, trend, lags)
    nobs = spread.values.size - 1
    p_value = spread.p_value
    if lags is not None:  # the textbook test
        p_value, _ = critical_values.cointegration_p(spread.statistic, trend, nobs, n_series)
    return Cointegration(
        series.design.blueprint.formula,
        trend,
        level,
        spread.statistic,
        p_value,
        critical_values.dickey_fuller_critical(trend, nobs, n_series),
        spread.lags,
        stationary,
        series,
        spread,
    )
