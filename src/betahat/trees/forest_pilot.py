"""A forest's settings, and the small pilot forests that choose those that are left out."""

import itertools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import sample_of
from betahat.formula.design import Design
from betahat.formula.stream import AnyDesign, Stream, rows_of
from betahat.trees.coder import Coder, drawn_from
from betahat.trees.forest_ground import Ground
from betahat.trees.limits import Limits

_PILOT_ROWS, _PILOT_TREES = 5_000, 40


@dataclass(frozen=True)
class ForestSettings:
    limits: Limits
    n_estimators: int | None
    subsample: float
    random_state: int


def draws_of(settings: ForestSettings, n_rows: int) -> int:
    return max(round(settings.subsample * n_rows), 1)


def _pilot_rows(rows: AnyDesign, rng: np.random.Generator) -> Design:
    chosen = sample_of(rows.n_rows, _PILOT_ROWS, rng)
    if isinstance(rows, Stream):
        columns = rows.columns
        pieces = rows.summed(
            lambda part: [
                rows_of(part, columns, part.selection.positions[drawn_from(part, chosen)])
            ]
        )
        return rows.design_of(pieces).restricted(np.arange(chosen.size))
    return rows if chosen.size == rows.n_rows else rows.restricted(chosen)


def choose_limits(
    rows: AnyDesign, settings: ForestSettings, n_features: int, rng: np.random.Generator
) -> Limits:
    """The leaf size and features per split that the caller left out, by small pilot forests."""
    given = settings.limits
    shares = [-(-n_features // 3), -(-2 * n_features // 3), n_features]
    is_sized = given.max_depth or given.max_leaf_nodes or given.min_samples_split
    pairs = itertools.product(shares, [1] if is_sized else [5, 1, 20])
    candidates = list(
        dict.fromkeys(
            given.filled(Limits(min_samples_leaf=leaf, max_features=count)) for count, leaf in pairs
        )
    )
    if len(candidates) == 1:
        return candidates[0]
    coder = Coder.of(pilot := _pilot_rows(rows, rng), "fine", rng)
    ground = Ground.of(coder, coder.piece(pilot), rows.n_jobs)
    draws = draws_of(settings, pilot.n_rows)
    seeds = rng.integers(2**62, size=_PILOT_TREES)

    def error(limits: Limits) -> float:
        bag = ground.bag(ground.grow(limits, draws, seeds, rows.n_jobs), seeds, draws, rows.n_jobs)
        return bag.tally().limiting_error(ground.weights)

    return min(candidates, key=error)
