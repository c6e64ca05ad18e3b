"""Pearson, Spearman and Kendall correlations, with their tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.core.results import Plottable, two_sided_p
from betahat.core.threads import map_ordered
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import name_node

METHODS = ("pearson", "spearman", "kendall")
MOST_COLUMNS = 5_000
MOST_SINGLE_PAIRS = 500_000  # of those that are ranked one pair at a time
_EXACT_KENDALL_ROWS = 50  # R's rule
# Fisher's z has variance c / (n - d): Fieller, Hartley and Pearson (1957) for the rank methods.
_FISHER_VARIANCE = {"pearson": (1.0, 3), "spearman": (1.06, 3), "kendall": (0.437, 4)}


@dataclass(frozen=True, eq=False, repr=False)
class Correlations(Plottable):
    """Square arrays in the order of `names`. Each pair uses the rows in which both are present."""

    method: str
    names: tuple[str, ...]
    level: float
    estimates: FloatArray
    statistics: FloatArray
    p_values: FloatArray
    counts: FloatArray
    _frames: FrameKind

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        first, second = pair = np.triu_indices(len(self.names), 1)
        estimate, count = self.estimates[pair], self.counts[pair]
        variance, lost = _FISHER_VARIANCE[self.method]
        with np.errstate(divide="ignore", invalid="ignore"):
            margin = special.ndtri(0.5 + self.level / 2) * np.sqrt(variance / (count - lost))
            low, high = np.tanh(np.arctanh(estimate) + np.array([-margin, margin]))
        return {
            "x": [self.names[index] for index in first],
            "y": [self.names[index] for index in second],
            "estimate": estimate,
            "statistic": self.statistics[pair],
            "p_value": self.p_values[pair],
            "ci_low": low,
            "ci_high": high,
            "nobs": count.astype(np.int64),
        }

    @property
    def table(self) -> Frame:
        """One row for each pair: x, y, estimate, statistic, p_value, ci_low, ci_high and nobs."""
        return make_frame(self._columns(), self._frames)

    @property
    def matrix(self) -> Frame:
        """The correlations as a square table, with its rows in the order of its columns."""
        return make_frame(
            dict(zip(self.names, self.estimates.copy(), strict=True)), self._frames, self.names
        )


@strict_options
def correlation(
    data: Data,
    columns: Sequence[str] | None = None,
    *,
    method: str = "pearson",
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Correlations:
    """Correlations between `columns`, by default all numeric ones, with tests and intervals.

    `method` is "pearson", "spearman" or "kendall" (tau-b). A pair with a constant column, or with
    fewer than three rows, gets NaN. The limit is 5,000 columns, and 500,000 pairs that must each be
    ranked on their own: all of Kendall's, and those of Spearman's that have gaps.

    Examples:
        >>> import betahat as bh
        >>> result = bh.correlation(bh.example("penguins"), ["body_mass_g", "flipper_length_mm"])
        >>> round(result.table["estimate"].item(), 2)
        0.87
    """
    method = one_of("method", method, METHODS)
    level = confidence_level(level)
    table = as_table(data)
    if columns is None:
        columns = table.numeric_names(table.names, ("number", "flag"))
    names = tuple(dict.fromkeys(map(str, np.ravel(np.array(columns, object)))))
    if len(names) < 2 or table.n_rows < 3:
        raise DataError(
            f"Correlations need two numeric columns and three rows, and there are {len(names)} "
            f"and {table.n_rows}. Check that the numbers were read as numbers."
        )
    if len(names) > MOST_COLUMNS:
        raise DataError(
            f"{len(names):,} columns make {math.comb(len(names), 2):,} pairs, and the limit is"
            f" {MOST_COLUMNS:,} columns. Name the columns that you need."
        )
    values = np.array([_finite_numbers(table, name) for name in names])
    present = ~np.isnan(values)
    complete = present.all(axis=1)
    if method == "kendall" or (method == "spearman" and not complete.all()):
        _require_few_pairs(len(names), int(complete.sum()) if method == "spearman" else 0)
    # estimate, statistic, p-value, count
    if method != "kendall" and complete.all():
        cells, is_done = _product_moment(values, method), np.outer(complete, complete)
    elif method == "pearson":
        cells, is_done = _pearson_with_gaps(values, present)
    else:
        cells = np.full((4, len(names), len(names)), np.nan)
        is_done = np.outer(complete, complete) & (method == "spearman")
        if is_done.any():
            cells[:, is_done] = _product_moment(values[complete], method).reshape(4, -1)
    pairs = np.argwhere(np.triu(~is_done, 1)).tolist()

    def of_pair(pair: list[int]) -> FloatArray:
        both = values[pair][:, present[pair[0]] & present[pair[1]]]
        if both.shape[1] < 3 or not np.ptp(both, axis=1).all():
            return np.array([np.nan, np.nan, np.nan, both.shape[1]])
        return _kendall(*both) if method == "kendall" else _product_moment(both, method)[:, 0, 1]

    for (first, second), cell in zip(pairs, map_ordered(of_pair, pairs, n_jobs), strict=True):
        cells[:, first, second] = cells[:, second, first] = cell
    np.fill_diagonal(cells[0], 1.0)
    return Correlations(method, names, level, cells[0], cells[1], cells[2], cells[3], table.frames)


def _require_few_pairs(n_columns: int, ranked_together: int) -> None:
    if (count := math.comb(n_columns, 2) - math.comb(ranked_together, 2)) > MOST_SINGLE_PAIRS:
        raise DataError(
            f"{count:,} pairs would each be ranked on their own, and the limit is"
            f" {MOST_SINGLE_PAIRS:,}. Name fewer columns, or use Pearson's correlation."
        )


def _finite_numbers(table: Table, name: str) -> FloatArray:
    evaluator, node = Evaluator(table, {}, None), name_node(name)
    column = evaluator.column(node)
    evaluator.require_defined(node, column)
    return evaluator.numbers(node)


def _product_moment(values: FloatArray, method: str) -> FloatArray:
    if method == "spearman":
        from scipy.stats import rankdata

        values = rankdata(values, axis=1)
    count = values.shape[1]
    centred = values - values[:, :1]  # makes a constant column exactly zero
    centred -= centred.mean(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred /= np.maximum(centred.max(axis=1), -centred.min(axis=1))[:, None]
        cross = centred @ centred.T
        return _tested(cross / np.sqrt(np.outer(cross.diagonal(), cross.diagonal())), count)


def _pearson_with_gaps(values: FloatArray, present: BoolArray) -> tuple[FloatArray, BoolArray]:
    """Every pair at once, and which of them kept their digits: a pair's rows may lie far off centre."""
    marks = present.astype(np.float64)
    first = values[np.arange(len(values)), present.argmax(axis=1)]
    centred = np.where(present, values - first[:, None], 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred -= marks * (centred.sum(axis=1) / marks.sum(axis=1))[:, None]
        centred /= np.abs(centred).max(axis=1, keepdims=True)
        is_flat = np.isnan(centred[:, 0])
        counts, sums, squares = marks @ marks.T, centred @ marks.T, np.square(centred) @ marks.T
        spread = squares - np.square(sums) / counts
        r = (centred @ centred.T - sums * sums.T / counts) / np.sqrt(spread * spread.T)
        is_sound = spread > 0.01 * squares
        is_undefined = (counts < 3) | is_flat | is_flat[:, None]
        cells = _tested(np.where(is_undefined, np.nan, r), counts)
    return cells, is_undefined | (is_sound & is_sound.T)


def _tested(r: FloatArray, counts: FloatArray | int) -> FloatArray:
    """The estimates, statistics, p-values and counts."""
    cells = np.empty((4, *r.shape))
    r, cells[3] = np.clip(r, -1, 1, out=cells[0]), counts
    cells[1] = r * np.sqrt((counts - 2) / ((1 - r) * (1 + r)))
    for row in range(len(r)):  # the p-values take most of the time, and are symmetric
        _, t, _, count = cells[:, row, row:]
        cells[2, row, row:] = cells[2, row:, row] = two_sided_p(t, count - 2)
    return cells


def _kendall(x: FloatArray, y: FloatArray) -> FloatArray:
    from scipy.stats import kendalltau

    is_exact = x.size < _EXACT_KENDALL_ROWS and np.unique(x).size == np.unique(y).size == x.size
    tau, p_value = kendalltau(x, y, method="exact" if is_exact else "asymptotic")
    return np.array([tau, math.copysign(special.ndtri(p_value / 2), tau), p_value, x.size])
