"""The default standard errors of a window, from moments alone, so in a time that its length does not change.

The variance is that under AR(1) errors, fitted to the window's residuals. To it is added any excess
of the variance clustered by blocks of the window, which shows uneven spread and longer memory. Each
part is widened for its degrees of freedom, so that 1.96 errors either way make a 95% interval.
"""

import math

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address
from betahat.series.rolling.kernels.decaying import cut_by_weight, sandwich_variance
from betahat.series.rolling.kernels.state import (
    BLOCKS,
    LANES,
    Decaying,
    Serial,
    Windows,
    add_row,
    bread_at,
    entry_of,
)

SERIAL_WORK_ROWS = 6
_MOST_CANCELLATION = 1e12  # beyond which a sum of squares from moments has too few digits
_FEWEST_DF = 3.0


@inlined
def add_lag_product(state: Windows, row: int, before: Pointer, after: Pointer) -> None:
    """Add the product of a row with the one before it, made symmetric."""
    place, weight = 0, math.sqrt(state.weights[row] * state.weights[row - 1]) / 2
    earlier = address(state.row, state.width)
    for first in range(state.width):
        column = address(state.columns, first * state.n_rows + row - 1)
        state.row[first] = now = column[1] - state.origin[first]
        earlier[first] = then = weight * (column[0] - state.origin[first])
        for second in range(first + 1):
            product = now * earlier[second] + then * state.row[second]
            after[place + second] = before[place + second] + product
        place += first + 1


@step
def restart_serial(state: Windows, serial: Serial, start: int, pivot: int) -> None:
    size = state.width * (state.width + 1) // 2
    for place in range(size):
        serial.lag_prefix[place] = serial.lag_suffixes[place] = 0.0
    for back in range(pivot - start - 1):
        before = address(serial.lag_suffixes, back * size)
        add_lag_product(state, pivot - 1 - back, before, address(before, size))
    for place in range((BLOCKS - 1) * size):
        serial.cut_prefixes[place] = 0.0
    for cut in range(BLOCKS - 1):
        serial.cuts_reached[cut] = pivot


@step
def extend_serial(state: Windows, serial: Serial, row: int, pivot: int) -> None:
    """Once `row` has joined the prefix."""
    add_lag_product(state, row, serial.lag_prefix, serial.lag_prefix)
    size = state.width * (state.width + 1) // 2
    if row - pivot < serial.n_prefixes:
        kept = address(serial.prefixes, (row - pivot) * size)
        for place in range(size):
            kept[place] = state.prefix[place]


@step
def gather_serial(
    state: Windows, serial: Serial, decaying: Decaying, lane: int, start: int, stop: int, pivot: int
) -> None:
    """Put one window's lag products and partial moments in its lane."""
    size = state.width * (state.width + 1) // 2
    lag_suffix = address(serial.lag_suffixes, (pivot - start - 1) * size)
    for place in range(size):
        serial.lag_products[place * LANES + lane] = lag_suffix[place] + serial.lag_prefix[place]
    for column in range(state.width):
        serial.origins[column * LANES + lane] = state.origin[column]
        serial.squares[column * LANES + lane] = entry_of(state.triangle, column, column)[lane]
    whole = address(state.suffixes, (pivot - start) * size)
    for cut in range(BLOCKS - 1):
        end = start + (cut + 1) * (stop - start) // BLOCKS
        if decaying.is_used:
            end = cut_by_weight(decaying, cut, start, stop)
        moments = address(serial.partial_moments, (cut * LANES + lane) * size)
        if end <= pivot:
            rest = address(state.suffixes, (pivot - end) * size)
            for place in range(size):
                moments[place] = whole[place] - rest[place]
            continue
        if end - pivot <= serial.n_prefixes:
            prefix = address(serial.prefixes, (end - pivot - 1) * size)
        else:
            prefix = address(serial.cut_prefixes, cut * size)
            for row in range(serial.cuts_reached[cut], end):
                add_row(state, row, prefix, prefix)
            serial.cuts_reached[cut] = end
        for place in range(size):
            moments[place] = whole[place] + prefix[place]


@inlined
def _widening(df: float) -> float:
    """The squared ratio of t's 97.5% point to the normal's, by Fisher's expansion."""
    share = 1 / df
    return (1 + 1.21 * share + 1.6 * share * share) ** 2


@step
def _move_to_origin(state: Windows, serial: Serial) -> None:
    """A window that was redone by rotations is shifted by another row than its moments are."""
    for row in range(state.width):
        constant = bread_at(state, row, 0)
        for column in range(1, state.width):
            bread = bread_at(state, row, column)
            origin, shift = (
                address(serial.origins, column * LANES),
                address(state.shifts, column * LANES),
            )
            for lane in range(LANES):
                constant[lane] += bread[lane] * (origin[lane] - shift[lane])


@step
def _measure_persistence(
    state: Windows, serial: Serial, row: int, sum_of_squares: Pointer, has_digits: Pointer
) -> None:
    """The first autocorrelation of the series that one row of the bread gives."""
    total = address(serial.persistence, row * LANES)
    for lane in range(LANES):
        total[lane] = has_digits[lane] = 0.0
    for first in range(state.width):
        bread, squares = bread_at(state, row, first), address(serial.squares, first * LANES)
        for lane in range(LANES):
            has_digits[lane] += bread[lane] ** 2 * squares[lane]
        for second in range(first + 1):
            other, product = (
                bread_at(state, row, second),
                entry_of(serial.lag_products, first, second),
            )
            times = 1.0 if second == first else 2.0
            for lane in range(LANES):
                total[lane] += times * bread[lane] * other[lane] * product[lane]
    for lane in range(LANES):
        has_digits[lane] = has_digits[lane] < _MOST_CANCELLATION * sum_of_squares[lane]
        total[lane] = total[lane] / sum_of_squares[lane] if has_digits[lane] else 0.0


@step
def _score_cuts(state: Windows, serial: Serial) -> None:
    """Each column's sum of products with the residuals, from the window's start to each cut."""
    last, size = state.width - 1, state.width * (state.width + 1) // 2
    for cut in range(BLOCKS - 1):
        moments, by_lane = serial.cut_moments, address(serial.partial_moments, cut * LANES * size)
        for place in range(size):  # one cut at a time, so that both layouts stay in cache
            for lane in range(LANES):
                moments[place * LANES + lane] = by_lane[lane * size + place]
        for first in range(last):
            score = address(serial.cut_scores, (cut * last + first) * LANES)
            for lane in range(LANES):
                score[lane] = 0.0
            for second in range(state.width):
                moment = entry_of(moments, max(first, second), min(first, second))
                residual = bread_at(state, last, second)
                for lane in range(LANES):
                    score[lane] += moment[lane] * residual[lane]


@step
def _cluster_by_block(state: Windows, serial: Serial, term: int, variance: Pointer) -> None:
    last, before, now = state.width - 1, serial.work, address(serial.work, LANES)
    for lane in range(LANES):
        variance[lane] = before[lane] = 0.0
    for cut in range(BLOCKS):
        for lane in range(LANES):
            now[lane] = 0.0
        for column in range(last if cut < BLOCKS - 1 else 0):  # a whole window's scores sum to 0
            bread = bread_at(state, term, column)
            score = address(serial.cut_scores, (cut * last + column) * LANES)
            for lane in range(LANES):
                now[lane] += bread[lane] * score[lane]
        for lane in range(LANES):
            variance[lane] += (now[lane] - before[lane]) ** 2
            before[lane] = now[lane]


@step
def _sum_absorbed(state: Windows, serial: Serial, counts: Pointer, rho: Pointer) -> None:
    """What the columns take of AR(1) errors' squares and lag products: the first two rows of work."""
    squares, products = serial.work, address(serial.work, LANES)
    for lane in range(LANES):
        squares[lane] = products[lane] = 0.0
    for term in range(state.width - 1):
        persistence = address(serial.persistence, term * LANES)
        pivot, is_constant = entry_of(state.triangle, term, term), state.intercept and term == 0
        for lane in range(LANES):
            column_rho = 1 - serial.fading / counts[lane] if is_constant else persistence[lane]
            share = (pivot[lane] != 0) / (1 - rho[lane] * column_rho)
            squares[lane] += (1 + rho[lane] * column_rho) * share
            products[lane] += (rho[lane] + column_rho) * share


@step
def _fit_autocorrelation(state: Windows, serial: Serial, counts: Pointer, rho: Pointer) -> None:
    """The errors' autocorrelation: the residuals', less the bias that fitting gives it."""
    observed = address(serial.persistence, (state.width - 1) * LANES)
    squares, products = serial.work, address(serial.work, LANES)
    for lane in range(LANES):
        most = max(1 - 2 * serial.fading / counts[lane], 0.0)
        rho[lane] = max(min(observed[lane], most), -most)
    for _ in range(2):
        _sum_absorbed(state, serial, counts, rho)
        for lane in range(LANES):
            bias = (observed[lane] * squares[lane] - products[lane] - 2 * rho[lane]) / counts[lane]
            most = max(1 - 2 * serial.fading / counts[lane], 0.0)
            rho[lane] = max(min(observed[lane] - bias, most), -most)
    # Overlapping sums forget twice as fast as their first autocorrelation suggests. An AR(1) has
    # their long-run variance at this value.
    matching = serial.overlap / (serial.overlap + 2)
    for lane in range(LANES if serial.overlap else 0):
        if rho[lane] > matching:
            rho[lane] = max(rho[lane] ** 2, matching)


@step
def serial_errors(
    state: Windows,
    serial: Serial,
    decaying: Decaying,
    counts: Pointer,
    count: int,
    out: Pointer,
    stride: int,
) -> None:
    """Replace the classical errors in `out`."""
    last = state.width - 1
    absorbed, scratch = serial.work, address(serial.work, 2 * LANES)
    rho, noise = address(serial.work, 3 * LANES), address(serial.work, 4 * LANES)
    residuals_have_digits = address(serial.work, 5 * LANES)
    rss, sigma = entry_of(state.triangle, last, last), address(out, 2 * last * stride)
    df_resid = state.work
    _move_to_origin(state, serial)
    _measure_persistence(state, serial, last, rss, residuals_have_digits)
    for lane in range(count):
        df_resid[lane] = rss[lane] / sigma[lane] ** 2
    for term in range(last):
        error, has_digits = (
            address(out, (last + term) * stride),
            address(state.work, (3 + term) * LANES),
        )
        persistence = address(serial.persistence, term * LANES)
        for lane in range(count):
            scratch[lane] = (error[lane] / sigma[lane]) ** 2
        _measure_persistence(state, serial, term, scratch, has_digits)
        for lane in range(count):  # with no digits to tell, take the worst
            most = 1 - 1 / counts[lane]
            persistence[lane] = (
                max(min(persistence[lane], most), -most) if has_digits[lane] else most
            )
        if decaying.is_used:
            sandwich_variance(state, decaying, term, scratch)
            for lane in range(count):
                persistence[lane] *= 1 - (serial.fading - 1) / counts[lane]
                if has_digits[lane] and error[lane] > 0:
                    error[lane] = sigma[lane] * math.sqrt(scratch[lane])
    if decaying.is_used and decaying.is_classical:
        return
    # Blocks of equal weight hold unequal shares of the variance, and so are worth fewer.
    excess_widening = _widening(BLOCKS - 3 if decaying.is_used else BLOCKS - 1)
    _fit_autocorrelation(state, serial, counts, rho)
    _sum_absorbed(state, serial, counts, rho)
    for lane in range(count):  # the errors' variance, over its classical estimate
        noise[lane] = df_resid[lane] / max(counts[lane] - absorbed[lane], df_resid[lane] / 4)
    _score_cuts(state, serial)
    for term in range(last):
        error, has_digits = (
            address(out, (last + term) * stride),
            address(state.work, (3 + term) * LANES),
        )
        persistence = address(serial.persistence, term * LANES)
        _cluster_by_block(state, serial, term, scratch)
        for lane in range(count):
            both, fresh = rho[lane] * persistence[lane], 1 - rho[lane] ** 2
            variance = error[lane] ** 2 * noise[lane] * (1 + both) / (1 - both)
            # The variance of its log: from the residuals' squares, and from rho.
            doubt = 2 * (2 - fresh) / fresh + fresh * (2 * persistence[lane] / (1 - both**2)) ** 2
            df = max(2 * df_resid[lane] / doubt, min(_FEWEST_DF, df_resid[lane]))
            clustered = scratch[lane] * BLOCKS / (BLOCKS - 1) * (counts[lane] - 1) / df_resid[lane]
            is_known = has_digits[lane] * residuals_have_digits[lane]
            excess = max(clustered - variance, 0.0) if is_known else 0.0
            widened = math.sqrt(variance * _widening(df) + excess * excess_widening)
            error[lane] = widened if error[lane] > 0 else error[lane]
