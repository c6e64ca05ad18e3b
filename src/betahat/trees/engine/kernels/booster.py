"""The arrays and settings that boosting adds to the grower's."""

from typing import NamedTuple

from betahat.core.machine import Pointer

UNUSED, TRAINING, VALIDATION = range(3)  # the role that a row plays in a fold
# Rows summed at a time, and shared out in whole blocks, so that no sum depends on the team.
BLOCK = 256
SPREAD_SAMPLE = 2048  # the most rows from which the residuals' spread is taken


class Booster(NamedTuple):
    # The loss, as `betahat.families.losses.Loss` describes it.
    gradient_kernel: int  # its address
    loss_parameter: float
    parameter_is_relative: bool
    n_outputs: int
    leaf_quantile: float  # 0 for Newton's step
    # The other settings.
    largest_step: float
    subsample: float
    is_monotone: bool
    holds_out: bool
    is_weighted: bool
    # For each row.
    outcome: Pointer
    residuals: Pointer  # a line for each output, as `GradientKernel` describes
    weights: Pointer  # unused unless it is weighted
    roles: Pointer  # unused unless it holds out
    row_numbers: Pointer  # among the rows of all the processes; unused in a lone one
    # Shared by the team.
    n_sampled: int
    sampled_rows: Pointer  # those that give the residuals' spread; -1 for another process's
    sampled_sizes: Pointer  # the bits of their absolute residuals
    block_sums: Pointer  # each block's magnitude, training loss and validation loss
    leaf_values: Pointer
    # This thread's own.
    row_losses: Pointer  # of one block
    row_gradients: Pointer
    row_hessians: Pointer
    pairs: Pointer  # the values and weights of a quantile
    bounds: Pointer  # the least and greatest value that each node may have
