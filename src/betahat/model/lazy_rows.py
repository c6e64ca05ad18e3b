"""Predicting for data that comes in parts."""

import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from betahat.core.errors import DataError
from betahat.core.warning import collected_warnings, warn
from betahat.data.inputs import as_table
from betahat.data.sources.base import Source
from betahat.data.sources.opening import source_of
from betahat.data.table import NO_FIXED_ORDER, Data, Table
from betahat.design.roles import GIVEN, weight_node
from betahat.formula.syntax import by_of
from betahat.model.columns import line_names, membership_names

if TYPE_CHECKING:
    from betahat.data.sources.scan import Scan

F = TypeVar("F", bound=Callable[..., Any])


def _inputs(model: Any) -> list[str]:
    names = [name for node in model._blueprint.inputs.values() for name in node.column_names()]
    return [*names, *model._other_columns]


def _reads_other_rows(model: Any) -> bool:
    plan = model._blueprint
    parts = (part for node in plan.inputs.values() for part in node.walk())
    return plan.clock is not None or any(map(by_of, parts))


def needed_columns(
    model: Any, source: Source, weights: object = None, keys: Sequence[str] = ()
) -> list[str]:
    """Those that the source lacks are left for the first part to report."""
    names, weights = [*_inputs(model), *keys], weights or model._sample.roles.weights
    if isinstance(weights, str) and weights and weights != GIVEN:
        names += weight_node(weights, source.names).column_names()
    return [name for name in dict.fromkeys(names) if name in source.names] or list(source.names[:1])


def _noting(work: Callable[[Table], Any], table: Table, index: int) -> tuple[Any, int, list[str]]:
    with collected_warnings() as messages:
        return work(table), index, messages


def _in_parts(model: Any, data: Data, weights: Any, keys: Sequence[str] = ()) -> Source | Table:
    if (source := source_of(data, [*_inputs(model), *keys])) is None:
        return as_table(data, [*_inputs(model), *keys])
    if _reads_other_rows(model) or np.ndim(weights):
        return source.whole("Lags, groups, or weights that are no column, need all the rows")
    return source.if_small(needed_columns(model, source, weights, keys)) or source


def results_by_part(
    model: Any,
    data: Data,
    work: Callable[[Table], Any],
    weights: Any = None,
    keys: Sequence[str] = (),
) -> Iterator[Any]:
    """A warning is given for the first part that has cause, and not for every one.

    `keys` are more columns that `work` needs.
    """
    if isinstance(source := _in_parts(model, data, weights, keys), Table):
        yield work(source)
        return
    seen = set()
    for result, index, caught in source.each(
        needed_columns(model, source, weights, keys), functools.partial(_noting, work)
    ):
        for warning in caught:
            if (opening := warning[:12]) not in seen:
                seen.add(opening)
                warn(
                    f"{warning} This is of part {index + 1} of the data; later parts may add to it."
                )
        yield result


def by_parts(method: F) -> F:
    """Lets a model's method of new rows take large data; a Dask frame gives a lazy result.

    So does a polars query whose rows come in no fixed order.
    """

    @functools.wraps(method)
    def of_any(model: Any, data: Data, **options: Any) -> Any:
        weights = options.get("weights")
        if (opened := source_of(data, _inputs(model))) is not None and not opened.has_fixed_order:
            return _beside_rows(model, method.__name__, cast(Any, opened), options)
        if isinstance(source := _in_parts(model, opened or data, weights), Table):
            return method(model, source, **options)
        work = _prepared(model, method.__name__, options)
        if source.is_distributed:
            columns = needed_columns(model, source, weights)
            return cast(Any, source).lazily(
                columns, work, _result_columns(model, method.__name__, options)
            )
        results = list(results_by_part(model, source, work, weights))
        if isinstance(results[0], np.ndarray):
            return np.concatenate(results)
        import polars as pl

        return pl.concat(results)

    return cast(F, of_any)


def _prepared(model: Any, name: str, options: dict[str, Any]) -> Callable[[Table], Any]:
    """The method, of a model that needs its own rows no more."""
    model._deferred.ranges = model._ranges
    if model._needs_calibration(name, options):
        model._calibrated()
    return functools.partial(_call, model._detached(), name, options)


def _beside_rows(model: Any, name: str, scan: "Scan", options: dict[str, Any]) -> Any:
    """The query with the results as more columns. Values alone could not be matched with its rows."""
    import polars as pl

    weights: Any = options.get("weights")
    if _reads_other_rows(model) or np.ndim(weights):
        raise DataError(
            f"The results could not be matched with their rows: {NO_FIXED_ORDER} Call collect()"
            " first."
        )
    work, kinds = _prepared(model, name, options), _result_columns(model, name, options)
    if kinds.get("set") is object:
        kinds["set"] = types.GenericAlias(list, type(model.classes[0]))  # type: ignore[assignment]
    if taken := [column for column in kinds if column in scan.names]:
        raise DataError(
            f"The results become columns of the query, as {NO_FIXED_ORDER} It has a column"
            f" {taken[0]!r} already. Rename that."
        )

    def on_block(rows: pl.Series) -> pl.Series:
        table = as_table(rows.struct.unnest())
        table.row_names = scan.row_names
        results = work(table) if len(rows) else None
        orient: Any = "row" if isinstance(results, np.ndarray) else None
        return pl.DataFrame(results, schema=kinds, orient=orient).to_struct()

    inputs = pl.struct(pl.selectors.by_name(*needed_columns(model, scan, weights)))
    with collected_warnings():  # a missing column is better reported now than at collect()
        on_block(scan.query.head(1).select(inputs).collect().to_series())
    results = inputs.map_batches(on_block, pl.Struct(pl.Schema(kinds)), is_elementwise=True)
    return scan.query.with_columns(results.struct.unnest())


def _call(model: Any, name: str, options: dict[str, Any], table: Table) -> Any:
    return getattr(model, name)(table, **options)


def _result_columns(model: Any, method: str, options: dict[str, Any]) -> dict[str, type]:
    if method == "extrapolates":
        return {"extrapolated": bool}
    if model._classifies and model._needs_calibration(method, options):
        return {"set": object, "size": int} | dict.fromkeys(membership_names(model.classes), bool)
    if method == "predict":
        return dict.fromkeys(line_names(model._lines) or ["prediction"], float)
    names = ["prediction", "low", "high"]
    is_conformal = model._needs_calibration(method, options)
    is_for_mean = model._family.outcome_kind == "binary" and not is_conformal
    usual = "confidence" if is_for_mean else "prediction"
    if (options.get("kind") or usual) == "confidence":
        names.append("std_error")
    return dict.fromkeys(names, float)
