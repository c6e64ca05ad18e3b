"""A mixed model's groups, as its checks need them."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, no_test
from betahat.design.roles import Groups
from betahat.diagnostics.refits import ModelRefit
from betahat.diagnostics.trials import Attempt
from betahat.inference.scores import residuals_of
from betahat.linear.mixed.model import MixedModel


def as_mixed(fit: Attempt) -> MixedModel:
    assert isinstance(fit.model, MixedModel)
    return fit.model


def groups_of(fit: Attempt) -> list[Groups]:
    """For each grouping, the rows' levels in fitting order."""
    model = as_mixed(fit)
    rows = model._net_of_groups(fit.design).table_rows
    return [
        Groups(name, fit.design.selection.take(some.codes), count)
        for (name, count), some in zip(model.n_groups.items(), rows, strict=True)
    ]


def group_means(columns: FloatArray, groups: Groups, weights: FloatArray) -> FloatArray:
    """For each row, its group's weighted mean of each column."""
    totals = np.bincount(groups.codes, weights)
    means = [np.bincount(groups.codes, weights * column) / totals for column in columns]
    return np.array(means)[:, groups.codes]


def marginal_residuals(fit: Attempt) -> FloatArray:
    """The outcome less the fixed effects alone."""
    return residuals_of(fit.design, fit.model._solution)


def added_columns_test(name: str, refit: ModelRefit) -> HypothesisTest:
    """The test that the columns which a refit adds at the end have no effect."""
    model = refit.trial.model
    if not (is_added := model._solution.kept >= refit.base._blueprint.width).any():
        return no_test(name, "the model already holds what it would add")
    basis, gap = np.eye(is_added.size)[is_added], model._solution.effects[is_added]
    return model._inference.wald(name, basis, gap, is_added)
