"""Alphas and betas of many assets on the same factors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, TooFewRowsError
from betahat.core.options import flag, one_of, strict_options
from betahat.core.results import HypothesisTest, Plottable, f_test, holm, no_test
from betahat.data.calendar.finding import time_column
from betahat.data.calendar.timeline import dated_rows
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.finance.joint_alphas import joint_alpha_test
from betahat.finance.returns import Returns, read_returns
from betahat.inference.error_choice import choose_errors
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.lstsq.moments import upper_factor


@dataclass(frozen=True, eq=False, repr=False)
class FactorModel(Plottable):
    """`result["Energy"]` is one asset's fit; `skipped` gives the reason for any without one.

    `joint_test` is of whether every alpha is zero. So is `grs`, but for independent normal errors.
    """

    formula: str
    _returns: Returns
    models: dict[str, OLSModel]
    skipped: dict[str, str]
    joint_test: HypothesisTest
    grs: HypothesisTest

    def __getitem__(self, asset: str) -> OLSModel:
        return self.models[one_of("asset", asset, list(self.models))]

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors' names, in the formula's order."""
        return next(iter(self.models.values())).terms[1:]

    def _stacked(self, key: str) -> FloatArray:
        return np.array([model._coefficient_columns()[key] for model in self.models.values()]).T

    def _alpha_columns(self) -> dict[str, Any]:
        """The columns of `alphas`, by name."""
        tables = [model._coefficient_columns() for model in self.models.values()]
        intercepts = {
            key: np.array([table[key][0] for table in tables]) for key in list(tables[0])[1:]
        }
        stats = {
            key: np.array([getattr(model.stats, key) for model in self.models.values()])
            for key in ("sigma", "r2", "nobs")
        }
        per_year = (self._returns.frequency and self._returns.frequency.per_year) or math.nan
        alpha, is_exact = (
            intercepts.pop("estimate"),
            [model.is_exact for model in self.models.values()],
        )
        ratio = alpha / np.where(is_exact, np.nan, stats["sigma"]) * math.sqrt(per_year)
        return {
            "asset": tuple(self.models),
            "alpha": alpha,
            **intercepts,
            "p_holm": holm(intercepts["p_value"]),
            "alpha_annual": alpha * per_year,
            "information_ratio": ratio,
            **stats,
        }

    @property
    def alphas(self) -> Frame:
        """Alpha per period with its inference, p_holm, alpha_annual, the annual information_ratio,
        sigma, r2 and nobs."""
        return make_frame(self._alpha_columns(), self._returns.table.frames)

    def _beta_columns(self, key: str = "estimate") -> dict[str, Any]:
        """One column of the assets' coefficient tables, laid out as `betas` is."""
        return {"asset": tuple(self.models)} | dict(
            zip(self.factors, self._stacked(key)[1:].copy(), strict=True)
        )

    @property
    def betas(self) -> Frame:
        """A row for each asset and a column for each factor."""
        return make_frame(self._beta_columns(), self._returns.table.frames)

    @property
    def beta_std_errors(self) -> Frame:
        """The standard errors of `betas`, in the same layout."""
        return make_frame(self._beta_columns("std_error"), self._returns.table.frames)


def fit_assets(
    returns: Returns, errors: str | None, lags: int | None
) -> tuple[dict[str, OLSModel], dict[str, str]]:
    models, skipped = {}, {}
    for asset, formula in returns.formulas.items():
        try:
            design = build_design(formula, returns.table, time=returns.time)
            if not design.blueprint.intercept:
                raise FormulaError(
                    "The intercept is the alpha, so the formula must keep it. Remove the 0 or -1."
                )
            is_default = errors is None and lags is None
            choice = choose_errors(design.selection, errors or "HAC", lags, adjust=is_default)
            models[asset] = fit_ols(design, choice)
        except TooFewRowsError as error:
            skipped[asset] = str(error)
    if not models:
        raise DataError(next(iter(skipped.values())))
    if aliased := [name for name, model in models.items() if model.aliased]:
        raise DataError(
            f"For {aliased[0]}, the factor {next(iter(models[aliased[0]].aliased))} repeats the"
            " others. Remove it."
        )
    return models, skipped


def excess_returns(models: dict[str, OLSModel]) -> tuple[FloatArray, FloatArray]:
    """A row for each asset and one for each factor, over the table's rows; NaN where unknown."""
    designs = [model._design for model in models.values() if model._design is not None]
    outcomes = np.full((len(designs), designs[0].table.n_rows), np.nan)
    n_rows = designs[0].table.n_rows
    for row, design in zip(outcomes, designs, strict=True):
        row[design.selection.positions] = design.outcome_less_offset()
    factors = designs[0].encoded.map_rows(
        np.asarray, slice(0, n_rows), n_rows, np.zeros(designs[0].blueprint.width), 1
    )
    return outcomes, factors[1:]


def returns_order(returns: Returns) -> IntArray:
    """The table's rows in time order."""
    if returns.time is None:
        return np.arange(returns.table.n_rows)
    return dated_rows(time_column(returns.table, returns.time), None)


def _grs(outcomes: FloatArray, factors: FloatArray) -> HypothesisTest:
    """Gibbons, Ross and Shanken's test, on the periods that all the assets share."""
    shared = ~np.isnan(outcomes).any(axis=0)
    n_assets = len(outcomes)
    count = int(shared.sum())
    name = "GRS test that all alphas are zero"
    if (df := count - n_assets - len(factors)) < 1:
        return no_test(name, f"it needs more shared periods ({count:,}) than assets and factors")
    columns = np.vstack([factors[:, shared], np.ones(count), outcomes[:, shared]]).T
    triangle = upper_factor(columns / np.linalg.norm(columns, axis=0))[
        len(factors) :, len(factors) + 1 :
    ]
    if np.abs(triangle[1:].diagonal()).min() < 1e-9:
        return no_test(name, "some assets are exact combinations of the others and the factors")
    statistic = float(np.square(np.linalg.solve(triangle[1:].T, triangle[0])).sum()) * df / n_assets
    return f_test(
        name,
        statistic,
        (n_assets, df),
        f"on {count:,} shared periods; assumes independent normal errors",
    )


@strict_options
def factor_model(
    formula: str,
    data: Data,
    factors: Data = None,
    *,
    rf: str | None = None,
    time: str | None = None,
    errors: str | None = None,
    lags: int | None = None,
    check_units: bool = True,
) -> FactorModel:
    """Regress each asset's return on the factors, over its own history.

    Args:
        formula: "cbind(a, b) ~ Mkt + SMB", or ". ~ Mkt" for every other numeric column of `data`.
        factors: A second table with the factors, joined to `data` on the dates.
        rf: The risk-free rate's column, taken off the assets only: factors are excess returns.
        time: The date column, if there is not exactly one.
        errors: As in `betahat.ols`; autocorrelation-robust by default. `lags` gives Newey-West.
        check_units: Refuse columns that look like a mix of percent and decimals.
    """
    returns = read_returns(formula, data, factors, rf, time, flag("check_units", check_units))
    models, skipped = fit_assets(returns, errors, lags)
    outcomes, known = excess_returns(models)
    order, overlap = (
        returns_order(returns),
        next(iter(models.values()))._training_design().timing.overlap,
    )
    joint_test = joint_alpha_test(outcomes[:, order], known[:, order], overlap)
    return FactorModel(formula, returns, models, skipped, joint_test, _grs(outcomes, known))
