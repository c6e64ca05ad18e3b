"""The value of an expression on a table."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.caller import advice
from betahat.core.errors import DataError, FormulaError, OptionError, name_rows, suggest
from betahat.data.calendar.finding import time_of
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import Column, flags
from betahat.data.ids import require_unrounded
from betahat.data.table import Table
from betahat.formula import bases
from betahat.formula.calendar_terms import Calendar, Times
from betahat.formula.catalog import FUNCTIONS, traits_of
from betahat.formula.functions import (
    COLUMN_ARGUMENTS,
    Site,
    Value,
    listed,
    numeric,
    wrap,
)
from betahat.formula.grouping import Extent, Grouping, parts_of
from betahat.formula.logic import LOGIC, among, apply_logic
from betahat.formula.syntax import (
    Call,
    Constant,
    Name,
    Node,
    Operation,
    Sum,
    by_of,
    is_calendar,
    is_event,
    measured_in,
    place_of_by,
)
from betahat.formula.time_functions import (
    Clock,
    LazyTimeline,
    has_short_history,
    inputs_of,
    is_over_time,
    is_whole_input,
    new_times,
)

_ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": bases.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_LONGEST_RANGE = 10_000


def _no_timeline() -> Timeline:
    raise FormulaError(
        "Lags, leads, differences and windows need the rows' order. "
        + advice("Name their time column with {time}.", "Make those columns in the data.")
    )


# What other tools write in a formula. A name that is merely spelt alike would mislead.
_FOREIGN_FUNCTIONS = {
    "cbind": "It may only be the whole left side of a glm, as in cbind(successes, failures) ~ x.",
    "Surv": "betahat has no survival models; for a rate of events, use a Poisson glm with an offset.",
    **dict.fromkeys(
        ("te", "ti", "lo", "rcs", "cr"), "For a smooth curve, write ns(x, df = 4), or s(x) in gam."
    ),
    **dict.fromkeys(("i", "strata"), "For a dummy for each level, write factor(x)."),
    **dict.fromkeys(("fe", "absorb"), "Give fixed effects as the option absorb."),
    "cluster": "Give clusters as the option cluster.",
    "exposure": "Write offset(log(x)).",
}


def require_known(call: Call) -> None:
    if call.function == "offset":
        raise FormulaError(f"Add {call.text} as a term of its own, with one argument.")
    if call.function not in FUNCTIONS and call.function != "c":
        name = call.function.rpartition(".")[2]
        hint = _FOREIGN_FUNCTIONS.get(name) or suggest(name, list(FUNCTIONS))
        raise FormulaError(f"Unknown function {call.function}() in the formula. {hint}")


def _require_constants(call: Call, arguments: dict[str, Value]) -> None:
    for name, value in arguments.items():
        if isinstance(value, Column) and name not in COLUMN_ARGUMENTS:
            cure = traits_of(call).on_second_column
            raise FormulaError(
                f"In {call.text}, {name.replace('_', '.')} is given a column, and must be the same"
                f" for every row. {cure}"
            )


class TableOfInputs(Table):
    """Part of a table, with the values of calls that needed all of it, under their own text."""


class Evaluator:
    """While fitting, `training` picks the rows that transforms learn from; later it is None.

    `clock` is that of the model, for new rows. `computed` keeps the values of calls that read other
    rows, by their text, as they are slow and are asked for again.
    """

    def __init__(
        self,
        table: Table,
        learned: dict[str, FloatArray],
        training: BoolArray | slice | None,
        timeline: Callable[[], Timeline] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.table = table
        self.learned = learned
        self.training = training
        self.timeline = timeline or _no_timeline
        self.clock = clock
        self.computed: dict[str, Value] = {}
        self._groupings: dict[str, Grouping] = {}

    @property
    def has_read_time(self) -> bool:
        """Not if the fit has none, nor if the table held the values of all its lags."""
        return isinstance(self.timeline, LazyTimeline) and self.timeline.timeline is not None

    def column(self, node: Node) -> Column:
        if isinstance(node, Name):
            return self.table.column(node.name)
        with np.errstate(all="ignore"):  # undefined values matter only in rows that are used
            value = self.value(node)
        if not isinstance(value, Column):
            raise FormulaError(f"{node.text} is not a column of values. Remove it.")
        return value

    def input(self, node: Node) -> Column:
        """One of a blueprint's inputs, in the form in which the formula used it."""
        return self.table.in_use(node.name) if isinstance(node, Name) else self.column(node)

    def labels(self, node: Node) -> Column:
        """As a category, whatever the text looks like."""
        return (
            self.table.raw(node.name) if isinstance(node, Name) else self.column(node)
        ).categorical()

    def numbers(self, node: Node) -> FloatArray:
        return np.asarray(numeric(self.column(node), node.text))

    def value(self, node: Node) -> Value:
        match node:
            case Name():
                return self.table.column(node.name)
            case Constant():
                return node.value
            case Call() if self._is_supplied(node):
                return self.table.column(node.text)
            case Call() if node.text in self.computed:
                return self.computed[node.text]
            case Call() if is_whole_input(node):
                return self.computed.setdefault(node.text, self._call(node))
            case Call():
                return self._call(node)
            case Sum():
                total = numeric(self.value(node.children[0]), node.text)
                for sign, child in zip(node.signs[1:], node.children[1:], strict=True):
                    total = _ARITHMETIC[sign](total, numeric(self.value(child), node.text))
                return wrap(total)
            case Operation(operator="(", children=(inner,)):
                return self.value(inner)
            case Operation(operator="+" | "-", children=(inner,)):
                return wrap(_ARITHMETIC[node.operator](0.0, numeric(self.value(inner), node.text)))
            case Operation(operator="!", children=(inner,)):
                return apply_logic(node, "==", self.value(inner), 0.0, False)
            case Operation(operator="%in%", children=(left, right)):
                if isinstance(wanted := self.value(right), Column):
                    raise FormulaError(
                        f"{node.text} needs constants on its right, as in c(1, 2). To compare two"
                        " columns, use ==."
                    )
                is_fitting = self.training is not None
                return flags(among(node, self.labels(left), listed(wanted), is_fitting))
            case Operation(
                operator=":", children=(Constant(value=float(first)), Constant(value=float(last)))
            ) if 0 <= last - first < _LONGEST_RANGE:
                return tuple(first + step for step in range(math.floor(last - first) + 1))
            case Operation(operator=operator, children=(left, right)) if operator in _ARITHMETIC:
                operands = (numeric(self.value(side), node.text) for side in (left, right))
                return wrap(_ARITHMETIC[operator](*operands))
            case Operation(operator=operator, children=(left, right)) if operator in LOGIC:
                return apply_logic(
                    node, operator, self.value(left), self.value(right), self.training is not None
                )
        raise FormulaError(f"{node.text} has no meaning inside a function. To multiply, use *.")

    def _is_supplied(self, node: Node) -> bool:
        """New data may hold a column named "lag(x, 1)" in place of the history behind it."""
        may_hold = self.training is None or isinstance(self.table, TableOfInputs)
        return may_hold and is_whole_input(node) and node.text in self.table

    def is_cross_section(self, node: Node) -> bool:
        """Whether it is a call such as rank(x, by = date), whose groups each lie at one time."""
        if (by := by_of(node)) is None:
            return False
        return self._is_supplied(node) or self.grouping(by).extent == Extent.ONE_TIME

    def grouping(self, by: Node) -> Grouping:
        if by.text not in self._groupings:
            columns = list(map(self._group_labels, parts_of(by)))
            time = self.timeline.time if isinstance(self.timeline, LazyTimeline) else None
            is_fitting = self.training is not None
            self._groupings[by.text] = Grouping.of(by, columns, self.learned, time, is_fitting)
        return self._groupings[by.text]

    def _group_labels(self, part: Node) -> Column:
        if isinstance(part, Name):
            require_unrounded(column := self.table.settled(part.name), part.name)
            return column
        if not part.is_column() or (column := self.column(part)).kind == "basis":
            raise FormulaError(
                f"by takes columns, as in by = date or by = c(date, sector), and not {part.text}."
            )
        return column

    def _times(self) -> Times | None:
        if isinstance(self.timeline, LazyTimeline):
            return Times(self.timeline.time, self.timeline().frequency, self.timeline().order)
        if self.clock is None:
            if self.training is not None and (time := time_of(self.table, None)) is not None:
                raise FormulaError(
                    f"This fit has no time for a term such as trend(). Write years({time}, 12) for"
                    f" a trend, or month({time}) for a season."
                )
            return None
        return Times(new_times(self.clock, self.table), self.clock.frequency)

    def _function(self, node: Call) -> Callable[..., Value]:
        require_known(node)
        function = FUNCTIONS[node.function]
        if function.reach:
            return functools.partial(function.compute, self.timeline())
        if function.is_calendar:
            calendar = Calendar(self.table.n_rows, self._times, self.numbers)
            return functools.partial(function.compute, calendar)
        return function.compute

    def _call(self, node: Call, stand_in: Column | None = None) -> Value:
        """`stand_in` takes the place of any argument that is a column."""
        if node.function == "c":
            items = tuple(item for child in node.children for item in listed(self.value(child)))
            if not items or not all(isinstance(item, float | str | bool) for item in items):
                raise FormulaError(f"{node.text} must list constants, as in c(10, 20).")
            return items
        function = self._function(node)
        signature = inspect.signature(function)
        known = list(signature.parameters)[1:]
        positional: list[Value | Grouping] = []
        named: dict[str, Value | Grouping] = {}
        for place, (keyword, child) in enumerate(zip(node.keywords, node.children, strict=True)):
            key = keyword.lower().replace(".", "_")
            if key and key not in known:
                raise FormulaError(
                    f"{node.function}() has no argument {keyword!r}. {suggest(key, known)}"
                )
            if key in named:
                raise FormulaError(f"{node.text} gives {keyword} twice. Remove one.")
            if place == place_of_by(node):
                value: Value | Grouping = self.grouping(child)
            elif stand_in is not None and child.is_column():
                value = stand_in
            elif traits_of(node).takes_text and isinstance(child, Name):
                value = self.table.raw(child.name)
            else:
                value = self.value(child)
            if key:
                named[key] = value
            else:
                positional.append(value)
        try:
            bound = signature.bind(Site(node, self.learned, self.training), *positional, **named)
        except TypeError as error:
            raise FormulaError(
                f"In {node.text}: {error}. Write {node.function}({', '.join(known)})."
            ) from None
        _require_constants(node, bound.arguments)
        try:
            return function(*bound.args, **bound.kwargs)
        except OptionError as error:
            raise FormulaError(f"In {node.text}: {error}") from None

    def lacking(self, source: Node, counts_cells: bool = True) -> BoolArray:
        """The rows in which an input is missing, for want of another period's row or of a cell."""
        if isinstance(source, Name) or self._is_supplied(source):
            if not counts_cells:
                return np.zeros(self.table.n_rows, bool)
            return self.table.raw(getattr(source, "name", source.text)).missing()
        assert isinstance(source, Call)
        if is_event(source) or is_calendar(source):  # a missing start means that there is none
            return self.column(source).missing() & counts_cells
        inner = [
            self.lacking(node, counts_cells)
            for child in source.children
            for node in inputs_of(child).values()
        ]
        is_lacking: BoolArray = functools.reduce(np.logical_or, inner)
        if not is_over_time(source):
            return is_lacking
        if traits_of(source).has_long_memory and not counts_cells:
            return is_lacking | has_short_history(self.timeline(), source)
        traced = self._call(source, Column(np.where(is_lacking, np.nan, 1.0)))
        assert isinstance(traced, Column)
        return traced.missing()

    def gaps(self, node: Node, column: Column) -> dict[str, BoolArray]:
        """By input, the rows in which `column`, the value of `node`, is missing for want of it."""
        if not (missing := column.missing()).any():
            return {}
        return {name: missing & self.lacking(source) for name, source in inputs_of(node).items()}

    def require_defined(self, node: Node, column: Column, rows: BoolArray | None = None) -> None:
        """Raise if, in any of `rows`, `column` is infinite or undefined and no input is missing."""
        faulty = (
            column.missing()
            if column.is_labelled or column.kind == "date"
            else ~np.isfinite(column.values)
        )
        faulty = np.logical_or.reduce(np.atleast_2d(faulty)) & (True if rows is None else rows)
        for gap in self.gaps(node, column).values() if faulty.any() else ():
            faulty &= ~gap
        if not faulty.any():
            return
        # Blame the innermost part that fails in those rows.
        for child in () if is_over_time(node) else measured_in(node):
            if child.column_names() and not (
                isinstance(child, Name) and self.table.raw(child.name).is_labelled
            ):
                with np.errstate(all="ignore"):
                    inner = self.value(child)
                if isinstance(inner, Column):
                    self.require_defined(child, inner, faulty)
        where = name_rows(np.flatnonzero(faulty))
        if isinstance(node, Name):
            raise DataError(
                f"Column {node.name!r} is infinite in {where}. Correct those values, or make "
                "them missing to leave the rows out."
            )
        cause = ""
        if where_undefined := traits_of(node).undefined_where:
            cause = f", where {node.children[0].text} {where_undefined}"
        raise DataError(
            f"{node.text} is undefined or infinite in {where}{cause}. Remove those rows, or "
            "use a transform that is defined for them."
        )

    def checked(self, node: Node, column: Column) -> BoolArray:
        """The rows that lack an input of `node`; any other undefined value is an error."""
        self.require_defined(node, column)
        return column.missing()
