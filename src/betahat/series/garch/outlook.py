"""The periods after a GARCH fit: exact means and variances, and simulated quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.series.forecaster import Predictive
from betahat.series.garch.estimates import Estimated
from betahat.series.garch.shocks import N_PATHS, Shocks

MOST_SIMULATED = 500


@tagged("GarchOutlook")
@dataclass(frozen=True, eq=False)
class Outlook:
    """The recursions and their state. `rise` and `fall` multiply a squared error of that sign."""

    slopes: FloatArray  # of the regressors, the constant first; zero for the outcome's own lags
    omega: float
    rise: float
    fall: float
    beta: float
    next_variance: float
    ar: FloatArray  # the slopes of the outcome's own lags, from the longest to lag 1
    recent: FloatArray  # the outcomes that those multiply

    @classmethod
    def of(cls, fit: Estimated, own_lags: tuple[int, ...], outcome: FloatArray) -> "Outlook":
        model, parameters = fit.point.likelihood, fit.point.parameters.tolist()
        slopes, ar = fit.slopes, np.zeros(max(own_lags, default=0))
        if own_lags:
            ar[-np.array(own_lags)] = slopes[-len(own_lags) :]
            slopes[-len(own_lags) :] = 0.0
        return cls(
            slopes,
            parameters[model.omega] * fit.scale**2,
            parameters[model.omega + 1],
            parameters[model.beta - 1],
            parameters[model.beta],
            float(fit.point.variances[-1]) * fit.scale**2,
            ar,
            outcome[outcome.size - ar.size :].copy(),
        )

    @property
    def persistence(self) -> float:
        return min((self.rise + self.fall) / 2 + self.beta, 1.0)

    def variances(self, steps: int) -> FloatArray:
        """The expected conditional variance of each period."""
        powers = self.persistence ** np.arange(steps)
        return np.asarray(self.next_variance * powers + self.omega * (powers.cumsum() - powers))

    def _with_own_lags(self, inputs: FloatArray, before: FloatArray) -> FloatArray:
        if not (reach := self.ar.size):
            return inputs
        values = np.concatenate([before, inputs])
        for step in range(inputs.size):
            values[step + reach] += self.ar @ values[step : step + reach]
        return values[reach:]

    def means(self, regressors: FloatArray) -> FloatArray:
        """`regressors` lacks the constant."""
        n_constants = self.slopes.size - len(regressors)
        inputs = self.slopes[:n_constants].sum() + self.slopes[n_constants:] @ regressors
        return self._with_own_lags(inputs, self.recent)

    def std_errors(self, steps: int) -> FloatArray:
        variances = self.variances(steps)
        if self.ar.size:
            responses = self._with_own_lags(np.eye(1, steps)[0], np.zeros(self.ar.size))
            variances = np.convolve(variances, np.trim_zeros(np.square(responses), "b"))[:steps]
        return np.sqrt(variances)

    def _simulated_errors(self, shocks: Shocks, steps: int) -> Iterator[FloatArray]:
        """For each period in turn, the forecast's error on every path."""
        rng, variances = np.random.default_rng(0), np.full(N_PATHS, self.next_variance)
        earlier = [np.zeros(N_PATHS)] * self.ar.size
        lags = np.flatnonzero(self.ar)
        # Residuals that are skewed or widened must not add to the persistence that was fitted.
        push = float(np.where(shocks.sample < 0, self.fall, self.rise) @ np.square(shocks.sample))
        damping = min(N_PATHS * (self.rise + self.fall) / 2 / push, 1.0) if push else 1.0
        for _ in range(steps):
            news = np.sqrt(variances) * rng.permutation(shocks.sample)
            errors = news + sum(self.ar[lag] * earlier[lag] for lag in lags)
            yield errors
            earlier = [*earlier, errors][1:]
            reactions = np.where(news < 0, damping * self.fall, damping * self.rise)
            variances = self.omega + reactions * np.square(news) + self.beta * variances

    def predictive(self, shocks: Shocks, regressors: FloatArray, level: float) -> Predictive:
        steps, shares = regressors.shape[1], np.array([1 - level, 1 + level]) / 2
        means, std_errors = self.means(regressors), self.std_errors(steps)
        multiples = np.tile(shocks.quantiles(shares), (steps, 1))  # exact for the first period
        if steps > 1:
            paths = self._simulated_errors(shocks, min(steps, MOST_SIMULATED))
            # As changes from the first period's, so that levels beyond the paths' reach hold too.
            found = np.array([np.quantile(errors, shares) for errors in paths])
            found /= std_errors[: len(found), None]
            multiples += (found - found[0])[np.minimum(np.arange(steps), len(found) - 1)]
        lows, highs = means + std_errors * multiples.T
        return Predictive(means, std_errors, lows, highs)

    def lower_tails(self, shocks: Shocks, steps: int, share: float) -> FloatArray:
        """Two rows: the quantile of the errors' sum up to each period, and its mean below that."""
        tails = np.empty((2, steps))
        if steps > 1:
            total, count = np.zeros(N_PATHS), round(share * N_PATHS)
            for step, errors in enumerate(self._simulated_errors(shocks, steps)):
                total += errors
                worst = np.partition(total, count)[: count + 1]
                tails[:, step] = worst[-1], worst[:-1].mean()
        tails[:, 0] = np.sqrt(self.next_variance) * np.array(shocks.lower_tail(share))
        return tails
