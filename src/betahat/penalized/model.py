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
from betahat.penalized.choice import Choice, PenaltyPath, PenaltySettings, choose_penalty, unshifted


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
        """The coefficients in the data's units, in the order of `terms`.

        With more than two classes, each has a row of them.
        """
        return unshifted(self._shifted, self._shift)

    @property
    def _line_names(self) -> tuple[Any, ...]:
        """The classes, if each has its own coefficients."""
        return ()

    def _coefficient_columns(self) -> dict[str, Any]:
        if not (names := self._line_names):
            return {"term": self.terms, "estimate": self.estimate}
        return {
            "class": [name for name in names for _ in self.terms],
            "term": self.terms * len(names),
            "estimate": self.estimate.ravel(),
        }

    @property
    def _coefficient_names(self) -> tuple[str, ...]:
        by_class = (f"{name}: {term}" for name in self._line_names for term in self.terms)
        return tuple(by_class) or self.terms

    @property
    def coefficients(self) -> Frame:
        """term and estimate, in the data's units; for more than two classes, class comes first."""
        return make_frame(self._coefficient_columns(), self._frames)

    @property
    def selected(self) -> tuple[str, ...]:
        """The slopes that are not zero, for any class."""
        return tuple(
            self.terms[index]
            for index in np.flatnonzero(np.atleast_2d(self._shifted).any(axis=0))
            if index >= self._blueprint.intercept
        )

    @property
    def objective(self) -> float:
        """Half the mean squared error, plus the penalty."""
        return self.stats.rmse**2 / 2 + self._objective_penalty

    def _path_columns(self) -> dict[str, Any]:
        """The columns of `path`, by name."""
        path = self._penalty_path
        lines = path.estimates.reshape(path.penalties.size, -1, len(self.terms))
        return {
            "penalty": path.penalties,
            "n_selected": lines[..., self._blueprint.intercept :].any(axis=1).sum(axis=-1),
            self._metric.name: path.scores,
            "std_error": path.std_errors,
        }

    @property
    def path(self) -> Frame:
        """For each penalty: penalty, n_selected, and the validated score with its std_error.

        The score is rmse for least squares, log_loss for classes, and otherwise deviance.
        """
        return make_frame(
            {name: values.copy() for name, values in self._path_columns().items()}, self._frames
        )

    @property
    def coefficient_path(self) -> Frame:
        """A column for each term, or each "class: term", and a row for each row of `path`."""
        path = self._penalty_path
        columns = path.estimates.reshape(path.penalties.size, -1).T.copy()
        return make_frame(dict(zip(self._coefficient_names, columns, strict=True)), self._frames)

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return self._shift[-1] + encoded.map_rows(
            self._shifted.__matmul__, rows, count, self._shift, self.n_jobs
        )

    def _refit(self, design: Design) -> "PenalizedModel":
        return fit_penalized(design, self._settings)

    def _validate(self) -> None:
        width, path = self._blueprint.width, self._penalty_path
        shape = (len(self._line_names), width) if self._line_names else (width,)
        require_shapes(
            (self._shift, (width + 1,)),
            (self._shifted, shape),
            (path.estimates, (path.penalties.size, *shape)),
        )


def fields_of(design: Rows, settings: PenaltySettings, choice: Choice) -> dict[str, Any]:
    return attached(design) | {
        "penalty": choice.penalty,
        "max_penalty": choice.max_penalty,
        "effective_df": choice.effective_df,
        "_settings": settings,
        "_objective_penalty": choice.objective_penalty,
        "_shift": choice.shift,
        "_shifted": choice.shifted,
        "_penalty_path": choice.penalty_path,
    }


def fit_penalized(design: Rows, settings: PenaltySettings) -> PenalizedModel:
    return PenalizedModel(**fields_of(design, settings, choose_penalty(design, settings)))
