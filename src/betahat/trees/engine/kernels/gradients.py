"""The start of each round of boosting: every row's gradient, and the losses so far."""

import numpy as np
from numba import int64

from betahat.core.jit import inlined, step, vector_step
from betahat.core.machine import Pointer, address, reinterpret
from betahat.trees.engine.kernels.all_reduce import (
    FLOAT_SUM,
    INTEGER_SUM,
    all_reduce,
    all_reduce_floats,
    rounded_up,
)
from betahat.trees.engine.kernels.barrier import barrier
from betahat.trees.engine.kernels.booster import BLOCK, TRAINING, VALIDATION, Booster
from betahat.trees.engine.kernels.calling import call
from betahat.trees.engine.kernels.layout import Grower, Record
from betahat.trees.engine.kernels.weighted_quantile import weighted_quantile


@inlined
def _median_absolute_residual(team: Record, signals: Pointer, booster: Booster) -> float:
    """Over the sampled rows that are not fitted exactly."""
    barrier(team, signals)
    if team.rank == 0:
        for index in range(booster.n_sampled):
            row = booster.sampled_rows[index]
            size = abs(booster.residuals[row]) if row >= 0 else 0.0
            booster.sampled_sizes[index] = reinterpret(size)
    if team.channel:
        all_reduce(team, signals, booster.sampled_sizes, booster.n_sampled, INTEGER_SUM)
    barrier(team, signals)
    count = 0
    for index in range(booster.n_sampled):
        booster.pairs[2 * count] = reinterpret(booster.sampled_sizes[index])
        booster.pairs[2 * count + 1] = 1.0
        count += booster.sampled_sizes[index] != 0
    return weighted_quantile(booster.pairs, count, 0.5) if count else 0.0


@vector_step
def _sum_block(
    booster: Booster, values: Pointer, first: int, count: int, is_weighted: bool
) -> None:
    """The weighted sums of the training rows' absolute `values`, and of each role's losses."""
    values, losses = address(values, first), booster.row_losses
    magnitude = training = validation = 0.0
    if is_weighted or booster.holds_out:
        for index in range(count):
            weight = booster.weights[first + index] if is_weighted else 1.0
            role = booster.roles[first + index] if booster.holds_out else TRAINING
            training_weight = weight * (role == TRAINING)
            magnitude += training_weight * abs(values[index])
            training += training_weight * losses[index]
            validation += weight * (role == VALIDATION) * losses[index]
    else:
        for index in range(count):
            magnitude += abs(values[index])
            training += losses[index]
    sums = address(booster.block_sums, 3 * (first // BLOCK))
    sums[0], sums[1], sums[2] = magnitude, training, validation


@step
def _sum_blocks(
    team: Record, signals: Pointer, block_sums: Pointer, n_rows: int, losses: Pointer
) -> float:
    """Over all threads and processes: set the two `losses`, and give the magnitude."""
    barrier(team, signals)
    magnitude = training = validation = 0.0
    for block in range((n_rows + BLOCK - 1) // BLOCK):
        magnitude += block_sums[3 * block]
        training += block_sums[3 * block + 1]
        validation += block_sums[3 * block + 2]
    if team.channel:
        magnitude, training, validation = all_reduce_floats(
            team, signals, magnitude, training, validation, FLOAT_SUM
        )
    losses[0], losses[1] = training, validation
    return rounded_up(magnitude)


@inlined
def _weigh_by_hessians(
    targets: Pointer, gradients: Pointer, booster: Booster, first: int, count: int, scale: float
) -> None:
    """Newton's step is a fit of gradient over Hessian, weighted by the Hessian."""
    magnitude = 0.0
    for row in range(first, first + count):
        weight = scale * booster.weights[row]
        hessian = max(np.rint(weight * booster.hessians[row]), 1.0)
        if not booster.holds_out or booster.roles[row] == TRAINING:
            magnitude += weight * abs(targets[row])
        targets[row] *= weight / hessian
        gradients[2 * row + 1] = int64(hessian)
    booster.block_sums[3 * (first // BLOCK)] = magnitude


@step
def update_gradients(
    grower: Grower, booster: Booster, start: int, stop: int, losses: Pointer
) -> float:
    """Set these rows' targets, and the training and validation `losses` of all the rows.

    Gives a bound on the sum of the training rows' absolute gradients.
    """
    team, signals, n_rows = grower.team, grower.signals, grower.params.n_rows
    parameter = booster.loss_parameter
    if booster.parameter_is_relative:
        parameter *= _median_absolute_residual(team, signals, booster)
    summed = booster.hessians if booster.has_hessian else grower.targets
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        arguments = (
            count,
            parameter,
            address(booster.outcome, first),
            address(booster.residuals, first),
            address(grower.targets, first),
            address(booster.hessians, first),
            booster.row_losses,
        )
        call(booster.gradient_kernel, arguments)
        _sum_block(booster, summed, first, count, grower.params.lanes == 2)
    magnitude = _sum_blocks(team, signals, booster.block_sums, n_rows, losses)
    if not booster.has_hessian:
        return magnitude
    # The Hessians are scaled to an average of 1, so the L2 penalty stays a number of rows.
    scale = booster.training_weight / max(magnitude, 1e-30 * booster.training_weight)
    barrier(team, signals)  # the sums may still be being read
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        _weigh_by_hessians(grower.targets, grower.gradients, booster, first, count, scale)
    return _sum_blocks(team, signals, booster.block_sums, n_rows, losses)
