"""Tests of whether the size of an error follows from those before it, which outliers do not sway."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, no_test

_DECAY, _MOST_LAGS = 0.85, 20


def _sizes(errors: FloatArray) -> FloatArray:
    sizes = np.abs(errors - np.median(errors))
    return np.asarray(np.minimum(sizes, np.quantile(sizes, 0.98)))


def _test_of_lead(name: str, earlier: FloatArray, later: FloatArray, sides: int) -> HypothesisTest:
    """A z for the correlation of `later` with a fading mean of the `earlier` values before it."""
    if not min(np.ptp(each) / (np.abs(each).max() or 1.0) for each in (earlier, later)) > 1e-10:
        return no_test(name, "the sizes do not vary")
    earlier, later = ((each - each.mean()) / each.std() for each in (earlier, later))
    weights = _DECAY ** np.arange(min(_MOST_LAGS, later.size // 4))
    past = np.convolve(earlier[:-1], weights)[: later.size - 1]
    z = float(past @ later[1:] / math.sqrt(past.size * (weights @ weights)))
    return HypothesisTest(name, z, float(sides * special.ndtr(-z if sides == 1 else -abs(z))))


def clustering(errors: FloatArray, name: str = "Volatility clustering") -> HypothesisTest:
    """Whether large errors follow large ones."""
    sizes = _sizes(errors)
    return _test_of_lead(name, sizes, sizes, 1)


def sign_bias(standardized: FloatArray) -> HypothesisTest:
    """Whether falls and rises are followed by errors of different sizes; negative if falls' are larger."""
    return _test_of_lead("Sign bias", standardized.clip(-4, 4), _sizes(standardized), 2)
