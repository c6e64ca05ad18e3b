"""Fit with careful defaults, check the fit, and keep everything that the page shows."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from betahat.analysis.answers.answer import Answer, claims_in
from betahat.analysis.answers.formula import answers_of
from betahat.analysis.calls import call_text, model_options
from betahat.analysis.claims import Claim
from betahat.analysis.classes import ClassAnalysis, analyze_classes
from betahat.analysis.dot import Reason, pruned
from betahat.analysis.fitting import first_fit
from betahat.analysis.fixes import Fixes, regraded, try_fixes
from betahat.analysis.question import Question, question_of
from betahat.analysis.retests import adjustments_of, retested, under_best_curve
from betahat.analysis.rivals import compare_rivals
from betahat.analysis.verdict import Verdict, decide
from betahat.core import upward
from betahat.core.errors import DataError
from betahat.core.files import FilePath, name_alone
from betahat.core.names import names_in
from betahat.core.options import confidence_level, flag, strict_options, whole_number
from betahat.core.progress import preview
from betahat.core.results import Plottable
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.diagnostics.checks import Checks, check
from betahat.diagnostics.refits import slopes_of
from betahat.diagnostics.robustness import Robustness, robustness_of
from betahat.explain.effects import Effects, effects
from betahat.explain.steps import in_steps
from betahat.formula.random_terms import has_random_terms
from betahat.inference.error_choice import ErrorChoice, clusters_of
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.generalized.model import GLMModel
from betahat.linear.mixed.model import MixedModel
from betahat.linear.ols_model import OLSModel
from betahat.validation.comparison import Comparison
from betahat.validation.meanwhile import compiling_boosting

if TYPE_CHECKING:
    from betahat.series.rolling.fit import Rolling

_MOST_ROLLING_WORK = 2e8  # rows times squared columns


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Plottable):
    """A fit, its checks and its rivals. Print it for a summary, or save it as a page.

    `steps` is `effects` with each slope along a curve replaced by the difference over one step.
    `conclusions` has each effect that the page states, and `robustness` the coefficients too.
    If the rows allow no `comparison`, `why_not_compared` gives the reason.
    """

    model: OLSModel | GLMModel | MixedModel
    effects: Effects
    steps: Effects
    checks: Checks
    fixes: Fixes
    robustness: Robustness
    comparison: Comparison | None
    why_not_compared: str | None
    why_this_family: str  # empty for least squares
    why_these_errors: str
    random_state: int
    command: str  # that gives this result again
    _question: Question
    _answers: tuple[Answer, ...]
    left_out: dict[str, Reason] = field(default_factory=dict)  # of the formula's dot

    @property
    def verdict(self) -> tuple[str, str, str]:
        """Three parts: what was found, how far to trust it, and what to do next."""
        return upward.verdict_of(self)

    @property
    def _offered_calls(self) -> dict[str, str]:
        """By check, the call of the other kind of model that its finding points to."""
        time = self.model._sample.roles.time
        return {
            finding.check: call_text(kind, self.model.formula, {"time": time} if time else {})
            for finding in self.checks.findings
            if (kind := finding.offered_model) and not finding.is_deferred
        }

    @functools.cached_property
    def conclusions(self) -> Robustness:
        """`robustness` for the effects that the page states, and not for the other coefficients."""
        by_name = {term.term: term for term in self.robustness.terms}
        return replace(self.robustness, terms=tuple(by_name[claim.name] for claim in self._claims))

    @property
    def _claims(self) -> list[Claim]:
        return claims_in(self._answers)

    @functools.cached_property
    def _decision(self) -> Verdict:
        return decide(self)

    @property
    def sampling(self) -> str:
        """For data that was read in parts, which results rest on a sample."""
        if not self.model._is_in_parts:
            return ""
        stream = self.model._training_rows()
        return (
            f"The fit, its errors, the tests and the influential rows use all {stream.n_rows:,}"
            " rows. Plots, Shapiro-Wilk, the ratio of SDs, the averaging of effects, the fixes and"
            f" the comparison use a seeded sample of {stream.sampled.n_rows:,}. No search was made"
            " for a few rows that overturn an estimate."
        )

    @functools.cached_property
    def rolling(self) -> "Rolling | None":
        """For one time series that is long enough, the fit in windows of a quarter of it."""
        design, width = self.checks._design, self.model._blueprint.width
        is_one_series = (
            design.roles.time is not None
            and design.roles.unit is None
            and design.source_rows is None
            and not self.model.absorbed
            and isinstance(self.model, OLSModel)
        )
        if (
            not is_one_series
            or design.n_rows < 20 * width
            or design.n_rows * width**2 > _MOST_ROLLING_WORK
        ):
            return None
        from betahat.series.rolling.fit import in_fitting_order  # loads Numba

        with contextlib.suppress(DataError):
            return in_fitting_order(design, design.n_rows // 4)
        return None

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the report as one HTML file that needs no network."""
        upward.save_page(self, path)


def _why_these_errors(design: Rows, choice: ErrorChoice, was_asked: bool) -> str:
    if was_asked:
        return "They are the ones that were asked for."
    roles = design.sample.roles
    if has_random_terms(design.blueprint.formula):
        return "They allow for the groups, as far as the random terms describe them."
    if choice.kind == "classical":
        return "A class's probability settles its variance. They take the rows as independent."
    if choice.kind == "HC3":
        return (
            "They hold whether or not the errors' spread is constant, but take the rows as"
            " independent."
        )
    if choice.kind == "cosine":
        return "The rows are in time order, so neighbouring errors may move together."
    groups = [groups.name for groups in clusters_of(design.selection)]
    if roles.unit and not roles.cluster:
        groups.append(roles.time)
    return f"Rows of one {' or '.join(groups)} may move together."


def _test_conclusions(
    checks: Checks, design: Rows, claims: list[Claim], options: Mapping[str, object]
) -> Robustness:
    """A claim takes the place of a coefficient with its name, so that a name has one meaning."""
    model = checks.model
    contrasts = slopes_of(model) | {claim.name: claim.contrast for claim in claims}
    adjustments = adjustments_of(model, claims)
    robustness = robustness_of(model, design, contrasts, False, adjustments)
    every = model_options(model) | dict(options)
    return retested(robustness, model, checks.findings, contrasts, adjustments, every)


def _checked(
    model: OLSModel | GLMModel | MixedModel,
    design: Rows,
    question: Question,
    options: dict[str, object],
    reasons: tuple[str, str],
    random_state: int,
    command: str,
) -> Analysis:
    """All but the comparison. The `reasons` are for the family and for the errors."""
    checks, found = check(model, design), effects(model)
    steps = in_steps(model, found)
    answers = answers_of(model, steps, question)
    fixes = try_fixes(checks, design, "analyze", options, skips_deferred=True)
    checks = regraded(checks, fixes)
    robustness = _test_conclusions(checks, design, claims_in(answers), options)
    return Analysis(
        model,
        found,
        steps,
        checks,
        fixes,
        under_best_curve(robustness, checks.findings, fixes),
        None,
        None,
        *reasons,
        random_state,
        command,
        question,
        answers,
    )


@strict_options
def analyze(
    formula: str,
    data: Data,
    *,
    family: str | None = None,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    absorb: str | Sequence[str] | None = None,
    focus: str | Sequence[str] | None = None,
    randomized: bool | str | Sequence[str] = False,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    compare: bool = True,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Analysis | ClassAnalysis:
    """Choose a model, check it, try fixes and test whether the conclusions survive.

    The `family` follows the outcome: logistic for two values or proportions, Poisson for counts
    that are small or have an exposure, multinomial or ordinal for more labels, and otherwise
    "gaussian", which is least squares. Name one of `betahat.glm` to override that. The other
    options are those of `betahat.ols`.
    Without clusters or a time, the errors are HC3, corrected for the rows' leverage.
    With `compare`, the models of `betahat.compare` that take this outcome are tested out of sample
    on up to 20,000 rows: a random sample, or the latest if there is a time. A large or wide table
    gets fewer rows and models. A dot leaves out ids, names and unusable columns; see `left_out`.

    `focus` names the predictors of interest, and makes the others controls. `randomized` names
    those that were assigned at random, or is True for the focus; the verdict then speaks of cause.
    `labels` gives words for columns, beside those of a Stata, SPSS or SAS file.

    Examples:
        >>> import betahat as bh
        >>> penguins = bh.example("penguins")
        >>> analysis = bh.analyze("body_mass_g ~ species * sex", penguins, compare=False)
        >>> analysis.to_dict()["trust"]
        'holds'
        >>> analysis.save("penguins.html")
    """
    level, compare = confidence_level(level), flag("compare", compare)
    adjust = flag("adjust", adjust)
    random_state = whole_number("random_state", random_state, 0)
    roles = {"weights": weights, "cluster": cluster, "time": time, "unit": unit, "horizon": horizon}
    absorbed = names_in("absorb", absorb)
    of_rows = {**roles, "n_jobs": n_jobs, "absorb": absorbed}
    of_fit = {"errors": errors, "lags": lags, "adjust": adjust, "level": level}
    assigned = None if isinstance(randomized, bool) else randomized
    wanted = (*names_in("focus", focus), *names_in("randomized", assigned))
    to_fit, table, left_out = pruned(formula, data, roles, absorbed, wanted)
    model, chosen = first_fit(to_fit, table, family, of_rows, of_fit)
    design = model._training_rows()  # a fit with absorbed effects may drop rows, and cluster them
    of_columns = model._on_same_columns if isinstance(model, CategoricalModel) else model
    question = question_of(of_columns, design.sampled.table, focus, randomized, labels)
    asked = {"focus": focus, "randomized": randomized, "labels": dict(labels or {})}
    given: dict[str, object] = {
        "family": family,
        "errors": errors,
        "lags": lags,
        "adjust": adjust or None,
        "level": None if level == 0.95 else level,
    }
    options: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    options |= {name: value for name, value in asked.items() if value}
    source = repr(name_alone(data)) if isinstance(data, str | os.PathLike) else "data"
    every = model_options(model) | options | {"compare": compare, "random_state": random_state}
    command = call_text("analyze", formula, every, source)
    why_these_errors = _why_these_errors(
        design, model._choice, errors is not None or lags is not None
    )
    reasons = chosen.reason, why_these_errors
    with compiling_boosting(compare, n_jobs):
        analysis: Analysis | ClassAnalysis
        if isinstance(model, CategoricalModel):
            analysis = analyze_classes(model, design, question, options, *reasons, command)
        else:
            analysis = _checked(model, design, question, options, reasons, random_state, command)
        analysis = replace(analysis, left_out=left_out)
        if not compare:
            return analysis
        preview(analysis)
        comparison, why_not_compared = compare_rivals(model, design.sampled, level, random_state)
    return replace(analysis, comparison=comparison, why_not_compared=why_not_compared)
