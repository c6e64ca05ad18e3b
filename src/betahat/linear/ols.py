"""The front door of least squares."""

from collections.abc import Sequence
from typing import Any

from betahat.core.names import names_in
from betahat.core.options import confidence_level, strict_options
from betahat.data.table import Data
from betahat.formula.design import build_design
from betahat.formula.roles import Vector
from betahat.linear.ols_model import fit_ols
from betahat.linear.sandwich import ErrorChoice, choose_errors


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
    absorb: str | Sequence[str] | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Any:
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
        absorb: Columns whose levels each get an effect, without a dummy column for each.
        level: The level of the coefficients' confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.
    """
    level, absorbed = confidence_level(level), names_in("absorb", absorb)
    design = build_design(
        formula,
        data,
        weights=weights,
        cluster=cluster,
        time=time,
        unit=unit,
        n_jobs=n_jobs,
        absorb=absorbed,
    )
    if design.is_part and errors is None and lags is None:  # validation wants only its predictions
        return fit_ols(design, ErrorChoice("classical"), level)
    choice = choose_errors(design.selection, errors, lags, adjust)
    if not absorbed:
        return fit_ols(design, choice, level)
    from betahat.linear.absorbed_model import fit_absorbed  # loads Numba

    return fit_absorbed(design, choice, level)
