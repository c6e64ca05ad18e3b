"""The front door of least squares."""

from collections.abc import Sequence
from typing import Any

from betahat.core.names import names_in
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.data.table import Data
from betahat.design.opening import open_design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.inference.error_choice import ERROR_TYPES, ErrorChoice, choose_errors, ordered_for
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.lstsq.moments import count_with_moments
from betahat.lstsq.size import MAX_COLUMNS


@strict_options
def ols(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    frequency_weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    absorb: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> OLSModel | Any:  # with `by`, another kind of result
    """Fit ordinary or weighted least squares.

    Args:
        formula: As in R, for example "log(price) ~ area * air".
        data: A path, folder or pattern; a pandas, polars, Arrow or Dask table; or a dict of arrays.
        weights: Inverse variances, as a column, an expression such as "1 / size", or an array.
        frequency_weights: How often each row occurs. Every result is as if it were so repeated.
        errors: "classical", "HC0" to "HC3", "HAC", "cosine", "CR1" or "jackknife". The default
            follows `cluster`, `time` and `unit`, and is classical without them.
        lags: With "HAC", the lags of Newey-West. Without them, "HAC" is the cosine estimator.
        adjust: For small samples: n / (n - k) on Newey-West; on HC3, cosines and the jackknife,
            the correction that the defaults have.
        cluster: One column or a list of two, whose groups may have correlated errors.
        time: The column that orders the rows.
        unit: With `time`, the column that names the units of a panel.
        horizon: With `time`, the periods after its row that an outcome made elsewhere covers.
        absorb: Columns whose levels each get an effect, without a dummy column for each;
            "state:year" gives one to each pair of levels.
        by: Columns whose groups are each fitted on their own; the result is one table.
        level: The level of the coefficients' confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.

    Examples:
        >>> import betahat as bh
        >>> model = bh.ols("invest ~ value + capital", bh.example("grunfeld"), cluster="firm")
        >>> model.coefficients["estimate"].round(3).to_list()
        [-38.41, 0.115, 0.228]
        >>> round(model.stats.r2, 2)
        0.82
    """
    level = confidence_level(level)
    roles = {
        "weights": weights,
        "frequency_weights": frequency_weights,
        "cluster": cluster,
        "time": time,
        "unit": unit,
        "horizon": horizon,
    }
    errors = errors if errors is None else one_of("errors", errors, ERROR_TYPES)
    absorbed = names_in("absorb", absorb)

    def fit(rows: Rows) -> OLSModel:
        if rows.is_training_fold and errors is None and lags is None:
            # Validation wants only its predictions.
            return fit_ols(rows, ErrorChoice("classical"), level)
        count_with_moments(rows, MAX_COLUMNS)
        choice = choose_errors(rows.selection, errors, lags, adjust)
        return fit_ols(ordered_for(choice, rows), choice, level)

    if by is None:
        return fit(open_design(formula, data, n_jobs=n_jobs, absorb=absorbed, **roles))
    from betahat.linear.grouped import Estimator, fit_by_group

    is_classical = errors in (None, "classical") and lags is None and not adjust
    estimator = Estimator("Least squares", fit, is_classical_ols=is_classical)
    return fit_by_group(
        formula, data, names_in("by", by), roles, absorbed, estimator, level, n_jobs
    )
