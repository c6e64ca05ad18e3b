"""Growing a forest and, for classes, calibrating its votes on rows that did not cast them."""

import functools
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import quiet_blas
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.model.votes import VoteCalibration, calibration_rows
from betahat.resampling.folds import generator, inner_folds
from betahat.trees.binning.bin_mapper import BinMapper
from betahat.trees.binning.features import Feature, feature_matrix
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import Limits
from betahat.trees.forest.binned_data import BinnedData, ForestPlan, on_binned_data
from betahat.trees.forest.out_of_bag import Tally, means_of
from betahat.trees.forest.pilot import ForestSettings, choose_limits, plan_of

_FOLDS, _TREES_PER_FOLD, _ROWS_PER_FOLD = 5, 30, 2_000


class GrownForest(NamedTuple):
    features: tuple[Feature, ...]
    trees: Trees
    seeds: IntArray
    limits: Limits
    calibration: VoteCalibration | None


class _Ballot(NamedTuple):
    """Some rows' classes and weights, and the sums of their votes, with the trees' number last."""

    sums: FloatArray
    classes: FloatArray
    weights: FloatArray


def _grown(
    plan: ForestPlan, data: BinnedData, seeds: IntArray, n_jobs: int | None
) -> tuple[tuple[Feature, ...], Trees, _Ballot | None]:
    if not plan.n_classes:
        return data.binned.features, data.grow(plan, seeds, n_jobs), None
    rows, weights = calibration_rows(data.outcome, data.weights)
    tally = Tally(rows, data.binned.values(rows), np.zeros((plan.n_classes + 1, rows.size)))
    trees = data.grow(plan, seeds, n_jobs, tally)
    return data.binned.features, trees, _Ballot(tally.sums, data.outcome[rows], weights)


def _held_out_ballot(
    design: Design, settings: ForestSettings, limits: Limits, seeds: IntArray
) -> _Ballot | None:
    """From small forests that saw no related row, which out of bag would make the votes look sure."""
    ballots, all_weights = [], design.relative_weights()
    for fold in inner_folds(design, _FOLDS, settings.random_state):
        part = design.restricted(fold.train)
        mapper = BinMapper.of(part, "fine", generator(settings.random_state))
        data = BinnedData.of(mapper, mapper.piece(part), design.n_jobs)
        plan = plan_of(settings, limits, part.n_rows, len(part.blueprint.outcome.classes))
        trees = data.grow(plan, seeds[:_TREES_PER_FOLD], design.n_jobs)
        classes = design.observed(fold.test)
        chosen, weights = calibration_rows(classes, all_weights[fold.test], _ROWS_PER_FOLD)
        rows = design.selection.positions[fold.test[chosen]]
        sums = trees.sums(feature_matrix(data.binned.features, part.encoded, rows, rows.size))[:, 0]
        ballots.append((np.vstack([sums, sums.sum(axis=0)]), classes[chosen], weights))
    return _Ballot(*map(np.hstack, zip(*ballots, strict=True))) if ballots else None


def grow_forest(rows: Rows, settings: ForestSettings) -> GrownForest:
    rng, n_classes = generator(settings.random_state), len(rows.blueprint.outcome.classes)
    mapper, calibration = BinMapper.of(rows, "fine", rng), None
    seeds = rng.integers(
        2**62, size=settings.n_estimators or (300 if rows.n_rows < 20_000 else 100)
    )
    with quiet_blas(rows.n_rows):
        limits = choose_limits(rows, settings, len(mapper.features), rng)
        work = functools.partial(_grown, plan_of(settings, limits, rows.n_rows, n_classes))
        shares = on_binned_data(rows, mapper, work, seeds, seeds.size)
        if ballots := [ballot for *_, ballot in shares if ballot is not None]:
            ballot = ballots[0]._replace(sums=np.sum([each.sums for each in ballots], axis=0))
            if rows.role_names.time or rows.role_names.cluster:
                ballot = _held_out_ballot(rows.sampled, settings, limits, seeds) or ballot
            calibration = VoteCalibration.of(means_of(ballot.sums), ballot.classes, ballot.weights)
    trees = Trees.joined([trees for _, trees, _ in shares])
    return GrownForest(shares[0][0], trees, seeds, limits, calibration)
