"""The rows on which boosting tests itself, as a role for each row in each fold."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, IntArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.resampling.folds import Fold, Holdout, choose_scheme, inner_folds, split
from betahat.resampling.segments import Segments, holdout_segments, segments_of
from betahat.trees.engine.kernels.booster import TRAINING, UNUSED, VALIDATION

MOST_ROWS_FOR_FOLDS = 15_000
_FEWEST_ROWS = 10
_N_SPLITS = 6


class Folds(NamedTuple):
    """`roles` has, for each fold, a role for each segment; or for each row, if none gives those."""

    roles: list[Array]
    segment: Callable[[Design], IntArray] | None = None

    def by_row(self, segments: Array) -> list[Array]:
        return [roles if self.segment is None else roles[segments] for roles in self.roles]


def _roles(count: int, fold: Fold) -> Array:
    roles = np.full(count, UNUSED, np.uint8)
    roles[fold.train], roles[fold.test] = TRAINING, VALIDATION
    return roles


def _inner_segments(stream: Rows, random_state: int) -> Segments | None:
    stream.require_time_order()
    try:
        return segments_of(stream, choose_scheme(stream, None, _N_SPLITS), random_state)
    except DataError:
        return None


def stopping_folds(rows: Rows, random_state: int) -> Folds:
    """Over time, only the latest rows can say when to stop."""
    wants_one = rows.selection.periods is not None or rows.n_rows > MOST_ROWS_FOR_FOLDS
    return _folds(rows, random_state, wants_one)


def calibration_folds(rows: Rows, random_state: int) -> Folds:
    """A quantile is judged by the few rows beyond it, so a small table holds out all that it can."""
    return _folds(rows, random_state, wants_one=rows.n_rows > MOST_ROWS_FOR_FOLDS)


def _folds(rows: Rows, random_state: int, wants_one: bool) -> Folds:
    """There are none if the data is too small to split."""
    if rows.n_rows < _FEWEST_ROWS:
        return Folds([])
    holdout = Holdout(0.2 if rows.n_rows < 100_000 else 0.1)
    if (whole := rows.only_part) is not None:
        folds = inner_folds(whole, _N_SPLITS, random_state)
        if folds and wants_one:
            folds = split(whole, holdout, random_state)
        return Folds(list(map(functools.partial(_roles, rows.n_rows), folds)))
    if (segments := _inner_segments(rows, random_state)) is None:
        return Folds([])
    if wants_one:
        segments = holdout_segments(rows, holdout, random_state)
    return Folds([_roles(segments.count, fold) for fold in segments.folds], segments.label)
