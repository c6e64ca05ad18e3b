"""Fama and MacBeth's risk premia: a cross-section in each period, and the mean over periods."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.core.options import flag, number_in, one_of, strict_options, whole_number
from betahat.core.results import Plottable, disagree, inference_columns
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.column import Column
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.inputs import as_table
from betahat.data.keys import key_columns
from betahat.data.names import words_of
from betahat.data.table import Data, Table
from betahat.design.assembly import build_design
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.horizon import timing_of
from betahat.design.roles import Groups
from betahat.finance.assets import fit_assets
from betahat.finance.returns import Returns, read_returns
from betahat.finance.unit_checks import as_levels, require_no_prices
from betahat.formula.outcomes import sides_of, split_outcomes
from betahat.formula.syntax import Node, Sum
from betahat.inference.over_time.cosines import mean_variance
from betahat.lstsq.moments import choose_shift
from betahat.series.autocorrelation import long_run_variance

_PRICE_WORDS = {"price", "close", "prc"}
_FEWEST_SERIAL = 4  # periods, for errors that allow for autocorrelation


@dataclass(frozen=True, eq=False, repr=False)
class Premia(Plottable):
    """`by_period` has a row for each period with a cross-section; `n_skipped` had too few assets."""

    formula: str
    terms: tuple[str, ...]
    by_period: FloatArray
    _times: dict[str, Column]  # the time of each of those rows under its name, if there is one
    std_error: FloatArray
    df: FloatArray
    errors: str
    n_skipped: int
    _sample: str
    _frames: FrameKind
    _blueprint: Blueprint | None = None  # where the predictors are characteristics
    _weights: str = ""
    _notes: tuple[str, ...] = ()

    @property
    def n_periods(self) -> int:
        """The number of periods that had a cross-section."""
        return len(self.by_period)

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return inference_columns(self.terms, self.by_period.mean(axis=0), self.std_error, self.df)

    @property
    def coefficients(self) -> Frame:
        """Each term's mean premium over the periods, with its inference."""
        return make_frame(self._coefficient_columns(), self._frames)

    @property
    def _robust_reversals(self) -> tuple[str, ...]:
        """The premia whose significance is lost once the periods' estimates may be autocorrelated."""
        if self.n_periods < _FEWEST_SERIAL or (self.df < self.n_periods - 1).any():
            return ()
        shown = self._coefficient_columns()
        variances, df = np.array([mean_variance(slopes) for slopes in self.by_period.T]).T
        robust = inference_columns(self.terms, shown["estimate"], np.sqrt(variances), df)
        return tuple(
            term
            for term, plain, other in zip(
                self.terms, shown["p_value"], robust["p_value"], strict=True
            )
            if plain < other and disagree(plain, other, 0.05)
        )

    @property
    def table(self) -> Frame:
        """A row for each period with a cross-section: its time, and the estimate of each term."""
        slopes = dict(zip(self.terms, self.by_period.T.copy(), strict=True))
        return make_frame(self._times | slopes, self._frames)


@dataclass(frozen=True)
class _Errors:
    """Here "HAC" is Newey and West's if it has `lags`, and otherwise the default of `ols` over time.

    As in `ols`, the default allows for the dependence that is declared: an overlap, or units.
    """

    kind: str | None
    lags: int | None
    horizon: int

    @classmethod
    def of(cls, errors: str | None, lags: int | None, horizon: int | None) -> "_Errors":
        kind = None if errors is None else one_of("errors", errors, ("classical", "HAC"))
        if lags is not None and kind == "classical":
            raise OptionError(
                f"{option('lags')} belongs to {option('errors', 'HAC')}, not to {kind!r}. Remove"
                " one of them."
            )
        return cls(kind, lags, 0 if horizon is None else whole_number("horizon", horizon, 1))

    def of_means(self, series: FloatArray, design: Design) -> tuple[FloatArray, FloatArray, str]:
        """The variance of each row's mean, its degrees of freedom, and the name of these errors."""
        count = series.shape[1]
        df = np.full(len(series), count - 1.0)
        if self.lags is not None:
            lags = whole_number("lags", self.lags, 0, count - 1)
            variances = [long_run_variance(row - row.mean(), lags) / count for row in series]
            return np.array(variances), df, f"Newey-West ({lags} lags)"
        overlap = timing_of(design.terms, replace(design.roles.names, horizon=self.horizon)).overlap
        is_declared = overlap > 0 or design.selection.units is not None
        if count < _FEWEST_SERIAL or not (self.kind == "HAC" if self.kind else is_declared):
            return series.var(axis=1, ddof=1) / count, df, "Fama-MacBeth"
        variances, df = np.array([mean_variance(row, overlap) for row in series]).T
        return np.asarray(variances), df, "robust to autocorrelation"


def _cross_section(columns: FloatArray, outcome: FloatArray) -> FloatArray | None:
    """None unless every coefficient can be estimated. The first column is the constant, if there is one."""
    if outcome.size <= len(columns):
        return None
    lengths = np.linalg.norm(columns, axis=1)
    estimates, _, rank, _ = np.linalg.lstsq(
        columns.T / np.where(lengths > 0, lengths, 1), outcome, rcond=1e-11
    )
    return estimates / lengths if rank == len(columns) else None


def _times(
    table: Table, time: str | None, rows: IntArray, terms: tuple[str, ...]
) -> dict[str, Column]:
    return {} if time is None else key_columns(table, [(time, table.raw(time))], rows, terms)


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
    weights: Any = None,
    horizon: int | None = None,
    errors: str | None = None,
    lags: int | None = None,
    shanken: bool = True,
    check_units: bool = True,
) -> Premia:
    """Estimate risk premia: a cross-section in each period, and the mean over the periods.

    With several assets on the left, as in `factor_model`, it runs two passes: betas from each
    asset's whole history, then returns on betas in each period. Shanken's correction allows for the
    betas being estimates. With one outcome, `data` is a panel with a row for each asset and `time`,
    and the predictors are the assets' own characteristics; `unit` names the assets.

    `weights` makes each cross-section weighted least squares: in a panel, a column or expression;
    for two passes, a dict by asset. "0 +" in the formula takes the intercept out of them.

    The errors allow for autocorrelation if `unit` is named, or if the formula shows or `horizon`
    states an overlap; otherwise they are Fama and MacBeth's own. errors="HAC" or "classical" settles
    that, and `lags` gives Newey-West's.

    Examples:
        >>> import betahat as bh
        >>> premia = bh.fama_macbeth("invest ~ value", bh.example("grunfeld"), time="year")
        >>> premia.coefficients["estimate"].round(3).to_list()
        [-4.026, 0.136]
    """
    choice = _Errors.of(errors, lags, horizon)
    if split_outcomes(formula, [""]):
        left, right = sides_of(formula)
        first_pass, has_intercept = _with_intercept(right)
        returns = read_returns(
            f"{left.text} ~ {first_pass}", data, factors, rf, time, flag("check_units", check_units)
        )
        return _on_betas(formula, returns, choice, flag("shanken", shanken), has_intercept, weights)
    table = as_table(data)
    if factors is not None or rf is not None or (time := time_of(table, time, unit)) is None:
        raise OptionError(
            f"With one outcome the data is a panel, which needs {option('time')} and takes no"
            f" {option('factors')} or {option('rf')}. For two passes, write cbind(a, b, ...)."
        )
    if flag(
        "check_units", check_units
    ):  # a panel's outcome need not be a return, so only by its name
        names = as_levels(sides_of(formula)[0])
        require_no_prices(table, [name for name in names if _PRICE_WORDS & {*words_of(name)}])
    roles: dict[str, Any] = {"cluster": time} if unit is None else {"time": time, "unit": unit}
    return _on_characteristics(build_design(formula, table, weights=weights, **roles), time, choice)


def _on_characteristics(design: Design, time: str, errors: _Errors) -> Premia:
    selection, terms, shift = design.selection, design.blueprint.column_names, choose_shift(design)
    groups = selection.periods or Groups.of(
        time, selection.take(time_column(design.table, time).values)
    )
    periods = np.split(np.argsort(groups.codes, kind="stable"), np.cumsum(groups.sizes)[:-1])
    blocks = (design.block(rows, shift) for rows in periods)
    sections = [_cross_section(block[:-1], block[-1]) for block in blocks]
    estimates = _stacked(sections)
    estimates[:, 0] += shift[-1] - estimates @ shift[:-1]
    firsts = [rows[0] for rows, fit in zip(periods, sections, strict=True) if fit is not None]
    variances, df, label = errors.of_means(estimates.T, design)
    return Premia(
        design.blueprint.formula,
        terms,
        estimates,
        _times(design.table, time, selection.positions[firsts], terms),
        np.sqrt(variances),
        df,
        label,
        len(periods) - len(estimates),
        design.sample.summary(),
        design.table.frames,
        design.blueprint,
        design.roles.names.weights,
    )


def _with_intercept(right: Node) -> tuple[str, bool]:
    """The right side without any 0 or -1, since betas need an intercept; and whether it had none."""
    if not isinstance(right, Sum):
        return right.text, True
    parts = [f"{sign} {node.text}" for sign, node in zip(right.signs, right.children, strict=True)]
    kept = [part for part in parts if part not in ("+ 0", "- 1", "+ -1")]
    return " ".join(kept).removeprefix("+ "), len(kept) == len(parts)


def _asset_weights(weights: Any, assets: list[str]) -> FloatArray:
    if weights is None:
        return np.ones(len(assets))
    if not isinstance(weights, Mapping) and not hasattr(weights, "to_dict"):
        raise OptionError(
            f"With several assets on the left, {option('weights')} is a dict with a number for each."
        )
    if lacking := [asset for asset in assets if asset not in weights]:
        raise OptionError(f"{option('weights')} has none for {abbreviate(lacking)}. Add them.")
    return np.array([number_in(f"The weight of {a}", weights[a], 0, ends="[)") for a in assets])


def _on_betas(
    formula: str, returns: Returns, errors: _Errors, shanken: bool, intercept: bool, weights: Any
) -> Premia:
    fits, start = fit_assets(returns, "classical", None), 0 if intercept else 1
    roots, terms = np.sqrt(_asset_weights(weights, list(fits.models))), fits.first.terms[start:]
    loadings = np.vstack([np.ones(roots.size), fits.estimates.T[1:]])[start:] * roots
    sections = [
        _cross_section(loadings[:, (known := ~np.isnan(period) & (roots > 0))], period[known])
        for period in fits.outcomes.T * roots
    ]
    estimates, is_fitted = _stacked(sections), [section is not None for section in sections]
    design = fits.first._training_design()
    variances, df, label = errors.of_means(estimates.T, design)
    if shanken:
        used, premia = fits.factors[:, is_fitted], estimates[:, 1 - start :].mean(axis=0)
        of_factors = np.concatenate([[0], errors.of_means(used, design)[0]])[start:]
        inflation = float(premia @ np.linalg.solve(np.atleast_2d(np.cov(used)), premia))
        variances = variances + inflation * np.maximum(variances - of_factors, 0)
        label += ", with Shanken's correction"
    return Premia(
        formula,
        terms,
        estimates,
        _times(returns.table, returns.time, returns.order[is_fitted], terms),
        np.sqrt(variances),
        df,
        label,
        len(sections) - len(estimates),
        f"{returns.table.n_rows:,} periods; each cross-section has the assets with a return",
        returns.table.frames,
        _weights="" if weights is None else "given for each asset",
        _notes=returns.notes,
    )
