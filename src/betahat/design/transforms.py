"""Changes to a design's blocks on their way out, so that one solver serves many estimators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.design.encoding import block_rows
from betahat.design.roles import Groups

if TYPE_CHECKING:
    from betahat.design.design import Design, Grouping, Part


class Block(NamedTuple):
    """Some rows, not yet weighted: a line for each design column, and last the one to explain."""

    values: FloatArray
    weights: FloatArray | None


Columns = Callable[[slice], FloatArray]
"""From a span of rows to weighted columns, each as a line of the result."""


class ShiftedMoments(NamedTuple):
    """The weighted cross products of blocks that were taken less `shift`."""

    shift: FloatArray
    cross: FloatArray


class Transform(ABC):
    """`inner` is always the design as it was before this transform."""

    @abstractmethod
    def block(
        self, inner: "Design", part: "Part", shift: FloatArray, out: FloatArray | None
    ) -> Block:
        """Some of the transformed rows, less `shift`."""

    @abstractmethod
    def carried_to(self, inner: "Design", changed: "Design") -> "Design":
        """`changed`, which has another outcome, more columns or other rows, transformed alike."""

    def weights(self, inner: "Design", part: "Part") -> FloatArray | None:
        """Those of `block`, for a transform that changes them."""
        return inner.weights(part)

    @property
    def shifted_moments(self) -> ShiftedMoments | None:
        return None

    def column_precision(self, inner: "Design") -> FloatArray:
        return inner.column_precision()

    def absorbed_df(self, inner: "Design", clusters: Sequence[Groups]) -> int:
        """Parameters that have no column, leaving out those that lie within `clusters`."""
        return inner.absorbed_df(clusters)

    def absorbed_leverage(self, inner: "Design", span: slice) -> FloatArray | float:
        """The part of each row's leverage that those parameters account for."""
        return inner.absorbed_leverage(span)

    def net_of_absorbed(self, inner: "Design", columns_of: Columns) -> Columns:
        """Further columns, less what those parameters explain of them."""
        return inner.net_of_absorbed(columns_of)

    def has_exact_leverage(self, inner: "Design") -> bool:
        return inner.has_exact_leverage

    def crossing_dummies(self, inner: "Design", groups_of: "Grouping | None") -> FloatArray | None:
        """Orthonormal columns for those of them that cross the groups, if they are few enough."""
        return inner.crossing_dummies(groups_of)

    def crossing_share(self, inner: "Design", groups_of: "Grouping | None") -> float:
        """The share of the residual variance that they take."""
        return inner.crossing_share(groups_of)

    def held_fixed(self, inner: "Design", groups: Groups | None, by_jackknife: bool) -> str:
        """What was learned across `groups`, or across rows, which resampling cannot redo."""
        return inner.held_fixed(groups, by_jackknife)


Working = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
"""From the linear predictor and the outcome to the working response and the working weight."""


@dataclass(frozen=True, eq=False)
class Reweighted(Transform):
    """One step of iteratively reweighted least squares. It keeps nothing for each row.

    The linear predictor is `coefficients` times the design columns less `centre`, plus the offset.
    The offset then comes off the working response, and never off the outcome. The working weight
    is multiplied by the caller's weight and by the number of trials.
    """

    centre: FloatArray
    coefficients: FloatArray
    working: Working

    def block(
        self, inner: "Design", part: "Part", shift: FloatArray, out: FloatArray | None
    ) -> Block:
        values, given = inner.unweighted_block(part, shift, out)
        offset = inner.offset(part)
        predictor = self.coefficients @ values[:-1]
        predictor += self.coefficients @ (shift[:-1] - self.centre) + offset
        response, weights = self.working(predictor, inner.observed(part))
        np.subtract(response, offset + shift[-1], out=values[-1])
        for factor in (given, inner.trials(part)):
            if factor is not None:
                weights = weights * factor
        return Block(values, weights)

    def weights(self, inner: "Design", part: "Part") -> FloatArray | None:
        shift = np.append(self.centre, 0.0)
        if not (isinstance(part, slice) and part == slice(None)):
            return self.block(inner, part, shift, None).weights
        runs = spans(inner.n_rows, block_rows(shift.size))
        return np.concatenate([np.asarray(self.weights(inner, span)) for span in runs])

    def carried_to(self, inner: "Design", changed: "Design") -> "Design":
        """Another outcome keeps these working weights; further columns start from zero."""
        if changed.response is not inner.response:
            return changed.with_weights(inner.transformed(self).weights())
        added = (0, changed.blueprint.width - self.centre.size)
        centre, coefficients = np.pad(self.centre, added), np.pad(self.coefficients, added)
        return changed.transformed(replace(self, centre=centre, coefficients=coefficients))
