"""Errors that allow for dependence within clusters, within a panel's units, and within its periods."""

import functools
from dataclasses import replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import advice
from betahat.core.errors import DataError
from betahat.data.column import Column
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.design.rows import Rows
from betahat.inference.clusters.jackknife import Jackknife, Way, jackknives
from betahat.inference.corrected import AnyCovariance, CorrectedCovariance, SecondWay
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import ErrorChoice, clusters_of
from betahat.inference.over_time.persistence import CommonShocks
from betahat.inference.scores import group_scores, period_totals, periods_of
from betahat.inference.variability import quadratic_form
from betahat.lstsq.solve import Solution

_MOST_CLUSTER_VALUES = 50_000_000
_LONE_CLUSTER = (
    "An estimate that rests on a single cluster, such as that cluster's own dummy or a treatment"
    " that no other received, has no jackknife standard error."
)


def _clusters(index: int, part: Design) -> Groups:
    return clusters_of(part.selection)[index]


def _pairs(part: Design) -> Column:
    first, second = clusters_of(part.selection)
    return Column(first.codes * second.count + second.codes)


def _cells(design: Rows) -> Way:
    """The rows that share both clusters, which two ways count twice."""
    return Way(*design.grouped(_pairs))


def _ways(design: Rows, rank: int) -> list[Way]:
    clusters = clusters_of(design.selection)
    for groups in clusters:
        if groups.count < 2:
            cure = advice(
                "Cluster by another column, or use {errors:'HC3'}.", "Use another column."
            )
            raise DataError(
                f"All the rows are in one cluster of {groups.name!r}, and clustered errors need"
                f" several. {cure}"
            )
    ways = [
        Way(grouping.count, functools.partial(_clusters, i)) for i, grouping in enumerate(clusters)
    ]
    if len(ways) == 2:
        ways.append(_cells(design))
    if design.only_part is None and ways[-1].count * (rank + 1) > _MOST_CLUSTER_VALUES:
        raise DataError(
            f"Data read in parts keeps {rank + 1:,} sums for each of {ways[-1].count:,} clusters,"
            f" and the limit is {_MOST_CLUSTER_VALUES:,} in all. Cluster by one coarser column."
        )
    return ways


def clustered_covariance(design: Rows, solution: Solution, choice: ErrorChoice) -> AnyCovariance:
    ways, clusters = _ways(design, solution.rank), clusters_of(design.selection)
    described = " and ".join(f"{groups.count:,} of {groups.name}" for groups in clusters)
    covariance: AnyCovariance
    if choice.kind == "CR1":
        covariance = _cr1(design, solution, ways)
    elif not choice.adjust:
        covariance = _textbook_jackknife(design, solution, ways)
    elif len(ways) > 1:
        covariance = _two_way(design, solution, ways)
    elif not design.selection.clusters and (periods := design.selection.periods).count > 1:  # type: ignore[union-attr]
        covariance = _panel(design, solution, ways[0], Way(periods.count, periods_of))  # type: ignore[union-attr]
        described += ", plus what the periods add"
    else:
        covariance = corrected_jackknife(design, solution, jackknives(design, solution, ways)[0])
    notes = list(covariance.notes)
    if covariance.without_variance.size:
        notes.append(_LONE_CLUSTER)
    if choice.kind == "jackknife" and (fixed := design.held_fixed(clusters[0], by_jackknife=True)):
        notes.append(f"The jackknife does not refit {fixed} as it leaves each cluster out.")
    method = "corrected jackknife" if choice.adjust else choice.kind
    return replace(
        covariance,
        label=f"cluster-robust ({method}; {described})",
        n_clusters=tuple(groups.count for groups in clusters),
        notes=tuple(notes),
    )


def corrected_jackknife(
    design: Rows, solution: Solution, first: Jackknife, second: SecondWay | None = None
) -> CorrectedCovariance:
    meat = first.estimator.meat
    return CorrectedCovariance(
        kind="jackknife",
        label="",
        meat=meat if second is None else meat + second.groups.meat,
        without_variance=first.without_variance,
        first=first.estimator,
        second=second,
        mse=solution.rss / df_resid(design, solution),
    )


def df_resid(design: Rows, solution: Solution) -> int:
    return design.n_obs - solution.n_parameters - design.absorbed_df()


def _panel(design: Rows, solution: Solution, units: Way, periods: Way) -> AnyCovariance:
    by_unit, by_period, by_row = jackknives(design, solution, [units, periods, Way(design.n_obs)])
    totals = period_totals(design, solution)
    shocks = CommonShocks.of(by_period.moves, totals, solution.rss, design.timing.overlap)
    second = SecondWay(by_period.estimator, by_row.estimator, shocks)
    return corrected_jackknife(design, solution, by_unit, second)


def _two_way(design: Rows, solution: Solution, ways: list[Way]) -> AnyCovariance:
    """The way with more clusters comes first, since its variance is the better known."""
    *both, cells = ways
    if cells.count == design.n_obs:
        cells = Way(cells.count)
    ordered = [*sorted(both, key=lambda way: -way.count), cells]
    first, other, shared = jackknives(design, solution, ordered)
    return corrected_jackknife(
        design, solution, first, SecondWay(other.estimator, shared.estimator)
    )


def _cr1(design: Rows, solution: Solution, ways: list[Way]) -> AnyCovariance:
    parameters = solution.n_parameters + design.absorbed_df(clusters_of(design.selection))
    inflation = (design.n_obs - 1) / (design.n_obs - parameters)
    sums = group_scores(design, solution, [way.groups_of for way in ways if way.groups_of])
    meats = [part.T @ part * (inflation * len(part) / (len(part) - 1)) for part in sums]
    fewest = min(way.count for way in ways)
    return _combined(TextbookCovariance.with_df("CR1", "", meats[0], fewest - 1), meats, solution)


def _textbook_jackknife(design: Rows, solution: Solution, ways: list[Way]) -> AnyCovariance:
    """Its standard errors are as published; p-values and intervals use Hansen's scale and df."""
    parts = jackknives(design, solution, ways, is_exact=True)
    one_way = [
        replace(corrected_jackknife(design, solution, part), shows_correction=False)
        for part in parts[:2]
    ]
    if len(parts) == 1:
        return one_way[0]
    df, scale = np.min([way.of_coefficients for way in one_way], axis=0)
    covariance = TextbookCovariance(
        kind="jackknife",
        label="",
        meat=parts[0].estimator.meat,
        without_variance=np.concatenate([way.without_variance for way in one_way]),
        df=df,
        scale=scale,
    )
    return _combined(covariance, [part.estimator.meat for part in parts], solution)


def _combined(
    covariance: AnyCovariance, meats: list[FloatArray], solution: Solution
) -> AnyCovariance:
    """Cameron, Gelbach and Miller's: both ways, less the cells that they count twice."""
    if len(meats) == 1:
        return covariance
    meat = meats[0] + meats[1] - meats[2]
    if (quadratic_form(solution.unshifted_r_inverse, meat) > 0).all():
        return replace(covariance, meat=meat)
    note = "The two-way formula gave a negative variance, so the two one-way ones are added."
    return replace(covariance, meat=meats[0] + meats[1], notes=(note,))
