"""Alphas and betas of many assets on the same factors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.options import flag, one_of, strict_options
from betahat.core.results import HypothesisTest, Plottable, f_test, holm, no_test
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.finance.assets import AssetFits, fit_assets
from betahat.finance.joint_alphas import joint_alpha_test
from betahat.finance.returns import Returns, read_returns
from betahat.linear.ols_model import OLSModel
from betahat.lstsq.moments import upper_factor


@dataclass(frozen=True, eq=False, repr=False)
class FactorModel(Plottable):
    """`result["Energy"]` is one asset's fit; `skipped` gives the reason for any without one.

    `joint_test` is of whether every alpha is zero. So is `grs`, but for independent normal errors.
    """

    formula: str
    _returns: Returns
    _fits: AssetFits
    joint_test: HypothesisTest
    grs: HypothesisTest

    def __getitem__(self, asset: str) -> OLSModel:
        is_spelt_so = asset in self.models
        return self.models[asset if is_spelt_so else one_of("asset", asset, list(self.models))]

    @property
    def models(self) -> Mapping[str, OLSModel]:
        """Each asset's full fit, which is made when first asked for."""
        return self._fits.models

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each asset that has no fit."""
        return self._fits.skipped

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors' names, in the formula's order."""
        return self._fits.first.terms[1:]

    def _alpha_columns(self) -> dict[str, Any]:
        """The columns of `alphas`, by name."""
        columns, alpha = dict(self._fits.columns), self._fits.estimates[:, 0]
        is_exact = columns.pop("is_exact")
        stats = {key: columns.pop(key) for key in ("sigma", "r2", "nobs")}
        per_year = (self._returns.frequency and self._returns.frequency.per_year) or math.nan
        ratio = alpha / np.where(is_exact, np.nan, stats["sigma"]) * math.sqrt(per_year)
        return {
            "asset": tuple(self.models),
            "alpha": alpha,
            **columns,
            "p_holm": holm(columns["p_value"]),
            "alpha_annual": alpha * per_year,
            "information_ratio": ratio,
            **stats,
        }

    @property
    def alphas(self) -> Frame:
        """Alpha per period with its inference, p_holm, alpha_annual, the annual information_ratio,
        sigma, r2 and nobs."""
        return make_frame(self._alpha_columns(), self._returns.table.frames)

    def _beta_columns(self, by_asset: FloatArray | None = None) -> dict[str, Any]:
        """The estimates, or other values for each coefficient, laid out as `betas` is."""
        values = (self._fits.estimates if by_asset is None else by_asset).T[1:].copy()
        return {"asset": tuple(self.models)} | dict(zip(self.factors, values, strict=True))

    @property
    def betas(self) -> Frame:
        """A row for each asset and a column for each factor."""
        return make_frame(self._beta_columns(), self._returns.table.frames)

    @property
    def beta_std_errors(self) -> Frame:
        """The standard errors of `betas`, in the same layout."""
        errors = [model._coefficient_columns()["std_error"] for model in self.models.values()]
        return make_frame(self._beta_columns(np.array(errors)), self._returns.table.frames)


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
        formula: "cbind(a, b) ~ Mkt + SMB", or ". ~ Mkt" for the numeric columns of `data` that are
            neither factors nor a risk-free rate.
        factors: A second table with the factors, joined to `data` on the dates.
        rf: The risk-free rate's column, taken off the assets only: factors are excess returns.
        time: The date column, if there is not exactly one.
        errors: As in `betahat.ols`; autocorrelation-robust by default. `lags` gives Newey-West.
        check_units: Refuse columns that look like prices, or like a mix of percent and decimals.

    Examples:
        >>> import betahat as bh
        >>> growth = bh.factor_model(
        ...     "returns(cbind(realcons, realinv)) ~ returns(realgdp)", bh.example("macro")
        ... )
        >>> growth.betas["returns(realgdp)"].round(2).to_list()
        [0.52, 4.3]
    """
    returns = read_returns(formula, data, factors, rf, time, flag("check_units", check_units))
    fits = fit_assets(returns, errors, lags)
    overlap = fits.first._training_design().timing.overlap
    joint_test = joint_alpha_test(fits.outcomes, fits.factors, overlap)
    return FactorModel(formula, returns, fits, joint_test, _grs(fits.outcomes, fits.factors))
