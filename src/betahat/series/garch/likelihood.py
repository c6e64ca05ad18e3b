"""The likelihood of GARCH(1,1) and GJR, with its exact gradient and Hessian.

The parameters are the mean's slopes, omega, the reactions to a squared error (one for GARCH; for
GJR, one to a rise and one to a fall), beta, and for t errors 1 / nu, in which the likelihood is
far closer to quadratic than in nu.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.series.garch.kernels.decay import accumulate

_PRESAMPLE_WEIGHTS = 0.94 ** np.arange(75)


def presample_variance(errors: FloatArray) -> float:
    """What the recursion starts from: the first squares, weighted as the arch package does."""
    weights = _PRESAMPLE_WEIGHTS[: errors.size]
    return float(weights @ np.square(errors[: weights.size]) / weights.sum())


class Partials(NamedTuple):
    """Of each period's log likelihood, by its error e and its variance h."""

    e: FloatArray
    h: FloatArray
    ee: FloatArray
    eh: FloatArray
    hh: FloatArray


class ShapePartials(NamedTuple):
    """The same by 1 / nu: alone, with e, with h, and twice, of which only the sum is kept."""

    first: FloatArray
    e: FloatArray
    h: FloatArray
    second: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`regressors` has one to a row."""

    outcome: FloatArray
    regressors: FloatArray
    presample: float
    is_asymmetric: bool
    has_t_errors: bool

    @functools.cached_property
    def omega(self) -> int:
        """Its place among the parameters."""
        return len(self.regressors)

    @functools.cached_property
    def beta(self) -> int:
        return self.omega + 2 + self.is_asymmetric

    @functools.cached_property
    def reactions(self) -> slice:
        return slice(self.omega + 1, self.beta)

    def at(self, parameters: FloatArray) -> "Point":
        errors = self.outcome - np.dot(parameters[: self.omega], self.regressors)
        # What each reaction multiplies, from the period before the first to the last.
        news = np.empty((1 + self.is_asymmetric, errors.size + 1))
        news[:, 0] = self.presample / len(news)
        np.square(self.by_sign(errors), out=news[:, 1:])
        variances = np.dot(parameters[self.reactions], news)
        variances += parameters[self.omega]
        variances[0] += parameters[self.beta] * self.presample
        accumulate(variances[None], parameters[self.beta])
        squares = np.square(errors) / variances[:-1]
        if self.has_t_errors:
            nu = 1 / parameters[-1]
            constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2)
            constant -= math.log(math.pi * (nu - 2)) / 2
            misfits = np.log(1 + squares / (nu - 2))
            misfit = (nu + 1) * misfits.sum()
        else:
            constant, misfits, misfit = -math.log(2 * math.pi) / 2, squares, squares.sum()
        loglik = errors.size * constant - (np.log(variances[:-1]).sum() + misfit) / 2
        return Point(self, parameters, float(loglik), errors, news, variances, squares, misfits)

    def by_sign(self, errors: FloatArray) -> FloatArray:
        """A row for each reaction, with the errors to which it applies and zeros elsewhere."""
        if not self.is_asymmetric:
            return errors[None]
        return np.array([np.maximum(errors, 0), np.minimum(errors, 0)])


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood at some parameters. `variances` ends with that of the period to come."""

    likelihood: Likelihood
    parameters: FloatArray
    loglik: float
    errors: FloatArray
    news: FloatArray
    variances: FloatArray
    squares: FloatArray  # of the standardised errors
    misfits: FloatArray  # those, or for t errors log(1 + square / (nu - 2))

    def _normal_partials(self) -> Partials:
        precision = 1 / self.variances[:-1]
        ratio = self.errors * precision
        by_h = (self.squares - 1) * precision / 2
        by_hh = (0.5 - self.squares) * np.square(precision)
        return Partials(-ratio, by_h, -precision, ratio * precision, by_hh)

    def _t_partials(self) -> tuple[Partials, ShapePartials]:
        nu, count = float(1 / self.parameters[-1]), self.errors.size
        precision = 1 / self.variances[:-1]
        weight = (nu + 1) / (self.squares + (nu - 2))  # which discounts a wild error
        pull, weighted_precision = weight * self.squares, weight * precision
        rest = weight * ((nu - 2) / (nu + 1))  # 1 - pull / (nu + 1)
        by_e = -self.errors * weighted_precision
        partials = Partials(
            by_e,
            (pull - 1) * precision / 2,
            (1 - 2 * rest) * weighted_precision,
            -by_e * rest * precision,
            (1 - pull * (1 + rest)) * np.square(precision) / 2,
        )
        halves = np.array([nu + 1, nu]) / 2
        digammas, trigammas = special.digamma(halves), special.zeta(2, halves)
        by_nu = (digammas[0] - digammas[1] - 1 / (nu - 2) + pull / (nu - 2) - self.misfits) / 2
        twice = count * ((trigammas[0] - trigammas[1]) / 4 + 0.5 / (nu - 2) ** 2)
        twice += pull.sum() * (1 / ((nu + 1) * (nu - 2)) - 0.5 / (nu - 2) ** 2)
        twice -= pull @ rest / (2 * (nu - 2) ** 2)
        mixed = (weight - 1) * (nu**2 / (nu + 1))
        return partials, ShapePartials(
            by_nu * -(nu**2),
            by_e * mixed,
            pull * mixed * precision / 2,
            nu**4 * twice + 2 * nu**3 * by_nu.sum(),
        )

    @functools.cached_property
    def _partials(self) -> tuple[Partials, ShapePartials | None]:
        if self.likelihood.has_t_errors:
            return self._t_partials()
        return self._normal_partials(), None

    @functools.cached_property
    def _variance_slopes(self) -> FloatArray:
        """The derivatives of each period's variance, with a row for each parameter up to beta."""
        model, parameters = self.likelihood, self.parameters
        slopes = np.empty((model.beta + 1, self.errors.size))
        push = np.dot(-2 * parameters[model.reactions], model.by_sign(self.errors[:-1]))
        slopes[: model.omega, 0] = 0.0
        np.multiply(model.regressors[:, :-1], push, out=slopes[: model.omega, 1:])
        slopes[model.omega] = 1.0
        slopes[model.reactions] = self.news[:, :-1]
        slopes[-1, 0], slopes[-1, 1:] = model.presample, self.variances[:-2]
        accumulate(slopes, parameters[model.beta])
        return slopes

    def scores(self) -> FloatArray:
        """Each period's share of the gradient, with a row for each parameter."""
        (by, by_shape), model = self._partials, self.likelihood
        scores = self._variance_slopes * by.h
        scores[: model.omega] -= model.regressors * by.e
        return scores if by_shape is None else np.vstack([scores, by_shape.first])

    @functools.cached_property
    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        """The gradient, and the observed information, which is minus the Hessian."""
        model, (by, by_shape), slopes = self.likelihood, self._partials, self._variance_slopes
        x, size = model.regressors, self.parameters.size
        mean, moving = slice(model.omega), slice(model.beta + 1)
        gradient, half = np.empty(size), np.zeros((size, size))  # the Hessian is half + half'
        gradient[moving] = slopes @ by.h
        gradient[mean] -= x @ by.e
        # The variances' second derivatives enter only in one sum, which a backward pass gives.
        backward = by.h[None, :0:-1].copy()
        accumulate(backward, self.parameters[model.beta])
        later = backward[0, ::-1].copy()  # the worth of a rise in the next period's variance
        rise, fall = self.parameters[model.omega + 1], self.parameters[model.beta - 1]
        reaction = rise + (fall - rise) * (self.errors[:-1] < 0) if model.is_asymmetric else rise
        bend = by.ee / 2
        bend[:-1] += reaction * later
        half[moving, moving] = (slopes * by.hh) @ slopes.T / 2
        half[mean, moving] -= (x * by.eh) @ slopes.T
        half[mean, mean] += (x * bend) @ x.T
        half[mean, model.reactions] -= 2 * (x[:, :-1] * later) @ model.by_sign(self.errors[:-1]).T
        half[model.beta, moving] += slopes[:, :-1] @ later
        if by_shape is not None:
            gradient[-1], half[-1, -1] = by_shape.first.sum(), by_shape.second / 2
            half[-1, moving] = slopes @ by_shape.h
            half[-1, mean] -= x @ by_shape.e
        return gradient, -(half + half.T)
