"""The covariance of the coefficients across quantiles.

Each quantile keeps its own, with its corrections. Between two, the correlations are those of
their scores: known if the rows are independent, and otherwise summed by cluster or period.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest, no_test
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import CLUSTERED, SERIAL, ErrorChoice, clusters_of
from betahat.inference.over_time.long_run import cosine_meat, newey_west_meat
from betahat.linear.m_estimation.errors import WorkingRows
from betahat.linear.quantile.model import QuantileModel
from betahat.lstsq.moments import inverse_of
from betahat.lstsq.solve import Solution


@tagged("JointCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class JointCovariance(TextbookCovariance):
    """Where all of it rests on a few clusters or cosines, a joint test is Hotelling's."""

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        if self.without_variance.size and self.lacks_variance(basis).any():
            return no_test(name, "it involves an estimate that has no standard error")
        df = float(1 / np.mean(1 / self.df[involved]))
        is_dependent = self.kind in (*CLUSTERED, *SERIAL)
        if not is_dependent:  # each restriction rests on rows of its own
            df *= gap.size
        return self._f_test(name, basis @ self.meat @ basis.T, gap, df, is_wishart=is_dependent)


def joint_solution(fits: Sequence[QuantileModel]) -> Solution:
    """Its coordinates are those of the fits, end to end."""
    solutions, width = [fit._solution for fit in fits], len(fits[0].terms)
    kept = np.concatenate([one.kept + place * width for place, one in enumerate(solutions)])
    estimate = np.concatenate([one.estimate for one in solutions])
    r = block_diag(*(inverse_of(one.unshifted_r_inverse) for one in solutions))
    aliases = block_diag(*(_unshifted_aliases(one) for one in solutions))
    aliases = aliases.reshape(kept.size, len(fits) * width - kept.size)
    return Solution(np.zeros(len(fits) * width + 1), kept, r, estimate, estimate, aliases, 0.0)


def _unshifted_aliases(solution: Solution) -> FloatArray:
    aliases = solution.alias_matrix.copy()
    aliases[0] += solution.shift[solution.aliased] - solution.shift[solution.kept] @ aliases
    return aliases


def _power(matrix: FloatArray, power: float) -> FloatArray:
    """Of a covariance, leaving out any directions in which it is zero."""
    sizes, axes = np.linalg.eigh(matrix)
    is_kept = sizes > 1e-12 * sizes[-1]
    return np.asarray((axes[:, is_kept] * sizes[is_kept] ** power) @ axes[:, is_kept].T)


def _summed_scores(rows: Sequence[WorkingRows], groups: Groups | None) -> FloatArray:
    """A line for each coordinate of each quantile, and a column for each group, or else row."""
    sums = []
    for working in rows:
        scores = working.q * working.residuals
        if groups is not None:
            scores = groups.sums(scores)
        sums.append(working.to_coordinates @ scores)
    return np.vstack(sums)


def _correlations(
    design: Design, rows: Sequence[WorkingRows], quantiles: FloatArray, choice: ErrorChoice
) -> FloatArray:
    """The covariance of all the quantiles' scores, after each one's own is made the identity."""
    selection, rank = design.selection, len(rows[0].q)
    if choice.kind in CLUSTERED:
        sums = np.hstack([_summed_scores(rows, groups) for groups in clusters_of(selection)])
        meat = sums @ sums.T
    elif choice.kind in SERIAL:
        sums = _summed_scores(rows, selection.units and selection.periods)
        meat = newey_west_meat(sums, choice.lags) if choice.kind == "HAC" else cosine_meat(sums)[0]
    else:
        between = np.minimum.outer(quantiles, quantiles) - np.outer(quantiles, quantiles)
        rotations = block_diag(*(working.to_coordinates for working in rows))
        meat = rotations @ np.kron(between, np.eye(rank)) @ rotations.T
    own = (meat[start : start + rank, start : start + rank] for start in range(0, len(meat), rank))
    whitening = block_diag(*(_power(block, -0.5) for block in own))
    return np.asarray(whitening @ meat @ whitening)


def joint_covariance(
    design: Design, fits: Sequence[QuantileModel], rows: Sequence[WorkingRows | None]
) -> JointCovariance:
    covariances, rank = [fit._covariance for fit in fits], fits[0]._solution.rank
    own = []
    for covariance in covariances:
        known = (
            np.eye(rank) - np.linalg.pinv(covariance.without_variance) @ covariance.without_variance
        )
        own.append(np.nan_to_num(covariance.matrix(np.where(np.abs(known) < 1e-9, 0.0, known))))
    meat = block_diag(*own)
    if working := [each for each in rows if each is not None]:
        quantiles, roots = np.array([fit.quantile for fit in fits]), _power(meat, 0.5)
        meat = roots @ _correlations(design, working, quantiles, fits[0]._choice) @ roots
    df, scale = np.hstack([covariance.of_coefficients for covariance in covariances])
    lacking = block_diag(*(covariance.without_variance for covariance in covariances))
    first = covariances[0]
    return JointCovariance(
        kind=first.kind,
        label=first.label,
        n_clusters=first.n_clusters,
        notes=first.notes,
        meat=meat,
        without_variance=lacking.reshape(-1, len(meat)),
        df=df,
        scale=scale,
    )
