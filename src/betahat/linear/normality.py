"""Whether the residuals look normal. The raw variables need not be, and are never tested."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, chi2_test, no_test

MAX_SHAPIRO_WILK = 5_000


@dataclass(frozen=True, eq=False)
class Shape:
    shapiro_wilk: HypothesisTest
    jarque_bera: HypothesisTest
    skewness: float
    excess_kurtosis: float


def jarque_bera(residuals: FloatArray) -> tuple[HypothesisTest, float, float]:
    """The test, the skewness and the excess kurtosis."""
    z = (residuals - residuals.mean()) / residuals.std()
    squares = np.square(z)
    skewness, kurtosis = float(squares @ z / z.size), float(squares @ squares / z.size - 3)
    return (
        chi2_test("Jarque-Bera", z.size / 6 * (skewness**2 + kurtosis**2 / 4), 2),
        skewness,
        kurtosis,
    )


def check_shape(residuals: FloatArray) -> Shape:
    from scipy.stats import shapiro

    centred = residuals - residuals.mean()
    if residuals.size < 3 or not centred.any():
        reason = "it needs three residuals that differ"
        return Shape(no_test("Shapiro-Wilk", reason), no_test("Jarque-Bera", reason), 0.0, 0.0)
    z = centred / centred.std()
    note = ""
    if z.size > MAX_SHAPIRO_WILK:
        z = np.random.default_rng(0).choice(z, MAX_SHAPIRO_WILK, replace=False)
        note = f"approximate: on a random {MAX_SHAPIRO_WILK:,} of the residuals"
    statistic, p_value = map(float, shapiro(z))
    return Shape(
        HypothesisTest("Shapiro-Wilk", statistic, p_value, note=note), *jarque_bera(residuals)
    )
