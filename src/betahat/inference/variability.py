"""How much a variance estimate itself varies, which sets its degrees of freedom.

Every robust variance here is a sum of squares, V = |W'e|^2, where W is linear in the contrast.
Under a reference covariance of the errors, W'e has a covariance G. Then V has the mean tr(G) and
the variance 2 tr(G^2), and Satterthwaite gives it tr(G)^2 / tr(G^2) degrees of freedom.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.tags import tagged

MOST_TENSOR_RANK = 12  # a tensor holds the fourth power of this many numbers
NO_INFORMATION = 1e-13  # tr(G) over the true variance, below which the residuals tell nothing


class Variability(Protocol):
    """Contrasts are rows, in the coordinates of Q."""

    def squares(self, contrasts: FloatArray) -> FloatArray:
        """tr(G^2) for each contrast."""

    def joint(self, contrasts: FloatArray) -> float:
        """The sum of the variances of all the entries of the contrasts' estimated covariance."""


class ExactVariability(Variability, Protocol):
    def products(self, contrasts: FloatArray) -> FloatArray:
        """P[s, u, t, v] = the sum over the entries of G_su * G_tv, where G_su = Cov(W_s'e, W_u'e)."""


def quadratic_form(contrasts: FloatArray, matrix: FloatArray) -> FloatArray:
    return np.maximum(((contrasts @ matrix) * contrasts).sum(axis=1), 0.0)


def joint_from_products(products: FloatArray) -> float:
    return float(np.einsum("sstt->", products) + np.einsum("stts->", products))


def joint_from_squares(squares: FloatArray) -> float:
    """As for a Wishart matrix, whose entries all have the same degrees of freedom."""
    return float((squares.size + 1) * squares.sum())


@tagged("Tensor")
@dataclass(frozen=True, eq=False)
class Tensor:
    """The exact variability of every contrast of a narrow design, in a size free of the rows."""

    to_axes: FloatArray  # to coordinates in which the expected variance is the identity
    covariance: FloatArray  # among the upper triangle's entries of the estimated covariance

    @classmethod
    def of(cls, exact: ExactVariability, expected: FloatArray) -> "Tensor":
        # On these axes no contrast's products are lost in the rounding of another's.
        sizes, axes = np.linalg.eigh(expected)
        axes, roots = axes[:, sizes > NO_INFORMATION], np.sqrt(sizes[sizes > NO_INFORMATION])
        products = exact.products((axes / roots).T)
        first, second = np.triu_indices(roots.size)
        s, t, u, v = first[:, None], second[:, None], first, second
        return cls(axes * roots, products[s, u, t, v] + products[s, v, t, u])

    def _variances(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Those of the estimated covariance of each pair of contrasts."""
        left, right = left @ self.to_axes, right @ self.to_axes
        s, t = np.triu_indices(self.to_axes.shape[1])
        pairs = (left[:, s] * right[:, t] + left[:, t] * right[:, s]) * np.where(s == t, 0.5, 1.0)
        return quadratic_form(pairs, self.covariance)

    def squares(self, contrasts: FloatArray) -> FloatArray:
        return self._variances(contrasts, contrasts) / 2

    def joint(self, contrasts: FloatArray) -> float:
        s, t = np.indices((len(contrasts),) * 2).reshape(2, -1)
        return float(self._variances(contrasts[s], contrasts[t]).sum())

    def validate(self, rank: int) -> None:
        count = self.to_axes.shape[-1]
        pairs = count * (count + 1) // 2
        require_shapes((self.to_axes, (rank, count)), (self.covariance, (pairs, pairs)))


@tagged("Landmarks")
@dataclass(frozen=True, eq=False)
class Landmarks:
    """The variability of a wide design: exact at some contrasts, and interpolated between them."""

    directions: FloatArray  # of the coefficients, of unit length
    inverse_df: FloatArray  # at each of the `places`
    expected: FloatArray

    @staticmethod
    def places(directions: FloatArray) -> FloatArray:
        """Those of the coefficients, and of each column net of the earlier ones."""
        return np.vstack([directions, np.eye(len(directions))])

    @classmethod
    def of(cls, directions: FloatArray, squares: FloatArray, expected: FloatArray) -> "Landmarks":
        means = np.maximum(quadratic_form(cls.places(directions), expected), NO_INFORMATION)
        return cls(directions, np.minimum(squares / np.square(means), 1.0), expected)

    def squares(self, contrasts: FloatArray) -> FloatArray:
        lengths = np.maximum(np.square(contrasts).sum(axis=1, keepdims=True), 1e-300)
        nearness = (
            np.square(np.hstack([contrasts @ self.directions.T, contrasts])) / lengths + 1e-30
        )
        weights = nearness / (np.square(1 - nearness) + 1e-24)  # Shepard's, by the angle
        inverse_df = weights @ self.inverse_df / weights.sum(axis=1)
        return inverse_df * np.square(quadratic_form(contrasts, self.expected))

    def joint(self, contrasts: FloatArray) -> float:
        return joint_from_squares(self.squares(contrasts))

    def validate(self, rank: int) -> None:
        matrices = ((matrix, (rank, rank)) for matrix in (self.directions, self.expected))
        require_shapes(*matrices, (self.inverse_df, (2 * rank,)))
