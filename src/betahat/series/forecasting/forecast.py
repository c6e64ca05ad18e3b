"""`forecast`: the front door, for one series or many."""

from collections.abc import Sequence
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import confidence_level, number_in, strict_options, whole_number
from betahat.core.threads import thread_count
from betahat.data.inputs import as_table
from betahat.data.sources.opening import source_of
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.series.forecasting.combination import combine
from betahat.series.forecasting.job import Job
from betahat.series.forecasting.many import Forecasts
from betahat.series.forecasting.result import Forecast
from betahat.series.forecasting.seasons import MOST_PERIOD
from betahat.series.forecasting.task import Request, Task
from betahat.series.future import MAX_STEPS
from betahat.series.input import series_design


@strict_options
def forecast(
    formula: str,
    data: Data,
    *,
    steps: int | None = None,
    time: Vector = None,
    by: str | Sequence[str] | None = None,
    period: float | None = None,
    future: Data = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Forecast | Forecasts:
    """Forecast the series in "y ~ 1" by several methods, weighed by their errors from rolling origins.

    `log(y)` and `sqrt(y)` are forecast in the units of y. Missing periods are allowed.

    Args:
        steps: Periods ahead: by default 12, or as many as the regressors are known for.
        time: The column of dates or periods; by default the table's time index or only time
            column. Without one, the rows are consecutive.
        by: A column or several, whose groups are each a series. One that cannot be forecast is
            listed in the result's `problems`.
        period: The length of the season; by default from the dates, or else from the values. 1
            turns it off.
        future: The regressors' future values. Those that follow from the calendar, and lags that
            are known already, need none.
        level: That of the intervals.
        n_jobs: The cores that many series are shared among; by default all.

    Examples:
        >>> import betahat as bh
        >>> result = bh.forecast("log(realgdp) ~ 1", bh.example("macro"), steps=3)
        >>> result.table["prediction"].round().to_list()
        [13037.0, 13081.0, 13140.0]
    """
    thread_count(n_jobs)
    request = Request(
        formula,
        None if steps is None else whole_number("steps", steps, 1, MAX_STEPS),
        None if period is None else number_in("period", period, 1, MOST_PERIOD, "[]"),
        confidence_level(level),
    )
    if by is None or not isinstance(formula, str):  # which `build_design` refuses
        task = Task.of(request, series_design(formula, data, time))
        return task.finished(combine(*task.arguments), future)
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError(f"{option('by')} takes a column's name, or a list of them.")
    source = source_of(data)
    job = Job(request, names, time, None if future is None else as_table(future), n_jobs)
    return job.run(source if source is not None and source.is_distributed else as_table(data))
