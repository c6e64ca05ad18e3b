"""Whether the mean bends away from the fit: along one predictor, or along the predictions.

Both are score tests for a natural spline, which is straight in the tails, where a few rows would
otherwise decide.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest, chi2_test, f_test, no_test
from betahat.design.design import Design
from betahat.diagnostics import candidates
from betahat.diagnostics.auxiliary import ExtraColumns, beyond_model, explained
from betahat.diagnostics.base import Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, Status, sentence
from betahat.diagnostics.form.linearity import numeric_variables, with_curve
from betahat.diagnostics.generalized.observations import Bins, GLMCheck, Observations, glm_of
from betahat.diagnostics.refits import figure
from betahat.diagnostics.trials import Attempt, FixPlan, Gauge, Trial
from betahat.formula.grammar import parse
from betahat.formula.syntax import quote
from betahat.linear.generalized.model import GLMModel
from betahat.linear.ols_model import test_added

_KNOT_SHARES = (0.05, 0.35, 0.65, 0.95)  # Harrell's, for four knots
_N_COLUMNS = len(_KNOT_SHARES) - 2
_MOST_BINS = 12
# How far the fit is typically off, as a share of the odds or of the mean.
_MINOR_ERROR, _SERIOUS_ERROR = 0.05, 0.15
# The same as a share of the residual variance, as for least squares.
_MINOR_SHARE, _SERIOUS_SHARE = 0.005, 0.03


@dataclass(frozen=True, eq=False)
class Curve:
    """What a spline in one variable would add. `variable` is "" for the linear predictor."""

    variable: str
    test: HypothesisTest
    error: float
    share: float
    bins: Bins | None = None

    @property
    def status(self) -> Status:
        if not self.test.p_value < EVIDENCE:
            return "ok"
        if self.error >= _SERIOUS_ERROR or self.share >= _SERIOUS_SHARE:
            return "serious"
        return "minor" if self.error >= _MINOR_ERROR or self.share >= _MINOR_SHARE else "ok"


def _knots(values: FloatArray) -> FloatArray:
    """Among the distinct values, if ties would merge the usual ones."""
    knots = np.quantile(values, _KNOT_SHARES)
    return knots if (np.diff(knots) > 0).all() else np.quantile(np.unique(values), _KNOT_SHARES)


def _bends(values: FloatArray, knots: FloatArray) -> FloatArray:
    """The columns of a natural cubic spline, other than the constant and the line."""
    if (width := knots[-1] - knots[0]) <= 1e-9 * np.abs(knots).max() or knots[-1] == knots[-2]:
        return np.zeros((_N_COLUMNS, values.size))
    cubes = np.maximum((values - knots[:, None]) / width, 0) ** 3
    slopes = (cubes[:-1] - cubes[-1]) * (width / (knots[-1] - knots[:-1, None]))
    return np.asarray(slopes[:-1] - slopes[-1])


def _values(model: GLMModel, part: Design, variable: int | None) -> FloatArray:
    if variable is None:
        return model._linear_predictor(part)
    return part.selection.take(part.encoded.values[variable]).astype(np.float64, copy=False)


def _splines_of(
    model: GLMModel, variables: Sequence[int | None], knots: Sequence[FloatArray], part: Design
) -> ExtraColumns:
    values = [_values(model, part, variable) for variable in variables]

    def columns(_: FloatArray, span: slice) -> FloatArray:
        bends = [_bends(each[span], placed) for each, placed in zip(values, knots, strict=True)]
        return part.weigh(np.vstack(bends), span)

    return columns


def _p_under_robust_errors(fit: Examined, bends: FloatArray) -> float:
    """Rows that vary otherwise than the family says, or together, make curves by chance."""
    model, sample = glm_of(fit), fit.sample
    choice = model._choose_errors(sample, None, None, False)
    if choice.kind == "classical":
        return 0.0
    columns = {f"bend {index}": column for index, column in enumerate(bends)}
    try:
        test = test_added("", model._estimating_design(sample), columns, choice)
    except DataError:
        return 1.0
    return float(np.fmin(test.p_value, 1.0))


def _relative_error(seen: Observations, gain: float, n_rows: int) -> float:
    """The root mean square move of the linear predictor, as a share of the odds or of the mean."""
    family, means = seen.family, seen.means
    if family.outcome_kind == "number" and family.link.name == "identity":
        return 0.0  # such an outcome has no natural zero
    unit = family.variance(means) if family.outcome_kind == "binary" else means
    variances = np.maximum(family.variance(means), np.finfo(np.float64).tiny)
    return math.sqrt(gain / (n_rows * np.mean(seen.weights * np.square(unit) / variances)))


def _bins(model: GLMModel, seen: Observations, along: FloatArray) -> Bins:
    count = int(np.clip(along.size // 20, 3, _MOST_BINS))
    return seen.binned(along, seen.dispersion(model), count)


def _strongest_curve(fit: Examined, variables: Sequence[int | None], name: str) -> Curve:
    model, sample = glm_of(fit), fit.sample
    knots = [_knots(_values(model, sample, variable)) for variable in variables]
    cross, raw, _ = beyond_model(
        model._estimating_design(fit.rows),
        model._solution,
        functools.partial(_splines_of, model._detached(), variables, knots),
        _N_COLUMNS * len(variables),
    )
    pearson, df = float(cross[-1, -1]), model.stats.df_resid
    is_binary = model._is_binary and not sample.role_names.weights
    tests: dict[int, tuple[HypothesisTest, float]] = {}
    for index in range(len(variables)):
        places = [*range(_N_COLUMNS * index, _N_COLUMNS * (index + 1)), -1]
        gain, rank = explained(cross[np.ix_(places, places)], raw.diagonal()[places[:-1]])
        if not rank or df <= rank:
            continue
        dispersion = 1.0 if is_binary else max(pearson - gain, 1e-12 * pearson) / (df - rank)
        if is_binary:
            test = chi2_test(name, gain, rank)
        else:
            test = f_test(name, gain / rank / dispersion, (rank, df - rank))
        tests[index] = test, max(gain - rank * dispersion, 0.0)
    if not tests:
        return Curve("", no_test(name, "the model leaves no room for a curve"), 0.0, 0.0)
    best = min(tests, key=lambda index: (tests[index][0].p_value, -tests[index][1]))
    (test, gain), variable = tests[best], variables[best]
    values, p_value = _values(model, sample, variable), test.p_value
    if p_value < 0.05:
        p_value = max(p_value, _p_under_robust_errors(fit, _bends(values, knots[best])))
    label = "" if variable is None else sample.blueprint.variables[variable].name
    note = f"of {label}, the strongest of {len(tests)}" if len(tests) > 1 else ""
    seen = Observations.of(model, sample)
    return Curve(
        label,
        replace(test, p_value=min(p_value * len(tests), 1.0), note=note),
        _relative_error(seen, gain, fit.rows.n_rows),
        gain / (fit.rows.n_rows if is_binary else pearson),
        _bins(model, seen, seen.means if variable is None else values),
    )


def _error_along(values: Array, trial: Attempt) -> float:
    """By the mean outcomes in bins of `values`, which has one for each row of the table."""
    model = trial.model
    assert isinstance(model, GLMModel)
    seen = Observations.of(model, trial.design)
    bins = _bins(model, seen, trial.design.selection.take(values))
    excess = (
        np.square((bins.observed - bins.predicted) / np.maximum(bins.std_errors, 1e-12)).sum()
        - bins.places.size
    )
    return _relative_error(seen, max(excess, 0.0) * seen.dispersion(model), trial.design.n_rows)


def _size_of(curve: Curve, model: GLMModel) -> str:
    if curve.error < _MINOR_ERROR:
        return f"a smooth curve explains {curve.share:.1%} of the residual variance"
    subject = "odds are" if model._family.outcome_kind == "binary" else "means are"
    if curve.error > 1:
        return f"the fitted {subject} typically off by more than a factor of two"
    return f"the fitted {subject} typically off by {math.expm1(curve.error):.0%}"


class LinkLinearity(GLMCheck[Curve]):
    name = "linearity"
    stage = Stage.FORM

    def applies(self, fit: Examined) -> bool:
        return bool(numeric_variables(fit.sample))

    def measure(self, fit: Examined) -> Curve:
        return _strongest_curve(fit, numeric_variables(fit.sample), "Spline in a predictor")

    def tests(self, measured: Curve) -> dict[str, HypothesisTest]:
        return {"linearity": measured.test}

    def grade(self, fit: Examined, measured: Curve) -> Finding:
        model, subject = glm_of(fit), measured.variable
        if measured.status == "ok":
            return Finding(self, "ok", f"No predictor curves much on the {model.link} scale.")
        sources = parse(subject).column_names()
        if len(sources) == 1 and quote(sources[0]) in model.terms:
            subject = quote(sources[0])  # for x + I(x^2), blame x
        advice = f"try ns({subject}, 4) or poly({subject}, 2)"
        if model.kind == "gam":
            advice = f"try s({subject})"
        refits, voided = with_curve(fit, subject)
        return Finding(
            self,
            measured.status,
            f"On the {model.link} scale the relation with {subject} is curved:"
            f" {_size_of(measured, model)}.",
            "The fit averages over a relation that changes, and predictions err at the ends of its"
            " range.",
            sentence(advice),
            subject,
            fault="the relation does not have the shape that was fitted",
            advice=advice,
            refits=refits,
            voided=voided,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        names = [variable.name for variable in base.design.blueprint.variables]
        along = base.design.encoded.values[names.index(finding.subject)]
        read = functools.partial(_error_along, along)
        gauge = Gauge("typical error", read, is_share=True, slight=_SERIOUS_ERROR)
        return FixPlan(gauge, candidates.curves_and_smooth(base, finding.subject))


class Calibration(GLMCheck[Curve]):
    name = "calibration"
    stage = Stage.FORM

    def applies(self, fit: Examined) -> bool:
        """Absorbed effects are fitted to their own few rows, and so always look too timid."""
        return super().applies(fit) and not fit.model.absorbed

    def measure(self, fit: Examined) -> Curve:
        return _strongest_curve(fit, [None], "Spline in the linear predictor")

    def tests(self, measured: Curve) -> dict[str, HypothesisTest]:
        return {"calibration": measured.test}

    def grade(self, fit: Examined, measured: Curve) -> Finding:
        if (bins := measured.bins) is None:
            return Finding(self, "ok", "The model fits the mean of each of its groups exactly.")
        if measured.status == "ok":
            return Finding(self, "ok", "Low and high predictions alike match their outcomes.")
        model = glm_of(fit)
        worst = int(np.argmax(np.abs(bins.observed - bins.predicted) / bins.std_errors))
        shown = "{:.1%}".format if model._family.outcome_kind == "binary" else figure
        if any(
            finding.is_failed and isinstance(finding._source, LinkLinearity)
            for finding in fit.earlier
        ):
            advice = "mend the curve in the predictor first"
        elif len(model._family.links) > 1:
            advice = "try an interaction, or another link"
        else:
            advice = "try an interaction, or a spline in the strongest predictor"
        return Finding(
            self,
            measured.status,
            f"Where the model predicts {shown(bins.predicted[worst])}, the outcomes average"
            f" {shown(bins.observed[worst])}; {_size_of(measured, model)}.",
            "Predictions are too high in some ranges and too low in others, and so are effects on"
            " the outcome's scale.",
            sentence(advice),
            fault="the predictions are too high in some ranges and too low in others",
            advice=advice,
        )
