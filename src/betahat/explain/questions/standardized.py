"""Coefficients in standard deviations, as a fit to standardised variables would give them."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.explain.questions.estimates import Estimates, caveats
from betahat.families.links import Identity
from betahat.formula.catalog import traits_of
from betahat.inference.inference import Contrast
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.recoding import recoding


def _mean_and_sd(design: Design, used: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Of each of a variable's columns, over the rows used and with their weights."""
    weights = design.relative_weights()
    mean = used @ weights / weights.size
    return mean, np.sqrt(np.square(used - mean[:, None]) @ weights / (weights.size - 1))


def _per_sd(design: Design) -> FloatArray:
    origins, units = [], []
    for index, variable in enumerate(design.blueprint.variables):
        if variable.kind == "factor":
            origin, unit = np.eye(1, len(variable.levels))[0], np.ones(len(variable.levels))
        else:
            columns = design.encoded._part(index, 0, design.selection.positions)
            origin, unit = _mean_and_sd(design, columns)
        origins.append(origin)
        units.append(unit)
    return recoding(design.blueprint, origins, units)


def standardized(model: ParametricModel, data: Data, level: float) -> Estimates:
    design, plan = model._training_rows(data).sampled, model._blueprint
    gradients, columns = _per_sd(design), np.arange(plan.width)
    if isinstance(model, CategoricalModel):
        columns, signs = model._full_layout.columns, model._full_layout.signs
        gradients = gradients[np.ix_(columns, columns)] * (signs.T @ signs > 0)
    elif (count := len(model._quantiles)) > 1:
        gradients = np.asarray(np.kron(np.eye(count), gradients), np.float64)
        columns = np.tile(columns, count)
    scale = f"on the scale of the {model._family.link.name} link"
    if isinstance(model._family.link, Identity):
        gradients /= _mean_and_sd(design, design.observed()[None])[1][0] or np.nan
        scale = f"in SDs of {plan.response}"
    is_shown = np.zeros(plan.width, bool)
    for term in plan.terms:
        nodes = (plan.variable_nodes[index] for index in term.variables)
        is_shown[term.columns] = not any(traits_of(node).is_spline for node in nodes)
    shown = np.flatnonzero(is_shown[columns])
    contrasts = [Contrast(model._inference.estimate_of(row), row) for row in gradients[shown]]
    notes = [
        f"Each is {scale}, per SD of a number or for a factor's level against its reference."
        " The intervals take the SDs as given."
    ]
    if any(len(term.variables) > 1 for term in plan.terms):
        notes.append("A term that is part of an interaction has the other numbers at their means.")
    if any(traits_of(node).is_spline for node in plan.variable_nodes):
        notes.append("Splines are left out, as their single coefficients mean nothing.")
    return Estimates(
        f"Standardised coefficients: {model.formula}",
        level,
        model._covariance.label,
        (*notes, *caveats(model)),
        {"term": [model.terms[index] for index in shown], **model._infer(contrasts, level)},
        model._frames,
    )
