"""The left side of a formula: numbers, labels, or counts of successes and failures."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError, LabelsError, name_rows
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.blueprint import LabelSource, Outcome, OutcomeKind, Variable
from betahat.design.encoding import as_variable
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import Call, Name, Node

Accepted = Collection[OutcomeKind]
"""The outcomes that a model can take. One that takes labels alone gets numbers as labels."""

NUMERIC: tuple[OutcomeKind, ...] = ("number",)
ANY_OUTCOME: Accepted = ("number", "labels", "successes")
FACTOR_FUNCTIONS = ("factor", "as.factor", "C")


class Response(NamedTuple):
    """For every row of a table: its number, the position of its class, or its share of successes."""

    values: FloatArray
    trials: FloatArray | None = None


def counts_successes(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "cbind"


def response_column(evaluator: Evaluator, node: Node, as_labels: bool = False) -> Column:
    if as_labels:
        return evaluator.labels(node)
    if not counts_successes(node):
        return evaluator.column(node)
    if len(node.children) != 2:
        raise FormulaError(
            f"{node.text} must have two columns, as in cbind(successes, failures). For several"
            " outcomes, fit each on its own."
        )
    counts = np.array([evaluator.numbers(child) for child in node.children], np.float64)
    counts[:, np.isnan(counts).any(axis=0)] = np.nan
    return Column(counts, "basis", ("successes", "failures"))


def wants_labels(node: Node, accepted: Accepted) -> bool:
    return "number" not in accepted and "labels" in accepted and not counts_successes(node)


def kind_of(node: Node, column: Column) -> OutcomeKind:
    if counts_successes(node):
        return "successes"
    if column.kind == "basis":
        raise DataError(
            f"The outcome {node.text} must be one numeric column, but it holds several columns."
            " Choose one."
        )
    return "labels" if column.kind == "category" else "number"


def require_accepted(
    node: Node, kind: OutcomeKind, classes: tuple[str, ...], accepted: Accepted, table: Table
) -> None:
    if kind in accepted:
        return
    if kind == "successes":
        raise FormulaError(
            f"This model takes one outcome, and {node.text} has two. For counts of successes and"
            " failures, use glm; for several outcomes, fit each on its own."
        )
    if kind == "number":
        raise DataError(f"This model cannot take {node.text} as a number. Make it a factor().")
    from betahat.data.files import advice_on_labels  # which imports polars

    raise LabelsError(
        f"The outcome {node.text} must be one numeric column, but it holds labels such as"
        f" {classes[0]!r}. To model the labels, use glm; for one label's share, compare with ==."
        + advice_on_labels(table, node.text)
    )


def learn_outcome(
    evaluator: Evaluator, node: Node, column: Column, keep: BoolArray | None
) -> Outcome:
    """The classes are those of the rows in use, sorted unless the column declares an order."""
    kind = kind_of(node, column)
    if kind != "labels":
        return Outcome(kind, column.levels if column.kind == "flag" else ())
    codes = column.values if keep is None else column.values[keep]
    present = np.flatnonzero(np.bincount(codes[codes >= 0]))
    return labelled_outcome(evaluator, node, tuple(column.levels[code] for code in present))


def labelled_outcome(evaluator: Evaluator, node: Node, classes: tuple[str, ...]) -> Outcome:
    """An ordered pandas category and a polars Enum have an order, which factor() takes away."""
    source = node
    while isinstance(source, Call) and source.function in (*FACTOR_FUNCTIONS, "relevel"):
        source = source.children[0]
    column = (
        evaluator.table.raw(source.name) if isinstance(source, Name) else evaluator.column(source)
    )
    is_ordered = getattr(column.dtype, "ordered", False) or type(column.dtype).__name__ == "Enum"
    return Outcome("labels", classes, source is node and bool(is_ordered), _label_source(column))


def _label_source(column: Column) -> LabelSource:
    categories = getattr(column.dtype, "categories", None)  # pandas allows them any type
    held = getattr(getattr(categories, "dtype", None), "kind", "O")
    if column.kind == "flag" or held == "b":
        return "flag"
    return "number" if column.kind == "number" or held in "iuf" else "text"


def response_of(outcome: Outcome, node: Node, column: Column, keep: BoolArray | None) -> Response:
    """Rows outside `keep` may hold anything."""
    if outcome.kind == "number":
        return Response(column.numbers())
    if outcome.kind == "labels":
        codes = as_variable(Variable(node.text, "factor", outcome.classes), node, column, keep)
        return Response(np.where(codes < 0, np.nan, codes))
    is_negative = (column.values < 0).any(axis=0)
    if (faulty := np.flatnonzero(is_negative if keep is None else is_negative & keep)).size:
        raise DataError(
            f"{node.text} has a negative count in {name_rows(faulty)}. It takes the successes and"
            " then the failures, as in cbind(cured, treated - cured)."
        )
    trials = column.values.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # rows without a trial are not kept
        return Response(column.values[0] / trials, trials)
