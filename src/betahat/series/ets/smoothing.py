"""Where exponential smoothing stands at the end of a series, and the forecasts that follow."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.tags import tagged

Error = Literal["additive", "multiplicative"]
Trend = Literal["none", "additive", "damped"]
Seasonal = Literal["none", "additive", "multiplicative"]
_LETTERS = {"none": "N", "additive": "A", "damped": "Ad", "multiplicative": "M"}


class Moments(NamedTuple):
    """A forecast, and its mean squared error, for each period ahead."""

    means: FloatArray
    variances: FloatArray


def mixture(parts: list[Moments], shares: FloatArray) -> Moments:
    """The weighted mean, whose error includes the parts' disagreement."""
    means, variances = np.array(parts).transpose(1, 0, 2)
    centre = means[0] + shares @ (means - means[0])  # exact where they all agree
    return Moments(centre, shares @ (variances + np.square(means - centre)))


@tagged("EtsForm")
@dataclass(frozen=True)
class Form:
    """The error, trend and season of a model. `period` is 1 if it has no season."""

    error: Error = "additive"
    trend: Trend = "none"
    seasonal: Seasonal = "none"
    period: int = 1

    @property
    def n_parameters(self) -> int:
        """The weights, the initial states and the variance."""
        of_trend = {"none": 0, "additive": 2, "damped": 3}[self.trend]
        return 3 + of_trend + (0 if self.seasonal == "none" else self.period)

    def __str__(self) -> str:
        letters = ",".join(_LETTERS[part] for part in (self.error, self.trend, self.seasonal))
        return f"ETS({letters})" + ("" if self.seasonal == "none" else f"[{self.period}]")


@tagged("Smoothing")
@dataclass(frozen=True, eq=False, kw_only=True)
class Smoothing:
    """`seasons` start with the next period's. `sigma` is relative if the errors are.

    `covariance` is what estimation leaves unknown of phi, the level, the slope and the seasons.
    """

    form: Form
    alpha: float
    beta: float = 0.0
    gamma: float = 0.0
    phi: float = 1.0
    level: float
    slope: float = 0.0
    seasons: FloatArray
    sigma: float
    covariance: FloatArray | None = None

    def validate(self) -> None:
        if self.form.period < 1:
            raise ValueError("its period is impossible")
        require_shapes((self.seasons, (self.form.period,)))
        if self.covariance is not None:
            require_shapes((self.covariance, (3 + self.form.period,) * 2))

    def forecast(self, steps: int, is_exact: bool = False) -> Moments:
        """`is_exact` takes the estimates as known."""
        ahead = np.arange(1, steps + 1)
        phases, reach = (ahead - 1) % self.form.period, np.cumsum(self.phi**ahead)
        base, season = self.level + reach * self.slope, self.seasons[phases]
        means, by_base, by_season = base + season, np.ones(steps), np.ones(steps)
        if self.form.seasonal == "multiplicative":
            means, by_base, by_season = base * season, season, base
        variances = self._of_shocks(means, reach, by_base, by_season)
        if is_exact or self.covariance is None:
            return Moments(means, variances)
        by_phi = self.slope * np.cumsum(ahead * self.phi ** (ahead - 1))
        by_trend = np.array([by_phi, np.ones(steps), reach]) * by_base
        of_trend = (self.covariance[:3, :3] @ by_trend * by_trend).sum(axis=0)
        shared = (self.covariance[:3, 3 + phases] * by_trend).sum(axis=0) * by_season
        of_season = self.covariance[3 + phases, 3 + phases] * np.square(by_season)
        return Moments(means, variances + np.maximum(of_trend + 2 * shared + of_season, 0))

    def _of_shocks(
        self, means: FloatArray, reach: FloatArray, by_base: FloatArray, by_season: FloatArray
    ) -> FloatArray:
        """The variance that the errors to come bring: exact if all is additive, and else nearly."""
        steps = means.size
        via_base = np.append(0.0, self.alpha + self.beta * reach[:-1])  # by the error's age
        via_season = np.zeros(steps)
        via_season[self.form.period :: self.form.period] = self.gamma
        paths = [(np.square(via_base), np.square(by_base))]
        if self.gamma:
            by_season = np.maximum(by_season, 1e-3 * np.abs(by_season).max())  # a trend may cross 0
            paths += [
                (2 * via_base * via_season, by_base * by_season),
                (np.square(via_season), np.square(by_season)),
            ]
        is_relative, carried = self.form.error == "multiplicative", np.zeros(steps)
        # A relative error grows with its period's mean, which is uncertain in turn.
        for _ in range(2 if is_relative else 1):
            own = self.sigma**2 * (np.square(means) + carried if is_relative else np.ones(steps))
            carried = np.sum([by * np.convolve(via, own / by)[:steps] for via, by in paths], axis=0)
        return np.asarray(carried + own)


@tagged("Smoothings")
@dataclass(frozen=True, eq=False)
class Smoothings:
    """The models that may hold, the likeliest first, and their probabilities."""

    models: tuple[Smoothing, ...]
    shares: FloatArray

    def validate(self) -> None:
        require_shapes((self.shares, (max(len(self.models), 1),)))
        for model in self.models:
            model.validate()

    def forecast(self, steps: int) -> Moments:
        return mixture([model.forecast(steps) for model in self.models], self.shares)
