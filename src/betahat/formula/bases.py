"""Polynomial and spline bases as R defines them. Each gives one row per basis function."""

import numpy as np

from betahat.core.arrays import FloatArray


def polynomial_recurrence(
    x: FloatArray, degree: int, counts: FloatArray | None = None
) -> FloatArray:
    """The (centre, norm) of each step of the recurrence for polynomials orthonormal on `x`."""
    mean = np.average(x, weights=counts)
    x, roots = x - mean, np.ones(x.size) if counts is None else np.sqrt(counts)
    steps = [mean, np.sqrt(x.size if counts is None else counts.sum())]
    before, current, norm = np.zeros_like(x), roots / steps[1], 0.0
    for _ in range(degree):
        centre = (x * current) @ current
        following = (x - centre) * current - norm * before
        norm = float(np.linalg.norm(following))
        before, current = current, following / norm
        steps += [centre, norm]
    return np.array(steps).reshape(-1, 2)


def orthogonal_polynomials(x: FloatArray, recurrence: FloatArray) -> FloatArray:
    mean, root_n = recurrence[0]
    x = x - mean
    basis = np.empty((len(recurrence) - 1, x.size))
    before, current, last_norm = np.zeros_like(x), np.full_like(x, 1 / root_n), 0.0
    for row, (centre, norm) in zip(basis, recurrence[1:], strict=True):
        np.divide((x - centre) * current - last_norm * before, norm, out=row)
        before, current, last_norm = current, row, norm
    return basis


def power(base: FloatArray | float, exponent: FloatArray | float) -> FloatArray:
    if np.ndim(exponent) == 0 and exponent == 2:
        return np.asarray(np.square(base))
    # np.power takes a less accurate path on some processors, which high-degree fits magnify.
    return np.asarray(np.float_power(base, exponent))


def _splines(knots: FloatArray, degree: int):  # type: ignore[no-untyped-def]
    """All the B-splines on `knots`, whose first and last are the boundary."""
    from scipy.interpolate import BSpline

    padded = np.concatenate([[knots[0]] * degree, knots, [knots[-1]] * degree])
    return BSpline(padded, np.eye(len(knots) + degree - 1), degree)


def b_splines(x: FloatArray, knots: FloatArray, degree: int, intercept: bool) -> FloatArray:
    """Past the boundary, the outermost polynomial pieces go on."""
    functions = _splines(knots, degree)(x).T
    return np.ascontiguousarray(functions if intercept else functions[1:])


def natural_splines(x: FloatArray, knots: FloatArray, intercept: bool) -> FloatArray:
    """Cubic splines that are straight at and past the boundary."""
    splines = _splines(knots, 3)
    ends = knots[[0, -1]]
    first = int(not intercept)
    inside = np.clip(x, *ends)
    slopes = splines(ends, nu=1)[(x > ends[1]).astype(int)]
    values = splines(inside) + (x - inside)[:, None] * slopes
    straight, _ = np.linalg.qr(splines(ends, nu=2)[:, first:].T, mode="complete")
    return np.asarray(straight[:, 2:].T @ values[:, first:].T)
