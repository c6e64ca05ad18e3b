"""The terms of a model, and smaller models, as subspaces of its orthonormal coordinates."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, OptionError
from betahat.design.design import Design
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.parametric_model import ParametricModel
from betahat.inference.scores import map_orthonormal
from betahat.linear.recoding import terms_with_intercept, to_sum_coding


class Step(NamedTuple):
    """From one subspace to a larger one. Each is given by orthonormal rows."""

    name: str
    inner: FloatArray
    outer: FloatArray
    basis: FloatArray  # of what the step adds
    involved: BoolArray  # the coefficients that it adds


def _columns(model: LinearPredictorModel) -> FloatArray:
    """Every shifted design column in the coordinates of Q, aliased ones too."""
    solution = model._solution
    columns = np.empty((solution.rank, len(model.terms)))
    columns[:, solution.kept] = solution.r
    columns[:, solution.aliased] = solution.r @ solution.alias_matrix
    return columns


def unshifted_columns(model: LinearPredictorModel) -> FloatArray:
    """Every design column in the coordinates of Q, with its shift put back."""
    columns = _columns(model)
    return columns + np.outer(columns[:, 0], model._solution.shift[:-1])


def unshifted_effects(model: LinearPredictorModel) -> FloatArray:
    """The outcome in the coordinates of Q, with its shift put back."""
    solution = model._solution
    return np.asarray(solution.effects + solution.shift[-1] * solution.r[:, 0])


def _span(columns: FloatArray) -> FloatArray:
    """Orthonormal rows that span the columns."""
    sizes = np.linalg.norm(columns, axis=0)
    if not sizes.any():
        return np.empty((0, len(columns)))
    axes, lengths, _ = np.linalg.svd(columns[:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    return np.asarray(axes.T[lengths > 1e-11])


def beyond(inner: FloatArray, outer: FloatArray) -> FloatArray:
    """Orthonormal rows for the part of the space `outer` that is not in the space `inner`."""
    _, lengths, axes = np.linalg.svd(outer - (outer @ inner.T) @ inner, full_matrices=False)
    return np.asarray(axes[lengths > 1e-6])


def _steps_after_all_others(model: LinearPredictorModel) -> list[Step]:
    """Type III, in which each factor's effects sum to zero whatever its reference level."""
    solution, recoded = model._solution, to_sum_coding(model._blueprint)
    if np.linalg.matrix_rank(recoded) < len(recoded):
        raise OptionError(
            "Type III tests need the terms that an interaction contains. Write a * b for a:b, or"
            " use type II."
        )
    columns = np.asarray(np.linalg.solve(recoded.T, unshifted_columns(model).T).T, np.float64)
    whole, steps = np.eye(solution.rank), []
    for term in terms_with_intercept(model._blueprint):
        inner = _span(np.delete(columns, term.columns, axis=1))
        involved = np.asarray(recoded[term.columns].any(axis=0))[solution.kept]
        if len(basis := beyond(inner, whole)):
            steps.append(Step(term.name, inner, whole, basis, involved))
    return steps


def type_three_notes(model: ParametricModel) -> tuple[str, ...]:
    """What a type III table tests, where a reader might take it to test something else."""
    plan, notes = model._blueprint, []
    products = {frozenset(term.variables) for term in plan.terms}
    at_zero = dict.fromkeys(
        plan.variables[index].name
        for term in plan.terms
        for index in term.variables
        if plan.variables[index].kind != "factor"
        and index not in plan.splines
        and frozenset(term.variables) - {index} in products
    )
    if at_zero:
        notes.append(
            f"A term that interacts with {' or '.join(at_zero)} is tested where that is 0. Centre"
            " it to test elsewhere, or use type II."
        )
    if model._solution.aliased.size:
        notes.append(
            "Some cells are empty, or some columns repeat others. Each test is of the part of its"
            " term that can be estimated, and a term with none is left out. Type II tests more."
        )
    return tuple(notes)


def steps_of_terms(model: LinearPredictorModel, type: str) -> list[Step]:
    """Each term after the earlier ones ("I"), all that do not contain it ("II"), or all ("III")."""
    if type == "III":
        return _steps_after_all_others(model)
    solution, terms, columns = model._solution, model._blueprint.terms, _columns(model)
    whole, steps = np.eye(solution.rank), []
    for term in terms:
        involved = np.isin(solution.kept, term.columns)
        if type == "I":
            first, last = np.searchsorted(solution.kept, [term.columns.start, term.columns.stop])
            inner, outer, basis = whole[:first], whole[:last], whole[first:last]
        else:
            containing = [
                column
                for other in terms
                if set(term.variables) <= set(other.variables)
                for column in other.columns
            ]
            others = np.delete(columns, containing, axis=1)
            inner, outer = _span(others), _span(np.hstack([others, columns[:, term.columns]]))
            basis = beyond(inner, outer)
        if len(basis):
            steps.append(Step(term.name, inner, outer, basis, involved))
    return steps


def steps_between(ordered: Sequence[LinearPredictorModel]) -> list[Step]:
    """From each model to the next, within the last and largest."""
    *smaller, largest = ordered
    spaces = [*(_space_within(model, largest) for model in smaller), np.eye(largest._solution.rank)]
    steps = []
    for (inner, small), (outer, large) in itertools.pairwise(zip(spaces, ordered, strict=True)):
        basis = beyond(inner, outer)
        if len(basis) != large._solution.rank - small._solution.rank or not len(basis):
            raise not_nested(small, large)
        is_new = np.array([name not in small.terms for name in largest.terms])
        steps.append(Step(large.formula, inner, outer, basis, is_new[largest._solution.kept]))
    return steps


def not_nested(small: LinearPredictorModel, large: LinearPredictorModel) -> DataError:
    return DataError(
        f"The model {described(small)} is not a restriction of {described(large)}, so no test "
        "applies. Compare them by their AIC, or out of sample."
    )


def same_rows(small: LinearPredictorModel, large: LinearPredictorModel) -> tuple[Design, Design]:
    inner, outer = small._training_design(), large._training_design()
    if not np.array_equal(np.sort(inner.selection.positions), np.sort(outer.selection.positions)):
        raise DataError(
            f"The models use different rows ({inner.n_rows:,} and {outer.n_rows:,}), so they "
            "cannot be compared. Drop the rows with missing values first, and fit both again."
        )
    inner = inner.with_roles(outer.roles) if inner.roles.time or outer.roles.time else inner
    is_weighted_alike = small._sample.weights_checksum == large._sample.weights_checksum
    if not is_weighted_alike or not np.array_equal(
        inner.outcome_less_offset(), outer.outcome_less_offset()
    ):
        raise DataError(
            "The models differ in their outcome, offset or weights. Fit both with the same ones."
        )
    return inner, outer


def described(model: LinearPredictorModel) -> str:
    if not model.absorbed:
        return model.formula
    return f"{model.formula} (absorbing {', '.join(model.absorbed)})"


def _space_within(small: LinearPredictorModel, large: LinearPredictorModel) -> FloatArray:
    """The small model's columns as a subspace of the large one's, from a pass over the rows."""
    inner, outer = same_rows(small, large)
    if small.absorbed.keys() != large.absorbed.keys():
        raise not_nested(small, large)
    if small.absorbed and set(small.terms) <= set(large.terms):  # whatever weights took them out
        return _span(_columns(large)[:, np.isin(large.terms, small.terms)])
    inner, outer = small._estimating_design(inner), large._estimating_design(outer)
    to_q, shift = small._solution.orthonormal_map[:-1], small._solution.shift

    def overlap(q: FloatArray, _: FloatArray, span: slice) -> FloatArray:
        """Under the large model's weights, since working weights differ from fit to fit."""
        columns, weights = to_q @ inner.block(span, shift, weighted=False), outer.weights(span)
        if weights is not None:
            columns *= np.sqrt(weights)
        return np.vstack([columns, q]) @ columns.T

    sums = np.sum(list(map_orthonormal(outer, large._solution, overlap)), axis=0)
    cross, coordinates = np.split(sums, [len(to_q)])
    coordinates = np.linalg.solve(np.linalg.cholesky(cross), coordinates.T).T
    if np.linalg.svd(coordinates, compute_uv=False).min() < 1 - 1e-9:
        raise not_nested(small, large)
    return _span(coordinates)
