"""The front door of robust regression."""

from betahat.core.errors import counted
from betahat.core.options import confidence_level, number_in, one_of, seed, strict_options
from betahat.core.threads import quiet_blas
from betahat.core.warning import warn
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.roles import Vector
from betahat.inference.error_choice import ordered_for
from betahat.linear.m_estimation.errors import choose_sandwich
from betahat.linear.robust.losses import LOSSES, S_TUNING
from betahat.linear.robust.model import RobustModel, fit_robust

_LEAST_TUNING = {"MM": S_TUNING, "huber": 0.1}  # MM's last step must not be harsher than its first


@strict_options
def robust_regression(
    formula: str,
    data: Data,
    *,
    method: str = "MM",
    tuning: float | None = None,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> RobustModel:
    """Fit the bulk of the rows, and name those that lie far from it.

    The other options are those of `betahat.ols`, but the errors are robust by default.

    Args:
        formula: As in R, for example "log(price) ~ area * air".
        data: A path; a pandas, polars or Arrow table; or a dict of arrays.
        method: "MM" withstands wild outcomes and predictors in nearly half of the rows. "huber"
            is faster, and withstands only wild outcomes.
        tuning: The residual, in robust SDs, at which MM ignores a row (4.685), or at which Huber
            starts to discount it (1.345). The defaults are 95% efficient for normal errors.
        weights: Inverse variances, as a column, an expression such as "1 / size", or an array.
        random_state: The seed of MM's search for a start.

    Examples:
        >>> import betahat as bh
        >>> model = bh.robust_regression("body_mass_g ~ flipper_length_mm", bh.example("penguins"))
        >>> model.coefficients["estimate"].round(1).to_list()
        [-5797.6, 49.7]
        >>> model.discounted["row"].to_list()
        [39, 169, 165, 314, 93]
    """
    level, method = confidence_level(level), one_of("method", method, tuple(LOSSES))
    loss, random_state = LOSSES[method](), seed(random_state)
    if tuning is not None:
        loss = LOSSES[method](number_in("tuning", tuning, _LEAST_TUNING[method], 1e6, "[]"))
    roles = {"weights": weights, "cluster": cluster, "time": time, "unit": unit}
    design = build_design(formula, data, horizon=horizon, n_jobs=n_jobs, absorb=(), **roles)
    choice = choose_sandwich(design, errors, lags, adjust)
    with quiet_blas(design.n_rows):
        model = fit_robust(ordered_for(choice, design), method, loss, choice, level, random_state)
    if model.is_exact and (off := model.stats.n_discounted) and not design.is_training_fold:
        warn(
            f"All but {counted(off, 'row')} of {design.n_rows:,} lie exactly on the robust fit, so it"
            " ignores the rest and has no standard errors. If the outcome is a count, a score or"
            " mostly zeros, use glm or ols."
        )
    return model
