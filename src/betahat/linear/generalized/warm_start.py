"""For many rows, a start so near the estimates that one or two full passes finish the fit."""

import functools
import math

import numpy as np
from scipy.linalg import cho_solve

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.families.family import Family
from betahat.linear.generalized.chunks import Chunk, Chunks
from betahat.linear.generalized.likelihood import Likelihood
from betahat.linear.generalized.newton import Minimum, minimise

_RUN = 256  # rows in a sample come in runs, which are quicker to gather
_THINNING = 8
_FEWEST_ROWS, _FEWEST_FOR_EACH_COLUMN = 10_000, 100
_FEWEST_PILOT_ROWS = 30_000  # with fewer, a larger sample would save as many passes as it costs
_SAMPLE_TOLERANCE = 0.15  # its square is below the sample's own error
_MOST_STEPS = 10


def _fit_of_sample(whole: Likelihood, design: Design, size: int, mean: float) -> Minimum | None:
    """None if the sample's columns are collinear or its fit does not settle, which proves nothing."""
    if size < max(_FEWEST_ROWS, _FEWEST_FOR_EACH_COLUMN * whole.chunks.kept.size):
        return None
    starts = np.linspace(0, design.n_rows - _RUN, size // _RUN).astype(np.int64)
    sample = design.narrowed((starts[:, None] + np.arange(_RUN)).ravel())
    likelihood = Likelihood(Chunks(sample, whole.chunks.shift, whole.chunks.kept), whole.family)
    smaller = _fit_of_sample(whole, design, size // _THINNING, mean)
    guess = likelihood.first_guess(mean) if smaller is None else smaller.coefficients
    if guess is None or (start := likelihood(guess)) is None:
        return None
    fit = minimise(likelihood, start, _SAMPLE_TOLERANCE, most_steps=_MOST_STEPS)
    return fit if fit.has_converged else None


@np.errstate(all="ignore")
def _score(family: Family, coefficients: FloatArray, chunk: Chunk) -> FloatArray:
    gradient, _ = family.gradient_hessian(chunk.y, chunk.predictor(coefficients))
    return -(chunk.block[:-1] @ chunk.weighted(gradient))


def _approach(likelihood: Likelihood, fit: Minimum, scale: float) -> FloatArray:
    """Steps with the sample's information times `scale`. Without cross products, a pass costs half."""
    chunks, point = likelihood.chunks, fit.point
    enough = likelihood.tolerance**2 * scale * min(point.total_weight, point.pearson)
    best = coefficients = fit.coefficients
    last_gain = math.inf
    for _ in range(_MOST_STEPS):
        score = chunks.summed(functools.partial(_score, likelihood.family, coefficients))
        step = cho_solve((point.r, False), score, check_finite=False) / scale
        if not (gain := float(score @ step)) < last_gain / 20:  # the sample misleads
            return best
        best, coefficients = coefficients, coefficients + step
        if last_gain < math.inf and gain * gain / last_gain < enough / 2:  # the next gain, foreseen
            break
        last_gain = gain
    return coefficients


def warm_start(likelihood: Likelihood, mean: float) -> FloatArray | None:
    rows = likelihood.chunks.rows
    if rows.n_rows < _THINNING * _FEWEST_ROWS:
        return None
    design = rows.pilot(_FEWEST_PILOT_ROWS)
    size = min(rows.n_rows // _THINNING, design.n_rows)
    if (fit := _fit_of_sample(likelihood, design, size, mean)) is None:
        return None
    if (
        rows.only_part is None or not likelihood.is_large
    ):  # where reading is the cost, steps must be few
        return fit.coefficients
    return _approach(likelihood, fit, rows.n_rows / (size // _RUN * _RUN))
