"""Least squares on many groups at a time, from their moments."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, as_slice
from betahat.core.errors import DataError
from betahat.core.results import inference_columns
from betahat.core.threads import map_ordered
from betahat.data.table import Table
from betahat.design.assembly import assemble
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.roles import Groups, Roles
from betahat.formula.terms import Terms
from betahat.linear.grouped_rows import (
    Together,
)
from betahat.lstsq.size import MAX_COLUMNS, require_width

_MOST_INFLATION = 1e4
_MOST_RANKED = 30  # rows of a group; larger groups are few enough to try
NUMBERS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


@dataclass(frozen=True, eq=False)
class Batch:
    """The fits of several groups that have the same terms."""

    groups: IntArray
    blueprint: Blueprint
    numbers: FloatArray  # by the names in NUMBERS, by group and by term
    stats: FloatArray  # by name, and by group

    @property
    def terms(self) -> tuple[str, ...]:
        return self.blueprint.column_names

    def without(self, group: int) -> "Batch":
        is_kept = self.groups != group
        return Batch(
            self.groups[is_kept], self.blueprint, self.numbers[:, is_kept], self.stats[:, is_kept]
        )


def _together(design: Design, codes: IntArray, level: float, members: IntArray) -> Batch:
    """Of groups of one size, those that their moments solve to nearly full precision."""
    (count, size), plan = members.shape, design.blueprint
    first, width = int(plan.intercept), plan.width
    block = design.block(as_slice(members.ravel()), np.zeros(width + 1), weighted=False).reshape(
        -1, count, size
    )
    shift = block[:, :, 0] * first
    shift[0] = 0.0
    block[first:] -= shift[first:, :, None]
    if design.selection.weights is not None:
        block *= np.sqrt(design.selection.weights[members])
    stacked = block.swapaxes(0, 1)
    with np.errstate(all="ignore"):
        cross = stacked @ stacked.mT
        lengths = np.sqrt(np.diagonal(cross, axis1=1, axis2=2))
        cosines = np.nan_to_num(
            cross / lengths[:, None] / lengths[..., None], posinf=0.0, neginf=0.0
        )
        is_sound = (np.linalg.slogdet(cosines)[1] > -30 - width) & (
            (lengths > 1e-100) & (lengths < 1e100)
        ).all(axis=1)
        cosines[~is_sound] = np.eye(width + 1)
        inverse = np.linalg.inv(cosines)  # with the outcome, so that its last row holds the fit
        left = 1 / inverse[:, -1, -1]
        slopes = -inverse[:, -1, :-1] * left[:, None]
        spread = inverse[:, :-1, :-1] - slopes[:, None] * slopes[..., None] / left[:, None, None]
        inflation = np.diagonal(inverse, axis1=1, axis2=2)
        is_sound &= (inflation.min(axis=1) > 0.99) & (inflation.max(axis=1) < _MOST_INFLATION)
        estimate, rss = slopes * lengths[:, -1:] / lengths[:, :-1], left * np.square(lengths[:, -1])
        variance = np.diagonal(spread, axis1=1, axis2=2) / np.square(lengths[:, :-1])
        tss = cross[:, -1, -1] - first * np.square(cross[:, 0, -1]) / cross[:, 0, 0]
        if first:
            origin = np.vstack([np.ones(count), -shift[1:-1]]).T
            estimate[:, 0] = shift[-1] + np.vecdot(origin, estimate)
            origin /= lengths[:, :-1]
            variance[:, 0] = np.vecdot(origin, (spread @ origin[..., None])[..., 0])
        df, ones = size - width, np.ones(estimate.shape)
        errors = np.sqrt(variance * (rss / df)[:, None]).ravel()
        columns = inference_columns(
            None, estimate.ravel(), errors, df * ones.ravel(), level, ones.ravel()
        )
        numbers = np.array([columns[name].reshape(ones.shape) for name in NUMBERS])
        stats = np.array([size * ones[:, 0], df * ones[:, 0], np.sqrt(rss / df), 1 - rss / tss])
    return Batch(codes[members[is_sound, 0]], plan, numbers[:, is_sound], stats[:, is_sound])


def all_at_once(
    terms: Terms, table: Table, roles: Roles, groups: Groups, level: float, n_jobs: int | None
) -> tuple[list[Batch], Together | None]:
    try:
        design = assemble(terms, table, roles, n_jobs, False)
        require_width(design, MAX_COLUMNS)
    except DataError:
        return [], None  # the fault may lie in a few groups only
    used, width = replace(groups, codes=design.selection.take(groups.codes)), design.blueprint.width
    batches = [batch for batch in used.batches(2 * block_rows(width)) if batch.shape[1] > width]
    fits = map_ordered(functools.partial(_together, design, used.codes, level), batches, n_jobs)
    solved = [batch.without(groups.count - 1) for batch in fits]  # the rows that lack a group
    estimates = np.full((groups.count, width), np.nan)
    for batch in solved:
        estimates[batch.groups] = batch.numbers[0]
    return solved, Together(design, estimates)


def refuse_saturated(
    design: Design, groups: Groups, is_due: BoolArray, reasons: dict[int, str]
) -> None:
    """Small groups whose rows a fit would pass through exactly, which is slow to find one by one."""
    used, width = replace(groups, codes=design.selection.take(groups.codes)), design.blueprint.width
    if not (is_due & (used.sizes <= width)).any():
        return
    for members in used.batches(block_rows(width)):
        if (size := members.shape[1]) <= min(width, _MOST_RANKED):
            block = design.block(members.ravel(), np.zeros(width + 1), weighted=False)[:-1]
            ranks = np.linalg.matrix_rank(block.T.reshape(-1, size, width), rtol=1e-6)
            saturated = used.codes[members[ranks == size, 0]]
            why = f"Too few rows: {size} used, and a fit needs more rows than coefficients."
            reasons |= dict.fromkeys(saturated[is_due[saturated]].tolist(), why)
            is_due[saturated] = False
