"""Leverage and the effect of leaving each row out, without a refit or an n-by-n matrix."""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.rows import RowNames
from betahat.data.frames import Frame
from betahat.design.design import Design
from betahat.inference.scores import map_orthonormal, whole_leverage
from betahat.linear.checkable import CheckableModel
from betahat.linear.ols_model import OLSModel


@dataclass(frozen=True, eq=False)
class Influence:
    """One value for each row, in fitting order. Those of a row with leverage 1 are NaN.

    For a generalised linear model, they rest on Pearson residuals and one step from the fit.
    """

    rows: IntArray  # positions in the user's data
    row_names: RowNames
    fitted: FloatArray
    residuals: FloatArray
    weighted_residuals: FloatArray
    leverage: FloatArray
    standardized: FloatArray
    studentized: FloatArray
    cooks_d: FloatArray
    dffits: FloatArray
    largest_dfbetas: FloatArray  # over the slopes, with its sign
    most_moved: IntArray  # the design column that it belongs to

    def most_influential(self, count: int) -> IntArray:
        """Positions by falling Cook's distance."""
        distance = np.nan_to_num(self.cooks_d)
        count = min(count, distance.size)
        top = np.argpartition(-distance, count - 1)[:count]
        return top[np.argsort(-distance[top], kind="stable")]


def residual_sd(model: CheckableModel) -> float:
    """That of the weighted residuals, as the model's classical errors take it to be."""
    if not model._family.has_dispersion:
        return 1.0
    return math.nan if model.is_exact else math.sqrt(model._solution.rss / model.stats.df_resid)


def _deleted(
    model: CheckableModel, residuals: FloatArray, leverage: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """1 - leverage, and the residual over its SD as estimated without the row."""
    one_minus_h, df = np.where(leverage < 1, 1 - leverage, np.nan), model.stats.df_resid
    if not model._family.has_dispersion:
        return one_minus_h, residuals / np.sqrt(one_minus_h)
    if model.is_exact or df < 2:
        return one_minus_h, np.full_like(one_minus_h, np.nan)
    variance = np.maximum(model._solution.rss - np.square(residuals) / one_minus_h, 0.0) / (df - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return one_minus_h, residuals / np.sqrt(variance * one_minus_h)


def _raw_residuals(model: CheckableModel, design: Design, weighted: FloatArray) -> FloatArray:
    """On the outcome's scale."""
    if not isinstance(model, OLSModel):
        return model._residuals_of(design)
    weights = design.selection.weights
    return weighted if weights is None else weighted / np.sqrt(weights)


def _dfbetas(
    model: CheckableModel, q: FloatArray, residuals: FloatArray, leverage: FloatArray
) -> FloatArray:
    one_minus_h, studentized = _deleted(model, residuals, leverage)
    with np.errstate(invalid="ignore"):
        return np.asarray((model._solution.directions @ q) * (studentized / np.sqrt(one_minus_h)))


def measure_influence(model: CheckableModel, design: Design) -> Influence:
    design = model._estimating_design(design)
    first_slope = int(model._blueprint.intercept and model._solution.rank > 1)

    def on_block(q: FloatArray, residuals: FloatArray, span: slice) -> FloatArray:
        leverage = whole_leverage(design, q, span)
        moves = _dfbetas(model, q, residuals, leverage)[first_slope:]
        worst = np.abs(moves).argmax(axis=0)
        return np.array(
            [residuals, leverage, moves[worst, np.arange(worst.size)], worst + first_slope]
        )

    weighted, leverage, largest, worst = np.hstack(
        list(map_orthonormal(design, model._solution, on_block))
    )
    selection = design.selection
    residuals = _raw_residuals(model, design, weighted)
    one_minus_h, studentized = _deleted(model, weighted, leverage)
    standardized = weighted / (np.sqrt(one_minus_h) * residual_sd(model))
    return Influence(
        rows=design.row_numbers(selection.positions),
        row_names=design.table.row_names.in_all_data,
        fitted=selection.take(design.response) - residuals,
        residuals=residuals,
        weighted_residuals=weighted,
        leverage=leverage,
        standardized=standardized,
        studentized=studentized,
        cooks_d=np.square(standardized) * leverage / (one_minus_h * model.stats.rank),
        dffits=studentized * np.sqrt(leverage / one_minus_h),
        largest_dfbetas=largest,
        most_moved=model._solution.kept[worst.astype(np.int64)],
    )


def extreme_rows(model: CheckableModel, part: Design, count: int = 10) -> IntArray:
    """The positions of the rows with the most influence by any measure."""
    influence = measure_influence(model, part)
    measures = (influence.cooks_d, np.abs(influence.largest_dfbetas), influence.leverage)
    top = [
        np.argpartition(-np.nan_to_num(measure), min(count, part.n_rows) - 1)[:count]
        for measure in measures
    ]
    return np.unique(np.concatenate(top))


def _per_row_frame(design: Design, columns: dict[str, np.ndarray]) -> Frame:
    ordered = {name: design.selection.in_input_order(values) for name, values in columns.items()}
    return design.table.frame(ordered, np.sort(design.selection.positions))


def influence_table(model: CheckableModel, design: Design) -> Frame:
    influence = measure_influence(model, design)
    measures = ("leverage", "standardized", "studentized", "cooks_d", "dffits")
    columns = {"row": influence.rows, "fitted": influence.fitted, "residual": influence.residuals}
    return _per_row_frame(design, columns | {name: getattr(influence, name) for name in measures})


def dfbetas_table(model: CheckableModel, design: Design) -> Frame:
    design = model._estimating_design(design)
    blocks = map_orthonormal(
        design,
        model._solution,
        lambda q, e, span: _dfbetas(model, q, e, whole_leverage(design, q, span)),
    )
    names = [model.terms[column] for column in model._solution.kept]
    return _per_row_frame(design, dict(zip(names, np.hstack(list(blocks)), strict=True)))
