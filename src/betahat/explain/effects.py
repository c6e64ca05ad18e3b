"""Average slopes and contrasts of the data's own columns, with delta-method intervals."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, OptionError
from betahat.core.names import names_in
from betahat.core.results import Plottable, clearest
from betahat.data.column import Column, shown_values, value_text
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.explain.contrasts import Scenarios, Settings, partners_of, variables_using
from betahat.explain.scenarios import Population
from betahat.explain.smearing import Smearing
from betahat.formula.syntax import Name, Node, Operation
from betahat.formula.time_functions import inputs_of, is_over_time
from betahat.inference.inference import Contrast
from betahat.linear.linear_model import LinearModel
from betahat.model.original_units import BackTransform

SLOPE = "slope"
MOST_ROWS, _MOST_SCENARIOS = 1_000_000, 2_000
_STEP = 1e-5
_FEW_VALUES = 6
_STEPWISE = {
    "floor",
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


@dataclass(frozen=True, eq=False)
class Effect:
    column: str
    comparison: str  # SLOPE, "b vs a", or a ratio in words
    where: dict[str, Any]  # by column, the group or the value at which it is held
    contrast: Contrast
    span: float  # for a slope, a typical change in the column; otherwise 1
    ratio: float | None = None  # by which the column is multiplied, if that is the comparison

    @property
    def label(self) -> str:
        where = ", ".join(f"{name} = {value_text(value)}" for name, value in self.where.items())
        own = self.column if self.comparison == SLOPE else f"{self.column}: {self.comparison}"
        return f"{own} ({where})" if where else own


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
    frames: FrameKind

    def clearest(self, count: int) -> IntArray:
        """The positions, in order, of the effects with the largest t."""
        return clearest(self.inference["statistic"], count)

    def columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        names = ("term", "comparison", *self.inference)
        where = {
            key + "_" * (key in names): [effect.where[key] for effect in self.effects]
            for effect in self.effects[:1]
            for key in effect.where
        }
        labels = {
            "term": [e.column for e in self.effects],
            "comparison": [e.comparison for e in self.effects],
        }
        return labels | where | self.inference

    @property
    def table(self) -> Frame:
        """term, comparison, a column for each of `by` and `at`, and those of a coefficient table."""
        return make_frame(self.columns(), self.frames)


def predictors_of(model: LinearModel) -> list[str]:
    nodes = model._blueprint.variable_nodes
    used = (nodes[index] for term in model._blueprint.terms for index in term.variables)
    names = dict.fromkeys(name for node in used for name in inputs_of(node))
    return [name for name in names if name not in model.absorbed]


def _one(column: Column, position: int) -> Column:
    return column.take(np.array([position]))


def _is_singular(node: Node, name: str) -> bool:
    """Whether the node takes a log, root or reciprocal of something made from the column."""
    match node:
        case Operation(operator="/", children=(_, inner)):
            return name in inputs_of(inner)
        case Operation(operator="^", children=(inner, power)):
            return name in inputs_of(inner) and not power.text.isdecimal()
    return getattr(node, "function", "") in ("log", "log2", "log10", "sqrt") and name in inputs_of(
        node
    )


class _Predictor:
    """One column, and whether its effect is a slope or a set of contrasts."""

    def __init__(self, everyone: Scenarios, name: str, values: Any) -> None:
        model, population = everyone.model, everyone.population
        self.name, self.column = name, population.column(name)
        plan, own = model._blueprint, variables_using(model, name)
        nodes = [plan.variable_nodes[index] for index in own]
        is_stepwise = any(plan.variables[index].kind == "factor" for index in own) or any(
            getattr(part, "function", getattr(part, "operator", "")) in _STEPWISE
            for node in nodes
            for part in node.walk()
            if name in inputs_of(part)
        )
        is_straight = (
            all(isinstance(node, Name) or is_over_time(node) for node in nodes) and len(nodes) == 1
        )
        self.bends_at_zero = any(_is_singular(part, name) for node in nodes for part in node.walk())
        self.is_straight = is_straight and everyone.smearing is None and not plan.offsets
        self.values, self.span = None if values is None else population.chosen(name, values), 1.0
        if self.values is None and population.is_discrete(name):
            self.values = population.all_levels(name)
        elif self.values is None:
            numbers = self.column.numbers()
            low, high = np.quantile(
                numbers[:: numbers.size // 20_000 + 1], [0.25, 0.75], method="nearest"
            )
            self.span = float(high - low or numbers.std() or 1.0)
            is_binary = low in (0, 1) and np.ptp(numbers) == 1 and np.isin(numbers, (0, 1)).all()
            if is_binary or is_stepwise or not (is_straight or self._has_slope(everyone, numbers)):
                self.values = self._ends(everyone, numbers)
        self.is_same_everywhere = (
            everyone.smearing is None
            and not plan.offsets
            and not partners_of(model, name)
            and (is_straight or self.values is not None)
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
        low, high = ({self.name: _one(quartiles, index)} for index in range(2))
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

    def effects(
        self, scenarios: Scenarios, held: Settings, where: dict[str, Any]
    ) -> Iterator[Effect]:
        name, values = self.name, self.values
        if values is None:
            numbers = (held.get(name) or scenarios.population.column(name)).numbers()
            low, high = map(self._as_column, self._nudged(numbers))
            per = high.numbers() - low.numbers()
            contrast = scenarios.contrast(name, {**held, name: low}, {**held, name: high}, per)
            yield Effect(name, SLOPE, where, contrast, self.span)
            return
        texts = list(map(value_text, shown_values(values)))
        for index in range(1, len(texts)):
            low, high = _one(values, 0), _one(values, index)
            contrast = scenarios.contrast(name, {**held, name: low}, {**held, name: high})
            yield Effect(name, f"{texts[index]} vs {texts[0]}", where, contrast, 1.0)


def _situations(
    everyone: Scenarios, by: tuple[str, ...], at: Mapping[str, Any]
) -> Iterator[tuple[Scenarios, Settings, dict[str, Any]]]:
    """Each group of rows, with the values at which columns are held, and the labels of both."""
    population = everyone.population
    held = {name: population.chosen(name, values) for name, values in at.items()}
    groups = {}
    for name in by:
        if (
            population.is_discrete(name)
            or np.unique(population.column(name).values).size <= _FEW_VALUES
        ):
            groups[name] = population.levels(name)
        elif name not in held:
            held[name] = population.quantiles(name, [0.25, 0.5, 0.75])
    axes = groups | held
    if (
        count := np.prod([column.values.size for column in axes.values()], dtype=float)
    ) > _MOST_SCENARIOS:
        raise OptionError(
            f"by= and at= make {count:,.0f} combinations, and the limit is {_MOST_SCENARIOS:,}. Use"
            " fewer."
        )
    for places in itertools.product(*(range(column.values.size) for column in axes.values())):
        chosen = {
            name: _one(column, place)
            for (name, column), place in zip(axes.items(), places, strict=True)
        }
        members = [
            population.column(name).values == chosen[name].values
            for name in groups.keys() - held.keys()
        ]
        rows = np.flatnonzero(np.all(members, axis=0))
        if rows.size:
            where = {name: shown_values(column)[0] for name, column in chosen.items()}
            yield (
                everyone.part(rows) if members else everyone,
                {name: chosen[name] for name in held},
                where,
            )


def _smearing(model: LinearModel) -> Smearing:
    inverse = BackTransform.of(model._blueprint.response)
    if model._blueprint.absorbed:
        raise OptionError(
            "original_units= needs the uncertainty of every effect. Put the absorbed ones in the"
            " formula."
        )
    return Smearing(model, inverse)


def effects(
    model: LinearModel,
    column: Any = None,
    data: Data = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    values: Any = None,
    level: float | None = None,
    original_units: bool = False,
) -> Effects:
    known, level = predictors_of(model), level or model.level
    names = names_in("column", column, known) or tuple(known)
    if not isinstance(at, Mapping | None):
        raise OptionError("at= takes values by column, as in at={'area': [1000, 2000]}.")
    if values is not None and (len(names) != 1 or np.isscalar(values) or len(values) < 2):
        raise OptionError(
            "values= compares two values or more of one column, as in effects('area', values=[50,"
            " 80])."
        )
    at, by = at or {}, names_in("by", by, list(model._blueprint.inputs))
    names_in("at", list(at), list(model._blueprint.inputs))
    population = Population.of(model, data, MOST_ROWS)
    everyone = Scenarios(model, population, _smearing(model) if original_units else None)
    situations, anyone = list(_situations(everyone, by, at)), everyone.part(np.zeros(1, np.int64))
    found: list[Effect] = []
    for name in names:
        predictor = _Predictor(everyone, name, values)
        if predictor.values is not None and name in (*at, *by):
            if column is None:
                continue
            raise OptionError(
                f"The effect of {name!r} compares its values, so by= or at= cannot fix it. Use"
                " values=."
            )
        for scenarios, held, where in situations:
            found += predictor.effects(
                anyone if predictor.is_same_everywhere else scenarios, held, where
            )
    inference = model._infer([effect.contrast for effect in found], level)
    response = model._blueprint.response
    return Effects(
        BackTransform.of(response).argument if original_units else response,
        tuple(found),
        inference,
        level,
        model._covariance.label,
        population.shares.size,
        population.shares.size == MOST_ROWS or (data is None and model._stream is not None),
        model._frames,
    )
