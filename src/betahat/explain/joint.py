"""Inference on several contrasts at once: a joint test, and Tukey's allowance for many pairs."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, no_test, two_sided_p
from betahat.inference.inference import Contrast
from betahat.inference.parametric_model import ParametricModel

_RANK_TOLERANCE = 1e-7
_TAIL = 1e-15  # of the distribution of an estimated SD, which the quadrature leaves out
_BONFERRONI_BELOW = 1e-10  # further out, the quadrature loses digits and the bound is as good
_TABULATED_WIDTHS = np.linspace(0, 16, 10_000)  # between which six digits can be interpolated


def _gradients(model: ParametricModel, contrasts: Sequence[Contrast]) -> FloatArray:
    return np.array([contrast.gradient for contrast in contrasts]).reshape(-1, len(model.terms))


def joint_test(model: ParametricModel, name: str, contrasts: Sequence[Contrast]) -> HypothesisTest:
    """Test that all the contrasts are zero. Those that repeat others or are not estimable add nothing."""
    solution, gradients = model._solution, _gradients(model, contrasts)
    coordinates = solution.in_coordinates(gradients)
    lengths = np.linalg.norm(coordinates, axis=1)
    usable = solution.is_estimable(gradients) & (lengths > 0)
    if not usable.any():
        return no_test(name, "the data cannot estimate it")
    estimates = np.array([contrast.estimate for contrast in contrasts])[usable] / lengths[usable]
    mixes, sizes, basis = np.linalg.svd(
        coordinates[usable] / lengths[usable, None], full_matrices=False
    )
    rank = np.count_nonzero(sizes > _RANK_TOLERANCE * sizes[0])
    gap = estimates @ mixes[:, :rank] / sizes[:rank]
    involved = (gradients[usable][:, solution.kept] != 0).any(axis=0)
    return model._inference.wald(name, basis[:rank], gap, involved)


def degrees_of_freedom(model: ParametricModel, contrasts: Sequence[Contrast]) -> FloatArray:
    """Those of each contrast's t distribution."""
    solution, gradients = model._solution, _gradients(model, contrasts)
    involved = gradients[:, solution.kept] != 0
    return model._covariance.reference(solution.in_coordinates(gradients), involved).df


def _range_exceeds(widths: FloatArray, n_means: int) -> FloatArray:
    """The chance that the range of `n_means` standard normals exceeds each width."""
    largest, step = np.linspace(-7, 12, 77, retstep=True)
    below = special.ndtr(largest)
    far_below = special.ndtr(largest - widths[:, None]) / below
    with np.errstate(divide="ignore"):
        any_far_below = -np.expm1((n_means - 1) * np.log1p(-np.minimum(far_below, 1.0)))
    density = n_means * below ** (n_means - 1) * np.exp(-np.square(largest) / 2)
    return np.asarray(any_far_below @ density * step / np.sqrt(2 * np.pi))


def tukey_p_values(p_values: FloatArray, n_means: int, df: FloatArray) -> FloatArray:
    """Pairs' p-values, allowing for all the pairs among `n_means`.

    SciPy's studentized_range gives the same, but integrates adaptively, which is slow for many pairs.
    """
    if n_means < 3:
        return p_values
    adjusted = p_values * n_means * (n_means - 1) / 2  # Bonferroni's
    near = p_values > _BONFERRONI_BELOW
    p_values, df = p_values[near], np.minimum(df[near], 1e6)[:, None]
    t = -special.stdtrit(df, p_values[:, None] / 2)
    ends = np.log(special.chdtri(df, [1 - _TAIL, _TAIL]) / df) / 2
    log_sd = np.linspace(ends[:, 0], ends[:, 1], 200, axis=1)
    density = np.exp(df * (log_sd - np.expm1(2 * log_sd) / 2))
    widths = np.sqrt(2) * t * np.exp(log_sd)
    if widths.size <= _TABULATED_WIDTHS.size:
        exceeds = _range_exceeds(widths.ravel(), n_means).reshape(widths.shape)
    else:
        table = np.log(_range_exceeds(_TABULATED_WIDTHS, n_means))
        exceeds = np.exp(np.interp(widths, _TABULATED_WIDTHS, table))
    chance = np.vecdot(exceeds, density) / density.sum(axis=1)
    adjusted[near] = np.clip(chance, p_values, np.minimum(adjusted[near], 1.0))
    return adjusted


def tukey_p_value(p_value: float, n_means: int, df: float) -> float:
    return float(tukey_p_values(np.array([p_value]), n_means, np.array([df]))[0])


def tukey_level(level: float, n_means: int, df: float) -> float:
    """The level of each pair's t interval at which all the pairs' hold together at `level`."""
    if n_means < 3 or not df > 0:
        return level
    from scipy.optimize import brentq  # slow to import

    alpha = 1 - level
    least, most = -special.stdtrit(df, [alpha / 2, alpha / n_means**2])
    t = brentq(
        lambda t: tukey_p_value(two_sided_p(t, df), n_means, df) - alpha, least, most, rtol=1e-8
    )
    return float(1 - two_sided_p(t, df))
