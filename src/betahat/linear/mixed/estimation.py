"""From a design whose formula has random terms to the fields of a mixed model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.threads import single_threaded_blas
from betahat.design.design import Design
from betahat.inference.satterthwaite import SatterthwaiteCovariance
from betahat.inference.scores import map_orthonormal
from betahat.linear.estimation import solve_within_limits
from betahat.linear.mixed.effects import CellCovariances, GroupEffects, RandomEffects
from betahat.linear.mixed.groupings import Grouping, GroupRows, learn_groupings
from betahat.linear.mixed.likelihood import Evaluation, Likelihood
from betahat.linear.mixed.optimum import ZERO, Optimum, maximise, off_the_boundary
from betahat.linear.mixed.stats import mixed_stats
from betahat.lstsq.moments import inverse_of
from betahat.lstsq.solve import Solution

_NOTHING_LEFT = 1e-20  # of the outcome's sum of squares
_LEAST_NOISE = 1e-13  # of the sum of squares that least squares leaves


def _require_distinct(
    likelihood: Likelihood, groupings: Sequence[Grouping], design: Design
) -> None:
    """Refuse a variance about which the data say nothing, as its estimate would be the start."""
    for grouping, sums in zip(groupings, likelihood.by_grouping(likelihood.z_columns), strict=True):
        explained = np.square(sums[..., :-1]).sum(axis=(1, 2)) / grouping.n_levels
        if explained.max() > 1 - 1e-9:
            raise DataError(
                f"The fixed effects already give each level of {grouping.name} its own"
                f" {grouping.terms[explained.argmax()]}, so no variance is left for it. Keep"
                f" {grouping.name} among the fixed effects or after a bar, not both."
            )
    for cells in likelihood.cells:
        one, other = groupings[cells.first], groupings[cells.second]
        is_same = one is not other and cells.keys.size == one.n_levels == other.n_levels
        if is_same and set(one.terms) & set(other.terms) and not design.is_training_fold:
            raise DataError(
                f"{one.name} and {other.name} divide the rows into the same groups, so their"
                " variances cannot be told apart. Remove one."
            )


def _no_noise(design: Design) -> DataError:
    return DataError(
        f"{design.blueprint.formula} fits every row exactly, so there is no residual variance. If"
        " the outcome is one value in each group, keep a row for each and use ols."
    )


def _orthonormal_columns(design: Design, plain: Solution) -> FloatArray:
    """Those of the least-squares fit, and its residual of unit length."""
    if not plain.rss > _NOTHING_LEFT * (np.square(plain.effects).sum() + plain.rss):
        raise _no_noise(design)
    columns, length = np.empty((design.n_rows, plain.rank + 1)), math.sqrt(plain.rss)

    def fill(q: FloatArray, residuals: FloatArray, span: slice) -> None:
        columns[span, :-1], columns[span, -1] = q.T, residuals / length

    list(map_orthonormal(design, plain, fill))
    return columns


@dataclass(frozen=True, eq=False)
class _Rescaling:
    """From the fits of the scaled outcome to the user's units, and the optimum's coordinates."""

    groupings: Sequence[Grouping]
    likelihood: Likelihood
    optimum: Optimum
    length: float  # of the residuals of least squares, by which the outcome was divided

    def changes(self, quantity: Callable[[Evaluation], FloatArray | float]) -> FloatArray:
        pairs = self.optimum.neighbours
        differences = [np.subtract(quantity(above), quantity(below)) for below, above in pairs]
        return np.tensordot(self.optimum.deviations, differences, 1)

    def variance(self, fit: Evaluation) -> float:
        return fit.rss * self.length**2 / self.likelihood.df

    def meat(self, fit: Evaluation) -> FloatArray:
        root = self.optimum.fit.root @ inverse_of(fit.root)
        return np.asarray(root @ root.T * self.variance(fit))

    def _group(self, index: int, fit: Evaluation) -> GroupEffects:
        def covariance(some: Evaluation) -> FloatArray:
            return np.asarray(some.factors[index] @ some.factors[index].T * self.variance(some))

        best, effects = self.optimum.fit, fit.effects[index].transpose(1, 0, 2)
        return GroupEffects(
            self.groupings[index],
            covariance(fit),
            self.changes(covariance),
            int(np.linalg.matrix_rank(fit.factors[index], ZERO)),
            effects @ np.append(-best.coefficients, 1.0) * self.length,
            self.changes(lambda near: near.effects[index]).T * self.length,
            effects[..., :-1] @ inverse_of(best.root),
        )

    def random_effects(self, fit: Evaluation) -> RandomEffects:
        """At the variances of `fit`, and the coefficients of the optimum."""
        blocks = self.likelihood.conditional_covariances(fit)
        groups = tuple(self._group(index, fit) for index in range(len(self.groupings)))
        return RandomEffects(
            groups,
            tuple(
                CellCovariances(cells.first, cells.second, cells.keys, some * self.variance(fit))
                for cells, some in zip(self.likelihood.cells, blocks, strict=True)
            ),
            self.variance(fit),
            self.changes(self.variance),
            self.changes(lambda near: self.optimum.fit.root @ near.coefficients).T * self.length,
            not self.optimum.has_flat_direction or any(group.is_singular for group in groups),
        )


def _doubt(fit: Evaluation, cautious: Evaluation) -> float:
    """From 0 where the variances are well known, to 1 where the least may be a third too small."""
    ratio = min(
        np.linalg.svd(np.linalg.solve(larger, factor), compute_uv=False)[-1] ** 2
        for factor, larger in zip(fit.factors, cautious.factors, strict=True)
    )
    return float(np.clip((0.95 - ratio) / 0.3, 0.0, 1.0))


def estimate_mixed(design: Design, is_restricted: bool) -> dict[str, Any]:
    groupings, table_rows = zip(*learn_groupings(design), strict=True)
    plain = solve_within_limits(design)
    used = (rows.take(design.selection.positions) for rows in table_rows)
    weighted = [GroupRows(codes, design.weigh(columns, slice(None))) for codes, columns in used]
    columns = _orthonormal_columns(design, plain)
    with single_threaded_blas():
        likelihood = Likelihood(groupings, weighted, columns, is_restricted)
        _require_distinct(likelihood, groupings, design)
        optimum = maximise(likelihood)
        if (fit := optimum.fit).rss < _LEAST_NOISE:
            raise _no_noise(design)
        cautious = off_the_boundary(likelihood, fit)
    df, length = likelihood.df, math.sqrt(plain.rss)
    solution = replace(
        plain,
        r=fit.root @ plain.r,
        shifted=plain.shifted + plain.r_inverse @ fit.coefficients * length,
        estimate=plain.estimate + plain.unshifted_r_inverse @ fit.coefficients * length,
        rss=fit.rss * plain.rss,
    )
    scaled = _Rescaling(groupings, likelihood, optimum, length)
    random = scaled.random_effects(fit)
    cautious_meat = scaled.meat(cautious or fit)
    if cautious is not None:  # Kackar and Harville's allowance for weights that were estimated
        moves = random.coefficient_changes
        cautious_meat += 2 * _doubt(fit, cautious) * moves @ moves.T
    covariance = SatterthwaiteCovariance.of(
        solution, df, scaled.changes(scaled.meat), cautious_meat
    )
    deviance = fit.deviance + df * math.log(plain.rss) - design.log_weights()
    if is_restricted:
        deviance += 2 * float(np.log(np.abs(plain.r.diagonal())).sum())
    effects = np.concatenate(fit.lean().effects, axis=None)
    residuals = columns @ np.append(-fit.coefficients, 1.0) - likelihood.z @ effects
    rss = float(np.square(residuals).sum()) * plain.rss
    return {
        "_solution": solution,
        "_covariance": covariance,
        "_model_based": covariance,
        "_random": random,
        "_cautious": cautious and scaled.random_effects(cautious),
        "_stats": mixed_stats(design, plain, solution, random, deviance, rss),
    }
