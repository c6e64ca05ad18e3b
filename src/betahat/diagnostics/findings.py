"""From measurements to verdicts. A finding needs both evidence and a size that matters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import counted, name_rows
from betahat.design.design import Design
from betahat.diagnostics.collinearity import Collinearity, source_of
from betahat.diagnostics.influence import Influence
from betahat.diagnostics.linearity import FITTED, Bend
from betahat.diagnostics.serial import SerialCorrelation
from betahat.diagnostics.variance import Spread
from betahat.inference.covariance import Covariance
from betahat.inference.error_choice import CLUSTERED, SERIAL, clusters_of
from betahat.inference.normality import Shape
from betahat.linear.ols_model import OLSModel

Status = Literal["serious", "minor", "ok", "untested"]
STATUSES: tuple[Status, ...] = ("serious", "minor", "ok", "untested")
EVIDENCE = 0.01  # the p-value below which a pattern is taken to be real


@dataclass(frozen=True)
class Finding:
    """`size` says what was seen, `consequence` what it does to the conclusions, `cure` what to try."""

    check: str
    status: Status
    size: str
    consequence: str = ""
    cure: str = ""
    subject: str = ""  # the variable or term at fault
    better_errors: str = ""  # the type that allows for it, if the model's does not

    @property
    def is_spurious(self) -> bool:
        """Whether this finds that the whole regression may be spurious."""
        return (self.check, self.status) == ("stationarity", "serious")

    @property
    def is_about_the_data(self) -> bool:
        """Whether the values themselves may be wrong, which no other model can mend."""
        return self.check == "missing-value codes"


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A spurious regression makes every other finding moot, and hides any break."""
    findings = list(findings)
    if any(own.is_spurious for own in findings):
        blind = Finding(
            "stability", "untested", "A break cannot be told from residuals that wander."
        )
        findings = [
            blind if (own.check, own.status) == ("stability", "ok") else own for own in findings
        ]
    return tuple(
        sorted(
            findings,
            key=lambda own: (
                STATUSES.index(own.status),
                not own.is_about_the_data,
                not own.is_spurious,
            ),
        )
    )


EXOGENEITY = Finding(
    "exogeneity",
    "untested",
    "This cannot be tested from residuals: least squares makes them uncorrelated with the "
    "predictors, whether or not the errors are.",
    "An omitted cause, reverse causation or a mismeasured predictor would bias the estimates "
    "without a trace here, so read them as associations.",
)


def judge_linearity(bend: Bend | None) -> Finding:
    if bend is None:
        return Finding("linearity", "ok", "The model leaves no room for a curve.")
    if math.isnan(bend.p_value):
        return Finding("linearity", "untested", "The test of a curve is undefined for this fit.")
    if not (bend.p_value < EVIDENCE and bend.share >= 0.005):
        return Finding("linearity", "ok", "The residuals show no curve that matters.")
    cure = (
        "Try the log of the outcome, or an interaction."
        if bend.variable == FITTED
        else f"Try poly({bend.variable}, 2) or ns({bend.variable}, 4)."
    )
    return Finding(
        "linearity",
        "serious" if bend.share >= 0.03 else "minor",
        f"The residuals curve with {bend.variable}: a smooth curve explains {bend.share:.1%} of"
        " their variance.",
        "A single slope averages over a relation that changes, and predictions err at the ends of"
        " its range.",
        cure,
        bend.variable,
    )


def _has_unclear_term(model: OLSModel, sources: list[str]) -> bool:
    """Whether any of these predictors has no significant coefficient of its own."""
    p_values, is_clear = model._coefficient_columns()["p_value"], dict.fromkeys(sources, False)
    for term in model._blueprint.terms:
        if (source := source_of(model, term)) in is_clear:
            is_clear[source] |= bool((p_values[term.columns] < 1 - model.level).any())
    return not all(is_clear.values())


def judge_collinearity(model: OLSModel, collinearity: Collinearity) -> Finding:
    inflated = sorted(
        (p for p in collinearity.predictors if p.gvif_adj**2 >= 10), key=lambda p: -p.gvif_adj
    )
    if inflated:
        names = ", ".join(predictor.term for predictor in inflated[:4])
        is_blurred = _has_unclear_term(model, [own.term for own in inflated if own.gvif_adj >= 5])
        is_clear = not _has_unclear_term(model, [own.term for own in inflated])
        return Finding(
            "multicollinearity",
            "serious" if is_blurred else "minor",
            f"The other predictors nearly determine {names} (VIF up to"
            f" {inflated[0].gvif_adj ** 2:,.0f}).",
            f"Standard errors are up to {inflated[0].gvif_adj:,.1f} times what unrelated predictors"
            " would give"
            + (
                ", yet each of these effects is clear."
                if is_clear
                else ", so the separate effects are hard to tell apart."
            )
            + " Predictions do not suffer.",
            "Drop or combine the overlapping predictors, or test them jointly.",
            inflated[0].term,
        )
    if aliased := model.aliased:
        return Finding(
            "multicollinearity",
            "minor",
            f"{counted(len(aliased), 'column')} of the design cannot be told from the others.",
            "Their coefficients are not estimable, and the columns that they repeat absorb their"
            " effect.",
            "Remove the repeating terms.",
        )
    largest = max((predictor.gvif_adj**2 for predictor in collinearity.predictors), default=1.0)
    size = f"The largest VIF among the predictors is {largest:.1f}."
    if any(term.gvif_adj**2 >= 10 for term in collinearity.terms):
        size += " Powers and interactions overlap with their own parts, which does no harm."
    return Finding("multicollinearity", "ok", size)


def judge_spread(model: OLSModel, spread: Spread, robust_ratio: float) -> Finding:
    """`robust_ratio` is HC3 over classical for the coefficient on which they differ most."""
    p_value = 2 * np.fmin(spread.breusch_pagan.p_value, spread.white.p_value)
    if math.isnan(p_value):
        return Finding(
            "constant variance", "untested", "No predictor varies for the variance to depend on."
        )
    error_gap = max(robust_ratio, 1 / robust_ratio)
    if p_value >= EVIDENCE or (spread.sd_ratio < 1.2 and error_gap < 1.1):
        return Finding(
            "constant variance", "ok", "The residuals' spread is about the same throughout."
        )
    is_exposed = model.errors == "classical"
    consequence = (
        f"Robust standard errors are up to {abs(robust_ratio - 1):.0%}"
        f" {'larger' if robust_ratio > 1 else 'smaller'} than classical ones"
    )
    consequence += (
        ", which this model uses."
        if is_exposed
        else "; this model's errors already allow for that."
    )
    return Finding(
        "constant variance",
        "serious" if is_exposed and error_gap >= 1.2 else "minor",
        f"The residuals' SD changes {spread.sd_ratio:.1f}-fold with {spread.driver}.",
        consequence + " Prediction intervals are too wide for some rows and too narrow for others.",
        (f"Use {option('errors', 'HC3')}. " if is_exposed else "")
        + f"A log of the outcome, or {'other ' * bool(model._sample.roles.weights)}weights, may even"
        " out the spread.",
        spread.driver,
        "HC3" * is_exposed,
    )


def judge_serial(model: OLSModel, design: Design, serial: SerialCorrelation) -> Finding:
    if not model._sample.roles.time:
        return Finding(
            "autocorrelation",
            "untested",
            "The rows have no time order, so there is no verdict. If they do have one, name it with"
            f" {option('time')}.",
        )
    if math.isnan(serial.breusch_godfrey.p_value):
        return Finding("autocorrelation", "untested", "Too few residuals have neighbours to test.")
    lag = int(np.abs(serial.autocorrelations).argmax())
    correlation = float(serial.autocorrelations[lag])
    if not (serial.breusch_godfrey.p_value < EVIDENCE and abs(correlation) >= 0.1):
        return Finding("autocorrelation", "ok", "Neighbouring residuals are close to unrelated.")
    clusters = clusters_of(design.selection) if model.errors in CLUSTERED else ()
    is_exposed = model.errors not in SERIAL and not any(
        np.mean(np.diff(groups.codes) == 0) >= 0.5 for groups in clusters
    )
    if correlation > 0.8:
        consequence = (
            "With errors this persistent, even robust standard errors are too small, and the"
            " relation may be spurious."
        )
    elif is_exposed:
        consequence = "This model's standard errors assume independence, so they are unreliable."
    else:
        consequence = (
            "This model's standard errors allow for that, but it misses some of the dynamics."
        )
    return Finding(
        "autocorrelation",
        "serious" if correlation > 0.8 or (is_exposed and abs(correlation) >= 0.2) else "minor",
        f"Residuals {counted(lag + 1, 'period')} apart have a correlation of {correlation:.2f}.",
        consequence,
        (f"Use {option('errors', 'cosine')}. " if is_exposed else "")
        + "Fit changes instead of levels, or add lagged terms.",
        better_errors="cosine" * is_exposed,
    )


def judge_shape(model: OLSModel, shape: Shape) -> Finding:
    size = (
        f"The residuals have skewness {shape.skewness:.2f} and excess kurtosis"
        f" {shape.excess_kurtosis:.2f}"
    )
    is_far = abs(shape.skewness) >= 0.75 or abs(shape.excess_kurtosis) >= 1.5
    if not (shape.shapiro_wilk.p_value < EVIDENCE and is_far):
        return Finding("normal errors", "ok", f"{size}; a normal distribution has 0 and 0.")
    is_small = model.stats.df_resid < 30
    return Finding(
        "normal errors",
        "serious" if is_small else "minor",
        f"{size}, where a normal distribution has 0 and 0.",
        (
            "With so few rows, p-values and intervals lean on normality and may be off."
            if is_small
            else (
                "With this many rows the coefficients' intervals barely depend on normality;"
                " prediction intervals do."
            )
        ),
        "Look at the largest residuals. For a long right tail, try the log of the outcome.",
    )


def judge_influence(model: OLSModel, influence: Influence, robust: Covariance) -> Finding:
    variables = model._blueprint.variables
    slopes = [
        c
        for t in model._blueprint.terms
        if all(variables[v].kind != "factor" for v in t.variables)
        for c in t.columns
    ]
    if pinned_slopes := sorted(
        set(model._solution.kept[robust.lacks_variance(model._solution.directions)]) & set(slopes)
    ):
        return Finding(
            "influence",
            "serious",
            f"The estimate of {model.terms[pinned_slopes[0]]} rests on"
            f" {name_rows(influence.rows[influence.leverage == 1], influence.row_names)}, with leverage 1.",
            "The fit passes through any such row, right or wrong, and nothing in the data can"
            " check it.",
            "Check the row for a mistake, or collect more like it.",
            model.terms[pinned_slopes[0]],
        )
    moves = np.nan_to_num(np.abs(influence.largest_dfbetas), posinf=1e6)
    worst = int(moves.argmax())
    row, term = int(influence.rows[worst]), model.terms[influence.most_moved[worst]]
    pinned = int((influence.leverage == 1).sum())
    remark = (
        f" {counted(pinned, 'row')} with leverage 1 cannot be judged: the fit passes through any"
        " such row." * bool(pinned)
    )
    if moves[worst] < 1:
        return Finding(
            "influence",
            "ok",
            f"No row moves a coefficient by more than {moves[worst]:.2f} standard errors.{remark}",
        )
    return Finding(
        "influence",
        "serious" if moves[worst] >= 1.5 else "minor",
        f"On its own, {name_rows([row], influence.row_names)} moves {term} by"
        f" {moves[worst]:,.1f} classical standard errors.{remark}",
        "That estimate depends on one row being right and belonging with the others.",
        "Check the row for a mistake, and report the fit with and without it.",
        term,
    )
