"""A fitted GARCH model."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, name_rows
from betahat.core.options import confidence_level, strict_options, whole_number
from betahat.core.results import NOT_SAVED, HypothesisTest, inference_columns, two_sided_p
from betahat.core.tags import tagged
from betahat.data.calendar.timeline import time_text
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.series.forecaster import Backtest, Forecaster, Predictive
from betahat.series.future import MAX_STEPS, USUAL_STEPS, Future
from betahat.series.garch.backtest import RiskBacktest, walk_forward
from betahat.series.garch.diagnosis import Diagnosis
from betahat.series.garch.estimates import Estimated, GarchSettings
from betahat.series.garch.outlook import MOST_SIMULATED, Outlook
from betahat.series.garch.returns import FEWEST_RETURNS, Returns, first_fit, part_of, traded
from betahat.series.garch.shocks import Shocks
from betahat.series.grid import Grid

_HIGHEST_SIMULATED_LEVEL, _USUAL_REFITS, _MOST_REFITS = 0.999, 50, 10_000


@tagged("GarchStats")
@dataclass(frozen=True)
class GarchStats:
    """`persistence` is the share of a shock to the variance that is left a period later.

    At 1, `half_life`, in periods, and `long_run_volatility` are infinite.
    """

    nobs: int
    loglik: float
    aic: float
    bic: float
    persistence: float
    half_life: float
    long_run_volatility: float
    presample_variance: float


def _positive_interval(estimate: float, margin: float) -> FloatArray:
    """Wald's interval below; above, that of the square root, since errors grow with the value."""
    excess = margin * np.minimum(margin / (4 * estimate), 1.0) if estimate > 0 else margin
    return np.maximum([estimate - margin, estimate + margin + excess], 0.0)


def _tail_share(level: object) -> float:
    if (share := 1 - confidence_level(level)) > 0.5:
        raise OptionError(
            f"level is the chance that the loss stays within the value at risk. For the worst"
            f" {100 * (1 - share):g}% of periods, use {option('level', round(share, 12))}."
        )
    return share


@tagged("GarchModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GarchModel(Forecaster):
    """The variance is omega + (alpha + gamma * (e < 0)) * e^2 + beta * its last value.

    Here e is the last error. `vcov` is the sandwich, which holds whatever the errors' distribution.
    """

    _settings: GarchSettings
    terms: tuple[str, ...]
    estimate: FloatArray
    vcov: FloatArray
    stats: GarchStats
    _outlook: Outlook
    _own_lags: tuple[int, ...]
    _cautions: tuple[str, ...]  # the warnings that the fit gave
    _skew_bias: float  # the mean less mu, where the interval of mu must allow for that
    _saved_diagnosis: Diagnosis | None = None
    _fit: Estimated | None = field(default=None, metadata=NOT_SAVED)
    _returns: Returns | None = field(default=None, metadata=NOT_SAVED)

    kind = "garch"

    def _coefficient_columns(self) -> dict[str, Any]:
        """The variance's terms have skewed estimates, so their intervals are not symmetric."""
        estimate = self.estimate.copy()
        columns = inference_columns(self.terms, estimate, np.sqrt(self.vcov.diagonal()), np.inf)
        low, high = columns["ci_low"], columns["ci_high"]
        margins = high - estimate
        omega, alpha, beta = map(self.terms.index, ("omega", "alpha", "beta"))
        for place in (omega, alpha):
            low[place], high[place] = _positive_interval(estimate[place], margins[place])
        rests = _positive_interval(1 - estimate[beta], margins[beta])
        high[beta], low[beta] = (1 - rests).clip(0, 1)
        if bias := self._skew_bias:  # the interval and the test then hold for both centres
            low[0], high[0] = low[0] + min(bias, 0), high[0] + max(bias, 0)
            nearest = np.median([0.0, estimate[0], estimate[0] + bias])
            columns["statistic"][0] = nearest / columns["std_error"][0]
            columns["p_value"][0] = two_sided_p(columns["statistic"][0], np.inf)
        if self._settings.has_t_errors:
            inverses = (estimate[-1] + margins[-1] * np.array([1, -1])) / estimate[-1] ** 2
            with np.errstate(divide="ignore"):
                low[-1], high[-1] = 1 / inverses.clip(0, 0.5)
        return columns

    @property
    def coefficients(self) -> Frame:
        """The estimates, with robust standard errors, p-values and 95% intervals."""
        return make_frame(self._coefficient_columns(), self._frames)

    def _fitted_parts(self) -> tuple[Estimated, Returns]:
        """An error after `load`."""
        self._training_design()
        assert self._fit is not None
        assert self._returns is not None
        return self._fit, self._returns

    def _times(self) -> Column:
        """Of the rows used, in time order."""
        design = self._training_design()
        if design.roles.time is None:
            return Column(design.periods() + 1)
        return design.roles.time.take(design.selection.positions)

    @functools.cached_property
    def _diagnosis(self) -> Diagnosis:
        if self._saved_diagnosis is not None:
            return self._saved_diagnosis
        fit, returns, design = self._fit, self._returns, self._design
        assert fit is not None
        assert returns is not None
        assert design is not None
        rows = design.selection.positions[returns.is_traded][[fit.point.squares.argmax()]]
        if design.roles.time is None:
            place = name_rows(rows, design.table.row_names)
        else:
            place = time_text(design.roles.time, rows[0])
        return Diagnosis.of(fit, self._settings, len(self._own_lags), place)

    @property
    def tests(self) -> dict[str, HypothesisTest]:
        """Of "clustering" before the fit, and of what is left in the standardised residuals."""
        return dict(self._diagnosis.tests)

    def _volatility_in_time(self) -> FloatArray:
        """Through a halt, it waits at the value of the next traded period."""
        fit, returns = self._fitted_parts()
        places = returns.is_traded.cumsum() - returns.is_traded
        return np.asarray(fit.scale * np.sqrt(fit.point.variances[places]))

    @property
    def volatility(self) -> FloatArray:
        """Each row's conditional standard deviation, given the returns before it, in row order."""
        return self._training_design().selection.in_input_order(self._volatility_in_time())

    def _residuals_in_time(self) -> FloatArray:
        fit, returns = self._fitted_parts()
        return returns.series.outcome - fit.slopes @ returns.series.regressors

    @property
    def residuals(self) -> FloatArray:
        """Each row's outcome less its fitted mean."""
        return self._training_design().selection.in_input_order(self._residuals_in_time())

    @property
    def standardized_residuals(self) -> FloatArray:
        """The residuals over the volatility."""
        return self.residuals / self.volatility

    def _volatility_table(self) -> Frame:
        """In time order: time, residual and volatility."""
        columns = {"residual": self._residuals_in_time(), "volatility": self._volatility_in_time()}
        return make_frame({"time": self._times()} | columns, self._frames)

    @property
    def _needs_future(self) -> bool:
        """Whether a forecast needs the values of regressors."""
        return bool(self._blueprint.inputs and not self._own_lags)

    def _future(self, steps: int | None, data: Data) -> Future:
        """The outlook carries the outcome's own lags forward, so their columns are zeros."""
        if not self._own_lags:
            return super()._future(steps, data)
        if data is not None:
            raise OptionError("This model forecasts its own lags. Remove the future values.")
        steps = whole_number("steps", USUAL_STEPS if steps is None else steps, 1, MAX_STEPS)
        lags = np.zeros((len(self._own_lags), steps))
        return Future(lags, np.zeros(steps), self._future_times(steps))

    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        return self._outlook.predictive(self._diagnosis.shocks, regressors, level)

    def _forecast(
        self, steps: int | None, data: Data, level: float
    ) -> tuple[Column, dict[str, FloatArray]]:
        times, columns = super()._forecast(steps, data, level)
        variances = self._outlook.variances(columns["prediction"].size)
        return times, columns | {"volatility": np.sqrt(variances)}

    def _risk(self, steps: int, data: Data, level: float) -> tuple[Column, dict[str, FloatArray]]:
        steps, share = whole_number("steps", steps, 1, MOST_SIMULATED), _tail_share(level)
        if steps > 1 and level > _HIGHEST_SIMULATED_LEVEL:
            raise OptionError(
                f"Beyond one period the losses are simulated, up to a level of"
                f" {_HIGHEST_SIMULATED_LEVEL}. Lower {option('level')}, or {option('steps')}."
            )
        regressors, offset, times = self._future(steps, data)
        totals = np.cumsum(self._outlook.means(regressors) + offset)
        losses = -totals - self._outlook.lower_tails(self._diagnosis.shocks, steps, share)
        columns = {"value_at_risk": losses[0], "expected_shortfall": losses[1]}
        return times, columns

    @strict_options
    def value_at_risk(self, steps: int = 1, data: Data = None, *, level: float = 0.99) -> Frame:
        """time, value_at_risk and expected_shortfall, of the sum of the returns up to each step.

        Losses are positive, and in the returns' units. With probability `level` the loss stays
        within the value at risk; the expected shortfall is its mean when it does not. `data`
        holds the regressors' future values.
        """
        times, columns = self._risk(steps, data, level)
        return make_frame({"time": times} | columns, self._frames)

    @strict_options
    def backtest(
        self, *, level: float = 0.99, start: int | None = None, refit: int | None = None
    ) -> RiskBacktest:
        """Set each period's value at risk from the returns before it, and count the exceedances.

        Args:
            start: The periods of the first fit: by default half of them, and at most 1,000.
            refit: The periods between fits, each of which uses all the past: by default 20, or
                more if that would take over 50 fits. The volatility is updated every period.
        """
        returns, design = self._fitted_parts()[1], self._training_design()
        rows, share = np.flatnonzero(returns.is_traded), _tail_share(level)
        if (count := rows.size) < 2 * FEWEST_RETURNS:
            raise DataError(
                f"A backtest needs {2 * FEWEST_RETURNS} returns, and there are {count}. Use a longer"
                " series."
            )
        start = min(count // 2, 1_000) if start is None else start
        start = whole_number("start", start, FEWEST_RETURNS, count - 1)
        refit = max(20, -((start - count) // _USUAL_REFITS)) if refit is None else refit
        refit = whole_number("refit", refit, -((start - count) // _MOST_REFITS))
        outcome, volatility, value_at_risk, shortfall = walk_forward(
            design.narrowed(rows), self._settings, share, start, refit
        )
        return RiskBacktest(
            self.formula,
            float(level),
            start,
            refit,
            self._settings,
            self._times().take(rows[start:]),
            outcome,
            volatility,
            value_at_risk,
            shortfall,
            self._needs_future,
            self._frames,
        )

    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        constant = np.ones((int(self._blueprint.intercept), grid.outcome.size))
        series = Grid(grid.outcome, np.vstack([constant, grid.regressors]))
        for origin in origins:
            known = part_of(series.head(origin), ~np.isnan(grid.outcome[:origin]))
            first = first_fit(self._blueprint.response, part_of(known, traded(known.outcome)))
            fit = Estimated.of(first, self._settings)
            ahead = Outlook.of(fit, self._own_lags, known.outcome).predictive(
                Shocks.of(fit, self._settings), grid.regressors[:, origin : origin + steps], level
            )
            yield Backtest(ahead.means, ahead.lows, ahead.highs, 1)

    def _validate(self) -> None:
        super()._validate()
        if self._saved_diagnosis is None:
            raise ValueError("the distribution of the errors is missing")
        width, shocks = self._blueprint.width, self._saved_diagnosis.shocks
        if self.terms[width:] != self._settings.terms:
            raise ValueError("the terms are not those of the model")
        reach = (max(self._own_lags, default=0),)
        require_shapes(
            (self.estimate, (len(self.terms),)),
            (self.vcov, (len(self.terms),) * 2),
            (self._outlook.slopes, (width,)),
            (self._outlook.ar, reach),
            (self._outlook.recent, reach),
            (shocks.shifts, (max(shocks.knots.size, 1),)),
        )

    def _as_saved(self) -> Forecaster:
        return replace(self, _saved_diagnosis=self._diagnosis)
