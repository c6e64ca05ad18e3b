"""Effects that can be quoted: a slope where it holds for any step, and otherwise one step's difference."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from betahat.data.column import Column
from betahat.explain.contrasts import Scenarios, terms_using, variables_using
from betahat.explain.effects import MOST_ROWS, SLOPE, Effect, Effects, effects
from betahat.explain.scenarios import Population
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Node, Operation, Sum
from betahat.formula.time_functions import inputs_of
from betahat.linear.linear_model import LinearModel

_SUMMARIES = ("mean", "median", "sd", "min", "max")
_RATIOS = {2.0: "doubled", 1.1: "10% higher", 1.01: "1% higher"}


def _varies(node: Node, name: str) -> bool:
    """Whether the node changes with the column, once the model has learned its constants."""
    if name not in inputs_of(node) or getattr(node, "function", "") in _SUMMARIES:
        return False
    return _is_column(node, name) or any(_varies(child, name) for child in node.children)


def _is_column(node: Node, name: str) -> bool:
    return inputs_of(node).get(name) == node


def _is_power(node: Node, name: str) -> bool:
    """Whether multiplying the column by a number multiplies the node by another."""
    if _is_column(node, name) or not _varies(node, name):
        return True
    match node:
        case Operation(operator="(" | "*" | "/") | Call(function="I" | "sqrt"):
            return all(_is_power(child, name) for child in node.children)
        case Operation(operator="^", children=(base, exponent)):
            return _is_power(base, name) and not exponent.column_names()
    return False


def _is_log(node: Node, name: str) -> bool:
    is_log = getattr(node, "function", "") in ("log", "log2", "log10")
    return is_log and _is_power(node.children[0], name)


def _is_linear(node: Node, name: str, is_unit: Callable[[Node, str], bool]) -> bool:
    """Whether the node is linear in what `is_unit` accepts: the column, or its log."""
    varying = [child for child in node.children if _varies(child, name)]
    if not _varies(node, name) or is_unit(node, name):
        return True
    match node:
        case Sum() | Operation(operator="(" | "+" | "-") | Call(function="I" | "scale"):
            keeps_lines = True
        case Operation(operator="*"):
            keeps_lines = len(varying) == 1
        case Operation(operator="/", children=(_, divisor)):
            keeps_lines = not _varies(divisor, name)
        case _:
            keeps_lines = False
    return keeps_lines and all(_is_linear(child, name, is_unit) for child in varying)


def _predicts_linearly(model: LinearModel, name: str, is_unit: Callable[[Node, str], bool]) -> bool:
    plan, using = model._blueprint, variables_using(model, name)
    nodes = [*(plan.variable_nodes[index] for index in using), *map(parse, plan.offsets)]
    return all(_is_linear(node, name, is_unit) for node in nodes) and all(
        len(using.intersection(term.variables)) == 1 for term in terms_using(model, name)
    )


def _by_ratio(everyone: Scenarios, effect: Effect) -> Effect:
    """A doubling, unless the column's whole range is less than that."""
    name = effect.column
    numbers = everyone.population.column(name).numbers()
    widest = np.abs(numbers).max() / np.abs(numbers).min()
    ratio = next((ratio for ratio in _RATIOS if ratio <= widest), min(_RATIOS))
    contrast = everyone.contrast(name, {}, {name: Column(numbers * ratio)})
    return Effect(name, _RATIOS[ratio], {}, contrast, 1.0, ratio)


def _across_the_middle(model: LinearModel, population: Population, effect: Effect) -> Effect:
    """From the lower quartile to the upper, in round numbers; or the extremes, if those are one."""
    column = population.column(effect.column)
    ordered = np.sort(column.values)
    ends = ordered[[ordered.size // 4, 3 * ordered.size // 4]]
    if ends[0] == ends[1]:
        ends = ordered[[0, -1]]
    if column.kind == "number" and ends[0] < ends[1]:
        rounded = np.round(ends.astype(np.float64), 1 - math.floor(math.log10(ends[1] - ends[0])))
        is_safe = (ordered[0] <= rounded) & (rounded <= ordered[-1]) & (rounded != 0)
        ends = np.where(is_safe, rounded, ends)
    return effects(model, effect.column, values=ends).effects[0]


def in_steps(model: LinearModel, average: Effects) -> Effects:
    """The model's average effects, with a step in place of each slope along a curve.

    A mean slope times a step is not what a curve does over that step, and may be many times it.
    """
    curved = [
        index
        for index, effect in enumerate(average.effects)
        if effect.comparison == SLOPE and not _predicts_linearly(model, effect.column, _is_column)
    ]
    if not curved:
        return average
    everyone, stated = (
        Scenarios(model, Population.of(model, None, MOST_ROWS), None),
        list(average.effects),
    )
    for index in curved:
        effect = stated[index]
        is_number = everyone.population.column(effect.column).kind == "number"
        if is_number and _predicts_linearly(model, effect.column, _is_log):
            stated[index] = _by_ratio(everyone, effect)
        else:
            stated[index] = _across_the_middle(model, everyone.population, effect)
    inference = model._infer([effect.contrast for effect in stated], average.level)
    return replace(average, effects=tuple(stated), inference=inference)
