"""Try the candidate fixes of each failed check, and pick one by the fault alone, never by a p-value."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from betahat.analysis import candidates, trials
from betahat.analysis.calls import call_text, role_options
from betahat.analysis.trials import Gauge, Trial, Variant
from betahat.core.errors import BetahatError
from betahat.core.results import Result, disagree
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.findings import Finding, worst_first
from betahat.diagnostics.linearity import FITTED
from betahat.explain.effects import Effect
from betahat.formula.time_functions import inputs_of
from betahat.linear.ols_model import fit_ols
from betahat.penalized.fits import ridge

_HELPS = 0.6  # the most of a fault that a fix may leave
_AS_GOOD = 0.15  # of the fault: a simpler fix wins if it comes this close to the best
_SLIGHT_CURVE = 0.05  # of the residual variance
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


@dataclass(frozen=True)
class Remedy:
    """What was tried for one check. `best` is None if nothing helped enough."""

    check: str
    gauge: str
    watched: str
    before: Fix
    fixes: tuple[Fix, ...]
    best: Fix | None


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
        model = (
            checks.model
            if design.source_rows is None
            else fit_ols(design, checks.model._choice, checks.model.level)
        )
        self.base = Trial(model, design)
        self.options = role_options(checks.model._sample.roles) | dict(options)
        self.vary = functools.cache(self.base.vary)

    @functools.cached_property
    def responses(self) -> list[Variant]:
        return list(candidates.responses(self.base))

    def plan(self, finding: Finding) -> tuple[Gauge, Iterable[Variant]] | None:
        base, chain, subject = self.base, itertools.chain, finding.subject
        errors = (
            candidates.other_errors(base, finding.better_errors) if finding.better_errors else ()
        )
        match finding.check:
            case "linearity" if subject == FITTED:
                return trials.curve_along(None), chain(
                    candidates.curves(base, self._most_curved()), self.responses
                )
            case "linearity":
                names = [variable.name for variable in base.design.blueprint.variables]
                gauge = trials.curve_along(base.design.encoded.values[names.index(subject)])
                return gauge, chain(candidates.curves(base, subject), self.responses)
            case "constant variance":
                return trials.SPREAD, chain(errors, self.responses, candidates.weightings(base))
            case "autocorrelation" | "stationarity":
                return trials.PERSISTENCE, chain(errors, candidates.dynamics(base))
            case "multicollinearity" if subject:
                return trials.INFLATION, candidates.centrings(base)
            case "normal errors":
                return (
                    trials.SKEWNESS if abs(trials.SKEWNESS.read(base)) >= 0.75 else trials.KURTOSIS
                ), self.responses
            case "influence":
                return trials.PULL, chain(
                    candidates.curves(base, subject, only_log=True), self.responses
                )
        return None

    def _most_curved(self) -> str:
        design = self.base.design
        shares = {
            variable.name: trials.curve_share(self.base, design.selection.take(values))
            for variable, values in zip(
                design.blueprint.variables, design.encoded.values, strict=True
            )
            if variable.kind == "number"
        }
        return max(shares, key=shares.__getitem__, default="")

    def watched(self, finding: Finding) -> Effect | None:
        """The effect of the variable at fault, or else the clearest."""
        plan, result = self.base.model._blueprint, self.base.effects
        blamed = {
            name
            for node in plan.variable_nodes
            if node.text == finding.subject
            for name in inputs_of(node)
        }
        clarity = np.nan_to_num(np.abs(result.inference["statistic"]))
        ranked = zip(result.effects, clarity, strict=True)
        return max(ranked, key=lambda pair: (pair[0].column in blamed, pair[1]), default=(None, 0))[
            0
        ]

    def _call(self, variant: Variant) -> str:
        options = self.options | ({"weights": variant.weights} if variant.weights else {})
        if variant.errors:
            options = {
                key: value
                for key, value in options.items()
                if key not in ("lags", "adjust", "cluster")
            }
            options["errors"] = variant.errors
            if variant.adjust:
                options["adjust"] = True
        return call_text(self.function, variant.formula, options)

    def _harm(self, trial: Trial) -> str:
        limits = {
            "linearity": (trials.curve_along(None), 0.03, 0.1),
            "constant variance": (trials.SPREAD, math.log(1.5), math.inf),
        }
        # A share above a half cannot double, so the rise that is allowed has a cap.
        for check, (gauge, least, cap) in limits.items():
            before = gauge.distance(gauge.read(self.base))
            if gauge.distance(gauge.read(trial)) > max(before + min(before, cap), least):
                return check
        return ""

    def fix(self, variant: Variant, trial: Trial, gauge: Gauge, watched: Effect | None) -> Fix:
        fix = Fix(
            variant.name,
            self._call(variant),
            gauge.read(trial),
            new_question=variant.new_question,
            harm=self._harm(trial) if variant.new_question else "",
            is_errors=bool(variant.errors),
        )
        places = {
            (own.column, own.comparison): place for place, own in enumerate(trial.effects.effects)
        }
        old = self.base.effects.inference
        new = trial.effects.inference
        alpha = 1 - trial.model.level
        for index, effect in enumerate(self.base.effects.effects):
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
                fix = replace(
                    fix,
                    changed=(*fix.changed, f"{effect.label} {change}"),
                    overturns=fix.overturns or bool(is_firm),
                )
        return fix

    def _ridge(self, watched: Effect | None) -> Fix:
        """Its inflation is that of Marquardt (1970), at the penalty that validation chooses."""
        model = self.base.model
        shrunk, first = ridge(model.formula, self.base.design), int(model._blueprint.intercept)
        columns = model._solution.r[first:, first:]
        _, lengths, axes = np.linalg.svd(columns / np.linalg.norm(columns, axis=0))
        inflation = np.square(lengths / (np.square(lengths) + shrunk.penalty)) @ np.square(axes)
        kept = {"cluster": "group", "weights": "weights", "time": "time", "unit": "unit"}
        options = {
            kept[key]: value
            for key, value in self.options.items()
            if key in kept and isinstance(value, str)
        }
        estimate = (
            math.nan if watched is None else float(watched.contrast.gradient @ shrunk.estimate)
        )
        return Fix(
            "ridge",
            call_text("ridge", model.formula, options),
            float(inflation.max()),
            estimate,
            new_question=_RIDGE_QUESTION,
        )

    def remedy(self, finding: Finding) -> Remedy | None:
        if finding.status not in ("serious", "minor") or (plan := self.plan(finding)) is None:
            return None
        (gauge, variants), watched, fixes = plan, self.watched(finding), []
        for variant in variants:
            with contextlib.suppress(BetahatError):  # the data cannot bear this one
                if not (trial := self.vary(variant)).model.is_exact:
                    fixes.append(self.fix(variant, trial, gauge, watched))
        if gauge is trials.INFLATION:
            with contextlib.suppress(BetahatError):
                fixes.append(self._ridge(watched))
        before = self.fix(Variant("as fitted", self.base.model.formula), self.base, gauge, watched)
        if not fixes:
            return None
        return Remedy(
            finding.check,
            gauge.name,
            watched.label if watched else "",
            before,
            tuple(fixes),
            _best(gauge, before, fixes),
        )


def _best(gauge: Gauge, before: Fix, fixes: list[Fix]) -> Fix | None:
    """Other errors mend the inference and change nothing else, so they come first."""
    fault = gauge.distance(before.reading)
    helpful = [
        fix for fix in fixes if not fix.harm and gauge.distance(fix.reading) < _HELPS * fault
    ]
    least = min((gauge.distance(fix.reading) for fix in helpful), default=0.0)
    near = (fix for fix in helpful if gauge.distance(fix.reading) <= least + _AS_GOOD * fault)
    errors = (
        fix for fix in fixes if fix.is_errors and not (gauge is trials.PERSISTENCE and fault > 0.8)
    )
    return next(itertools.chain(errors, near), None)


def try_fixes(checks: Checks, design: Rows, function: str, options: Mapping[str, object]) -> Fixes:
    """The calls name `function`, with `options` beside the model's own roles."""
    workshop = _Workshop(checks, design.sampled, function, options)
    return Fixes(checks.model.formula, tuple(filter(None, map(workshop.remedy, checks.findings))))


def _graded(finding: Finding, remedy: Remedy | None) -> Finding:
    if remedy is None or (best := remedy.best) is None or best.new_question:
        return finding
    before = remedy.before
    has_moved = not abs(best.estimate - before.estimate) < (before.ci_high - before.ci_low) / 4
    if (
        finding.check == "linearity"
        and before.reading < _SLIGHT_CURVE
        and not (best.changed or has_moved)
    ):
        return replace(finding, status="minor")
    return replace(finding, status="serious") if best.overturns else finding


def regraded(checks: Checks, fixes: Fixes) -> Checks:
    """What the best fix does to the conclusions, for the same question, has the last word."""
    findings = (_graded(finding, fixes.get(finding.check)) for finding in checks.findings)
    return replace(checks, findings=worst_first(findings))
