"""Random terms that the formula lacks: a slope that varies by group, or a whole grouping."""

from collections.abc import Iterator
from dataclasses import replace

from betahat.core.results import HypothesisTest
from betahat.design.blueprint import INTERCEPT
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import other_columns
from betahat.diagnostics.dependence.undeclared_clusters import clustering_by
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.mixed.groups import as_mixed, marginal_residuals
from betahat.diagnostics.mixed.slopes import AddedTerm, confirmed, missing_slopes
from betahat.diagnostics.refits import gravest_change, widening_by
from betahat.diagnostics.trials import Trial
from betahat.formula.syntax import quote

_WIDER = 1.25  # the factor on an interval's width that matters


def _finding(check: Check[list[AddedTerm] | None], found: list[AddedTerm], fault: str) -> Finding:
    refits = tuple(added.refit for added in found)
    change, example = gravest_change(refits)
    widening = max(map(widening_by, refits))
    is_serious = widening >= _WIDER or (change is not None and change.is_undone)
    advice = f"fit again as {refits[0].formula}"
    consequence = "That changes no interval much, but a group's predictions would gain by it."
    if is_serious:
        consequence = f"The intervals leave that out, and one is off by a factor of {widening:.1f}."
    return Finding(
        check,
        "serious" if is_serious else "minor",
        f"{sentence(fault)} The likelihood ratio is {found[0].test.statistic:,.1f}.",
        consequence,
        sentence(advice),
        found[0].grouping if found[0].effect == INTERCEPT else found[0].effect,
        fault=fault,
        advice=advice,
        example=example,
        refits=refits,
    )


class MissingSlope(Check[list[AddedTerm] | None]):
    name = "random slopes"
    stage = Stage.FORM
    mimics_others = True

    def measure(self, fit: Examined) -> list[AddedTerm] | None:
        assert fit.whole is not None
        return missing_slopes(fit.whole)

    def tests(self, measured: list[AddedTerm] | None) -> dict[str, HypothesisTest]:
        if not measured:
            return {}
        name = f"Slope of {measured[0].effect} by {measured[0].grouping}"
        return {"random_slope": replace(measured[0].test, name=name)}

    def grade(self, fit: Examined, measured: list[AddedTerm] | None) -> Finding | None:
        if measured is None:
            return None
        if not measured:
            return Finding(self, "ok", "No other slope clearly varies from group to group.")
        first = measured[0]
        fault = f"the slope of {first.effect} varies by {first.grouping}, but was taken as the same in all"
        return _finding(self, measured, fault)


class MissingGrouping(Check[list[AddedTerm] | None]):
    name = "undeclared clusters"
    stage = Stage.DEPENDENCE
    mimics_others = True

    def _suspects(self, fit: Examined, base: Trial) -> Iterator[str]:
        """Groups that hold the model's own show only in residuals that still have those effects."""
        taken = as_mixed(base)._other_columns
        columns = {n: column for n, column in other_columns(fit.design).items() if n not in taken}
        for residuals in (base.residuals, marginal_residuals(base)):
            scaled = fit.design.weigh(residuals.copy(), slice(None))
            found = (clustering_by(fit.design, *named, scaled) for named in columns.items())
            complete = (one for one in found if one and not one.is_missing.any())
            yield from (one.column for one in sorted(complete, key=lambda one: one.p_value)[:2])

    def measure(self, fit: Examined) -> list[AddedTerm]:
        assert fit.whole is not None
        names = dict.fromkeys(self._suspects(fit, fit.whole))
        candidates = [
            (INTERCEPT, name, f"{fit.model.formula} + (1 | {quote(name)})") for name in names
        ]
        return confirmed(fit.whole, candidates, len(fit.design.table.names))

    def grade(self, fit: Examined, measured: list[AddedTerm] | None) -> Finding | None:
        if not measured:
            return None
        fault = f"rows also move together within {measured[0].grouping}, which has no random term"
        return _finding(self, measured, fault)
