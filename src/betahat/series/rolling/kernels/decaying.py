"""What the errors need if a window's weights decay, and so are not the inverse variances.

The variance is then a sandwich, whose meat is the moments under the squared decay.
"""

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address
from betahat.series.rolling.kernels.state import (
    BLOCKS,
    LANES,
    Decaying,
    Windows,
    add_row,
    bread_at,
    entry_of,
)


@step
def restart_decaying(decaying: Decaying, start: int, pivot: int) -> None:
    size = decaying.width * (decaying.width + 1) // 2
    for place in range(size):
        decaying.prefix[place] = decaying.suffixes[place] = 0.0
    for back in range(pivot - start):
        before = address(decaying.suffixes, back * size)
        add_row(decaying, pivot - 1 - back, before, address(before, size))


@inlined
def gather_decaying(decaying: Decaying, lane: int, start: int, pivot: int, scale: float) -> None:
    size = decaying.width * (decaying.width + 1) // 2
    suffix = address(decaying.suffixes, (pivot - start) * size)
    for place in range(size):
        decaying.meat[place * LANES + lane] = scale * (suffix[place] + decaying.prefix[place])


@inlined
def cut_by_weight(decaying: Decaying, cut: int, start: int, stop: int) -> int:
    """Where a block ends, if all have the same weight. No end lies before the last window's."""
    totals, end = decaying.totals, max(decaying.cuts[cut], start)
    wanted = totals[start] + (cut + 1) / BLOCKS * (totals[stop] - totals[start])
    while end < stop and totals[end] + totals[end + 1] < 2 * wanted:
        end += 1
    decaying.cuts[cut] = end
    return end


@step
def sandwich_variance(state: Windows, decaying: Decaying, term: int, variance: Pointer) -> None:
    """For errors of variance 1, in each lane."""
    for lane in range(LANES):
        variance[lane] = 0.0
    for first in range(state.width - 1):
        for second in range(first + 1):
            one, other = bread_at(state, term, first), bread_at(state, term, second)
            meat, times = entry_of(decaying.meat, first, second), 1.0 if second == first else 2.0
            for lane in range(LANES):
                variance[lane] += times * one[lane] * other[lane] * meat[lane]
