"""The standard errors of a model of classes, from each row's score and information."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from scipy.linalg import solve_triangular

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError, TooFewRowsError
from betahat.design.design import Design, Part
from betahat.design.roles import Groups
from betahat.design.rows import Rows
from betahat.design.transforms import Block, Transform
from betahat.families.categorical import Derivatives
from betahat.inference.corrected import AnyCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import CLUSTERED, ErrorChoice
from betahat.inference.from_scores import covariance_of_scores, of_likelihood, solution_of
from betahat.inference.sandwich import estimate_covariance
from betahat.linear.categorical.likelihood import Specification
from betahat.linear.generalized.chunks import Chunk
from betahat.linear.generalized.errors import with_normal_reference
from betahat.lstsq.solve import Solution

T = TypeVar("T")
_MOST_VALUES_AT_ONCE = 20_000_000


@dataclass(frozen=True, eq=False)
class _InnerSolution(Solution):
    """Of the orthonormal columns, whose products keep their digits. Its coordinates are the user's."""

    users: Solution

    @classmethod
    def of(cls, spec: Specification, users: Solution) -> "_InnerSolution":
        r = np.triu(solve_triangular(spec.to_inner, users.r.T, trans="T").T)
        plain = solution_of(spec.to_inner @ users.estimate, np.eye(users.rank))
        return cls(
            plain.shift,
            plain.kept,
            r,
            plain.shifted,
            plain.estimate,
            plain.alias_matrix,
            0.0,
            users,
        )

    @functools.cached_property
    def unshifted_r_inverse(self) -> FloatArray:
        return self.users.r_inverse


@dataclass(frozen=True, eq=False)
class _AtEstimates:
    """Each row's score and information, in the inner coefficients and before any weights."""

    spec: Specification
    estimates: FloatArray
    is_expected: bool

    def _derivatives(self, design: Design, part: Part) -> Iterator[tuple[FloatArray, Derivatives]]:
        spec, factor = self.spec, self.spec.factor
        block = design.block(part, factor.shift, weighted=False)[np.append(factor.kept, -1)]
        for batch in spec.batches(Chunk(block, design.observed(part), design.offset(part), None)):
            eta = spec.predictors(self.estimates, batch)
            found = spec.family.derivatives(batch.y, eta)
            if self.is_expected:
                found = found._replace(information=spec.family.expected_information(eta))
            yield batch.block, found

    def scores(self, design: Design, part: Part) -> FloatArray:
        """A line for each coefficient."""
        layout, found = self.spec.layout, self._derivatives(design, part)
        return np.hstack([layout.row_gradients(one.score, block) for block, one in found])

    def roots_and_residuals(self, design: Design, part: Part) -> tuple[FloatArray, FloatArray]:
        """As `covariance_of_scores` describes them."""
        layout, roots, residuals = self.spec.layout, [], []
        for block, (_, score, information) in self._derivatives(design, part):
            # A row's observed information may have a lower rank, or none after rounding.
            floor = 1e-9 * np.square(score).sum(axis=0) + 1e-12 * np.abs(information).max(
                axis=(0, 1)
            )
            lower = np.linalg.cholesky(
                information.T + (floor + 1e-14)[:, None, None] * np.eye(len(score))
            )
            roots.append((lower.mT @ layout.signs) * block[layout.columns].T[:, None])
            residuals.append(np.linalg.solve(lower, score.T[..., None])[..., 0])
        return np.concatenate(roots), np.concatenate(residuals)


@dataclass(frozen=True, eq=False)
class _Scores(Transform):
    """One line of least squares for each row: its score, with a residual of 1.

    Their cross products estimate the information, and so stand in for it in each leverage.
    """

    fit: _AtEstimates

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        scores = self.fit.scores(inner, part)
        return Block(np.vstack([scores, self.fit.estimates @ scores + 1]), inner.weights(part))

    def carried_to(self, inner: Design, changed: Design) -> Design:
        return changed.transformed(self)


@dataclass(frozen=True, eq=False)
class _Roots(Transform):
    """For a design that has each row of `rows` once for each linear predictor: its root's lines."""

    fit: _AtEstimates
    rows: Design

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        places = np.arange(*part.indices(inner.n_rows)) if isinstance(part, slice) else part
        repeated, lines = np.divmod(places, self.fit.spec.layout.depth)
        distinct, which = np.unique(repeated, return_inverse=True)
        roots, residuals = self.fit.roots_and_residuals(self.rows, distinct)
        columns = roots[which, lines].T
        outcome = self.fit.estimates @ columns + residuals[which, lines]
        return Block(np.vstack([columns, outcome]), inner.weights(part))

    def carried_to(self, inner: Design, changed: Design) -> Design:
        raise NotImplementedError


def _stacked(fit: _AtEstimates, part: Design) -> Design:
    """Its groups keep their numbers, which are those among all the parts."""
    repeated, selection = np.repeat(np.arange(part.n_rows), fit.spec.layout.depth), part.selection

    def stacked_groups(groups: Groups) -> Groups:
        return Groups(groups.name, groups.codes[repeated], groups.count)

    stacked = part.narrowed(repeated)
    selection = replace(
        stacked.selection,
        clusters=tuple(map(stacked_groups, selection.clusters)),
        periods=selection.periods and stacked_groups(selection.periods),
        units=selection.units and stacked_groups(selection.units),
    )
    return replace(stacked, selection=selection).transformed(_Roots(fit, part))


def _on_stacked(fit: _AtEstimates, work: Callable[[Design], T], part: Design) -> T:
    return work(_stacked(fit, part))


class _StackedParts:
    """Rows in parts, each of which is stacked when it is read."""

    def __init__(self, fit: _AtEstimates, rows: Rows) -> None:
        self._fit, self._rows, depth = fit, rows, fit.spec.layout.depth
        self.n_rows, self.n_obs = depth * rows.n_rows, depth * rows.n_obs

    def summed(self, work: Callable[[Design], T], *merge: Any) -> T:
        return self._rows.summed(functools.partial(_on_stacked, self._fit, work), *merge)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rows, name)


def categorical_covariance(
    rows: Rows, spec: Specification, solution: Solution, choice: ErrorChoice, is_expected: bool
) -> AnyCovariance:
    """`is_expected` says which information `solution` has.

    Without clusters, a row's leverage is exact where every row's information fits in memory.
    Among more rows than that it hardly matters, and is estimated from the row's score.
    """
    rank = solution.rank
    if choice.kind == "classical":
        return TextbookCovariance.with_df("classical", "classical", np.eye(rank), math.inf)
    if choice.kind == "HC2":
        raise OptionError(
            f"{option('errors', 'HC2')} needs one linear predictor for each row. Use 'HC3'."
        )
    if rows.n_obs <= rank:
        raise TooFewRowsError(
            f"Robust errors need more rows than the {rank:,} coefficients. If the weights count"
            f" cases, pass them as {option('frequency_weights')}; or use"
            f" {option('errors', 'classical')}."
        )
    inner = _InnerSolution.of(spec, solution)
    covariance = _sandwich(rows, _AtEstimates(spec, inner.estimate, is_expected), inner, choice)
    return with_normal_reference(covariance, rows, choice)


def _sandwich(
    rows: Rows, fit: _AtEstimates, solution: Solution, choice: ErrorChoice
) -> AnyCovariance:
    design, rank = rows.only_part, solution.rank
    if choice.kind in CLUSTERED:
        working = cast(Rows, _StackedParts(fit, rows)) if design is None else _stacked(fit, design)
    elif design is None or rows.n_obs * fit.spec.layout.depth * rank > _MOST_VALUES_AT_ONCE:
        working = rows.transformed(_Scores(fit))
        if choice.kind == "cosine":  # its correction needs residuals, which scores lack
            choice = replace(choice, adjust=False)
    else:
        design = design.repeated()
        roots, residuals = fit.roots_and_residuals(design, slice(0, design.n_rows))
        if (weights := design.weights()) is not None:
            roots *= np.sqrt(weights)[:, None, None]
            residuals *= np.sqrt(weights)[:, None]
        return covariance_of_scores(design, solution, choice, roots, residuals)
    # The residuals of a likelihood have a variance of 1, times the weights.
    solution = replace(solution, rss=(working.n_obs - rank) * rows.total_weight() / rows.n_obs)
    return of_likelihood(estimate_covariance(working, solution, choice), working, rank)
