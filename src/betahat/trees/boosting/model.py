"""Gradient boosting: shallow trees, each fitted to what the earlier ones left."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import is_command, option
from betahat.core.errors import OptionError, suggest
from betahat.core.options import number_in, one_of, strict_options, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.core.threads import quiet_blas
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.losses import LOSSES
from betahat.model.base import attached
from betahat.resampling.folds import generator
from betahat.trees.base import TreeModel, tree_design
from betahat.trees.binning.bin_mapper import BinMapper
from betahat.trees.binning.features import features_of
from betahat.trees.boosting.blending import Job, Member, fit_members
from betahat.trees.boosting.folds import Folds, calibration_folds, stopping_folds
from betahat.trees.boosting.presets import BoostSettings
from betahat.trees.distributed.boosting import boost_on_workers, require_mergeable
from betahat.trees.distributed.partitions import cluster_of
from betahat.trees.engine.limits import MAX_TREES, MaxFeatures, check_limits
from betahat.trees.network import Network


@tagged("Boosted")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Boosted(TreeModel):
    """Boosted trees: one sequence, or by default a blend of several members."""

    _settings: BoostSettings
    _members: tuple[Member, ...]
    validation_loss: float  # of the blend, on the rows that chose its size; NaN if none did
    _held_out_errors: FloatArray | None = field(default=None, metadata=NOT_SAVED)

    kind = "boost"

    def _refit(self, design: Design) -> "Boosted":
        return fit_boost(design, self._settings)

    def _validate(self) -> None:
        super()._validate()
        if self._settings.loss not in LOSSES:
            raise ValueError("its loss is not one that this betahat knows")

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return self._settings.objective.inverse_link(super()._predict_encoded(encoded, rows, count))

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        return self._held_out_errors

    @property
    def learning_curve(self) -> Frame:
        """For the member with most weight: n_estimators, train and validation.

        The loss is the RMSE, the mean absolute error (also under Huber's), or the pinball loss.
        """
        member = max(self._members, key=lambda member: member.weight)
        train, validation = member.curve.copy()
        return make_frame(
            {"n_estimators": np.arange(train.size), "train": train, "validation": validation},
            self._frames,
        )


@strict_options
def boost(
    formula: str,
    data: Data,
    *,
    n_estimators: int | None = None,
    learning_rate: float | None = None,
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_leaf: int | None = None,
    min_samples_split: int | None = None,
    max_features: MaxFeatures = None,
    subsample: float | None = None,
    l2_regularization: float | None = None,
    loss: str | None = None,
    quantile: float | None = None,
    monotone: Mapping[str, int] | None = None,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Boosted:
    """Fit gradient-boosted trees.

    Given `n_estimators`, it fits exactly that many: by default of 31 leaves at rate 0.1, with no
    sampling. Otherwise it blends several kinds of tree, each stopped early by validation (on the
    latest rows if there is a `time`); any option that is given holds for all of them.

    Args:
        loss: "squared", "absolute", "huber" or "quantile".
        quantile: The quantile to predict; it implies loss="quantile". The level is corrected on
            held-out rows, so that this share of new outcomes falls under the predictions.
        subsample: The share of the rows that each tree learns from.
        max_features: The features tried at each split.
        l2_regularization: Shrinks each leaf as that many rows with a residual of 0 would.
        monotone: 1 or -1 by predictor, for predictions that never fall or never rise with it.
    """
    design = tree_design(formula, data, weights, time, unit, group, n_jobs)
    loss = one_of("loss", loss or ("squared" if quantile is None else "quantile"), list(LOSSES))
    if (loss == "quantile") != (quantile is not None):
        raise OptionError(
            f"{option('quantile')} and {option('loss', 'quantile')} go together, as in"
            f" {option('quantile', 0.9)}. Give both or neither."
        )

    def optional(name: str, value: float | None, high: float, ends: str) -> float | None:
        return None if value is None else number_in(name, value, 0, high, ends)

    settings = BoostSettings(
        limits=check_limits(
            len(features_of(design.blueprint)),
            max_features,
            max_depth,
            max_leaf_nodes,
            min_samples_leaf,
            min_samples_split,
        ),
        n_estimators=(
            None
            if n_estimators is None
            else whole_number("n_estimators", n_estimators, 1, MAX_TREES)
        ),
        learning_rate=optional("learning_rate", learning_rate, 1, "(]"),
        subsample=optional("subsample", subsample, 1, "(]"),
        l2=optional("l2_regularization", l2_regularization, 1e100, "[)"),
        loss=loss,
        quantile=optional("quantile", quantile, 1, "()") or 0.5,
        directions=_directions(design, {} if monotone is None else monotone),
        random_state=random_state,
    )
    return fit_boost(design, settings)


def _directions(design: Rows, monotone: Mapping[str, int]) -> tuple[int, ...]:
    blueprint, features = design.blueprint, features_of(design.blueprint)
    if not isinstance(monotone, Mapping) or any(
        sign not in (-1, 0, 1) for sign in monotone.values()
    ):
        example = "area=1,age=-1" if is_command() else {"area": 1, "age": -1}
        raise OptionError(
            f"{option('monotone')} gives 1 or -1 for each predictor, as in {example}."
        )
    nodes = [blueprint.variable_nodes[feature.variable] for feature in features]
    names = [
        getattr(node, "name", feature.name) for node, feature in zip(nodes, features, strict=True)
    ]
    numeric = [
        name
        for name, feature in zip(names, features, strict=True)
        if not feature.n_codes(blueprint)
    ]
    for name in monotone:
        if name not in numeric:
            raise OptionError(
                f"{option('monotone')} names {name!r}, which is no numeric predictor."
                f" {suggest(str(name), numeric)}"
            )
        sources = set(nodes[names.index(name)].column_names())
        for other, node in zip(names, nodes, strict=True):
            if other not in monotone and sources & set(node.column_names()):
                raise OptionError(
                    f"{other} could undo the constraint on {name}. Remove it, or constrain it too."
                )
    return tuple(int(monotone.get(name, 0)) for name in names)


def fit_boost(rows: Rows, settings: BoostSettings) -> Boosted:
    rng, cluster = generator(settings.random_state), cluster_of(rows)
    if cluster:
        require_mergeable(settings.objective)
    if settings.n_estimators is None:
        folds = stopping_folds(rows, settings.random_state)
    elif settings.quantile != 0.5:
        folds = calibration_folds(rows, settings.random_state)
    else:
        folds = Folds([])
    mapper = replace(BinMapper.of(rows, "bytes", rng), segment=folds.segment)
    fit = functools.partial(fit_members, Job(settings, mapper, folds, rng))
    with quiet_blas(rows.n_rows):
        if cluster:
            # Only a few thousand rows get several folds, and sharing those out would gain nothing.
            blend = boost_on_workers(cluster, rows, mapper, fit, shares_out=len(folds.roles) <= 1)
        else:
            blend = fit(mapper.whole(rows), Network(rows.n_rows), rows.n_jobs)
    return Boosted(
        **attached(rows),
        _settings=settings,
        _features=blend.features,
        _trees=blend.trees,
        _base=blend.base,
        _scale=blend.scale,
        _members=blend.members,
        _held_out_errors=blend.held_out_errors,
        validation_loss=blend.validation_loss,
    )
