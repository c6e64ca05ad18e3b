"""The reference grid of adjusted means: its cells, and the average design row of each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.names import names_in
from betahat.data.column import Column, shown_values
from betahat.data.table import Data, Table
from betahat.design.blueprint import Term
from betahat.design.encoding import Encoded, as_variable, evaluator_for
from betahat.explain.effects import MOST_ROWS
from betahat.explain.scenarios import FEW_VALUES, Population
from betahat.formula.evaluate import Evaluator
from betahat.formula.grammar import parse
from betahat.formula.syntax import Node
from betahat.formula.time_functions import inputs_of
from betahat.inference.parametric_model import ParametricModel

_MOST_CELLS, _MOST_VALUES = 5_000, 50_000_000


def _mean_of(column: Column) -> Column:
    mean = np.nanmean(column.numbers(), keepdims=True)
    if column.kind != "date":
        return Column(mean)
    return Column((mean * 86_400e6).round().astype("datetime64[us]"), "date", column.levels)


def _count(population: Population, name: str) -> int:
    return np.unique(population.column(name).values).size


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """There is a cell for each combination of the values of `groups` and `factors`, in that order.

    The values of `others` are averaged with equal weights; a number has only its mean.
    """

    model: ParametricModel
    groups: dict[str, Column]
    factors: dict[str, Column]
    others: dict[str, Column]

    @classmethod
    def of(
        cls, model: ParametricModel, factor: Any, data: Data, by: Any, at: Mapping[str, Any] | None
    ) -> "ReferenceGrid":
        plan = model._blueprint
        nodes = [plan.variable_nodes[index] for term in plan.terms for index in term.variables]
        nodes += map(parse, plan.offsets)
        known = list(dict.fromkeys(name for node in nodes for name in inputs_of(node)))
        for name in (*names_in("factor", factor), *names_in("by", by)):
            if name in plan.absorbed_names and name not in known:
                raise OptionError(
                    f"The effects of {name!r} are absorbed, and have no errors. Put it in the"
                    " formula, with factor()."
                )
        compared, by = names_in("factor", factor, known), names_in("by", by, known)
        if not compared or set(compared) & set(by):
            raise OptionError("Name the factor whose means you want, and only others in by=.")
        population = Population.of(model, data, MOST_ROWS)
        held = population.held(at)
        names_in("at", list(held), known)

        def values_of(name: str) -> Column:
            if name in held:
                return held[name]
            is_named = name in (*compared, *by)
            most_levels = FEW_VALUES if is_named else 2
            if population.is_discrete(name) or _count(population, name) <= most_levels:
                return population.levels(name)
            if name in compared:
                raise OptionError(
                    f"{name!r} is a number, and has no levels. Choose values with"
                    f" {option('at')}, or write factor({name}) in the formula."
                )
            if is_named:
                return population.quantiles(name, [0.25, 0.5, 0.75])
            return _mean_of(population.column(name))

        groups = [name for name in (*by, *held) if name not in compared]
        others = [name for name in known if name not in (*compared, *groups)]
        axes = ({name: values_of(name) for name in names} for names in (groups, compared, others))
        grid = cls(model, *axes)
        if (count := math.prod(grid.shape)) > _MOST_CELLS:
            raise OptionError(
                f"That makes {count:,} means, and the limit is {_MOST_CELLS:,}. Choose some levels"
                " with at=."
            )
        return grid

    @property
    def shape(self) -> list[int]:
        return [column.values.size for column in (self.groups | self.factors).values()]

    @property
    def n_compared(self) -> int:
        """The cells in one group."""
        return math.prod(column.values.size for column in self.factors.values())

    def labels(self) -> dict[str, Any]:
        """By column, each cell's value."""
        cells = _crossed(self.groups | self.factors)
        return {name: shown_values(cells[name]) for name in (*self.factors, *self.groups)}

    def design_rows(self) -> FloatArray:
        """One for each cell. A term is averaged over its own columns, so no full grid is built."""
        plan = self.model._blueprint
        rows = np.ones((math.prod(self.shape), plan.width))
        for term in plan.terms:
            axes = self._axes_of([plan.variable_nodes[index] for index in term.variables])
            rows[:, term.columns] = self._averaged(self._columns_of(term, axes), axes)
        return rows

    def offsets(self) -> FloatArray:
        total = np.zeros(math.prod(self.shape))
        for node in map(parse, self.model._blueprint.offsets):
            axes = self._axes_of([node])
            total += self._averaged(self._evaluator(axes).numbers(node)[None], axes)[:, 0]
        return total

    def _axes_of(self, nodes: list[Node]) -> dict[str, Column]:
        names = {name for node in nodes for name in inputs_of(node)}
        every = self.groups | self.factors | self.others
        return {name: column for name, column in every.items() if name in names}

    def _evaluator(self, axes: dict[str, Column], width: int = 1) -> Evaluator:
        count = math.prod(column.values.size for column in axes.values())
        if count * width > _MOST_VALUES:
            raise OptionError(
                f"{', '.join(axes)} have too many combinations to average. Choose some with at=."
            )
        return evaluator_for(self.model._blueprint, Table.of_columns(_crossed(axes), count))

    def _columns_of(self, term: Term, axes: dict[str, Column]) -> Array:
        """The term's design columns; NaN for a pair of levels that interaction() never met."""
        plan, evaluator = self.model._blueprint, self._evaluator(axes, len(term.columns))
        values: list[Array] = [np.empty(0)] * len(plan.variables)
        is_unseen = np.zeros(evaluator.table.n_rows, bool)
        for index in term.variables:
            variable, node = plan.variables[index], plan.variable_nodes[index]
            is_factor = variable.kind == "factor"
            column = evaluator.labels(node) if is_factor else evaluator.column(node)
            evaluator.require_defined(node, column)
            must_be_known = np.full(is_unseen.size, len(inputs_of(node)) == 1)
            values[index] = as_variable(variable, node, column, must_be_known)
            if is_factor:
                is_unseen |= values[index] < 0
        columns = Encoded(plan, tuple(values), None).product(term, slice(None))
        return np.where(is_unseen, np.nan, columns)

    def _averaged(self, columns: FloatArray, axes: dict[str, Column]) -> FloatArray:
        """From a value for each combination of `axes` to one for each cell."""
        named = (self.groups | self.factors).items()
        sizes = [column.values.size if name in axes else 1 for name, column in named]
        means = columns.reshape(len(columns), *sizes, -1).mean(axis=-1)
        return np.broadcast_to(means, (len(columns), *self.shape)).reshape(len(columns), -1).T


def _crossed(axes: dict[str, Column]) -> dict[str, Column]:
    """Every combination, with the last column changing fastest."""
    places = np.indices([column.values.size for column in axes.values()])
    return {name: axes[name].take(at.ravel()) for name, at in zip(axes, places, strict=True)}
