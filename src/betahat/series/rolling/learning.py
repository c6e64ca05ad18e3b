"""What a formula learns from the data, kept from the rows that come after a window.

Constants, such as a mean or a spline's knots, are learned from each window's own rows. A factor's
reference level must be the same throughout, and so is one that the first window has.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError
from betahat.core.progress import map_showing
from betahat.core.threads import spans
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.blueprint import Variable
from betahat.design.design import Design
from betahat.design.encoding import Encoded, as_variable
from betahat.design.roles import GIVEN, weight_node
from betahat.design.streaming.fitting_pass import learners_in
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.grouping import record_name
from betahat.formula.syntax import Call, Node, by_of, reads_time
from betahat.formula.time_functions import is_over_time, is_whole_input, window_of
from betahat.series.rolling.errors import WindowErrors
from betahat.series.rolling.predictions import columns_at, fitted_within, predicted_beyond
from betahat.series.rolling.windows import CompleteRows, fit_run

_VALUES_PER_RUN = 1_000_000


def _weight_nodes(design: Design) -> list[Node]:
    weights = design.roles.names.weights
    return [] if weights in ("", GIVEN) else [weight_node(weights, design.table.names)]


def _learns(design: Design, node: Node) -> bool:
    return not all(map(design.evaluator.is_cross_section, learners_in([node])))


def learning_nodes(design: Design) -> list[Node]:
    """The outcome, offsets, variables and weights whose values depend on other periods' rows."""
    return [node for node in (*design.terms.nodes, *_weight_nodes(design)) if _learns(design, node)]


def _settled_calls(design: Design, node: Node) -> Iterator[Node]:
    """Those within it that need rows outside a window, and are the same in every window."""
    if (is_whole_input(node) or reads_time(node)) and not _learns(design, node):
        yield node
    elif design.evaluator.is_cross_section(node):
        raise FormulaError(
            f"{node.text} compares rows of one time, but a part of it would be learned anew in each"
            " window. Give that part the same by, or use a trailing function such as trailing_mean."
        )
    else:
        for child in node.children:
            yield from _settled_calls(design, child)


def _names_reference(node: Node) -> bool:
    return isinstance(node, Call) and (node.function == "relevel" or "ref" in node.keywords)


def _with_every_level(design: Design, variable: Variable, node: Node) -> tuple[Variable, Array]:
    """For a factor such as x > median(x), whose levels need not all occur under one median."""
    evaluator = design.evaluator
    is_conversion = traits_of(node).takes_text
    if is_conversion and not evaluator.column(node.children[0]).is_labelled:
        raise FormulaError(
            f"{node.text} would have other levels in each window. Name its bands with cut()."
        )
    column = evaluator.labels(node)
    return replace(variable, levels=column.levels), column.values


def _with_reference(variable: Variable, codes: Array, reference: int) -> tuple[Variable, Array]:
    levels = variable.levels
    moved = (levels[reference], *levels[:reference], *levels[reference + 1 :])
    recoded = np.where(codes == reference, 0, codes + ((codes >= 0) & (codes < reference)))
    return replace(variable, levels=moved), recoded


def with_early_levels(design: Design, complete: CompleteRows) -> Design:
    """The design with factors coded in a way that no later row can change."""
    plan, time = design.blueprint, complete.layout.roles.time
    if time is None or all(variable.kind != "factor" for variable in plan.variables):
        return design
    order = complete.layout.order
    if not (ends := order[complete.windows(slice(0, order.size))[2]]).size:
        return design
    early = complete.rows[time.values[complete.rows] <= time.values[ends].min()]
    variables, values = list(plan.variables), list(design.encoded.values)
    for index, (variable, node) in enumerate(zip(variables, design.terms.variables, strict=True)):
        if variable.kind != "factor":
            continue
        if _learns(design, node):
            variables[index], values[index] = _with_every_level(design, variable, node)
        elif not _names_reference(node) and (first := int(values[index][early].min())):
            variables[index], values[index] = _with_reference(variable, values[index], first)
    blueprint = replace(plan, variables=tuple(variables))
    return replace(design, encoded=Encoded(blueprint, tuple(values), design.encoded.offset))


class Relearned(NamedTuple):
    """By the table's rows."""

    results: FloatArray
    residuals: FloatArray
    predictions: FloatArray


class _WindowColumns(NamedTuple):
    """Design columns, then the outcome and the offset, under the constants of one window."""

    place: int
    complete: FloatArray  # the window's complete rows, with the offset taken off the outcome
    weights: FloatArray
    places: IntArray  # of the complete rows, in the layout
    last: FloatArray
    ahead: FloatArray  # the row that it predicts


@dataclass(frozen=True, eq=False)
class _Learner:
    design: Design
    complete: CompleteRows
    targets: IntArray

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return learning_nodes(self.design)

    @functools.cached_property
    def reach(self) -> int:
        """No learning node reads a row that is further than this from its own."""
        calls = (part for node in self.nodes for part in node.walk() if is_over_time(part))
        periods = sum(abs(first) + abs(last) + 1 for first, last in map(window_of, calls))
        return 2 * periods  # some rows may be holidays

    @functools.cached_property
    def is_complete(self) -> BoolArray:
        is_complete = np.zeros(self.design.table.n_rows, bool)
        is_complete[self.complete.rows] = True
        return is_complete

    @functools.cached_property
    def periods(self) -> FloatArray:
        timeline = self.design.evaluator.timeline()
        periods = np.full(timeline.n_rows, np.nan)  # a holiday has none
        periods[timeline.order] = timeline.keys
        return periods

    @functools.cached_property
    def settled(self) -> dict[str, Column]:
        calls = (call for node in self.nodes for call in _settled_calls(self.design, node))
        return {call.text: self.design.evaluator.column(call) for call in calls}

    @functools.cached_property
    def group_records(self) -> dict[str, FloatArray]:
        """How the groups lie in time, which one window may not show."""
        groups = (by for node in self.nodes for part in node.walk() if (by := by_of(part)))
        return {name: self.design.evaluator.learned[name] for name in map(record_name, groups)}

    def _evaluator(self, rows: IntArray, training: slice) -> Evaluator:
        names = {name for node in self.nodes for name in node.column_names()}
        columns = {name: self.design.table.in_use(name).take(rows) for name in names}

        def timeline() -> Timeline:
            order, no_rows = np.flatnonzero(~np.isnan(self.periods[rows])), rows[:0]
            keys = self.periods[rows[order]].astype(np.int64)
            frequency = self.design.evaluator.timeline().frequency
            return Timeline(rows.size, order, keys, frequency, no_rows, no_rows)

        table = Table.of_columns(columns, rows.size)
        evaluator = Evaluator(table, dict(self.group_records), training, timeline)
        evaluator.computed |= {text: column.take(rows) for text, column in self.settled.items()}
        return evaluator

    def _columns(self, evaluator: Evaluator, rows: IntArray) -> FloatArray:
        design, terms = self.design, self.design.terms
        values = list(design.encoded.values)
        for index, node in enumerate(terms.variables):
            if node in self.nodes:
                variable = design.blueprint.variables[index]
                values[index] = as_variable(variable, node, evaluator.column(node))
            else:
                values[index] = values[index][..., rows]
        columns = columns_at(Encoded(design.blueprint, tuple(values), None), np.arange(rows.size))
        outcome, offset = design.response[rows], np.zeros(rows.size)
        if terms.response in self.nodes:
            outcome = evaluator.numbers(terms.response)
        for node in terms.offsets:
            offset += evaluator.numbers(node) if node in self.nodes else self.offsets[node][rows]
        return np.vstack([columns, outcome - offset, offset])

    @functools.cached_property
    def offsets(self) -> dict[Node, FloatArray]:
        return {node: self.design.evaluator.numbers(node) for node in self.design.terms.offsets}

    def _weights(self, evaluator: Evaluator, rows: IntArray) -> FloatArray:
        for node in _weight_nodes(self.design):
            if node in self.nodes:
                return evaluator.numbers(node)
        given = self.design.roles.weights
        return np.ones(rows.size) if given is None else given.values[rows]

    def window(self, place: int) -> _WindowColumns | None:
        """None if the transforms are undefined on the rows of the window that ends at `place`."""
        layout = self.complete.layout
        low = max(layout.starts[place] - self.reach, layout.firsts[place])
        target = self.targets[place]
        rows = layout.order[low : max(place, target) + self.reach + 1]
        rows = rows[layout.firsts[low : low + rows.size] == layout.firsts[place]]
        inside = slice(layout.starts[place] - low, place + 1 - low)
        evaluator = self._evaluator(rows, inside)
        try:
            columns, weights = self._columns(evaluator, rows), self._weights(evaluator, rows)
        except DataError:
            return None
        used = inside.start + np.flatnonzero(self.is_complete[rows[inside]])
        complete, weights = columns[:-1, used], weights[used]
        if not (np.isfinite(complete).all() and np.isfinite(weights).all() and weights.min() > 0):
            return None
        later = np.full(len(columns), np.nan) if target < 0 else columns[:, target - low].copy()
        last = columns[:, place - low].copy()
        return _WindowColumns(place, complete, weights, low + used, last, later)


def roll_relearning(
    design: Design, complete: CompleteRows, errors: WindowErrors, targets: IntArray
) -> Relearned:
    """As `roll`, with the constants of transforms learned in each window.

    `targets` are those of `predicted_places`.
    """
    learner, order, width = (
        _Learner(design, complete, targets),
        complete.layout.order,
        design.blueprint.width,
    )
    results = np.full((2 * width + 3, design.table.n_rows), np.nan)
    residuals, predictions = np.full((2, design.table.n_rows), np.nan)
    starts, stops, is_wanted = complete.windows(slice(0, order.size))
    wanted = np.flatnonzero(is_wanted)
    results[-1, order] = stops - starts

    def of_run(span: slice) -> None:
        if not (windows := list(filter(None, map(learner.window, wanted[span])))):
            return
        places, blocks, weights, members, lasts, aheads = zip(*windows, strict=True)
        edges = np.cumsum([0, *map(len, weights)])
        bounds = (edges[:-1], edges[1:], np.ones(len(windows), bool))
        columns = np.ascontiguousarray(np.hstack(blocks))
        decay, intercept = complete.layout.decay, design.blueprint.intercept
        factors = (
            None
            if decay is None
            else np.concatenate([decay.factors(own, own[-1]) for own in members])
        )
        fits = fit_run(columns, np.concatenate(weights), bounds, intercept, errors, factors)
        ends, last, ahead = np.array(places), np.array(lasts).T, np.array(aheads).T
        results[:, order[ends]] = fits
        residuals[order[ends]] = last[width] - fitted_within(fits, last[:width])
        is_absent = ~np.logical_or.reduceat(columns[:width] != 0, edges[:-1], axis=1)
        predicted = predicted_beyond(fits, ahead[:width], is_absent) + ahead[-1]
        is_known = np.isfinite(predicted)
        predictions[order[targets[ends[is_known]]]] = predicted[is_known]

    per_run = max(_VALUES_PER_RUN // ((width + 1) * int((stops - starts).max(initial=1))), 1)
    # The work is Python's own, which more threads would only slow.
    map_showing("Fitting windows", of_run, spans(wanted.size, min(per_run, 1_000)), 1)
    return Relearned(results, residuals, predictions)
