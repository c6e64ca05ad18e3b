"""Try the candidate fixes of each failed check, and pick one by the fault alone, never by a p-value."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.analysis.budget import affords_other_kinds
from betahat.analysis.calls import call_text, model_options, with_changes
from betahat.core.errors import BetahatError
from betahat.core.options import option_names
from betahat.core.results import Result, disagree
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.findings import Finding, worst_first
from betahat.diagnostics.refits import Estimate
from betahat.diagnostics.trials import Attempt, Gauge, Trial, Variant
from betahat.explain.effects import Effect, Effects
from betahat.formula.time_functions import inputs_of
from betahat.model.registry import MODELS
from betahat.penalized.fits import ridge

_HELPS = 0.6  # the most of a fault that a fix may leave
_AS_GOOD = 0.15  # of the fault: a simpler fix wins if it comes this close to the best
_RIDGE_QUESTION = (
    "This changes the question: ridge shrinks the estimates to predict well, and has no p-values."
)


@dataclass(frozen=True)
class Fix:
    """One model that was tried. The estimate and its interval are those of the watched effect."""

    name: str
    call: str
    reading: float
    estimate: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    new_question: str = ""
    harm: str = ""  # an assumption that it breaks
    changed: tuple[str, ...] = ()  # the conclusions that differ from those of the user's model
    is_errors: bool = False
    overturns: bool = False  # whether a firm conclusion is among them
    has_p_values: bool = True
    model: str = ""  # its name, if it is another kind than the user's
    is_last_resort: bool = False
    # The firm effects that it overturns, by their labels, as it estimates them.
    undone: dict[str, Estimate] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Remedy:
    """What was tried for one check. `best` is None if nothing helped enough."""

    check: str
    gauge: str
    watched: str
    before: Fix
    fixes: tuple[Fix, ...]
    best: Fix | None
    is_share: bool  # whether the gauge reads one
    is_slight: bool  # whether the fault matters only if mending it moves an estimate
    untried: tuple[str, ...] = ()  # the fixes that an analysis could not afford


@dataclass(frozen=True, repr=False)
class Fixes(Result):
    """A remedy for each failed check that has candidates; `fixes.get("linearity")` gives one."""

    formula: str
    remedies: tuple[Remedy, ...]

    def get(self, check: str) -> Remedy | None:
        """The remedy for that check, or None if nothing was tried."""
        return next((remedy for remedy in self.remedies if remedy.check == check), None)


class _Workshop:
    def __init__(
        self, checks: Checks, design: Design, function: str, options: Mapping[str, object]
    ) -> None:
        self.function = function
        self.tries_other_kinds = function != "analyze" or affords_other_kinds(design)
        model = (
            checks.model
            if design.source_rows is None
            else checks.model._refit_with(design, checks.model._choice)
        )
        self.base = Trial(model, design)
        self.options = model_options(checks.model) | dict(options)
        self.guarded = [finding._source for finding in checks.findings if finding._source.guard]
        self.guarded.sort(key=lambda check: check.stage)
        self.effects_of: Callable[[Attempt], Effects] = functools.cache(
            lambda attempt: attempt.model.effects()
        )

    def watched(self, finding: Finding) -> Effect | None:
        """The effect of the variable at fault, or else the clearest."""
        plan, result = self.base.model._blueprint, self.effects_of(self.base)
        blamed = {
            name
            for node in plan.variable_nodes
            if node.text == finding.subject
            for name in inputs_of(node)
        }
        clarity = np.nan_to_num(np.abs(result.inference["statistic"]))
        ranked = zip(result.effects, clarity, strict=True)
        best = max(ranked, key=lambda pair: (pair[0].column in blamed, pair[1]), default=None)
        return None if best is None else best[0]

    def _call_of_other_kind(self, variant: Variant) -> str:
        model, taken = self.base.model, option_names(MODELS[variant.model].function)
        options = model._fit_options | model_options(model)
        if model.level != 0.95:
            options["level"] = model.level
        kept = {name: value for name, value in options.items() if name in taken}
        return call_text(variant.model, variant.formula, kept | dict(variant.options))

    def _call(self, variant: Variant) -> str:
        if variant.model:
            return self._call_of_other_kind(variant)
        changes: dict[str, object] = {"weights": variant.weights, "family": variant.family}
        if variant.errors:
            changes = {"errors": variant.errors, "adjust": variant.adjust}
        function = "glm" if variant.family and self.function == "ols" else self.function
        return call_text(function, variant.formula, with_changes(self.options, changes))

    def _harm(self, trial: Attempt) -> str:
        if not isinstance(trial, Trial):  # the guards are of assumptions that it does not make
            return ""
        for check in self.guarded:
            if check.guard and check.guard.is_harmed(self.base, trial):
                return check.name
        return ""

    def fix(self, variant: Variant, trial: Attempt, gauge: Gauge, watched: Effect | None) -> Fix:
        fix = Fix(
            variant.name,
            self._call(variant),
            gauge.read(trial),
            new_question=variant.new_question,
            harm=self._harm(trial) if variant.new_question or variant.family else "",
            is_errors=bool(variant.errors),
            model=variant.model,
            is_last_resort=variant.is_last_resort,
        )
        places = {
            (refitted.column, refitted.comparison): place
            for place, refitted in enumerate(self.effects_of(trial).effects)
        }
        old = self.effects_of(self.base).inference
        new = self.effects_of(trial).inference
        alpha = 1 - trial.model.level
        for index, effect in enumerate(self.effects_of(self.base).effects):
            place = places.get(
                (variant.renamed.get(effect.column, effect.column), effect.comparison)
            )
            if place is None:
                continue
            if effect is watched:
                fix = replace(
                    fix,
                    estimate=new["estimate"][place],
                    ci_low=new["ci_low"][place],
                    ci_high=new["ci_high"][place],
                )
            before, after = old["p_value"][index], new["p_value"][place]
            has_flipped = (
                max(before, after) < alpha and old["estimate"][index] * new["estimate"][place] < 0
            )
            if has_flipped or disagree(before, after, alpha):
                change = (
                    "changes sign"
                    if has_flipped
                    else "becomes clear"
                    if after < alpha
                    else "becomes unclear"
                )
                is_firm = has_flipped or (before < alpha / 5 and after > 2 * alpha)
                if is_firm:
                    fix = replace(
                        fix, undone=fix.undone | {effect.label: Estimate.each(new)[place]}
                    )
                fix = replace(
                    fix,
                    changed=(*fix.changed, f"{effect.label} {change}"),
                    overturns=bool(fix.undone),
                )
        return fix

    def _ridge(self, watched: Effect | None) -> Fix:
        """Its inflation is that of Marquardt (1970), at the penalty that validation chooses."""
        model = self.base.model
        shrunk = ridge(model.formula, self.base.design, family="gaussian")
        first = int(model._blueprint.intercept)
        columns = model._solution.r[first:, first:]
        _, lengths, axes = np.linalg.svd(columns / np.linalg.norm(columns, axis=0))
        inflation = np.square(lengths / (np.square(lengths) + shrunk.penalty)) @ np.square(axes)
        kept = {"cluster": "group", "weights": "weights", "time": "time", "unit": "unit"}
        options = {
            kept[key]: value
            for key, value in self.options.items()
            if key in kept and isinstance(value, str)
        }
        if model._blueprint.outcome.classes:  # booleans would be fitted as classes
            options["family"] = "gaussian"
        estimate = (
            math.nan if watched is None else float(watched.contrast.gradient @ shrunk.estimate)
        )
        return Fix(
            "ridge",
            call_text("ridge", model.formula, options),
            float(inflation.max()),
            estimate,
            new_question=_RIDGE_QUESTION,
            has_p_values=False,
        )

    def remedy(self, finding: Finding) -> Remedy | None:
        if not finding.is_failed:
            return None
        if (plan := finding._source.fixes(finding, self.base)) is None:
            return None
        gauge, watched, fixes = plan.gauge, self.watched(finding), []
        untried = []
        for variant in plan.variants:
            if variant.model and not self.tries_other_kinds:
                untried.append(variant.name)
                continue
            with contextlib.suppress(BetahatError):  # the data cannot bear this one
                if not (trial := self.base.attempt(variant)).model.is_exact:
                    fixes.append(self.fix(variant, trial, gauge, watched))
        if plan.tries_ridge and not self.base.model.absorbed:
            with contextlib.suppress(BetahatError):
                fixes.append(self._ridge(watched))
        before = self.fix(Variant("as fitted", self.base.model.formula), self.base, gauge, watched)
        if not (fixes or untried):
            return None
        return Remedy(
            finding.check,
            gauge.name,
            watched.label if watched else "",
            before,
            tuple(fixes),
            _best(gauge, before, fixes),
            gauge.is_share,
            gauge.distance(before.reading) < gauge.slight,
            tuple(untried),
        )


def _best(gauge: Gauge, before: Fix, fixes: list[Fix]) -> Fix | None:
    """Other errors mend the inference and change nothing else, so they come first."""
    fault = gauge.distance(before.reading)
    helpful = [
        fix for fix in fixes if not fix.harm and gauge.distance(fix.reading) < _HELPS * fault
    ]
    helpful = [fix for fix in helpful if not fix.is_last_resort] or helpful[:1]
    unassuming = (fix for fix in fixes if fix.is_last_resort and math.isnan(fix.reading))
    least = min((gauge.distance(fix.reading) for fix in helpful), default=0.0)
    near = (fix for fix in helpful if gauge.distance(fix.reading) <= least + _AS_GOOD * fault)
    errors = (fix for fix in fixes if fix.is_errors and fault <= gauge.beyond_errors)
    return next(itertools.chain(errors, near, unassuming), None)


def try_fixes(
    checks: Checks,
    design: Rows,
    function: str,
    options: Mapping[str, object],
    skips_deferred: bool = False,
) -> Fixes:
    """The calls name `function`, with `options` beside the model's own roles."""
    findings = [
        finding for finding in checks.findings if not (skips_deferred and finding.is_deferred)
    ]
    workshop = _Workshop(checks, design.sampled, function, options)
    return Fixes(checks.model.formula, tuple(filter(None, map(workshop.remedy, findings))))


def _graded(finding: Finding, remedy: Remedy | None) -> Finding:
    if remedy is None or (best := remedy.best) is None or best.new_question:
        return finding
    if best.is_last_resort:  # it may differ because the errors are skewed, which is no fault
        return finding
    before = remedy.before
    has_moved = not abs(best.estimate - before.estimate) < (before.ci_high - before.ci_low) / 4
    if remedy.is_slight and not (best.changed or has_moved):
        return replace(finding, status="minor")
    return replace(finding, status="serious") if best.overturns else finding


def regraded(checks: Checks, fixes: Fixes) -> Checks:
    """What the best fix does to the conclusions, for the same question, has the last word."""
    findings = (_graded(finding, fixes.get(finding.check)) for finding in checks.findings)
    return replace(checks, findings=worst_first(findings))
