"""A table with a column for each unit, as prices are published, turned into one with a row for each."""

from collections.abc import Sequence

import numpy as np

from betahat.data.column import Column, concatenated
from betahat.data.table import Table

UNIT = "unit"


def _columns_by_unit(table: Table, field: str) -> dict[str, str]:
    """Those such as Close_AAA, or else such as AAA_Close."""
    before, after = f"{field}_", f"_{field}"
    found = {name.removeprefix(before): name for name in table.names if name.startswith(before)}
    found = found or {
        name.removesuffix(after): name for name in table.names if name.endswith(after)
    }
    # AAA_Adj_Close is not the Close of a unit AAA_Adj, if every unit has such a twin.
    twins = {
        unit for unit in found if {unit.partition("_")[2], unit.rpartition("_")[0]} & found.keys()
    }
    if 2 * len(twins) < len(found):
        return found
    return {unit: name for unit, name in found.items() if unit not in twins}


def fields_of(table: Table) -> list[str]:
    """What several columns' names start with, as Close does Close_AAA and Close_BBB."""
    starts = [name.partition("_")[0] for name in table.names if "_" in name]
    distinct, counts = np.unique(starts, return_counts=True)
    return list(distinct[counts > 1].tolist())


def stacked(table: Table, time: str, names: Sequence[str]) -> Table | None:
    """With the time, `UNIT` and each of `names`; None if some name is no column and no field.

    A name that is a column is the same for every unit. If the columns are plain tickers, one name
    of the caller's choice stands for their values.
    """
    fields = {name: _columns_by_unit(table, name) for name in names if name not in table}
    if len(fields) == 1 and not any(fields.values()) and not fields_of(table):
        tickers = table.numeric_names(name for name in table.names if name not in (time, *names))
        fields = {field: {ticker: ticker for ticker in tickers} for field in fields}
    if not fields or not all(fields.values()):
        return None
    units = tuple(dict.fromkeys(unit for columns in fields.values() for unit in columns))
    table.load([name for columns in fields.values() for name in columns.values()])
    codes, rows = np.divmod(np.arange(len(units) * table.n_rows), table.n_rows)
    long = {name: table.raw(name).take(rows) for name in (time, *names) if name in table}
    long[UNIT] = Column(codes, "category", units)
    blank = Column(np.full(table.n_rows, np.nan))
    for field, columns in fields.items():
        parts = [table.column(columns[unit]) if unit in columns else blank for unit in units]
        long[field] = concatenated(parts)
    result = Table.of_columns(long, rows.size)
    result.frames = table.frames
    return result
