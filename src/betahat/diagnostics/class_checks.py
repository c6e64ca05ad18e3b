"""The checks of a multinomial or ordinal model."""

from dataclasses import dataclass
from typing import Any

from betahat.core.arrays import FloatArray
from betahat.core.errors import OptionError, abbreviate, counted, suggest
from betahat.core.results import HypothesisTest, Result
from betahat.data.frames import Frame, make_frame
from betahat.design.rows import Rows
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, finding_columns, worst_first
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.categorical.estimation import class_counts
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.categorical.parallel_slopes import ParallelSlopes, parallel_slopes

# As for events in a logistic regression (Vittinghoff and McCulloch, 2007).
_FEW_ROWS_PER_COEFFICIENT = 5
# On the link's scale, for a row one SD from the mean: odds that differ by a fifth, and by a half.
_NOTABLE_GAP, _LARGE_GAP = 0.2, 0.4


@dataclass(frozen=True)
class ClassSizes(Check[FloatArray]):
    model: CategoricalModel

    name = "class sizes"
    stage = Stage.DATA

    def measure(self, fit: Examined) -> FloatArray:
        return fit.rows.summed(class_counts)

    def grade(self, fit: Examined, measured: FloatArray) -> Finding:
        model, n_slopes = self.model, self.model._factor.rank - self.model._blueprint.intercept
        if model.separation:
            return Finding(
                self,
                "serious",
                f"{abbreviate(model.separation)} can rule out a class in some rows.",
                "The data bound those estimates on one side only; Firth's penalty sets the other.",
                "Merge rare classes or levels, or drop those terms.",
            )
        if model._spec.layout.shares_slopes:  # every class informs the same slopes
            count = int(measured.sum() - measured.max())
            size = f"The classes beside the commonest have {counted(count, 'row')}"
        else:
            count, rarest = int(measured.min()), model.classes[measured.argmin()]
            size = f"The rarest class, {rarest!r}, has {counted(count, 'row')}"
        size += f", for {counted(n_slopes, 'slope')}."
        if count >= _FEW_ROWS_PER_COEFFICIENT * n_slopes:
            return Finding(self, "ok", size)
        return Finding(
            self,
            "minor",
            size,
            "With so few, maximum likelihood overstates the slopes.",
            'Merge rare classes, use fewer terms, or use method="firth".',
        )


@dataclass(frozen=True)
class ProportionalOdds(Check[ParallelSlopes]):
    model: CategoricalModel

    name = "proportional odds"
    stage = Stage.FORM

    def applies(self, fit: Examined) -> bool:
        layout = self.model._spec.layout
        return layout.shares_slopes and layout.depth > 1 and layout.width > 1

    def measure(self, fit: Examined) -> ParallelSlopes:
        return parallel_slopes(self.model, fit.rows)

    def tests(self, measured: ParallelSlopes) -> dict[str, HypothesisTest]:
        by_term = {f"proportional_odds: {term}": test for term, test in measured.by_term.items()}
        return {"proportional_odds": measured.overall, **by_term}

    def grade(self, fit: Examined, measured: ParallelSlopes) -> Finding:
        tests, spreads = measured.by_term, measured.spreads
        if not any(test.df for test in tests.values()):
            return Finding(self, "untested", f"There is no test, as {measured.overall.note}.")
        # Each term is tested at a share of the level, so that many terms raise no more alarms.
        failed = [
            term
            for term, test in tests.items()
            if test.p_value < EVIDENCE / len(tests) and spreads[term] >= _NOTABLE_GAP
        ]
        if not failed:
            return Finding(self, "ok", "No slope differs clearly between the thresholds.")
        worst = max(failed, key=spreads.__getitem__)
        return Finding(
            self,
            "serious" if spreads[worst] >= _LARGE_GAP else "minor",
            f"The slopes of {abbreviate(failed)} differ between the thresholds: for {worst}, by"
            f" about {spreads[worst]:.2f} on the {self.model.link} scale for each SD.",
            "Each such estimate is an average over the thresholds, and the classes' probabilities"
            " are biased.",
            'Use family="multinomial", whose classes have slopes of their own.',
            subject=worst,
        )


@dataclass(frozen=True, eq=False, repr=False)
class ClassChecks(Result):
    """Verdicts, worst first, and the tests behind them, as in `checks["proportional_odds"]`."""

    model: ParametricModel
    findings: tuple[Finding, ...]
    tests: dict[str, HypothesisTest]

    def __getitem__(self, name: str) -> HypothesisTest:
        if name not in self.tests:
            raise OptionError(f"There is no test {name!r}. {suggest(name, self.tests)}")
        return self.tests[name]

    @property
    def table(self) -> Frame:
        """One row for each finding: check, status, size, consequence and cure."""
        return make_frame(finding_columns(self.findings), self.model._frames)


def check_classes(model: CategoricalModel, rows: Rows) -> ClassChecks:
    checks: list[Check[Any]] = [ClassSizes(model), ProportionalOdds(model)]
    fit = Examined(model._on_same_columns, rows, lags=1)
    tests: dict[str, HypothesisTest] = {}
    for check in checks:
        if check.applies(fit):
            tests |= check.tests(measured := check.measure(fit))
            if (finding := check.grade(fit, measured)) is not None:
                fit.earlier.append(finding)
    return ClassChecks(model, worst_first(fit.earlier), tests)
