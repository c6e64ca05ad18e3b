"""The models of a comparison, with their baselines, and the rows on which all of them are tested."""

import contextlib
from dataclasses import dataclass, replace

from betahat.core.errors import BetahatError
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.horizon import timing_of
from betahat.families.metrics import SQUARED_ERROR, Metric
from betahat.formula.rewriting import rewrite
from betahat.formula.syntax import Call, Node, call_node
from betahat.validation.forecasts import ForecastTiming
from betahat.validation.learners import MEAN, Fitted, Learner, learner_of
from betahat.validation.no_change import no_change_baselines


@dataclass(frozen=True)
class Field:
    """`timing` is that of the latest predictor of any model; `gap` is the longest that one needs.

    One `metric` scores them all, whatever each was fitted by.
    """

    learners: list[Learner]
    timing: ForecastTiming | None = None
    gap: int = 1
    metric: Metric = SQUARED_ERROR

    @classmethod
    def of(cls, design: Design, learners: list[Learner]) -> "Field":
        baselines, timing, gap = [learner_of(MEAN)], None, 1
        if design.selection.periods is not None:
            timings = []
            for learner in learners:
                with contextlib.suppress(BetahatError):  # its trial will give the reason
                    if not learner.is_baseline:
                        timings.append(timing_of(learner.terms(design), design.sample.roles))
            timings = timings or [design.timing]
            timing, gap = ForecastTiming.of(timings), max(each.gap for each in timings)
            baselines += no_change_baselines(design, timing)
        if design.keeps_missing:
            learners = [_with_gaps_filled(learner, design) for learner in learners]
        names = {learner.name for learner in learners}
        added = [baseline for baseline in baselines if baseline.name not in names]
        return cls(added + learners, timing, gap)


def _filled(node: Node, kind: str) -> str:
    if kind == "factor":
        return f"addNA({node.text})"
    if kind == "basis":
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
            learner.formula or design.blueprint.formula, design, keep_missing=True
        ).blueprint
    except BetahatError:  # its trial will give the reason
        return learner
    changes = {
        node.text: _filled(node, variable.kind)
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True)
        if variable.allows_missing
    }
    return replace(learner, formula=rewrite(plan.formula, changes)) if changes else learner
