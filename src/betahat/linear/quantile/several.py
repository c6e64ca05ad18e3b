"""The fits of several quantiles, as one model."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import OptionError, abbreviate, counted
from betahat.core.names import names_in
from betahat.core.options import strict_options
from betahat.core.results import HypothesisTest, no_test
from betahat.core.tags import tagged
from betahat.core.warning import warn
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.rows import Rows
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.m_estimation.columns import Columns
from betahat.linear.m_estimation.errors import WorkingRows
from betahat.linear.quantile.errors import quantile_errors
from betahat.linear.quantile.joint import JointCovariance, joint_covariance, joint_solution
from betahat.linear.quantile.model import OfQuantiles, QuantileModel, QuantileStats, fit_quantile
from betahat.model.base import attached

if TYPE_CHECKING:
    from betahat.explain.effects import Effects
    from betahat.explain.predictions import Predictions


@tagged("QuantileModels")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileModels(OfQuantiles):
    """Several quantiles' fits, with their joint covariance. `model[0.9]` gives one of them.

    `coefficients` has a `quantile` column, and `predict` a column for each quantile. In `terms`,
    `test` and `estimate`, the slope of x at 0.9 is "q0.9:x".
    """

    _fits: tuple[QuantileModel, ...]
    _covariance: JointCovariance

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Those that were fitted, in the order in which they were given."""
        return tuple(fit.quantile for fit in self._fits)

    @property
    def _quantiles(self) -> tuple[float, ...]:
        return self.quantiles

    def __getitem__(self, quantile: float) -> QuantileModel:
        for fit in self._fits:
            if isinstance(quantile, float) and abs(fit.quantile - quantile) < 1e-12:
                return fit
        raise OptionError(
            f"The quantile {quantile!r} was not fitted. Choose from {abbreviate(self.quantiles)}."
        )

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients, quantile by quantile, such as "q0.9:x"."""
        return tuple(f"q{fit.quantile:.12g}:{term}" for fit in self._fits for term in fit.terms)

    @property
    def is_exact(self) -> bool:
        """Whether every row lies on the fits, which then support no test."""
        return all(fit.is_exact for fit in self._fits)

    @property
    def _central_fit(self) -> QuantileModel:
        return min(self._fits, key=lambda fit: abs(fit.quantile - 0.5))

    @functools.cached_property
    def stats(self) -> QuantileStats:
        """Those of all the quantiles together; `model[0.9].stats` has one's own."""
        central = self._central_fit.stats
        objective = sum(fit.stats.objective for fit in self._fits)
        null = sum(fit.stats.null_objective for fit in self._fits)
        return QuantileStats.of(central, objective, null, central.df_resid)

    def _coefficient_columns(self) -> dict[str, Any]:
        tables = [fit._coefficient_columns() for fit in self._fits]
        labels = {
            "quantile": np.repeat(self.quantiles, len(self._blueprint.column_names)),
            "term": self._blueprint.column_names * len(tables),
        }
        numbers = [name for name in tables[0] if name != "term"]
        return labels | {name: np.concatenate([one[name] for one in tables]) for name in numbers}

    def _validate(self) -> None:
        super()._validate()
        for fit in self._fits:
            fit._validate()

    def _with_rows(self, rows: Rows) -> Self:
        return replace(self, _rows=rows, _fits=tuple(fit._with_rows(rows) for fit in self._fits))

    def _detached(self) -> Self:
        return replace(super()._detached(), _fits=tuple(fit._detached() for fit in self._fits))

    def _complete(self) -> None:
        super()._complete()
        for fit in self._fits:
            fit._deferred.ranges = self._ranges

    def _refit(self, design: Design) -> "QuantileModels":
        """With classical errors, as only its predictions are wanted."""
        return fit_quantiles(design, self.quantiles, ErrorChoice("classical"), self.level)

    def _errors_on(self, design: Design, choice: ErrorChoice) -> dict[str, Any]:
        columns, fits = Columns.of(design), []
        for fit in self._fits:
            errors, working = quantile_errors(design, columns, fit._solution, fit.quantile, choice)
            sample = replace(fit._sample, roles=design.sample.roles)
            fits.append(
                (replace(fit, **errors, _choice=choice, _rows=design, _sample=sample), working)
            )
        return _joined(design, fits)

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        return np.array([fit._predict_held_out(encoded, rows) for fit in self._fits])

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return np.array([fit._predict_encoded(encoded, rows, count) for fit in self._fits])

    def _crosses(self, predictions: FloatArray) -> IntArray:
        """The rows in which a higher quantile is predicted below a lower one."""
        rising = predictions[np.argsort(self.quantiles)]
        rounding = 1e-9 * np.abs(rising).max(axis=0)
        return np.flatnonzero((np.diff(rising, axis=0) < -rounding).any(axis=0))

    @strict_options
    def predict(self, data: Data, *, original_units: bool = False) -> FloatArray:
        """A row for each row, and a column for each of `quantiles`. It warns where they cross."""
        predictions = super().predict(data, original_units=original_units)
        if isinstance(predictions, np.ndarray) and (count := self._crosses(predictions.T).size):
            warn(
                f"In {counted(count, 'row')} the predicted quantiles cross, as straight lines do"
                " where data are thin. Sorting each such row gives better predictions."
            )
        return predictions

    @strict_options
    def test_equal_slopes(self, terms: str | Sequence[str] | None = None) -> HypothesisTest:
        """Test that each slope, or each of `terms`, is the same at every quantile.

        They are if the predictors shift the outcome, and change neither its spread nor its shape.
        """
        first = self._fits[0]
        kept = first._solution.kept[int(self._blueprint.intercept) :]
        slopes = [first.terms[column] for column in kept]
        chosen = names_in("terms", terms, slopes) or slopes
        name = f"Test of equal slopes{' of ' + ', '.join(chosen) if terms else ''}"
        if self.is_exact or not chosen:
            return no_test(name, "the fit is exact" if chosen else "the model has no slopes")
        picks = np.eye(len(first.terms))[[first.terms.index(term) for term in chosen]]
        steps = np.diff(np.eye(len(self._fits)), axis=0)
        differences = np.asarray(np.kron(steps, picks), np.float64)
        solution = self._solution
        involved = np.asarray(differences[:, solution.kept].any(axis=0))
        basis, triangle = np.linalg.qr(solution.in_coordinates(differences).T)
        gap = np.linalg.solve(triangle.T, differences[:, solution.kept] @ solution.estimate)
        return self._inference.wald(name, basis.T, gap, involved)

    @strict_options
    def effects(
        self,
        column: str | Sequence[str] | None = None,
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        values: Any = None,
        level: float | None = None,
    ) -> "Effects":
        """Each quantile's average slopes and contrasts. The options are as for one quantile."""
        found = [
            fit.effects(column, data, by=by, at=at, values=values, level=level)
            for fit in self._fits
        ]
        effects = tuple(
            replace(effect, where=effect.where | {self._label: quantile})
            for quantile, one in zip(self.quantiles, found, strict=True)
            for effect in one.effects
        )
        inference = {
            name: np.concatenate([one.inference[name] for one in found])
            for name in found[0].inference
        }
        return replace(found[0], effects=effects, inference=inference)

    @strict_options
    def predictions(
        self,
        column: str,
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float | None = None,
    ) -> "Predictions":
        """A curve with its band for each quantile. The options are as for one quantile."""
        found = [fit.predictions(column, data, by=by, at=at, level=level) for fit in self._fits]
        lines = tuple(
            replace(
                line,
                where=line.where | {self._label: fit.quantile},
                outcome=line.outcome if fit is self._central_fit else None,
            )
            for fit, one in zip(self._fits, found, strict=True)
            for line in one._lines
        )
        return replace(found[0], _lines=lines)

    def _interval_of_fit(self, data: Data, level: float) -> Frame:
        raise OptionError(
            "A confidence interval is for one quantile at a time, as in"
            f" model[{self.quantiles[-1]:g}].predict_interval(data, kind='confidence')."
        )

    @property
    def _label(self) -> str:
        return "quantile_" if "quantile" in self._blueprint.inputs else "quantile"


def _joined(
    design: Design, found: Sequence[tuple[QuantileModel, WorkingRows | None]]
) -> dict[str, Any]:
    fits, rows = zip(*found, strict=True)
    covariance = joint_covariance(design, fits, rows)
    return {"_fits": fits, "_solution": joint_solution(fits), "_covariance": covariance}


def fit_quantiles(
    design: Design, quantiles: Sequence[float], choice: ErrorChoice, level: float
) -> QuantileModels:
    columns = Columns.of(design)
    found = [fit_quantile(design, columns, quantile, choice, level) for quantile in quantiles]
    return QuantileModels(**attached(design), **_joined(design, found), _choice=choice, level=level)
