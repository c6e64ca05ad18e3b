"""A small set of rows, or of whole clusters, whose removal overturns a conclusion.

Units are ranked greedily, on updates of the fit; only real refits decide that a set is enough.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import IntArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.diagnostics.mixed.robustness import by_support
from betahat.inference.inference import Contrast
from betahat.linear.checkable import CheckableModel
from betahat.linear.mixed.model import MixedModel

_MOST_UNITS = 1_000


@dataclass(frozen=True, eq=False)
class Removal:
    """`estimate` and `p_value` are the refit's; NaN if it can no longer tell."""

    count: int
    rows: IntArray  # positions in the data
    estimate: float
    p_value: float


def search_limit(count: int) -> int:
    """The most units that still make a small set."""
    return min(max(count // 5, 1), _MOST_UNITS)


def clean_count(excess: float, count: int) -> float:
    """How many of `count` units must go to lower t by `excess`, if the data is clean.

    A unit then adds the product of two standard normals to t, over the root of `count`. Above z,
    that product's tail has mass 1/2 - (integral of K0 up to z) / pi, and sum z K1(z) / pi.
    """
    edges = np.geomspace(25, 1e-4, 400)
    shares = 0.5 - special.iti0k0(edges)[1] / math.pi
    return float(
        count * np.interp(excess / math.sqrt(count), edges * special.k1(edges) / math.pi, shares)
    )


class _Search:
    def __init__(
        self, model: CheckableModel, design: Design, contrast: Contrast, level: float
    ) -> None:
        self.model, self.design, self.contrast = model, design, contrast
        self.estimating = model._estimating_design(design)
        self.alpha, columns = 1 - level, model._infer([contrast], level)
        self.std_error = columns["std_error"][0]
        self.is_significant = columns["p_value"][0] < self.alpha
        groups, self.is_robust = model._independent_groups(design), model.errors != "classical"
        self.codes = np.arange(design.n_rows) if groups is None else groups.codes
        self.limit = search_limit(design.n_rows if groups is None else groups.count)
        self.toward = (
            math.copysign(1, contrast.estimate)
            * model._solution.in_coordinates(contrast.gradient[None])[0]
        )
        # How many standard errors must be left between the estimate and zero.
        self.margin = (
            (columns["ci_high"][0] - contrast.estimate) / self.std_error * self.is_significant
        )

    def _pool(self) -> IntArray:
        """The rows of the units that support the estimate most, or that have most pull on it."""
        if self.codes.max() < 8 * self.limit:
            return np.arange(self.codes.size)
        solution = self.model._solution
        maps = np.array([self.toward @ solution.orthonormal_map[:-1], solution.residual_map])
        along, residuals = np.hstack(
            list(self.estimating.map_blocks(lambda block, _: maps @ block, solution.shift))
        )
        chosen = np.zeros(self.codes.max() + 1, bool)
        for values in (along * residuals, np.square(along)):
            chosen[
                np.argpartition(-np.bincount(self.codes, values), 3 * self.limit)[: 3 * self.limit]
            ] = True
        return np.flatnonzero(chosen[self.codes])

    def _rank_groups(self, model: MixedModel, groups: Groups) -> tuple[IntArray, int | None]:
        order, support = by_support(model, self.design, groups, self.toward)
        left = abs(self.contrast.estimate) - np.cumsum(support[: self.limit])
        share = 1 - np.arange(1, left.size + 1) / groups.count
        margins = self.margin * self.std_error / np.sqrt(share)
        if (is_enough := left <= margins).any():
            return order[: self.limit], int(is_enough.argmax()) + 1
        return order[: self.limit], self.limit if left[-1] <= 2 * margins[-1] else None

    def rank(self) -> tuple[IntArray, int | None]:
        """Units in the order of their removal, and how many seem to be enough."""
        if isinstance(self.model, MixedModel) and (
            groups := self.model._independent_groups(self.design)
        ):
            return self._rank_groups(self.model, groups)
        pool, solution = self._pool(), self.model._solution
        rotated = solution.orthonormal_map @ self.estimating.block(pool, solution.shift)
        q, residuals = rotated[:-1], rotated[-1]
        units, codes = np.unique(self.codes[pool], return_inverse=True)
        information = np.eye(len(q)) * (1 + 1e-10)
        score = np.zeros(len(q))
        order = np.empty(0, np.int64)
        enough, variance = None, self.std_error**2
        while order.size < min(self.limit, units.size) and (
            enough is None or order.size < 2 * enough + 5
        ):
            pull, move = np.linalg.solve(information, np.column_stack([self.toward, score])).T
            along = pull @ q
            one_minus_h = np.maximum(
                1 - np.bincount(codes, np.square(along)) / (pull @ self.toward), 1e-6
            )
            support = np.bincount(codes, along * (residuals + move @ q)) / one_minus_h
            # A unit also takes its share of the variance with it, and its information.
            noise = (
                np.square(support * one_minus_h) / variance
                if self.is_robust
                else np.bincount(codes, np.square(residuals + move @ q)) / solution.rss
            )
            widening = np.sqrt(np.maximum(1 - noise, 0.0) / one_minus_h ** (1 + self.is_robust)) - 1
            gain = support + self.margin * np.sqrt(variance) * np.minimum(widening, 1.0)
            gain[order] = -np.inf
            batch = np.argsort(-gain, kind="stable")[
                : min(order.size // 3 + 1, self.limit - order.size)
            ]
            left = abs(self.contrast.estimate) - self.toward @ move - np.cumsum(support[batch])
            variances = np.maximum(
                variance - np.cumsum(np.square(support[batch] * one_minus_h[batch])),
                self.std_error**2 / 4,
            )
            growth = pull @ self.toward / (self.toward @ self.toward)
            if (
                enough is None
                and (is_enough := left <= self.margin * growth * np.sqrt(variances)).any()
            ):
                enough = order.size + int(is_enough.argmax()) + 1
            gone = np.isin(codes, batch)
            order = np.append(order, batch)
            variance = variances[-1]
            information -= q[:, gone] @ q[:, gone].T
            score += q[:, gone] @ residuals[gone]
        is_close = left[-1] <= 2 * self.margin * growth * self.std_error
        return units[order], order.size if enough is None and is_close else enough

    def without(self, units: IntArray) -> Removal | None:
        """The refit without `units`, if it overturns the conclusion."""
        is_gone, model = np.isin(self.codes, units), self.model
        try:
            refit = model._refit_with(self.design.narrowed(np.flatnonzero(~is_gone)), model._choice)
        except DataError:
            return None
        columns = refit._infer([self.contrast.refitted(model._inference, refit._inference)])
        estimate, p_value = float(columns["estimate"][0]), float(columns["p_value"][0])
        has_flipped = estimate * self.contrast.estimate <= 0
        if has_flipped or (self.is_significant and not p_value < self.alpha):
            return Removal(
                units.size, np.sort(self.design.selection.positions[is_gone]), estimate, p_value
            )
        return None


def overturn(
    model: CheckableModel, design: Design, contrast: Contrast, level: float
) -> Removal | None:
    """A significant estimate is overturned when it no longer is, and any other when its sign flips."""
    search = _Search(model, design, contrast, level)
    order, guess = search.rank()
    if guess is None:
        return None
    trial = functools.cache(lambda count: search.without(order[:count]) if count else None)
    low, high, stride = guess - 1, guess, 1
    while trial(high) is None:
        if high == order.size:
            return None
        low, high, stride = high, min(high + stride, order.size), 2 * stride
    while trial(low) is not None:
        low, high, stride = max(low - stride, 0), low, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if trial(middle) is None else (low, middle)
    return trial(high)
