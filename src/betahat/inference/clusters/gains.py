"""What leaving out each cluster does, as one matrix for each, and the variability that follows.

If A = q'q over a cluster's rows and s is its score, leaving it out moves the effects by (I + J) s,
where J = (I - A)^-1 A is the cluster's gain. Under independent errors, the moves of a contrast c
have the variances c'Jc, and the covariance -(Jc)'(Jc) between two clusters.
"""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.inference.variability import (
    MOST_TENSOR_RANK,
    joint_from_products,
    quadratic_form,
)

_WHOLLY_INSIDE = 1 - 1e-9
_MOST_COUPLING_VALUES, _MOST_COUPLING_WORK = 20_000_000, 300_000_000
_MANY_FOR_EACH_COLUMN = 10
_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Gains:
    """For each of some clusters, J = scaled' axes, where the rows of `axes` are orthonormal or zero."""

    scaled: FloatArray
    axes: FloatArray
    moves: FloatArray
    without_variance: FloatArray  # directions that lie wholly inside one of the clusters

    @classmethod
    def of_spectra(cls, shares: FloatArray, axes: FloatArray, scores: FloatArray) -> "Gains":
        is_inside = shares > _WHOLLY_INSIDE
        gains = np.maximum(shares, 0.0) / np.where(is_inside, np.inf, 1 - shares)
        scaled = axes * gains[..., None]
        moves = scores + ((axes @ scores[..., None]).mT @ scaled)[:, 0]
        return cls(scaled, axes, moves, axes[is_inside])

    @classmethod
    def of_moments(cls, cross: FloatArray) -> "Gains":
        """From each cluster's cross products of the orthonormal columns and, last, the residuals."""
        inner, scores = cross[:, :-1, :-1], cross[:, :-1, -1]
        if np.linalg.norm(inner, axis=(1, 2)).max() > 0.99:  # this bounds the eigenvalues
            shares, vectors = np.linalg.eigh(inner)
            return cls.of_spectra(shares, vectors.mT, scores)
        identity = np.eye(scores.shape[1])
        gains = np.linalg.inv(identity - inner) - identity
        moves = scores + (gains @ scores[..., None])[..., 0]
        return cls(gains, np.broadcast_to(identity, gains.shape), moves, identity[:0])

    @classmethod
    def of_rows(cls, rows: FloatArray) -> "Gains":
        """From each cluster's block, where it has fewer rows than columns."""
        q = rows[:, :-1].mT
        if q.shape[1] == 1:
            shares, roots = np.square(q).sum(axis=2), q
        else:
            shares, vectors = np.linalg.eigh(q @ q.mT)
            roots = vectors.mT @ q
        axes = roots / np.sqrt(np.where(shares > 1e-14, shares, np.inf))[..., None]
        return cls.of_spectra(shares, axes, (rows[:, -1:] @ q)[:, 0])

    def total(self) -> FloatArray:
        """The sum of the gains."""
        width = self.scaled.shape[2]
        if self.axes.strides[0] == 0 and self.axes.shape[1] == width:
            return self.scaled.sum(axis=0).T @ self.axes[0]
        return self.scaled.reshape(-1, width).T @ self.axes.reshape(-1, width)

    def along(self, contrasts: FloatArray, span: slice = slice(None)) -> tuple[FloatArray, ...]:
        """Both factors times the contrasts, indexed by cluster, contrast and axis."""
        count = contrasts.shape[1]  # any further columns are of parameters that no contrast has
        return tuple(
            (factor[span, :, :count].reshape(-1, count) @ contrasts.T)
            .reshape(*factor[span].shape[:2], len(contrasts))
            .mT
            for factor in (self.scaled, self.axes)
        )

    def runs(self, values_each: int) -> list[slice]:
        return spans(len(self.scaled), max(_VALUES_AT_ONCE // max(values_each, 1), 1))


@dataclass(frozen=True, eq=False)
class JackknifeVariability:
    """Of the clusters in `batches`, and of the light ones, which are taken to be all alike.

    Where the covariances between clusters would cost too much, their squares are replaced by an
    upper bound, which is exact for group means and close wherever leverage is low.
    """

    batches: tuple[Gains, ...]
    light: FloatArray  # the sum of the light clusters' A, over the root of their effective count
    may_couple: bool = True

    @functools.cached_property
    def _is_coupled(self) -> bool:
        if not self.batches or not self.may_couple:
            return False
        count = sum(len(batch.scaled) for batch in self.batches)
        width = self.batches[0].scaled.shape[2]
        values = count * width * len(self.light)
        is_minor = count > _MANY_FOR_EACH_COLUMN * width  # leverage is low, so the bound is close
        budget = _MOST_COUPLING_WORK // 10 if is_minor else _MOST_COUPLING_WORK
        return values <= _MOST_COUPLING_VALUES and values * min(count, width) <= budget

    def _pulls(self, contrasts: FloatArray) -> FloatArray:
        """Jc, indexed by contrast, cluster and column."""
        pulls = [batch.along(contrasts)[0] @ batch.axes for batch in self.batches]
        return np.concatenate(pulls).swapaxes(0, 1)

    def squares(self, contrasts: FloatArray) -> FloatArray:
        squares = np.square(quadratic_form(contrasts, self.light))
        for batch in self.batches:
            for span in batch.runs(len(contrasts) * batch.scaled.shape[1]):
                scaled, axes = batch.along(contrasts, span)
                variance, pull = (
                    np.einsum("gca,gca->gc", scaled, other) for other in (axes, scaled)
                )
                added = (
                    variance * variance - pull * pull
                    if self._is_coupled
                    else variance * (variance + pull)
                )
                squares += added.sum(axis=0)
        if self._is_coupled:
            for span in spans(len(contrasts), len(self.light)):
                pulls = np.ascontiguousarray(self._pulls(contrasts[span]))
                gram = pulls @ pulls.mT if pulls.shape[1] < pulls.shape[2] else pulls.mT @ pulls
                squares[span] += np.square(gram).sum(axis=(1, 2))
        return squares

    def products(self, contrasts: FloatArray) -> FloatArray:
        count = len(contrasts)
        light = (contrasts @ self.light @ contrasts.T).ravel()
        products = np.outer(light, light)
        for batch in self.batches:
            for span in batch.runs(count * max(count, batch.scaled.shape[1])):
                scaled, axes = batch.along(contrasts, span)
                covariance, pull = (
                    (scaled @ other.mT).reshape(len(axes), -1) for other in (axes, scaled)
                )
                if self._is_coupled:
                    products += covariance.T @ covariance - pull.T @ pull
                else:
                    bound = covariance.T @ (covariance + pull)
                    products += (bound + bound.T) / 2
        return products.reshape((count,) * 4) + (
            self._coupling(contrasts) if self._is_coupled else 0
        )

    def _coupling(self, contrasts: FloatArray) -> FloatArray:
        pulls, count = self._pulls(contrasts), len(contrasts)
        is_by_cluster = pulls.shape[1] < pulls.shape[2]  # whichever gives the smaller matrices
        factor = pulls if is_by_cluster else pulls.mT
        side = factor.shape[1]
        flat = factor.reshape(count * side, factor.shape[2])
        pairs = (flat @ flat.T).reshape(count, side, count, side).swapaxes(1, 2)
        by_pair = pairs.reshape(count**2, side**2)
        products = (by_pair @ by_pair.T).reshape((count,) * 4)
        return products if is_by_cluster else products.swapaxes(1, 2)

    def joint(self, contrasts: FloatArray) -> float:
        if len(contrasts) <= MOST_TENSOR_RANK:
            return joint_from_products(self.products(contrasts))
        light = contrasts @ self.light @ contrasts.T
        total = float(light.trace() ** 2 + np.square(light).sum())
        for batch in self.batches:
            for span in batch.runs(len(contrasts) * batch.scaled.shape[1]):
                scaled, axes = batch.along(contrasts, span)
                covariance = axes.mT @ scaled  # it has the eigenvalues of each cluster's covariance
                bound = covariance + scaled.mT @ scaled
                traces = np.einsum("gaa->g", covariance) @ np.einsum("gaa->g", bound)
                total += float(traces + np.einsum("gab,gba->", covariance, bound))
        return total
