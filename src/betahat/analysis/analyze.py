"""Fit with careful defaults, check the fit, and keep everything that the page shows."""

from dataclasses import dataclass

import numpy as np

from betahat.core import upward
from betahat.core.errors import DataError
from betahat.core.files import FilePath
from betahat.core.options import confidence_level, flag, strict_options, whole_number
from betahat.core.results import Plottable
from betahat.data.table import Data
from betahat.diagnostics.checks import Checks, check
from betahat.formula.design import Design, build_design
from betahat.formula.roles import Vector
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.linear.sandwich import ErrorChoice, choose_errors
from betahat.validation.comparison import DEFAULT_MODELS, Comparison, compare_on
from betahat.validation.learners import learners_of

_MOST_COMPARED_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Plottable):
    """A fit, its checks and its rivals. Print it for a summary, or save it as a page.

    If the rows allow no `comparison`, `why_not_compared` gives the reason.
    """

    model: OLSModel
    checks: Checks
    comparison: Comparison | None = None
    why_not_compared: str | None = None

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the report as one HTML file that needs no network."""
        upward.save_page(self, path)


def _compared_rows(design: Design, random_state: int) -> Design:
    if design.n_rows <= _MOST_COMPARED_ROWS:
        return design
    if design.selection.periods is not None:
        return design.restricted(np.arange(design.n_rows - _MOST_COMPARED_ROWS, design.n_rows))
    chosen = np.random.default_rng(random_state).choice(
        design.n_rows, _MOST_COMPARED_ROWS, replace=False
    )
    return design.restricted(np.sort(chosen))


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
    compare: bool = True,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Analysis:
    """Fit least squares and check its assumptions. The options are those of `betahat.ols`.

    Without clusters or a time, the errors are HC3, with fewer degrees of freedom where leverage
    is high. With `compare`, the models of `betahat.compare` are tested out of sample on up to
    20,000 rows: a random sample, or the latest if there is a time.
    """
    level, compare = confidence_level(level), flag("compare", compare)
    random_state = whole_number("random_state", random_state, 0)
    design = build_design(
        formula, data, weights=weights, cluster=cluster, time=time, unit=unit, n_jobs=n_jobs
    )
    choice = choose_errors(design.selection, errors, lags, adjust=False)
    if errors is None and choice.kind == "classical":
        choice = ErrorChoice("HC3", adjust=True)
    model = fit_ols(design, choice, level)
    checks = check(model, design)
    if not compare:
        return Analysis(model, checks)
    try:
        rows = _compared_rows(design, random_state)
        comparison = compare_on(
            design, rows, learners_of(DEFAULT_MODELS), None, level, random_state
        )
    except DataError as error:
        return Analysis(model, checks, why_not_compared=str(error))
    return Analysis(model, checks, comparison)
