"""What the columns of a model hold, over the rows that it used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.data.column import Column, shown_values
from betahat.design.design import Design
from betahat.formula.time_functions import inputs_of


@dataclass(frozen=True)
class NumberSummary:
    """Dates have no mean or SD."""

    count: int
    mean: float
    sd: float
    least: Any
    median: Any
    most: Any


@dataclass(frozen=True)
class LevelSummary:
    counts: dict[str, int]


def summarise_numbers(column: Column) -> NumberSummary:
    """Of the values that are present."""
    column = column.take(np.flatnonzero(~column.missing()))
    if not (count := column.values.size):
        return NumberSummary(0, *[np.nan] * 5)
    if column.kind == "date":
        ordered = np.sort(shown_values(column))
        return NumberSummary(count, np.nan, np.nan, ordered[0], ordered[count // 2], ordered[-1])
    numbers = column.numbers()
    sd = (numbers - numbers[0]).std(ddof=1) if count > 1 else np.nan  # a constant's is exactly 0
    return NumberSummary(count, numbers.mean(), sd, *np.quantile(numbers, [0, 0.5, 1]))


def _summary(column: Column, is_discrete: bool) -> NumberSummary | LevelSummary:
    column = column.take(np.flatnonzero(~column.missing()))
    if is_discrete or column.is_labelled or np.isin(column.numbers(), (0, 1)).all():
        labelled = column.categorical()
        counts = np.bincount(labelled.values, minlength=len(labelled.levels))
        return LevelSummary(
            {level: int(n) for level, n in zip(labelled.levels, counts, strict=True) if n}
        )
    return summarise_numbers(column)


def describe_columns(design: Design, most: int) -> dict[str, NumberSummary | LevelSummary]:
    """The outcome's columns and then the predictors', up to `most` of them; rows count alike."""
    plan, rows = design.blueprint, design.selection.positions
    nodes = list((inputs_of(design.terms.response) | plan.inputs).items())[:most]
    return {
        name: _summary(design.evaluator.input(node).take(rows), name in plan.label_inputs)
        for name, node in nodes
    }
