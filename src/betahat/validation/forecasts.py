"""What a comparison over time adds: whether it is a forecast at all, and the tests of one."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.errors import counted
from betahat.core.results import HypothesisTest, no_test, two_sided_p
from betahat.formula.design import Design
from betahat.formula.timeline import inputs_of, reach_of
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.gaps import mean_and_covariance


@dataclass(frozen=True)
class Timing:
    """`unlagged` names the inputs that are not known until the outcome is."""

    horizon: int
    unlagged: tuple[str, ...]

    @property
    def is_forecast(self) -> bool:
        return not self.unlagged

    def __str__(self) -> str:
        if self.is_forecast:
            return (
                f"This is a forecast, {counted(self.horizon, 'period')} ahead: every predictor is"
                " known in advance."
            )
        return (
            f"This is a same-period fit, not a forecast: {', '.join(self.unlagged)} would not be"
            " known in advance. Write lag() around them, or lead() around the outcome."
        )


def timing_of(design: Design) -> Timing:
    roles, target = design.sample.roles, reach_of(design.terms.response)
    reaches = {
        name: reach_of(source)
        for node in (*design.terms.offsets, *design.terms.variables)
        for name, source in inputs_of(node).items()
        if name not in (roles.time, roles.unit)  # the calendar is always known
    }
    horizon = target - max(reaches.values(), default=min(target - 1, 0))
    return Timing(
        max(horizon, 0), tuple(name for name, reach in reaches.items() if reach >= target)
    )


def _mean_test(
    name: str, result: CrossValidation, differences: FloatArray, one_sided: bool
) -> HypothesisTest:
    (mean,), covariance, df = mean_and_covariance(
        result.design, result.scheme, result.by_position(differences)[None]
    )
    if not covariance[0, 0] > 1e-24 * result.mse**2:
        return no_test(name, "the two forecasts do not differ, or too few periods were tested")
    statistic = float(mean / math.sqrt(covariance[0, 0]))
    p_value = special.stdtr(df, -statistic) if one_sided else two_sided_p(statistic, df)
    return HypothesisTest(name, statistic, float(p_value), (df,))


def squared_errors(result: CrossValidation) -> FloatArray:
    return np.square(result.trial.predictions - result.design.outcome(result.trial.tested))


def diebold_mariano(model: CrossValidation, benchmark: CrossValidation) -> HypothesisTest:
    name = f"Diebold-Mariano test of {model.name} against {benchmark.name}"
    return _mean_test(
        name, model, squared_errors(benchmark) - squared_errors(model), one_sided=False
    )


def clark_west(model: CrossValidation, benchmark: CrossValidation) -> HypothesisTest:
    """It gives the larger model back the noise of estimating what the smaller one sets to zero."""
    noise = np.square(model.trial.predictions - benchmark.trial.predictions)
    name = f"Clark-West test of {model.name} against {benchmark.name}"
    return _mean_test(
        name, model, squared_errors(benchmark) - squared_errors(model) + noise, one_sided=True
    )


def hit_rate(result: CrossValidation) -> float:
    """The share of outcomes whose sign the prediction had right; NaN if they all have one sign."""
    signs = np.sign(result.design.outcome(result.trial.tested))
    if not signs.min() < 0 < signs.max():
        return math.nan
    return float(np.mean((np.sign(result.trial.predictions) == signs)[signs != 0]))


def cumulative_gain(
    model: CrossValidation, benchmark: CrossValidation
) -> tuple[np.ndarray, FloatArray]:
    """The tested times, and the benchmark's squared error less the model's, summed up to each."""
    design, tested = model.design, model.trial.tested
    assert design.roles.time is not None
    times, periods = np.unique(
        design.roles.time.values[design.selection.positions[tested]], return_inverse=True
    )
    gains = (squared_errors(benchmark) - squared_errors(model)) * design.relative_weights()[tested]
    return times, np.cumsum(np.bincount(periods, gains))
