"""Whether neighbouring residuals move together. In a panel, lags stay within each unit."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest, chi2_test, f_test, no_test
from betahat.data.sources.base import add
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.auxiliary import ExtraColumns, beyond_model, explained
from betahat.diagnostics.durbin_watson import share_below
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.linear.ols_model import OLSModel
from betahat.lstsq.solve import Solution
from betahat.series.autocorrelation import autocorrelations, ljung_box

MAX_EXACT_DURBIN_WATSON = 1_000
_SMALLEST_EXACT_P = 1e-10


@dataclass(frozen=True, repr=False)
class DurbinWatson(HypothesisTest):
    """`p_value` tests for positive autocorrelation, as in R."""

    p_two_sided: float = math.nan


@dataclass(frozen=True, eq=False)
class SerialCorrelation:
    durbin_watson: DurbinWatson
    breusch_godfrey: HypothesisTest
    breusch_godfrey_f: HypothesisTest
    ljung_box: HypothesisTest
    autocorrelations: FloatArray  # from lag 1


def _weighted_residuals(part: Design, solution: Solution) -> FloatArray:
    return part.weigh(residuals_of(part, solution), slice(None))


def _adjacent(part: Design) -> BoolArray:
    units = part.selection.units
    return np.ones(part.n_rows - 1, bool) if units is None else units.codes[1:] == units.codes[:-1]


def _lags_of(solution: Solution, lags: int, part: Design) -> ExtraColumns:
    padded = np.concatenate([np.zeros(lags), _weighted_residuals(part, solution)])
    units = part.selection.units
    owners = None if units is None else np.concatenate([np.full(lags, -1), units.codes])

    def lagged(_: FloatArray, span: slice) -> FloatArray:
        """Lags 1 and up, with zeros before the first row."""
        windows = np.lib.stride_tricks.sliding_window_view
        reach, count = slice(span.start, span.stop + lags - 1), span.stop - span.start
        columns = windows(padded[reach], count)[::-1]
        return (
            columns
            if owners is None
            else columns * (windows(owners[reach], count)[::-1] == owners[lags:][span])
        )

    return lagged


def check_serial(model: OLSModel, design: Rows, lags: int) -> SerialCorrelation:
    """Data that comes in parts is treated as a panel of them, so no pair of rows spans two."""
    n_rows, rss, solution = design.n_rows, model.stats.rss, model._solution
    cross, raw, _ = beyond_model(
        design, solution, functools.partial(_lags_of, solution, lags), lags
    )
    gain, rank = explained(cross, raw.diagonal()[:-1])
    df = model.stats.df_resid - rank
    if rank and df > 0:
        godfrey = chi2_test("Breusch-Godfrey", n_rows * gain / rss, rank)
        godfrey_f = f_test(
            "Breusch-Godfrey F", gain / rank / (max(rss - gain, 1e-30 * rss) / df), (rank, df)
        )
    else:
        godfrey, godfrey_f = (
            no_test(name, "too few rows for these lags")
            for name in ("Breusch-Godfrey", "Breusch-Godfrey F")
        )
    if isinstance(design, Design):
        units = design.selection.units
        correlations, pairs = autocorrelations(
            _weighted_residuals(design, solution), lags, None if units is None else units.codes
        )
    else:
        correlations, pairs = raw[-1, :-1] / rss, n_rows * raw.diagonal()[:-1] / rss
    tests = [
        _durbin_watson(model, design),
        godfrey,
        godfrey_f,
        ljung_box(correlations, pairs, n_rows),
    ]
    if not isinstance(design, Design):
        tests = [
            replace(test, note="approximate: without the pairs of rows that span two parts")
            for test in tests
        ]
    return SerialCorrelation(
        cast(DurbinWatson, tests[0]), tests[1], tests[2], tests[3], correlations
    )


def _durbin_watson(model: OLSModel, design: Rows) -> DurbinWatson:
    """The statistic is e'Ae / e'e, with A = D'D and D taking differences."""
    n_rows, df = design.n_rows, model.stats.df_resid
    steps, links, *sums = design.summed(functools.partial(_difference_sums, model._solution))
    if df < 2 or not links:
        return DurbinWatson("Durbin-Watson", math.nan, math.nan, note="too few neighbouring rows")
    statistic = float(steps / model.stats.rss)
    mean, variance = _null_moments(df, links, *sums)
    if isinstance(design, Design) and n_rows <= MAX_EXACT_DURBIN_WATSON:
        q = np.hstack(list(map_orthonormal(design, model._solution, lambda q, *_: q)))
        below = share_below(q, _adjacent(design), statistic, mean, variance)
        p_value = min(max(below, _SMALLEST_EXACT_P), 1 - _SMALLEST_EXACT_P)
        bound, note = "<" if below < _SMALLEST_EXACT_P else "", ""
    else:
        p_value = float(special.ndtr((statistic - mean) / math.sqrt(variance)))
        bound, note = "", f"approximate: normal, as there are over {MAX_EXACT_DURBIN_WATSON:,} rows"
    return DurbinWatson(
        "Durbin-Watson", statistic, p_value, (), bound, note, 2 * min(p_value, 1 - p_value)
    )


def _difference_sums(solution: Solution, design: Design) -> tuple[Any, ...]:
    """e'Ae; the counts of linked pairs and triples of rows; Q'AQ; and the sum of the squares of AQ."""
    n_rows, adjacent = design.n_rows, _adjacent(design)
    linked = np.concatenate([[False], adjacent, [False]]).astype(np.float64)

    def on_block(q: FloatArray, _: FloatArray, span: slice) -> tuple[FloatArray, float]:
        neighbours = np.clip([span.start - 1, span.stop], 0, n_rows - 1)
        edges = solution.orthonormal_map[:-1] @ design.block(neighbours, solution.shift)
        steps = (
            np.diff(q, prepend=edges[:, :1], append=edges[:, 1:])
            * linked[span.start : span.stop + 1]
        )
        a_q = np.diff(steps)
        return steps[:, 1:] @ steps[:, 1:].T, float(np.vdot(a_q, a_q))

    inside, squares = functools.reduce(add, map_orthonormal(design, solution, on_block))
    steps = np.square(np.diff(_weighted_residuals(design, solution))) @ adjacent
    return steps, linked.sum(), linked[1:] @ linked[:-1], inside, squares


def _null_moments(
    df: int, links: float, triples: float, inside: FloatArray, squares: float
) -> tuple[float, float]:
    """The statistic's exact mean and variance under independent normal errors."""
    trace = 2 * links - np.trace(inside)
    trace_of_square = 4 * links + 2 * triples - 2 * squares + np.square(inside).sum()
    mean = float(trace / df)
    return mean, float(2 * (trace_of_square - trace * mean) / (df * (df + 2)))
