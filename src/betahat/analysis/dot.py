"""The columns that an analysis takes out of a formula's dot: ids, names, and what no fit can use."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from typing import Any

import numpy as np

from betahat.analysis.budget import MOST_COEFFICIENTS
from betahat.core.arrays import BoolArray
from betahat.core.errors import DataError, FormulaError, abbreviate
from betahat.data.column import Column
from betahat.data.inputs import as_table
from betahat.data.names import is_unnamed
from betahat.data.sources.opening import source_of
from betahat.data.table import Data, Table
from betahat.design.roles import read_roles
from betahat.diagnostics.data.predictors import is_id
from betahat.formula.outcomes import sides_of
from betahat.formula.random_terms import has_random_terms
from betahat.formula.rewriting import dot_without
from betahat.formula.syntax import Name, Node

_FEWEST_NAMES = 10
_FEW_LEVELS = 30  # a factor with no more is always kept
_MOST_WORK = 5e8  # rows times squared coefficients


class Reason(Enum):
    ID = "id"
    NAMES = "names"
    MISSING = "mostly missing"
    CONSTANT = "constant"
    LEVELS = "too many levels"


def _count(column: Column, is_used: BoolArray) -> int:
    return int(np.unique(column.ids[is_used]).size)


def _fault_of(table: Table, name: str, has_outcome: BoolArray) -> Reason | None:
    """One that shows in the column alone."""
    is_known = has_outcome & ~table.raw(name).missing()
    n_known, count = int(is_known.sum()), _count(table.raw(name), is_known)
    if name == "rownames" and count == n_known:  # as R's tables are exported
        return Reason.ID
    if 2 * n_known < has_outcome.sum():
        return Reason.MISSING
    column = table.column(name)
    if column.is_labelled:
        are_names = count == n_known or (2 * count > n_known and count >= _FEWEST_NAMES)
        return Reason.NAMES if are_names else None
    if column.kind == "number" and is_id(name, column.numbers()[~column.missing()], False):
        return Reason.ID
    return None


def _too_wide(levels: Mapping[str, int], n_rows: int, n_logits: int) -> Iterator[str]:
    """The widest factors, until the rest is within the budget. A number counts as two levels."""
    width = 1 + sum(levels.values()) - len(levels)
    for name in sorted(levels, key=lambda name: -levels[name]):
        size = width * n_logits
        is_affordable = (
            size <= min(MOST_COEFFICIENTS, n_rows - 1) and n_rows * size**2 <= _MOST_WORK
        )
        if is_affordable or (levels[name] - 1) * n_logits < _FEW_LEVELS:
            return
        width -= levels[name] - 1
        yield name


def _reasons(
    table: Table, response: Node, names: list[str], wanted: Collection[str]
) -> dict[str, Reason]:
    table.preload([*response.column_names(), *names])
    is_used = ~np.any([table.raw(name).missing() for name in response.column_names()], axis=0)
    if is_used.sum() < 2:  # the fit will say so
        return {}
    reasons = {
        name: fault
        for name in names
        if name not in wanted and (fault := _fault_of(table, name, is_used))
    }
    columns = {name: table.column(name) for name in names if name not in reasons}
    for column in columns.values():
        is_used &= ~column.missing()
    if is_used.sum() < 2:
        return reasons
    counts = {name: _count(columns[name], is_used) for name in columns if name not in wanted}
    reasons |= {name: Reason.CONSTANT for name, count in counts.items() if count == 1}
    levels = {name: count if columns[name].is_labelled else 2 for name, count in counts.items()}
    n_logits = 1
    if isinstance(response, Name) and table.raw(response.name).is_labelled:
        n_logits = max(_count(table.raw(response.name), is_used) - 1, 1)
    wide = (name for name in _too_wide(levels, int(is_used.sum()), n_logits) if levels[name] > 2)
    return reasons | dict.fromkeys(wide, Reason.LEVELS)


def _sides_if_dotted(formula: object) -> tuple[Node, Node] | None:
    with contextlib.suppress(FormulaError):  # the fit will say what is wrong
        if isinstance(formula, str):
            left, right = sides_of(formula)
            if left.column_names() and any(node.text == "." for node in right.walk()):
                return left, right
    return None


def pruned(
    formula: str,
    data: Data,
    roles: Mapping[str, Any],
    absorbed: Collection[str],
    wanted: Collection[str],
) -> tuple[str, Data, dict[str, Reason]]:
    """The formula to fit, the data (read, if it was a small file), and why each column is out.

    A column stays if the formula or `wanted` names it. Data that is read in parts keeps them all.
    """
    if (sides := _sides_if_dotted(formula)) is None:
        return formula, data, {}
    if (source := source_of(data)) is None:
        data = table = as_table(data)
    elif (small := source.if_small(source.names)) is None:
        return formula, data, {}
    else:
        table = small
    named = read_roles(table, **roles, formula=None if has_random_terms(formula) else formula).names
    written = [name for side in sides for name in side.column_names()]
    if not all(name in table for name in written):
        return formula, data, {}
    taken = {*written, *named.columns, *absorbed}
    names = [name for name in table.names if name not in taken and not is_unnamed(name)]
    if not (reasons := _reasons(table, sides[0], names, wanted)):
        return formula, data, {}
    if len(reasons) == len(names) and sides[1].text == ".":
        listed = abbreviate([f"{name} ({reason.value})" for name, reason in reasons.items()])
        raise DataError(
            f"The dot finds no predictor for {sides[0].text}, as the only other columns are"
            f" {listed}. Add one to the data, or name one of those in the formula."
        )
    return dot_without(formula, list(reasons)), data, reasons
