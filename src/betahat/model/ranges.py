"""Noticing predictions outside the range of the training data."""

from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import Array, BoolArray
from betahat.core.errors import abbreviate, counted
from betahat.core.warning import warn
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import evaluator_for
from betahat.design.rows import Rows
from betahat.formula.evaluate import Evaluator
from betahat.model.registry import MODELS

Ranges = dict[str, tuple[float, float]]
_FAR = 0.1  # of the range; a fresh sample nearly always has a row just outside


def _numeric_inputs(blueprint: Blueprint, evaluator: Evaluator) -> Iterator[tuple[str, Array]]:
    for name, node in blueprint.inputs.items():
        if name in blueprint.label_inputs:
            continue
        column = evaluator.input(node)
        if not column.is_labelled and column.values.size:
            yield name, column.numbers() if column.kind == "date" else column.values


def _extent(values: Array) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return (
        (low, high)
        if low == low
        else (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
    )


def _ranges_of(part: Design) -> Ranges:
    inputs = _numeric_inputs(part.blueprint, part.evaluator)
    return {name: _extent(part.selection.take(values)) for name, values in inputs}


def _widened(one: Ranges, other: Ranges) -> Ranges:
    return one | {
        name: _extent(np.array([*ends, *one.get(name, ())])) for name, ends in other.items()
    }


def training_ranges(design: Rows) -> Ranges:
    return design.summed(_ranges_of, _widened)


def _beyond(
    blueprint: Blueprint, ranges: Ranges, table: Table, margin: float
) -> dict[str, BoolArray]:
    beyond = {}
    for name, values in _numeric_inputs(blueprint, evaluator_for(blueprint, table)):
        low, high = ranges.get(name, (np.nan, np.nan))
        low, high, ends = low - margin * (high - low), high + margin * (high - low), _extent(values)
        if ends[0] < low or ends[1] > high:
            beyond[name] = (values < low) | (values > high)
    return beyond


def outside_ranges(blueprint: Blueprint, ranges: Ranges, table: Table) -> BoolArray:
    return np.logical_or.reduce(
        [np.zeros(table.n_rows, bool), *_beyond(blueprint, ranges, table, 0.0).values()]
    )


def warn_if_far_outside(blueprint: Blueprint, ranges: Ranges, table: Table, kind: str) -> None:
    if beyond := _beyond(blueprint, ranges, table, _FAR):
        is_linear = kind in MODELS and not MODELS[kind].is_flexible
        risk = (
            "The fit may not hold there, and polynomials swing wildly"
            if is_linear
            else "This model stays flat out there"
        )
        count = int(np.logical_or.reduce(list(beyond.values())).sum())
        warn(
            f"Extrapolation: {abbreviate(list(beyond))} is well outside its training range in "
            f"{counted(count, 'row')}. {risk}. model.extrapolates(data) marks such rows."
        )
