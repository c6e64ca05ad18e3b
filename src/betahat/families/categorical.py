"""Outcomes that are one of several classes, with a linear predictor for each class but one.

Rows run along the last axis of every array. `y` is the position of each row's class.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.options import one_of
from betahat.families.links import LINKS, ProbabilityLink

_DIFFERENCE = 1e-5


class Derivatives(NamedTuple):
    """Each row's log-likelihood, its slope in the linear predictors, and minus its curvature."""

    log_likelihood: FloatArray
    score: FloatArray
    information: FloatArray


@dataclass(frozen=True)
class CategoricalFamily(ABC):
    link: ProbabilityLink

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the first is the default
    shares_slopes: ClassVar[bool]  # whether the linear predictors differ only in their intercepts

    @abstractmethod
    def intercepts(self, shares: FloatArray) -> FloatArray:
        """The linear predictors that give the classes these probabilities."""

    @abstractmethod
    def log_probabilities(self, eta: FloatArray) -> FloatArray:
        """A line for each class."""

    @abstractmethod
    def probability_slopes(self, eta: FloatArray) -> FloatArray:
        """The slope of each class's probability in each linear predictor."""

    @abstractmethod
    def expected_information(self, eta: FloatArray) -> FloatArray: ...

    @abstractmethod
    def information_slopes(self, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """The slope in each linear predictor of the expected information, summed with `weights`.

        Those are a symmetric matrix for each row.
        """

    @abstractmethod
    def derivatives(self, y: IntArray, eta: FloatArray) -> Derivatives:
        """With the observed information."""

    @abstractmethod
    def margins(self, position: int, n_classes: int) -> FloatArray:
        """Combinations of the linear predictors, whose rise makes this class more likely."""


@dataclass(frozen=True)
class Multinomial(CategoricalFamily):
    """Each linear predictor is the log of a class's probability over the first class's."""

    name, links, shares_slopes = "multinomial", ("logit",), False

    def intercepts(self, shares: FloatArray) -> FloatArray:
        return np.asarray(np.log(shares[1:] / shares[0]))

    def log_probabilities(self, eta: FloatArray) -> FloatArray:
        scores = np.concatenate([np.zeros_like(eta[:1]), eta])
        scores -= scores.max(axis=0)  # SciPy's log_softmax is far slower on few rows
        return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))

    def probability_slopes(self, eta: FloatArray) -> FloatArray:
        return self._covariances(self.log_probabilities(eta))[:, 1:]

    def expected_information(self, eta: FloatArray) -> FloatArray:
        return self._covariances(self.log_probabilities(eta))[1:, 1:]

    def information_slopes(self, eta: FloatArray, weights: FloatArray) -> FloatArray:
        logs = self.log_probabilities(eta)
        by_probability = weights.diagonal().T - 2 * (weights * np.exp(logs[1:])).sum(axis=1)
        return np.asarray((self._covariances(logs)[1:, 1:] * by_probability).sum(axis=1))

    def derivatives(self, y: IntArray, eta: FloatArray) -> Derivatives:
        logs = self.log_probabilities(eta)
        is_observed = y == np.arange(1, len(logs))[:, None]
        score = is_observed - np.exp(logs[1:])
        return Derivatives(logs[y, np.arange(y.size)], score, self._covariances(logs)[1:, 1:])

    def margins(self, position: int, n_classes: int) -> FloatArray:
        classes = np.eye(n_classes)[:, 1:]
        return np.delete(classes[position] - classes, position, axis=0)

    @staticmethod
    def _covariances(log_probabilities: FloatArray) -> FloatArray:
        """Those of the classes' indicators."""
        probabilities, each = np.exp(log_probabilities), np.arange(len(log_probabilities))
        covariances = -probabilities[:, None] * probabilities
        # Each line sums to zero. Unlike p (1 - p), that keeps its digits where p is nearly 1.
        covariances[each, each] = 0.0
        covariances[each, each] = -covariances.sum(axis=1)
        return covariances


@dataclass(frozen=True)
class Ordinal(CategoricalFamily):
    """Each linear predictor is the link of the probability of a class or any before it."""

    name, links, shares_slopes = "ordinal", ("logit", "probit", "cloglog"), True

    def intercepts(self, shares: FloatArray) -> FloatArray:
        return self.link(np.cumsum(shares)[:-1])

    def log_probabilities(self, eta: FloatArray) -> FloatArray:
        """NaN where the linear predictors are out of order."""
        below, above = self.link.log_probabilities(eta)
        # Each difference is taken in the nearer tail, where it keeps its digits.
        is_upper = eta[:-1] > 0
        larger = np.where(is_upper, above[:-1], below[1:])
        smaller = np.where(is_upper, above[1:], below[:-1])
        with np.errstate(divide="ignore", invalid="ignore"):
            between = larger + np.log(-np.expm1(smaller - larger))
        return np.vstack([below[:1], between, above[-1:]])

    def probability_slopes(self, eta: FloatArray) -> FloatArray:
        slopes, cuts = np.zeros((len(eta) + 1, *eta.shape)), np.arange(len(eta))
        density = self.link.inverse_derivative(eta)
        slopes[cuts, cuts], slopes[cuts + 1, cuts] = density, -density
        return slopes

    def expected_information(self, eta: FloatArray) -> FloatArray:
        logs, log_density = self.log_probabilities(eta), self.link.log_density(eta)
        information, cuts = np.zeros((len(eta), *eta.shape)), np.arange(len(eta))
        twice = 2 * log_density
        information[cuts, cuts] = np.exp(twice - logs[:-1]) + np.exp(twice - logs[1:])
        beside = -np.exp(log_density[:-1] + log_density[1:] - logs[1:-1])
        information[cuts[:-1], cuts[1:]] = information[cuts[1:], cuts[:-1]] = beside
        return np.nan_to_num(information, nan=0.0)  # as where a density has underflowed

    def information_slopes(self, eta: FloatArray, weights: FloatArray) -> FloatArray:
        slopes = np.empty(eta.shape)
        for line, step in enumerate(_DIFFERENCE * np.eye(len(eta))[:, :, None]):
            change = self.expected_information(eta + step) - self.expected_information(eta - step)
            slopes[line] = np.einsum("jli,jli->i", weights, change) / (2 * _DIFFERENCE)
        return slopes

    def derivatives(self, y: IntArray, eta: FloatArray) -> Derivatives:
        log_likelihood = self.log_probabilities(eta)[y, np.arange(y.size)]
        cuts, log_density = np.arange(len(eta)), self.link.log_density
        signs = 1.0 * (y == cuts[:, None]) - (y == cuts[:, None] + 1)
        score = signs * np.exp(np.where(signs != 0, log_density(eta) - log_likelihood, 0.0))
        bend = (log_density(eta + _DIFFERENCE) - log_density(eta - _DIFFERENCE)) / (2 * _DIFFERENCE)
        information = score[:, None] * score
        information[cuts, cuts] -= score * bend
        return Derivatives(log_likelihood, score, information)

    def margins(self, position: int, n_classes: int) -> FloatArray:
        cuts = np.eye(n_classes - 1)
        return np.vstack([cuts[position : position + 1], -cuts[max(position - 1, 0) : position]])


CATEGORICAL_FAMILIES: dict[str, type[CategoricalFamily]] = {
    family.name: family for family in (Multinomial, Ordinal)
}


def categorical_family(name: str, link: object = None) -> CategoricalFamily:
    family = CATEGORICAL_FAMILIES[name]
    chosen = LINKS[family.links[0] if link is None else one_of("link", link, family.links)]
    assert isinstance(chosen, ProbabilityLink)
    return family(chosen)
