"""Variants of the user's model, fitted on the same rows, and gauges of what is wrong with each."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.roles import read_roles
from betahat.diagnostics.collinearity import check_collinearity
from betahat.diagnostics.influence import Influence, measure_influence
from betahat.diagnostics.variance import widest_contrast
from betahat.explain.effects import Effects, effects
from betahat.formula.terms import expand
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.normality import jarque_bera
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.series.autocorrelation import autocorrelations

_BINS = 12


@dataclass(frozen=True)
class Variant:
    """One change to the model. `new_question` says how it changes what is being asked, if it does."""

    name: str
    formula: str
    weights: str = ""
    errors: str = ""
    adjust: bool = False
    new_question: str = ""
    renamed: dict[str, str] = field(default_factory=dict, compare=False)  # predictors' new names


@dataclass(frozen=True, eq=False)
class Trial:
    model: OLSModel
    design: Design

    @functools.cached_property
    def influence(self) -> Influence:
        return measure_influence(self.model, self.design)

    @functools.cached_property
    def effects(self) -> Effects:
        return effects(self.model)

    def vary(self, variant: Variant) -> "Trial":
        design, roles, choice = self.design, self.design.roles, self.model._choice
        if variant.errors:
            choice = ErrorChoice(variant.errors, adjust=variant.adjust)
            return Trial(self.model._with_covariance(design, choice), design)
        if variant.weights:
            weights = read_roles(design.table, variant.weights).weights
            roles = replace(
                roles, weights=weights, names=replace(roles.names, weights=variant.weights)
            )
        terms = expand(variant.formula, design.table.names, roles.names.columns)
        varied = assemble(terms, design.table, roles, design.n_jobs, False)
        return Trial(fit_ols(varied, choice, self.model.level), varied)


@dataclass(frozen=True)
class Gauge:
    """How far a fit is from meeting one assumption. A ratio is ideally 1, and all else 0."""

    name: str
    read: Callable[[Trial], float]
    is_ratio: bool = False

    def distance(self, reading: float) -> float:
        return math.log(max(reading, 1.0)) if self.is_ratio else abs(reading)


def curve_share(trial: Trial, along: FloatArray) -> float:
    """The share of the residual variance that their means in bins explain, less that of chance."""
    residuals, weights = trial.influence.residuals, trial.design.relative_weights()
    edges = np.linspace(0, 1, min(_BINS, residuals.size // 4 + 1) + 1)[1:-1]
    bins = np.searchsorted(np.quantile(along[:: along.size // 50_000 + 1], edges), along)
    sizes, sums = np.bincount(bins, weights), np.bincount(bins, weights * residuals)
    share = (np.square(sums[sizes > 0]) / sizes[sizes > 0]).sum() / (weights @ np.square(residuals))
    chance = (np.count_nonzero(sizes) - 1) / residuals.size
    return max(float((share - chance) / (1 - chance)), 0.0)


def curve_along(values: FloatArray | None) -> Gauge:
    """`values` has one for each row of the table; None stands for the fitted values."""

    def read(trial: Trial) -> float:
        along = trial.influence.fitted if values is None else trial.design.selection.take(values)
        return curve_share(trial, along)

    return Gauge("curve share", read)


def _first_autocorrelation(trial: Trial) -> float:
    units = trial.design.selection.units
    lags = min(max(trial.design.n_rows // 5, 1), 10)
    found = autocorrelations(
        trial.influence.weighted_residuals, lags, None if units is None else units.codes
    )[0]
    return float(found[np.abs(np.nan_to_num(found)).argmax()])


def _largest_inflation(trial: Trial) -> float:
    return max((term.gvif_adj**2 for term in check_collinearity(trial.model).terms), default=1.0)


SPREAD = Gauge("SD ratio", lambda trial: widest_contrast(trial.design, trial.influence)[0], True)
PERSISTENCE = Gauge("autocorrelation", _first_autocorrelation)
INFLATION = Gauge("largest VIF", _largest_inflation, True)
SKEWNESS = Gauge("skewness", lambda trial: jarque_bera(trial.influence.weighted_residuals)[1])
KURTOSIS = Gauge(
    "excess kurtosis", lambda trial: jarque_bera(trial.influence.weighted_residuals)[2]
)
PULL = Gauge(
    "largest dfbetas",
    lambda trial: float(np.nan_to_num(np.abs(trial.influence.largest_dfbetas)).max()),
)
