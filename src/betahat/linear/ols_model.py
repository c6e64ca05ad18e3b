"""A fitted least-squares model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray
from betahat.core.options import strict_options
from betahat.core.results import HypothesisTest, no_test
from betahat.core.tags import tagged
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.rows import Rows, SameRows
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.scores import leverage_of, map_orthonormal
from betahat.linear.checkable import CheckableModel
from betahat.linear.estimation import estimate
from betahat.linear.linear_model import LinearModel
from betahat.lstsq.absorbing import absorbing
from betahat.model.base import attached

if TYPE_CHECKING:
    from betahat.explain.partial_fits import PartialFits


@tagged("OLSModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OLSModel(LinearModel, CheckableModel):
    """Least squares with its inference. `betahat.ols` makes one."""

    kind = "ols"

    def _estimating_design(self, design: SameRows) -> SameRows:
        return absorbing(design)

    def _refit_with(self, design: Design, choice: ErrorChoice) -> "OLSModel":
        return fit_ols(design, choice, self.level)

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        """Each row's error from the fit without it."""
        if design.selection.is_dependent or self.absorbed:
            return None
        one_minus_h = 1 - np.concatenate(
            list(map_orthonormal(design, self._solution, lambda q, *_: leverage_of(q)))
        )
        return -self._residuals_of(design) / np.where(one_minus_h > 0, one_minus_h, np.nan)

    @strict_options
    def added_variable(
        self, terms: str | Sequence[str] | None = None, data: Data = None
    ) -> "PartialFits":
        """The outcome against each term, both net of the other terms. The slope is the coefficient."""
        return upward.added_variable(self, self._training_rows(data).sampled, terms)

    @strict_options
    def partial_residuals(
        self, columns: str | Sequence[str] | None = None, data: Data = None
    ) -> "PartialFits":
        """Each numeric predictor's own part of the fit, with the residuals added back."""
        return upward.partial_residuals(self, self._training_rows(data).sampled, columns)


def fit_ols(design: Rows, choice: ErrorChoice, level: float = 0.95) -> OLSModel:
    return OLSModel(**attached(design), **estimate(absorbing(design), choice, level))


def test_added(
    name: str, design: Design, columns: dict[str, FloatArray], choice: ErrorChoice
) -> HypothesisTest:
    """The test that further columns, in fitting order, add nothing to the design."""
    fit = fit_ols(design.with_columns(columns), choice)
    if not (is_added := fit._solution.kept >= design.blueprint.width).any():
        return no_test(name, "the model already holds what it would add")
    basis = np.eye(fit._solution.rank)[is_added]
    return fit._covariance.wald(name, basis, fit._solution.effects[is_added], is_added)
