"""Fama and MacBeth's risk premia: a cross-section in each period, and the mean over periods."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError
from betahat.core.options import flag, strict_options, whole_number
from betahat.core.results import Plottable, inference_columns
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.finance.factors import excess_returns, fit_assets
from betahat.finance.returns import Returns, read_returns
from betahat.formula.assembly import build_design
from betahat.formula.design import Design
from betahat.formula.outcomes import split_outcomes
from betahat.formula.roles import time_column
from betahat.linear.moments import choose_shift
from betahat.series.autocorrelation import long_run_variance


@dataclass(frozen=True, eq=False, repr=False)
class Premia(Plottable):
    """`by_period` has a row for each period with a cross-section; `n_skipped` had too few assets."""

    formula: str
    terms: tuple[str, ...]
    by_period: FloatArray
    std_error: FloatArray
    errors: str
    n_skipped: int
    sample: str
    frames: FrameKind

    @property
    def n_periods(self) -> int:
        """The number of periods that had a cross-section."""
        return len(self.by_period)

    def coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return inference_columns(
            self.terms, self.by_period.mean(axis=0), self.std_error, self.n_periods - 1
        )

    @property
    def coefficients(self) -> Frame:
        """Each term's mean premium over the periods, with its inference."""
        return make_frame(self.coefficient_columns(), self.frames)


def _cross_section(columns: FloatArray, outcome: FloatArray) -> FloatArray | None:
    """None unless every coefficient can be estimated. The first column is the constant, if there is one."""
    if outcome.size <= len(columns):
        return None
    lengths = np.linalg.norm(columns, axis=1)
    estimates, _, rank, _ = np.linalg.lstsq(
        columns.T / np.where(lengths > 0, lengths, 1), outcome, rcond=1e-11
    )
    return estimates / lengths if rank == len(columns) else None


def _variances(series: FloatArray, lags: int | None) -> FloatArray:
    """Of the mean of each row."""
    count = series.shape[1]
    if lags is None:
        return series.var(axis=1, ddof=1) / count
    return (
        np.array(
            [
                long_run_variance(row - row.mean(), whole_number("lags", lags, 0, count - 1))
                for row in series
            ]
        )
        / count
    )


def _stacked(sections: list[FloatArray | None]) -> FloatArray:
    if len(fitted := [section for section in sections if section is not None]) < 3:
        raise DataError(
            f"Only {len(fitted)} periods have more assets than coefficients, with predictors that"
            " vary; three are needed. Add assets or periods."
        )
    return np.array(fitted)


@strict_options
def fama_macbeth(
    formula: str,
    data: Data,
    factors: Data = None,
    *,
    rf: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    lags: int | None = None,
    shanken: bool = True,
    check_units: bool = True,
) -> Premia:
    """Estimate risk premia. `lags` gives Newey-West errors over the periods.

    With several assets on the left, as in `factor_model`, it runs two passes: betas from each
    asset's whole history, then returns on betas in each period. Shanken's correction allows for the
    betas being estimates. With one outcome, `data` is a panel with a row for each asset and `time`,
    and the predictors are the assets' own characteristics; `unit` is needed only for lags.
    """
    if split_outcomes(formula, [""]):
        returns = read_returns(formula, data, factors, rf, time, flag("check_units", check_units))
        return _on_betas(formula, returns, lags, flag("shanken", shanken))
    if time is None or factors is not None or rf is not None:
        raise OptionError(
            "With one outcome the data is a panel, which needs time= and takes no factors= or"
            " rf=. For two passes, write cbind(a, b, ...)."
        )
    roles: dict[str, Any] = {"cluster": time} if unit is None else {"time": time, "unit": unit}
    return _on_characteristics(build_design(formula, data, **roles), time, lags)


def _label(lags: int | None) -> str:
    return "Fama-MacBeth" if lags is None else f"Newey-West ({lags} lags)"


def _on_characteristics(design: Design, time: str, lags: int | None) -> Premia:
    moments = design.selection.take(time_column(design.table, time).values)
    order, shift = np.argsort(moments, kind="stable"), choose_shift(design)
    periods = np.split(order, np.flatnonzero(moments[order][1:] != moments[order][:-1]) + 1)
    blocks = (design.block(rows, shift) for rows in periods)
    estimates = _stacked([_cross_section(block[:-1], block[-1]) for block in blocks])
    estimates[:, 0] += shift[-1] - estimates @ shift[:-1]
    return Premia(
        design.blueprint.formula,
        design.blueprint.column_names,
        estimates,
        np.sqrt(_variances(estimates.T, lags)),
        _label(lags),
        len(periods) - len(estimates),
        design.sample.summary(),
        design.table.frames,
    )


def _on_betas(formula: str, returns: Returns, lags: int | None, shanken: bool) -> Premia:
    models, _ = fit_assets(returns, "classical", None)
    outcomes, factors = excess_returns(models)
    if returns.time is not None:
        order = np.argsort(time_column(returns.table, returns.time).values, kind="stable")
        outcomes, factors = outcomes[:, order], factors[:, order]
    loadings = np.array([[1.0, *model.solution.estimate[1:]] for model in models.values()]).T
    sections = [
        _cross_section(loadings[:, (known := ~np.isnan(period))], period[known])
        for period in outcomes.T
    ]
    estimates = _stacked(sections)
    variances = _variances(estimates.T, lags)
    if shanken:
        used = factors[:, [section is not None for section in sections]]
        premia, own = estimates[:, 1:].mean(axis=0), np.concatenate([[0], _variances(used, lags)])
        inflation = float(premia @ np.linalg.solve(np.atleast_2d(np.cov(used)), premia))
        variances += inflation * np.maximum(variances - own, 0)
    return Premia(
        formula,
        next(iter(models.values())).terms,
        estimates,
        np.sqrt(variances),
        _label(lags) + ", with Shanken's correction" * shanken,
        len(sections) - len(estimates),
        f"{returns.table.n_rows:,} periods; each cross-section has the assets with a return",
        returns.table.frames,
    )
