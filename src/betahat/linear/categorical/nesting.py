"""A model's terms, and smaller models, as subspaces: those of its design, for every class at once."""

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.design.blueprint import INTERCEPT
from betahat.linear import nesting
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.nesting import Step, beyond


def _lifted(model: CategoricalModel, step: Step) -> Step:
    layout, factor = model._spec.layout, model._factor
    to_coordinates = model._solution.r @ np.linalg.inv(model._spec.to_inner)

    def lifted(space: FloatArray) -> FloatArray:
        """The design's coordinates are those of the inner coefficients."""
        if layout.shares_slopes:  # the constant, which is in every model, must come first
            constant = np.eye(factor.rank)[:1]
            space = np.vstack([constant, beyond(constant, space)])
        return np.linalg.qr(to_coordinates @ layout.lifted(space.T))[0].T

    inner, outer = lifted(step.inner), lifted(step.outer)
    return Step(step.name, inner, outer, beyond(inner, outer), step.involved[layout.columns])


def steps_of_terms(model: CategoricalModel, type: str) -> list[Step]:
    steps = nesting.steps_of_terms(model._on_same_columns, type)
    return [_lifted(model, step) for step in steps if step.name != INTERCEPT]


def steps_between(ordered: Sequence[CategoricalModel]) -> list[Step]:
    if len({model.classes for model in ordered}) > 1:
        raise DataError("The models differ in their classes. Fit them with the same outcome.")
    steps = nesting.steps_between([model._on_same_columns for model in ordered])
    return [_lifted(ordered[-1], step) for step in steps]
