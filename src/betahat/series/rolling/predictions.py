"""Rows under the estimates of a window: their own, or an earlier one."""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE, Encoded
from betahat.series.rolling.bounds import Layout
from betahat.series.rolling.windows import CompleteRows


def columns_at(encoded: Encoded, rows: IntArray) -> FloatArray:
    """The design columns of some rows, each in a row; NaN where a value or a level is unknown."""
    no_shift = np.zeros(encoded.blueprint.width)
    columns = encoded.map_rows(np.asarray, rows, rows.size, no_shift, 1)
    for variable, values in zip(encoded.blueprint.variables, encoded.values, strict=True):
        if variable.kind == "factor":
            columns[:, (values[rows] == -1) | (values[rows] == UNSEEN_CODE)] = np.nan
    return columns


def fitted_within(results: FloatArray, columns: FloatArray) -> FloatArray:
    """For rows of the windows that gave `results`, where an aliased column counts for nothing."""
    width = len(columns)
    fitted = (np.nan_to_num(results[:width]) * columns).sum(axis=0)
    return np.where(np.isfinite(results[2 * width]), fitted, np.nan)


def predicted_beyond(results: FloatArray, columns: FloatArray, is_absent: BoolArray) -> FloatArray:
    """For later rows. `is_absent` marks the columns that were zero throughout the window.

    Such a column, as of a level that had not yet occurred, matters only to a row that has it.
    """
    is_unknown = np.isnan(results[: len(columns)]) & ~(is_absent & (columns == 0))
    return np.where(is_unknown.any(axis=0), np.nan, fitted_within(results, columns))


def residuals_of(design: Design, results: FloatArray) -> FloatArray:
    encoded = design.encoded
    fitted = fitted_within(results, columns_at(encoded, np.arange(design.table.n_rows)))
    return design.response - (fitted if encoded.offset is None else fitted + encoded.offset)


def predicted_places(design: Design, layout: Layout, gap: int) -> IntArray:
    """For each window, the place of the row that comes `gap` later; -1 if its group has none."""
    is_period = np.ones(design.table.n_rows, bool)
    if design.terms.is_over_time:
        is_period[design.evaluator.timeline().holidays] = False
    periods = np.flatnonzero(is_period[layout.order])
    sources, later = periods[: max(periods.size - gap, 0)], periods[gap:]
    targets = np.full(layout.order.size, -1)
    targets[sources] = np.where(layout.firsts[later] == layout.firsts[sources], later, -1)
    return targets


def predictions_of(
    design: Design, complete: CompleteRows, results: FloatArray, gap: int
) -> FloatArray:
    """Each row under the estimates of `gap` rows before it."""
    layout, encoded = complete.layout, design.encoded
    columns = columns_at(encoded, np.arange(design.table.n_rows))
    targets = predicted_places(design, layout, gap)
    places = np.flatnonzero(targets >= 0)
    rows, sources = layout.order[targets[places]], layout.order[places]
    starts, stops, _ = complete.windows(slice(0, layout.order.size))
    is_absent = np.empty((len(columns), places.size), bool)
    for absent, column in zip(is_absent, columns, strict=True):
        occurrences = np.concatenate([[0], np.cumsum(column[complete.rows] != 0)])
        absent[:] = (occurrences[stops] == occurrences[starts])[places]
    predictions = np.full(design.table.n_rows, np.nan)
    predictions[rows] = predicted_beyond(results[:, sources], columns[:, rows], is_absent)
    return predictions if encoded.offset is None else predictions + encoded.offset
