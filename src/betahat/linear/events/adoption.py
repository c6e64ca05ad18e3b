"""A treatment that units adopt for good, as a model with unit and time effects may hold one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.design.blueprint import Blueprint, Term
from betahat.design.design import Design
from betahat.formula.events import period_of
from betahat.formula.syntax import is_event

_MOST_FACTORS, _FIRST_LOOK = 4, 5_000
_FEWEST_UNNAMED_LEVELS = 5
_TIME_WORDS = ("year", "time", "period", "date", "month", "quarter", "week", "wave")


@dataclass(frozen=True, eq=False)
class Adoption:
    """`unit` and `time` are positions among the variables. `since` is NaN if never treated."""

    term: Term
    unit: int
    time: int
    since: FloatArray
    n_starts: int


def first_treated(units: IntArray, periods: FloatArray, is_treated: BoolArray) -> FloatArray:
    """For each row, the first period in which its unit is treated; infinite if there is none."""
    firsts = np.full(units.max() + 1, np.inf)
    np.minimum.at(firsts, units[is_treated], periods[is_treated])
    return firsts[units]


def event_terms(plan: Blueprint) -> list[Term]:
    """Those that are event() alone."""
    alone = (term for term in plan.terms if len(term.variables) == 1)
    return [term for term in alone if is_event(plan.variable_nodes[term.variables[0]])]


def _switches(design: Design) -> Iterator[tuple[Term, BoolArray]]:
    """Each term that is either on or off in every row."""
    plan = design.blueprint
    events = event_terms(plan)
    for term in plan.terms:
        first = design.encoded.values[term.variables[0]]
        if term in events:
            periods = np.array(list(map(period_of, plan.variables[term.variables[0]].levels)))
            yield term, periods[design.selection.take(first)] >= 0
        elif len(term.columns) == 1:
            rows = design.selection.positions
            if np.isin(design.encoded.product(term, rows[:100]), (0, 1)).all():
                column = design.encoded.product(term, rows)[0]
                if ((column == 0) | (column == 1)).all():
                    yield term, column == 1


def factors_with_effects(design: Design) -> list[int]:
    """The largest factors that have an effect for each level."""
    plan = design.blueprint
    alone = [term.variables[0] for term in plan.terms if len(term.variables) == 1]
    factors = [
        index
        for index in (*plan.absorbed, *alone)
        if plan.variables[index].kind == "factor"
        and len(plan.variables[index].levels) > 1
        and not is_event(plan.variable_nodes[index])
    ]
    factors.sort(key=lambda index: -len(plan.variables[index].levels))
    return factors[:_MOST_FACTORS]


def _times_and_units(design: Design, effects: list[int]) -> list[tuple[int, int]]:
    """The pairs that might be those, the likeliest first."""
    plan = design.blueprint
    sizes = {index: len(plan.variables[index].levels) for index in effects}

    def signs_of_time(index: int) -> int:
        name = plan.effect_name(index)
        is_named_so = name == "t" or any(word in name.lower() for word in _TIME_WORDS)
        return 2 * (name == design.role_names.time) + is_named_so

    # Between two small factors, any column may rise by chance.
    pairs = [
        (time, unit)
        for time, unit in itertools.permutations(effects, 2)
        if signs_of_time(time) or min(sizes[time], sizes[unit]) >= _FEWEST_UNNAMED_LEVELS
    ]
    return sorted(pairs, key=lambda pair: (-signs_of_time(pair[0]), sizes[pair[0]]))


def staggered_adoption(design: Design) -> Adoption | None:
    """The first term that comes on, and stays on, at different times in different units."""
    if not (pairs := _times_and_units(design, effects := factors_with_effects(design))):
        return None
    codes = {index: design.selection.take(design.encoded.values[index]) for index in effects}

    def starts_of(is_on: BoolArray, time: int, unit: int, rows: slice) -> FloatArray | None:
        periods = codes[time][rows].astype(np.float64)
        starts = first_treated(codes[unit][rows], periods, is_on[rows])
        return starts if np.array_equal(periods >= starts, is_on[rows]) else None

    for term, is_on in _switches(design):
        for time, unit in pairs:
            if term.variables in ((time,), (unit,)):
                continue
            if starts_of(is_on, time, unit, slice(_FIRST_LOOK)) is None:
                continue
            if (starts := starts_of(is_on, time, unit, slice(None))) is None:
                continue
            since = np.where(np.isinf(starts), np.nan, codes[time] - starts)
            # A unit that enters late and treated may have started with the others.
            switched = np.unique(starts[since < 0])
            has_earlier = switched.size and (starts < switched[0]).any()
            if switched.size > 1 or has_earlier:
                return Adoption(term, unit, time, since, np.unique(starts[is_on]).size)
            break
    return None
