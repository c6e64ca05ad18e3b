"""Fieller's interval, for any smooth function of the coefficients.

It is the range of the function over the coefficients that no one-sided linear test rejects. For a
sum that is the t interval, for a monotone function of a sum it is that interval transformed, and
for a ratio it is Fieller's own. Unlike the delta method's, it is the same however the function is
written. Each test is the model's, with the errors and degrees of freedom of its own direction.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.explain.questions.expressions import Expression
from betahat.inference.inference import Contrast
from betahat.inference.parametric_model import ParametricModel

_MOST_STEPS, _MOST_HALVINGS = 200, 60
_SETTLED = 1e-11  # of the distance covered
_ALONG_CHORD = np.concatenate([[0], np.geomspace(1e-6, 1e-2, 30), np.linspace(0.02, 1, 50)])


@dataclass(frozen=True, eq=False)
class Fieller:
    """`estimates` and `vcov` are those of the coefficients that the function names."""

    model: ParametricModel
    function: Expression
    estimates: FloatArray
    vcov: FloatArray
    level: float

    def contrast(self, estimate: float, gradient: FloatArray) -> Contrast:
        whole = np.zeros(len(self.model.terms))
        whole[list(self.function.places)] = gradient
        return Contrast(estimate, whole)

    def _linear(self, estimate: float, gradient: FloatArray) -> dict[str, Any]:
        columns = self.model._infer([self.contrast(estimate, gradient)], self.level)
        return {key: float(values[0]) for key, values in columns.items()}

    def _moved(self, gradient: FloatArray, change: float) -> FloatArray:
        """The likeliest coefficients at which the linear function has changed by so much."""
        along = self.vcov @ gradient
        return np.asarray(self.estimates + change * along / (gradient @ along))

    def weak_denominator(self) -> str:
        """One that may be zero, so that no bounded interval can be right; "" if there is none."""
        for denominator in reversed(self.function.denominators):  # the inner ones first
            low, high = replace(self, function=denominator).ends()
            if low <= 0 <= high:
                return denominator.node.text
        return ""

    def ends(self) -> tuple[float, float]:
        """For a function with no weak denominator."""
        return self._extreme(-1), self._extreme(1)

    def _extreme(self, sign: int) -> float:
        """By Frank and Wolfe's method, which for a ratio is Dinkelbach's and takes a few steps."""
        point = self.estimates
        start, gradient = self.function.at(point)
        value = start
        for _ in range(_MOST_STEPS):
            if not 0 < gradient @ self.vcov @ gradient < math.inf:
                break
            margin = self._linear(0.0, gradient)["ci_high" if sign > 0 else "ci_low"]
            if not math.isfinite(margin):
                return float(margin)
            step = self._moved(gradient, margin) - point
            # A step back means that this direction's test is stricter than the last one's.
            if sign * gradient @ step > 0:
                values = sign * self.function.values(point + np.outer(_ALONG_CHORD, step))
                if not (values < math.inf).all():
                    return sign * math.inf
                step *= _ALONG_CHORD[values.argmax()]
            point, last = point + step, value
            value, gradient = self.function.at(point)
            if abs(value - last) <= _SETTLED * abs(value - start):
                break
        return value

    def test_of_zero(self) -> tuple[float, float]:
        """The size of t and its p-value, at the nearest coefficients that make the function zero.

        Both are NaN if there are none, as for exp(a).
        """
        function, point = self.function.cleared, self.estimates
        start, gradient = function.at(point)
        value, last = start, math.inf
        for _ in range(_MOST_STEPS):
            if not 0 < (variance := gradient @ self.vcov @ gradient) < math.inf:
                return math.nan, math.nan
            gap = value + float(gradient @ (self.estimates - point))
            distance = abs(gap) / math.sqrt(variance)
            if abs(distance - last) <= _SETTLED * distance:
                break
            step, last = self._moved(gradient, -gap) - point, distance
            for _ in range(_MOST_HALVINGS):
                if abs(function.at(point + step)[0]) <= abs(start):
                    break
                step /= 2
            point = point + step
            value, gradient = function.at(point)
        if not abs(value) <= 1e-4 * math.sqrt(variance) * max(distance, 1):
            return math.nan, math.nan
        test = self._linear(gap, gradient)
        return abs(test["statistic"]), test["p_value"]
