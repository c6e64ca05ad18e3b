"""Tests and intervals that stay valid however weak the instruments are.

Coefficients are judged by Anderson and Rubin's ratio: what the instruments explain of the errors
that those coefficients leave, over the variance of that. A contrast takes the least ratio over
the rest of the coefficients, and Moreira's conditional likelihood-ratio test gives its critical
value. With no spare instrument, that is Anderson and Rubin's own test.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.results import HypothesisTest, f_test
from betahat.core.tags import tagged
from betahat.inference.covariance import Covariance
from betahat.inference.variability import quadratic_form

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_ANGLES = (_NODES + 1) * np.pi / 4
_MOST_CRITICAL_VALUES = 64


def strong_f(n_restrictions: int) -> float:
    """The effective F from which t intervals cover well, whatever the endogeneity.

    Their bias, in standard errors, is up to (m - 1) / sqrt(m F) for m instruments.
    """
    return max(40.0, 20.0 * (n_restrictions - 1) ** 2 / n_restrictions)


class AcceptedValues(NamedTuple):
    """`shape` is "interval", "two_rays" (all but those between the bounds), "whole_line" or "empty"."""

    shape: str
    bounds: tuple[float, ...]


@tagged("WeakInference")
@dataclass(frozen=True, eq=False)
class WeakInference:
    """Departures from the two-stage fit. Its residuals come first, then the endogenous regressors."""

    loadings: FloatArray  # of the endogenous coefficients
    overidentified: float  # the sum of squares that the instruments explain of the residuals
    meats: FloatArray  # for each pair of those variables, from what the instruments leave of them
    n_spare: int
    df_resid: int  # of the first stage

    def validate(self, rank: int) -> None:
        count = len(self.loadings)
        require_shapes(
            (self.loadings, (count, rank)), (self.meats, (count + 1, count + 1, rank, rank))
        )

    def _noise(self, covariance: Covariance, units: FloatArray) -> FloatArray:
        """For each contrast of unit length, a root of the variables' covariance along it."""
        noise = np.einsum("ijck,ck->cij", units @ self.meats, units)
        if covariance.kind != "classical":
            plain = np.maximum(quadratic_form(units, covariance.meat), 1e-300)
            reference = covariance.reference(units, units != 0)
            correction = covariance.variance(units) / np.square(reference.scale) / plain
            noise *= np.nan_to_num(correction, nan=1.0)[:, None, None]
        sizes = np.sqrt(np.maximum(np.einsum("cii->ci", noise), 1e-300))
        shares, axes = np.linalg.eigh(noise / sizes[:, None] / sizes[..., None])
        return sizes[..., None] * axes * np.sqrt(np.maximum(shares, 1e-12))[:, None]

    def _spectrum(self, roots: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The stationary values of the ratio, rising, and where it takes them."""
        count = len(self.loadings)
        explained = np.zeros((count + 1, count + 1))
        explained[0, 0] = self.overidentified
        explained[1:, 1:] = np.linalg.inv(self.loadings @ self.loadings.T)
        whiten = np.linalg.inv(roots)
        ratios, axes = np.linalg.eigh(whiten @ explained @ whiten.mT)
        return np.maximum(ratios, 0.0), whiten.mT @ axes

    def _least_ratio(self, roots: FloatArray, bases: FloatArray, gaps: FloatArray) -> FloatArray:
        """Over the coefficients whose effects along each orthonormal basis are less by its gap."""
        along = bases @ self.loadings.T
        errors = np.column_stack([np.ones(len(gaps)), (gaps[:, None] @ along)[:, 0]])
        explained = np.maximum(self.overidentified + np.square(gaps).sum(axis=1), 1e-100)
        inverse = errors[:, None] * errors[..., None] / explained[:, None, None]
        inverse[:, 1:, 1:] += self.loadings @ self.loadings.T - along.mT @ along
        return 1 / np.linalg.eigvalsh(roots.mT @ inverse @ roots)[:, -1]

    def _df(self, covariance: Covariance, units: FloatArray) -> FloatArray:
        return np.minimum(covariance.reference(units, units != 0).df, self.df_resid)

    def _tail(self, excess: FloatArray, second: FloatArray, df: FloatArray) -> FloatArray:
        """The chance of a larger likelihood ratio, given the second stationary value.

        The integral is that of Andrews, Moreira and Stock (2007), with F in place of chi-squared.
        """
        count = self.n_spare + 1
        if count == 1:
            return special.fdtrc(1, df, excess)
        strength = np.maximum(second - excess, 0.0)[:, None]
        limits = excess[:, None] * (excess[:, None] + strength)
        # Most of the mass lies at small angles when the instruments are strong.
        angles = np.square(_ANGLES) * 2 / np.pi
        limits = limits / np.maximum(excess[:, None] + strength * np.sin(angles) ** 2, 1e-300)
        weights = _WEIGHTS * _ANGLES * np.cos(angles) ** (count - 2)
        return special.fdtrc(count, df[:, None], limits / count) @ weights / weights.sum()

    def _critical(self, second: FloatArray, df: FloatArray, level: float) -> FloatArray:
        count = self.n_spare + 1
        low, high = special.fdtri(1, df, level), count * special.fdtri(count, df, level)
        if count == 1:
            return low
        if second.size > _MOST_CRITICAL_VALUES:  # its place between the bounds changes slowly
            some = np.argsort(second)[:: second.size // _MOST_CRITICAL_VALUES + 1]
            places = (self._critical(second[some], df[some], level) - low[some]) / (high - low)[
                some
            ]
            return low + np.interp(second, second[some], places) * (high - low)
        for _ in range(36):
            middle = (low + high) / 2
            is_small = self._tail(middle, second, df) > 1 - level
            low, high = np.where(is_small, middle, low), np.where(is_small, high, middle)
        return high

    def p_values(
        self, covariance: Covariance, contrasts: FloatArray, estimates: FloatArray
    ) -> FloatArray:
        """Of the hypothesis that each contrast is zero."""
        units, lengths = _units(contrasts)
        roots = self._noise(covariance, units)
        ratios = self._spectrum(roots)[0]
        least = self._least_ratio(roots, units[:, None], (estimates / lengths)[:, None])
        excess = np.maximum(least - ratios[:, 0], 0.0)
        return self._tail(excess, ratios[:, 1], self._df(covariance, units))

    def test(
        self, name: str, covariance: Covariance, basis: FloatArray, gap: FloatArray
    ) -> HypothesisTest:
        """As `Covariance.wald`."""
        roots = self._noise(covariance, basis)
        root = np.linalg.cholesky((roots @ roots.mT).mean(axis=0))[None]
        least, count = self._least_ratio(root, basis[None], gap[None])[0], self.n_spare + gap.size
        df = float(self._df(covariance, basis).min())
        note = f"Anderson-Rubin, with {covariance.label} errors"
        if gap.size > 1 or not self.n_spare:
            return f_test(name, least / count, (count, df), note)
        excess = max(least - self._spectrum(root)[0][0, 0], 0.0)
        p_value = float(self.p_values(covariance, basis, gap)[0])
        note = f"conditional likelihood ratio, with {covariance.label} errors"
        return HypothesisTest(name, float(excess), p_value, note=note)

    def _quadratic(
        self, covariance: Covariance, contrasts: FloatArray, level: float, is_conditional: bool
    ) -> tuple[FloatArray, ...]:
        """The hyperplane of each contrast meets the accepted cone where a x^2 + 2 b x + c >= 0.

        That holds while the critical ratio lies between the first two stationary values, which
        are returned less it.
        """
        units, lengths = _units(contrasts)
        ratios, places = self._spectrum(self._noise(covariance, units))
        df, count = self._df(covariance, units), self.n_spare + 1
        if is_conditional:
            critical = ratios[:, 0] + self._critical(ratios[:, 1], df, level)
        else:
            critical = count * special.fdtri(count, df, level)
        slopes = np.linalg.solve(self.loadings @ self.loadings.T, self.loadings @ units.T).T
        exogenous = np.square(units - slopes @ self.loadings).sum(axis=1)
        outcome, regressors = (
            places[:, 0] / lengths[:, None],
            (slopes[:, None] @ places[:, 1:])[:, 0],
        )
        gaps = ratios - critical[:, None]
        a, b, c = (
            (one * other / gaps).sum(axis=1)
            for one, other in ((outcome, outcome), (outcome, regressors), (regressors, regressors))
        )
        return a, b, c + exogenous, gaps[:, 0], gaps[:, 1]

    def margins(self, covariance: Covariance, contrasts: FloatArray, level: float) -> FloatArray:
        """From each estimate to the least and greatest accepted values, which may be infinite."""
        a, b, c, _, second = self._quadratic(covariance, contrasts, level, is_conditional=True)
        is_bounded = (a < 0) & (second > 0)
        a = np.where(is_bounded, a, -1.0)
        root = np.sqrt(np.maximum(b * b - a * c, 0.0))
        margins = np.where(is_bounded, [(root - b) / a, (-root - b) / a], [[-np.inf], [np.inf]])
        return np.where(contrasts.any(axis=1), margins, 0.0)

    def accepted(
        self,
        covariance: Covariance,
        contrast: FloatArray,
        estimate: float,
        level: float,
        is_conditional: bool,
    ) -> AcceptedValues:
        parts = self._quadratic(covariance, contrast[None], level, is_conditional)
        a, b, c, first, second = (float(part[0]) for part in parts)
        if first > 0:
            return AcceptedValues("empty", ())
        if second < 0 or b * b <= a * c:
            return AcceptedValues("whole_line", ())
        root = (b * b - a * c) ** 0.5
        bounds = sorted(estimate + (sign * root - b) / a for sign in (-1, 1))
        return AcceptedValues("interval" if a < 0 else "two_rays", tuple(bounds))


def _units(contrasts: FloatArray) -> tuple[FloatArray, FloatArray]:
    lengths = np.linalg.norm(contrasts, axis=1)
    units = contrasts / np.where(lengths > 0, lengths, 1.0)[:, None]
    units[lengths == 0, 0] = 1.0
    return units, np.where(lengths > 0, lengths, 1.0)
