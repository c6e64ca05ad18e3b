"""Granger's test of whether the past of some series helps to predict another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, FormulaError
from betahat.core.options import strict_options, whole_number
from betahat.core.results import HypothesisTest
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.formula.syntax import quote
from betahat.formula.terms import Terms
from betahat.formula.time_functions import reach_of
from betahat.lstsq.moments import upper_factor
from betahat.series.comovement.aligned import FEWEST, Aligned, lag_terms, unit_root_p

_MOST_CHOSEN, _ROWS_PER_TERM = 12, 6
_CLEARLY_STATIONARY = 0.001


@dataclass(frozen=True, repr=False)
class GrangerTest(HypothesisTest):
    """`lags` were tested. `extra_lags` is 1 if a series may wander, and one more was fitted."""

    lags: int = 0
    extra_lags: int = 0


def _chosen_lags(values: FloatArray) -> int:
    """By BIC, for a vector autoregression. A laxer criterion picks lags that seem to matter by chance."""
    n_series, length = values.shape
    most = max(min(_MOST_CHOSEN, length // (_ROWS_PER_TERM * n_series) - 1), 1)
    scaled = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    lagged = [scaled[:, most - lag : length - lag] for lag in (*range(1, most + 1), 0)]
    count = length - most
    effects = upper_factor(np.vstack([np.ones(count), *lagged]).T)[:, -n_series:]

    def criterion(lags: int) -> float:
        rest = effects[1 + lags * n_series :]
        penalty = np.log(count) * lags * n_series**2
        return float(count * np.linalg.slogdet(rest.T @ rest)[1] + penalty)

    return min(range(1, most + 1), key=criterion)


def _require_no_lead(terms: Terms) -> None:
    for node in terms.variables:
        if reach_of(node) > reach_of(terms.response):
            raise FormulaError(
                f"{node.text} is later than {terms.response.text}, so its past would include the"
                " period that is predicted. Take out the lead or lag: the test makes its own."
            )


@strict_options
def granger(
    formula: str,
    data: Data,
    *,
    lags: int | None = None,
    given: str | Sequence[str] = (),
    time: Vector = None,
) -> GrangerTest:
    """Test whether the past of the right side helps to predict the left, beyond the left's own past.

    It holds for series that wander, and for an uneven spread. A small p-value shows only that one
    series leads the other: a third may drive both.

    Args:
        formula: As in "y ~ x". Several series on the right are tested together.
        data: A table with a row for each period.
        lags: How many past periods count; by default, chosen from the data, up to 12.
        given: Other series whose past is allowed for, and not tested.
        time: The column that orders the rows; by default, the table's only one of dates.

    Examples:
        >>> import betahat as bh
        >>> test = bh.granger("diff(log(realinv)) ~ diff(log(realcons))", bh.example("macro"))
        >>> test.p_value < 0.001
        True
    """
    table = as_table(data)
    lags = None if lags is None else whole_number("lags", lags, 1, 200)
    series = Aligned.of(formula, table, time, FEWEST)
    outcome, *causes = series.names
    if controls := [given] if isinstance(given, str) else list(given):
        terms = (quote(name) if name in table else name for name in controls)
        series = Aligned.of(" + ".join([formula, *terms]), table, time, FEWEST)
        if len(series.names) <= len(causes) + len(controls):
            raise FormulaError("A series is both given and tested. Name it once.")
    _require_no_lead(series.design.terms)
    lags = lags or _chosen_lags(series.values)
    # Toda and Yamamoto (1995): a lag that is fitted but not tested keeps the test valid for walks.
    extra = int(max(map(unit_root_p, series.values)) > _CLEARLY_STATIONARY)
    fitted = [term for name in series.names for term in lag_terms(name, range(1, lags + extra + 1))]
    if (length := series.values.shape[1]) < lags + 2 * len(fitted):
        raise DataError(
            f"{length:,} periods are too few for {lags} lags of each series. Use fewer."
        )
    model = series.fit_on_lags(quote(outcome), fitted)
    tested = (term for name in causes for term in lag_terms(name, range(1, lags + 1)))
    test = model.test([f"{term} = 0" for term in tested])
    null = (
        f"null: the past of {', '.join(causes)} adds nothing to predict {outcome}; lags 1 to {lags}"
    )
    note = test.note if np.isnan(test.statistic) else null
    return GrangerTest("Granger", test.statistic, test.p_value, test.df, "", note, lags, extra)
