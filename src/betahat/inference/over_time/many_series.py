"""The default errors over time for one contrast of many outcomes that share their regressors.

They are those of `cosines.py`. Only the reference covariance differs between the outcomes, and each
matrix that it enters is linear in it, so the work on the rows is done once.
"""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.inference.over_time.cosines import REFERENCE_SHARE, bin_averages, binned_cosines
from betahat.inference.over_time.persistence import Persistence


def contrast_variances(
    q: FloatArray, contrast: FloatArray, residuals: FloatArray, overlap: int
) -> tuple[FloatArray, FloatArray]:
    """The variance and the df for each row of `residuals`.

    `q` has the orthonormal regressors as columns, and `contrast` is in their coordinates.
    """
    n_rows, rank = q.shape
    size, cosines = binned_cosines(n_rows, rank, rank)
    n_bins, count = cosines.shape
    waves = (q @ contrast)[:, None] * cosines.repeat(size, axis=0)[:n_rows]
    bins = np.zeros((n_bins, size, count + rank))
    bins.reshape(-1, count + rank)[:n_rows] = np.hstack([waves - q @ (q.T @ waves), q])
    within = np.array(
        [
            np.tensordot(bins[:, lag:], bins[:, : size - lag], ((0, 1), (0, 1)))
            for lag in range(size)
        ]
    )
    within[1:] += within[1:].mT
    # Padded to twice their length, the bins' totals meet the covariance as a circle, frequency by frequency.
    transform = np.fft.rfft(bins.sum(axis=1), 2 * n_bins, axis=0)
    transform[1:-1] *= np.sqrt(2)
    parts = np.vstack([transform.real, transform.imag])

    smoothness = np.linalg.eigvalsh(q[:-1].T @ q[1:] + q[1:].T @ q[:-1]) / 2
    rss, lagged = np.vecdot(residuals, residuals), np.vecdot(residuals[:, 1:], residuals[:, :-1])
    actual, fitted, expected, squares = np.empty((4, len(residuals)))
    for index, observed in enumerate((lagged / rss).tolist()):
        persistence = Persistence.of_residuals(observed, smoothness, n_rows, overlap)
        correlations = persistence.autocorrelations(n_rows)
        spectrum = np.fft.rfft(bin_averages(correlations, size, n_bins), 2 * n_bins).real / n_bins
        near = correlations[:size]
        form = (parts.T * np.concatenate([spectrum, spectrum])) @ parts
        form += (near @ within[: near.size].reshape(near.size, -1)).reshape(form.shape)
        of_waves, of_q = form[:count, :count], form[count:, count:]
        actual[index], fitted[index] = contrast @ of_q @ contrast, of_q.trace()
        expected[index], squares[index] = of_waves.trace(), np.vdot(of_waves, of_waves)
    error_variance = rss / np.maximum(n_rows - fitted, 1.0)
    meat = np.square(residuals @ waves).sum(axis=1) + REFERENCE_SHARE * error_variance * actual
    expected += REFERENCE_SHARE * actual
    return meat * actual / expected, np.clip(np.square(expected) / squares, 1.0, count)
