"""The record of the value at risk, out of sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest, Plottable, chi2_test, no_test
from betahat.data.calendar.spacing import shown_times
from betahat.data.column import Column
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.design import Design
from betahat.series.garch.estimates import Estimated, GarchSettings
from betahat.series.garch.returns import first_fit, series_of
from betahat.series.garch.shocks import Shocks


def _as_known(design: Design, origin: int) -> Design:
    """All the rows, under the knots, scales and limits that the formula learns before `origin`."""
    if not design.blueprint.learned:
        return design
    return replace(design.restricted(np.arange(origin)), selection=design.selection)


def walk_forward(
    design: Design, settings: GarchSettings, share: float, start: int, refit: int
) -> FloatArray:
    """Four rows, from `start` on: the outcome, volatility, value at risk and expected shortfall."""
    parts = []
    for origin in range(start, design.n_rows, refit):
        later = slice(origin, origin + refit)
        try:
            known = _as_known(design, origin)
            past = series_of(known, slice(origin))
            fit = Estimated.of(first_fit(design.blueprint.response, past), settings)
        except DataError as error:
            raise DataError(
                f"The first {origin:,} periods cannot be fitted, so raise {option('start')}. {error}"
            ) from error
        series = series_of(known, later)
        volatility = fit.volatility_over(series)
        means = fit.slopes @ series.regressors + known.offset(later)
        losses = (-means - volatility * z for z in Shocks.of(fit, settings).lower_tail(share))
        parts.append([known.observed(later), volatility, *losses])
    return np.hstack(parts)


def _rate_test(is_exceeded: BoolArray, share: float) -> HypothesisTest:
    """Kupiec's question, with the binomial's exact answer."""
    hits, count = int(is_exceeded.sum()), is_exceeded.size
    smaller_tail = min(special.bdtr(hits, count, share), special.bdtrc(hits - 1, count, share))
    return HypothesisTest("Number of exceedances", float(hits), min(2 * float(smaller_tail), 1.0))


def _independence_test(is_exceeded: BoolArray) -> HypothesisTest:
    """Christoffersen's likelihood ratio, of whether an exceedance changes the chance of the next."""
    name = "Independence"
    pairs = np.bincount(2 * is_exceeded[:-1] + is_exceeded[1:], minlength=4).reshape(2, 2)
    margins = np.outer(pairs.sum(axis=1), pairs.sum(axis=0))
    if is_exceeded.sum() < 2 or not margins.all():
        return no_test(name, "too few exceedances")
    return chi2_test(name, 2 * special.xlogy(pairs, pairs * pairs.sum() / margins).sum(), 1)


@dataclass(frozen=True, eq=False, repr=False)
class RiskBacktest(Plottable):
    """Each period's value at risk, from the returns before it, beside what then happened."""

    formula: str
    level: float
    start: int
    refit: int
    _settings: GarchSettings
    _times: Column
    _outcome: FloatArray
    _volatility: FloatArray
    _value_at_risk: FloatArray
    _shortfall: FloatArray
    _has_regressors: bool
    _frames: FrameKind

    @property
    def _is_exceeded(self) -> BoolArray:
        return -self._outcome > self._value_at_risk

    @property
    def nobs(self) -> int:
        """The periods tested."""
        return self._outcome.size

    @property
    def exceedances(self) -> int:
        """The periods whose loss exceeded the value at risk."""
        return int(self._is_exceeded.sum())

    @property
    def hit_rate(self) -> float:
        """Their share, which should be near 1 - level."""
        return self.exceedances / self.nobs

    @property
    def shortfall_ratio(self) -> float:
        """The losses of those periods over their expected shortfalls, which should be near 1."""
        if not self.exceedances:
            return np.nan
        is_exceeded = self._is_exceeded
        return float(-self._outcome[is_exceeded].sum() / self._shortfall[is_exceeded].sum())

    @property
    def tests(self) -> dict[str, HypothesisTest]:
        """Whether the exceedances have the right "rate", and their "independence"."""
        return {
            "rate": _rate_test(self._is_exceeded, 1 - self.level),
            "independence": _independence_test(self._is_exceeded),
        }

    def _columns(self) -> dict[str, Any]:
        return {
            "time": shown_times(self._times),
            "outcome": self._outcome.copy(),
            "volatility": self._volatility.copy(),
            "value_at_risk": self._value_at_risk.copy(),
            "expected_shortfall": self._shortfall.copy(),
            "exceeded": self._is_exceeded,
        }

    @property
    def table(self) -> Frame:
        """By period: time, outcome, volatility, value_at_risk, expected_shortfall and exceeded."""
        return make_frame(self._columns() | {"time": self._times}, self._frames)
