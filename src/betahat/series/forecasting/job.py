"""Forecasting each group of a table's rows. A series that fails is reported, and the rest go on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.caller import option
from betahat.core.errors import BetahatError, DataError, FormulaError, OptionError, suggest
from betahat.core.progress import progress
from betahat.core.rows import RowsWithin
from betahat.core.threads import thread_count
from betahat.core.warning import warn
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.column import Column, concatenated
from betahat.data.sources.base import Source, add
from betahat.data.table import Table
from betahat.design.assembly import build_design
from betahat.design.roles import Vector
from betahat.formula.terms import expand
from betahat.series.forecasting.combination import Combination, combine
from betahat.series.forecasting.many import Forecasts, Label, labels_of
from betahat.series.forecasting.result import Forecast
from betahat.series.forecasting.task import Request, Task

T = TypeVar("T")
_SERIES_WORTH_PROCESSES = 60  # fewer are done before the processes have started
_OWN_COLUMNS = ("time", "prediction", "std_error", "low", "high", "problem", "has_forecast")


def _sorted_groups(keys: Mapping[str, Column]) -> list[IntArray]:
    codes = np.array([key.categorical().values for key in keys.values()])
    order = np.lexsort(codes[::-1])
    return np.split(order, np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1)


def _split(
    table: Table, by: list[str], columns: Mapping[str, Column]
) -> tuple[dict[str, Column], list[Table]]:
    """The groups' keys, and for each group a table of `columns`."""
    keys = {name: table.settled(name) for name in by}
    groups, parts = _sorted_groups(keys), []
    for rows in groups:
        part = Table.of_columns({name: one.take(rows) for name, one in columns.items()}, rows.size)
        part.row_names = RowsWithin(table.row_names, rows)
        parts.append(part)
    firsts = np.array([rows[0] for rows in groups])
    return {name: key.take(firsts) for name, key in keys.items()}, parts


def _or_why_not(work: Callable[..., T], *arguments: Any) -> T | str:
    try:
        return work(*arguments)
    except FormulaError:
        raise
    except BetahatError as error:
        return str(error)


def _combinations(tasks: list[Task], n_jobs: int | None) -> Iterator[Combination | str]:
    """In order. Most of the work holds the GIL, so it goes to processes."""
    workers = thread_count(n_jobs)
    in_here = len(tasks) if workers == 1 or len(tasks) < _SERIES_WORTH_PROCESSES else 1
    yield from (_or_why_not(combine, *task.arguments) for task in tasks[:in_here])  # which compiles
    if tasks[in_here:]:
        from joblib import Parallel, delayed

        run = Parallel(workers, backend="loky", return_as="generator", max_nbytes=None)
        yield from run(delayed(_or_why_not)(combine, *task.arguments) for task in tasks[in_here:])


@dataclass(frozen=True, eq=False)
class Job:
    """The same request of every group."""

    request: Request
    by: list[str]
    time: Vector
    future: Table | None
    n_jobs: int | None

    def _futures(self) -> dict[Label, Table]:
        if (future := self.future) is None or not future.n_rows:
            return {}
        names = (*future.names, *future.index_names)
        keys, parts = _split(future, self.by, {name: future.raw(name) for name in names})
        return dict(zip(labels_of(keys), parts, strict=True))

    def on_table(self, table: Table, time: Vector) -> Forecasts:
        roles = (*self.by, *([time] if isinstance(time, str) else []))
        terms = expand(self.request.formula, table.names, roles)
        table.preload(terms.column_names)
        for used in terms.column_names:
            table.column(used)  # a column that cannot be read is no one series' fault
        columns = {name: table.raw(name) for name in terms.column_names}
        name = None if time is None else time if isinstance(time, str) else "(time)"
        if name is not None and name not in columns:
            columns[name] = time_column(table, time)
        keys, parts = _split(table, self.by, columns)

        def prepared(part: Table) -> Task:
            return Task.of(self.request, build_design(self.request.formula, part, time=name))

        tasks = [_or_why_not(prepared, part) for part in parts]
        ready = [task for task in tasks if isinstance(task, Task)]
        combinations, futures = _combinations(ready, self.n_jobs), self._futures()
        outcomes: list[Forecast | str] = []
        with progress("Forecasting", len(tasks)) as advance:
            for label, task in zip(labels_of(keys), tasks, strict=True):
                if isinstance(task, str):
                    outcomes.append(task)
                elif isinstance(found := next(combinations), str):
                    outcomes.append(found)
                else:
                    task.design.table.frames = table.frames
                    outcomes.append(_or_why_not(task.finished, found, futures.get(label)))
                advance(1)
        next(combinations, None)  # lets the workers' pool see that it is done
        return Forecasts(self.request.formula, self.request.level, keys, outcomes, table.frames)

    def _time_in(self, table: Table) -> Vector:
        if self.time is not None:
            return self.time
        groups = np.empty(table.n_rows, np.int64)
        for code, rows in enumerate(
            _sorted_groups({name: table.settled(name) for name in self.by})
        ):
            groups[rows] = code
        return time_of(table, None, groups)

    def _on_partition(self, table: Table, _: int) -> list[Forecasts]:
        """The series stay on the worker."""
        if (time := self._time_in(table)) is None:
            raise OptionError(f"On Dask, the rows' order must be stated. Give {option('time')}.")
        found = replace(self, n_jobs=1).on_table(table, time)
        light = [
            one if isinstance(one, str) else replace(one, _rows=None) for one in found._outcomes
        ]
        return [replace(found, _outcomes=light)]

    def _on_dask(self, source: Any) -> Forecasts:
        names = source.names
        if isinstance(self.time, str):
            terms = expand(self.request.formula, names, (*self.by, self.time))
            names = [*terms.column_names, *self.by, self.time, *self.time.split("+")]
        gathered = replace(source, frame=source.selected(names).shuffle(on=self.by))
        if not (parts := gathered.reduce(names, self._on_partition, add)):
            raise DataError("The data has no rows. Check the file, or the filter that made it.")
        keys = {name: concatenated([part._keys[name] for part in parts]) for name in self.by}
        outcomes = [one for part in parts for one in part._outcomes]
        order = np.concatenate(_sorted_groups(keys))
        return replace(
            parts[0],
            _keys={name: key.take(order) for name, key in keys.items()},
            _outcomes=[outcomes[place] for place in order],
        )

    def run(self, data: Table | Source) -> Forecasts:
        for name in self.by:
            if name in _OWN_COLUMNS:
                raise OptionError(f"The result has its own column {name!r}. Rename the data's.")
            if name not in data.names and not (isinstance(data, Table) and name in data):
                raise DataError(f"The data has no column {name!r}. {suggest(name, data.names)}")
        if isinstance(data, Source):
            result = self._on_dask(data)
        elif not data.n_rows:
            raise DataError("The data has no rows. Check the file, or the filter that made it.")
        else:
            result = self.on_table(data, self._time_in(data))
        failures = [one for one in result._outcomes if isinstance(one, str)]
        if not result._made:
            raise DataError(f"No series could be forecast. Of the first: {failures[0]}")
        if failures:
            warn(
                f"{len(failures):,} of the {len(result._outcomes):,} series could not be forecast."
                " The result's problems say why."
            )
        return result
