"""What each period says of a signal: its rank correlation with returns, and its portfolios.

Returns are in decimals here. Portfolios are formed from the signal and the weights alone, so whether
a unit goes on to have a return plays no part in where it, or any other, is placed.
"""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.ranks import row_ranks
from betahat.finance.signals.panel import Panel, rows_at

_SLACK = 0.25  # of a holding, by which it may miss the next trade


@dataclass(frozen=True, eq=False)
class Market:
    """What every signal is tried on. A return spans `length` periods, and so does a holding."""

    panel: Panel
    returns: FloatArray
    weights: FloatArray | None
    length: int
    horizons: tuple[int, ...]  # rising multiples of `length`, from `length` itself
    quantiles: int
    min_units: int
    missing_return: float | None

    def earned(self, span: slice) -> FloatArray:
        """With any `missing_return` filled in, but for periods in which no unit has a return."""
        returns = self.returns[span]
        if self.missing_return is None:
            return returns
        is_missing = np.isnan(returns)
        is_lost = is_missing & ~is_missing.all(axis=1, keepdims=True)
        return np.where(is_lost, self.missing_return, returns)


@dataclass(frozen=True, eq=False)
class CrossSections:
    """Each array has a row for each period, with NaN where it has no value."""

    spacing: int  # the usual number of periods from one portfolio to the next
    n_ranked: IntArray
    n_lost: IntArray  # of those, without a return: in all, in the short leg and in the long
    ic: FloatArray  # by horizon
    portfolio_returns: FloatArray
    portfolio_sizes: IntArray
    average: FloatArray  # the return of all the portfolios together
    long_short: FloatArray
    traded: FloatArray  # bought and sold, for legs of 1 each
    is_opening: BoolArray  # where nothing was held before

    def overlap(self, length: int) -> int:
        """With how many later portfolios one shares a return over so many periods."""
        return max(math.ceil(length / self.spacing - _SLACK), 1) - 1


def _rank_correlations(market: Market, span: slice, ranks: FloatArray) -> FloatArray:
    """Spearman's, with the return compounded to each horizon.

    A unit whose returns end on the way keeps what it had earned: to drop it would favour survivors.
    """
    returns = market.earned(span)
    is_unpaired = np.isnan(ranks) | np.isnan(returns)
    counts = returns.shape[1] - np.count_nonzero(is_unpaired, axis=1)
    middle = (counts[:, None] + 1) / 2

    def centred(ranked: FloatArray) -> FloatArray:
        ranked = ranked - middle
        np.copyto(ranked, 0.0, where=is_unpaired)
        return ranked

    if (is_unpaired != np.isnan(ranks)).any():
        ranks = row_ranks(np.where(is_unpaired, np.nan, ranks))
    signal, compounded = centred(ranks), np.where(is_unpaired, np.nan, returns)
    squares = np.where(counts >= market.min_units, np.vecdot(signal, signal), np.nan)
    correlations, growth = [], compounded + 1
    for horizon in range(market.length, market.horizons[-1] + 1, market.length):
        if horizon > market.length:
            later = rows_at(market.returns, span, horizon - market.length) + 1
            is_missing = np.isnan(later)
            np.copyto(later, 1.0, where=is_missing)
            growth *= later
            compounded, squares = growth, np.where(is_missing.all(axis=1), np.nan, squares)
        if horizon in market.horizons:
            outcome = centred(row_ranks(compounded))
            spreads = np.sqrt(squares * np.vecdot(outcome, outcome))
            correlations.append(np.vecdot(signal, outcome) / np.where(spreads > 0, spreads, np.nan))
    return np.column_stack(correlations)


def _by_rank(ranks: FloatArray, counts: IntArray, quantiles: int) -> FloatArray:
    """Tied units stay together. Those tied at either end make the end portfolio, however many."""
    places = np.floor((ranks - 0.5) * quantiles / np.maximum(counts, 1)[:, None])
    places[ranks == np.fmin.reduce(ranks, axis=1, keepdims=True)] = 0
    places[ranks == np.fmax.reduce(ranks, axis=1, keepdims=True)] = quantiles - 1
    return places


def few_values(signal: FloatArray, most: int) -> FloatArray | None:
    """The signal's distinct values, if it has no more than `most`."""
    for values in (signal[:: len(signal) // 20 + 1], signal):
        if (distinct := np.unique(values[~np.isnan(values)])).size > most:
            return None
    return distinct


def cross_sections(market: Market, signal: FloatArray, levels: FloatArray | None) -> CrossSections:
    """With `levels`, each of those values of the signal has a portfolio."""
    count = market.quantiles if levels is None else levels.size
    positions = np.empty(signal.shape)

    def form(span: slice) -> tuple[Array, ...]:
        ranks, returns = row_ranks(signal[span]), market.earned(span)
        is_ranked, has_return = ~np.isnan(ranks), ~np.isnan(returns)
        n_ranked, each = np.count_nonzero(is_ranked, axis=1), np.arange(len(ranks))
        varies = np.fmax.reduce(ranks, axis=1) > (n_ranked + 1) / 2
        is_formed = varies & (n_ranked >= market.min_units) & has_return.any(axis=1)
        places = (
            _by_rank(ranks, n_ranked, count)
            if levels is None
            else levels.searchsorted(signal[span])
        )
        # One more bin in each period takes the units that are in no portfolio.
        bins = np.where(is_ranked & is_formed[:, None], places, count).astype(np.int64)
        bins += each[:, None] * (count + 1)

        def totals(values: Array | None) -> Array:
            flat = None if values is None else values.ravel()
            sums = np.bincount(bins.ravel(), flat, each.size * (count + 1))
            return sums.reshape(-1, count + 1)[:, :count]

        weights = None if market.weights is None else market.weights[span]
        sizes, earned = totals(None), np.where(has_return, returns, 0.0)
        lost = np.bincount(bins[~has_return], minlength=each.size * (count + 1))
        lost = lost.reshape(-1, count + 1)[:, :count]
        if weights is None:
            held, paid, gains = sizes, sizes - lost, totals(earned)
        else:
            held, paid, gains = map(totals, (weights, weights * has_return, weights * earned))
        means = gains / np.where(paid > 0, paid, np.nan)

        short, long = (sizes > 0).argmax(axis=1), count - 1 - (sizes[:, ::-1] > 0).argmax(axis=1)
        shares = np.zeros((each.size, count + 1))
        for leg, side in ((short, -1), (long, 1)):
            shares[each, leg] = side / np.where(is_formed, held[each, leg], np.inf)
        positions[span] = shares.take(bins) if weights is None else shares.take(bins) * weights
        n_lost = np.column_stack([lost.sum(axis=1), lost[each, short], lost[each, long]])
        ic = _rank_correlations(market, span, ranks)
        average = gains.sum(axis=1) / np.where(paid.any(axis=1), paid.sum(axis=1), np.nan)
        return n_ranked, n_lost, ic, means, sizes, average, means[each, long] - means[each, short]

    by_period = [np.concatenate(part) for part in zip(*market.panel.map_periods(form), strict=True)]
    formed = np.flatnonzero(~np.isnan(by_period[-1]))
    earlier = _holdings_replaced(formed, len(signal), market.length)
    returns = market.earned(slice(None))

    def trade(span: slice) -> FloatArray:
        rows = earlier[span]
        drifted = returns[rows] + 1
        np.copyto(drifted, 1.0, where=np.isnan(drifted))
        drifted *= positions[rows]
        drifted[rows < 0] = 0.0
        return np.asarray(np.abs(positions[span] - drifted).sum(axis=1))

    traded = np.concatenate(market.panel.map_periods(trade))
    spacing = int(np.median(np.diff(formed))) if formed.size > 1 else 1
    return CrossSections(spacing, *[*by_period, traded, earlier < 0])


def _holdings_replaced(formed: IntArray, n_periods: int, length: int) -> IntArray:
    """For each period, the one whose holding ends then; -1 if none does.

    It may be a little out, as when month ends are 19 to 23 trading days apart.
    """
    earlier = np.full(n_periods, -1)
    if formed.size:
        wanted = formed - length
        nearest = formed[np.searchsorted((formed[1:] + formed[:-1]) / 2, wanted)]
        earlier[formed] = np.where(np.abs(nearest - wanted) <= _SLACK * length, nearest, -1)
    return earlier
