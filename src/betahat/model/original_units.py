"""Predictions of log(y) or sqrt(y), turned back into those of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call

_LOG_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class BackTransform:
    function: str
    argument: str

    @classmethod
    def of(cls, response: str) -> "BackTransform":
        node = parse(response)
        if (
            isinstance(node, Call)
            and node.function in (*_LOG_BASES, "sqrt")
            and len(node.children) == 1
        ):
            return cls(node.function, node.children[0].text)
        raise OptionError(
            f"{option('original_units')} undoes log, log1p, log2, log10 or sqrt, and the outcome is"
            f" {response}. Remove it."
        )

    def __call__(self, values: Any) -> FloatArray:
        """Right for quantiles, such as the ends of an interval, but not for means."""
        if self.function == "sqrt":
            return np.square(np.maximum(values, 0))
        return _LOG_BASES[self.function] ** values - (self.function == "log1p")

    def mean(self, predictions: FloatArray, sizes: FloatArray, scores: FloatArray) -> FloatArray:
        """The mean of the inverse over the errors `sizes` * `scores`: Duan's smearing, by row."""
        if self.function == "sqrt":
            return np.square(predictions + sizes * scores.mean()) + np.square(sizes) * scores.var()
        rate = np.log(_LOG_BASES[self.function])
        grid = np.linspace(np.nanmin(sizes, initial=1), np.nanmax(sizes, initial=1), 64)
        lift = np.log(np.exp(rate * np.outer(grid, scores)).mean(axis=1)) / rate
        return self(predictions + np.interp(sizes, grid, lift))

    def slope_of_mean(
        self, predictions: FloatArray, sizes: FloatArray, scores: FloatArray
    ) -> FloatArray:
        """The derivative of `mean` in the prediction."""
        if self.function == "sqrt":
            return np.asarray(2 * (predictions + sizes * scores.mean()))
        means = self.mean(predictions, sizes, scores) + (self.function == "log1p")
        return np.asarray(np.log(_LOG_BASES[self.function]) * means)

    @property
    def log_rate(self) -> float | None:
        """The natural log of the ratio that a difference of 1 stands for, if the outcome is a log."""
        return (
            None if self.function in ("sqrt", "log1p") else float(np.log(_LOG_BASES[self.function]))
        )
