"""Cointegration in each pair of many series, allowing for the number of pairs."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import Result, holm
from betahat.data.calendar.finding import time_of
from betahat.data.calendar.timeline import dated_rows
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Table
from betahat.design.roles import Vector
from betahat.formula.outcomes import sides_of, split_outcomes
from betahat.series.comovement.aligned import unit_root_p
from betahat.series.comovement.spread import fit_spread
from betahat.series.input import require_usable, unbroken_design
from betahat.series.stationarity.critical_values import small_sample_p

MOST_TESTS = 250_000
_PROMISING = 0.1
_STATIONARY = 0.001  # such a series would seem cointegrated with anything


class _Pair(NamedTuple):
    y: str
    x: str
    statistic: float
    p_value: float
    hedge_ratio: float
    half_life: float
    nobs: int


@dataclass(frozen=True, eq=False, repr=False)
class PairScan(Result):
    """`skipped` gives the reason for each series or pair that could not be tested."""

    formula: str
    n_tests: int
    skipped: dict[str, str]
    _columns: dict[str, Any]
    _frames: FrameKind

    @property
    def table(self) -> Frame:
        """From the clearest pair: y, x, statistic, p_value, p_holm, hedge_ratio, half_life, nobs."""
        return make_frame(self._columns, self._frames)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Those that are cointegrated at 5%, allowing for all the tests."""
        rows = zip(*(self._columns[key] for key in ("y", "x", "p_holm")), strict=True)
        return [(y, x) for y, x, p_value in rows if p_value < 0.05]


def _expressions(side: str, columns: list[str]) -> list[str]:
    formulas = split_outcomes(f"{side} ~ 1", columns).values()
    return [sides_of(formula)[0].text for formula in formulas] or [side]


def _in_time_order(expression: str, table: Table, time: Vector, fewest: int) -> FloatArray:
    """A value or NaN for every dated row, so that any two series line up."""
    design = unbroken_design(f"{expression} ~ 1", table, time, expression, skips_holidays=True)
    require_usable(expression, values := design.outcome_less_offset(), fewest)
    if unit_root_p(values) < _STATIONARY:
        raise DataError("It is stationary already. Give levels such as prices, not returns.")
    assert design.roles.time is not None
    by_row = np.full(table.n_rows, np.nan)
    by_row[design.selection.positions] = values
    return by_row[dated_rows(design.roles.time, None)]


def _where_both(y: FloatArray, x: FloatArray) -> FloatArray:
    has_both = ~np.isnan(y + x)
    return np.array([y[has_both], x[has_both]])


def _tested(y: str, x: str, both: FloatArray, trend: str, lags: int | None, fewest: int) -> _Pair:
    for name, values in zip((y, x), both, strict=True):
        require_usable(f"Where they overlap, {name}", values, fewest)
    spread = fit_spread(both, trend, lags)
    statistic, p_value, count = spread.statistic, spread.p_value, both.shape[1]
    # A correction for many tests rests on the far tail, where uneven volatility misleads most.
    if p_value < _PROMISING:
        statistic = max(statistic, spread.robust_statistic)
        p_value = small_sample_p(statistic, trend, count - 1, 2)
    return _Pair(y, x, statistic, p_value, float(spread.slopes[0]), spread.half_life, count)


def scan_pairs(
    formula: str, table: Table, time: Vector, trend: str, lags: int | None, fewest: int
) -> PairScan:
    """A pair that is on both sides is tested both ways round. Both count, and the clearer is shown."""
    time = time_of(table, time)
    columns = table.numeric_names(
        name for name in table.names if not (isinstance(time, str) and name == time)
    )
    left, right = (_expressions(side.text, columns) for side in sides_of(formula))
    if (count := len(left) * len(right) - len({*left} & {*right})) > MOST_TESTS:
        raise DataError(
            f"That is {count:,} tests, and the limit is {MOST_TESTS:,}. Scan within each industry"
            " or other group."
        )
    series, skipped, pairs = {}, {}, []
    for expression in dict.fromkeys([*left, *right]):
        try:
            series[expression] = _in_time_order(expression, table, time, fewest)
        except DataError as error:
            skipped[expression] = str(error)
    for y, x in itertools.product(left, right):
        if y != x and y in series and x in series:
            try:
                pairs.append(_tested(y, x, _where_both(series[y], series[x]), trend, lags, fewest))
            except DataError as error:
                skipped[" and ".join(sorted([y, x]))] = str(error)
    if not pairs:
        reasons = (f"{name}: {reason}" for name, reason in list(skipped.items())[:2])
        raise DataError(" ".join([f"{formula} leaves no pair to test.", *reasons]))
    pairs.sort(key=lambda pair: (pair.p_value, pair.statistic))
    clearer: dict[frozenset[str], int] = {}
    for place, pair in enumerate(pairs):
        clearer.setdefault(frozenset([pair.y, pair.x]), place)
    found: dict[str, Any] = dict(
        zip(_Pair._fields, map(np.array, zip(*pairs, strict=True)), strict=True)
    )
    found["p_holm"] = holm(found["p_value"])
    order = (*_Pair._fields[:4], "p_holm", *_Pair._fields[4:])
    shown = {key: found[key][list(clearer.values())] for key in order}
    return PairScan(formula, len(pairs), skipped, shown, table.frames)
