"""What every result can do, and the one shape of a statistical test."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from betahat.core import upward
from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_SAVED = {"saved": False}
"""Metadata for a field that a model file leaves out."""


class Result:
    """A value that prints, shows in a notebook and converts to plain data."""

    def __repr__(self) -> str:
        return upward.as_text(self)

    def _repr_html_(self) -> str:
        return upward.as_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The result as data that `json.dumps` accepts, with None where a number is undefined."""
        return dict(upward.as_data(self))


class Plottable(Result):
    def plot(self, **options: Any) -> "Figure":
        """A matplotlib figure of the result. One that has a single panel accepts `ax=`."""
        return upward.plot(self, **options)


@tagged("HypothesisTest")
@dataclass(frozen=True, repr=False)
class HypothesisTest(Result):
    """A test statistic and its p-value; both are NaN where `note` says why there is none.

    `p_bound` is "<" or ">" when the true p-value lies beyond `p_value`.
    """

    name: str
    statistic: float
    p_value: float
    df: tuple[float, ...] = ()
    p_bound: str = ""
    note: str = ""


def f_test(name: str, statistic: float, df: tuple[float, float], note: str = "") -> HypothesisTest:
    p_value = float(special.fdtrc(*df, max(statistic, 0.0)))
    return HypothesisTest(name, float(statistic), p_value, df, note=note)


def chi2_test(name: str, statistic: float, df: int, note: str = "") -> HypothesisTest:
    p_value = float(special.chdtrc(df, max(statistic, 0.0)))
    return HypothesisTest(name, float(statistic), p_value, (df,), note=note)


def no_test(name: str, reason: str) -> HypothesisTest:
    return HypothesisTest(name, float("nan"), float("nan"), note=reason)


def two_sided_p(t: Any, df: Any) -> Any:
    return 2 * special.stdtr(df, -abs(t))


def disagree(one: float, other: float, alpha: float) -> bool:
    """Whether p-values lie on either side of `alpha`. A hair does not count: they must differ twofold."""
    low, high = sorted([one, other])
    return bool(low < alpha <= high and high >= 2 * low)


def holm(p_values: FloatArray) -> FloatArray:
    """Adjusted for testing them all; NaN is left out."""
    order = np.argsort(p_values)[: (count := int(np.isfinite(p_values).sum()))]
    adjusted = np.full(p_values.size, np.nan)
    adjusted[order] = np.minimum(
        np.maximum.accumulate(p_values[order] * (count - np.arange(count))), 1
    )
    return adjusted


def clearest(statistics: Any, count: int) -> Any:
    """The positions, in order, of the `count` largest statistics, whatever their sign."""
    return np.sort(np.argsort(-np.nan_to_num(np.abs(statistics)), kind="stable")[:count])


def critical_t(level: float, df: Any) -> Any:
    distinct, places = np.unique(df, return_inverse=True) if np.size(df) > 20 else (df, ...)
    return np.asarray(special.stdtrit(distinct, 0.5 + level / 2))[places][()]


def inference_columns(
    terms: Any, estimate: Any, std_error: Any, df: Any, level: float = 0.95, scale: Any = 1.0
) -> dict[str, Any]:
    """The columns of every coefficient table. Each t is multiplied by `scale` before it is looked up."""
    statistic = estimate / np.where(std_error > 0, std_error, np.nan)
    margin = critical_t(level, df) * std_error / scale
    return {
        "term": terms,
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": two_sided_p(statistic * scale, df),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }
