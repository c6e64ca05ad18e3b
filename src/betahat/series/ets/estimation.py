"""Fitting exponential smoothing by maximum likelihood, and ranking its forms by AICc."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, TooFewRowsError
from betahat.core.tags import tagged
from betahat.series.ets.kernels.recursion import (
    ALPHA,
    BETA_SHARE,
    GAMMA_SHARE,
    LEVEL,
    PHI,
    SEASONS,
    SLOPE,
    Recursion,
    maximise,
)
from betahat.series.ets.smoothing import Error, Form, Seasonal, Smoothing, Smoothings, Trend
from betahat.series.grid import Grid, about_moving_average
from betahat.series.likelihood import aicc, likely_shares

_EDGE = 1e-4
_DAMPING = (0.8, 0.98)
_STARTS = ((0.3, 0.1, 0.2, 0.95), (0.8, 0.1, 0.5, 0.9), (0.05, 0.01, 0.01, 0.97))
_ROUGH, _FINE = 1e-2, 1e-7  # in the deviance; the first is enough to rank forms
_HOPELESS = 30.0  # in AICc behind the best, which another start will not make up
_LEAST_SHARE = 0.02


@tagged("EtsSettings")
@dataclass(frozen=True)
class EtsSettings:
    """The components that are open to choice."""

    period: int
    errors: tuple[Error, ...] = get_args(Error)
    trends: tuple[Trend, ...] = get_args(Trend)
    seasonals: tuple[Seasonal, ...] = get_args(Seasonal)

    def forms(self, values: FloatArray) -> list[Form]:
        """Those that the series can support."""
        present = values[~np.isnan(values)]
        is_positive, forms = present.min() > 0, []
        for parts in itertools.product(self.errors, self.trends, self.seasonals):
            form = Form(*parts, 1 if parts[2] == "none" else self.period)
            has_cycles = form.seasonal == "none" or 1 < self.period <= present.size / 2
            # Seasonal factors with additive errors are unstable, so they must be asked for.
            is_unstable = parts[::2] == ("additive", "multiplicative") and (
                len(self.errors) > 1 or len(self.seasonals) > 1
            )
            if (
                (is_positive or "multiplicative" not in parts)
                and has_cycles
                and not is_unstable
                and form.n_parameters + 2 <= present.size
            ):
                forms.append(form)
        return forms


@dataclass(frozen=True, eq=False)
class FormFit:
    """`point` and `recursion` are those of the series divided by `scale`."""

    form: Form
    point: FloatArray
    recursion: Recursion
    scale: float
    loglik: float

    @property
    def aicc(self) -> float:
        return aicc(self.loglik, self.form.n_parameters, self.recursion.n_present)

    @property
    def df(self) -> int:
        return self.recursion.n_present - self.form.n_parameters + 1

    @property
    def units(self) -> FloatArray:
        """What takes each member of a point to the data's units."""
        of_season = 1.0 if self.form.seasonal == "multiplicative" else self.scale
        return np.array([1.0] * LEVEL + [self.scale] * 2 + [of_season] * self.form.period)

    def smoothing(self) -> Smoothing:
        model, period = self.recursion, self.form.period
        variance = float(model.residuals @ model.residuals) / self.df
        # The weights lie in a box, which bounds their variance where the data say little.
        spans = model.upper - model.lower
        free = np.flatnonzero(spans)
        precision = model.normal[free[:, None], free]
        precision += np.diag(12 * variance / np.square(spans[free]) + 1e-10 * precision.diagonal())
        precision += 1e-30 * np.eye(free.size)
        kept = np.append(
            [PHI, LEVEL, SLOPE], SEASONS + (model.n_values + np.arange(period)) % period
        )
        moves = model.derivatives[kept[:, None], free] * self.units[kept, None]
        states, alpha = model.states[kept] * self.units[kept], float(self.point[ALPHA])
        return Smoothing(
            form=self.form,
            alpha=alpha,
            beta=alpha * float(self.point[BETA_SHARE]),
            gamma=(1 - alpha) * float(self.point[GAMMA_SHARE]),
            phi=float(states[0]),
            level=float(states[1]),
            slope=float(states[2]),
            seasons=states[3:],
            sigma=math.sqrt(variance) * (1.0 if model.has_relative_errors else self.scale),
            covariance=variance * moves @ np.linalg.solve(precision, moves.T),
        )


def _bounds(form: Form, start: FloatArray) -> FloatArray:
    """Lower and upper. What the form lacks is held; so is one season, as the level can stand for it."""
    bounds = np.array([[-np.inf], [np.inf]]).repeat(start.size, axis=1)
    bounds[:, :PHI] = [[_EDGE], [1 - _EDGE]]
    bounds[:, PHI] = _DAMPING if form.trend == "damped" else 1.0
    bounds[:, -1] = start[-1]
    if form.trend == "none":
        bounds[:, BETA_SHARE] = bounds[:, SLOPE] = 0.0
    if form.seasonal == "none":
        bounds[:, GAMMA_SHARE] = 0.0
    return bounds


def _climb(
    values: FloatArray, form: Form, start: FloatArray, scale: float, tolerance: float
) -> FormFit:
    """The local maximum from `start`; its likelihood is -inf if there is none."""
    count, size, bounds = values.size, start.size, _bounds(form, start)
    is_present, point = ~np.isnan(values), np.minimum(np.maximum(start, bounds[0]), bounds[1])
    nobs = int(is_present.sum())
    model = Recursion(
        form.error == "multiplicative",
        form.seasonal == "multiplicative",
        count,
        nobs,
        size,
        values / scale,
        is_present.astype(np.float64),
        *bounds,
        *np.empty((2, count)),
        np.empty(size),
        np.empty((size, size)),
        np.empty((size, count)),
        np.empty((size, size)),
        np.empty((size + 5) * (size + 1)),
    )  # type: ignore[call-arg]
    deviance = maximise(model, point, tolerance)
    if nobs < count and math.isfinite(deviance):
        # The error after a gap is that of a forecast across it, which has a larger variance.
        places = np.flatnonzero(is_present)
        gaps = np.diff(places, prepend=-1) - 1
        first = FormFit(form, point, model, scale, 0.0).smoothing()
        linear = replace(first, form=Form(period=form.period), sigma=1.0)
        ratios = linear.forecast(gaps.max() + 1, is_exact=True).variances[gaps]
        model.weights[places] = ratios**-0.5
        deviance = maximise(model, point, tolerance) + np.log(ratios).sum()
    loglik = -(deviance + nobs * (math.log(2 * math.pi) + 1)) / 2 - nobs * math.log(scale)
    return FormFit(form, point, model, scale, float(loglik))


def _first_states(filled: FloatArray, seasonal: Seasonal, period: int) -> FloatArray:
    """The level, slope and seasons, from a classical decomposition of the first cycles."""
    seasons, head = np.zeros(1), filled[:10]
    if seasonal != "none":
        is_ratio, head = seasonal == "multiplicative", filled[: 4 * period]
        cycles = about_moving_average(np.log(head) if is_ratio else head, period)
        seasons = np.roll(np.nanmean(cycles, axis=0), period // 2)
        seasons = np.exp(seasons) if is_ratio else seasons
        head = (np.divide if is_ratio else np.subtract)(head, np.resize(seasons, head.size))[:10]
    return np.concatenate([[head.mean(), 0.0], seasons])


def ranked_fits(values: FloatArray, settings: EtsSettings) -> list[FormFit]:
    """Every form that can be fitted, from the lowest AICc. Each can have several maxima."""
    if not (forms := settings.forms(values)):
        raise TooFewRowsError(
            f"{np.isfinite(values).sum():,} values are too few for this model: it needs two more"
            " than it has parameters, and a season needs two cycles. Use a simpler one."
        )
    scale = float(np.nanmax(np.abs(values))) or 1.0
    filled = Grid.of(values).filled() / scale
    states = {
        seasonal: _first_states(filled, seasonal, settings.period)
        for seasonal in {form.seasonal for form in forms}
    }
    fits: dict[Form, FormFit] = {}
    for weights in _STARTS:
        best = min((fit.aicc for fit in fits.values()), default=np.inf)
        for form in forms:
            known = fits.get(form)
            if known is None or known.aicc < best + _HOPELESS:
                start = np.concatenate([weights, states[form.seasonal]])
                fit = _climb(values, form, start, scale, _ROUGH)
                if fit.loglik > (known.loglik if known else -np.inf):
                    fits[form] = fit
    if not fits:
        raise DataError(
            "The multiplicative model predicts values that are not positive. Use an additive one."
        )
    first, *rest = sorted(fits.values(), key=lambda fit: fit.aicc)
    polished = _climb(values, first.form, first.point, scale, _FINE)
    return [max(polished, first, key=lambda fit: fit.loglik), *rest]


def smoothings_of(ranked: list[FormFit]) -> Smoothings:
    """Those whose Akaike weights count."""
    shares = likely_shares([fit.aicc for fit in ranked], _LEAST_SHARE)
    return Smoothings(tuple(fit.smoothing() for fit in ranked[: shares.size]), shares)
