"""Whether the errors' variance is constant: the tests of Breusch and Pagan, and of White."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics import candidates
from betahat.diagnostics.auxiliary import explained
from betahat.diagnostics.base import Check, Examined, tests_among, with_robust_errors
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage
from betahat.diagnostics.influence import Influence, residual_sd
from betahat.diagnostics.refits import Refit
from betahat.diagnostics.trials import FixPlan, Gauge, Guard, Trial
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.lstsq.moments import block_moments, total

MAX_WHITE_PREDICTORS = 15
_MAX_WHITE_WORK = 4e9  # rows times squared columns


@dataclass(frozen=True, eq=False)
class Spread:
    breusch_pagan: HypothesisTest
    breusch_pagan_unstudentized: HypothesisTest
    white: HypothesisTest
    p_value: float  # of the tests that the grade rests on, together
    sd_ratio: float  # between the noisiest and the quietest fifth of the rows
    driver: str  # what the rows were sorted by to find those fifths


def check_spread(model: OLSModel, design: Rows, sample: Design, influence: Influence) -> Spread:
    solution, n_rows, noise = model._solution, design.n_rows, model.stats.ml_variance
    centre, spread = influence.fitted.mean(), influence.fitted.std() or 1.0
    # Whitened predictors span the same squares and products, and keep the moments well scaled.
    whiten = solution.orthonormal_map[int(model._blueprint.intercept) : -1]
    count = len(whiten)
    n_products = count * (count + 1) // 2
    is_full = (
        count <= MAX_WHITE_PREDICTORS
        and not model.absorbed
        and n_rows * (count + n_products) ** 2 <= _MAX_WHITE_WORK
        and count + n_products < n_rows - 1
    )
    width = 1 + count + (n_products if is_full else 2) + 1

    def on_block(part: Design, block: FloatArray, span: slice) -> FloatArray:
        columns, residuals = np.empty((width, block.shape[1])), solution.residual_map @ block
        columns[0], columns[-1] = 1.0, np.square(part.weigh(residuals.copy(), span)) / noise - 1
        linear = np.matmul(whiten, block, out=columns[1 : count + 1])
        start = count + 1
        for index in range(count if is_full else 0):
            np.multiply(
                linear[index], linear[index:], out=columns[start : (start := start + count - index)]
            )
        if not is_full:
            fitted = (part.response[part.selection.rows(span)] - residuals - centre) / spread
            columns[-3:-1] = fitted, np.square(fitted)
        return block_moments(columns)

    raw = design.summed(
        lambda part: total(part.map_blocks(partial(on_block, part), solution.shift, False, width))
    )
    centred = raw - np.outer(raw[0], raw[0]) / n_rows

    def regress(columns: range) -> tuple[float, int]:
        return explained(centred[np.ix_([*columns, -1], [*columns, -1])], raw.diagonal()[columns])

    def lagrange(name: str, gain: float, rank: int, scale: float, note: str = "") -> HypothesisTest:
        if not rank or scale <= 1e-20:
            return no_test(name, "no predictor varies, or the residuals do not")
        return chi2_test(name, gain / scale, rank, note)

    linear, variance = regress(range(1, count + 1)), centred[-1, -1] / n_rows
    if is_full:
        white = lagrange("White", *regress(range(1, width - 1)), variance)
    else:
        note = "approximate: on the fitted values and their squares, as the full test is too large"
        white = lagrange("White", *regress(range(width - 3, width - 1)), variance, note)
    # In small groups the effects tie the squared residuals together, so only the slopes are evidence.
    p_value = 2 * np.fmin(lagrange("", *linear, variance).p_value, white.p_value)
    if model.absorbed:
        linear = _explained_with_effects(sample, np.square(influence.weighted_residuals) / noise)
    return Spread(
        lagrange("Breusch-Pagan", *linear, variance),
        lagrange("Breusch-Pagan, unstudentised", *linear, 2.0),
        white,
        float(p_value),
        *widest_contrast(sample, influence),
    )


def _explained_with_effects(design: Design, squares: FloatArray) -> tuple[float, int]:
    """The sum of squares that the predictors and the absorbed effects explain, and their df."""
    rows = design.untransformed.with_weights(None).with_outcome(squares)
    stats = fit_ols(rows, ErrorChoice("classical")).stats
    return stats.tss - stats.rss, stats.df_model


def widest_contrast(design: Design, influence: Influence) -> tuple[float, str]:
    spaced = slice(0, design.n_rows, design.n_rows // 20_000 + 1)
    squares, rows = np.square(influence.weighted_residuals[spaced]), design.selection.rows(spaced)
    drivers = {"the fitted values": (influence.fitted[spaced], False)} | {
        variable.name: (values[rows], variable.kind == "factor")
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True)
        if variable.kind != "basis"
    }
    ratios = {}
    for name, (values, is_factor) in drivers.items():
        groups = (
            values
            if is_factor
            else np.searchsorted(np.sort(values)[(values.size - 1) * np.arange(1, 5) // 5], values)
        )
        counts, sums = np.bincount(groups), np.bincount(groups, squares)
        large = counts >= max(3, squares.size // 20)
        variances = sums[large] / counts[large]
        ratios[name] = (
            float(np.sqrt(variances.max() / variances.min()))
            if variances.size and variances.min()
            else 1.0
        )
    driver = max([*list(ratios)[1:], "the fitted values"], key=ratios.__getitem__)
    return ratios[driver], driver


def _robust_ratio(fit: Examined) -> float:
    """HC3 over classical, for the coefficient on which they differ most."""
    model = fit.least_squares
    errors = fit.robust_covariance.std_error(model._solution.directions)
    ratios = errors[int(model._blueprint.intercept) :] / residual_sd(model)
    ratios = ratios[ratios > 0]
    return float(ratios[np.abs(np.log(ratios)).argmax()]) if ratios.size else 1.0


SD_RATIO = Gauge(
    "SD ratio", lambda trial: widest_contrast(trial.design, trial.influence)[0], is_ratio=True
)


class ConstantVariance(Check[Spread]):
    name = "constant variance"
    stage = Stage.SPREAD
    guard = Guard(SD_RATIO, least=math.log(1.5))

    def measure(self, fit: Examined) -> Spread:
        return check_spread(fit.least_squares, fit.rows, fit.sample, fit.sample_influence)

    def tests(self, measured: Spread) -> dict[str, HypothesisTest]:
        return tests_among(measured)

    def grade(self, fit: Examined, measured: Spread) -> Finding:
        p_value = measured.p_value
        if math.isnan(p_value):
            return Finding(self, "untested", "No predictor varies for the variance to depend on.")
        ratio = _robust_ratio(fit)
        error_gap = max(ratio, 1 / ratio)
        if p_value >= EVIDENCE or (measured.sd_ratio < 1.2 and error_gap < 1.1):
            return Finding(self, "ok", "The residuals' spread is about the same throughout.")
        consequence = (
            f"Robust standard errors are up to {abs(ratio - 1):.0%}"
            f" {'larger' if ratio > 1 else 'smaller'} than classical ones"
        )
        weights = "other weights" if fit.model._sample.roles.weights else "weights"
        if candidates.can_take_log(fit.sample):
            cure = f"A log of the outcome, or {weights}, may even out the spread."
        else:
            cure = f"Try {weights}, which may even out the spread."
        refits: tuple[Refit, ...] = ()
        if is_exposed := fit.model.errors == "classical":
            consequence += ", which this model uses."
            refits = with_robust_errors(fit)
            advice = f"use {option('errors', 'HC3')}"
            cure = f"Use {option('errors', 'HC3')}. {cure}"
        else:
            consequence += "; this model's errors already allow for that."
            advice = f"try {weights}"
        return Finding(
            self,
            "serious" if is_exposed and error_gap >= 1.2 else "minor",
            f"The residuals' SD changes {measured.sd_ratio:.1f}-fold with {measured.driver}.",
            f"{consequence} Prediction intervals are too wide for some rows and too narrow for"
            " others.",
            cure,
            measured.driver,
            "HC3" if is_exposed else "",
            fault="the errors' spread is uneven, which these standard errors ignore",
            advice=advice,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        variants = itertools.chain(
            candidates.other_errors(base, finding.better_errors),
            candidates.responses(base),
            candidates.log_links(base),
            candidates.weightings(base),
        )
        return FixPlan(SD_RATIO, variants)
