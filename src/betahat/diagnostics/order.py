"""A fault of the data, or dependence among the rows, can pass for a curve or an uneven spread."""

from dataclasses import replace

from betahat.core.errors import DataError
from betahat.diagnostics.base import Examined, examined
from betahat.diagnostics.findings import Finding, Stage, Status
from betahat.diagnostics.refits import ModelRefit, Refit


def _status_under(refit: Refit, finding: Finding, lags: int) -> Status:
    if not isinstance(refit, ModelRefit):
        return finding.status
    if refit.trial.model.is_exact:
        return "ok"
    try:
        again = finding._source.finding_on(examined(refit.trial, lags))
    except DataError:
        return finding.status
    return "ok" if again is None else again.status


def in_light_of_earlier(finding: Finding, fit: Examined) -> Finding:
    """A failure that an earlier fault explains is minor, and none is mended before that fault is."""
    if not finding.is_failed or finding.stage < Stage.FORM:
        return finding
    for cause in fit.earlier:
        if cause.status != "serious" or not (cause._source.mimics_others or cause.is_spurious):
            continue
        cure = f"Check this again once the problem with {cause.check} is mended."
        deferred = replace(finding, cure=cure, advice=cause.advice, is_deferred=True)
        for refit in cause.refits[:1]:
            if (status := _status_under(refit, finding, fit.lags)) not in (
                "serious",
                finding.status,
            ):
                outcome = "this is slight" if status == "minor" else "the model passes this check"
                consequence = f"Fitted {refit.condition}, {outcome}."
                return replace(deferred, status="minor", consequence=consequence, refits=())
        if cause.is_about_the_data or cause.is_spurious:
            return deferred
    return finding


def harmless_last(findings: list[Finding]) -> list[Finding]:
    """A mistake that changes no estimate must not hide a fault that does."""
    if not any(finding.status == "serious" and not finding.is_harmless for finding in findings):
        return findings
    return [
        replace(finding, status="minor") if finding.is_harmless else finding for finding in findings
    ]
