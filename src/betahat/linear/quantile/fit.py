"""The front door of quantile regression."""

from collections.abc import Iterable, Sequence
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import confidence_level, number_in, strict_options
from betahat.core.threads import quiet_blas
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.roles import Vector
from betahat.inference.error_choice import ordered_for
from betahat.linear.m_estimation.columns import Columns
from betahat.linear.m_estimation.errors import choose_sandwich
from betahat.linear.quantile.model import QuantileModel, fit_quantile
from betahat.linear.quantile.several import fit_quantiles

_MOST_QUANTILES, _MOST_COEFFICIENTS = 99, 3_000


def _quantiles_in(given: Any) -> list[float]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    quantiles = [float(f"{number_in('quantile', value, 0, 1):.12g}") for value in listed]
    if not 0 < len(set(quantiles)) == len(quantiles) <= _MOST_QUANTILES:
        raise OptionError(
            f"{option('quantile')} takes from 1 to {_MOST_QUANTILES} different numbers between 0"
            " and 1, such as 0.1, 0.5 and 0.9."
        )
    return quantiles


@strict_options
def quantile_regression(
    formula: str,
    data: Data,
    *,
    quantile: float | Sequence[float] = 0.5,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> QuantileModel | Any:  # with several quantiles, `QuantileModels`
    """Fit the median of the outcome, another quantile or several, exactly.

    The other options are those of `betahat.ols`, but the errors are robust by default.

    Args:
        formula: As in R, for example "log(price) ~ area * air".
        data: A path; a pandas, polars or Arrow table; or a dict of arrays.
        quantile: A number between 0 and 1, or a list of them. Several give one model, with
            `test_equal_slopes()` and a plot of the coefficients across the quantiles.
        weights: They multiply each row's loss, as sampling weights do.

    Examples:
        >>> import betahat as bh
        >>> model = bh.quantile_regression(
        ...     "invest ~ value", bh.example("grunfeld"), quantile=[0.1, 0.9], cluster="firm"
        ... )
        >>> model[0.9].coefficients["estimate"].round(3).to_list()
        [21.048, 0.207]
    """
    level, quantiles = confidence_level(level), _quantiles_in(quantile)
    roles = {"weights": weights, "cluster": cluster, "time": time, "unit": unit}
    design = build_design(formula, data, horizon=horizon, n_jobs=n_jobs, absorb=(), **roles)
    if (
        len(quantiles) > 1
        and (count := len(quantiles) * design.blueprint.width) > _MOST_COEFFICIENTS
    ):
        raise OptionError(
            f"These quantiles have {count:,} coefficients between them, and the limit is"
            f" {_MOST_COEFFICIENTS:,}. Fit fewer at a time."
        )
    choice = choose_sandwich(design, errors, lags, adjust)
    design = ordered_for(choice, design)
    with quiet_blas(design.n_rows):
        if len(quantiles) > 1:
            return fit_quantiles(design, quantiles, choice, level)
        return fit_quantile(design, Columns.of(design), quantiles[0], choice, level)[0]
