"""`signal`: whether a number that is known today ranks the returns that follow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, TooFewRowsError, abbreviate, counted
from betahat.core.options import confidence_level, flag, number_in, strict_options, whole_number
from betahat.core.results import holm
from betahat.core.rows import naming_rows
from betahat.core.threads import thread_count
from betahat.core.warning import warn
from betahat.data.table import Data
from betahat.finance.signals.alphas import (
    Factors,
    Names,
    fit_alpha,
    misalignment,
    panel_columns,
    read_factors,
)
from betahat.finance.signals.cross_sections import Market, cross_sections, few_values
from betahat.finance.signals.estimates import FEWEST_PERIODS
from betahat.finance.signals.inputs import read_inputs
from betahat.finance.signals.outcome import is_in_percent, is_log_return, require_returns
from betahat.finance.signals.panel import Panel, shifted
from betahat.finance.signals.record import Signal, SignalScan, Study
from betahat.finance.signals.timing import hindsight
from betahat.finance.units import known
from betahat.formula.syntax import Node
from betahat.formula.terms import check_columns
from betahat.formula.time_functions import Window, reach_of

_USUAL_QUANTILES, _MOST_QUANTILES, _FEWEST_UNITS = 5, 100, 4
_HORIZONS = {252: (5, 10, 21), 52: (4, 13, 26), 12: (3, 6, 12)}  # by the periods in a year
_HOLDINGS_FOR_HORIZON = 8  # that must fit in the data, for a horizon to be shown unasked
_MOST_COST, _MOST_TRIED = 0.1, 1_000_000
_TOO_GOOD = 0.7  # an information coefficient; real ones seldom pass 0.1


@strict_options
def signal(
    formula: Any,
    data: Data = None,
    *,
    time: str | None = None,
    unit: str | None = None,
    quantiles: int | None = None,
    weights: str | None = None,
    factors: Data = None,
    factor_names: Names = None,
    cost: float | None = None,
    horizons: Sequence[int] | None = None,
    horizon: int | None = None,
    min_units: int | None = None,
    missing_return: float | None = None,
    n_tried: int | None = None,
    percent: bool | None = None,
    check_units: bool = True,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Signal | Any:  # with several signals, a SignalScan
    """Test whether a signal ranks later returns, and what trading on it would have earned.

    Args:
        formula: "lead(r) ~ momentum". Each term on the right is a signal of its own, and several
            give a `SignalScan`. Or the result of `cross_validate` or `compare` on a panel, whose
            predictions are then the signals.
        data: A row for each `unit` and `time`; or a row for each time, with columns such as
            Close_AAA, which the formula calls Close; or such a validation.
        quantiles: The number of portfolios: 5, or fewer for under ten units.
        weights: A column or expression, such as market value, that weights each portfolio.
        factors: A table of factors' returns, joined on the dates; or a list of the data's columns.
        factor_names: Which of that table's columns; by default, all but the risk-free rate.
        cost: Of a trade, as a share of its value: 0.001 is ten basis points.
        horizons: The spans, in periods, for `by_horizon`.
        horizon: The span of an outcome that was shifted elsewhere, and starts after its row.
        min_units: The fewest that a period needs; by default, two for each portfolio.
        missing_return: For a ranked unit that then has no return, in decimals. By default it earns
            the mean of its portfolio.
        n_tried: How many signals you have tried in all, for the p-values to allow for.
        percent: Whether the returns are in percent; by default, judged from their size.
        check_units: Refuse an outcome or a factor that looks like prices.

    Examples:
        >>> import betahat as bh
        >>> firms = bh.example("grunfeld")
        >>> found = bh.signal("lead(returns(value)) ~ returns(value)", firms, unit="firm")
        >>> found.n_periods, round(found.ic, 2), round(found.p_value, 2)
        (18, -0.13, 0.03)
    """
    level, check_units = confidence_level(level), flag("check_units", check_units)
    thread_count(n_jobs)
    if cost is not None and number_in("cost", cost, 0, ends="[)") >= _MOST_COST:
        raise OptionError(
            f"{option('cost')} is a share of the value traded, whatever the returns' units, and"
            f" {cost:g} would be {cost:.0%}. For {cost:g} basis points, give {cost / 1e4:g}."
        )
    if factor_names is not None and (factors is None or panel_columns(factors)):
        raise OptionError(f"{option('factor_names')} chooses from a table in {option('factors')}.")

    inputs = read_inputs(formula, data, time, unit, horizon, weights, panel_columns(factors))
    table, terms, window = inputs.table, inputs.terms, inputs.window
    n_signals, doubts, notes = len(terms.variables), list(inputs.doubts), list(inputs.notes)
    n_tests = whole_number(
        "n_tried", n_signals if n_tried is None else n_tried, n_signals, _MOST_TRIED
    )
    with naming_rows(table.row_names):
        panel = inputs.panel(n_jobs)
        returns = panel.values(terms.response)
        if percent is None:
            percent = is_in_percent(terms.response, returns)
        if check_units:
            doubts += require_returns(terms.response, returns, window.length, percent)
        notes += _to_decimals(returns, terms.response, flag("percent", percent), missing_return)
        market = Market(
            panel,
            returns,
            None if inputs.weights is None else _weights(panel, inputs.weights, window, notes),
            window.length,
            _horizons(horizons, window.length, panel),
            *_portfolio_rules(returns, quantiles, min_units),
            missing_return,
        )
        risks = None
        if factors is not None:
            risks = read_factors(panel, factors, factor_names, inputs.time, window, check_units)
            if risks.in_percent and not percent:
                notes.append(f"Taken to be in percent: {abbreviate(risks.in_percent)}.")
        study = Study(
            outcome=terms.response.text,
            time=inputs.time,
            periods=panel.periods,
            times=panel.times,
            written_times=table.raw(inputs.time).take(panel.time_rows),
            frequency=str(panel.frequency),
            per_year=panel.frequency.per_year,
            horizons=market.horizons,
            scale=100.0 if percent else 1.0,
            weights=weights or "",
            cost=cost,
            min_units=market.min_units,
            n_tests=n_tests,
            level=level,
            frames=table.frames,
            notes=tuple(notes),
        )
        records, skipped = [], {}
        for node in terms.variables:
            try:
                values = _known_values(node, market, window)
                records.append(_record(node, values, market, risks, study, doubts))
            except TooFewRowsError as error:
                skipped[node.text] = str(error)
    if not records:
        raise TooFewRowsError(next(iter(skipped.values())))
    for doubt in dict.fromkeys(doubt for record in records for doubt in record.doubts):
        warn(doubt)
    records = _corrected(records, study.n_tests)
    if n_signals == 1:
        return records[0]
    records.sort(key=lambda record: np.nan_to_num(record._value("ic", "p_value"), nan=1.0))
    return SignalScan(terms.text, {record.name: record for record in records}, skipped)


def _to_decimals(
    returns: FloatArray, outcome: Node, is_percent: bool, missing_return: float | None
) -> list[str]:
    """Make them simple returns in place, and give the notes that this calls for."""
    notes = []
    if is_percent:
        returns /= 100
    if is_log_return(outcome):
        np.expm1(returns, out=returns)
        notes.append("The outcome is taken for log returns. Portfolios average the simple ones.")
    if missing_return is not None:
        number_in("missing_return", missing_return, -1, 1, "[]")
        notes.append(f"A ranked unit that has no return is given {missing_return:.1%}.")
    return notes


def _portfolio_rules(
    returns: FloatArray, quantiles: int | None, min_units: int | None
) -> tuple[int, int]:
    if quantiles is None:
        counts = np.count_nonzero(~np.isnan(returns[:: len(returns) // 200 + 1]), axis=1)
        usual = int(np.median(counts[counts > 0])) if counts.any() else 0
        quantiles = min(max(usual // 2, 2), _USUAL_QUANTILES)
    quantiles = whole_number("quantiles", quantiles, 2, _MOST_QUANTILES)
    if min_units is None:
        return quantiles, max(2 * quantiles, _FEWEST_UNITS)
    return quantiles, whole_number("min_units", min_units, max(quantiles, 3))


def _weights(panel: Panel, node: Node, window: Window, notes: list[str]) -> FloatArray:
    """As they were before the return began: a value at its end would favour the winners."""
    check_columns(node, panel.table.names)
    if back := max(reach_of(node) + 1 - window.first, 0):
        notes.append(
            f"The weights are those of {counted(back, 'period')} earlier, before the return."
        )
    weights = panel.values(node, -back)
    if (weights < 0).any():
        raise DataError(
            f"The weights {node.text} have negative values. Give sizes of zero or more."
        )
    return np.nan_to_num(weights, copy=False)


def _horizons(asked: Sequence[int] | None, length: int, panel: Panel) -> tuple[int, ...]:
    n_periods = len(panel.rows)
    if asked is None:
        usual = _HORIZONS.get(round(panel.frequency.per_year or 0)) if length == 1 else None
        longer = usual or (2 * length, 3 * length, 6 * length)
        return (length, *(h for h in longer if h * _HOLDINGS_FOR_HORIZON <= n_periods))
    chosen = {whole_number("horizons", h, 1, n_periods) for h in np.atleast_1d(asked).tolist()}
    if any(h % length for h in chosen):
        raise OptionError(
            f"The outcome spans {length} periods, so {option('horizons')} must be multiples of that."
        )
    return tuple(sorted({length, *chosen}))


def _known_values(signal: Node, market: Market, window: Window) -> FloatArray:
    """Of the units that could be held."""
    values = market.panel.values(signal)
    if market.weights is not None:
        values[market.weights == 0] = np.nan
    if reach_of(signal) < min(window.first - 1, 0):  # an older signal outlives its unit
        earlier = shifted(market.returns, -market.length)
        values[np.isnan(market.returns) & np.isnan(earlier)] = np.nan
    return values


def _record(
    node: Node,
    values: FloatArray,
    market: Market,
    risks: Factors | None,
    study: Study,
    doubts: list[str],
) -> Signal:
    levels = few_values(values, market.quantiles)
    if levels is not None and levels.size < 2:
        raise TooFewRowsError(f"{node.text} does not vary, so it ranks nothing. Check its values.")
    sections = cross_sections(market, values, levels)
    overlap = sections.overlap(market.length)
    count, needed = known(sections.long_short).size, FEWEST_PERIODS * (overlap + 1)
    if count < needed:
        raise TooFewRowsError(
            f"It takes {needed} periods with returns and with {market.min_units} units or more that"
            f" differ in {node.text}, and the data has {count}. Add units or periods, or lower"
            f" {option('quantiles')} or {option('min_units')}."
        )
    doubts = [*doubts, *hindsight(node, market.panel, study.time)]
    if (ics := known(sections.ic[:, 0])).size and abs(ics.mean()) > _TOO_GOOD:
        doubts.append(
            f"{node.text} has a rank correlation of {ics.mean():.2f} with {study.outcome}, which is"
            " too good for a forecast. Check that it was not made from later data."
        )
    fit = None
    if risks is not None:
        doubts += misalignment(risks, sections.average)
        fit = fit_alpha(sections.long_short, risks, overlap, study.scale, study.level)
    return Signal(node.text, tuple(doubts), study, sections, levels, fit)


def _corrected(records: list[Signal], n_tests: int) -> list[Signal]:
    """By Holm's method, for each estimate. Signals that are not here count as having found nothing."""
    if n_tests == 1:
        return records
    p_values = np.array([record._estimate_columns["p_value"] for record in records])
    padded = np.pad(p_values, ((0, n_tests - len(records)), (0, 0)), constant_values=1.0)
    adjusted = np.column_stack([holm(column) for column in padded.T])[: len(records)]
    return [replace(record, _p_holm=row) for record, row in zip(records, adjusted, strict=True)]
