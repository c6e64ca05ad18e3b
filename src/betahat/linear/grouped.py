"""One fit for each group of rows.

In least squares, well-conditioned groups with classical errors are solved many at a time. Any other
group gets an ordinary fit on its own rows, so that each result is what that group alone would give.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.progress import map_showing
from betahat.core.results import Plottable
from betahat.core.rows import naming_rows
from betahat.data.column import Column, shown_values
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.ids import require_unrounded
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.absorbed import terms_absorbing
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.response import NUMERIC, Accepted
from betahat.design.roles import Groups, Roles, read_roles
from betahat.design.streaming.fitting_pass import learners_in
from betahat.linear.grouped_batches import NUMBERS, Batch, all_at_once, refuse_saturated
from betahat.linear.grouped_rows import (
    GroupRows,
    evaluator_of_all,
    group_table,
    members_of,
    shared_inputs,
)

LEAST_SQUARES_STATS = ("nobs", "df_resid", "sigma", "r2")


class Estimator(NamedTuple):
    """What is fitted in each group, and what is kept of it."""

    title: str
    fit: Callable[[Design], Any]  # gives a model with coefficients and those stats
    stats: tuple[str, ...] = LEAST_SQUARES_STATS
    outcomes: Accepted = NUMERIC
    is_classical_ols: bool = False
    remark_on: Callable[[Any], str] = lambda _: ""


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFits(Plottable):
    """`failures` gives the reason for each group that could not be fitted."""

    formula: str
    _title: str
    _stat_names: tuple[str, ...]
    _remarks: dict[int, str]
    _key_columns: dict[str, Column]  # each group's value
    _batches: tuple[Batch, ...]
    _reasons: dict[int, str]
    errors: str
    level: float
    n_rows: int
    n_unassigned: int  # rows that lack a group
    missing: dict[str, int]  # by column
    _frames: FrameKind
    _rows: GroupRows

    @property
    def fitted(self) -> FloatArray:
        """For every row of the data, in its order, from its own group's fit; NaN if that did not use it."""
        return self._rows.training(wants_residuals=False)

    @property
    def residuals(self) -> FloatArray:
        """The outcome less `fitted`, for every row of the data."""
        return self._rows.training(wants_residuals=True)

    def predict(self, data: Data) -> FloatArray:
        """Each row's prediction by its own group's fit. A group that was not in the data is an error."""
        return self._rows.predict(data)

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
        numbers = np.hstack([batch.numbers.reshape(len(NUMBERS), -1) for batch in self._batches])
        columns = {
            "term": terms[order].tolist(),
            **dict(zip(NUMBERS, numbers[:, order], strict=True)),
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


def _roles_of(roles: Roles, rows: IntArray) -> Roles:
    def part(column: Column | None) -> Column | None:
        return column and column.take(rows)

    clusters = tuple(column.take(rows) for column in roles.cluster)
    return Roles(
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
    everyone = evaluator_of_all(table, terms.nodes, roles.time, roles.unit or Column(groups.codes))
    learns = not all(map(everyone.is_cross_section, learners_in(terms.nodes)))
    is_plain = estimator.is_classical_ols and not (
        absorb or roles.cluster or roles.time or roles.frequency_weights or learns
    )
    batches, together = (
        all_at_once(terms, table, roles, groups, level, n_jobs) if is_plain else ([], None)
    )
    remarks, models, inputs = {}, {}, dict[str, Column]()
    is_due = np.arange(groups.count) < groups.count - 1
    for batch in batches:
        is_due[batch.groups] = False
    kinds, reasons = {"classical"} if any(fits.groups.size for fits in batches) else set(), {}

    def alone(rows: IntArray) -> None:
        group = int(groups.codes[rows[0]])
        try:
            part = group_table(table, inputs, rows)
            with naming_rows(part.row_names):
                design = assemble(terms, part, _roles_of(roles, rows), 1, False, estimator.outcomes)
            models[group] = model = estimator.fit(design)
        except (DataError, OptionError) as error:
            reasons[group] = str(error)
            return
        columns = model._coefficient_columns()
        numbers = np.array([columns[name] for name in NUMBERS])
        stats = np.array([[getattr(model.stats, name)] for name in estimator.stats], np.float64)
        if remark := estimator.remark_on(model):
            remarks[group] = remark
        batches.append(Batch(np.array([group]), model._blueprint, numbers[:, None], stats))
        kinds.add(model.errors)

    is_single = (
        (groups.sizes == 1) & (roles.frequency_weights is None) & (estimator.outcomes == NUMERIC)
    )
    for group in np.flatnonzero(is_due & is_single).tolist():
        is_due[group], reasons[group] = False, "It has only one row, and a fit needs more."
    if together is not None:
        refuse_saturated(together.design, groups, is_due, reasons)
    if is_due.any():
        inputs |= shared_inputs(everyone, terms.nodes, roles.names.time in by)
        inputs |= {name: table.in_use(name) for name in terms.column_names}
        map_showing("Fitting groups", alone, list(members_of(groups.codes, is_due)), 1)
    if not kinds:
        raise DataError(f"No group could be fitted. For the first: {reasons[min(reasons)]}")
    named = [
        *((name, table.raw(name)) for name in (*by, *terms.column_names)),
        *roles.named_columns(),
    ]
    is_whole = (
        not roles.frequency_weights
        and sum(batch.stats[0].sum() for batch in batches) == table.n_rows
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
        GroupRows(
            table,
            terms.nodes[1:],
            roles.names,
            keys,
            groups.codes,
            together,
            models,
            everyone.learned,
        ),
    )
