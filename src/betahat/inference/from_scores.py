"""Inference for a likelihood in which a row has several linear predictors.

Such a row is written as several rows of a least-squares problem, whose cross products are its
information and its score. Kept together as one cluster, they serve every type of error.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.design.design import Design, Part
from betahat.design.roles import Groups
from betahat.design.rows import Rows
from betahat.design.transforms import Block, Transform
from betahat.inference.clusters.covariances import corrected_jackknife
from betahat.inference.clusters.jackknife import Way, jackknives
from betahat.inference.corrected import AnyCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import HETEROSCEDASTIC, SERIAL, ErrorChoice, clusters_of
from betahat.inference.sandwich import estimate_covariance
from betahat.lstsq.solve import Solution


def solution_of(estimate: FloatArray, information: FloatArray) -> Solution:
    """For coefficients that are all estimable. The bread is the inverse of `information`."""
    count, r = estimate.size, np.array(np.linalg.cholesky(information).T, np.float64)
    no_aliases = np.empty((count, 0))
    return Solution(np.zeros(count + 1), np.arange(count), r, estimate, estimate, no_aliases, 0.0)


@dataclass(frozen=True, eq=False)
class _GivenBlocks(Transform):
    values: FloatArray

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        return Block(self.values[:, part].copy(), None)

    def carried_to(self, inner: Design, changed: Design) -> Design:
        raise NotImplementedError


def covariance_of_scores(
    design: Design,
    solution: Solution,
    choice: ErrorChoice,
    roots: FloatArray,
    residuals: FloatArray,
) -> AnyCovariance:
    """Row i, in fitting order, has the information roots[i]' roots[i] and the score roots[i]' residuals[i].

    Any weights are already in both. `solution` is from `solution_of`.
    """
    n_rows, depth, rank = roots.shape
    if choice.kind == "classical":
        return TextbookCovariance.with_df("classical", "classical", np.eye(rank), math.inf)
    if choice.kind == "HC2":
        raise OptionError(
            f"{option('errors', 'HC2')} needs one linear predictor for each row. Use 'HC3'."
        )
    label = f"heteroscedasticity-robust ({'corrected HC3' if choice.adjust else choice.kind})"
    if choice.kind in ("HC0", "HC1"):
        scores = np.einsum("imk,im->ik", roots, residuals) @ solution.r_inverse
        factor = n_rows / (n_rows - rank) if choice.kind == "HC1" else 1.0
        return TextbookCovariance.with_df(choice.kind, label, scores.T @ scores * factor, math.inf)

    by_row = Groups("", np.repeat(np.arange(n_rows), depth), n_rows)
    stacked = design.narrowed(by_row.codes)
    if choice.kind in SERIAL and (selection := stacked.selection).units is None:
        # As in a panel, the scores are then summed by period.
        selection = replace(selection, periods=by_row, units=by_row)
        stacked = replace(stacked, selection=selection)
    columns = roots.reshape(-1, rank).T
    outcome = solution.estimate @ columns + residuals.ravel()
    stacked = stacked.transformed(_GivenBlocks(np.vstack([columns, outcome])))
    solution = replace(solution, rss=float(np.square(residuals).sum()))
    if choice.kind not in HETEROSCEDASTIC:
        return of_likelihood(estimate_covariance(stacked, solution, choice), stacked, rank)
    way = Way(n_rows, lambda _: by_row)
    (jackknife,) = jackknives(stacked, solution, [way], is_exact=not choice.adjust)
    if choice.adjust:
        return replace(corrected_jackknife(stacked, solution, jackknife), kind="HC3", label=label)
    covariance = TextbookCovariance.with_df("HC3", label, jackknife.estimator.meat, math.inf)
    return replace(covariance, without_variance=jackknife.without_variance)


def of_likelihood(covariance: AnyCovariance, working: Rows, rank: int) -> AnyCovariance:
    """Without CR1's factor of (n - 1) / (n - k), which belongs to least squares."""
    if covariance.kind != "CR1":
        return covariance
    parameters = rank + working.absorbed_df(clusters_of(working.selection))
    share = (working.n_obs - parameters) / (working.n_obs - 1)
    return replace(covariance, meat=covariance.meat * share)
