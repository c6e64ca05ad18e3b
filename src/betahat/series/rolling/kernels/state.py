"""The memory in which a run of windows is fitted, side by side in lanes."""

from typing import NamedTuple

from betahat.core.jit import inlined
from betahat.core.machine import Pointer, address

LANES = 64
BLOCKS = 8  # into which the default errors cut a window
CLASSICAL, SERIAL, SANDWICH = range(3)


class Windows(NamedTuple):
    """`width` counts the outcome, which is last. Triangles are packed by rows, one lane after another."""

    width: int
    n_rows: int
    intercept: bool
    method: int  # of the standard errors
    columns: Pointer
    weights: Pointer
    suffixes: Pointer
    prefix: Pointer
    row: Pointer
    origin: Pointer
    triangle: Pointer  # moments, then the lower Cholesky factor with reciprocals on its diagonal
    shifts: Pointer
    work: Pointer  # three rows of lanes, and one for each column
    rotated: Pointer  # two square factors and their origin
    rotated_span: Pointer
    # Unless the errors are classical, a square in each lane. Times a shifted row of the data, its
    # rows give that row's influence on each estimate, and the last gives its residual.
    bread: Pointer


class Serial(NamedTuple):
    """What the default errors need besides. Lag products are those of each row with the next."""

    overlap: int
    # What the weights take off a column's autocorrelation, times the window's size: 1 for a
    # window's ends, and 2 for a decay. A measured autocorrelation has lost 1 of that already.
    fading: float
    lag_suffixes: Pointer
    lag_prefix: Pointer
    n_prefixes: int
    prefixes: Pointer  # the moments from the pivot to each of that many rows
    cut_prefixes: Pointer  # beyond those, to each cut between two blocks
    cuts_reached: Pointer
    partial_moments: Pointer  # from a window's start to each cut; by cut, lane and then moment
    # The rest are in lanes.
    lag_products: Pointer
    cut_moments: Pointer  # those of one cut
    origins: Pointer
    squares: Pointer  # each column's, about the origin
    cut_scores: Pointer
    persistence: Pointer  # the first autocorrelation of what each row of the bread gives
    work: Pointer


class Decaying(NamedTuple):
    """For weights that decay. It has what `add_row` reads, with the decay squared in `weights`."""

    is_used: bool
    is_classical: bool  # whether the errors are taken as independent, and of one spread
    width: int
    n_rows: int
    columns: Pointer
    weights: Pointer
    row: Pointer
    origin: Pointer
    suffixes: Pointer
    prefix: Pointer
    meat: Pointer  # in lanes, times the window's scale
    scales: Pointer  # by window, what makes its decay sum to its effective number of rows
    totals: Pointer  # of the decay, before each row
    cuts: Pointer  # where the last window's blocks ended


class Sandwich(NamedTuple):
    """White's errors, or with `lags` Newey and West's."""

    lags: int
    leverage_power: float  # each residual is divided by this power of 1 - leverage
    counts_df: bool  # whether the variance is multiplied by n / (n - rank)
    running_scores: Pointer


@inlined
def entry_of(triangle: Pointer, row: int, column: int) -> Pointer:
    return address(triangle, (row * (row + 1) // 2 + column) * LANES)


@inlined
def bread_at(state: Windows, row: int, column: int) -> Pointer:
    return address(state.bread, (row * state.width + column) * LANES)


@inlined
def add_row(state: Windows | Decaying, row: int, before: Pointer, after: Pointer) -> None:
    """Add one row's moments about the origin, and leave the row itself in `state.row`."""
    place, weight = 0, state.weights[row]
    for first in range(state.width):
        state.row[first] = value = state.columns[first * state.n_rows + row] - state.origin[first]
        for second in range(first + 1):
            after[place + second] = before[place + second] + weight * value * state.row[second]
        place += first + 1
