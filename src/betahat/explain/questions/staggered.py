"""The front door of the imputation estimator."""

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError, counted, name_rows
from betahat.core.names import names_in
from betahat.core.options import confidence_level, strict_options
from betahat.core.results import HypothesisTest, inference_columns, no_test
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.explain.questions.event_study import (
    PRE_TEST,
    Columns,
    EventStudy,
    cautions,
    coefficient_contrasts,
    pre_test,
)
from betahat.explain.questions.means import inferred
from betahat.formula.events import as_moments, calendar_of, level_of, periods_since, window_in
from betahat.formula.terms import expand
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.events.adoption import first_treated
from betahat.linear.events.imputation import USUAL_LAST_PERIOD, Imputation, Panel
from betahat.linear.ols_model import fit_ols

_USUAL_LEADS = 5  # more of them would cost the test its power


@strict_options
def event_study(
    formula: str,
    data: Data,
    *,
    unit: str | None = None,
    time: str | None = None,
    treated: str | None = None,
    start: str | None = None,
    window: Sequence[int] | None = None,
    weights: Vector = None,
    cluster: str | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> EventStudy:
    """The effect of a treatment that units adopt for good, perhaps at different times.

    This is the imputation estimator of Borusyak, Jaravel and Spiess. Unlike a regression with unit
    and time effects, it holds when the effect differs among units or changes over time.

    Args:
        formula: The outcome and any controls, as in "y ~ income"; "y ~ 1" for none.
        data: A path; a pandas, polars or Arrow table; or a dict of arrays.
        unit: The column that names the units, each of which gets an effect.
        time: The column of periods, as numbers or dates, each of which gets an effect.
        treated: A column that is 1 or true once a unit is treated.
        start: Instead, a column of the time at which each unit starts; missing if it never does.
        window: The first and last periods, as in (-6, 5). Each holds all beyond it, and the first
            is the reference for the other early ones.
        weights: The rows' weights, in the fit and in the mean effects.
        cluster: A column of groups of units whose errors may be correlated; by default, the unit.
        level: The level of the intervals.
        n_jobs: Threads to use; all cores by default.

    Examples:
        >>> import betahat as bh
        >>> firms = bh.example("grunfeld")
        >>> placebo = firms.with_columns(first=1940 + firms["firm"].rank("dense") * 2)
        >>> study = bh.event_study("log(invest) ~ 1", placebo, unit="firm", time="year", start="first")
        >>> study.overall["p_value"].item() > 0.05
        True
    """
    level, ends = confidence_level(level), None if window is None else window_in(window)
    if unit is None or time is None or unit == time or (treated is None) == (start is None):
        raise OptionError(
            f"An event study needs two columns for {option('unit')} and {option('time')}, and either"
            f" {option('treated')}, a column of 0 and 1, or {option('start')}, a column of times."
        )
    marker = treated or start or ""
    for name, column in {"unit": unit, "time": time, "treated": marker, "cluster": cluster}.items():
        if len(names_in(name, column)) > 1 or isinstance(column, list | tuple):
            raise OptionError(f"{option(name)} takes the name of one column.")
    table = as_table(data)
    has_lags = isinstance(formula, str) and expand(formula, table.names).is_over_time
    design = build_design(
        formula,
        table,
        weights=weights,
        cluster=cluster or unit,
        time=time if has_lags else None,  # or else a unit may have many rows in a period
        unit=unit if has_lags else None,
        absorb=[unit, time],
        n_jobs=n_jobs,
    )
    if marker in design.terms.column_names:
        raise FormulaError(
            f"The formula holds only the outcome and any controls, so leave {marker!r} out of it."
            f" For no controls, write {design.blueprint.response} ~ 1."
        )
    since = _periods_since(design, unit, time, marker, is_start=treated is None)
    unit_effects, time_effects = design.blueprint.absorbed
    return _study(design, Panel.of(design, unit_effects, time_effects, since), ends, level)


def _periods_since(design: Design, unit: str, time: str, marker: str, is_start: bool) -> FloatArray:
    """For the rows used. Rows that lack an outcome still tell when their unit started."""
    table, used = design.table, design.selection.positions
    moments, column = as_moments(table.column(time), time), table.column(marker)
    units, times = table.raw(unit).categorical().values, moments.numbers()
    known = np.flatnonzero((units >= 0) & ~np.isnan(times))
    if np.ptp(times[used]) == 0:
        raise DataError(f"{time!r} has one value, and an event study needs several periods.")
    calendar = calendar_of(times[known], moments.kind)
    if is_start:
        since = periods_since(moments, as_moments(column, marker), calendar)
        starts = np.nan_to_num(np.interp(times, *calendar) - since, nan=np.inf)[used]
        is_faulty = starts != first_treated(units[used], starts, np.isfinite(starts))
        fault = "changes within a unit, in {}. Give all of a unit's rows its first treated time."
    else:
        periods = np.interp(times, *calendar)
        flags = (
            column.numbers() if column.kind in ("number", "flag") else np.full(units.size, np.nan)
        )
        if (odd := used[~np.isin(flags[used], (0, 1))]).size:
            raise DataError(
                f"{marker!r} is not 0 or 1 in {name_rows(odd, table.row_names)}. Correct or remove"
                f" those rows; for a column of times, use {option('start')}."
            )
        since = np.full(units.size, np.nan)
        since[known] = periods[known] - first_treated(
            units[known], periods[known], flags[known] == 1
        )
        since[np.isinf(since)] = np.nan
        is_faulty = (since[used] >= 0) != (flags[used] == 1)
        fault = (
            "is 0 in {}, once its unit is treated. The treatment must stay on: remove those rows."
        )
    if is_faulty.any():
        raise DataError(f"{marker!r} {fault.format(name_rows(used[is_faulty], table.row_names))}")
    if not (since[used] >= 0).any():
        raise DataError(f"By {marker!r}, no row is treated. Check that column.")
    return since[used]


def _usual_first_period(panel: Panel) -> int:
    """Where every unit is treated in the end, the reference must span two periods."""
    earliest = int(np.nanmin(panel.since)) + (not np.isnan(panel.since).any())
    return min(max(earliest, -_USUAL_LEADS - 1), -1)


def _leads(
    design: Design, panel: Panel, first: int, level: float
) -> tuple[list[int], Columns, HypothesisTest]:
    """A regression of the untreated rows on the periods just before treatment, which has no bias."""
    rows = np.flatnonzero(~(panel.since >= 0))
    since = panel.since[rows]
    periods = np.unique(since[since > first]).astype(np.int64).tolist()
    if not periods:
        return [], {}, no_test(PRE_TEST, "there are too few periods before treatment")
    dummies = {f"period {period}": 1.0 * (since == period) for period in periods}
    try:
        fit = fit_ols(
            design.narrowed(rows).with_columns(dummies), ErrorChoice.corrected("jackknife")
        )
    except DataError:
        return [], {}, no_test(PRE_TEST, "the untreated rows cannot tell them from the effects")
    leads = coefficient_contrasts(fit, range(design.blueprint.width, len(fit.terms)))
    counts = np.array([dummy.sum() for dummy in dummies.values()], np.int64)
    return periods, {"rows": counts, **inferred(fit, leads, level)}, pre_test(fit, leads)


def _study(design: Design, panel: Panel, ends: tuple[int, int] | None, level: float) -> EventStudy:
    first, last = ends or (_usual_first_period(panel), USUAL_LAST_PERIOD)
    imputation = Imputation(panel, last)
    estimates, errors, df, rows = map(
        np.array, zip(imputation.overall(), *imputation.by_period(), strict=True)
    )
    after = {"rows": rows, "estimate": estimates, "std_error": errors, "df": df}
    after |= inference_columns(None, estimates, errors, df, level)
    del after["term"]
    periods, before, test = _leads(design, panel, first, level)
    numbers = {key: np.insert(values, 1, before.get(key, [])) for key, values in after.items()}
    notes = cautions(numbers, test, level)
    if lost := int(np.sum((panel.since >= 0) & ~imputation.is_imputed)):
        notes.append(
            f"Left out: {counted(lost, 'treated row')} with nothing to compare, as where a unit is"
            " always treated, or a period has no untreated unit."
        )
    n_treated = np.unique(panel.clusters[imputation.is_imputed]).size
    clusters = f"{imputation.n_clusters:,} clusters, {n_treated:,} treated"
    return EventStudy(
        design.blueprint.formula,
        "imputation",
        design.blueprint.response,
        (level_of(first, (first, last)),) if periods else (),
        test,
        level,
        f"clustered by {design.role_names.cluster[0]} ({clusters}), corrected",
        tuple(notes),
        tuple(level_of(period, (first, last)) for period in (*periods, *imputation.periods)),
        numbers,
        design.sample,
        design.frames,
    )
