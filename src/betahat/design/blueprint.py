"""What a formula learned from its data: all that is needed to encode new rows the same way."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.formula.smooth import Spline
from betahat.formula.syntax import Node
from betahat.formula.time_functions import Clock, inputs_of

INTERCEPT = "(Intercept)"
OutcomeKind = Literal["number", "labels", "successes"]
LabelSource = Literal["text", "number", "flag"]


@tagged("Outcome")
@dataclass(frozen=True)
class Outcome:
    """What the left side holds. TRUE and FALSE count as the numbers 1 and 0, and are classes too.

    Classes are held as text. `labels_from` says what the user's column held, and so gets back.
    """

    kind: OutcomeKind = "number"
    classes: tuple[str, ...] = ()
    is_ordered: bool = False
    labels_from: LabelSource = "text"


@tagged("Variable")
@dataclass(frozen=True)
class Variable:
    """One expression of the right side. `levels` are a factor's labels or a basis's suffixes.

    s(x) is a number, as its values are x, that has the suffixes of its basis.
    """

    name: str
    kind: Literal["number", "date", "factor", "basis"]
    levels: tuple[str, ...] = ()
    allows_missing: bool = False  # the model learned where rows without it go
    counts_local_days: bool = False  # for daily dates in a zone, whose days vary in length

    @functools.cached_property
    def codes(self) -> dict[str, int]:
        """By label. A file that has only "01" and "02" is read as numbers, so "1" finds "01" too."""
        exact = {level: code for code, level in enumerate(self.levels)}
        padded = (level for level in self.levels if level[:1] == "0" and level.isdecimal())
        return {level.lstrip("0") or "0": exact[level] for level in padded} | exact


@dataclass(frozen=True, slots=True)
class Term:
    """A product of variables and the design columns that it fills."""

    name: str
    variables: tuple[int, ...]
    first_levels: tuple[int, ...]  # 1 for a factor that loses its reference level
    columns: range


@tagged("Blueprint")
@dataclass(frozen=True, eq=False)
class Blueprint:
    formula: str
    response: str
    offsets: tuple[str, ...]
    intercept: bool
    variables: tuple[Variable, ...]
    products: tuple[tuple[int, ...], ...]
    learned: dict[str, FloatArray]
    date_columns: tuple[str, ...]
    clock: Clock | None
    outcome: Outcome

    @functools.cached_property
    def variable_nodes(self) -> tuple[Node, ...]:
        return tuple(parse(variable.name) for variable in self.variables)

    @functools.cached_property
    def splines(self) -> dict[int, Spline]:
        """By variable, the basis of each s()."""
        return {
            index: Spline(*self.learned[variable.name])
            for index, variable in enumerate(self.variables)
            if variable.kind == "number" and variable.levels
        }

    @functools.cached_property
    def inputs(self) -> dict[str, Node]:
        """What prediction needs for each row: columns, and whole calls such as lag(x)."""
        nodes = (*self.variable_nodes, *map(parse, self.offsets))
        return {name: source for node in nodes for name, source in inputs_of(node).items()}

    @functools.cached_property
    def label_inputs(self) -> frozenset[str]:
        """The inputs that the formula turns into a factor, and so knows only at their own values."""
        return frozenset(
            name
            for variable, node in zip(self.variables, self.variable_nodes, strict=True)
            if variable.kind == "factor" and traits_of(node).takes_text
            for name in inputs_of(node)
        )

    @functools.cached_property
    def absorbed(self) -> tuple[int, ...]:
        """The factors whose effects are absorbed: they are variables, but in no term."""
        in_terms = set(itertools.chain.from_iterable(self.products))
        return tuple(index for index in range(len(self.variables)) if index not in in_terms)

    @property
    def has_constant(self) -> bool:
        """Whether an intercept, or absorbed effects in its place, take up any shift of the outcome."""
        return self.intercept or bool(self.absorbed)

    @property
    def absorbed_names(self) -> tuple[str, ...]:
        return tuple(map(self.effect_name, self.absorbed))

    def learns(self, node: Node) -> bool:
        """Whether `node` takes constants from the data, as scale() does."""
        return any(part.text in self.learned for part in node.walk())

    def with_numbers(self, names: Sequence[str]) -> "Blueprint":
        """With a further numeric column for each name, at the end."""
        first = len(self.variables)
        return replace(
            self,
            variables=(*self.variables, *(Variable(name, "number") for name in names)),
            products=(*self.products, *((first + i,) for i in range(len(names)))),
        )

    def effect_name(self, index: int) -> str:
        """An absorbed variable as `absorb=` names it."""
        return ":".join(self.variable_nodes[index].column_names())

    @functools.cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms, with R's rule for contrasts.

        A factor loses its first level where the rest of its term is part of an earlier term.
        With no intercept, the first factor keeps all of its levels.
        """
        terms = []
        start = int(self.intercept)
        has_constant = self.has_constant
        earlier: dict[int, list[set[int]]] = {}
        for product in self.products:
            firsts, widths, names = [], [], []
            for index in product:
                variable = self.variables[index]
                first = 0
                if variable.kind == "factor":
                    rest = set(product) - {index}
                    is_covered = not rest or any(
                        rest <= term for term in earlier.get(min(rest), ())
                    )
                    first, has_constant = int(is_covered and has_constant), True
                firsts.append(first)
                widths.append(len(variable.levels) - first if variable.levels else 1)
                names.append(variable.name)
            columns = range(start, start := start + math.prod(widths))
            terms.append(Term(":".join(names), product, tuple(firsts), columns))
            for index in product:
                earlier.setdefault(index, []).append(set(product))
        return tuple(terms)

    @functools.cached_property
    def width(self) -> int:
        """The number of design columns."""
        return self.terms[-1].columns.stop if self.terms else int(self.intercept)

    def levels_of(self, term: Term) -> list[tuple[str, ...]]:
        """For each of a term's columns, the level of each of its variables; "" for a number."""
        levels = [
            self.variables[index].levels[first:] if self.variables[index].levels else ("",)
            for index, first in zip(term.variables, term.first_levels, strict=True)
        ]
        # As in R, the first variable's levels change fastest.
        return [chosen[::-1] for chosen in itertools.product(*levels[::-1])]

    @functools.cached_property
    def column_names(self) -> tuple[str, ...]:
        names = [INTERCEPT] if self.intercept else []
        for term in self.terms:
            stems = [self.variables[index].name for index in term.variables]
            names += [":".join(map(str.__add__, stems, levels)) for levels in self.levels_of(term)]
        return tuple(names)
