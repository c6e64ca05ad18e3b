"""How sure it is that one model's errors are larger than another's."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.inference.over_time.long_run import cosine_meat
from betahat.resampling.folds import Holdout, Scheme, scoring_weights

_DRAWS = 20_000
_RUNS_PER_OVERLAP = 4


def mean_and_covariance(
    design: Design, scheme: Scheme, differences: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """The weighted means of rows of per-row differences (NaN where untested), their covariance and its df."""
    tested = ~np.isnan(differences[0])
    shares = scoring_weights(design)[tested]
    shares /= shares.sum()
    means = differences[:, tested] @ shares
    scores = (differences[:, tested] - means[:, None]) * shares
    groups = design.selection.periods or (design.selection.clusters or [None])[0]
    if groups is not None:
        codes = np.unique(groups.codes[tested], return_inverse=True)[1]
        if design.selection.periods is not None:
            # Overlapping errors differ only slowly. Summed over runs, they get fewer cosines.
            codes //= math.ceil((design.timing.overlap + 1) / _RUNS_PER_OVERLAP)
        scores = np.array([np.bincount(codes, row) for row in scores])
    count = scores.shape[1]
    if count < 2:
        return means, np.full((len(means),) * 2, np.nan), 1.0
    if design.selection.periods is not None:
        return means, *cosine_meat(scores)
    # Folds share most of their training rows, so their errors are tied (Nadeau and Bengio, 2003).
    n_splits = getattr(scheme, "n_splits", count)
    overlap = 1.0 if isinstance(scheme, Holdout) else 1 + n_splits / (n_splits - 1)
    return means, scores @ scores.T * (overlap * count / (count - 1)), count - 1.0


def simultaneous_margins(covariance: FloatArray, df: float, level: float) -> FloatArray:
    """Margins that all the means stay within at once, on one side, with probability `level`.

    The critical value is Dunnett's, simulated, so models that nearly agree count nearly as one.
    """
    errors = np.sqrt(covariance.diagonal())
    if not (varies := errors > 0).any():
        return errors
    values, axes = np.linalg.eigh(
        covariance[np.ix_(varies, varies)] / np.outer(errors[varies], errors[varies])
    )
    draws = (axes * np.sqrt(np.maximum(values, 0))) @ np.random.default_rng(0).normal(
        size=(values.size, _DRAWS)
    )
    return errors * special.stdtrit(df, special.ndtr(np.quantile(draws.max(axis=0), level)))
