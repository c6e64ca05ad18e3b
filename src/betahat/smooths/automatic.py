"""The smooths for a plain formula, when a gam is one of the models of a comparison."""

from collections import Counter

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.blueprint import Term
from betahat.design.design import Design

_SIZE = 10  # of each basis, and so the fewest distinct values
_MOST_SMOOTHS, _MOST_COLUMNS = 12, 150
_ROWS_PER_SMOOTH, _ROWS_PER_COLUMN = 15, 3
_MOST_SCORED_ROWS = 5_000


def _is_number(design: Design, term: Term) -> bool:
    variable = design.blueprint.variables[term.variables[0]]
    return len(term.variables) == 1 and variable.kind in ("number", "date")


def _promise(design: Design, terms: tuple[Term, ...]) -> FloatArray:
    """For each term, about how much of the outcome it explains alone, beyond chance.

    A number is tried with its square, so that a curve with no trend is not missed.
    """
    spaced = slice(None, None, design.n_rows // _MOST_SCORED_ROWS + 1)
    rows, outcome = design.selection.rows(spaced), design.observed(spaced)
    outcome = (outcome - outcome.mean()) / (outcome.std() or 1.0)
    promise = np.empty(len(terms))
    for index, term in enumerate(terms):
        lines = design.encoded.product(term, rows)
        lines = lines - lines.sum(axis=1, keepdims=True) / outcome.size
        if _is_number(design, term):
            squares = np.square(lines)
            lines = np.concatenate([lines, squares - squares.sum() / outcome.size])
        gains = np.square(lines @ outcome) / (np.vecdot(lines, lines) + 1e-300)
        promise[index] = gains.sum() - 2 * len(lines)
    return promise


def with_smooths(design: Design) -> str:
    """Its formula, with a smooth of each number that has enough distinct values.

    Of more terms or smooths than the rows can bear, it keeps those with the most promise.
    """
    plan = design.blueprint
    most_columns = min(max(design.n_rows // _ROWS_PER_COLUMN, 1), _MOST_COLUMNS)
    most_smooths = min(design.n_rows // _ROWS_PER_SMOOTH, _MOST_SMOOTHS)
    terms = plan.terms
    is_wide = plan.width - plan.intercept > most_columns
    if is_wide or sum(_is_number(design, term) for term in terms) > most_smooths:
        terms = tuple(terms[index] for index in np.argsort(-_promise(design, terms), kind="stable"))
    crossed = {index for term in terms if len(term.variables) > 1 for index in term.variables}
    uses = Counter(name for node in plan.variable_nodes for name in node.column_names())
    kept, smooths = set[str](), dict[str, str]()
    for term in terms:
        if len(term.columns) > most_columns:
            continue
        most_columns -= len(term.columns)
        kept.add(term.name)
        index = term.variables[0]
        if not _is_number(design, term) or index in crossed or len(smooths) == most_smooths:
            continue
        # A column in several terms, as in x + I(x^2), has the shape that the formula gave it.
        is_alone = all(uses[name] == 1 for name in plan.variable_nodes[index].column_names())
        if (
            is_alone
            and np.unique(design.selection.take(design.encoded.values[index])).size >= _SIZE
        ):
            smooths[term.name] = f"s({term.name}, k = {_SIZE})"
    if not (is_wide or smooths):
        return plan.formula
    names = [smooths.get(term.name, term.name) for term in plan.terms if term.name in kept]
    offsets = [f"offset({offset})" for offset in plan.offsets]
    constant = [] if plan.intercept and names else [str(int(plan.intercept))]
    return f"{plan.response} ~ {' + '.join([*constant, *names, *offsets])}"
