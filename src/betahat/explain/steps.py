"""Effects that can be quoted: a slope where it holds for any step, and otherwise one step's difference."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from betahat.core.arrays import Array
from betahat.data.column import Column
from betahat.explain.contrasts import Scenarios, Settings, terms_using, variables_using
from betahat.explain.effects import MOST_ROWS, SLOPE, Effect, Effects, Predictor, effects
from betahat.explain.scenarios import Population
from betahat.families.links import Identity, Link, Log
from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Node, Operation, Sum
from betahat.formula.time_functions import inputs_of
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.generalized.model import GLMModel
from betahat.model.base import Model

ROWS_FOR_A_LINK = 2_000  # over which a step in the linear predictor is averaged
_SATURATED = 2  # the factor by which the delta method's error falls short
_TAILS = (0.25, 0.1, 0.02, 0.0)
_RATIOS = {2.0: "doubled", 1.1: "10% higher", 1.01: "1% higher"}


def _varies(node: Node, name: str) -> bool:
    """Whether the node changes with the column, once the model has learned its constants."""
    if name not in inputs_of(node) or traits_of(node).is_summary:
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
    return traits_of(node).is_log and _is_power(node.children[0], name)


def _is_linear(node: Node, name: str, is_unit: Callable[[Node, str], bool]) -> bool:
    """Whether the node is linear in what `is_unit` accepts: the column, or its log."""
    varying = [child for child in node.children if _varies(child, name)]
    if not _varies(node, name) or is_unit(node, name):
        return True
    match node:
        case Sum() | Operation(operator="(" | "+" | "-") | Call(function="I" | "scale" | "demean"):
            keeps_lines = True
        case Operation(operator="*"):
            keeps_lines = len(varying) == 1
        case Operation(operator="/", children=(_, divisor)):
            keeps_lines = not _varies(divisor, name)
        case _:
            keeps_lines = False
    return keeps_lines and all(_is_linear(child, name, is_unit) for child in varying)


def _predicts_linearly(model: Model, name: str, is_unit: Callable[[Node, str], bool]) -> bool:
    plan, using = model._blueprint, variables_using(model, name)
    nodes = [*(plan.variable_nodes[index] for index in using), *map(parse, plan.offsets)]
    return all(_is_linear(node, name, is_unit) for node in nodes) and all(
        len(using.intersection(term.variables)) == 1 for term in terms_using(model, name)
    )


def is_log_of(population: Population, name: str) -> bool:
    """Whether the column is a number that the model knows only through its log."""
    model, column = population.model, population.column(name)
    has_no_zero = column.kind == "number" and not (column.values == 0).any()
    return has_no_zero and _predicts_linearly(model, name, _is_log)


def _is_only_logged(node: Node, name: str) -> bool:
    if name not in inputs_of(node) or traits_of(node).is_log:
        return True
    return bool(node.children) and all(_is_only_logged(child, name) for child in node.children)


def enters_in_logs(population: Population, name: str) -> bool:
    """Whether the column is positive, and in every term within a log, straight or not."""
    model, column = population.model, population.column(name)
    nodes = [model._blueprint.variable_nodes[index] for index in variables_using(model, name)]
    is_positive = column.kind == "number" and not (column.values <= 0).any()
    return is_positive and all(_is_only_logged(node, name) for node in nodes)


def in_round_numbers(values: Array, observed: Array) -> Array:
    """To two digits of the observed values' spread, where that keeps a value within their range."""
    least, low, high, most = np.quantile(observed.astype(np.float64), [0, 0.25, 0.75, 1])
    if least == most:
        return values
    spread = high - low or most - least
    rounded = np.round(values.astype(np.float64), 1 - math.floor(math.log10(spread)))
    return np.where((least <= rounded) & (rounded <= most) & (rounded != 0), rounded, values)


def same_step(scenarios: Scenarios, effect: Effect, held: Settings) -> Contrast:
    """The effect again, with other columns held at values."""
    name = effect.column
    if effect.step:
        low, high = effect.step
        return scenarios.contrast(name, {**held, name: low}, {**held, name: high})
    if effect.ratio is not None:
        raised = Column(scenarios.population.column(name).numbers() * effect.ratio)
        return scenarios.contrast(name, held, {**held, name: raised})
    return Predictor(scenarios, name, None).slope(scenarios, held)


def _by_ratio(everyone: Scenarios, effect: Effect) -> Effect:
    """A doubling, unless the column's whole range is less than that."""
    name = effect.column
    numbers = everyone.population.column(name).numbers()
    widest = np.abs(numbers).max() / np.abs(numbers).min()
    ratio = next((ratio for ratio in _RATIOS if ratio <= widest), min(_RATIOS))
    contrast = everyone.contrast(name, {}, {name: Column(numbers * ratio)})
    return Effect(name, _RATIOS[ratio], {}, contrast, 1.0, ratio)


def _across_the_middle(everyone: Scenarios, effect: Effect) -> Effect:
    """From the lower quartile to the upper, in round numbers; further out, if those are one."""
    column = everyone.population.column(effect.column)
    ordered = np.sort(column.values)
    for tail in _TAILS:
        ends = ordered[
            [int(tail * ordered.size), min(int((1 - tail) * ordered.size), ordered.size - 1)]
        ]
        if ends[0] < ends[1]:
            break
    if column.kind == "number":
        ends = in_round_numbers(ends, ordered)
    step = effect.between(*(Column(end, column.kind, column.levels) for end in ends[:, None]))
    return replace(step, contrast=same_step(everyone, step, {}), span=1.0)


def stated_link(model: LinearPredictorModel) -> Link:
    """Under a log link an effect is best stated as a ratio, which is a difference of logs."""
    link = model._family.link
    return Identity() if isinstance(link, Log) else link


def on_link_scale(linear: Scenarios, effect: Effect) -> Contrast | None:
    """The step's difference in the linear predictor, scaled to its size; None if their signs differ."""
    size, contrast = effect.contrast.estimate, same_step(linear, effect, {})
    if not contrast.estimate * size > 0:
        return None
    return Contrast(size, contrast.gradient * size / contrast.estimate)


def _unsaturated(model: GLMModel, steps: tuple[Effect, ...], level: float) -> Iterator[Effect]:
    """A step that takes probabilities to 0 or 1 leaves the delta method no slope, and so no error.

    If it is clear for that reason alone, it gets the test of the linear predictor.
    """
    linear = Scenarios(model, Population.of(model, None, ROWS_FOR_A_LINK), Identity())
    plain = model._infer([step.contrast for step in steps], level)
    for step, p_value, error in zip(steps, plain["p_value"], plain["std_error"], strict=True):
        if p_value < 1 - level and (contrast := on_link_scale(linear, step)) is not None:
            linked = model._infer([contrast], level)
            if linked["p_value"][0] >= 1 - level and linked["std_error"][0] > _SATURATED * error:
                step = replace(step, contrast=contrast)
        yield step


def in_steps(model: LinearPredictorModel, average: Effects) -> Effects:
    """The model's average effects, with a step in place of each slope along a curve.

    A mean slope times a step is not what a curve does over that step, and may be many times it.
    """
    link = stated_link(model)
    if link is not model._family.link:
        average = effects(model, level=average.level, link=link)
        average = replace(average, response=f"the log of the mean of {average.response}")
    slopes = [effect.column for effect in average.effects if effect.comparison == SLOPE]
    curved = {name for name in slopes if not _predicts_linearly(model, name, _is_column)}
    stepped = curved if isinstance(link, Identity) else set(slopes)
    if not stepped:
        return average
    everyone = Scenarios(model, Population.of(model, None, MOST_ROWS), link)

    def stated(effect: Effect) -> Effect:
        if effect.column not in stepped:
            return effect
        if is_log_of(everyone.population, effect.column):
            return _by_ratio(everyone, effect)
        return replace(_across_the_middle(everyone, effect), is_on_curve=effect.column in curved)

    steps = tuple(map(stated, average.effects))
    # Under Firth's penalty, it is the linear predictor whose Wald test fails.
    if isinstance(model, GLMModel) and not (isinstance(link, Identity) or model._penalty):
        steps = tuple(_unsaturated(model, steps, average.level))
    inference = model._infer([effect.contrast for effect in steps], average.level)
    return replace(average, effects=steps, inference=inference)
