"""The test of proportional odds: whether an ordinal model's slopes are the same at every threshold.

It is a score test. From the fit, one step of Fisher scoring is taken in the model that has slopes of
its own at each threshold, and those are compared, with the fit's type of errors. No such model is
fitted, so the test exists even where that one would give negative probabilities.
"""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest, no_test
from betahat.design.rows import Rows
from betahat.inference.from_scores import solution_of
from betahat.inference.inference import Inference
from betahat.linear.categorical.errors import categorical_covariance
from betahat.linear.categorical.likelihood import CategoricalLikelihood
from betahat.linear.categorical.model import CategoricalModel

_MOST_COEFFICIENTS = 1_000


@dataclass(frozen=True)
class ParallelSlopes:
    overall: HypothesisTest
    by_term: dict[str, HypothesisTest]
    # For each term: between the two thresholds that differ most, the SD over the rows of the
    # difference in what it adds to the linear predictor.
    spreads: dict[str, float]


def parallel_slopes(model: CategoricalModel, rows: Rows) -> ParallelSlopes:
    name = "Proportional odds" if model.link == "logit" else "Parallel slopes"
    shared, factor = model._spec.layout, model._factor
    spec = replace(model._spec, layout=replace(shared, shares_slopes=False))
    if spec.layout.size > min(_MOST_COEFFICIENTS, rows.n_obs - 1):
        return ParallelSlopes(no_test(name, "there are too many slopes and thresholds"), {}, {})
    if model.separation:
        return ParallelSlopes(no_test(name, "there is separation"), {}, {})
    at_fit = np.zeros((shared.depth, shared.width))
    np.add.at(at_fit.T, shared.columns, (shared.signs * model._solution.estimate).T)
    point = CategoricalLikelihood(spec, rows, is_expected=True)(at_fit.ravel())
    if point is None:
        return ParallelSlopes(no_test(name, "some slope has no rows near a threshold"), {}, {})
    solution = replace(solution_of(point.coefficients, np.eye(spec.layout.size)), r=point.r)
    covariance = categorical_covariance(rows, spec, solution, model._choice, is_expected=True)
    inference = Inference((), solution, covariance)
    differences = np.diff(np.eye(shared.depth), axis=0)

    def test(title: str, columns: BoolArray) -> HypothesisTest:
        contrasts = np.kron(differences, np.eye(shared.width)[columns])
        basis = np.linalg.qr((contrasts @ solution.r_inverse).T)[0].T
        return inference.wald(title, basis, basis @ point.score, np.tile(columns, shared.depth))

    step = (solution.r_inverse @ point.score).reshape(at_fit.shape)
    terms = {term.name: np.isin(factor.kept, term.columns) for term in model._blueprint.terms}
    terms = {term: columns for term, columns in terms.items() if columns.any()}
    to_standard = factor.r[1:] / factor.r[0, 0]  # to centred, orthonormal columns
    return ParallelSlopes(
        test(name, np.arange(shared.width) > 0),
        {term: test(f"{name}: {term}", columns) for term, columns in terms.items()},
        {term: _widest_gap((step * columns) @ to_standard.T) for term, columns in terms.items()},
    )


def _widest_gap(points: FloatArray) -> float:
    return float(np.linalg.norm(points[:, None] - points, axis=-1).max())
