"""Whether each conclusion survives other errors, the loss of a few rows and an omitted variable."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.names import names_in
from betahat.core.progress import progress
from betahat.core.results import Result, critical_t, disagree
from betahat.core.rows import RowNames
from betahat.core.threads import single_threaded_blas
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.mixed.robustness import can_search
from betahat.diagnostics.overturning import Removal, clean_count, overturn, search_limit
from betahat.diagnostics.refits import slopes_of
from betahat.inference.corrected import AnyCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.inference import Contrast
from betahat.inference.over_time.long_run import fixed_b
from betahat.inference.scores import map_orthonormal
from betahat.linear.checkable import INDEPENDENT, CheckableModel
from betahat.linear.generalized.model import GLMModel
from betahat.linear.mixed.model import MixedModel
from betahat.lstsq.moments import total

FAR_BELOW = 1 / 3  # of the count that clean data would need
_STEADY = 0.25  # of an estimate
_FEW = 0.05  # of the rows or clusters
_SEARCH_WORK = 1.5e9  # rows times squared columns, summed over the estimates that are searched


@dataclass(frozen=True)
class Adjustment:
    """For one of several comparisons: the level of its interval, and its p-value from a plain one.

    A contrast that is not linear in the coefficients may have a linear `stand_in` of the same
    sign and size, which stays true however far a refit moves them.
    """

    level: float
    p_value: Callable[[float], float] = float
    stand_in: Contrast | None = None
    can_search: bool = True  # for rows that overturn it; not if it needs a stand-in and has none


@dataclass(frozen=True)
class Retest:
    """An estimate under the cure of one finding; NaN where that cure has none.

    `condition` is a phrase such as "with a trend", and `call` gives the fit, if one call can.
    """

    finding: Finding
    condition: str
    call: str
    estimate: float
    ci_low: float
    ci_high: float
    p_value: float
    overturns: bool


@dataclass(frozen=True, eq=False)
class TermRobustness:
    """The evidence on one estimate. `removal` is None if no small set of units overturns it."""

    term: str
    estimate: float
    p_value: float
    is_significant: bool
    p_values: dict[str, float]  # by type of errors
    dissenting: tuple[str, ...]  # the types under which significance is otherwise
    is_searched: bool
    removal: Removal | None
    clean_count: float
    n_units: int
    partial_r2: float
    robustness_value: float
    robustness_value_alpha: float
    retests: tuple[Retest, ...] = ()  # in an analysis, for its findings

    @property
    def undermined_by(self) -> Retest | None:
        """The first finding that this estimate does not survive."""
        return next((retest for retest in self.retests if retest.overturns), None)

    @property
    def rests_on_few(self) -> bool:
        most = min(FAR_BELOW * self.clean_count, max(_FEW * self.n_units, 2))
        if not self.is_significant or self.removal is None or self.removal.count > most:
            return False
        # In a small design, losing a row or two can end a test's power and leave the estimate alone.
        return not abs(self.removal.estimate - self.estimate) < _STEADY * abs(self.estimate)

    @property
    def is_fragile(self) -> bool:
        return self.rests_on_few or bool(self.dissenting) or self.undermined_by is not None

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_value):
            return "untested"
        return "fragile" if self.is_fragile else "holds" if self.is_significant else "unclear"


@dataclass(frozen=True, eq=False, repr=False)
class Robustness(Result):
    """`robustness["x"]` gives one term's evidence, with the rows that overturn it in `.removal.rows`."""

    formula: str
    level: float
    unit: str  # "row" or "cluster"
    limit: int  # the most units that were removed
    terms: tuple[TermRobustness, ...]
    _frames: FrameKind
    _row_names: RowNames

    def __getitem__(self, term: str) -> TermRobustness:
        for entry in self.terms:
            if entry.term == term:
                return entry
        raise OptionError(
            f"There is no term {term!r}. {suggest(term, [known.term for known in self.terms])}"
        )

    @property
    def fragile(self) -> tuple[str, ...]:
        """The terms that other errors, the loss of a few rows or the cure of a finding overturn."""
        return tuple(term.term for term in self.terms if term.is_fragile)

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        terms = self.terms
        return {
            **{
                key: [getattr(term, key) for term in terms]
                for key in ("term", "verdict", "estimate", "p_value")
            },
            **{
                f"p_{kind}": [term.p_values[kind] for term in terms]
                for first in terms[:1]
                for kind in first.p_values
            },
            "as_few_as": [
                float(term.removal.count) if term.removal else math.nan for term in terms
            ],
            **{
                key: [getattr(term, key) for term in terms]
                for key in (
                    "clean_count",
                    "partial_r2",
                    "robustness_value",
                    "robustness_value_alpha",
                )
            },
        }

    @property
    def table(self) -> Frame:
        """One row for each term; `as_few_as` is NaN where no small set was found."""
        return make_frame(self._columns(), self._frames)


def robustness_values(t: float, df: int, level: float) -> tuple[float, float, float]:
    """Cinelli and Hazlett's (2020): the partial R-squared of a classical `t`, and how much of what is
    left of both the term and the outcome a confounder must explain to undo it, or its significance.
    """

    def needed(f: float) -> float:
        return 2 / (1 + math.sqrt(1 + 4 / f**2)) if f > 0 else 0.0

    if math.isnan(t) or df < 2:
        return math.nan, math.nan, math.nan
    f, critical = abs(t) / math.sqrt(df), float(critical_t(level, df - 1)) / math.sqrt(df - 1)
    to_significance = (
        (f**2 - critical**2) / (1 + f**2)
        if f > max(1 / critical, critical)
        else needed(f - critical)
    )
    return f**2 / (1 + f**2), needed(f), to_significance


def _rival_covariance(model: CheckableModel, design: Rows, kind: str) -> AnyCovariance:
    if kind != "HAC":
        choice = ErrorChoice(kind) if kind in INDEPENDENT else ErrorChoice.corrected(kind)
        return model._estimate_covariance(design, choice)
    # So many lags need critical values of their own (Lazarus, Lewis, Stock and Watson, 2018).
    lags = min(int(1.3 * math.sqrt(design.n_rows)), design.n_rows - 1)
    covariance = model._estimate_covariance(design, ErrorChoice(kind, lags))
    assert isinstance(covariance, TextbookCovariance)
    df, scale = np.outer(fixed_b(lags, design.n_rows), np.ones(model._solution.rank))
    return replace(covariance, df=df, scale=scale)


def _other_errors(model: CheckableModel, design: Rows) -> dict[str, CheckableModel]:
    rivals = {}
    for kind in model._rival_errors(design):
        with contextlib.suppress(DataError):
            rivals[kind] = (
                model
                if kind == model.errors
                else replace(model, _covariance=_rival_covariance(model, design, kind))
            )
    return rivals


def _worth_searching(
    model: CheckableModel, design: Design, contrasts: list[Contrast], excess: FloatArray
) -> Sequence[int]:
    """Where work is rationed: the clearest two, then the significant ones that lean most on few rows."""
    rank = model._solution.rank
    affordable = max(int(_SEARCH_WORK / (design.n_rows + 5 * rank) / (rank + 20) ** 2), 4)
    if isinstance(model, GLMModel) and model.separation:  # each refit searches for that again
        affordable = 2
    if affordable >= len(contrasts):
        return range(len(contrasts))
    toward = model._solution.in_coordinates(np.array([contrast.gradient for contrast in contrasts]))
    toward /= np.maximum(
        np.linalg.norm(toward, axis=1, keepdims=True) * math.sqrt(model._solution.rss), 1e-300
    )

    def powers(q: FloatArray, residuals: FloatArray, _: slice) -> FloatArray:
        squares = np.square(toward @ q * residuals)
        return np.array([squares.sum(axis=1), np.vecdot(squares, squares)])

    second, fourth = total(
        map_orthonormal(model._estimating_design(design), model._solution, powers, len(contrasts))
    )
    urgency = fourth / np.maximum(np.square(second), 1e-300) + (excess > 0)
    urgency[np.argsort(-excess)[:2]] += 2
    return np.argsort(-urgency, kind="stable")[:affordable].tolist()


def _rows_in_reach(model: CheckableModel, design: Design, contrasts: list[Contrast]) -> FloatArray:
    """A smooth is local, so only the rows near a step bear on it. This is how many act as if all did."""
    toward = model._solution.in_coordinates(np.array([contrast.gradient for contrast in contrasts]))

    def powers(q: FloatArray, *_: object) -> FloatArray:
        squares = np.square(toward @ q)
        return np.array([squares.sum(axis=1), np.vecdot(squares, squares)])

    second, fourth = total(
        map_orthonormal(model._estimating_design(design), model._solution, powers, len(contrasts))
    )
    # Normal weights, which `clean_count` assumes, have a kurtosis of 3.
    return np.minimum(3 * np.square(second) / np.maximum(fourth, 1e-300), design.n_rows)


def _overdispersion(model: CheckableModel) -> float:
    """The factor by which counts vary more than classical errors take them to."""
    if not isinstance(model, GLMModel) or not model._can_be_overdispersed:
        return 1.0
    return model._solution.rss / max(model.stats.df_resid, 1)


def robustness_of(
    model: CheckableModel,
    design: Rows,
    contrasts: Mapping[str, Contrast],
    searches_all: bool,
    adjustments: Mapping[str, Adjustment] | None = None,
) -> Robustness:
    if model.is_exact:
        raise DataError(
            f"{model.formula} fits every row exactly, so nothing can be tested. Check its"
            " predictors."
        )
    listed = list(contrasts.values())
    alpha = 1 - model.level
    groups = model._independent_groups(design)
    as_fitted, count = model._infer(listed), design.n_rows if groups is None else groups.count
    p_values = {
        kind: rival._infer(listed)["p_value"]
        for kind, rival in _other_errors(model, design).items()
    }
    plain = ErrorChoice("classical")
    textbook = model if model._choice == plain else model._with_covariance(design, plain)
    classical = textbook._infer(listed)["statistic"]
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = (
            np.abs(as_fitted["estimate"]) - (as_fitted["ci_high"] - as_fitted["estimate"])
        ) / as_fitted["std_error"]
    rows = design.only_part  # a search refits many times, in memory
    df_resid = model.stats.df_resid
    if isinstance(model, MixedModel):  # the values for an omitted variable need independent rows
        rows, df_resid = rows if can_search(model, design.sampled) else None, 0
    searched: Sequence[int] = () if rows is None else range(len(listed))
    if rows is not None and not searches_all:
        searched = _worth_searching(model, rows, listed, excess)
    reach = np.full(len(listed), float(count))
    if rows is not None and groups is None and listed and model._blueprint.splines:
        reach = _rows_in_reach(model, rows, listed)
    # Errors that deny a dependence among the rows are expected to find too much.
    naive: tuple[str, ...] = INDEPENDENT if design.selection.is_dependent else ()
    if (overdispersion := _overdispersion(model)) > 1:  # and so are those that deny this
        naive, classical = (*naive, "classical"), classical / math.sqrt(overdispersion)
    terms = []
    with single_threaded_blas(), progress("Testing robustness", len(listed)) as advance:
        for index, (term, contrast) in enumerate(contrasts.items()):
            adjusted = (adjustments or {}).get(term, Adjustment(model.level))
            p_value = adjusted.p_value(float(as_fitted["p_value"][index]))
            others = {kind: adjusted.p_value(float(p[index])) for kind, p in p_values.items()}
            n_units = max(round(reach[index]), 1)
            is_searched = adjusted.can_search and index in searched and not math.isnan(p_value)
            terms.append(
                TermRobustness(
                    term,
                    float(as_fitted["estimate"][index]),
                    p_value,
                    p_value < alpha,
                    others,
                    tuple(
                        kind
                        for kind, p in others.items()
                        if disagree(p, p_value, alpha) and (p > p_value or kind not in naive)
                    ),
                    is_searched,
                    overturn(model, rows, adjusted.stand_in or contrast, adjusted.level)
                    if rows and is_searched
                    else None,
                    max(clean_count(excess[index], n_units), 1.0) if p_value < alpha else math.nan,
                    n_units,
                    *robustness_values(float(classical[index]), df_resid, model.level),
                )
            )
            advance(1)
    return Robustness(
        model.formula,
        model.level,
        "row" if groups is None else "cluster",
        search_limit(count),
        tuple(terms),
        model._frames,
        design.row_names,
    )


def robustness(model: CheckableModel, design: Rows, terms: Any = None) -> Robustness:
    slopes = slopes_of(model)
    names = names_in("terms", terms, list(slopes))
    if names:
        design = design.collected("The search for a few rows refits the model many times")
    return robustness_of(
        model, design, {name: slopes[name] for name in names or slopes}, bool(names)
    )
