"""A fitted ridge, lasso or elastic net."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.rows import Rows
from betahat.model.base import FlexibleModel, attached
from betahat.penalized.choice import PenaltyPath, PenaltySettings, choose_penalty, unshifted


@tagged("PenalizedModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenalizedModel(FlexibleModel):
    """It has no p-values: after shrinkage and selection, the usual ones would be wrong."""

    _settings: PenaltySettings
    penalty: float
    max_penalty: float  # at which every penalised coefficient is zero; NaN for ridge
    effective_df: float  # the intercept included
    _objective_penalty: float
    _shift: FloatArray
    _shifted: FloatArray
    _penalty_path: PenaltyPath

    @property
    def kind(self) -> str:  # type: ignore[override]
        """Which of ridge, lasso and elastic_net this is, by `l1_ratio`."""
        return {0.0: "ridge", 1.0: "lasso"}.get(self._settings.l1_ratio, "elastic_net")

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the design's columns."""
        return self._blueprint.column_names

    @property
    def estimate(self) -> FloatArray:
        """The coefficients in the data's units, in the order of `terms`."""
        return unshifted(self._shifted[None], self._shift)[0]

    @property
    def coefficients(self) -> Frame:
        """term and estimate, in the data's units."""
        return make_frame({"term": self.terms, "estimate": self.estimate}, self._frames)

    @property
    def selected(self) -> tuple[str, ...]:
        """The slopes that are not zero."""
        return tuple(
            self.terms[index]
            for index in np.flatnonzero(self._shifted)
            if index >= self._blueprint.intercept
        )

    @property
    def objective(self) -> float:
        """Half the mean squared error, plus the penalty."""
        return self.stats.rmse**2 / 2 + self._objective_penalty

    def _path_columns(self) -> dict[str, Any]:
        """The columns of `path`, by name."""
        path = self._penalty_path
        counts = np.count_nonzero(path.estimates[:, self._blueprint.intercept :], axis=1)
        return {
            "penalty": path.penalties,
            "n_selected": counts,
            "rmse": path.rmse,
            "std_error": path.rmse_std_error,
        }

    @property
    def path(self) -> Frame:
        """For each penalty: penalty, n_selected, and the validated rmse with its std_error."""
        return make_frame(
            {name: values.copy() for name, values in self._path_columns().items()}, self._frames
        )

    @property
    def coefficient_path(self) -> Frame:
        """A column for each term, and a row for each row of `path`."""
        return make_frame(
            dict(zip(self.terms, self._penalty_path.estimates.T.copy(), strict=True)), self._frames
        )

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return self._shift[-1] + encoded.map_rows(
            self._shifted.__matmul__, rows, count, self._shift, self.n_jobs
        )

    def _refit(self, design: Design) -> "PenalizedModel":
        return fit_penalized(design, self._settings)

    def _validate(self) -> None:
        width, path = self._blueprint.width, self._penalty_path
        require_shapes(
            (self._shift, (width + 1,)),
            (self._shifted, (width,)),
            (path.estimates, (path.penalties.size, width)),
        )


def fit_penalized(design: Rows, settings: PenaltySettings) -> PenalizedModel:
    choice = choose_penalty(design, settings)
    return PenalizedModel(
        **attached(design),
        penalty=choice.penalty,
        max_penalty=choice.max_penalty,
        effective_df=choice.effective_df,
        _settings=settings,
        _objective_penalty=choice.objective_penalty,
        _shift=choice.shift,
        _shifted=choice.shifted,
        _penalty_path=choice.penalty_path,
    )
