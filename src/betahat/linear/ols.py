"""The front door of least squares."""

import numpy as np

from betahat.core.errors import DataError, FormulaError, counted
from betahat.core.options import confidence_level, strict_options
from betahat.data.table import Data
from betahat.formula.design import Design, build_design
from betahat.formula.roles import Vector
from betahat.linear.ols_model import OLSModel
from betahat.linear.sandwich import ErrorChoice, choose_errors, estimate_covariance
from betahat.linear.solve import solve

MAX_COLUMNS = 5_000


@strict_options
def ols(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> OLSModel:
    """Fit ordinary or weighted least squares.

    Args:
        formula: As in R, for example "log(price) ~ area * air".
        data: A path, a pandas, polars or Arrow table, or a dict of arrays.
        weights: Inverse variances, as a column, an expression such as "1 / size", or an array.
        errors: "classical", "HC0" to "HC3", "HAC", "cosine", "CR1" or "jackknife". The default
            follows `cluster`, `time` and `unit`, and is classical without them.
        lags: With "HAC", the lags of Newey-West. Without them, "HAC" is the cosine estimator.
        adjust: For small samples: n / (n - k) on Newey-West; leverage-adjusted df on HC3.
        cluster: One column or a list of two, whose groups may have correlated errors.
        time: The column that orders the rows.
        unit: With `time`, the column that names the units of a panel.
        level: The level of the coefficients' confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.
    """
    level = confidence_level(level)
    design = build_design(
        formula, data, weights=weights, cluster=cluster, time=time, unit=unit, n_jobs=n_jobs
    )
    return fit_ols(design, choose_errors(design.selection, errors, lags, adjust), level)


def fit_ols(design: Design, choice: ErrorChoice, level: float = 0.95) -> OLSModel:
    _require_fittable(design)
    solution = solve(design)
    weights = design.selection.weights
    return OLSModel(
        blueprint=design.blueprint,
        sample=design.sample,
        design=design,
        solution=solution,
        covariance=estimate_covariance(design, solution, choice),
        level=level,
        log_weights=0.0 if weights is None else float(np.log(weights).sum()),
    )


def _require_fittable(design: Design) -> None:
    blueprint = design.blueprint
    for variable in blueprint.variables:
        if variable.kind == "factor" and len(variable.levels) < 2:
            raise DataError(
                f"{variable.name} is {variable.levels[0]!r} in all {design.n_rows:,} rows used "
                f"({design.sample.dropped_summary()}), so it has no effect to estimate. Remove it."
            )
    if not blueprint.width:
        raise FormulaError("The formula has no terms and no intercept. Add a predictor.")
    if blueprint.width <= MAX_COLUMNS and blueprint.width < design.n_rows:
        return
    cure = "Use fewer terms or more rows."
    sizes = {term.name: term.columns.stop - term.columns.start for term in blueprint.terms}
    if sizes and 2 * sizes[widest := max(sizes, key=sizes.__getitem__)] > max(blueprint.width, 8):
        cure = f"{widest} alone makes {sizes[widest]:,} columns; remove it, or merge its levels."
    if blueprint.width >= design.n_rows:
        raise DataError(
            f"Too few rows: {counted(design.n_rows, 'row')} used and"
            f" {design.sample.dropped_summary()}, for {counted(blueprint.width, 'coefficient')}."
            f" Least squares needs more rows than that. {cure}"
        )
    raise DataError(
        f"The design has {blueprint.width:,} columns, and the limit is {MAX_COLUMNS:,}. {cure}"
    )
