"""Each asset's regression on the factors.

Assets that share a history are solved together, and one's full model is fitted only if asked for.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, TooFewRowsError
from betahat.core.results import inference_columns
from betahat.core.threads import single_threaded_blas
from betahat.data.index_levels import ColumnNames
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.finance.joint_alphas import histories
from betahat.finance.returns import Returns
from betahat.formula.catalog import traits_of
from betahat.formula.outcomes import sides_of
from betahat.inference.error_choice import choose_errors
from betahat.inference.over_time.many_series import contrast_variances
from betahat.linear.ols_model import OLSModel, fit_ols

_ALPHA = ("std_error", "statistic", "p_value", "ci_low", "ci_high")
_STATS = ("sigma", "r2", "nobs")
_SPARE_ROWS = 4  # an asset with fewer, beyond its coefficients, has its own fit
_WELL_POSED = 1e-4  # the least share of a column's length that those before it leave
_ROWS_AN_ASSET = 5_000  # on longer histories, a few assets are quicker one by one


def _design_of(returns: Returns, formula: str) -> Design:
    """On the formula's columns alone, so that its cost does not grow with the number of assets."""
    narrow = copy.copy(table := returns.table)
    names = (name for side in sides_of(formula) for name in side.column_names())
    narrow.names = ColumnNames(
        [name for name in dict.fromkeys([*names, returns.time]) if name in table._keys],
        table.index_names,
    )
    return build_design(formula, narrow, time=returns.time)


@dataclass(frozen=True, eq=False)
class AssetModels(Mapping[str, OLSModel]):
    """By asset. `_estimates` lists those that have a fit, with their coefficients."""

    _returns: Returns
    _errors: str | None
    _lags: int | None
    _estimates: dict[str, FloatArray] = field(default_factory=dict)
    _fitted: dict[str, OLSModel] = field(default_factory=dict)

    def _fit(self, asset: str) -> OLSModel:
        if asset not in self._fitted:
            design = _design_of(self._returns, self._returns.formulas[asset])
            if not design.blueprint.intercept:
                raise FormulaError(
                    "The intercept is the alpha, so the formula must keep it. Remove the 0 or -1."
                )
            is_default = self._errors is None and self._lags is None
            choice = choose_errors(design.selection, self._errors or "HAC", self._lags, is_default)
            model = fit_ols(design, choice)
            if model.aliased:
                raise DataError(
                    f"For {asset}, the factor {next(iter(model.aliased))} repeats the others."
                    " Remove it."
                )
            self._fitted[asset] = model
        return self._fitted[asset]

    def __getitem__(self, asset: str) -> OLSModel:
        before, model = self._estimates[asset], self._fit(asset)
        if np.abs(model._solution.estimate - before).max() > 1e-6 * np.abs(before).max():
            raise DataError(f"The data of {asset} was edited in place since the fit. Fit it again.")
        return model

    def __contains__(self, asset: object) -> bool:
        return asset in self._estimates

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return f"<the fits of {len(self):,} assets>"


@dataclass(frozen=True, eq=False)
class AssetFits:
    """The arrays have a row for each asset with a fit. Periods are in time order."""

    models: AssetModels
    skipped: dict[str, str]
    first: OLSModel
    estimates: FloatArray
    columns: dict[str, Any]  # the alphas' inference, then sigma, r2, nobs and is_exact
    outcomes: FloatArray  # NaN where the asset, or a factor, has no return
    factors: FloatArray  # a row for each


def _outcome(design: Design) -> FloatArray:
    values = np.full(design.table.n_rows, np.nan)
    values[design.selection.positions] = design.outcome_less_offset()
    return values


def _shares_its_factors(model: OLSModel) -> bool:
    """Whether the right side's columns are the same whichever rows an asset has."""
    terms = model._training_design().terms
    nodes = (node for variable in terms.variables for node in variable.walk())
    return not (
        terms.offsets
        or any(traits_of(node).learns or traits_of(node).reach for node in nodes)
        or any(variable.kind != "number" for variable in model._blueprint.variables)
    )


def _solved_together(
    x: FloatArray, y: FloatArray, is_classical: bool, overlap: int
) -> tuple[IntArray, FloatArray, FloatArray] | None:
    """Which rows of `y` it could fit, their coefficients, and their `_ALPHA` and `_STATS`."""
    n_rows, width = x.shape
    if n_rows < width + _SPARE_ROWS or n_rows > _ROWS_AN_ASSET * len(y):
        return None
    q, r = np.linalg.qr(x)
    if not (np.abs(r.diagonal()) > _WELL_POSED * np.linalg.norm(x, axis=0)).all():
        return None
    effects, inverse = y @ q, np.linalg.inv(r)
    residuals = y - effects @ q.T
    rss = np.vecdot(residuals, residuals)
    chosen = np.flatnonzero(rss > _WELL_POSED**2 * np.vecdot(y, y))
    effects, rss, df = effects[chosen], rss[chosen], np.full(chosen.size, float(n_rows - width))
    estimates, sigma = effects @ inverse.T, np.sqrt(rss / df)
    if is_classical:
        variances = np.square(sigma) * (inverse[0] @ inverse[0])
    else:
        variances, df = contrast_variances(q, inverse[0], residuals[chosen], overlap)
    alphas = inference_columns((), estimates[:, 0], np.sqrt(variances), df)
    explained = np.square(effects[:, 1:]).sum(axis=1)
    stats = sigma, explained / (explained + rss), np.full(chosen.size, n_rows)
    return chosen, estimates, np.column_stack([*(alphas[key] for key in _ALPHA), *stats])


def fit_assets(returns: Returns, errors: str | None, lags: int | None) -> AssetFits:
    models, skipped, assets = AssetModels(returns, errors, lags), {}, list(returns.formulas)

    def alone(asset: str) -> OLSModel | None:
        try:
            return models._fit(asset)
        except TooFewRowsError as error:
            skipped[asset] = str(error)
            return None

    if (first := next(filter(None, map(alone, assets)), None)) is None:
        raise DataError(next(iter(skipped.values())))
    design, order, n_rows = first._training_design(), returns.order, returns.table.n_rows
    width = design.blueprint.width
    x = design.encoded.map_rows(np.asarray, slice(0, n_rows), n_rows, np.zeros(width), 1).T[order]
    outcomes = np.full((len(assets), order.size), np.nan)
    estimates = np.full((len(assets), width), np.nan)
    summaries, is_exact = np.empty((len(assets), len(_ALPHA + _STATS))), np.zeros(len(assets), bool)

    if lags is None and errors in (None, "classical") and _shares_its_factors(first):
        for row, asset in zip(outcomes, assets, strict=True):
            if (values := returns.plain_outcome(asset)) is not None:
                row[:] = values[order]
        outcomes[:, np.isnan(x).any(axis=1)] = np.nan
        outcomes[:, np.isinf(x).any(axis=1)] *= np.inf
        outcomes[np.isinf(outcomes).any(axis=1)] = np.nan  # their own fits say what is wrong
        is_known, overlap = ~np.isnan(outcomes), design.timing.overlap
        with single_threaded_blas():
            for group in histories(is_known):
                rows = is_known[group[0]]
                y = outcomes[group][:, rows]
                if solved := _solved_together(x[rows], y, errors is not None, overlap):
                    estimates[group[solved[0]]], summaries[group[solved[0]]] = solved[1:]
    for index in np.flatnonzero(np.isnan(estimates[:, 0])):
        if (model := alone(assets[index])) is None:
            continue
        if model.terms != first.terms:
            raise DataError(
                f"The factors' levels in the history of {assets[index]} are not those of the others."
                " Write each as a column of 0 and 1."
            )
        table, stats = model._coefficient_columns(), model.stats
        estimates[index], is_exact[index] = table["estimate"], model.is_exact
        summaries[index] = [*(table[k][0] for k in _ALPHA), *(getattr(stats, k) for k in _STATS)]
        outcomes[index] = _outcome(model._training_design())[order]

    kept = np.array([index for index, asset in enumerate(assets) if asset not in skipped])
    models._estimates.update((assets[index], estimates[index]) for index in kept)
    columns = dict(zip(_ALPHA + _STATS, summaries[kept].T, strict=True))
    columns |= {"nobs": columns["nobs"].astype(np.int64), "is_exact": is_exact[kept]}
    return AssetFits(models, skipped, first, estimates[kept], columns, outcomes[kept], x.T[1:])
