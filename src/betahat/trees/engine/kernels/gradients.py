"""The start of each round of boosting: every row's gradient, and the losses so far."""

from numba import int64

from betahat.core.jit import cold_step, inlined, step, vector_step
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


@cold_step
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
def _sum_block(booster: Booster, values: Pointer, first: int, count: int) -> None:
    """The weighted sums of the training rows' absolute `values`, and of each role's losses."""
    losses, is_weighted = booster.row_losses, booster.is_weighted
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


@cold_step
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
def _weigh_block(grower: Grower, booster: Booster, first: int, count: int, unit: float) -> None:
    """Give the grower one block's weighted gradients and Hessians. `unit` scales the weights."""
    lanes = address(grower.gradients, 2 * first)
    for index in range(count):
        weight = booster.weights[first + index] if booster.is_weighted else unit
        lanes[2 * index] = reinterpret(weight * booster.row_gradients[index])
        lanes[2 * index + 1] = int64(weight * booster.row_hessians[index]) + 1


@step
def update_gradients(
    grower: Grower, booster: Booster, start: int, stop: int, output: int, losses: Pointer
) -> float:
    """Set these rows' gradients for one output, and the training and validation `losses` of all.

    Gives a bound on the sum of the training rows' absolute gradients.
    """
    params, team, signals = grower.params, grower.team, grower.signals
    parameter = booster.loss_parameter
    if booster.parameter_is_relative:
        parameter *= _median_absolute_residual(team, signals, booster)
    unit = 1.0 if booster.is_weighted else params.hessian_unit
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        gradients = (
            booster.row_gradients if params.takes_gradients else address(grower.targets, first)
        )
        arguments = (
            count,
            parameter,
            address(booster.outcome, first),
            address(booster.residuals, output * params.n_rows + first),
            gradients,
            booster.row_hessians,
            booster.row_losses,
            output,
            params.n_rows,
        )
        call(booster.gradient_kernel, arguments)
        _sum_block(booster, gradients, first, count)
        if params.takes_gradients:
            _weigh_block(grower, booster, first, count, unit)
    return unit * _sum_blocks(team, signals, booster.block_sums, params.n_rows, losses)
