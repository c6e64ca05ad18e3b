"""Average slopes and contrasts of the data's own columns, with delta-method intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, OptionError
from betahat.core.names import names_in
from betahat.core.results import Plottable, clearest
from betahat.data.column import Column, shown_values, value_text
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.explain.contrasts import Scenarios, Settings, variables_using
from betahat.explain.scenarios import FEW_VALUES, Population, situations, what_is_predicted
from betahat.explain.smearing import Smearing
from betahat.families.links import Link
from betahat.formula.catalog import traits_of
from betahat.formula.syntax import Call, Name, Node, Operation
from betahat.formula.time_functions import inputs_of, is_whole_input
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.linear_model import LinearModel
from betahat.model.original_units import BackTransform

SLOPE = "slope"
MOST_ROWS = 1_000_000
_STEP = 1e-5
_STEPWISE = {
    "floor",
    "rank",
    "ceiling",
    "round",
    "sign",
    "as.integer",
    "ifelse",
    "<",
    "<=",
    ">",
    ">=",
    "==",
    "!=",
    "%/%",
    "%%",
    "%in%",
}


def _versus(low: Column, high: Column) -> str:
    return " vs ".join(value_text(shown_values(value)[0]) for value in (high, low))


@dataclass(frozen=True, eq=False)
class Effect:
    column: str
    comparison: str  # SLOPE, "b vs a", or a ratio in words
    where: dict[str, Any]  # by column, the group or the value at which it is held
    contrast: Contrast
    span: float  # for a slope, a typical change in the column; otherwise 1
    ratio: float | None = None  # by which the column is multiplied, if that is the comparison
    step: tuple[Column, ...] = ()  # the two values, if those are compared
    n_levels: int = 0  # of which those are two; 0 if they are points along a number
    is_on_curve: bool = False  # whether the step stands for a slope that changes
    threshold: float | None = None  # if the step is from just below it to just above

    @property
    def ends(self) -> list[Any]:
        """The two values of `step`, as a table shows them."""
        return [shown_values(value)[0] for value in self.step]

    @property
    def is_indicator(self) -> bool:
        """Whether it is the step from 0 to 1 of a column of numbers."""
        is_number = bool(self.step) and self.step[0].kind == "number"
        return is_number and self.n_levels == 2 and self.ends == [0, 1]

    @property
    def is_between_levels(self) -> bool:
        return self.n_levels > 0

    def between(self, low: Column, high: Column) -> "Effect":
        """The same column over another step. The contrast is the caller's to replace."""
        return replace(self, comparison=_versus(low, high), step=(low, high))

    @property
    def label(self) -> str:
        where = ", ".join(f"{name} = {value_text(value)}" for name, value in self.where.items())
        subject = self.column if self.comparison == SLOPE else f"{self.column}: {self.comparison}"
        return f"{subject} ({where})" if where else subject


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Plottable):
    """How the prediction differs when one column does, averaged over rows."""

    response: str
    effects: tuple[Effect, ...]
    inference: dict[str, Any]
    level: float
    errors: str
    n_rows: int
    is_sampled: bool
    _frames: FrameKind

    def clearest(self, count: int) -> IntArray:
        """The positions, in order, of the effects with the largest t."""
        return clearest(self.inference["statistic"], count)

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        taken = ("term", "comparison", *self.inference)
        where = {
            f"{key}_" if key in taken else key: [effect.where[key] for effect in self.effects]
            for key in (self.effects[0].where if self.effects else ())
        }
        labels = {
            "term": [e.column for e in self.effects],
            "comparison": [e.comparison for e in self.effects],
        }
        return labels | where | self.inference

    @property
    def table(self) -> Frame:
        """term, comparison, a column for each of `by` and `at`, and those of a coefficient table."""
        return make_frame(self._columns(), self._frames)


def predictors_of(model: LinearPredictorModel) -> list[str]:
    nodes = model._blueprint.variable_nodes
    used = (nodes[index] for term in model._blueprint.terms for index in term.variables)
    names = dict.fromkeys(name for node in used for name in inputs_of(node))
    return [name for name in names if name not in model.absorbed]


def _is_singular(node: Node, name: str) -> bool:
    """Whether the node takes a log, root or reciprocal of something made from the column."""
    match node:
        case Operation(operator="/", children=(_, inner)):
            return name in inputs_of(inner)
        case Operation(operator="^", children=(inner, power)):
            return name in inputs_of(inner) and not power.text.isdecimal()
        case Call(function="sqrt"):
            return name in inputs_of(node)
    return traits_of(node).is_log and name in inputs_of(node)


class Predictor:
    """One column, and whether its effect is a slope or a set of contrasts."""

    def __init__(self, everyone: Scenarios, name: str, values: Any) -> None:
        model, population = everyone.model, everyone.population
        self.name, self.column = name, population.column(name)
        plan, variables = model._blueprint, variables_using(model, name)
        nodes = [plan.variable_nodes[index] for index in variables]
        is_stepwise = any(plan.variables[index].kind == "factor" for index in variables) or any(
            getattr(part, "function", getattr(part, "operator", "")) in _STEPWISE
            for node in nodes
            for part in node.walk()
            if name in inputs_of(part) and not is_whole_input(part)
        )
        is_straight = (
            all(isinstance(node, Name) or is_whole_input(node) for node in nodes)
            and len(nodes) == 1
        )
        self.bends_at_zero = any(_is_singular(part, name) for node in nodes for part in node.walk())
        self.is_straight = is_straight and everyone.is_linear and not plan.offsets
        self.values, self.span = None if values is None else population.chosen(name, values), 1.0
        self.is_discrete = population.is_discrete(name)
        if self.values is None and self.is_discrete:
            self.values = population.all_levels(name)
        elif self.values is None:
            numbers = self.column.numbers()
            low, high = np.quantile(
                numbers[:: numbers.size // 20_000 + 1], [0.25, 0.75], method="nearest"
            )
            self.span = float(high - low or numbers.std() or 1.0)
            is_binary = low in (0, 1) and np.ptp(numbers) == 1 and np.isin(numbers, (0, 1)).all()
            if is_binary or (is_stepwise and 1 < np.unique(numbers).size <= FEW_VALUES):
                self.is_discrete, self.values = True, population.levels(name)
            elif is_stepwise or not (is_straight or self._has_slope(everyone, numbers)):
                self.values = self._ends(everyone, numbers)
        self.is_same_everywhere = everyone.is_additive(name) and (
            is_straight or self.values is not None
        )

    def _has_slope(self, everyone: Scenarios, numbers: FloatArray) -> bool:
        """A root, for one, has none at zero."""
        rows = np.array([numbers.argmin(), numbers.argmax(), np.abs(numbers).argmin()])
        try:
            sample = everyone.part(rows)
            for values in self._nudged(numbers[rows]):
                sample.encoded({self.name: self._as_column(values)})
        except DataError:
            return False
        return True

    def _ends(self, everyone: Scenarios, numbers: FloatArray) -> Column:
        """The quartiles, or the extremes if the model makes nothing of the step between those."""
        order = np.argsort(numbers, kind="stable")
        quartiles = self.column.take(order[[order.size // 4, 3 * order.size // 4]])
        low, high = ({self.name: quartile} for quartile in quartiles.each())
        differs = everyone.contrast(self.name, low, high).gradient.any()
        return quartiles if differs else self.column.take(order[[0, -1]])

    def _as_column(self, numbers: FloatArray) -> Column:
        if self.column.kind != "date":
            return Column(numbers)
        return Column((numbers * 86_400e6).round().astype("datetime64[us]"), "date")

    def _nudged(self, numbers: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Steps shrink near zero, where a log or a ratio bends fastest."""
        if self.is_straight:  # any step gives the slope, and this one loses no digit
            return np.zeros(numbers.size), np.ones(numbers.size)
        sizes = np.abs(numbers) if self.bends_at_zero else 0.0
        step = _STEP * np.where(sizes, np.clip(sizes, 1e-200, self.span), self.span)
        step = np.maximum(step, 1e-11 * np.abs(numbers))
        return numbers - step, numbers + step

    def slope(self, scenarios: Scenarios, held: Settings) -> Contrast:
        name = self.name
        numbers = (held.get(name) or scenarios.population.column(name)).numbers()
        low, high = map(self._as_column, self._nudged(numbers))
        per = high.numbers() - low.numbers()
        return scenarios.contrast(name, {**held, name: low}, {**held, name: high}, per)

    def effects(
        self, scenarios: Scenarios, held: Settings, where: dict[str, Any]
    ) -> Iterator[Effect]:
        name, values = self.name, self.values
        if values is None:
            yield Effect(name, SLOPE, where, self.slope(scenarios, held), self.span)
            return
        n_levels = values.values.size if self.is_discrete else 0
        low, *others = values.each()
        for high in others:
            contrast = scenarios.contrast(name, {**held, name: low}, {**held, name: high})
            yield Effect(
                name,
                _versus(low, high),
                where,
                contrast,
                1.0,
                None,
                (low, high),
                n_levels,
                not n_levels,
            )


def _smearing(model: LinearPredictorModel) -> Smearing:
    if not isinstance(model, LinearModel) and model._adds_offset:
        raise OptionError(
            "Effects in original units are for least squares. Remove original_units=, and read the"
            " effects on the scale of the formula's left side."
        )
    if not isinstance(model, LinearModel):
        raise OptionError(
            "This model's effects are already in the outcome's own units. Remove original_units=."
        )
    inverse = BackTransform.of(model._blueprint.response)
    if model._blueprint.absorbed:
        raise OptionError(
            "original_units= needs the uncertainty of every effect. Put the absorbed ones in the"
            " formula."
        )
    return Smearing(model, inverse)


def effects_in(
    everyone: Scenarios, column: Any, by: Any, at: Mapping[str, Any] | None, values: Any
) -> list[Effect]:
    """Those that the caller's options ask for."""
    known, population = predictors_of(everyone.model), everyone.population
    names = names_in("column", column, known) or tuple(known)
    if values is not None and (len(names) != 1 or np.isscalar(values) or len(values) < 2):
        raise OptionError(
            "values= compares two values or more of one column, as in effects('area', values=[50,"
            " 80])."
        )
    by = names_in("by", by, list(everyone.model._blueprint.inputs))
    at, anyone = population.held(at), everyone.part(np.zeros(1, np.int64))
    cases = [
        (everyone if group is population else replace(everyone, population=group), held, where)
        for group, held, where in situations(population, by, at)
    ]
    found: list[Effect] = []
    for name in names:
        predictor = Predictor(everyone, name, values)
        if predictor.values is not None and name in (*at, *by):
            if column is None:
                continue
            raise OptionError(
                f"The effect of {name!r} compares its values, so by= or at= cannot fix it. Use"
                " values=."
            )
        for scenarios, held, where in cases:
            found += predictor.effects(
                anyone if predictor.is_same_everywhere else scenarios, held, where
            )
    return found


def effects(
    model: LinearPredictorModel,
    column: Any = None,
    data: Data = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    values: Any = None,
    level: float | None = None,
    original_units: bool = False,
    link: Link | None = None,
) -> Effects:
    """`link` takes the place of the model's own; the identity gives the linear predictor's effects."""
    level = level or model.level
    population = Population.of(model, data, MOST_ROWS)
    smearing = _smearing(model) if original_units else None
    everyone = Scenarios(model, population, link or model._family.link, smearing)
    found = effects_in(everyone, column, by, at, values)
    inference = model._infer([effect.contrast for effect in found], level)
    response = model._blueprint.response
    return Effects(
        BackTransform.of(response).argument if original_units else what_is_predicted(model),
        tuple(found),
        inference,
        level,
        model._covariance.label,
        population.shares.size,
        population.shares.size == MOST_ROWS or (data is None and model._is_in_parts),
        model._frames,
    )
