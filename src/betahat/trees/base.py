"""What the four tree models share once fitted."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.options import strict_options
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.encoding import Encoded, RowIndex, part_of
from betahat.design.opening import open_design
from betahat.design.response import NUMERIC, Accepted
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.model.base import FlexibleModel
from betahat.model.new_rows import NewRows
from betahat.trees.binning.features import Feature, feature_matrix, features_of
from betahat.trees.engine.flat import Outputs, Trees
from betahat.trees.engine.predictor import Predictor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeModel(FlexibleModel):
    """A prediction is `_base` plus `_scale` times the sum of the trees' values, before any link.

    With `_outputs`, there is one such sum for each class or quantile.
    """

    _features: tuple[Feature, ...]
    _trees: Trees
    _base: float = 0.0
    _scale: float = 1.0
    _outputs: Outputs | None = None

    _keeps_missing = True

    @property
    def n_estimators(self) -> int:
        """The number of trees in the model."""
        return len(self._trees)

    @functools.cached_property
    def _n_codes(self) -> IntArray:
        return np.array([feature.n_codes(self._blueprint) for feature in self._features], np.int64)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._trees, self._n_codes, self._outputs)

    @property
    def _bases(self) -> FloatArray:
        """For each output."""
        return self._base + (np.zeros(1) if self._outputs is None else self._outputs.bases)

    def _validate(self) -> None:
        own = [(feature.variable, feature.part) for feature in features_of(self._blueprint)]
        if [(feature.variable, feature.part) for feature in self._features[: len(own)]] != own:
            raise ValueError("its features are not those of its formula")
        for place, feature in enumerate(self._features):
            # Those beyond the formula's encode a category for further classes.
            if place >= len(own) or feature.target_encoding is not None:
                if (feature.variable, 0) not in own:
                    raise ValueError("its features are not those of its formula")
                n_codes = replace(feature, target_encoding=None).n_codes(self._blueprint)
                require_shapes((np.asarray(feature.target_encoding), (n_codes,)))
        self._trees.validate(self._n_codes)
        if self._outputs is not None:
            self._outputs.validate(self._trees)

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        def column(feature: int, span: slice) -> FloatArray:
            return self._features[feature].values(encoded, part_of(rows, span))

        sums = self._bases[:, None] + self._scale * self._predictor(column, count, self.n_jobs)
        return sums if len(sums) > 1 else sums[0]

    def error_reduction(self) -> dict[str, float]:
        """The fall in training error from each feature's splits, as a share of the whole."""
        gains = np.bincount(
            self._trees.nodes["test"] >> 2, self._trees.gains(), len(self._features)
        )
        shares = self._by_name(gains / (gains.sum() or 1.0))
        return {name: float(share) for name, share in shares.items()}

    def _by_name(self, by_feature: FloatArray) -> dict[str, FloatArray]:
        """Summed, where a category has a feature for each class."""
        sums: dict[str, FloatArray] = {}
        for feature, values in zip(self._features, by_feature, strict=True):
            sums[feature.name] = sums.get(feature.name, 0.0) + values
        return sums

    @strict_options
    def contributions(self, data: Data) -> Frame:
        """Exact TreeSHAP values: for each row, "(Baseline)" and a column for each predictor.

        They sum to the prediction, which for boosting is on the scale of any link. Absent
        predictors are averaged over as the training rows fell. With several classes or quantiles
        there is a line for each row and each of those.
        """
        new = NewRows.of(self._blueprint, data, self._keeps_missing)
        matrix = feature_matrix(self._features, new.encoded, new.rows, new.count)
        expected, parts = self._shapley_values(matrix)
        n_outputs = len(expected)
        by_row = expected if expected.ndim > 1 else expected[:, None]
        baselines = new.spread(np.broadcast_to(by_row, parts.shape[1:]), with_offset=True)
        columns = {"(Baseline)": baselines.T.ravel()}
        columns |= {name: part.T.ravel() for name, part in self._by_name(new.spread(parts)).items()}
        if n_outputs == 1:
            return new.table.frame(columns)
        [(name, labels)], n_rows = self._lines.items(), new.table.n_rows
        keys = {"row": np.repeat(np.arange(n_rows), n_outputs), name: list(labels) * n_rows}
        keys = {f"({key})" if key in columns else key: values for key, values in keys.items()}
        return make_frame(keys | columns, new.table.frames)

    def _shapley_values(self, matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each output's baseline, perhaps by row; and the contributions, by feature, output and row."""
        from betahat.trees.engine.shapley import contributions

        groups = [self._trees] if self._outputs is None else self._outputs.divide(self._trees)
        roots = np.concatenate([trees.root_sums() for trees in groups])
        parts = np.concatenate([contributions(trees, matrix, self.n_jobs) for trees in groups])
        return self._bases + self._scale * roots, self._scale * parts.swapaxes(0, 1)


def tree_design(
    formula: str,
    data: Data,
    weights: Vector,
    time: Vector,
    unit: Vector,
    group: Vector,
    n_jobs: int | None,
    outcomes: Accepted = NUMERIC,
) -> Rows:
    """Rows that lack a predictor stay in, since each split learns where to send them."""
    return open_design(
        formula,
        data,
        weights=weights,
        cluster=group,
        time=time,
        unit=unit,
        n_jobs=n_jobs,
        keep_missing=True,
        outcomes=outcomes,
    )
