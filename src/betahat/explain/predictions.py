"""The mean prediction along one column, group by group, with its band where the model has one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, sample_of
from betahat.core.errors import OptionError
from betahat.core.names import names_in
from betahat.core.results import Plottable
from betahat.data.column import Column, shown_values
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.design.encoding import encode_new
from betahat.explain.contrasts import Scenarios, Settings
from betahat.explain.effects import MOST_ROWS
from betahat.explain.scenarios import Population, situations, what_is_predicted
from betahat.explain.steps import enters_in_logs
from betahat.families.links import Log
from betahat.formula.grammar import parse
from betahat.formula.time_functions import inputs_of
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.model.base import Model

_POINTS, _FEW_VALUES = 50, 12
_ROWS_WITH_BAND, _ROWS_WITHOUT_BAND = 20_000, 1_000  # that each point is averaged over
_MOST_DRAWN_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Line:
    """The predictions for one group, and some of the group's own rows."""

    where: dict[str, Any]
    prediction: FloatArray
    low: FloatArray
    high: FloatArray
    observed: Column
    outcome: FloatArray | None
    is_held: bool  # so that the rows are not those of its label


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Plottable):
    """The mean prediction as one column is set to each of several values."""

    column: str
    response: str
    level: float | None  # None for a model that has no bands
    n_rows: int
    _values: Column
    _lines: tuple[Line, ...]
    _is_discrete: bool
    _is_logarithmic: bool
    _frames: FrameKind

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        lines, count = self._lines, self._values.values.size
        numbers = {
            key: np.concatenate([getattr(line, key) for line in lines])
            for key in ("prediction", "low", "high")
        }
        places = {
            self.column: shown_values(self._values.take(np.tile(np.arange(count), len(lines)))),
            **{
                name: [line.where[name] for line in lines for _ in range(count)]
                for name in lines[0].where
            },
        }
        return {
            f"{name}_" if name in numbers else name: values for name, values in places.items()
        } | numbers

    @property
    def table(self) -> Frame:
        """The column, those of `by` and `at`, and prediction, low and high, which may be NaN."""
        return make_frame(self._columns(), self._frames)


def _grid(population: Population, name: str, is_logarithmic: bool) -> Column:
    """Every level, or even steps across the column's range."""
    column = population.column(name)
    if population.is_discrete(name):
        return population.levels(name)
    present = population.grid(name, column.values.size)
    if present.values.size <= _FEW_VALUES:
        return present
    if column.kind == "date":
        places = np.linspace(0, present.values.size - 1, _POINTS).astype(np.int64)
        return present.take(np.unique(places))
    spaced = np.geomspace if is_logarithmic else np.linspace
    least, most = present.numbers()[[0, -1]]
    return Column(spaced(least, most, _POINTS))


def _with_band(
    scenarios: Scenarios, name: str, grid: Column, held: Settings, level: float
) -> list[FloatArray]:
    settings = [{**held, name: value} for value in grid.each()]
    some = scenarios.enough_for(name, _ROWS_WITH_BAND)
    if scenarios.is_linear:  # the height is taken over all the rows, and the shape over enough
        start = scenarios.mean(settings[0])
        changes = (some.contrast(name, settings[0], setting) for setting in settings)
        means = [
            Contrast(start.estimate + c.estimate, start.gradient + c.gradient) for c in changes
        ]
    else:
        means = list(map(some.mean, settings))
    # On the link's scale the band cannot leave the outcome's range.
    link = scenarios.link
    etas = link(np.array([mean.estimate for mean in means]))
    linked = [
        Contrast(eta, mean.gradient / slope)
        for eta, mean, slope in zip(etas, means, link.inverse_derivative(etas), strict=True)
    ]
    columns = scenarios.model._infer(linked, level)
    return [link.inverse(columns[key]) for key in ("estimate", "ci_low", "ci_high")]


def _without_band(
    population: Population, name: str, grid: Column, held: Settings
) -> list[list[FloatArray]]:
    """One curve; or one for each class, where the model predicts several."""
    some, count = population.sampled(_ROWS_WITHOUT_BAND), grid.values.size
    repeated = {key: value.take(np.zeros(count, np.int64)) for key, value in held.items()}
    predicted = some.model.predict(some.table({**repeated, name: grid}, count))
    means = some.shares @ predicted.reshape(count, some.shares.size, -1)
    return [[mean, *np.full((2, count), np.nan)] for mean in means.T]


def _drawn_rows(population: Population, name: str, most: int) -> Population:
    """A sample, with the extremes, which a reader must not miss."""
    rows = sample_of(population.shares.size, most)
    for values in (population.column(name).numbers(), population.outcome):
        if values is not None:
            rows = np.union1d(rows, [values.argmin(), values.argmax()])
    return population.part(rows)


def has_exposure(model: Model, column: str) -> bool:
    """Whether the rows have an exposure, other than the column itself."""
    exposures = [name for offset in model._blueprint.offsets for name in inputs_of(parse(offset))]
    return isinstance(model._family.link, Log) and bool(exposures) and column not in exposures


def _at_mean_exposure(population: Population) -> Population:
    """Raw counts would show the rows' sizes, and hide their rates."""
    offset = encode_new(population.model._blueprint, population.with_values({}))[0].offset
    if offset is None or population.outcome is None:
        return population
    exposure = np.exp(offset)
    return replace(
        population, outcome=population.outcome * (exposure @ population.shares) / exposure
    )


def groupings_beside(model: Model, column: str, by: Any) -> tuple[str, ...]:
    """The names in `by`, once it is certain that `column` is one other input of the model."""
    inputs = list(model._blueprint.inputs)
    if not isinstance(column, str):
        raise OptionError("predictions() follows one column. Name it, and any others in by=.")
    names_in("column", column, inputs)
    if column in (groupings := names_in("by", by, inputs)):
        raise OptionError(f"{column!r} is the column that varies, so by= cannot group by it.")
    return groupings


def predictions(
    model: Model,
    column: str,
    data: Data = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    level: float | None = None,
) -> Predictions:
    by = groupings_beside(model, column, by)
    population = Population.of(model, data, MOST_ROWS)
    held = population.held(at)
    is_discrete = population.is_discrete(column)
    is_logarithmic = not is_discrete and enters_in_logs(population, column)
    grid = held.pop(column) if column in held else _grid(population, column, is_logarithmic)
    # Absorbed effects have no covariance, and the height of the curve rests on them.
    parametric = model if isinstance(model, LinearPredictorModel) and not model.absorbed else None
    level = None if parametric is None else level or parametric.level
    lines = []
    for group, settings, where in situations(population, by, held):
        if parametric is None or level is None:
            curves = _without_band(group, column, grid, settings)
        else:
            scenarios = Scenarios(parametric, group, model._family.link)
            curves = [_with_band(scenarios, column, grid, settings, level)]
        share = group.shares.size / population.shares.size
        rows = _at_mean_exposure(group) if has_exposure(model, column) else group
        drawn = _drawn_rows(rows, column, max(int(share * _MOST_DRAWN_ROWS), 1))
        outcome = drawn.outcome if len(curves) == 1 else None
        for place, (middle, low, high) in enumerate(curves):
            labels = where | {name: every[place] for name, every in model._lines.items()}
            lines.append(
                Line(labels, middle, low, high, drawn.column(column), outcome, bool(settings))
            )
    return Predictions(
        column,
        what_is_predicted(model),
        level,
        population.shares.size,
        grid,
        tuple(lines),
        is_discrete or (column not in (at or {}) and grid.values.size <= 2),
        is_logarithmic and bool((grid.numbers() > 0).all()),
        model._frames,
    )
