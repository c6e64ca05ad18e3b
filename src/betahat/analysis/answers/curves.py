"""A curve, by its shape: where it turns, or else whether it flattens or steepens."""

import contextlib
import itertools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from betahat.analysis.answers.answer import Answer
from betahat.analysis.answers.factors import difference
from betahat.analysis.claims import Claim, inferred
from betahat.core.arrays import FloatArray
from betahat.data.column import Column, value_text
from betahat.explain.contrasts import Scenarios, variables_using
from betahat.explain.effects import Effect
from betahat.explain.joint import joint_test
from betahat.explain.steps import enters_in_logs, in_round_numbers, same_step
from betahat.families.links import Identity
from betahat.formula.syntax import Name, Operation
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel

Bend = Literal["turns", "jumps", "flattens", "steepens", "straight", "unclear"]
_POINTS, _ROWS_FOR_SHAPE = 33, 1_000
_LEAST_DF = 3
_HAIR = 1e-11
_TRIMMED = 0.02  # of the rows at each end, where a polynomial does as it likes


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveAnswer(Answer):
    """If the curve turns, the claims are its legs from left to right; otherwise its middle half.

    The jump at each threshold that the formula names comes before those.
    """

    bend: Bend
    is_in_logs: bool  # whether the curve is one in the log of the column


def points_along(column: Column) -> Column:
    """Values spread both by rank and by distance, as a skewed column needs."""
    if (distinct := np.unique(column.values)).size <= _POINTS:
        return Column(distinct, column.kind, column.levels)
    by_rank = np.quantile(
        column.values, np.linspace(_TRIMMED, 1 - _TRIMMED, _POINTS), method="nearest"
    )
    if column.kind == "date":
        return Column(np.unique(by_rank), column.kind, column.levels)
    spread = np.concatenate([by_rank, np.linspace(by_rank[0], by_rank[-1], _POINTS)])
    return Column(np.unique(in_round_numbers(spread, column.values)))


def _clear_turns(model: LinearPredictorModel, heights: list[Contrast]) -> list[int]:
    """The ends of the legs, after merging each that noise could have made with its neighbours."""
    rises = np.diff([height.estimate for height in heights]) > 0
    knots = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1).tolist(), len(heights) - 1]
    while len(knots) > 2:
        legs = [difference(heights[low], heights[high]) for low, high in itertools.pairwise(knots)]
        p_values = np.nan_to_num(model._infer(legs)["p_value"], nan=1.0)
        weakest = int(p_values.argmax())
        # The turns were chosen by eye, as it were, so the legs share the level.
        if p_values[weakest] < (1 - model.level) / len(legs):
            break
        knots = [knots[0], *(k for k in knots[1:-1] if k not in knots[weakest:][:2]), knots[-1]]
    return knots


def _bend(
    model: LinearPredictorModel, x: FloatArray, heights: list[Contrast], direction: float
) -> Bend:
    """Compare the mean slopes of the two halves."""
    if len(heights) < 3:
        return "unclear"
    middle, whole = len(heights) // 2, difference(heights[0], heights[-1])
    off_the_chord = [
        difference(Contrast(share * whole.estimate, share * whole.gradient), height)
        for share, height in zip((x[1:-1] - x[0]) / (x[-1] - x[0]), heights[1:-1], strict=True)
    ]
    if joint_test(model, "bend", off_the_chord).p_value >= 1 - model.level:
        return "straight"
    if (heights[-1].estimate - heights[0].estimate) * direction <= 0:
        return "unclear"
    slopes = []
    for low, high in ((0, middle), (middle, -1)):
        rise, run = difference(heights[low], heights[high]), x[high] - x[low]
        slopes.append(Contrast(rise.estimate / run, rise.gradient / run))
    change = difference(*slopes)
    if not model._infer([change])["p_value"][0] < 1 - model.level:
        return "unclear"
    return "steepens" if change.estimate * direction > 0 else "flattens"


def _thresholds(model: LinearPredictorModel, name: str) -> list[float]:
    """The numbers with which the formula compares the column, as in I(age >= 65)."""
    found = set()
    for index in variables_using(model, name):
        for node in model._blueprint.variable_nodes[index].walk():
            match node:
                case Operation(operator="<" | "<=" | ">" | ">=", children=(Name() as left, right)):
                    if left.name == name:
                        with contextlib.suppress(ValueError):  # it is no plain number
                            found.add(float(right.text))
    return sorted(found)


def _jumps(everyone: Scenarios, effect: Effect) -> list[Effect]:
    numbers, jumps = everyone.population.column(effect.column).numbers(), []
    for threshold in _thresholds(everyone.model, effect.column):
        hair = _HAIR * max(abs(threshold), np.ptp(numbers))
        if not numbers.min() < threshold < numbers.max():
            continue
        below, above = (Column(np.array([threshold + side * hair])) for side in (-1, 1))
        comparison = f"crossing {value_text(threshold)}"
        jump = replace(effect, comparison=comparison, step=(below, above), threshold=threshold)
        jumps.append(replace(jump, contrast=same_step(everyone, jump, {})))
    return jumps


def curve_answer(everyone: Scenarios, effect: Effect, is_average: bool) -> CurveAnswer:
    """`effect` is the step across the middle half of the column."""
    model, name = everyone.model, effect.column
    points = points_along(everyone.population.column(name))
    values = points.each()
    # A link bends every line, so the shape is the linear predictor's.
    some = replace(everyone, link=Identity()).enough_for(name, _ROWS_FOR_SHAPE)
    heights = [some.contrast(name, {name: values[0]}, {name: value}) for value in values]
    knots = _clear_turns(model, heights)
    bend: Bend = "turns"
    plan = model._blueprint
    is_stepwise = [plan.variables[index].kind == "factor" for index in variables_using(model, name)]
    x, is_in_logs = points.numbers(), enters_in_logs(everyone.population, name)
    if jumps := _jumps(everyone, effect):
        bend, stated = "jumps", jumps if all(is_stepwise) else [*jumps, effect]
    elif len(knots) > 2:
        legs = (
            effect.between(values[low], values[high]) for low, high in itertools.pairwise(knots)
        )
        stated = [replace(leg, contrast=same_step(everyone, leg, {})) for leg in legs]
    elif any(is_stepwise):
        bend, stated = "unclear", [effect]
    else:
        bend, stated = (
            _bend(model, np.log(x) if is_in_logs else x, heights, effect.contrast.estimate),
            [effect],
        )
    test = model._test_of(name) or joint_test(model, name, heights)
    # One far row can leave the joint test no df, and it must not then drown a clear step.
    is_starved = len(test.df) == 2 and test.df[1] < _LEAST_DF
    return CurveAnswer(
        columns=(name,),
        claims=inferred(model, [Claim(step, is_average=is_average) for step in stated]),
        test=None if is_starved else test,
        bend=bend,
        is_in_logs=is_in_logs,
    )
