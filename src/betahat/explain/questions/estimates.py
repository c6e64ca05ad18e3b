"""Functions of the coefficients, each with its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.errors import FormulaError
from betahat.core.options import one_of
from betahat.core.results import Plottable, inference_columns
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.explain.questions.expressions import Expression
from betahat.explain.questions.fieller import Fieller
from betahat.formula.syntax import Operation, operation_node
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.generalized.likelihood_model import LikelihoodModel


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Plottable):
    """Functions of a model's coefficients, one to a row, under the model's own errors."""

    title: str
    level: float
    errors: str
    notes: tuple[str, ...]
    _columns: dict[str, Any]
    _frames: FrameKind

    @property
    def table(self) -> Frame:
        """Columns term, estimate, std_error, statistic, p_value, ci_low and ci_high."""
        return make_frame(self._columns, self._frames)


def caveats(model: ParametricModel) -> list[str]:
    """Where an answer is not worked out as the model's own coefficients are."""
    if isinstance(model, LikelihoodModel) and model.method == "firth":
        return ["These intervals rest on standard errors, and not on Firth's profile likelihood."]
    return []


def _unbounded(text: str, denominator: str, fieller: Fieller) -> str:
    note = f"{text} has no bounded interval, as its denominator {denominator} may be zero."
    node = fieller.function.node
    if isinstance(node, Operation) and node.operator == "/":
        inverse = replace(fieller.function, node=operation_node("/", *node.children[::-1]))
        if not (turned := replace(fieller, function=inverse)).weak_denominator():
            low, high = turned.ends()
            if low < 0 < high:
                note += f" Only the values from {1 / low:.4g} to {1 / high:.4g} are ruled out."
    return note


def _row(model: ParametricModel, text: str, method: str, level: float) -> tuple[Any, str]:
    """A row of the table, and any note on it."""
    function, solution = Expression.of(text, model.terms), model._solution
    places = list(function.places)
    for place in np.intersect1d(places, solution.aliased):
        raise FormulaError(f"{model.terms[place]} is not estimable. Leave it out of {text!r}.")
    estimates = solution.per_column(solution.estimate)[places]
    value, gradient = function.at(estimates)
    if not np.isfinite([value, *gradient]).all():
        raise FormulaError(
            f"{text} is undefined or has no slope at the estimates. Check its logs, roots and"
            " denominators."
        )
    fieller = Fieller(model, function, estimates, model.vcov[np.ix_(places, places)], level)
    row = model._infer([fieller.contrast(value, gradient)], level)
    if method == "delta":
        row = inference_columns([text], row["estimate"], row["std_error"], math.inf, level)
    row = {key: values[0] for key, values in row.items()}
    if math.isnan(row["estimate"]):
        return (
            row,
            f"{text} is not estimable, as other columns repeat one of its terms. Drop those.",
        )
    if math.isnan(row["std_error"]):
        return row, f"{text} rests on a single row or cluster, so it has no standard error."
    if method == "delta" or not row["std_error"]:
        return row, ""
    size, p_value = fieller.test_of_zero()
    row |= {"statistic": math.copysign(size, value), "p_value": p_value}
    if denominator := fieller.weak_denominator():
        unbounded = {"ci_low": -math.inf, "ci_high": math.inf}
        return row | unbounded, _unbounded(text, denominator, fieller)
    row["ci_low"], row["ci_high"] = fieller.ends()
    if math.isnan(p_value):
        return row, f"{text} is never zero, so it has no p-value. To test it against 1, subtract 1."
    return row, ""


def estimate(model: ParametricModel, texts: Sequence[str], method: str, level: float) -> Estimates:
    method = one_of("method", method, ("fieller", "delta"))
    if not texts or not all(isinstance(text, str) for text in texts):
        raise FormulaError("Write each function of the coefficients as text, such as 'a / b'.")
    rows, notes = zip(*(_row(model, text, method, level) for text in texts), strict=True)
    numbers = {key: np.array([row[key] for row in rows]) for key in rows[0] if key != "term"}
    how = "Where a function is not linear, its interval and test are Fieller's."
    if method == "delta":
        how = "They are the delta method's, which are normal, and mislead if a denominator is weak."
    return Estimates(
        f"Functions of the coefficients: {model.formula}",
        level,
        model._covariance.label,
        (how, *filter(None, notes), *caveats(model)),
        {"term": list(texts), **numbers},
        model._frames,
    )
