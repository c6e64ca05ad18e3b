"""The random terms on a table: each row's level of each grouping, and the columns that vary by it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.errors import DataError, FormulaError
from betahat.core.rows import naming_rows
from betahat.core.tags import tagged
from betahat.data.table import Table
from betahat.design.assembly import assemble
from betahat.design.blueprint import Blueprint, Variable
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE, Encoded, encode_new, evaluator_for
from betahat.design.learning import learn_encoding, learn_variable
from betahat.design.response import ANY_OUTCOME
from betahat.design.roles import Roles
from betahat.formula.evaluate import Evaluator
from betahat.formula.grammar import parse
from betahat.formula.outcomes import sides_of
from betahat.formula.random_terms import RandomTerm, joined, split_random
from betahat.formula.terms import Terms, check_columns, expand
from betahat.lstsq.moments import upper_factor
from betahat.model.new_rows import columns_read

MOST_COLUMNS = 12  # of a grouping, whose covariance then has 78 entries
_REPEATED = 1e-7  # of a column's length, which is all that the earlier ones leave


def fixed_terms(formula: str, names: tuple[str, ...], reserved: Sequence[str] = ()) -> Terms:
    """A dot leaves out the groups. The text stays the whole formula, from which a refit starts."""
    fixed, random = split_random(formula)
    for term in random:
        check_columns(term.factor, names)
    groups = (name for term in random for name in term.factor.column_names())
    return replace(expand(fixed, names, (*reserved, *groups)), text=parse(formula).text)


def _varying_terms(term: RandomTerm, formula: str, table: Table) -> Terms:
    return expand(f"{sides_of(formula)[0].text} ~ {term.effects}", table.names)


def with_groups(formula: str, table: Table, reserved: Sequence[str] = ()) -> Terms:
    """The fixed terms, with every variable of the random ones after their own."""
    fixed = fixed_terms(formula, table.names, reserved)
    variables = list(fixed.variables)
    for term in split_random(formula)[1]:
        variables += [*_varying_terms(term, formula, table).variables, term.factor]
    return replace(fixed, variables=tuple(dict.fromkeys(variables)))


def mixed_design(formula: str, table: Table, roles: Roles, n_jobs: int | None) -> Design:
    """The design of the fixed effects, on the rows that have all that the random terms need too."""
    fixed = fixed_terms(formula, table.names, roles.names.columns)
    every = with_groups(formula, table, roles.names.columns)
    for node in every.smooths:
        raise FormulaError(
            f"{node.text} is a smooth, and no model takes both smooths and random terms. For a curve"
            f" in a mixed model, write ns({node.children[0].text}, df = 4)."
        )
    whole = assemble(every, table, roles, n_jobs, False, ANY_OUTCOME)
    count = len(fixed.variables)
    blueprint = replace(whole.blueprint, variables=whole.blueprint.variables[:count])
    encoded = Encoded(blueprint, whole.encoded.values[:count], whole.encoded.offset)
    return replace(whole, terms=fixed, encoded=encoded)


@tagged("VaryingColumns")
@dataclass(frozen=True, eq=False)
class VaryingColumns:
    """The left side of one bar. The fit sees its columns less `shift`, and times `whitening`.

    That frees it of their units and, where their effects may be correlated, of their origins.
    """

    blueprint: Blueprint
    is_correlated: bool
    shift: FloatArray
    whitening: FloatArray

    @property
    def to_user(self) -> FloatArray:
        """From the effects of the fit's columns to those of the formula's."""
        matrix = self.whitening.T.copy()
        matrix[0] -= self.shift @ self.whitening.T
        return matrix

    @property
    def is_free(self) -> FloatArray:
        """Ones where the Cholesky factor of the effects' covariance has a parameter."""
        return np.tri(self.shift.size) if self.is_correlated else np.eye(self.shift.size)

    def of(self, encoded: Encoded, n_rows: int) -> FloatArray:
        return self.whitening @ _columns(encoded, n_rows, self.shift)


def _columns(encoded: Encoded, n_rows: int, shift: FloatArray) -> FloatArray:
    encoded.fill(slice(0, n_rows), columns := np.empty((shift.size, n_rows)), shift)
    return columns


class GroupRows(NamedTuple):
    """For some rows: each one's level, negative if that is new, and a line for each varying column."""

    codes: IntArray
    columns: FloatArray

    def take(self, rows: IntArray | slice) -> "GroupRows":
        return GroupRows(self.codes[rows], self.columns[:, rows])


@tagged("Grouping")
@dataclass(frozen=True, eq=False)
class Grouping:
    """All the random terms that have one factor after the bar."""

    name: str
    factor: Variable
    parts: tuple[VaryingColumns, ...]

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.blueprint.column_names)

    @property
    def n_levels(self) -> int:
        return len(self.factor.levels)

    @property
    def to_user(self) -> FloatArray:
        return np.asarray(block_diag(*(part.to_user for part in self.parts)))

    @property
    def is_free(self) -> FloatArray:
        return np.asarray(block_diag(*(part.is_free for part in self.parts)))

    @property
    def level_columns(self) -> tuple[str, ...]:
        """The data's columns that say which level a row has."""
        return parse(self.factor.name).column_names()

    @property
    def columns_read(self) -> list[str]:
        varying = (name for part in self.parts for name in columns_read(part.blueprint))
        return [*self.level_columns, *varying]

    def on(self, table: Table, has_levels: bool = True) -> GroupRows:
        """Every row of a table. The columns are NaN in a row that lacks a value."""
        lines, codes = [], np.full(table.n_rows, UNSEEN_CODE)
        with naming_rows(table.row_names):
            for part in self.parts:
                encoded, unusable = encode_new(part.blueprint, table)
                lines.append(np.where(unusable, np.nan, part.of(encoded, table.n_rows)))
            if has_levels:
                labels = evaluator_for(self.parts[0].blueprint, table).labels(
                    parse(self.factor.name)
                )
                known = [self.factor.codes.get(level, UNSEEN_CODE) for level in labels.levels]
                codes = np.array([*known, UNSEEN_CODE])[labels.values]
        return GroupRows(codes, np.vstack(lines))

    def validate(self) -> None:
        for part in self.parts:
            width = part.blueprint.width
            require_shapes((part.shift, (width,)), (part.whitening, (width, width)))


def _repeats(text: str) -> DataError:
    return DataError(
        f"In {text}, a column is constant or repeats the others, so its variance cannot be told from"
        " theirs. Remove it; a term has an intercept unless it starts with 0 +."
    )


def _root_of(columns: FloatArray, design: Design, text: str) -> FloatArray:
    """The lower triangle whose product with its transpose is the columns' weighted cross products."""
    weighted = design.weigh(design.selection.take(columns).copy(), slice(None))
    if np.isnan(weighted).any():
        raise DataError(f"{text} lacks values in some of the rows in use. Drop those rows first.")
    root = upper_factor(weighted.T).T
    if (
        root.shape[1] < len(root)
        or not (np.abs(root.diagonal()) > _REPEATED * np.linalg.norm(root, axis=1)).all()
    ):
        raise _repeats(text)
    return np.asarray(root * np.sign(root.diagonal()))


def _learn_columns(
    term: RandomTerm, design: Design, evaluator: Evaluator, keep: np.ndarray, n_levels: int
) -> tuple[VaryingColumns, FloatArray]:
    """An average level gets columns of unit length."""
    terms, n_rows = _varying_terms(term, design.blueprint.formula, design.table), keep.size
    values = [evaluator.column(node) for node in terms.variables]
    encoded = learn_encoding(
        terms, design.blueprint.outcome, evaluator, design.roles, values, None, keep, False
    )
    if not 0 < (width := encoded.blueprint.width) <= MOST_COLUMNS:
        raise FormulaError(
            f"{term.text} lets {width:,} columns vary, and there must be 1 to {MOST_COLUMNS}. For a"
            " factor f with many levels, write (1 | g) + (1 | g:f)."
        )
    columns, shift = _columns(encoded, n_rows, np.zeros(width)), np.zeros(width)
    if terms.intercept and term.is_correlated:
        shift[1:] = design.selection.take(columns[1:]).mean(axis=1)
        columns -= shift[:, None]
    root = _root_of(columns, design, term.text) / np.sqrt(n_levels)
    if not term.is_correlated:
        root = np.diag(np.linalg.norm(root, axis=1))
    whitening = solve_triangular(root, np.eye(width), lower=True)
    part = VaryingColumns(encoded.blueprint, term.is_correlated, shift, whitening)
    return part, whitening @ columns


def _require_enough(name: str, n_levels: int, width: int, design: Design) -> None:
    if n_levels < 2:
        raise DataError(
            f"{name} has one level in the {design.n_rows:,} rows used, so it has no variance."
            " Remove its term."
        )
    if n_levels * (1 if design.is_training_fold else width) >= design.n_rows:
        cure = "Remove its term" if n_levels >= design.n_rows else "Let fewer slopes vary"
        raise DataError(
            f"{name} would have {n_levels * width:,} random effects for {design.n_rows:,} rows, so"
            f" they could not be told from the residuals. {cure}, or collect more rows of each."
        )


def _learn_grouping(terms: Sequence[RandomTerm], design: Design) -> tuple[Grouping, GroupRows]:
    keep = design.selection.marks(design.table.n_rows)
    evaluator = Evaluator(design.table, {}, keep, design.evaluator.timeline)
    name, node = terms[0].grouping, terms[0].factor
    factor, codes = learn_variable(node, evaluator.labels(node), keep, False)
    if (codes[keep] < 0).any():
        raise DataError(f"{name} is missing in some of the rows in use. Drop those rows first.")
    n_levels = len(factor.levels)
    _require_enough(name, n_levels, 1, design)
    parts, lines = zip(
        *(_learn_columns(term, design, evaluator, keep, n_levels) for term in terms), strict=True
    )
    _require_enough(name, n_levels, max(map(len, lines)), design)
    columns = np.vstack(lines)
    if len(terms) > 1:
        _root_of(columns, design, joined(terms[0].text, tuple(terms[1:])))
    return Grouping(name, factor, parts), GroupRows(codes.astype(np.int64), columns)


def learn_groupings(design: Design) -> Iterator[tuple[Grouping, GroupRows]]:
    """Those of the design's formula, learned from its rows, each with every row of its table.

    The one with the most levels is first, which is the order that keeps the Cholesky factor sparse.
    """
    by_factor: dict[frozenset[object], list[RandomTerm]] = {}
    for term in split_random(design.blueprint.formula)[1]:
        by_factor.setdefault(frozenset(term.groups), []).append(term)
    learned = [_learn_grouping(terms, design) for terms in by_factor.values()]
    return iter(sorted(learned, key=lambda pair: -pair[0].n_levels))
