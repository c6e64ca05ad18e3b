"""The checks of a robust fit, or of the fits of quantiles.

Those of least squares run on a stand-in: the same fitted values, with each residual replaced by
its score, which is bounded. They then see what this method sees, and no wild row hides a pattern.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, sample_of
from betahat.core.errors import DataError, abbreviate, counted, name_rows
from betahat.core.results import HypothesisTest
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined, usual_lags
from betahat.diagnostics.class_checks import ClassChecks
from betahat.diagnostics.data.dropped_rows import DroppedRows
from betahat.diagnostics.data.duplicates import Duplicates
from betahat.diagnostics.data.missing_codes import MissingCodes
from betahat.diagnostics.data.outliers import values_in
from betahat.diagnostics.data.predictors import IdAsPredictor
from betahat.diagnostics.dependence.serial import Autocorrelation
from betahat.diagnostics.dependence.undeclared_clusters import UndeclaredClusters
from betahat.diagnostics.dependence.undeclared_time import UndeclaredTime
from betahat.diagnostics.dependence.unit_roots import Stationarity
from betahat.diagnostics.exogeneity import Exogeneity
from betahat.diagnostics.findings import Finding, Stage, worst_first
from betahat.diagnostics.form.collinearity import Multicollinearity
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.refits import figure
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.m_estimation.columns import Columns
from betahat.linear.m_estimation.model import MEstimate, SandwichModel
from betahat.linear.ols_model import fit_ols
from betahat.linear.quantile.model import QuantileModel
from betahat.linear.quantile.several import QuantileModels
from betahat.linear.robust.losses import Bisquare
from betahat.linear.robust.model import RobustModel, fit_robust

_OF_DATA: tuple[Check[Any], ...] = (
    MissingCodes(),
    Duplicates(),
    IdAsPredictor(),
    DroppedRows(),
    Stationarity(),
    Multicollinearity(),
    Exogeneity(),
)
_OF_SCORES: tuple[Check[Any], ...] = (
    UndeclaredTime(),
    UndeclaredClusters(),
    Autocorrelation(),
    Linearity(),
)
_BY_CHANCE, _MANY = 0.05, 0.2  # shares of the rows that are discounted
_FAR = 5.0  # robust SDs
_HIGH_LEVERAGE = 2.0  # times the average
_MOST_SEARCHED = 20_000
_FEW_BEYOND = 5  # rows beyond a quantile, for each coefficient
_MUCH_CROSSING = 0.05


def _named(design: Design, positions: IntArray) -> str:
    return name_rows(design.row_numbers(design.selection.positions[positions]), design.row_names)


@dataclass(frozen=True)
class DiscountedRows(Check[IntArray]):
    model: RobustModel

    name = "discounted rows"
    stage = Stage.DATA

    def measure(self, fit: Examined) -> IntArray:
        return self.model._discounted_on(fit.design)

    def grade(self, fit: Examined, measured: IntArray) -> Finding:
        if not measured.size:
            return Finding(self, "ok", "Every row counts for half or more.")
        design, share = fit.design, measured.size / fit.design.n_rows
        residuals = self.model._weights_on(design)[0]
        distance = abs(residuals[measured[0]]) / self.model.stats.scale
        size = (
            f"The fit discounts {_named(design, measured)}: {share:.1%} of all. The farthest is"
            f" {distance:,.1f} robust SDs away, with {values_in(design, measured[0])}."
        )
        if share < _BY_CHANCE and distance < _FAR:
            return Finding(self, "ok", f"{size} Chance can give that.")
        consequence = "The estimates describe the other rows."
        if measured.size > 2 and abs(np.sign(residuals[measured]).mean()) > 0.8:
            consequence += " These lie on one side, so the fit is not the mean of all the rows."
        if share < _MANY:
            return Finding(self, "minor", size, consequence, "Check these rows against the source.")
        cure = "So many may be a second group, a curve or an uneven spread. Plot the fit, and model it."
        return Finding(self, "serious", size, consequence, cure)


@dataclass(frozen=True)
class BadLeverage(Check[IntArray]):
    """Huber's loss and a quantile's bound the pull of an outcome, but not that of a predictor."""

    model: MEstimate

    name = "leverage"
    stage = Stage.FORM

    def measure(self, fit: Examined) -> IntArray:
        """The rows of high leverage that an MM fit ignores."""
        design, choice = fit.design, ErrorChoice("classical")
        some = design.narrowed(sample_of(design.n_rows, _MOST_SEARCHED))
        resistant = fit_robust(some, "MM", Bisquare(), choice, self.model.level, 0)
        if resistant.is_exact:
            return np.empty(0, np.int64)
        columns = Columns.of(design)
        is_remote = columns.leverage > _HIGH_LEVERAGE * columns.rank / design.n_rows
        return np.flatnonzero(is_remote & (resistant._weights_on(design)[1] < 0.25))

    def grade(self, fit: Examined, measured: IntArray) -> Finding:
        passed = Finding(self, "ok", "No rows with unusual predictors steer the fit.")
        if not measured.size:
            return passed
        rest = fit.design.narrowed(np.delete(np.arange(fit.design.n_rows), measured))
        refit = self.model._refit(rest)
        assert isinstance(refit, MEstimate)
        before = self.model._coefficient_columns()
        after = refit._with_covariance(rest, self.model._choice)._coefficient_columns()
        with np.errstate(divide="ignore", invalid="ignore"):
            moves = np.abs(after["estimate"] - before["estimate"]) / (
                after["ci_high"] - after["ci_low"]
            )
        moves[: self.model._blueprint.intercept] = 0.0
        if not moves[worst := int(np.nan_to_num(moves).argmax())] > 0.5:
            return passed
        return Finding(
            self,
            "serious",
            f"Without {_named(fit.design, measured)}, whose predictors are unusual,"
            f" {before['term'][worst]} is {figure(after['estimate'][worst])} and not"
            f" {figure(before['estimate'][worst])}.",
            "This method withstands wild outcomes, but such rows steer it as they do least squares.",
            "Check them against the source, or use robust_regression with its default method.",
        )


@dataclass(frozen=True)
class RowsBeyond(Check[None]):
    fits: tuple[QuantileModel, ...]

    name = "rows beyond the quantile"
    stage = Stage.DATA

    def measure(self, fit: Examined) -> None:
        return None

    def grade(self, fit: Examined, measured: None) -> Finding:
        outer, rank = min(self.fits, key=lambda one: one._n_beyond), fit.model._solution.rank
        size = (
            f"About {counted(round(outer._n_beyond), 'row')} should lie beyond the {outer.quantile:g}"
            f" quantile, for {counted(rank, 'coefficient')}."
        )
        if outer._n_beyond >= _FEW_BEYOND * rank:
            return Finding(self, "ok", size)
        return Finding(
            self,
            "serious" if outer._has_thin_tail else "minor",
            size,
            "With so few, the fit leans toward the middle, and its intervals are rough.",
            "Fit a quantile nearer to the median, or use fewer terms.",
        )


@dataclass(frozen=True)
class Ties(Check[list[float]]):
    fits: tuple[QuantileModel, ...]

    name = "ties"
    stage = Stage.DATA

    def measure(self, fit: Examined) -> list[float]:
        return [one.quantile for one in self.fits if one._is_stepped]

    def grade(self, fit: Examined, measured: list[float]) -> Finding:
        if not measured:
            return Finding(self, "ok", "The fit does not rest on rows that share an outcome.")
        return Finding(
            self,
            "minor",
            f"At {abbreviate(measured)}, the fit rests on outcomes that many rows share.",
            "Such a quantile moves in steps, so an estimate of 0 may hide a real shift.",
            "For counts or scores, a Poisson or ordinal glm sees smaller shifts.",
        )


@dataclass(frozen=True)
class Crossing(Check[IntArray]):
    model: QuantileModels

    name = "crossing"
    stage = Stage.FORM

    def measure(self, fit: Examined) -> IntArray:
        design = fit.design
        return self.model._crosses(
            self.model._predict_held_out(design.encoded, design.selection.positions)
        )

    def tests(self, measured: IntArray) -> dict[str, HypothesisTest]:
        return {"equal_slopes": self.model.test_equal_slopes()}

    def grade(self, fit: Examined, measured: IntArray) -> Finding:
        if not measured.size:
            return Finding(self, "ok", "The fitted quantiles are in order in every row.")
        size = f"The fitted quantiles are out of order in {_named(fit.design, measured)}."
        if measured.size < _MUCH_CROSSING * fit.design.n_rows:
            return Finding(self, "ok", f"{size} A few are, where data are thin.")
        return Finding(
            self,
            "minor",
            size,
            "True quantiles cannot cross, so these are not straight, or too close to tell apart.",
            "Try a curve or the log of the outcome, or fit quantiles that lie further apart.",
        )


def _scores(model: MEstimate, design: Design) -> tuple[FloatArray, BoolArray]:
    """On the residuals' scale, and which rows have any say."""
    residuals = model._residuals_of(design)
    if isinstance(model, RobustModel):
        weights = model._weights_on(design)[1]
        return residuals * weights, weights > 0
    (quantile,), size = model._quantiles, np.abs(residuals).mean()
    is_on_fit = np.abs(residuals) <= 1e-9 * size
    return np.where(is_on_fit, 0.0, 2 * size * (quantile - (residuals < 0))), np.ones(
        residuals.size, bool
    )


def _stand_in(model: MEstimate, design: Design) -> Examined:
    scores, has_say = _scores(model, design)
    outcome = design.outcome_less_offset() - model._residuals_of(design) + scores
    rows = design.with_outcome(outcome).narrowed(np.flatnonzero(has_say))
    return Examined(fit_ols(rows, model._choice, model.level), rows, usual_lags(rows))


def _own_checks(model: SandwichModel, fits: tuple[MEstimate, ...]) -> Iterator[Check[Any]]:
    if isinstance(model, RobustModel):
        yield DiscountedRows(model)
        if model.method == "huber":
            yield BadLeverage(model)
        return
    quantiles = tuple(fit for fit in fits if isinstance(fit, QuantileModel))
    yield from (RowsBeyond(quantiles), Ties(quantiles), BadLeverage(fits[0]))
    if isinstance(model, QuantileModels):
        yield Crossing(model)


def check_m_estimate(model: SandwichModel, design: Design) -> ClassChecks:
    if model.is_exact:
        raise DataError(
            f"The rows that {model.formula} rests on lie exactly on it, so there are no residuals"
            " to check. Look for a predictor that is the outcome in another form, or for an"
            " outcome that is mostly one value."
        )
    fits: tuple[MEstimate, ...]
    if isinstance(model, QuantileModels):
        fits = tuple(sorted(model._fits, key=lambda fit: abs(fit.quantile - 0.5)))
    else:
        assert isinstance(model, MEstimate)
        fits = (model,)
    plain = Examined(fit_ols(design, model._choice, model.level), design, usual_lags(design))
    runs = [(check, plain, "") for check in (*_own_checks(model, fits), *_OF_DATA)]
    for fit in (fits[0], *fits[1:][-2:]):  # the most central quantile, and the outermost
        with contextlib.suppress(DataError):
            stand_in = _stand_in(fit, design)
            where = f"At the {fit._quantiles[0]:g} quantile: " if len(fits) > 1 else ""
            runs += [(check, stand_in, where) for check in _OF_SCORES]
    findings, tests = [], dict[str, HypothesisTest]()
    for check, examined, where in runs:
        is_untimed = isinstance(check, Autocorrelation) and not design.role_names.time
        if is_untimed or not check.applies(examined):
            continue
        with contextlib.suppress(DataError):  # too few rows are left for a refit
            tests = check.tests(measured := check.measure(examined)) | tests
            if (finding := check.grade(examined, measured)) is not None:
                # Its refits are by least squares, so they say nothing of these estimates.
                size = where + finding.size if finding.is_failed else finding.size
                findings.append(replace(finding, size=size, example="", refits=()))
    worst = {finding.check: finding for finding in reversed(worst_first(findings))}
    return ClassChecks(model._with_rows(design), worst_first(reversed(worst.values())), tests)
