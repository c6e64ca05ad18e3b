"""The working response and weight of every row, from its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.design.design import Design, Part
from betahat.design.transforms import Block, Transform
from betahat.families.family import Family
from betahat.linear.generalized.chunks import prior_weights

_ROWS_AT_ONCE = 32_768
_LARGEST_RESIDUAL = 1e6  # a larger one would swamp the digits of the other rows' working responses


class Working(NamedTuple):
    """In fitting order. `eta` has the offset in it, and `response` has not."""

    eta: FloatArray
    response: FloatArray
    weights: FloatArray
    deviance: float  # NaN for an estimating equation that minimises nothing


Equation = Callable[[FloatArray], Working]


def likelihood_equation(design: Design, family: Family, eta: FloatArray) -> Working:
    response, weights = np.empty((2, eta.size))

    def of_span(span: slice) -> float:
        y, given = design.observed(span), prior_weights(design, span)
        with np.errstate(all="ignore"):  # a wild step is refused afterwards
            gradient, weights[span] = family.gradient_hessian(y, eta[span])
            if not family.link.has_units:
                np.maximum(weights[span], np.abs(gradient) / _LARGEST_RESIDUAL, out=weights[span])
            np.subtract(eta[span] - design.offset(span), gradient / weights[span], response[span])
            deviances = family.deviance(y, eta[span])
            if given is None:
                return float(deviances.sum())
            weights[span] *= given
            return float(given @ deviances)

    threads = jobs_for(10 * eta.size, design.n_jobs)
    deviance = sum(map_ordered(of_span, spans(eta.size, _ROWS_AT_ONCE), threads))
    return Working(eta, response, weights, deviance)


@dataclass(frozen=True, eq=False)
class WorkingRows(Transform):
    """As `Reweighted`, for values that are held. `working_of` finds those of other rows."""

    working_of: Callable[[Design], Working]
    working: Working

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        values = inner.unweighted_block(part, shift, out).values
        np.subtract(self.working.response[part], shift[-1], out=values[-1])
        return Block(values, self.working.weights[part])

    def weights(self, inner: Design, part: Part) -> FloatArray:
        return self.working.weights[part]

    def carried_to(self, inner: Design, changed: Design) -> Design:
        if changed.response is not inner.response:
            return changed.with_weights(self.working.weights)
        if changed.selection is inner.selection:
            return changed.transformed(self)
        return changed.transformed(WorkingRows(self.working_of, self.working_of(changed)))
