"""How well each subset of the terms fits: from the moments for least squares, or else by a fit."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.formula.terms import Terms
from betahat.lstsq.moments import choose_shift, inverse_of, moments, triangular_factor
from betahat.lstsq.units import require_ordinary_units
from betahat.selection.space import Space, Subset

_ALIASED = 1e-7  # the share of a column's length that others leave of it, as in R
_EXACT_FIT = 1e-24  # of the outcome's sum of squares; below it, fits differ only in rounding


class Score(NamedTuple):
    rank: int
    loss: float  # -2 log-likelihood; for a family that has none, the deviance
    n_others: float = 0.0  # parameters that are no coefficients; NaN without a likelihood

    def criterion(self, cost: float) -> float:
        """With a `cost` of 2 for each parameter, the AIC."""
        return self.loss + cost * (self.rank + self.n_others)


UNFITTABLE = Score(0, math.inf)


class Limits(NamedTuple):
    """Numbers of terms for best subsets."""

    exact: int  # up to which it finds the best of every size, however poor
    usual: int  # up to which it is the default
    most: int


def score_of(model: Any) -> Score:
    stats = model.stats
    if math.isnan(stats.loglik):
        return Score(stats.rank, stats.deviance, math.nan)
    if math.isinf(stats.loglik):  # an exact fit
        return Score(stats.rank, -math.inf, 1)
    return Score(stats.rank, -2 * stats.loglik, round(stats.aic / 2 + stats.loglik) - stats.rank)


class Scorer:
    """It fits each formula that it is asked about, once."""

    limits = Limits(exact=8, usual=10, most=15)

    def __init__(self, space: Space, fit: Callable[[Terms], Any]) -> None:
        self.space, self._fit = space, fit
        self._known: dict[Subset, Score] = {}
        self._separated: set[Subset] = set()

    def __call__(self, subset: Subset) -> Score:
        if subset not in self._known:
            is_empty = not (subset or self.space.largest.intercept)
            self._known[subset] = UNFITTABLE if is_empty else self._score(subset)
        return self._known[subset]

    def _score(self, subset: Subset) -> Score:
        try:
            model = self._fit(self.space.terms(subset))
        except DataError:  # too few rows for it, or no convergence
            return UNFITTABLE
        if getattr(model, "separation", ()):
            self._separated.add(subset)
        return score_of(model)

    def with_each(self, subset: Subset, terms: Sequence[int]) -> list[Score]:
        return [self(subset | {term}) for term in terms]

    def without_each(self, subset: Subset, terms: Sequence[int]) -> list[Score]:
        return [self(subset - {term}) for term in terms]

    def bounds(self, subset: Subset, terms: Sequence[int]) -> list[float]:
        """For each term, a loss that nothing within `subset` can beat without it."""
        return [self._bound(subset - {term} - self.space.dependents[term]) for term in terms]

    def _bound(self, subset: Subset) -> float:
        if (score := self(subset)) is UNFITTABLE:
            return -math.inf
        # Firth's estimates do not maximise the likelihood, so fewer terms may fit better.
        return 0.0 if subset in self._separated else score.loss

    def nested(self, start: Subset, terms: Sequence[int]) -> list[Score]:
        """Of `start`, and then as each term joins it in turn."""
        return [self(start.union(terms[:count])) for count in range(len(terms) + 1)]


def uses_moments(kind: str, design: Design) -> bool:
    return kind == "ols" and _has_fixed_columns(design.blueprint)


def limits_for(kind: str, design: Design) -> Limits:
    return (MomentScorer if uses_moments(kind, design) else Scorer).limits


def _has_fixed_columns(plan: Blueprint) -> bool:
    """Whether every subset spans what its terms' columns span in the largest formula.

    A factor may have lost its first level to another term, which a subset could then drop.
    """
    present = {frozenset(term.variables) for term in plan.terms}
    if plan.intercept:
        present.add(frozenset())
    return all(
        frozenset(term.variables) - {variable} in present
        for term in plan.terms
        for variable, first_level in zip(term.variables, term.first_levels, strict=True)
        if first_level
    )


class MomentScorer(Scorer):
    """Least squares, on the triangular factor of the largest formula's columns and the outcome."""

    limits = Limits(exact=15, usual=25, most=40)

    def __init__(self, space: Space, fit: Callable[[Terms], Any], design: Design) -> None:
        super().__init__(space, fit)
        shift, plan, self._n_obs = choose_shift(design), design.blueprint, design.n_obs
        cross = moments(design, shift)
        require_ordinary_units(design, shift, cross.diagonal())
        lengths = np.sqrt(np.where(cross.diagonal() > 0, cross.diagonal(), 1.0))
        self._lines = np.ascontiguousarray((triangular_factor(design, shift, cross) / lengths).T)
        self._first = list(range(plan.intercept))
        self._columns = [list(term.columns) for term in plan.terms]
        log_variance = math.log(2 * math.pi / self._n_obs) + 2 * math.log(lengths[-1])
        self._constant = self._n_obs * (log_variance + 1) - design.log_weights()

    def _loss(self, rss: Any) -> Any:
        return self._constant + self._n_obs * np.log(np.maximum(rss, _EXACT_FIT))

    def _scores(self, ranks: Iterable[int], rss: FloatArray) -> list[Score]:
        return [
            Score(rank, loss, 1) if 0 < rank < self._n_obs else UNFITTABLE
            for rank, loss in zip(ranks, self._loss(rss).tolist(), strict=True)
        ]

    def _columns_of(self, terms: Iterable[int]) -> list[int]:
        return [column for term in terms for column in self._columns[term]]

    def _factor(self, columns: list[int]) -> tuple[list[int], FloatArray]:
        """The columns that repeat no earlier ones, and their factor, with the outcome last.

        Only its upper triangle has a meaning.
        """
        kept = [*self._first, *columns]
        while True:
            factor = lapack.dgeqrf(self._lines[[*kept, -1]].T, overwrite_a=True)[0]
            pivots = np.abs(factor.diagonal()[:-1])
            if pivots.min(initial=1) > _ALIASED:
                return kept, factor[: len(kept) + 1]
            del kept[int(np.argmax(pivots <= _ALIASED))]

    def _score(self, subset: Subset) -> Score:
        return self.nested(subset, ())[0]

    def nested(self, start: Subset, terms: Sequence[int]) -> list[Score]:
        kept, factor = self._factor(self._columns_of([*sorted(start), *terms]))
        is_kept, ranks = set(kept).__contains__, [len(kept)]
        for term in reversed(terms):
            ranks.append(ranks[-1] - sum(map(is_kept, self._columns[term])))
        ranks.reverse()
        return self._scores(ranks, np.cumsum(np.square(factor[::-1, -1]))[::-1][ranks])

    def with_each(self, subset: Subset, terms: Sequence[int]) -> list[Score]:
        kept = self._factor(self._columns_of(sorted(subset)))[0]
        axes = np.linalg.qr(self._lines[kept].T)[0]
        rest = self._lines - self._lines @ axes @ axes.T
        ranks, rss = [], np.empty(len(terms))
        for place, term in enumerate(terms):
            residual, added = rest[-1], rest[:0]
            for column in rest[self._columns[term]]:
                new = column - added @ column @ added
                if (length := math.sqrt(new @ new)) > _ALIASED:
                    added = np.vstack([added, new / length])
            residual = residual - added @ residual @ added
            rss[place] = residual @ residual
            ranks.append(len(kept) + len(added))
        return self._scores(ranks, rss)

    def _rises(self, subset: Subset, terms: Sequence[int]) -> tuple[int, float, FloatArray | None]:
        """The rank, the RSS and its rise without each term; None if others could stand in for one."""
        columns = self._columns_of(sorted(subset))
        kept, factor = self._factor(columns)
        rss = float(factor[-1, -1] ** 2)
        if len(kept) < len(self._first) + len(columns):
            return len(kept), rss, None
        inverse = np.triu(inverse_of(factor[:-1, :-1]))
        place = {column: index for index, column in enumerate(kept)}
        estimates = inverse @ factor[:-1, -1]
        by_column = (np.square(estimates) / np.einsum("ij,ij->i", inverse, inverse)).tolist()
        rises = []
        for term in terms:
            if len(its := self._columns[term]) == 1:
                rises.append(by_column[place[its[0]]])
            else:
                axes = np.linalg.qr(inverse[[place[column] for column in its]].T)[0]
                rises.append(np.square(factor[:-1, -1] @ axes).sum())
        return len(kept), rss, np.array(rises)

    def without_each(self, subset: Subset, terms: Sequence[int]) -> list[Score]:
        rank, rss, rises = self._rises(subset, terms)
        if rises is None:
            return super().without_each(subset, terms)
        return self._scores([rank - len(self._columns[term]) for term in terms], rss + rises)

    def bounds(self, subset: Subset, terms: Sequence[int]) -> list[float]:
        _, rss, rises = self._rises(subset, terms)
        if rises is None:
            others = (self._columns_of(sorted(subset - {term})) for term in terms)
            rises = np.array([self._factor(columns)[1][-1, -1] ** 2 for columns in others]) - rss
        return list(self._loss(rss + rises).tolist())
