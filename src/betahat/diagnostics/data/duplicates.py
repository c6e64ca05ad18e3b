"""Rows that repeat others more often than their values could by chance, as after a faulty join."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import name_rows
from betahat.data.column import Column, rank_values
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import other_columns, used_column
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import (
    gravest_change,
    refit_of,
)

_MANY = 0.05  # of the rows
_BEYOND_CHANCE = 1e-6  # a p-value; values heap at round numbers more than is allowed for
_EXCESS = 5  # times the ties that chance gives


def _joined(codes: IntArray, column: Column) -> IntArray:
    """A number for each distinct pair of a code and a value."""
    distinct, positions = rank_values(column.ids)
    return rank_values(codes * distinct.size + positions)[1]


def _pairs(codes: IntArray) -> int:
    """Of rows with the same code."""
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1)) // 2


def _chance_of_a_tie(fit: Examined, outcome: FloatArray, settings: IntArray) -> float:
    """Between the outcomes of two separate rows with the same settings."""
    distinct, values = rank_values(outcome)
    apart = outcome.size * (outcome.size - 1) // 2 - _pairs(settings)
    tied_apart = _pairs(values) - _pairs(_joined(settings, Column(values)))
    if not apart or distinct.size < 2:
        return 1.0
    # Two normal values tie with probability (the step of rounding) / (2 sqrt(pi) SD).
    by_rounding = np.diff(distinct).min() / (2 * math.sqrt(math.pi) * outcome.std())
    narrowing = outcome.std() / max(fit.influence.residuals.std(), 1e-300)
    return float(min(max(tied_apart / apart, by_rounding) * max(narrowing, 1.0), 1.0))


def _is_beyond_chance(fit: Examined, outcome: FloatArray, settings: IntArray) -> bool:
    tie = _chance_of_a_tie(fit, outcome, settings)
    if np.unique(outcome).size > 2:  # a floor or a ceiling may hold many rows of one kind
        is_inside = (outcome > outcome.min()) & (outcome < outcome.max())
        outcome, settings = outcome[is_inside], settings[is_inside]
    chances, ties = _pairs(settings), _pairs(_joined(settings, Column(outcome)))
    if not ties or ties < chances * min(_EXCESS * tie, 0.97):
        return False
    return bool(special.bdtrc(ties - 1, chances, min(tie, 0.9)) < _BEYOND_CHANCE)


def _copies(fit: Examined, design: Design) -> BoolArray | None:
    """Every row but the first of each set of equal ones. A row number does not tell them apart."""
    outcome, count = design.selection.take(design.response), design.n_rows
    if np.unique(outcome).size == count:
        return None
    responses = design.terms.response.column_names()
    settings, rows = np.zeros(count, np.int64), rank_values(outcome)[1]
    predictors = [name for name in design.terms.column_names if name not in responses]
    # Equal rows stay equal in every column, so most tables are cleared by their first few.
    for name in predictors:
        column = used_column(design, name)
        if not _numbers_rows(column):
            settings = _joined(settings, column)
            if settings.max() == count - 1:
                return None
    rows = _joined(settings, Column(outcome))
    if rows.max() == count - 1:
        return None
    for column in other_columns(design).values():
        if _numbers_rows(column):
            continue
        is_fixed_by_outcome = (
            _joined(rank_values(outcome)[1], column).max() < np.unique(outcome).size
        )
        if not is_fixed_by_outcome:
            settings, rows = _joined(settings, column), _joined(rows, column)
        if rows.max() == count - 1:
            return None
    if not _is_beyond_chance(fit, outcome, settings):
        return None
    is_copy = np.ones(count, bool)
    is_copy[np.unique(rows, return_index=True)[1]] = False
    return is_copy


def _numbers_rows(column: Column) -> bool:
    values = column.values
    return column.kind == "number" and bool(
        ((values[1:] > values[:-1]) & (values[1:] % 1 == 0)).all()
    )


class Duplicates(Check[BoolArray | None]):
    name = "duplicated rows"
    is_for_any_family = True
    stage = Stage.DATA
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        """Rows of different times are no copies, and clusters already allow for any."""
        return fit.whole is not None and not fit.design.selection.is_dependent

    def measure(self, fit: Examined) -> BoolArray | None:
        return _copies(fit, fit.design)

    def grade(self, fit: Examined, measured: BoolArray | None) -> Finding | None:
        if measured is None:
            return None
        rows = name_rows(fit.influence.rows[measured], fit.influence.row_names)
        refits = refit_of("without the copies", fit.whole, lambda base: base.without(measured))
        fault = f"{measured.sum():,} of the {measured.size:,} rows are copies of others"
        advice = "drop the copies, unless each is a separate observation"
        return Finding(
            self,
            "serious" if measured.mean() >= _MANY else "minor",
            f"Other rows are repeated exactly by {rows}, which is more than chance gives.",
            "Copies count as fresh evidence, so the intervals are too narrow.",
            sentence(advice),
            fault=fault,
            advice=advice,
            example=gravest_change(refits)[1],
            refits=refits,
        )
