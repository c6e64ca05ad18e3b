"""Every type of standard error, and the rule that picks one when the caller does not."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError, TooFewRowsError, name_rows
from betahat.core.options import flag, one_of, whole_number
from betahat.data.column import Column
from betahat.data.sources.base import add
from betahat.formula.design import Design
from betahat.formula.roles import Groups
from betahat.formula.selection import Selection
from betahat.formula.stream import AnyDesign, Outline, Stream
from betahat.formula.tally import Census
from betahat.linear.covariance import Covariance
from betahat.linear.jackknife import jackknife
from betahat.linear.long_run import cosine_count, cosine_meat, newey_west_meat, series_meat
from betahat.linear.scores import FULL_LEVERAGE, group_scores, leverage_of, map_orthonormal
from betahat.linear.solve import Solution

HETEROSCEDASTIC = ("HC0", "HC1", "HC2", "HC3")
CLUSTERED = ("CR1", "jackknife")
SERIAL = ("HAC", "cosine")
ERROR_TYPES = ("classical", *HETEROSCEDASTIC, *SERIAL, *CLUSTERED)
FEW_CLUSTERS = 50
_MOST_CLUSTER_VALUES = 50_000_000


@dataclass(frozen=True)
class ErrorChoice:
    kind: str
    lags: int = 0
    adjust: bool = False


def clusters_of(selection: Selection | Outline) -> tuple[Any, ...]:
    """A panel is clustered by its units unless it is told otherwise."""
    return selection.clusters or (() if selection.units is None else (selection.units,))


def choose_errors(
    selection: Selection | Outline, errors: str | None, lags: int | None, adjust: bool
) -> ErrorChoice:
    clusters = clusters_of(selection)
    if errors is not None:
        kind = one_of("errors", errors, ERROR_TYPES)
    elif lags is not None:
        kind = "HAC"
    elif clusters:
        few = min(groups.effective_count for groups in clusters) < FEW_CLUSTERS
        kind = "jackknife" if few else "CR1"
    else:
        kind = "classical" if selection.periods is None else "cosine"
    if kind == "HAC" and lags is None:
        kind = "cosine"
    if lags is not None and kind != "HAC":
        raise OptionError(f"lags= belongs to errors='HAC', not to {kind!r}. Remove one of them.")
    if flag("adjust", adjust) and kind not in ("HAC", "HC3"):
        raise OptionError(
            "adjust= belongs to errors='HC3', or to errors='HAC' with lags=. Remove it."
        )
    if kind in CLUSTERED and not clusters:
        raise OptionError(f"errors={kind!r} needs clusters. Name their column with cluster=.")
    if kind not in CLUSTERED and selection.clusters:
        raise OptionError(
            f"errors={kind!r} would ignore cluster=. Use 'CR1' or 'jackknife', or drop cluster=."
        )
    periods = selection.count if selection.periods is None else selection.periods.count
    return ErrorChoice(
        kind, 0 if lags is None else whole_number("lags", lags, 0, periods - 1), bool(adjust)
    )


def _df_resid(design: AnyDesign, solution: Solution) -> int:
    return design.n_rows - solution.rank - design.absorbed_df()


def estimate_covariance(design: AnyDesign, solution: Solution, choice: ErrorChoice) -> Covariance:
    df_resid = _df_resid(design, solution)
    if choice.kind == "classical":
        return _covariance(
            "classical", "classical", np.eye(solution.rank) * (solution.rss / df_resid), df_resid
        )
    if choice.kind in HETEROSCEDASTIC:
        covariance = _heteroscedastic(design, solution, choice)
    elif choice.kind in SERIAL:
        covariance = _serial(design, solution, choice)
    else:
        covariance = _clustered(design, solution, choice.kind)
    # Where the scores cancel by construction, the variance is rounding and not evidence.
    if (
        void := covariance.variance(solution.directions) < 1e-13 * solution.rss / df_resid
    ).any() and not covariance.blind.size:
        note = (
            "These errors are undefined for an estimate that is fixed by the clusters' or periods'"
            " own means."
        )
        covariance = replace(
            covariance,
            blind=np.linalg.qr(solution.directions[void].T)[0].T,
            notes=(*covariance.notes, note),
        )
    if not covariance.blind.size:
        return covariance
    classical = covariance.blind.T @ covariance.blind * (solution.rss / df_resid)
    return replace(covariance, meat=covariance.meat + classical)


def _covariance(kind: str, label: str, meat: FloatArray, df: float | FloatArray) -> Covariance:
    rank = len(meat)
    return Covariance(
        kind, label, meat, np.full(rank, df, np.float64), np.ones(rank), np.empty((0, rank))
    )


def _row_sums(solution: Solution, choice: ErrorChoice, design: Design) -> tuple[Any, ...]:
    """The meat, the moments of its df, and the directions and numbers of the rows with leverage 1."""
    power = {"HC2": 0.5, "HC3": 1.0}.get(choice.kind, 0.0)

    def on_block(q: FloatArray, residuals: FloatArray, span: slice) -> tuple[Any, ...]:
        absorbed = design.absorbed_leverage(span) if power else 0.0
        free = 1 - leverage_of(q, absorbed)
        free[np.greater(absorbed, FULL_LEVERAGE)] = np.inf  # a level's only row informs no slope
        pinned = np.flatnonzero(free == 0)
        blind = q[:, pinned].T
        free[pinned] = np.inf
        moments = np.zeros((2, len(q)))
        if choice.adjust:
            reach = np.square(solution.directions @ q)
            moments[0] = reach @ (1 / free)
            moments[1] = np.square(reach, out=reach) @ free**-3
        q *= residuals / free**power if power else residuals
        rows = (
            design.row_numbers(design.selection.positions[pinned + span.start])
            if pinned.size
            else pinned
        )
        return q @ q.T, moments, list(blind), rows.tolist()

    return functools.reduce(add, map_orthonormal(design, solution, on_block))


def _heteroscedastic(design: AnyDesign, solution: Solution, choice: ErrorChoice) -> Covariance:
    meat, moments, blind, pinned = design.summed(functools.partial(_row_sums, solution, choice))
    df_resid = _df_resid(design, solution)
    if choice.kind == "HC1":
        meat *= design.n_rows / df_resid
    covariance = _covariance(
        choice.kind, f"heteroscedasticity-robust ({choice.kind})", meat, df_resid
    )
    if choice.adjust:
        # Satterthwaite's df, with the covariances between rows replaced by their upper bound.
        df = np.divide(
            np.square(moments[0]), moments[1], out=np.ones(solution.rank), where=moments[1] > 0
        )
        label = "heteroscedasticity-robust (HC3, leverage-adjusted df)"
        covariance = replace(covariance, label=label, df=np.clip(df, 1.0, df_resid))
    if not pinned:
        return covariance
    note = (
        f"The fit passes exactly through {name_rows(pinned)}, with"
        " leverage 1. A robust standard error is undefined for any estimate that depends on such a"
        " row."
    )
    return replace(covariance, blind=np.array(blind), notes=(note,))


def _serial(design: AnyDesign, solution: Solution, choice: ErrorChoice) -> Covariance:
    """In a panel the scores are first summed by period, as Driscoll and Kraay do."""
    selection, lags = design.selection, None if choice.kind == "cosine" else choice.lags
    is_panel, df_resid = selection.units is not None, _df_resid(design, solution)
    periods = selection.periods.count if is_panel and selection.periods else design.n_rows
    panel = ", by period" * is_panel
    if periods < 4:
        raise TooFewRowsError(
            f"Autocorrelation-robust errors need 4 periods or more, not {periods}. Use"
            " errors='HC3'."
        )
    if is_panel:
        scores = group_scores(
            design, solution, lambda part: list(filter(None, [part.selection.periods]))
        )[0].T
        meat = cosine_meat(scores)[0] if lags is None else newey_west_meat(scores, lags)
    else:
        meat = series_meat(design, solution, lags)
    if lags is None:
        count = cosine_count(periods)
        return _covariance(
            "cosine", f"autocorrelation-robust ({count} cosines{panel})", meat, count
        )
    meat *= design.n_rows / df_resid if choice.adjust else 1
    return _covariance(
        "HAC", f"Newey-West ({lags} lags{panel})", meat, periods - 1 if panel else df_resid
    )


def _pairs(part: Design) -> Column:
    first, second = clusters_of(part.selection)
    return Column(first.codes * second.count + second.codes)


def _grouping(crossed: Census | None, index: int, part: Design) -> Groups:
    """One way of clustering; the third is by both, whose rows are counted twice and taken off once."""
    if index < 2:
        return clusters_of(part.selection)[index]
    return Groups.of("", _pairs(part).values) if crossed is None else crossed.groups(_pairs(part))


def _groupings(design: AnyDesign, values_each: int) -> list[Callable[[Design], Groups]]:
    clusters, crossed = clusters_of(design.selection), None
    if isinstance(design, Stream):
        crossed = (
            design.summed(lambda part: Census.of("", _pairs(part))) if len(clusters) == 2 else None
        )
        if (count := (crossed or clusters[0]).count) * values_each > _MOST_CLUSTER_VALUES:
            raise DataError(
                f"Data read in parts keeps {values_each:,} sums for each of {count:,} clusters, and"
                f" the limit is {_MOST_CLUSTER_VALUES:,} in all. Use errors='CR1', with one coarser"
                " column as cluster=."
            )
    return [functools.partial(_grouping, crossed, index) for index in range(2 * len(clusters) - 1)]


def _clustered(design: AnyDesign, solution: Solution, kind: str) -> Covariance:
    clusters = clusters_of(design.selection)
    for groups in clusters:
        if groups.count < 2:
            raise DataError(
                f"All the rows are in one cluster of {groups.name!r}, and clustered errors need "
                "several. Cluster by another column, or use errors='HC3'."
            )
    groupings = _groupings(design, (solution.rank + 1) ** (1 + (kind != "CR1")))
    described = " and ".join(f"{groups.count:,} of {groups.name}" for groups in clusters)
    label = f"cluster-robust ({kind}; {described})"
    fewest = min(groups.count for groups in clusters)
    notes: list[str] = []
    if kind == "CR1":
        inflation = (design.n_rows - 1) / (
            design.n_rows - solution.rank - design.absorbed_df(clusters)
        )
        sums = group_scores(design, solution, lambda part: [own(part) for own in groupings])
        meats = [part.T @ part * (inflation * len(part) / (len(part) - 1)) for part in sums]
        covariance = _covariance(kind, label, meats[0], fewest - 1)
    else:
        parts = [jackknife(design, solution, groups) for groups in groupings]
        meats, ways = [part.meat for part in parts], parts[: len(clusters)]
        df = np.min([way.df for way in ways], axis=0)
        scale = np.min([way.scale for way in ways], axis=0)
        covariance = Covariance(
            kind, label, meats[0], df, scale, np.concatenate([way.blind for way in ways])
        )
        if fixed := design.held_fixed(clusters[0]):
            notes.append(f"The jackknife does not refit {fixed} as it leaves each cluster out.")
        if covariance.blind.size:
            notes.append(
                "An estimate that rests on a single cluster, such as that cluster's own dummy, "
                "has no jackknife standard error."
            )
    if len(clusters) == 2:
        meat = meats[0] + meats[1] - meats[2]
        if (replace(covariance, meat=meat).variance(solution.loadings) <= 0).any():
            meat = meats[0] + meats[1]
            notes.append(
                "The two-way formula gave a negative variance, so the two one-way ones are added."
            )
        covariance = replace(covariance, meat=meat)
    return replace(
        covariance, n_clusters=tuple(groups.count for groups in clusters), notes=tuple(notes)
    )
