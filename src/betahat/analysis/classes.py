"""The analysis of an outcome with three labels or more, by each class's probability."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.analysis.calls import model_options
from betahat.analysis.dot import Reason
from betahat.analysis.fixes import Fixes
from betahat.analysis.question import Question
from betahat.analysis.retests import retested
from betahat.core import upward
from betahat.core.errors import BetahatError
from betahat.core.files import FilePath
from betahat.core.options import strict_options
from betahat.core.results import Plottable
from betahat.design.blueprint import Outcome
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.checks import check
from betahat.diagnostics.class_checks import ClassChecks, check_classes
from betahat.diagnostics.findings import Finding, Stage, worst_first
from betahat.diagnostics.refits import ModelRefit, Refit
from betahat.diagnostics.robustness import Adjustment, Robustness, TermRobustness
from betahat.diagnostics.trials import Trial
from betahat.explain.classes import class_effects
from betahat.explain.effects import SLOPE, Effect, Effects
from betahat.explain.steps import in_round_numbers
from betahat.families.binomial import LOGISTIC
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.generalized.model import fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.validation.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SPLITS = 3


@dataclass(frozen=True, eq=False, repr=False)
class ClassAnalysis(Plottable):
    """A multinomial or ordinal fit with its checks. Print it for a summary, or save it as a page.

    `effects` are on each class's probability. In `steps` and `conclusions`, a step across the
    middle half of a number replaces its slope, and p-values allow for the count of classes.
    """

    model: CategoricalModel
    effects: Effects
    steps: Effects
    checks: ClassChecks
    conclusions: Robustness
    why_this_family: str
    why_these_errors: str
    command: str  # that gives this result again
    _question: Question
    comparison: Comparison | None = None
    why_not_compared: str | None = None
    left_out: dict[str, Reason] = field(default_factory=dict)  # of the formula's dot

    @property
    def robustness(self) -> Robustness:
        """The same as `conclusions`. No search is made for rows that overturn one."""
        return self.conclusions

    @property
    def fixes(self) -> Fixes:
        """None are tried for such a model; each finding has its cure."""
        return Fixes(self.model.formula, ())

    @property
    def verdict(self) -> tuple[str, str, str]:
        """Three parts: what was found, how far to trust it, and what to do next."""
        return upward.class_verdict_of(self)

    def plot(self, **options: Any) -> "Figure":
        """The steps' effects on each class, with their intervals."""
        return self.steps.plot(**options)

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the report as one HTML file that needs no network."""
        upward.save_class_page(self, path)


def _in_steps(model: CategoricalModel, design: Design, average: Effects) -> Effects:
    steps: list[Effect] = []
    for name in dict.fromkeys(effect.column for effect in average.effects):
        column_effects = [effect for effect in average.effects if effect.column == name]
        if column_effects[0].comparison == SLOPE:
            column = design.input(name)
            ordered = np.sort(design.selection.take(column.values))
            ends = ordered[[ordered.size // 4, 3 * ordered.size // 4]]
            ends = ordered[[0, -1]] if ends[0] == ends[1] else ends
            ends = in_round_numbers(ends, ordered) if column.kind == "number" else ends
            column_effects = list(
                class_effects(model, name, None, None, None, ends, model.level).effects
            )
        steps += column_effects
    inference = model._infer([effect.contrast for effect in steps])
    return replace(average, effects=tuple(steps), inference=inference)


def _splits(model: CategoricalModel, design: Design) -> Iterator[Design]:
    """Outcomes of two classes: the upper half of an order, or each common class against the rest."""
    codes = design.observed().astype(np.int64)
    sizes = np.bincount(codes)
    if model.family == "ordinal":
        halves = [codes > np.abs(np.cumsum(sizes)[:-1] - codes.size / 2).argmin()]
    else:
        halves = [codes == code for code in np.argsort(-sizes, kind="stable")[:_MOST_SPLITS]]
    encoded = replace(
        design.encoded, blueprint=replace(design.blueprint, outcome=Outcome("number"))
    )
    for is_chosen in halves:
        split = design.with_outcome(is_chosen.astype(np.float64))
        # As in a fold, the fit's own table goes unread, so it needs no profile intervals.
        yield replace(split, encoded=encoded, is_training_fold=True)


def _for_classes(finding: Finding, model: CategoricalModel, design: Design) -> Finding:
    """Other errors are worked out for the model itself. No conclusion is vouched for under the rest."""
    refits: list[Refit] = []
    for refit in finding.refits:
        roles = {name: refit.options.get(name) for name in ("cluster", "time")}
        if refit.formula == model.formula and any(roles.values()):
            with contextlib.suppress(BetahatError):
                base: Any = model
                again = Trial(base, design).regrouped(**roles)  # type: ignore[arg-type]
                refits.append(
                    ModelRefit(
                        refit.condition, base, again, formula=refit.formula, options=refit.options
                    )
                )
    is_settled = finding.is_harmless or (refits and not finding.voided and len(finding.refits) == 1)
    voided = () if is_settled else tuple(range(len(model.terms)))
    return replace(finding, refits=tuple(refits), voided=voided, example="")


def _data_and_dependence(model: CategoricalModel, design: Design) -> list[Finding]:
    """By the checks of logistic models for splits of the classes."""
    found: dict[str, Finding] = {}
    for split in _splits(model, design):
        with contextlib.suppress(BetahatError):
            logistic = fit_glm(split, LOGISTIC, OutcomeSummary.of(split), model._choice)
            for finding in () if logistic.separation else check(logistic, split).findings:
                if finding.is_failed and finding.stage <= Stage.DEPENDENCE:
                    found[finding.check] = worst_first(
                        [found.get(finding.check, finding), finding]
                    )[0]
    return [_for_classes(finding, model, design) for finding in found.values()]


def _conclusions(
    model: CategoricalModel,
    rows: Rows,
    steps: Effects,
    findings: tuple[Finding, ...],
    options: Mapping[str, object],
) -> Robustness:
    alpha = 1 - model.level
    contrasts = {effect.label: effect.contrast for effect in steps.effects}
    # An order has one slope for all its classes; without one, a class may stand out by chance.
    tried = 1 if model.family == "ordinal" else len(model.classes)
    adjustment = Adjustment(1 - alpha / tried, functools.partial(_times, tried))
    terms = []
    for name, estimate, plain in zip(
        contrasts, steps.inference["estimate"], steps.inference["p_value"], strict=True
    ):
        p_value = adjustment.p_value(float(plain))
        unmeasured = dict.fromkeys(
            ("clean_count", "partial_r2", "robustness_value", "robustness_value_alpha"), math.nan
        )
        terms.append(
            TermRobustness(
                term=name,
                estimate=float(estimate),
                p_value=p_value,
                is_significant=p_value < alpha,
                p_values={model.errors: p_value},
                dissenting=(),
                is_searched=False,
                removal=None,
                n_units=rows.n_rows,
                retests=(),
                **unmeasured,
            )
        )
    plain = Robustness(
        model.formula, model.level, "row", 0, tuple(terms), model._frames, rows.row_names
    )
    every = model_options(model) | dict(options)
    return retested(plain, model, findings, contrasts, dict.fromkeys(contrasts, adjustment), every)


def _times(count: int, p_value: float) -> float:
    return min(p_value * count, 1.0)


def analyze_classes(
    model: CategoricalModel,
    rows: Rows,
    question: Question,
    options: Mapping[str, object],
    why_this_family: str,
    why_these_errors: str,
    command: str,
) -> ClassAnalysis:
    checks = check_classes(model, rows)
    earlier = _data_and_dependence(model, rows.sampled)
    checks = replace(checks, findings=worst_first([*earlier, *checks.findings]))
    average = model.effects()
    steps = _in_steps(model, rows.sampled, average)
    conclusions = _conclusions(model, rows, steps, checks.findings, options)
    return ClassAnalysis(
        model,
        average,
        steps,
        checks,
        conclusions,
        why_this_family,
        why_these_errors,
        command,
        question,
    )
