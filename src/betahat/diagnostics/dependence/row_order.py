"""A table without a time column, whose rows are evidently a series all the same."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.dependence.serial import in_changes
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import gravest_change, refit_of
from betahat.series.autocorrelation import autocorrelations
from betahat.series.stationarity.verdict import FEWEST

_SMOOTH, _DEPENDENT = 0.8, 0.6  # first autocorrelations: of each variable, and of the residuals


def _is_a_series(values: FloatArray) -> bool:
    """It moves smoothly from row to row, and not because the table was sorted by it."""
    changes = np.diff(values)
    if np.mean(changes == 0) > 0.2 or (changes >= 0).all() or (changes <= 0).all():
        return False
    # A table sorted within groups rises steadily, and falls back all at once.
    is_sawtooth = np.abs(changes).max() > 0.5 * np.ptp(values)
    return not is_sawtooth and bool(autocorrelations(values, 1)[0][0] > _SMOOTH)


class RowOrder(Check[float | None]):
    name = "row order"
    stage = Stage.DEPENDENCE
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return (
            fit.whole is not None
            and fit.design.n_rows >= FEWEST
            and not (fit.design.selection.is_dependent or fit.model.absorbed)
            and not any(finding.stage is self.stage for finding in fit.earlier)
        )

    def measure(self, fit: Examined) -> float | None:
        """The residuals' first autocorrelation, if the outcome and every predictor are series."""
        design = fit.design
        correlation = float(autocorrelations(fit.influence.weighted_residuals, 1)[0][0])
        kinds = {variable.kind for variable in design.blueprint.variables}
        if correlation < _DEPENDENT or kinds != {"number"}:
            return None
        columns = (
            design.selection.take(values) for values in (design.response, *design.encoded.values)
        )
        return (
            correlation
            if all(_is_a_series(column.astype(np.float64)) for column in columns)
            else None
        )

    def grade(self, fit: Examined, measured: float | None) -> Finding | None:
        if measured is None:
            return None
        places = np.arange(fit.design.table.n_rows)
        refits = refit_of(
            "with errors that follow the rows' order",
            fit.whole,
            lambda base: base.regrouped(time=places),
        )
        advice = (
            f"if the rows are in time order, number them and name that column with {option('time')}"
        )
        return Finding(
            self,
            "serious",
            "Every variable moves smoothly from row to row, as in a time series, and neighbouring"
            f" residuals have a correlation of {measured:.2f}.",
            "The standard errors take the rows as independent, and series that drift can seem"
            " related when they are not.",
            sentence(advice),
            fault="the rows look like a time series, but were taken as independent",
            advice=advice,
            example=gravest_change(refits)[1],
            refits=(*refits, *in_changes(fit)),
        )
