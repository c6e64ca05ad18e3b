"""The models of a comparison, with their baselines, and the rows on which all of them are tested."""

import contextlib
from dataclasses import dataclass, replace

from betahat.core.errors import BetahatError
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.horizon import timing_of
from betahat.design.response import ANY_OUTCOME
from betahat.formula.catalog import traits_of
from betahat.formula.rewriting import rewrite
from betahat.formula.syntax import Call, Node, call_node
from betahat.model.class_limits import MOST_LINEAR_CLASSES, require_plausible_classes
from betahat.model.registry import AMOUNTS, MODELS
from betahat.validation.aiming import Entrants, settled
from betahat.validation.forecasts import ForecastTiming
from betahat.validation.learners import MEAN, Fitted, Learner, learner_of, learners_of
from betahat.validation.no_change import no_change_baselines
from betahat.validation.target import Target


@dataclass(frozen=True)
class Field:
    """`timing` is that of the latest predictor of any model; `gap` is the longest that one needs.

    The metric of one `target` scores them all, whatever each was fitted by.
    """

    learners: list[Learner]
    timing: ForecastTiming | None
    gap: int

    @classmethod
    def of(cls, design: Design, entrants: Entrants, target: Target) -> "Field":
        target = replace(settled(target, design, entrants), is_assumed=False)
        _ = target.metric  # one that does not suit is the caller's error, and no model's
        require_plausible_classes(design, MOST_LINEAR_CLASSES)  # as the baseline is linear
        if entrants is None:
            entrants = learners_of(default_models(design, target))
        learners = [learner.aimed_at(target) for learner in entrants]
        baselines, timing, gap = [learner_of(MEAN)], None, 1
        if design.selection.periods is not None:
            timings = []
            for learner in learners:
                with contextlib.suppress(BetahatError):  # its trial will give the reason
                    if not learner.is_baseline:
                        timings.append(timing_of(learner.terms(design), design.sample.roles))
            timings = timings or [design.timing]
            timing, gap = ForecastTiming.of(timings), max(each.gap for each in timings)
            if target.kind == "number" or (target.kind in AMOUNTS and not design.terms.offsets):
                baselines += no_change_baselines(design, timing)
        if design.keeps_missing:
            learners = [_with_gaps_filled(learner, design) for learner in learners]
        names = {learner.name for learner in learners}
        added = [baseline.aimed_at(target) for baseline in baselines if baseline.name not in names]
        return cls(added + learners, timing, gap)


def default_models(design: Design, target: Target) -> list[str]:
    """Those that can be fitted to the target.

    Trees and neighbours estimate a mean whatever their loss, and stay within the outcome's range.
    So they take counts, amounts and shares too, unless an offset or a number of trials matters.
    """
    plan = design.blueprint
    is_plain = plan.outcome.kind == "number" and not plan.offsets and not target.quantiles
    return [
        spec.name
        for spec in MODELS.values()
        if spec is target.linear_model
        or (
            spec.compared == "by default"
            and (target.kind in spec.outcomes or (is_plain and spec.is_flexible))
        )
    ]


def _filled(node: Node, kind: str) -> str:
    if kind == "factor":
        return f"addNA({node.text})"
    if kind == "basis" or traits_of(node).is_smooth:
        assert isinstance(node, Call)
        arguments = [
            (keyword, call_node("impute", [("", child)]) if child.column_names() else child)
            for keyword, child in zip(node.keywords, node.children, strict=True)
        ]
        return call_node(node.function, arguments).text
    return f"impute({node.text})"


def _with_gaps_filled(learner: Learner, design: Design) -> Learner:
    """A model that cannot take a gap gets a formula that fills it in, from each fold's own rows."""
    if learner.keeps_missing or learner.is_baseline or isinstance(learner, Fitted):
        return learner
    try:
        plan = build_design(
            learner.formula or design.blueprint.formula,
            design,
            keep_missing=True,
            outcomes=ANY_OUTCOME,
            smooths=learner.has_smooths,
        ).blueprint
    except BetahatError:  # its trial will give the reason
        return learner
    changes = {
        node.text: _filled(node, variable.kind)
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True)
        if variable.allows_missing
    }
    return replace(learner, formula=rewrite(plan.formula, changes)) if changes else learner
