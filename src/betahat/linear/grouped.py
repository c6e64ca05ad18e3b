"""One fit for each group of rows.

In least squares, well-conditioned groups with classical errors are solved many at a time. Any other
group gets an ordinary fit on its own rows, so that each result is what that group alone would give.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray, as_slice
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.progress import map_showing
from betahat.core.results import Plottable, inference_columns
from betahat.core.rows import RowsWithin, naming_rows
from betahat.core.threads import map_ordered
from betahat.data.column import Column, shown_values
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.ids import require_unrounded
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.absorbed import terms_absorbing
from betahat.design.assembly import assemble
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.response import NUMERIC, Accepted
from betahat.design.roles import Groups, Roles, read_roles
from betahat.design.streaming.fitting_pass import learners_in
from betahat.formula.terms import Terms
from betahat.lstsq.size import MAX_COLUMNS, require_width

_MOST_INFLATION = 1e4
LEAST_SQUARES_STATS = ("nobs", "df_resid", "sigma", "r2")
_NUMBERS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


class Estimator(NamedTuple):
    """What is fitted in each group, and what is kept of it."""

    title: str
    fit: Callable[[Design], Any]  # gives a model with coefficients and those stats
    stats: tuple[str, ...] = LEAST_SQUARES_STATS
    outcomes: Accepted = NUMERIC
    is_classical_ols: bool = False
    remark_on: Callable[[Any], str] = lambda _: ""


@dataclass(frozen=True, eq=False)
class _Batch:
    """The fits of several groups that have the same terms."""

    groups: IntArray
    blueprint: Blueprint
    numbers: FloatArray  # by the names in _NUMBERS, by group and by term
    stats: FloatArray  # by name, and by group

    @property
    def terms(self) -> tuple[str, ...]:
        return self.blueprint.column_names

    def without(self, group: int) -> "_Batch":
        is_kept = self.groups != group
        return _Batch(
            self.groups[is_kept], self.blueprint, self.numbers[:, is_kept], self.stats[:, is_kept]
        )


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFits(Plottable):
    """`failures` gives the reason for each group that could not be fitted."""

    formula: str
    _title: str
    _stat_names: tuple[str, ...]
    _remarks: dict[int, str]
    _key_columns: dict[str, Column]  # each group's value
    _batches: tuple[_Batch, ...]
    _reasons: dict[int, str]
    errors: str
    level: float
    n_rows: int
    n_unassigned: int  # rows that lack a group
    missing: dict[str, int]  # by column
    _frames: FrameKind

    @functools.cached_property
    def _keys(self) -> dict[str, Array]:
        """By column, each group's value."""
        return {name: np.asarray(shown_values(key)) for name, key in self._key_columns.items()}

    def _keyed(self, groups: IntArray, columns: dict[str, Any], is_frame: bool) -> dict[str, Any]:
        """A frame's keys have their own types; those that are printed are plain values."""
        keys = {
            f"{name}_" if name in columns else name: key.take(groups)
            if is_frame
            else self._keys[name][groups]
            for name, key in self._key_columns.items()
        }
        return keys | {name: values.copy() for name, values in columns.items()}

    @functools.cached_property
    def _coefficients(self) -> tuple[IntArray, dict[str, Any]]:
        groups = np.concatenate([batch.groups.repeat(len(batch.terms)) for batch in self._batches])
        order = np.argsort(groups, kind="stable")
        terms = np.concatenate(
            [np.tile(np.array(batch.terms, object), batch.groups.size) for batch in self._batches]
        )
        numbers = np.hstack([batch.numbers.reshape(len(_NUMBERS), -1) for batch in self._batches])
        columns = {
            "term": terms[order].tolist(),
            **dict(zip(_NUMBERS, numbers[:, order], strict=True)),
        }
        return groups[order], columns

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return self._keyed(*self._coefficients, is_frame=False)

    @property
    def coefficients(self) -> Frame:
        """The `by` columns, and then those of a coefficient table."""
        return make_frame(self._keyed(*self._coefficients, is_frame=True), self._frames)

    table = coefficients

    def _stats(self) -> tuple[IntArray, dict[str, Any]]:
        count = len(next(iter(self._keys.values())))
        values = np.full((len(self._stat_names), count), np.nan)
        for batch in self._batches:
            values[:, batch.groups] = batch.stats
        columns = {
            **dict(zip(self._stat_names, values, strict=True)),
            "failure": [self._reasons.get(group, "") for group in range(count)],
        }
        if self._remarks:
            columns["remark"] = [self._remarks.get(group, "") for group in range(count)]
        return np.arange(count), columns

    def _stat_columns(self) -> dict[str, Any]:
        """The columns of `stats`, by name."""
        return self._keyed(*self._stats(), is_frame=False)

    @property
    def stats(self) -> Frame:
        """For each group: nobs, df_resid, sigma and r2 or deviance and pseudo_r2, and any failure."""
        return make_frame(self._keyed(*self._stats(), is_frame=True), self._frames)

    @property
    def failures(self) -> dict[Any, str]:
        """For each group without a fit, the reason."""
        keys = (
            tuple(values[[group]].tolist()[0] for values in self._keys.values())
            for group in self._reasons
        )
        return {
            key[0] if len(key) == 1 else key: why
            for key, why in zip(keys, self._reasons.values(), strict=True)
        }


def _together(design: Design, codes: IntArray, level: float, members: IntArray) -> _Batch:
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
        numbers = np.array([columns[name].reshape(ones.shape) for name in _NUMBERS])
        stats = np.array([size * ones[:, 0], df * ones[:, 0], np.sqrt(rss / df), 1 - rss / tss])
    return _Batch(codes[members[is_sound, 0]], plan, numbers[:, is_sound], stats[:, is_sound])


def _all_at_once(
    terms: Terms, table: Table, roles: Roles, groups: Groups, level: float, n_jobs: int | None
) -> list[_Batch]:
    try:
        design = assemble(terms, table, roles, n_jobs, False)
        require_width(design, MAX_COLUMNS)
    except DataError:
        return []  # the fault may lie in a few groups only
    used, width = replace(groups, codes=design.selection.take(groups.codes)), design.blueprint.width
    batches = [batch for batch in used.batches(2 * block_rows(width)) if batch.shape[1] > width]
    return list(
        map_ordered(functools.partial(_together, design, used.codes, level), batches, n_jobs)
    )


def _rows_of(
    table: Table, names: tuple[str, ...], roles: Roles, rows: IntArray
) -> tuple[Table, Roles]:
    def part(column: Column | None) -> Column | None:
        return column and column.take(rows)

    group_table = Table.of_columns(
        {name: table.in_use(name).take(rows) for name in names}, rows.size
    )
    group_table.mixed_case, group_table.row_names = "keep", RowsWithin(table.row_names, rows)
    clusters = tuple(column.take(rows) for column in roles.cluster)
    return group_table, Roles(
        roles.names,
        part(roles.weights),
        clusters,
        part(roles.time),
        part(roles.unit),
        part(roles.frequency_weights),
    )


def _groups_by(table: Table, by: tuple[str, ...]) -> tuple[Groups, dict[str, Column], BoolArray]:
    """Rows that lack a group are given one more, at the end."""
    columns = [table.settled(name) for name in by]
    for name, column in zip(by, columns, strict=True):
        require_unrounded(column, name)
    is_lacking = np.logical_or.reduce([column.missing() for column in columns])
    if is_lacking.all():
        raise DataError(f"No row has a value for {' and '.join(by)}. Group by another column.")
    rows: Any = np.flatnonzero(~is_lacking) if is_lacking.any() else slice(None)
    groups = Groups.of("", columns[0].ids[rows])
    for other in (Groups.of("", column.ids[rows]) for column in columns[1:]):
        groups = Groups.of("", groups.codes * other.count + other.codes)
    codes = groups.codes
    if is_lacking.any():
        codes = np.full(table.n_rows, groups.count)
        codes[rows] = groups.codes
    examples = np.empty(groups.count + 1, np.int64)
    examples[codes] = np.arange(table.n_rows)
    keys = {name: column.take(examples[:-1]) for name, column in zip(by, columns, strict=True)}
    return Groups("", codes, groups.count + 1), keys, is_lacking


def fit_by_group(
    formula: str,
    data: Data,
    by: tuple[str, ...],
    vectors: dict[str, Any],
    absorb: Sequence[str],
    estimator: Estimator,
    level: float,
    n_jobs: int | None,
) -> GroupedFits:
    if not by:
        raise OptionError(f"{option('by')} names no column. Name one, or leave it out.")
    table = as_table(data)
    roles = read_roles(table, **vectors, formula=formula)
    terms = terms_absorbing(formula, table, (*roles.names.columns, *by), absorb)
    table.preload([*terms.column_names, *by])
    groups, keys, is_lacking = _groups_by(table, by)
    is_plain = estimator.is_classical_ols and not (
        absorb or roles.cluster or roles.time or roles.frequency_weights or learners_in(terms.nodes)
    )
    batches = _all_at_once(terms, table, roles, groups, level, n_jobs) if is_plain else []
    remarks = {}
    batches = [fits.without(groups.count - 1) for fits in batches]
    is_due = np.arange(groups.count) < groups.count - 1
    for batch in batches:
        is_due[batch.groups] = False
    kinds, reasons = {"classical"} if any(fits.groups.size for fits in batches) else set(), {}

    def alone(rows: IntArray) -> None:
        group = int(groups.codes[rows[0]])
        try:
            group_table, group_roles = _rows_of(table, terms.column_names, roles, rows)
            with naming_rows(group_table.row_names):
                design = assemble(terms, group_table, group_roles, 1, False, estimator.outcomes)
            model = estimator.fit(design)
        except (DataError, OptionError) as error:
            reasons[group] = str(error)
            return
        columns = model._coefficient_columns()
        numbers = np.array([columns[name] for name in _NUMBERS])
        stats = np.array([[getattr(model.stats, name)] for name in estimator.stats], np.float64)
        if remark := estimator.remark_on(model):
            remarks[group] = remark
        batches.append(_Batch(np.array([group]), model._blueprint, numbers[:, None], stats))
        kinds.add(model.errors)

    is_single = (
        (groups.sizes == 1) & (roles.frequency_weights is None) & (estimator.outcomes == NUMERIC)
    )
    for group in np.flatnonzero(is_due & is_single).tolist():
        is_due[group], reasons[group] = False, "It has only one row, and a fit needs more."
    if is_due.any():
        due = np.flatnonzero(is_due[groups.codes])
        members = (
            rows for batch in Groups.of("", groups.codes[due]).batches(due.size) for rows in batch
        )
        map_showing("Fitting groups", alone, [due[rows] for rows in members], 1)
    if not kinds:
        raise DataError(f"No group could be fitted. For the first: {reasons[min(reasons)]}")
    named = [
        *((name, table.raw(name)) for name in (*by, *terms.column_names)),
        *roles.named_columns(),
    ]
    is_whole = (
        not roles.frequency_weights
        and sum(group_table.stats[0].sum() for group_table in batches) == table.n_rows
    )
    missing = (
        {}
        if is_whole
        else {name: count for name, column in named if (count := int(column.missing().sum()))}
    )
    return GroupedFits(
        terms.text,
        estimator.title,
        estimator.stats,
        remarks,
        keys,
        tuple(batches),
        dict(sorted(reasons.items())),
        " or ".join(sorted(kinds)),
        level,
        table.n_rows
        if roles.frequency_weights is None
        else int(np.nansum(roles.frequency_weights.values)),
        int(is_lacking.sum()),
        missing,
        table.frames,
    )
