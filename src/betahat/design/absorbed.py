"""The factors that `absorb=` names, as variables that belong to no term."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from betahat.data.table import Table
from betahat.formula.syntax import Node, call_node, name_node
from betahat.formula.terms import Terms, expand


def _columns_in(effect: str, table: Table) -> list[str]:
    """A column's name, or several joined by colons, as in "state:year"."""
    names = [effect] if effect in table else [name.strip() for name in effect.split(":")]
    for name in names:
        table.raw(name)  # which says if there is no such column
    return names


def _factor_of(names: Sequence[str]) -> Node:
    nodes: list[Node] = [name_node(name) for name in names]
    if len(nodes) == 1:
        return call_node("factor", [("", nodes[0])])
    return functools.reduce(lambda a, b: call_node("interaction", [("", a), ("", b)]), nodes)


def terms_absorbing(
    formula: str, table: Table, reserved: Sequence[str], absorb: Sequence[str]
) -> Terms:
    """The effects take the place of the intercept, and a dot leaves their columns out."""
    effects = [_columns_in(effect, table) for effect in absorb]
    terms = expand(
        formula, table.names, (*reserved, *(name for effect in effects for name in effect))
    )
    if not effects:
        return terms
    factors = map(_factor_of, effects)
    return replace(terms, intercept=False, variables=(*terms.variables, *factors))
