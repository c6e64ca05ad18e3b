"""Terms that predict some outcomes perfectly."""

from betahat.core.errors import abbreviate
from betahat.diagnostics.base import Examined
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.generalized.observations import GLMCheck, glm_of


class Separation(GLMCheck[tuple[str, ...]]):
    name = "separation"
    stage = Stage.FORM

    def measure(self, fit: Examined) -> tuple[str, ...]:
        return glm_of(fit).separation

    def grade(self, fit: Examined, measured: tuple[str, ...]) -> Finding | None:
        if not measured:
            return None
        advice = "check that no predictor restates the outcome, and merge rare levels"
        return Finding(
            self,
            "minor",
            f"Some outcomes are predicted perfectly by {abbreviate(list(measured))}.",
            "The data bounds those effects on one side only. Firth's estimates are shown, and their"
            " size owes much to its penalty.",
            sentence(advice),
            measured[0],
            fault="some outcomes are predicted perfectly",
            advice=advice,
        )
