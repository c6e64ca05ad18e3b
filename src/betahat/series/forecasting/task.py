"""One series, made ready to forecast."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.errors import TooFewRowsError, counted
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.lstsq.size import require_width
from betahat.series.forecasting.combination import Combination
from betahat.series.forecasting.methods import FEWEST_FOR_MODELS
from betahat.series.forecasting.result import Forecast
from betahat.series.forecasting.seasons import Seasons, season_lengths
from betahat.series.forecasting.trading_week import periods_with_holidays
from betahat.series.future import USUAL_STEPS, timed
from betahat.series.grid import Grid, frequency_of, grid_of
from betahat.series.input import is_constant

_FEWEST_VALUES, _MOST_REGRESSORS = 3, 200


@dataclass(frozen=True)
class Request:
    """What the caller asked of every series."""

    formula: str
    steps: int | None
    period: float | None
    level: float


def _grid_and_seasons(design: Design, period: float | None) -> tuple[Grid, list[float], bool]:
    """The series, its seasons' lengths, and whether holidays are periods, as a weekly season needs."""
    frequency, periods = frequency_of(design), periods_with_holidays(design)
    if frequency is not None and periods is not None:
        grid = grid_of(design, periods)
        if (lengths := [period] if period else season_lengths(grid, frequency)) == [
            len(frequency.week)
        ]:
            return grid, lengths, True
    grid = grid_of(design)
    return grid, [period] if period else season_lengths(grid, frequency), False


@dataclass(frozen=True, eq=False)
class Task:
    """A series that is ready to forecast. The slow part, `combine`, takes `arguments` alone."""

    request: Request
    design: Design
    grid: Grid
    seasons: Seasons
    counts_holidays: bool
    cautions: tuple[str, ...]

    @classmethod
    def of(cls, request: Request, design: Design) -> "Task":
        name, values = design.blueprint.response, design.outcome_less_offset()
        if n_regressors := design.blueprint.width - design.blueprint.intercept:
            require_width(design, _MOST_REGRESSORS)
        if values.size < (fewest := _FEWEST_VALUES + 2 * n_regressors):
            raise TooFewRowsError(
                f"{name} has {counted(values.size, 'value')}, and this forecast needs {fewest} or"
                f" more. Use a longer series{', or fewer regressors' if n_regressors else ''}."
            )
        grid, lengths, counts_holidays = _grid_and_seasons(design, request.period)
        seasons, cautions = Seasons.of(lengths, values.size), []
        if is_constant(values):
            cautions.append("The series is constant, so it says nothing of how far it may move.")
        elif values.size < FEWEST_FOR_MODELS:
            cautions.append(f"{values.size} values are too few for any but the simplest methods.")
        elif lengths and lengths[0] > values.size / 2:
            cautions.append(
                f"{values.size} values are too few to show a season of {lengths[0]:.4g}, which takes"
                " two cycles, so none is forecast."
            )
        return cls(request, design, grid, seasons, counts_holidays, tuple(cautions))

    @property
    def arguments(self) -> tuple[Grid, Seasons, int]:
        return self.grid, self.seasons, self.request.steps or USUAL_STEPS

    def finished(self, combination: Combination, future: Data) -> Forecast:
        cautions = self.cautions
        if not (cautions or combination.n_origins):
            cautions = ("The series is too short to test the methods on, so they are averaged.",)
        result = Forecast(
            **timed(self.design, self.grid),
            _combination=combination,
            _floor=-np.inf,
            _regressors=np.empty((0, 0)),
            _offset=np.empty(0),
            _counts_holidays=self.counts_holidays,
            level=self.request.level,
            cautions=cautions,
        )
        ahead = result._future(self.request.steps, future)
        history = result._history()  # in which undoing a log may leave a zero just below zero
        return replace(
            result,
            _floor=0.0 if history.min() >= -1e-12 * history.max() else -np.inf,
            _regressors=ahead.regressors,
            _offset=ahead.offset,
            _times=ahead.times,
        )
