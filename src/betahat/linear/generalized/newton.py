"""Newton's method for a deviance, over all the coefficients or along some directions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray

MOST_STEPS = 200
_MOST_HALVINGS = 60  # after an overshoot the information may be nearly 0, and the step vast
_REMEMBERED_STEPS = 20


class Point(NamedTuple):
    """The deviance at some coefficients, with its slope and expected curvature."""

    coefficients: FloatArray
    value: float  # the deviance, with any penalty
    r: FloatArray  # upper triangular, and R'R is the information
    score: FloatArray  # times the inverse of R', so that its square is what a full step would gain
    pearson: float  # Pearson's chi-squared
    total_weight: (
        float  # of the working weights; times each linear predictor squared, if it has units
    )
    least_residual: float = math.inf  # the least squared Pearson residual of a row at a limit


Objective = Callable[[FloatArray], Point | None]
"""It gives None where the deviance or the information is undefined."""


class Minimum(NamedTuple):
    """`step` is the last one, which was too small to be worth another pass."""

    point: Point
    step: FloatArray
    gain: float  # by which that step would lower the value
    has_converged: bool

    @property
    def coefficients(self) -> FloatArray:
        return self.point.coefficients + self.step

    @property
    def value(self) -> float:
        return self.point.value - self.gain


@np.errstate(over="ignore", invalid="ignore")  # a wild step is refused
def minimise(
    objective: Objective,
    point: Point,
    tolerance: float,
    directions: FloatArray | None = None,
    most_steps: int = MOST_STEPS,
    plain_steps: int = 15,
) -> Minimum:
    """Until a step would move the linear predictors by less than `tolerance`, as a root mean square.

    Only the columns of `directions` may be added to the coefficients. Fisher scoring is slow where
    the true curvature is not the expected one, so after `plain_steps` it is corrected by BFGS.
    """
    history: list[tuple[FloatArray, FloatArray]] = []
    last_gain = math.inf
    for count in range(most_steps + 1):
        step, gain = _scoring_step(point, point.score, directions)
        scale = min(point.total_weight, point.pearson)
        is_rounding = last_gain <= gain <= 1e-12 * scale or gain <= 1e-26 * point.total_weight
        if gain <= tolerance**2 * scale or is_rounding or _is_lost_in(point, step):
            return Minimum(point, step, gain, True)
        if count == most_steps:
            break
        later = _descend(
            objective, point, _bfgs_step(point, history, directions) if history else step
        )
        if later is None:
            break
        if count >= plain_steps:
            moved = later.coefficients - point.coefficients
            change = point.score @ point.r - later.score @ later.r
            is_convex = moved @ change > 0
            history = [*history[1 - _REMEMBERED_STEPS :], (moved, change)] if is_convex else []
        point, last_gain = later, gain
    return Minimum(point, step, gain, False)


def _is_lost_in(point: Point, step: FloatArray) -> bool:
    return bool((np.abs(step) <= 1e-14 * np.abs(point.coefficients)).all())


def _scoring_step(
    point: Point, score: FloatArray, directions: FloatArray | None
) -> tuple[FloatArray, float]:
    """The step to the least of the quadratic, and what it gains. `score` is as a `Point` has it."""
    if directions is not None:
        axes = np.linalg.qr(point.r @ directions)[0]
        score = axes @ (score @ axes)
    return lapack.dtrtrs(point.r, score)[0], float(score @ score)


def _bfgs_step(
    point: Point, history: list[tuple[FloatArray, FloatArray]], directions: FloatArray | None
) -> FloatArray:
    """Nocedal's two loops, around the inverse of the information."""
    score, shares = point.score @ point.r, []
    for moved, change in reversed(history):
        shares.append(moved @ score / (moved @ change))
        score = score - shares[-1] * change
    step, _ = _scoring_step(point, lapack.dtrtrs(point.r, score, trans=1)[0], directions)
    for (moved, change), share in zip(history, reversed(shares), strict=True):
        step = step + (share - change @ step / (moved @ change)) * moved
    return step


def _descend(objective: Objective, point: Point, step: FloatArray) -> Point | None:
    """The step, halved until the value does not rise by more than its rounding."""
    highest = point.value + 1e-12 * (abs(point.value) + point.total_weight)
    for _ in range(_MOST_HALVINGS):
        later = objective(point.coefficients + step)
        if later is not None and later.value <= highest:
            return later
        step = step / 2
    return None
