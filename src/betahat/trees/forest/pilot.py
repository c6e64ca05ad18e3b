"""A forest's settings, and the small pilot forests that choose those that are left out."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import sample_of
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.trees.binning.bin_mapper import BinMapper, drawn_from
from betahat.trees.engine.limits import Limits
from betahat.trees.forest.binned_data import BinnedData, ForestPlan

_PILOT_ROWS, _PILOT_TREES = 5_000, 40
_LEAST_LEAF = 2  # a leaf of one row would put that row's outcome in the saved model
_FINEST_SAMPLE = 1.5  # draws for each row


@tagged("ForestSettings")
@dataclass(frozen=True)
class ForestSettings:
    limits: Limits
    n_estimators: int | None
    subsample: float
    random_state: int


def plan_of(settings: ForestSettings, limits: Limits, n_rows: int, n_classes: int) -> ForestPlan:
    """Leaves of two rows are coarser than leaves of one. Where the pilot wants them that small,
    larger samples and random cuts in half the trees make up for it."""
    is_finest = not _is_sized(settings.limits) and limits.min_samples_leaf == _LEAST_LEAF
    share = _FINEST_SAMPLE if is_finest and settings.subsample == 1 else settings.subsample
    return ForestPlan(limits, max(round(share * n_rows), 1), is_finest, n_classes)


def _is_sized(given: Limits) -> bool:
    return replace(given, max_features=None) != Limits()


def _pilot_rows(rows: Rows, rng: np.random.Generator) -> Design:
    chosen = sample_of(rows.n_rows, _PILOT_ROWS, rng)
    if chosen.size == rows.n_rows and rows.only_part is not None:
        return rows.only_part
    return rows.picked(lambda part: drawn_from(part, chosen)).restricted(np.arange(chosen.size))


def choose_limits(
    rows: Rows, settings: ForestSettings, n_features: int, rng: np.random.Generator
) -> Limits:
    """The leaf size and features per split that the caller left out, by small pilot forests."""
    given, n_classes = settings.limits, len(rows.blueprint.outcome.classes)
    shares = [-(-n_features // 3), -(-2 * n_features // 3), n_features]
    if n_classes:  # calibration makes up for the timid votes that few features give
        root = math.isqrt(n_features)
        shares = [root, min(2 * root, n_features), max(min(2 * root, n_features), shares[0])]
    pairs = itertools.product(shares, [_LEAST_LEAF] if _is_sized(given) else [5, _LEAST_LEAF, 20])
    candidates = list(
        dict.fromkeys(
            given.filled(Limits(min_samples_leaf=leaf, max_features=count)) for count, leaf in pairs
        )
    )
    if len(candidates) == 1:
        return candidates[0]
    mapper = BinMapper.of(pilot := _pilot_rows(rows, rng), "fine", rng)
    data = BinnedData.of(mapper, mapper.piece(pilot), rows.n_jobs)
    seeds = rng.integers(2**62, size=_PILOT_TREES)

    def error(limits: Limits) -> float:
        plan = plan_of(settings, limits, pilot.n_rows, n_classes)
        bag = data.bag(data.grow(plan, seeds, rows.n_jobs), seeds, plan.draws, rows.n_jobs)
        return bag.limiting_error()

    return min(candidates, key=error)
