"""Gradient boosting: shallow trees, each fitted to what the earlier ones left."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import is_command, option
from betahat.core.errors import OptionError, suggest
from betahat.core.options import number_in, strict_options, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.core.threads import quiet_blas
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.families.losses import LOSSES
from betahat.model.base import attached
from betahat.model.class_limits import require_plausible_classes
from betahat.model.classes import Classifier
from betahat.model.exposure import warn_of_added_exposure
from betahat.model.votes import NUMBERS_OR_LABELS
from betahat.resampling.folds import generator
from betahat.trees.base import TreeModel, tree_design
from betahat.trees.binning.bin_mapper import BinMapper
from betahat.trees.binning.features import features_of
from betahat.trees.boosting.blending import Job, Member, fit_members
from betahat.trees.boosting.folds import Folds, calibration_folds, stopping_folds
from betahat.trees.boosting.outcome import checked_quantiles, loss_for, require_suitable
from betahat.trees.boosting.presets import BoostSettings
from betahat.trees.distributed.boosting import boost_on_workers, require_mergeable
from betahat.trees.distributed.partitions import cluster_of
from betahat.trees.engine.limits import MAX_TREES, MaxFeatures, check_limits
from betahat.trees.network import Network


@tagged("Boosted")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Boosted(TreeModel, Classifier):
    """Boosted trees: one sequence, or by default a blend of several members."""

    _settings: BoostSettings
    _members: tuple[Member, ...]
    validation_loss: float  # of the blend, on the rows that chose its size; NaN if none did
    _is_of_shares: bool = False
    _held_out: FloatArray | None = field(default=None, metadata=NOT_SAVED)  # see `Blend`

    kind = "boost"

    def _refit(self, design: Design) -> "Boosted":
        return fit_boost(design, self._settings)

    def _validate(self) -> None:
        super()._validate()
        if self._settings.loss not in LOSSES:
            raise ValueError("its loss is not one that this betahat knows")
        n_outputs = len(self.classes) if len(self.classes) > 2 else len(self._quantiles) or 1
        require_shapes((self._bases, (n_outputs,)))

    @property
    def _family(self) -> Family:
        return self._settings.objective.family

    @property
    def _classifies(self) -> bool:
        return super()._classifies and not self._is_of_shares

    @property
    def _quantiles(self) -> tuple[float, ...]:
        return self._settings.quantiles

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        predictors = super()._predict_encoded(encoded, rows, count)
        if len(self._quantiles) < 2:
            return predictors
        return np.take_along_axis(predictors, self._uncrossed(predictors), axis=0)

    def _shapley_values(self, matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
        expected, parts = super()._shapley_values(matrix)
        if len(self._quantiles) < 2:
            return expected, parts
        outputs = self._uncrossed(expected[:, None] + parts.sum(axis=0))
        return expected[outputs], np.take_along_axis(parts, outputs[None], axis=1)

    def _uncrossed(self, predictors: FloatArray) -> IntArray:
        """For each quantile and row, the output that has its rank.

        Such sorting never raises the quantiles' joint loss (Chernozhukov and others, 2010).
        """
        return np.argsort(predictors, axis=0)[np.argsort(np.argsort(self._quantiles))]

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        if self._held_out is None:
            return None
        if self._adds_offset:
            return np.asarray(self._held_out[0])
        return self._inverse_link(self._held_out[0]) - design.observed()

    def _out_of_bag_probabilities(self, design: Design) -> FloatArray | None:
        if self._held_out is None:
            return None
        return self._inverse_link(self._held_out if len(self.classes) > 2 else self._held_out[0])

    @property
    def _leading_members(self) -> list[Member]:
        """The one with most weight; for several quantiles, that of each."""
        return [
            max((m for m in self._members if m.output == output), key=lambda m: m.weight)
            for output in range(len(self._quantiles) or 1)
        ]

    @property
    def learning_curve(self) -> Frame:
        """For the member with most weight: n_estimators, train and validation.

        The loss is the RMSE, the mean absolute error (also under Huber's), the pinball loss, the
        log loss or the mean deviance. Several quantiles follow each other, with a column quantile.
        """
        curves = [member.curve for member in self._leading_members]
        sizes = [curve.shape[1] for curve in curves]
        columns = {"quantile": np.repeat(self._quantiles, sizes)} if len(curves) > 1 else {}
        columns["n_estimators"] = np.concatenate([np.arange(size) for size in sizes])
        columns["train"], columns["validation"] = np.hstack(curves)
        return make_frame(columns, self._frames)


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
    quantile: float | Sequence[float] | None = None,
    power: float | None = None,
    monotone: Mapping[str, int] | None = None,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Boosted:
    """Fit gradient-boosted trees, to numbers, counts or classes.

    Given `n_estimators`, it fits exactly that many rounds: by default of 31 leaves at rate 0.1,
    with no sampling. Otherwise it blends several kinds of tree, each stopped early by validation
    (on the latest rows if there is a `time`); any option that is given holds for all of them.
    The work that this may take follows from the table's size.
    With three classes or more, each round has a tree for each class.

    Args:
        loss: For numbers, "squared" (the default), "absolute", "huber" or "quantile". For counts
            and amounts, "poisson", "gamma" or "tweedie", which have a log link. "log" is the
            default for labels and booleans, and also takes zeros and ones, or shares.
        quantile: The quantile to predict, or a list of them, which never cross; it implies
            loss="quantile". Each level is corrected on held-out rows, so that this share of new
            outcomes falls under the predictions.
        power: The Tweedie variance is the mean to this power, between 1 and 2; 1.5 by default.
        subsample: The share of the rows that each tree learns from.
        max_features: The features tried at each split.
        l2_regularization: Shrinks each leaf as that many rows with a residual of 0 would.
            Under log loss it is added to the leaf's sum of p (1 - p).
        monotone: 1 or -1 by predictor, for predictions that never fall or never rise with it.

    Examples:
        >>> import betahat as bh
        >>> model = bh.boost("species ~ flipper_length_mm + bill_length_mm", bh.example("penguins"))
        >>> model.predict_class({"flipper_length_mm": [220], "bill_length_mm": [48]}).tolist()
        ['Gentoo']
    """
    design = tree_design(formula, data, weights, time, unit, group, n_jobs, NUMBERS_OR_LABELS)
    require_plausible_classes(design)
    if loss is None and quantile is None and not design.blueprint.outcome.classes:
        warn_of_added_exposure(design, f"add {option('loss', 'poisson')}")
    loss = loss_for(design.blueprint, loss, quantile is not None)
    if power is not None and loss != "tweedie":
        raise OptionError(f"{option('power')} needs {option('loss', 'tweedie')}.")
    levels: tuple[float, ...] = (0.5,)
    if quantile is not None:
        levels = checked_quantiles(np.array(quantile, object, ndmin=1).tolist())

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
        quantile=levels[0],
        several_quantiles=levels if len(levels) > 1 else (),
        power=None if power is None else number_in("power", power, 1, 2),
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
    if len(blueprint.outcome.classes) > 2 and any(monotone.values()):
        raise OptionError(
            f"{option('monotone')} needs one prediction to keep in order, and each class has one."
            f" Model one class against the rest, as in {blueprint.response} =="
            f" {blueprint.outcome.classes[-1]!r}."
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
        sources = set(nodes[names.index(name)].measured_names())
        for other, node in zip(names, nodes, strict=True):
            if other not in monotone and sources & set(node.measured_names()):
                raise OptionError(
                    f"{other} could undo the constraint on {name}. Remove it, or constrain it too."
                )
    return tuple(int(monotone.get(name, 0)) for name in names)


def fit_boost(rows: Rows, settings: BoostSettings) -> Boosted:
    rng, cluster = generator(settings.random_state), cluster_of(rows)
    loss = settings.objective
    is_of_shares = require_suitable(rows, loss)
    if cluster:
        require_mergeable(loss)
    if settings.n_estimators is None:
        folds = stopping_folds(rows, settings.random_state)
    elif set(settings.quantiles) - {0.5}:
        folds = calibration_folds(rows, settings.random_state)
    else:
        folds = Folds([])
    mapper = replace(
        BinMapper.of(rows, "bytes", rng),
        segment=folds.segment,
        keeps_offsets=loss.has_link and bool(rows.blueprint.offsets),
    )
    fit = functools.partial(
        fit_members, Job(settings, mapper, folds, rng, rows.selection.periods is not None)
    )
    with quiet_blas(rows.n_rows):
        if cluster:
            # Only a few thousand rows get several folds, and sharing those out would gain nothing.
            blend = boost_on_workers(cluster, rows, mapper, fit, shares_out=len(folds.roles) <= 1)
        else:
            blend = fit(mapper.whole(rows), Network(rows.n_rows), rows.n_jobs)
    has_several = blend.outputs.bases.size > 1
    return Boosted(
        **attached(rows),
        _settings=settings,
        _features=blend.features,
        _trees=blend.trees,
        _base=0.0 if has_several else float(blend.outputs.bases[0]),
        _outputs=blend.outputs if has_several else None,
        _scale=blend.scale,
        _members=blend.members,
        _is_of_shares=is_of_shares,
        _held_out=blend.held_out,
        validation_loss=blend.validation_loss,
    )
