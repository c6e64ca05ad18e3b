"""The likelihood of exponential smoothing in innovations form, and its maximum.

The recursion carries each state's derivatives along, so that Levenberg-Marquardt can estimate the
initial states beside the smoothing weights in a few passes.
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.bundles import addresses
from betahat.core.jit import kernel, step
from betahat.core.machine import Pointer, address
from betahat.core.vectors import dot, subtract

# The places in a point. Beta is held as a share of alpha, and gamma of 1 - alpha, so that the usual
# region is a box. The seasonal states run on from SEASONS.
ALPHA, BETA_SHARE, GAMMA_SHARE, PHI, LEVEL, SLOPE, SEASONS = range(7)
_TINY = 1e-100  # keeps fading derivatives from becoming denormal, which is slow
_EXACT = 1e-26  # a mean squared error that is only rounding, in a series of size 1
_MOST_ITERATIONS = 200


class Recursion(NamedTuple):
    """A series of about size 1, and room to work. With no season there is one seasonal state, of 0."""

    has_relative_errors: bool
    has_seasonal_factors: bool
    n_values: int
    n_present: int
    size: int  # of a point
    series: Pointer
    weights: Pointer  # of the errors; 0 in a gap
    lower: Pointer
    upper: Pointer
    means: Pointer
    residuals: Pointer
    states: Pointer  # after the last period, laid out as a point is
    derivatives: Pointer  # of each of those by the point
    jacobian: Pointer  # of the residuals, with a row for each parameter
    normal: Pointer  # the Jacobian's cross products
    work: Pointer  # size + 5 rows of size + 1


@step
def _deviance(model: Recursion, point: Pointer, differentiates: bool) -> float:
    """-2 log likelihood, up to a constant; infinite if what must be positive is not."""
    size, count, states = model.size, model.n_values, model.states
    alpha, phi, level, slope = point[ALPHA], point[PHI], point[LEVEL], point[SLOPE]
    beta, gamma = alpha * point[BETA_SHARE], (1 - alpha) * point[GAMMA_SHARE]
    d_level = address(model.derivatives, LEVEL * size)
    d_slope, d_logs = address(model.derivatives, SLOPE * size), model.work
    for row in range(size):
        states[row] = point[row]
        for column in range(size if differentiates else 0):
            model.derivatives[row * size + column] = row == column
            d_logs[column] = 0.0
    place, logs, product = SEASONS, 0.0, 1.0
    for time in range(count):
        value, weight, season = model.series[time], model.weights[time], states[place]
        base = level + phi * slope
        mean, by_base, by_season = base + season, 1.0, 1.0
        if model.has_seasonal_factors:
            mean, by_base, by_season = base * season, season, base
        if (model.has_relative_errors and mean <= 0) or by_base <= 0 or by_season <= 0:
            return np.inf
        present = 1.0 if weight else 0.0
        error = value - mean if weight else 0.0
        level_error, season_error = error / by_base, error / by_season
        residual, by_mean, by_log = weight * error, -weight, 0.0
        if model.has_relative_errors and weight:
            by_log = 1 / mean
            residual, by_mean = residual * by_log, -weight * value * by_log * by_log
            product *= mean
            if not 1e-100 < product < 1e100:
                logs, product = logs + math.log(product), 1.0
        model.means[time], model.residuals[time] = mean, residual
        if differentiates:
            d_season = address(model.derivatives, place * size)
            level_by_season, season_by_base = 1.0, 1.0
            if model.has_seasonal_factors and weight:
                level_by_season, season_by_base = value / season**2, value / base**2
            for index in range(size):
                d_damped = phi * d_slope[index] + (slope if index == PHI else _TINY)
                d_base, d_own = d_level[index] + d_damped, d_season[index]
                d_mean = by_base * d_base + by_season * d_own
                model.jacobian[index * count + time] = by_mean * d_mean
                d_logs[index] += by_log * d_mean
                d_error = -present * (d_base + level_by_season * d_own)
                d_level[index] = d_base + alpha * d_error
                d_slope[index] = d_damped + beta * d_error
                d_season[index] = d_own - present * gamma * (d_own + season_by_base * d_base)
            d_level[ALPHA] += level_error
            d_slope[ALPHA] += point[BETA_SHARE] * level_error
            d_slope[BETA_SHARE] += alpha * level_error
            d_season[ALPHA] -= point[GAMMA_SHARE] * season_error
            d_season[GAMMA_SHARE] += (1 - alpha) * season_error
        level, slope = base + alpha * level_error, phi * slope + beta * level_error
        states[place] = season + gamma * season_error
        place = place + 1 if place + 1 < size else SEASONS
    states[LEVEL], states[SLOPE] = level, slope
    # Times the means' geometric mean, relative errors are a least-squares problem too.
    for index in range(size if differentiates and model.has_relative_errors else 0):
        row_of_jacobian = address(model.jacobian, index * count)
        subtract(row_of_jacobian, -d_logs[index] / model.n_present, model.residuals, count)
    mean_square = dot(model.residuals, model.residuals, count) / model.n_present
    deviance = model.n_present * math.log(mean_square + _EXACT) + 2 * (logs + math.log(product))
    return deviance if deviance == deviance else np.inf


@step
def _normal_equations(model: Recursion, gradient: Pointer) -> None:
    size, count = model.size, model.n_values
    for row in range(size):
        own = address(model.jacobian, row * count)
        length = count if model.lower[row] < model.upper[row] else 0
        gradient[row] = dot(own, model.residuals, length)
        for column in range(row + 1):
            product = dot(own, address(model.jacobian, column * count), length)
            model.normal[row * size + column] = model.normal[column * size + row] = product


@step
def _propose(
    model: Recursion, point: Pointer, gradient: Pointer, damping: float, trial: Pointer
) -> None:
    """The damped step. A parameter that it takes out of bounds is held there, and the rest redone."""
    size, width = model.size, model.size + 1
    is_held, move = address(model.work, 3 * width), address(model.work, 4 * width)
    system = address(model.work, 5 * width)
    for index in range(size):
        trial[index] = point[index]
        is_held[index] = (point[index] <= model.lower[index] and gradient[index] >= 0) or (
            point[index] >= model.upper[index] and gradient[index] <= 0
        )
    is_inside = False
    while not is_inside:
        for row in range(size):
            equation = address(system, row * width)
            for column in range(size):
                equation[column] = 0.0 if is_held[row] else model.normal[row * size + column]
            equation[row] = 1.0 if is_held[row] else equation[row] * (1 + damping) + _TINY
            equation[size] = trial[row] - point[row] if is_held[row] else -gradient[row]
        for row in range(size):  # Gaussian elimination
            pivot = address(system, row * width + row)
            for below in range(1, size - row):
                other = address(pivot, below * width)
                subtract(other, other[0] / pivot[0], pivot, width - row if other[0] else 0)
        for row in range(size - 1, -1, -1):
            pivot = address(system, row * width + row)
            known = dot(address(pivot, 1), address(move, row + 1), size - row - 1)
            move[row] = (pivot[size - row] - known) / pivot[0]
        is_inside = True
        for index in range(size):
            if not is_held[index]:
                reached = point[index] + move[index]
                trial[index] = min(max(reached, model.lower[index]), model.upper[index])
                if reached < model.lower[index] or reached > model.upper[index]:
                    is_held[index], is_inside = True, False


@kernel
def maximise(arrays: Recursion, start: FloatArray, tolerance: float) -> float:
    """Move `start` to a local maximum, and give the deviance. The arrays then describe that point."""
    model, point, width = addresses(arrays), address(start, 0), arrays.size + 1
    gradient, trial = address(model.work, width), address(model.work, 2 * width)
    value, damping, calm = _deviance(model, point, True), 0.1, 0
    for _ in range(_MOST_ITERATIONS if value < np.inf else 0):
        _normal_equations(model, gradient)
        if calm == 2:
            break
        reached = np.inf
        while damping < 1e6:
            _propose(model, point, gradient, damping, trial)
            reached = _deviance(model, trial, False)
            if reached <= value:
                break
            damping = max(8 * damping, 1e-3)
        if reached <= value:
            calm = calm + 1 if value - reached < tolerance else 0
            damping = max(damping / 5, 1e-10)
            for index in range(model.size):
                point[index] = trial[index]
        else:
            calm = 2
        value = _deviance(model, point, True)
    return value
