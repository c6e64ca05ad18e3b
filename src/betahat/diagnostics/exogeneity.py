"""The assumption that no residual can test, which every list of checks must still name."""

from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage


class Exogeneity(Check[None]):
    name = "exogeneity"
    is_for_any_family = True
    stage = Stage.CAUSE

    def measure(self, fit: Examined) -> None:
        return None

    def grade(self, fit: Examined, measured: None) -> Finding:
        return Finding(
            self,
            "untested",
            "This cannot be tested from residuals: the fit makes them uncorrelated with the "
            "predictors, whether or not the errors are.",
            "An omitted cause, reverse causation or a mismeasured predictor would bias the "
            "estimates without a trace here, so read them as associations.",
        )
