"""The one recursion behind a GARCH variance and all its derivatives."""

from betahat.core.arrays import FloatArray
from betahat.core.jit import kernel


@kernel
def accumulate(rows: FloatArray, decay: float) -> None:
    """Along each row, in place, add `decay` times the sum so far."""
    # Two rows at a time, since each sum must wait for the one before it.
    for first in range(0, rows.shape[0], 2):
        second = min(first + 1, rows.shape[0] - 1)
        one = other = 0.0
        for time in range(rows.shape[1]):
            one = rows[first, time] + decay * one
            other = rows[second, time] + decay * other
            rows[first, time], rows[second, time] = one, other
