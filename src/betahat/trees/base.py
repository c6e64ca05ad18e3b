"""What the four tree models share once fitted."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.options import strict_options
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.encoding import Encoded, RowIndex, part_of
from betahat.design.opening import open_design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.model.base import FlexibleModel
from betahat.model.new_rows import NewRows
from betahat.trees.binning.features import Feature, feature_matrix, features_of
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.predictor import Predictor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeModel(FlexibleModel):
    """A prediction is `_base` plus `_scale` times the sum of the trees' values."""

    _features: tuple[Feature, ...]
    _trees: Trees
    _base: float = 0.0
    _scale: float = 1.0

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
        return Predictor(self._trees, self._n_codes)

    def _validate(self) -> None:
        for feature, expected in zip(self._features, features_of(self._blueprint), strict=True):
            if (feature.variable, feature.part) != (expected.variable, expected.part):
                raise ValueError("its features are not those of its formula")
            if feature.target_encoding is not None:
                require_shapes((feature.target_encoding, (expected.n_codes(self._blueprint),)))
        self._trees.validate(self._n_codes)

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        def column(feature: int, span: slice) -> FloatArray:
            return self._features[feature].values(encoded, part_of(rows, span))

        return self._base + self._scale * self._predictor(column, count, self.n_jobs)

    def error_reduction(self) -> dict[str, float]:
        """The fall in training error from each feature's splits, as a share of the whole."""
        gains = np.bincount(
            self._trees.nodes["test"] >> 2, self._trees.gains(), len(self._features)
        )
        shares = gains / (gains.sum() or 1.0)
        return {
            feature.name: float(share)
            for feature, share in zip(self._features, shares, strict=True)
        }

    @strict_options
    def contributions(self, data: Data) -> Frame:
        """Exact TreeSHAP values: for each row, "(Baseline)" and a column for each predictor.

        They sum to the prediction. Absent predictors are averaged over as the training rows fell.
        """
        from betahat.trees.engine.shapley import contributions

        new = NewRows.of(self._blueprint, data, self._keeps_missing)
        matrix = feature_matrix(self._features, new.encoded, new.rows, new.count)
        parts = new.spread(self._scale * contributions(self._trees, matrix, self.n_jobs))
        expected = self._base + self._scale * self._trees.values[self._trees.starts[:-1]].sum()
        columns = {"(Baseline)": new.spread(np.full(new.count, expected), with_offset=True)}
        return new.table.frame(
            columns | {f.name: part for f, part in zip(self._features, parts, strict=True)}
        )


def tree_design(
    formula: str,
    data: Data,
    weights: Vector,
    time: Vector,
    unit: Vector,
    group: Vector,
    n_jobs: int | None,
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
    )
