"""The exact likelihood of a regression with ARMA errors, and its maximum.

The Kalman filter runs in Chandrasekhar's form, which updates a vector instead of a matrix, and
gives way to the plain ARMA recursion once its gain has settled. The coefficients and the variance
are concentrated out. A missing value is a regressor with a single 1, whose uncertainty enters the
determinant; that gives the exact likelihood of the rest (Gomez, Maravall and Pena, 1999).
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.bundles import addresses
from betahat.core.jit import inlined, kernel, step
from betahat.core.machine import Pointer, address
from betahat.core.vectors import dot, subtract

_SETTLED = 1e-13
_STEP = 1e-7
_MOST_ITERATIONS = 150


class Arma(NamedTuple):
    """Parameters come as AR, MA, seasonal AR, seasonal MA. `series` holds the columns for missing
    values, then the regressors, then the outcome."""

    p: int
    q: int
    seasonal_p: int
    seasonal_q: int
    period: int
    size: int  # of the state
    n_values: int
    n_series: int
    n_missing: int
    series: Pointer
    filtered: Pointer
    cross: Pointer  # becomes the lower Cholesky factor of the filtered series' products
    residuals: Pointer
    ar: Pointer
    ma: Pointer  # from lag 0
    states: Pointer
    work: Pointer  # eight rows of twice the state's size


@inlined
def _multiply(
    short: Pointer, n_short: int, long: Pointer, n_long: int, period: int, sign: float, out: Pointer
) -> None:
    """The coefficients, from lag 1, of (1 + sign * short(B)) (1 + sign * long(B^period)), over sign."""
    for lag in range(n_short):
        out[lag] += short[lag]
    for season in range(n_long):
        out[(season + 1) * period - 1] += long[season]
        for lag in range(n_short):
            out[(season + 1) * period + lag] += sign * long[season] * short[lag]


@step
def _autocovariances(model: Arma, out: Pointer) -> bool:
    """Of the ARMA process, to lag `size`; False if it is not stationary."""
    size = model.size
    order = model.p + model.seasonal_p * model.period
    n_ma = model.q + model.seasonal_q * model.period
    weights = address(model.work, 8 * size + 8)
    partial = address(model.work, 10 * size + 10)
    ar_covariances = address(model.work, 12 * size + 12)
    variance = 1.0
    for lag in range(order):
        weights[lag] = model.ar[lag]
    for last in range(order - 1, -1, -1):  # Levinson's recursion, down and then up
        partial[last] = top = weights[last]
        if not abs(top) < 1 - 1e-9:
            return False
        variance /= 1 - top * top
        for lag in range((last + 1) // 2):
            a, b = weights[lag], weights[last - 1 - lag]
            weights[lag], weights[last - 1 - lag] = (
                (a + top * b) / (1 - top * top),
                (b + top * a) / (1 - top * top),
            )
    ar_covariances[0] = variance
    for last in range(size + n_ma):
        if last < order:
            for lag in range((last + 1) // 2):
                a, b = weights[lag], weights[last - 1 - lag]
                weights[lag], weights[last - 1 - lag] = a - partial[last] * b, b - partial[last] * a
            weights[last] = partial[last]
        ar_covariances[last + 1] = 0.0
        for lag in range(min(last + 1, order)):
            ar_covariances[last + 1] += weights[lag] * ar_covariances[last - lag]
    for lag in range(size + 1):
        out[lag] = 0.0
    for shift in range(n_ma + 1):
        product = dot(model.ma, address(model.ma, shift), n_ma + 1 - shift)
        for lag in range(size + 1 if product else 0):
            out[lag] += product * (
                ar_covariances[lag + shift] + (ar_covariances[abs(lag - shift)] if shift else 0.0)
            )
    return True


@step
def _filter(model: Arma) -> float:
    """Whiten every series, and give the sum of the logs of the innovations' variances."""
    size, count, ar, ma = model.size, model.n_values, model.ar, model.ma
    gain, change = model.work, address(model.work, 2 * size + 2)
    covariances, responses = address(model.work, 4 * size + 4), address(model.work, 6 * size + 6)
    if not _autocovariances(model, covariances):
        return np.inf
    for lag in range(size):
        responses[lag] = ma[lag]
        for back in range(lag):
            responses[lag] += ar[back] * responses[lag - 1 - back]
    variance, weight, logs, product = covariances[0], -1 / covariances[0], 0.0, 1.0
    for row in range(size):
        gain[row] = change[row] = dot(address(ar, row), covariances, size - row) + dot(
            address(ma, row + 1), responses, size - row - 1
        )
    change[size] = 0.0
    for place in range(model.n_series * (size + 1)):
        model.states[place] = 0.0
    time = calm = 0
    while time < count and calm <= size:
        product, inverse = product * variance, 1 / variance
        if not 1e-100 < product < 1e100:
            logs, product = logs + math.log(product) if product > 0 else np.inf, 1.0
        root = math.sqrt(inverse)
        for which in range(model.n_series):
            state = address(model.states, which * (size + 1))
            predicted = state[0]
            surprise = model.series[which * count + time] - predicted
            model.filtered[which * count + time] = surprise * root
            for row in range(size):
                state[row] = ar[row] * predicted + state[row + 1] + gain[row] * (surprise * inverse)
        head = change[0]
        variance += head * head * weight
        push, pull = weight * head, head / variance
        for row in range(size):
            moved = ar[row] * head + change[row + 1]
            gain[row] += moved * push
            change[row] = moved - gain[row] * pull
        weight += push * push * inverse
        calm = calm + 1 if calm or -weight * dot(change, change, size) < _SETTLED * variance else 0
        time += 1
    for which in range(model.n_series if time < count else 0):
        source = address(model.series, which * count)
        out = address(model.filtered, which * count)
        root = 1 / math.sqrt(variance)
        for later in range(time, count):
            out[later] = source[later] * root
        for lag in range(size):
            subtract(
                address(out, time),
                ar[lag] * root,
                address(source, time - lag - 1),
                count - time if ar[lag] else 0,
            )
        n_ma, first = model.q + model.seasonal_q * model.period, gain[0] / variance - ar[0]
        for lag in range(n_ma):
            change[lag] = gain[lag] / variance - ar[lag]
        last = out[time - 1]
        for later in range(time, count if n_ma else 0):
            value = out[later]
            for lag in range(1, n_ma):
                value -= change[lag] * out[later - lag - 1]
            last = value - first * last
            out[later] = last = last if abs(last) > 1e-150 else 0.0  # denormals are slow
    return (
        logs + math.log(product) + (count - time) * math.log(variance)
        if variance > 0 and product > 0
        else np.inf
    )


@step
def _deviance(model: Arma, coefficients: Pointer) -> float:
    """-2 log likelihood per value, up to a constant. `residuals` get the square root of its exponential."""
    for lag in range(model.size + 1):
        model.ar[lag] = model.ma[lag] = 0.0
    model.ma[0], seasonal = 1.0, address(coefficients, model.p + model.q)
    _multiply(coefficients, model.p, seasonal, model.seasonal_p, model.period, -1.0, model.ar)
    _multiply(
        address(coefficients, model.p),
        model.q,
        address(seasonal, model.seasonal_p),
        model.seasonal_q,
        model.period,
        1.0,
        address(model.ma, 1),
    )
    logs, count, last = _filter(model), model.n_values, model.n_series - 1
    if not logs < np.inf:
        return np.inf
    for row in range(last + 1):
        factor_row = address(model.cross, row * (last + 1))
        for column in range(row + (row < last)):
            other = address(model.cross, column * (last + 1))
            rest = dot(
                address(model.filtered, row * count), address(model.filtered, column * count), count
            ) - dot(factor_row, other, column)
            factor_row[column] = (
                rest / other[column] if column < row else math.sqrt(max(rest, 1e-300))
            )
        logs += 2 * math.log(factor_row[row]) if row < model.n_missing else 0.0
    slopes = address(model.cross, last * (last + 1))
    for time in range(count):
        model.residuals[time] = model.filtered[last * count + time]
    for row in range(last - 1, -1, -1):  # the last row of the factor becomes the coefficients
        factor_row = address(model.cross, row * (last + 1))
        slopes[row] /= factor_row[row]
        subtract(slopes, slopes[row], factor_row, row)
        subtract(model.residuals, slopes[row], address(model.filtered, row * count), count)
    slopes[last] = dot(model.residuals, model.residuals, count)
    deviance = math.log(slopes[last]) + logs / (count - model.n_missing)
    return deviance if deviance == deviance else np.inf


@kernel
def deviances(arrays: Arma, points: FloatArray, out: FloatArray) -> None:
    """For each row of coefficients: the deviance, the regression's coefficients and its RSS."""
    model = addresses(arrays)
    for row in range(len(points)):
        out[row, 0] = _deviance(model, address(points, row * points.shape[1]))
        for column in range(model.n_series):
            out[row, column + 1] = model.cross[(model.n_series - 1) * model.n_series + column]


@step
def _constrained(model: Arma, free: Pointer, out: Pointer) -> float:
    """The deviance, where the AR parts are given by the inverse tanh of their partial autocorrelations."""
    for index in range(model.p + model.q + model.seasonal_p + model.seasonal_q):
        out[index] = free[index]
    for start, order in ((0, model.p), (model.p + model.q, model.seasonal_p)):
        weights = address(out, start)
        for last in range(order):
            weights[last] = top = math.tanh(weights[last])
            for lag in range((last + 1) // 2):
                a, b = weights[lag], weights[last - 1 - lag]
                weights[lag], weights[last - 1 - lag] = a - top * b, b - top * a
    return _deviance(model, out)


@step
def _solve(matrix: Pointer, vector: Pointer, factor: Pointer, count: int) -> None:
    for row in range(count):
        factor_row = address(factor, row * count)
        for column in range(row + 1):
            rest = matrix[row * count + column] - dot(
                factor_row, address(factor, column * count), column
            )
            factor_row[column] = (
                rest / factor[column * count + column]
                if column < row
                else math.sqrt(max(rest, 1e-10))
            )
        vector[row] = (vector[row] - dot(factor_row, vector, row)) / factor_row[row]
    for row in range(count - 1, -1, -1):
        vector[row] /= factor[row * count + row]
        subtract(vector, vector[row], address(factor, row * count), row)


@kernel
def maximise(
    arrays: Arma,
    free: FloatArray,
    coefficients: FloatArray,
    tolerance: float,
    slopes: FloatArray,
    work: FloatArray,
) -> float:
    """BFGS from `free` and Gauss-Newton's matrix. Gives the deviance; NaN if it did not converge."""
    model, count, n_values = addresses(arrays), free.size, arrays.n_values
    point, out, base = address(free, 0), address(coefficients, 0), address(slopes, count * n_values)
    gradient = address(work, 0)
    earlier = address(work, count)
    move = address(work, 2 * count)
    trial = address(work, 3 * count)
    bent = address(work, 4 * count)
    hessian, factor = address(work, 5 * count), address(work, (5 + count) * count)
    value, is_fresh = _constrained(model, point, out), True
    for _ in range(_MOST_ITERATIONS if count and value < np.inf else 0):
        rss = model.cross[model.n_series**2 - 1]
        for time in range(n_values if is_fresh else 0):
            base[time] = model.residuals[time]
        for index in range(count):
            point[index] += _STEP
            earlier[index], gradient[index] = (
                gradient[index],
                min((_constrained(model, point, out) - value) / _STEP, 1e3),
            )
            point[index] -= _STEP
            for time in range(n_values if is_fresh else 0):
                slopes[index, time] = (model.residuals[time] - base[time]) / _STEP
        for row in range(count):
            earlier[row], bent[row] = (
                gradient[row] - earlier[row],
                dot(address(hessian, row * count), move, count),
            )
        curvature, expected = dot(earlier, move, count), dot(bent, move, count)
        for row in range(count):
            for column in range(count):
                if is_fresh:
                    product = dot(
                        address(slopes, row * n_values),
                        address(slopes, column * n_values),
                        n_values,
                    )
                    hessian[row * count + column] = 2 * product / rss + 0.02 * (row == column)
                elif curvature > 0:
                    hessian[row * count + column] += (
                        earlier[row] * earlier[column] / curvature
                        - bent[row] * bent[column] / expected
                    )
        for index in range(count):
            move[index] = -gradient[index]
        _solve(hessian, move, factor, count)
        promise = -dot(move, gradient, count)
        length = min(1.0, 0.7 / math.sqrt(dot(move, move, count) + 1e-300))
        if promise < tolerance:
            return _constrained(model, point, out)
        while length > 1e-6:
            for index in range(count):
                trial[index] = point[index] + length * move[index]
            reached = _constrained(model, trial, out)
            if reached <= value - 1e-4 * length * promise:
                break
            length *= 0.3
        if length <= 1e-6:  # no way down: with a fresh matrix, that is the minimum
            value = _constrained(model, point, out)
            if is_fresh:
                return value
            is_fresh = True
            continue
        for index in range(count):
            point[index], move[index] = trial[index], length * move[index]
        value, is_fresh = reached, False
    return np.nan if count else value
