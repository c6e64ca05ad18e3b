"""What a comparison over time adds: whether it is a forecast at all, and the tests of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.errors import counted
from betahat.core.results import HypothesisTest, no_test, two_sided_p
from betahat.design.horizon import Timing
from betahat.families.metrics import SQUARED_ERROR
from betahat.resampling.folds import scoring_weights
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.gaps import mean_and_covariance


@dataclass(frozen=True)
class ForecastTiming(Timing):
    """The timing of the formulas that were tested. As text, it says whether they forecast."""

    @classmethod
    def of(cls, timings: Sequence[Timing]) -> "ForecastTiming":
        """For formulas with one outcome, that of all their predictors together."""
        return cls(
            timings[0].outcome,
            max(timing.latest_input for timing in timings),
            tuple(dict.fromkeys(name for timing in timings for name in timing.unlagged)),
        )

    @property
    def is_forecast(self) -> bool:
        """As far as the formula shows."""
        return not self.unlagged and not self.known_periods

    def __str__(self) -> str:
        if self.unlagged:
            return (
                f"This is a same-period fit, not a forecast: {', '.join(self.unlagged)} would not"
                " be known in advance. Write lag() around them, or lead() around the outcome."
            )
        if self.known_periods:
            return (
                f"This is not a true forecast: {self.known_periods} of the {self.outcome.length}"
                " periods in the outcome are already known when the predictors are, which flatters"
                f" every model. Move the outcome {counted(self.known_periods, 'period')} further"
                " ahead, with lead()."
            )
        return (
            f"As written, the formula forecasts {counted(self.horizon, 'period')} ahead. That holds"
            " only if each column was known in its own row's period, which the formula cannot"
            " show. If the outcome's column spans later periods, state its horizon."
        )


def _mean_test(
    name: str, result: CrossValidation, differences: FloatArray, one_sided: bool
) -> HypothesisTest:
    (mean,), covariance, df = mean_and_covariance(
        result._design, result.scheme, result._by_position(differences)[None]
    )
    if not covariance[0, 0] > 1e-24 * result._mean_loss**2:
        return no_test(name, "the two forecasts do not differ, or too few periods were tested")
    statistic = float(mean / math.sqrt(covariance[0, 0]))
    p_value = special.stdtr(df, -statistic) if one_sided else two_sided_p(statistic, df)
    return HypothesisTest(name, statistic, float(p_value), (df,))


def _gains(model: CrossValidation, benchmark: CrossValidation) -> FloatArray:
    """For each test, the loss that the model saves."""
    return benchmark._trial.losses - model._trial.losses


def diebold_mariano(model: CrossValidation, benchmark: CrossValidation) -> HypothesisTest:
    name = f"Diebold-Mariano test of {model.name} against {benchmark.name}"
    return _mean_test(name, model, _gains(model, benchmark), one_sided=False)


def clark_west(model: CrossValidation, benchmark: CrossValidation) -> HypothesisTest:
    """It gives the larger model back the noise of estimating what the smaller one sets to zero."""
    name = f"Clark-West test of {model.name} against {benchmark.name}"
    if model._trial.metric != SQUARED_ERROR:
        return no_test(name, "it is for squared errors")
    noise = np.square(model._trial.errors - benchmark._trial.errors)
    return _mean_test(name, model, _gains(model, benchmark) + noise, one_sided=True)


def hit_rate(result: CrossValidation) -> float:
    """The share of outcomes whose sign the prediction had right; NaN if they all have one sign."""
    signs = np.sign(result._trial.outcomes)
    if result._trial.target.quantiles or not signs.min() < 0 < signs.max():
        return math.nan
    return float(np.mean((np.sign(result._trial.predictions) == signs)[signs != 0]))


def cumulative_gain(
    model: CrossValidation, benchmark: CrossValidation
) -> tuple[np.ndarray, FloatArray]:
    """The tested times, and the benchmark's loss less the model's, summed up to each."""
    design, tested = model._design, model._trial.tested
    assert design.roles.time is not None
    times, periods = np.unique(
        design.roles.time.values[design.selection.positions[tested]], return_inverse=True
    )
    gains = _gains(model, benchmark) * scoring_weights(design)[tested]
    return times, np.cumsum(np.bincount(periods, gains))
