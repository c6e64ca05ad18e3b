"""Settling a validation's target: from the caller's options, then the models, then the outcome."""

from collections.abc import Callable
from dataclasses import replace

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.design.design import Design
from betahat.design.response import ANY_OUTCOME, NUMERIC, Accepted
from betahat.families.catalogue import family_named
from betahat.linear.generalized.outcome import OutcomeSummary, require_suitable
from betahat.model.class_limits import require_plausible_classes
from betahat.model.registry import AMOUNTS
from betahat.validation.family_choice import choose_family
from betahat.validation.learners import Learner
from betahat.validation.target import Target

Entrants = list[Learner] | None
"""None stands for the default models, which depend on the target."""


def with_stated(asked: Target, learners: Entrants) -> Target:
    """Where the caller asks for none, the target of the models that state one, if they agree."""
    stated = [learner.stated for learner in learners or () if learner.stated is not None]
    specs = [learner.spec for learner in learners or () if learner.spec is not None]
    if not stated and any(spec.outcomes == ("quantile",) for spec in specs):
        stated = [Target.asked(quantile=0.5)]
    if not asked.is_assumed or not stated:
        return asked
    if all(target.has_classes for target in stated) or (
        len({(target.kind, target.quantiles) for target in stated}) == 1
    ):
        return replace(stated[0], metric_name=asked.metric_name)
    if asked.metric_name is None and any(target.quantiles for target in stated):
        raise OptionError(
            "These models predict different quantiles, so no one loss ranks them. Compare those of"
            f" each quantile on their own, or choose a {option('metric')}."
        )
    return asked


def with_classes_if(are_classes: bool, design: Design) -> Design:
    """Booleans, and zeros and ones, may be taken either way."""
    if bool(design.blueprint.outcome.classes) == are_classes:
        return design
    return design.with_classes() if are_classes else design.with_classes(())


def design_for(target: Target, learners: Entrants, build: Callable[[Accepted], Design]) -> Design:
    """Its outcome has classes if, and only if, classes are to be predicted."""
    may_classify = learners is None or any(learner.takes("binary") for learner in learners)
    is_open = target.is_assumed and may_classify
    design = build(
        ANY_OUTCOME if is_open or target.has_classes or target.kind == "share" else NUMERIC
    )
    outcome, summary = design.blueprint.outcome, OutcomeSummary.of(design)
    if outcome.kind == "number":
        is_binary = summary.is_binary and summary.least < summary.most
        if is_binary and (is_open or target.has_classes):
            return with_classes_if(True, design)
        is_share = target.family == "binomial" and summary.least >= 0 and summary.most <= 1
        if not target.has_classes or is_share:
            return with_classes_if(False, design)
        design = build(["labels"])
    require_plausible_classes(design)
    return design


def settled(target: Target, design: Design, learners: Entrants) -> Target:
    """For a design from `design_for`."""
    plan = design.blueprint
    if target.kind in AMOUNTS or target.family == "binomial":
        require_suitable(design, family_named(target.family), OutcomeSummary.of(design))
    if len(plan.outcome.classes) > 2:
        return replace(target, kind="classes", is_assumed=False)
    if plan.outcome.classes:
        return replace(target, kind="binary", family="", is_assumed=False)
    if plan.outcome.kind == "successes" or target.has_classes:
        return replace(target, kind="share", family="binomial", is_assumed=False)
    # Models that the caller names are fitted as they are on their own, unless that makes no sense.
    may_count = learners is None or (
        all(learner.takes("count") for learner in learners)
        and (
            bool(plan.offsets)
            or target.metric_name == "deviance"
            or any(map(_needs_family, learners))
        )
    )
    if target.is_assumed and may_count and choose_family(design, None).family == "poisson":
        return replace(target, kind="count", family="poisson", is_assumed=False)
    return target


def _needs_family(learner: Learner) -> bool:
    return learner.spec is Target("count").linear_model and not learner.has_own_loss
