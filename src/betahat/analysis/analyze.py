"""Fit with careful defaults, check the fit, and keep everything that the page shows."""

import contextlib
import functools
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from betahat.analysis.calls import call_text, role_options
from betahat.analysis.fixes import Fixes, regraded, try_fixes
from betahat.core import upward
from betahat.core.arrays import sample_of
from betahat.core.errors import DataError
from betahat.core.files import FilePath, name_alone
from betahat.core.options import confidence_level, flag, strict_options, whole_number
from betahat.core.results import Plottable
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.opening import open_design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.diagnostics.checks import Checks, check
from betahat.diagnostics.robustness import Robustness, robustness_of, slopes_of
from betahat.explain.effects import Effects, effects
from betahat.explain.steps import in_steps
from betahat.inference.error_choice import ErrorChoice, choose_errors, clusters_of
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.lstsq.moments import count_with_moments
from betahat.lstsq.size import MAX_COLUMNS
from betahat.validation.comparison import DEFAULT_MODELS, Comparison, compare_on
from betahat.validation.learners import learners_of

if TYPE_CHECKING:
    from betahat.series.rolling.fit import Rolling

_MOST_COMPARED_ROWS = 20_000
_MOST_ROLLING_WORK = 2e8  # rows times squared columns


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Plottable):
    """A fit, its checks and its rivals. Print it for a summary, or save it as a page.

    `steps` is `effects` with each slope along a curve replaced by the difference over one step; the
    verdict and the page quote these. `robustness` covers every slope, and each of `steps` that is
    not one of them. If the rows allow no `comparison`, `why_not_compared` gives the reason.
    """

    model: OLSModel
    effects: Effects
    steps: Effects
    checks: Checks
    fixes: Fixes
    robustness: Robustness
    effect_terms: tuple[str, ...]  # for each of `steps`, its name in `robustness`
    comparison: Comparison | None
    why_not_compared: str | None
    why_these_errors: str
    random_state: int
    command: str  # that gives this result again

    @property
    def verdict(self) -> tuple[str, str, str]:
        """Three sentences: what was found, how far to trust it, and what to do next."""
        return upward.verdict_of(self)

    @property
    def conclusions(self) -> Robustness:
        """`robustness`, less the coefficients that mean little alone.

        Those are a spline's, and a term's that is part of an interaction, which holds only where
        its partners are zero or at their reference level. Average effects stand for both.
        """
        plan = self.model._blueprint
        splines = {
            index
            for index, node in enumerate(plan.variable_nodes)
            if getattr(node, "function", "") in ("ns", "bs")
        }
        products = [set(term.variables) for term in plan.terms if len(term.variables) > 1]
        partial = {
            self.model.terms[column]
            for term in plan.terms
            if splines.intersection(term.variables)
            or any(set(term.variables) < product for product in products)
            for column in term.columns
        }.difference(self.effect_terms)
        kept = tuple(own for own in self.robustness.terms if own.term not in partial)
        return replace(self.robustness, terms=kept)

    @property
    def sampling(self) -> str:
        """For data that was read in parts, which results rest on a sample."""
        if not self.model._is_in_parts:
            return ""
        stream = self.model._training_rows()
        return (
            f"The fit, its errors, the tests and the influential rows use all {stream.n_rows:,}"
            " rows. Plots, Shapiro-Wilk, the ratio of SDs, the averaging of effects, the fixes and"
            f" the comparison use a seeded sample of {stream.sampled.n_rows:,}. No search was made"
            " for a few rows that overturn an estimate."
        )

    @functools.cached_property
    def rolling(self) -> "Rolling | None":
        """For one time series that is long enough, the fit in windows of a quarter of it."""
        design, width = self.checks.design, self.model._blueprint.width
        is_one_series = (
            design.roles.time is not None
            and design.roles.unit is None
            and design.source_rows is None
        )
        if (
            not is_one_series
            or design.n_rows < 20 * width
            or design.n_rows * width**2 > _MOST_ROLLING_WORK
        ):
            return None
        from betahat.series.rolling.fit import in_fitting_order  # loads Numba

        with contextlib.suppress(DataError):
            return in_fitting_order(design, design.n_rows // 4)
        return None

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the report as one HTML file that needs no network."""
        upward.save_page(self, path)


def _compared_rows(design: Design, random_state: int) -> Design:
    if design.n_rows <= _MOST_COMPARED_ROWS:
        return design
    if (periods := design.selection.periods) is not None:
        first = np.partition(periods.codes, -_MOST_COMPARED_ROWS - 1)[-_MOST_COMPARED_ROWS - 1]
        return design.restricted(np.flatnonzero(periods.codes > min(first, periods.count - 21)))
    return design.restricted(sample_of(design.n_rows, _MOST_COMPARED_ROWS, random_state))


def _why_these_errors(design: Rows, choice: ErrorChoice, was_asked: bool) -> str:
    if was_asked:
        return "They are the ones that were asked for."
    roles = design.sample.roles
    if choice.kind == "HC3":
        return (
            "They hold whether or not the errors' spread is constant, but take the rows as"
            " independent."
        )
    if choice.kind == "cosine":
        return "The rows are in time order, so neighbouring errors may move together."
    groups = [groups.name for groups in clusters_of(design.selection)]
    if roles.unit and not roles.cluster:
        groups.append(roles.time)
    return f"Rows of one {' or '.join(groups)} may move together."


def _test_conclusions(
    model: OLSModel, design: Rows, found: Effects
) -> tuple[Robustness, tuple[str, ...]]:
    contrasts, names = slopes_of(model), []
    for effect in found.effects:
        columns = np.flatnonzero(gradient := effect.contrast.gradient)
        is_coefficient = (
            columns.size == 1 and gradient[columns[0]] > 0 and model.terms[columns[0]] in contrasts
        )
        names.append(model.terms[columns[0]] if is_coefficient else f"{effect.label}, on average")
        contrasts.setdefault(names[-1], effect.contrast)
    return robustness_of(model, design, contrasts, searches_all=False), tuple(names)


@strict_options
def analyze(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    level: float = 0.95,
    compare: bool = True,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Analysis:
    """Fit least squares, check it, try fixes and test whether the conclusions survive.

    The options are those of `betahat.ols`.
    Without clusters or a time, the errors are HC3, corrected for the rows' leverage.
    With `compare`, the models of `betahat.compare` are tested out of sample on up to
    20,000 rows: a random sample, or the latest if there is a time.
    """
    level, compare = confidence_level(level), flag("compare", compare)
    adjust = flag("adjust", adjust)
    random_state = whole_number("random_state", random_state, 0)
    design = open_design(
        formula,
        data,
        weights=weights,
        cluster=cluster,
        time=time,
        unit=unit,
        horizon=horizon,
        n_jobs=n_jobs,
    )
    count_with_moments(design, MAX_COLUMNS)
    if errors is None and lags is None:
        choice = choose_errors(design.selection, None, None, adjust=False)
        if choice.kind == "classical":
            choice = ErrorChoice.corrected("HC3")
    else:
        choice = choose_errors(design.selection, errors, lags, adjust)
    model = fit_ols(design, choice, level)
    if not model._sample.roles.weights:  # weights already say how the spread varies
        model = replace(model, _interval_kind="auto")
    checks, found = check(model, design), effects(model)
    steps = in_steps(model, found)
    given = {
        "errors": errors,
        "lags": lags,
        "adjust": adjust or None,
        "level": None if level == 0.95 else level,
    }
    options = {name: value for name, value in given.items() if value is not None}
    fixes = try_fixes(checks, design, "analyze", options)
    comparison, why_not_compared = None, None
    try:
        if compare:
            rows = _compared_rows(design.sampled, random_state)
            comparison = compare_on(
                design.sampled, rows, learners_of(DEFAULT_MODELS), None, level, random_state
            )
    except DataError as error:
        why_not_compared = str(error)
    source = repr(name_alone(data)) if isinstance(data, str | os.PathLike) else "data"
    every = (
        role_options(model._sample.roles)
        | options
        | {
            "compare": compare,
            "random_state": random_state,
        }
    )
    return Analysis(
        model,
        found,
        steps,
        regraded(checks, fixes),
        fixes,
        *_test_conclusions(model, design, steps),
        comparison,
        why_not_compared,
        _why_these_errors(design, choice, errors is not None or lags is not None),
        random_state,
        call_text("analyze", formula, every, source),
    )
