"""The table's own columns, in the formula and beside it, and what their names suggest."""

import contextlib
import re

from betahat.core.errors import DataError
from betahat.data.column import Column
from betahat.design.design import Design

_MOST_OTHERS = 200
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uid", "pid", "rowid", "subject", "subj", "participant", "respondent", "patient"}
_NUMBERING_WORDS = {"no", "nr", "num", "number", "code", "key"}


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_named_as_id(name: str) -> bool:
    """Such as "id", "firm_id", "SubjectNo" and "id_code"; not "subject_age"."""
    words = [word for word in words_in(name) if word not in _NUMBERING_WORDS]
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id")


def used_column(design: Design, name: str) -> Column:
    """A column that the formula reads, for the rows of the fit."""
    return design.table.in_use(name).take(design.selection.positions)


def other_columns(design: Design) -> dict[str, Column]:
    """Those that neither the formula nor a role reads, for the rows of the fit."""
    table, taken = design.table, {*design.terms.column_names, *design.roles.names.columns}
    names = [name for name in (*table.index_names, *table.names) if name not in taken]
    names = [name for name in names if name not in table.faults][:_MOST_OTHERS]
    columns = {}
    with contextlib.suppress(DataError):
        table.load(names)
    for name in names:
        with contextlib.suppress(DataError):  # nothing depends on a column that is not in use
            column = table.raw(name)
            index = design.selection.index
            columns[name] = column if index is None else column.take(index)
    return columns


def naming_columns(design: Design) -> list[str]:
    """Those by which a person would know a row: its unit and time, or a leading name or id."""
    table, roles = design.table, design.roles.names
    if named := [name for name in (roles.unit, roles.time) if name and name in table]:
        return named
    for name in table.names[:2]:
        with contextlib.suppress(DataError):
            is_unique = len(table.raw(name).levels) == table.n_rows
            if name not in table.faults and (is_unique or is_named_as_id(name)):
                return [name]
    return []
