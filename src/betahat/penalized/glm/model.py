"""A fitted ridge, lasso or elastic net of classes, counts or amounts."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import FormulaError
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.families.metrics import LOG_LOSS, metric_of
from betahat.families.negative_binomial import NegativeBinomial
from betahat.linear.generalized.chunks import Chunks, prior_weights
from betahat.linear.generalized.family_model import FamilyModel, family_fields
from betahat.linear.generalized.outcome import OutcomeSummary, require_suitable
from betahat.linear.generalized.theta import best_theta
from betahat.model.class_limits import MOST_LINEAR_CLASSES, require_plausible_classes
from betahat.penalized.choice import PenaltySettings
from betahat.penalized.glm.choice import choose_glm_penalty
from betahat.penalized.glm.deviances import Deviance, FamilyDeviance, SoftmaxDeviance
from betahat.penalized.model import PenalizedModel, fields_of


@tagged("PenalizedGLM")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenalizedGLM(PenalizedModel, FamilyModel):
    """With more than two classes, each has a line of coefficients."""

    _has_prior: bool  # whether the unpenalised terms separate the outcome
    _mean_deviance: float
    deviance: float

    @property
    def _classifies(self) -> bool:
        return self._is_binary or len(self.classes) > 2

    @property
    def objective(self) -> float:
        """Half the mean deviance, plus the penalty."""
        return self._mean_deviance / 2 + self._objective_penalty

    @property
    def _line_names(self) -> tuple[Any, ...]:
        return self.classes if len(self.classes) > 2 else ()

    def _refit(self, design: Design) -> "PenalizedGLM":
        return fit_penalized_glm(design, self._given_family, self._settings)

    def _validate(self) -> None:
        super()._validate()
        self._validate_link()


def _deviance_sums(
    deviance: Deviance, shift: FloatArray, shifted: FloatArray, part: Design
) -> FloatArray:
    """The deviance, and the rows' weight."""
    rows = part.selection.rows(slice(0, part.n_rows))
    eta = part.encoded.map_rows(np.atleast_2d(shifted).__matmul__, rows, part.n_rows, shift, 1)
    halves = deviance.derivatives(deviance.targets(part.observed()), eta + part.offset()).value
    weights = prior_weights(part)
    weights = np.ones(part.n_rows) if weights is None else weights
    return np.array([2 * weights @ halves, weights.sum()])


def fit_penalized_glm(rows: Rows, family: Family, settings: PenaltySettings) -> PenalizedGLM:
    """More than two classes make it multinomial."""
    outcome, n_classes = OutcomeSummary.of(rows), len(rows.blueprint.outcome.classes)
    has_classes = n_classes > 2 and family.name == "binomial"
    if has_classes:
        if rows.blueprint.offsets:
            raise FormulaError("An offset would add the same to every class. Remove it.")
        require_plausible_classes(rows, MOST_LINEAR_CLASSES)
    elif not (rows.is_training_fold and outcome.least == outcome.most):  # a fold may lack a class
        require_suitable(rows, family, outcome)
    is_binary = not has_classes and outcome.is_one_class_each(rows, family)
    deviance: Deviance = SoftmaxDeviance(n_classes) if has_classes else FamilyDeviance(family)
    metric = LOG_LOSS if has_classes or is_binary else metric_of(family)
    choice, has_prior = choose_glm_penalty(rows, deviance, metric, settings)
    fitted = family
    if isinstance(family, NegativeBinomial) and family.parameter is None:
        # That fit was Poisson's, whose means are sound whatever theta is.
        chunks = Chunks(rows, choice.shift, np.arange(rows.blueprint.width))
        fitted = replace(family, parameter=best_theta(chunks, family, choice.shifted, outcome.mean))
        if fitted.theta < math.inf:
            deviance = FamilyDeviance(fitted)
            choice, has_prior = choose_glm_penalty(rows, deviance, metric_of(fitted), settings)
    total, weight = rows.summed(
        functools.partial(_deviance_sums, deviance, choice.shift, choice.shifted)
    )
    return PenalizedGLM(
        **fields_of(rows, settings, choice),
        **family_fields(family, fitted, is_binary),
        _has_prior=has_prior,
        _mean_deviance=float(total / weight),
        deviance=float(total),
    )
