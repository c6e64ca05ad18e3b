"""Fit with careful defaults, check the fit, and keep everything that the page shows."""

from dataclasses import dataclass

from betahat.core import upward
from betahat.core.files import FilePath
from betahat.core.options import confidence_level, strict_options
from betahat.core.results import Plottable
from betahat.data.table import Data
from betahat.diagnostics.checks import Checks, check
from betahat.formula.design import build_design
from betahat.formula.roles import Vector
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.linear.sandwich import ErrorChoice, choose_errors


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Plottable):
    """A fit and its checks. Print it for a summary, or save it as a page."""

    model: OLSModel
    checks: Checks

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the report as one HTML file that needs no network."""
        upward.save_page(self, path)


@strict_options
def analyze(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Analysis:
    """Fit least squares and check its assumptions. The options are those of `betahat.ols`.

    Without clusters or a time, the errors are HC3, with fewer degrees of freedom where leverage
    is high.
    """
    level = confidence_level(level)
    design = build_design(
        formula, data, weights=weights, cluster=cluster, time=time, unit=unit, n_jobs=n_jobs
    )
    choice = choose_errors(design.selection, errors, lags, adjust=False)
    if errors is None and choice.kind == "classical":
        choice = ErrorChoice("HC3", adjust=True)
    model = fit_ols(design, choice, level)
    return Analysis(model, check(model, design))
