"""Whether the residuals look normal. The raw variables need not be, and are never tested."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, sample_of
from betahat.core.results import HypothesisTest, chi2_test, no_test

MAX_SHAPIRO_WILK = 5_000


@dataclass(frozen=True, eq=False)
class Shape:
    shapiro_wilk: HypothesisTest
    jarque_bera: HypothesisTest
    skewness: float
    excess_kurtosis: float


def power_sums(values: FloatArray) -> FloatArray:
    """Of the powers 0 to 4."""
    squares = np.square(values)
    return np.array([values.size, values.sum(), squares.sum(), squares @ values, squares @ squares])


def jarque_bera(
    residuals: FloatArray, sums: FloatArray | None = None
) -> tuple[HypothesisTest, float, float]:
    """The test, the skewness and the excess kurtosis; from `sums` if `residuals` are only a sample."""
    sums = power_sums((residuals - residuals.mean()) / residuals.std()) if sums is None else sums
    mean, second, third, fourth = sums[1:] / sums[0]
    variance = second - mean**2
    skewness = float((third - 3 * mean * second + 2 * mean**3) / variance**1.5)
    kurtosis = float(
        (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    )
    return (
        chi2_test("Jarque-Bera", sums[0] / 6 * (skewness**2 + kurtosis**2 / 4), 2),
        skewness,
        kurtosis,
    )


def check_shape(residuals: FloatArray, sums: FloatArray | None = None) -> Shape:
    from scipy.stats import shapiro

    centred = residuals - residuals.mean()
    if residuals.size < 3 or not centred.any():
        reason = "it needs three residuals that differ"
        return Shape(no_test("Shapiro-Wilk", reason), no_test("Jarque-Bera", reason), 0.0, 0.0)
    z = centred / centred.std()
    note = ""
    if z.size > MAX_SHAPIRO_WILK:
        z = z[sample_of(z.size, MAX_SHAPIRO_WILK)]
        note = f"approximate: on a random {MAX_SHAPIRO_WILK:,} of the residuals"
    statistic, p_value = map(float, shapiro(z))
    return Shape(
        HypothesisTest("Shapiro-Wilk", statistic, p_value, note=note), *jarque_bera(residuals, sums)
    )
