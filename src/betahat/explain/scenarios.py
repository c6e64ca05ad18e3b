"""Rows of the data with one column set to chosen values, as a model would see them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, sample_of
from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.names import names_in
from betahat.data.column import Column, shown_values
from betahat.data.convert import to_column
from betahat.data.table import Data, Table
from betahat.data.text.interpret import interpret_text
from betahat.design.encoding import evaluator_for
from betahat.formula.time_functions import inputs_of
from betahat.model.base import Model
from betahat.model.new_rows import NewRows

_MOST_LEVELS, _MOST_SITUATIONS = 30, 2_000
FEW_VALUES = 6


@dataclass(frozen=True, eq=False)
class Population:
    """The rows to average over: the model's inputs, and each row's share."""

    model: Model
    columns: dict[str, Column]
    shares: FloatArray
    outcome: FloatArray | None = None  # known for the training rows

    @classmethod
    def of(cls, model: Model, data: Data, most: int) -> "Population":
        """The training rows or those of `data`; a seeded sample if there are over `most`."""
        if data is None:
            design = model._training_rows().sampled
            evaluator = design.evaluator
            rows = design.selection.positions
            weights, outcome = design.relative_weights(), design.response
        else:
            new = NewRows.of(model._blueprint, data)
            evaluator = evaluator_for(model._blueprint, new.table)
            rows, weights = np.arange(new.table.n_rows)[new.rows], np.ones(new.count)
            outcome = None
        if not rows.size:
            raise DataError(
                "No row of the data has all the values that the model needs. Fill them in."
            )
        chosen = sample_of(rows.size, most)
        columns = {
            name: evaluator.input(node).take(rows[chosen])
            for name, node in model._blueprint.inputs.items()
        }
        shares = weights[chosen] / weights[chosen].sum()
        return cls(model, columns, shares, None if outcome is None else outcome[rows[chosen]])

    def part(self, rows: IntArray) -> "Population":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        outcome = None if self.outcome is None else self.outcome[rows]
        return Population(self.model, columns, self.shares[rows] / self.shares[rows].sum(), outcome)

    def sampled(self, most: int) -> "Population":
        return self if self.shares.size <= most else self.part(sample_of(self.shares.size, most))

    def column(self, name: str) -> Column:
        if name not in self.columns:
            raise OptionError(
                f"The model does not use a column {name!r}. {suggest(str(name), self.columns)}"
            )
        return self.columns[name]

    def is_discrete(self, name: str) -> bool:
        """Whether the model knows the column only at its observed values."""
        return self.column(name).is_labelled or name in self.model._blueprint.label_inputs

    def levels(self, name: str) -> Column:
        """The values that occur; a factor's reference level comes first."""
        column, plan = self.column(name), self.model._blueprint
        distinct = Column(np.unique(column.values[~column.missing()]), column.kind, column.levels)
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True):
            labels = (
                distinct.categorical()
                if variable.kind == "factor" and name in inputs_of(node)
                else None
            )
            if labels is not None and (places := labels.recoded(variable.levels)).min() >= 0:
                return distinct.take(np.argsort(places))
        return distinct

    def all_levels(self, name: str) -> Column:
        """Those to compare, which these rows need not have if the model knows them by name."""
        plan = self.model._blueprint
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True):
            if variable.kind == "factor" and getattr(node, "name", "") == name:
                return Column(np.arange(len(variable.levels)), "category", variable.levels)
        if (levels := self.levels(name)).values.size < 2:
            raise OptionError(
                f"{name!r} has one value in these rows. Name those to compare with values=."
            )
        return levels

    def quantiles(self, name: str, shares: list[float]) -> Column:
        column = self.column(name)
        ordered = np.sort(column.values[~column.missing()])
        return Column(
            np.unique(ordered[(np.array(shares) * ordered.size).astype(int)]), column.kind
        )

    def grid(self, name: str, count: int) -> Column:
        """The column's commonest levels, or up to `count` of its values, evenly spaced by rank."""
        column = self.column(name)
        present = column.values[~column.missing()]
        if not present.size:
            raise DataError(f"Column {name!r} is missing in every row. Choose another.")
        distinct, counts = np.unique(present, return_counts=True)
        if self.is_discrete(name):
            distinct = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        elif distinct.size > count:
            distinct = np.unique(
                np.sort(present)[(np.linspace(0.01, 0.99, count) * present.size).astype(int)]
            )
        return Column(distinct, column.kind, column.levels)

    def chosen(self, name: str, values: Any) -> Column:
        """The caller's values for a column."""
        column = to_column(
            [values] if isinstance(values, str) or not hasattr(values, "__len__") else values, name
        )
        if not column.values.size or column.missing().any():
            raise OptionError(
                f"The values given for {name!r} are missing, in whole or part. List real ones."
            )
        return (
            interpret_text(column, name)
            if column.kind == "text" and self.column(name).kind == "date"
            else column
        )

    def held(self, at: object) -> dict[str, Column]:
        """The caller's `at`, as columns."""
        if at is None:
            return {}
        if not isinstance(at, Mapping):
            raise OptionError("at= takes values by column, as in at={'area': [1000, 2000]}.")
        names_in("at", list(at), list(self.columns))
        return {name: self.chosen(name, values) for name, values in at.items()}

    def with_values(self, settings: Mapping[str, Column]) -> Table:
        """The rows once; each column of `settings` has one value for all, or one for each."""
        size = self.shares.size
        spread = {
            name: replace(setting, values=np.broadcast_to(setting.values, size))
            for name, setting in settings.items()
        }
        return Table.of_columns(self.columns | spread, size)

    def table(self, settings: Mapping[str, Column], count: int = 1) -> Table:
        """The rows `count` times over; in copy k, each column of `settings` has its kth value."""
        size = self.shares.size
        copies, repeated = np.tile(np.arange(size), count), np.repeat(np.arange(count), size)
        columns = {name: column.take(copies) for name, column in self.columns.items()}
        return Table.of_columns(
            columns | {name: values.take(repeated) for name, values in settings.items()},
            size * count,
        )


def situations(
    population: Population, by: Sequence[str], at: Mapping[str, Column]
) -> Iterator[tuple[Population, dict[str, Column], dict[str, Any]]]:
    """Each group of rows, with the values at which columns are held, and the labels of both."""
    held, groups = dict(at), {}
    for name in by:
        if (
            population.is_discrete(name)
            or np.unique(population.column(name).values).size <= FEW_VALUES
        ):
            groups[name] = population.levels(name)
        elif name not in held:
            held[name] = population.quantiles(name, [0.25, 0.5, 0.75])
    axes = groups | held
    sizes = [column.values.size for column in axes.values()]
    if (count := np.prod(sizes, dtype=float)) > _MOST_SITUATIONS:
        raise OptionError(
            f"by= and at= make {count:,.0f} combinations, and the limit is {_MOST_SITUATIONS:,}. Use"
            " fewer."
        )
    for values in itertools.product(*(column.each() for column in axes.values())):
        chosen = dict(zip(axes, values, strict=True))
        members = [
            population.column(name).values == chosen[name].values
            for name in groups.keys() - held.keys()
        ]
        rows = np.flatnonzero(np.all(members, axis=0))
        if rows.size:
            yield (
                population.part(rows) if members else population,
                {name: chosen[name] for name in held},
                {name: shown_values(column)[0] for name, column in chosen.items()},
            )


def what_is_predicted(model: Model) -> str:
    """Words for a model's predictions, which say the class or the quantile that they are of."""
    response, outcome = model._blueprint.response, model._blueprint.outcome
    if model._quantiles:
        which = f"{model._quantiles[0]:g} " if len(model._quantiles) == 1 else ""
        return f"the {which}quantile of {response}"
    if outcome.kind != "labels":
        return response
    if len(outcome.classes) == 2:
        return f"the probability that {response} is {outcome.classes[1]}"
    return f"the probability of each class of {response}"
