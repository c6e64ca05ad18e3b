"""White's and Newey and West's standard errors of one window, from its rows."""

import math

import numpy as np

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address
from betahat.series.rolling.kernels.state import LANES, Sandwich, Windows, bread_at, entry_of

_FULL_LEVERAGE = 1 - 1e-10


@inlined
def _bread_times_row(state: Windows, lane: int, row: int) -> float:
    total = 0.0
    for column in range(state.width):
        total += bread_at(state, row, column)[lane] * state.row[column]
    return total


@inlined
def _leverage(state: Windows, lane: int, weight: float) -> float:
    solved, total = address(state.row, state.width), 0.0
    for column in range(state.width - 1):
        value = state.row[column]
        for inner in range(column):
            value -= entry_of(state.triangle, column, inner)[lane] * solved[inner]
        solved[column] = value * entry_of(state.triangle, column, column)[lane]
        total += solved[column] ** 2
    return weight * total


@step
def sandwich_errors(
    state: Windows,
    sandwich: Sandwich,
    lane: int,
    start: int,
    stop: int,
    size: float,
    out: Pointer,
    stride: int,
) -> None:
    """Replace the classical errors in `out`, which starts at this window, of `size` effective rows."""
    last, count, running = state.width - 1, stop - start, sandwich.running_scores
    errors, sigma = address(out, last * stride), out[2 * last * stride]
    for term in range(last):
        running[term] = 0.0
    for place in range(count):
        weight = state.weights[start + place]
        for column in range(state.width):
            value = state.columns[column * state.n_rows + start + place]
            state.row[column] = value - state.shifts[column * LANES + lane]
        leverage = _leverage(state, lane, weight)
        residual = weight * _bread_times_row(state, lane, last)
        if leverage > _FULL_LEVERAGE:
            residual = 0.0
        elif sandwich.leverage_power:
            residual /= (1 - leverage) ** sandwich.leverage_power
        for term in range(last):
            influence = _bread_times_row(state, lane, term)
            running[(place + 1) * last + term] = running[place * last + term] + influence * residual
            # No residual says how far off an estimate is that rests on this one row.
            share = weight * (influence * sigma / errors[term * stride]) ** 2
            if leverage > _FULL_LEVERAGE and share > 1e-14:
                errors[term * stride] = np.nan
    df_resid = entry_of(state.triangle, last, last)[lane] / sigma**2
    factor = (size / df_resid if sandwich.counts_df else 1.0) / (sandwich.lags + 1)
    for term in range(last):  # Bartlett's weights are those of the overlap of two moving sums
        total = 0.0
        for end in range(1, count + sandwich.lags + 1):
            first = max(end - sandwich.lags - 1, 0)
            total += (running[min(end, count) * last + term] - running[first * last + term]) ** 2
        if errors[term * stride] > 0:
            errors[term * stride] = math.sqrt(total * factor)
