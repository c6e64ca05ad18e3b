"""A GARCH fit to arrays: made in standard units, and given back in the data's own."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.series.garch.likelihood import Likelihood, Point, presample_variance
from betahat.series.garch.maximum import Constraints, maximise
from betahat.series.garch.returns import LeastSquares
from betahat.series.grid import Grid


@tagged("GarchSettings")
@dataclass(frozen=True)
class GarchSettings:
    model: str
    distribution: str
    tails: str

    @property
    def is_asymmetric(self) -> bool:
        return self.model == "gjr"

    @property
    def has_t_errors(self) -> bool:
        return self.distribution == "t"

    @property
    def terms(self) -> tuple[str, ...]:
        """Those that follow the mean's."""
        gamma = ("gamma",) if self.is_asymmetric else ()
        return ("omega", "alpha", *gamma, "beta", *(("nu",) if self.has_t_errors else ()))

    def __str__(self) -> str:
        name = "GJR-GARCH" if self.is_asymmetric else "GARCH"
        return f"{name}(1,1) with {self.distribution} errors"


@dataclass(frozen=True, eq=False)
class Estimated:
    """`point` is in units of `scale`, about the fit of `first`."""

    first: LeastSquares
    scale: float
    point: Point
    has_converged: bool

    @classmethod
    def of(cls, first: LeastSquares, settings: GarchSettings) -> "Estimated":
        # For normal errors this is their SD, and an outlier moves it less.
        scale = float(np.abs(first.residuals).mean()) * math.sqrt(math.pi / 2)
        outcome = first.residuals / scale
        model = Likelihood(
            outcome,
            np.dot(first.basis, first.series.regressors),
            presample_variance(outcome),
            settings.is_asymmetric,
            settings.has_t_errors,
        )
        return cls(first, scale, *maximise(model))

    @property
    def loglik(self) -> float:
        return self.point.loglik - self.point.errors.size * math.log(self.scale)

    @property
    def slopes(self) -> FloatArray:
        moves = self.point.parameters[: self.point.likelihood.omega]
        return self.first.slopes + self.scale * moves @ self.first.basis

    @property
    def nu(self) -> float:
        if not self.point.likelihood.has_t_errors:
            return math.inf
        return float(1 / self.point.parameters[-1])

    @property
    def standardized(self) -> FloatArray:
        return self.point.errors / np.sqrt(self.point.variances[:-1])

    @property
    def skew_bias(self) -> float:
        """How far the mean lies above the fitted one: t errors find a centre nearer the median."""
        weights = 1 / np.sqrt(self.point.variances[:-1])
        return self.scale * float(self.point.errors @ weights / weights.sum())

    def volatility_over(self, later: Grid) -> FloatArray:
        """For each of the periods that follow the fit's, from the returns before it alone."""
        model = self.point.likelihood
        errors = (later.outcome - self.slopes @ later.regressors) / self.scale
        onward = replace(
            model,
            outcome=np.concatenate([self.point.errors, errors]),
            regressors=np.empty((0, model.outcome.size + errors.size)),
        )
        variances = onward.at(self.point.parameters[model.omega :]).variances
        return self.scale * np.sqrt(variances[model.outcome.size : -1])

    def _sandwich(self) -> FloatArray:
        """Bollerslev and Wooldridge's, with NaN for the parameters that the data do not settle."""
        point, model = self.point, self.point.likelihood
        constraints, places = Constraints.of(model), np.arange(point.parameters.size)
        is_bound = constraints.normals[constraints.tight(point.parameters)].any(axis=0)
        choices = [places, places[~is_bound], places[: model.omega]]
        if point.parameters[model.reactions].max() < 1e-10:  # omega and beta then act as one
            choices = [places[(places < model.omega) | (places > model.beta)], choices[-1]]
        scores, covariance = point.scores(), np.full((places.size,) * 2, np.nan)
        meat = scores @ scores.T
        for block in (np.ix_(kept, kept) for kept in choices if kept.size):
            _, bread, failed = lapack.dposv(point.derivatives[1][block], np.eye(block[0].size))
            if not failed:
                covariance[block] = bread @ meat[block] @ bread
                break
        return covariance

    def estimates_and_covariance(self) -> tuple[FloatArray, FloatArray]:
        """Of the slopes, and then the terms of `GarchSettings`. No slope may be aliased."""
        model, covariance = self.point.likelihood, self._sandwich()
        jacobian = np.eye(len(covariance))
        jacobian[: model.omega, : model.omega] = self.scale * self.first.basis.T
        jacobian[model.omega, model.omega] = self.scale**2
        if model.is_asymmetric:  # gamma is what a fall adds to the reaction to a rise
            jacobian[model.beta - 1, model.omega + 1] = -1.0
        estimates = jacobian @ self.point.parameters
        estimates[: model.omega] = self.slopes
        if model.has_t_errors:
            estimates[-1], jacobian[-1, -1] = self.nu, -(self.nu**2)
        is_unknown = np.isnan(covariance.diagonal())
        covariance = jacobian @ np.where(np.isnan(covariance), 0.0, covariance) @ jacobian.T
        covariance[is_unknown] = covariance[:, is_unknown] = np.nan
        return estimates, covariance
