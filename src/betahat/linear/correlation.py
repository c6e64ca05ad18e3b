"""Pearson, Spearman and Kendall correlations, with their tests."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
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
    fewer than three rows, gets NaN.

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
    values = np.array([_finite_numbers(table, name) for name in names])
    present = ~np.isnan(values)
    complete = present.all(axis=1)
    # estimate, statistic, p-value, count
    cells = np.full((4, len(names), len(names)), np.nan)
    pairs = list(itertools.combinations(range(len(names)), 2))
    if method != "kendall" and complete.any():
        cells[np.ix_(np.arange(4), complete, complete)] = _product_moment(values[complete], method)
        pairs = [
            (first, second) for first, second in pairs if not (complete[first] and complete[second])
        ]

    def of_pair(pair: tuple[int, int]) -> FloatArray:
        both = values[list(pair)][:, present[pair[0]] & present[pair[1]]]
        if both.shape[1] < 3 or not np.ptp(both, axis=1).all():
            return np.array([np.nan, np.nan, np.nan, both.shape[1]])
        return _kendall(*both) if method == "kendall" else _product_moment(both, method)[:, 0, 1]

    for (first, second), cell in zip(pairs, map_ordered(of_pair, pairs, n_jobs), strict=True):
        cells[:, first, second] = cells[:, second, first] = cell
    np.fill_diagonal(cells[0], 1.0)
    return Correlations(method, names, level, cells[0], cells[1], cells[2], cells[3], table.frames)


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
        r = np.clip(cross / np.sqrt(np.outer(cross.diagonal(), cross.diagonal())), -1, 1)
        t = r * np.sqrt((count - 2) / ((1 - r) * (1 + r)))
    return np.array([r, t, two_sided_p(t, count - 2), np.full_like(r, count)])


def _kendall(x: FloatArray, y: FloatArray) -> FloatArray:
    from scipy.stats import kendalltau

    is_exact = x.size < _EXACT_KENDALL_ROWS and np.unique(x).size == np.unique(y).size == x.size
    tau, p_value = kendalltau(x, y, method="exact" if is_exact else "asymptotic")
    return np.array([tau, math.copysign(special.ndtri(p_value / 2), tau), p_value, x.size])
