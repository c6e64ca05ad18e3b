"""The outcomes of a generalised linear model beside their fitted distributions."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined, Measured
from betahat.families.family import Family
from betahat.linear.checkable import CheckableModel
from betahat.linear.generalized.model import GLMModel


class GLMCheck(Check[Measured]):
    def suits(self, model: CheckableModel) -> bool:
        return isinstance(model, GLMModel)


def glm_of(fit: Examined) -> GLMModel:
    assert isinstance(fit.model, GLMModel)
    return fit.model


def _are_whole(values: FloatArray) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=0, atol=1e-6))


@dataclass(frozen=True, eq=False)
class Observations:
    """In fitting order. A row's variance is the family's, times the dispersion, over its size.

    Attributes:
        weights: The caller's, times the numbers of trials.
        sizes: The trials or the exposure behind each outcome, or its weight as an inverse variance.
        has_distribution: Whether the family gives these outcomes a probability, as it gives none to
            a share of an unknown number of trials.
    """

    family: Family
    outcomes: FloatArray
    means: FloatArray
    weights: FloatArray
    sizes: FloatArray
    has_distribution: bool

    @classmethod
    def of(cls, model: GLMModel, design: Design) -> "Observations":
        family, outcomes, trials = model._family, design.observed(), design.trials()
        given = design.selection.weights
        given = np.ones(design.n_rows) if given is None else given
        if trials is not None:
            sizes = trials
        elif family.has_dispersion or not _are_whole(outcomes):
            sizes = given
        else:  # a count's weight says how many rows it stands for, and nothing of its variance
            sizes = np.ones(design.n_rows)
        return cls(
            family,
            outcomes,
            family.link.inverse(model._linear_predictor(design)),
            given if trials is None else given * trials,
            sizes,
            family.has_dispersion or _are_whole(outcomes * sizes),
        )

    @property
    def pearson_residuals(self) -> FloatArray:
        """At a dispersion of 1."""
        variances = np.maximum(self.family.variance(self.means), np.finfo(np.float64).tiny)
        return (self.outcomes - self.means) * np.sqrt(self.sizes / variances)

    def dispersion(self, model: GLMModel) -> float:
        """Pearson's estimate of it; 1 for two classes, which can have no other."""
        if model._is_binary:
            return 1.0
        mean_square = np.square(self.pearson_residuals).mean()
        return float(mean_square * model.stats.nobs / max(model.stats.df_resid, 1))

    def binned(self, along: FloatArray, dispersion: float, count: int) -> "Bins":
        """In up to `count` groups of about equal size, by their value of `along`."""
        edges = np.quantile(along, np.linspace(0, 1, count + 1)[1:-1])
        _, groups = np.unique(np.searchsorted(edges, along), return_inverse=True)
        totals = np.bincount(groups, self.weights)
        places, observed, predicted = (
            np.bincount(groups, self.weights * values) / totals
            for values in (along, self.outcomes, self.means)
        )
        variances = dispersion * self.family.variance(self.means) / self.sizes
        errors = np.sqrt(np.bincount(groups, np.square(self.weights) * variances)) / totals
        return Bins(places, observed, predicted, errors)


@dataclass(frozen=True, eq=False)
class Bins:
    """The means in each group of rows, and the standard error of `observed` if the model is right."""

    places: FloatArray
    observed: FloatArray
    predicted: FloatArray
    std_errors: FloatArray
