"""A fitted least-squares model."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core import upward
from betahat.core.arrays import EPSILON, FloatArray, IntArray, require_shapes
from betahat.core.errors import BetahatWarning, DataError, OptionError, counted, name_rows
from betahat.core.options import confidence_level, number_in, one_of, strict_options
from betahat.core.results import HypothesisTest, critical_t, inference_columns, no_test
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data, Table
from betahat.formula.design import Design
from betahat.formula.encoding import Encoded, Rows
from betahat.formula.model import Model
from betahat.formula.new_rows import NewRows
from betahat.formula.roles import GIVEN, Vector, read_roles
from betahat.linear.covariance import Covariance
from betahat.linear.fit_stats import OLSStats, ols_stats, overall_test
from betahat.linear.hypothesis import linear_hypothesis
from betahat.linear.sandwich import CLUSTERED, ErrorChoice, choose_errors, estimate_covariance
from betahat.linear.scores import leverage_of, map_orthonormal
from betahat.linear.size import MAX_COLUMNS, require_width, too_few_rows
from betahat.linear.solve import Solution, solve

if TYPE_CHECKING:
    from betahat.diagnostics.checks import Checks


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OLSModel(Model):
    """Least squares with its inference. `betahat.ols` makes one."""

    solution: Solution
    covariance: Covariance
    level: float
    interval_kind: str = "prediction"
    log_weights: float  # their sum, for the likelihood

    kind = "ols"

    def refit(self, design: Design) -> "OLSModel":
        """With classical errors, as only its predictions are wanted."""
        return fit_ols(design, ErrorChoice("classical"), self.level)

    def predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        return encoded.map_rows(
            self.solution.predict, rows, rows.size, self.solution.shift, self.n_jobs
        )

    def out_of_bag_errors(self, design: Design) -> FloatArray | None:
        """Each row's error from the fit without it."""
        if design.selection.is_dependent:
            return None
        free = 1 - np.concatenate(
            list(map_orthonormal(design, self.solution, lambda q, *_: leverage_of(q)))
        )
        return -self.residuals_of(design) / np.where(free > 0, free, np.nan)

    def validate(self) -> None:
        solution, covariance, width = self.solution, self.covariance, self.blueprint.width
        rank = solution.rank
        require_shapes(
            (solution.shift, (width + 1,)),
            (solution.recipes, (rank, solution.aliased.size)),
            *((matrix, (rank, rank)) for matrix in (solution.factor, covariance.meat)),
            *(
                (vector, (rank,))
                for vector in (solution.shifted, solution.estimate, covariance.df, covariance.scale)
            ),
            (covariance.blind, (len(covariance.blind), rank)),
        )

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients, as R gives them."""
        return self.blueprint.column_names

    @property
    def errors(self) -> str:
        """The type of the standard errors."""
        return self.covariance.kind

    def coefficient_columns(self) -> dict[str, Any]:
        solution, covariance = self.solution, self.covariance
        errors = covariance.std_error(solution.loadings) * (not self.is_exact)
        columns = inference_columns(
            self.terms,
            solution.estimate.copy(),
            errors,
            covariance.df,
            self.level,
            covariance.scale,
        )
        return {
            key: values if key == "term" else solution.per_column(values)
            for key, values in columns.items()
        }

    @property
    def coefficients(self) -> Frame:
        """term, estimate, std_error, statistic, p_value, ci_low and ci_high; NaN where undefined."""
        return make_frame(self.coefficient_columns(), self.frames)

    @property
    def degrees_of_freedom(self) -> FloatArray:
        """Those of each coefficient's t distribution."""
        return self.solution.per_column(self.covariance.df.copy())

    @property
    def vcov(self) -> FloatArray:
        """The covariance matrix of the coefficients, in the order of `terms`."""
        loadings, kept = self.solution.loadings, self.solution.kept
        loadings = np.where(self.covariance.is_blind(loadings)[:, None], np.nan, loadings)
        matrix = np.full((len(self.terms),) * 2, np.nan)
        matrix[np.ix_(kept, kept)] = loadings @ self.covariance.meat @ loadings.T
        return (matrix + matrix.T) / 2

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero."""
        if self.is_exact:
            return no_test("F test", "the fit is exact")
        return overall_test(self.solution, self.covariance, self.blueprint.intercept)

    @functools.cached_property
    def stats(self) -> OLSStats:
        n_used, intercept = self.sample.n_used, self.blueprint.intercept
        return ols_stats(self.solution, self.overall_test, n_used, intercept, self.log_weights)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only the rounding of the outcome, which supports no test."""
        solution = self.solution
        size = np.square(solution.effects).sum() + (solution.shift[-1] * solution.factor[0, 0]) ** 2
        return bool(solution.rss <= EPSILON**2 * size)

    @property
    def aliased(self) -> dict[str, tuple[str, ...]]:
        """Each coefficient that is not estimable, with the columns that its own repeats."""
        solution = self.solution
        recipes, lengths = solution.recipes, np.linalg.norm(solution.factor, axis=0)
        sizes = np.abs(recipes) * lengths[:, None]
        is_used = sizes > 1e-6 * sizes.max(axis=0)
        if self.blueprint.intercept:  # in the user's columns, the shifts add to its part
            shifts, own = solution.shift[solution.kept], solution.shift[solution.aliased]
            constant = recipes[0] + own - shifts @ recipes
            noise = 1e-6 * (np.abs(shifts) @ np.abs(recipes) + sizes.max(axis=0) / lengths[0])
            is_used[0] = np.abs(constant) > noise
        return {
            self.terms[column]: tuple(self.terms[k] for k in solution.kept[used])
            for column, used in zip(solution.aliased, is_used.T, strict=True)
        }

    def design_matrix(self, data: Data = None) -> Frame:
        """The design columns, not weighted: of the rows used, or of the rows of `data`."""
        no_shift = np.zeros(len(self.terms))
        if data is not None:
            new = NewRows.of(self.blueprint, data)
            matrix = new.spread(
                new.encoded.map_rows(np.asarray, new.rows, new.count, no_shift, self.n_jobs)
            )
            return new.table.frame(dict(zip(self.terms, matrix, strict=True)))
        design, rows = self.training_design(), self.rows
        matrix = design.encoded.map_rows(np.asarray, rows, rows.size, no_shift, self.n_jobs)
        return design.table.frame(dict(zip(self.terms, matrix, strict=True)), rows)

    def _predict_block(self, block: FloatArray) -> FloatArray:
        solution = self.solution
        prediction = solution.predict(block)
        if solution.recipes.size:
            prediction[~solution.estimable(block)] = np.nan
        return np.asarray(prediction)

    def predict_encoded(self, encoded: Encoded, rows: Rows, count: int) -> FloatArray:
        prediction = encoded.map_rows(
            self._predict_block, rows, count, self.solution.shift, self.n_jobs
        )
        self._warn_if_not_estimable(prediction)
        return prediction

    def residuals_of(self, design: Design) -> FloatArray:
        combination, shift = self.solution.residual_map, self.solution.shift
        return np.concatenate(
            list(design.map_blocks(lambda block, _: combination @ block, shift, weighted=False))
        )

    def _warn_if_not_estimable(self, prediction: FloatArray) -> None:
        if self.solution.recipes.size and (count := int(np.isnan(prediction).sum())):
            warnings.warn(
                f"The prediction is NaN for {counted(count, 'row')}: in the training data, "
                f"{', '.join(self.aliased)} only repeated other columns, and here that relation "
                "is broken. Drop the repeating terms from the formula to predict such rows.",
                BetahatWarning,
                stacklevel=5,
            )

    @strict_options
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str | None = None,
        weights: Vector = None,
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high.

        kind="prediction", the default, is for a new outcome under normal errors of constant
        variance; after a weighted fit it needs the new rows' weights, by default from the same
        column. "conformal" assumes neither. "confidence" is for the mean, and adds std_error.
        """
        level, solution, covariance = confidence_level(level), self.solution, self.covariance
        kind = one_of("kind", kind or self.interval_kind, ("prediction", "confidence", "conformal"))
        for_mean = kind == "confidence"
        if for_mean and original_units:
            raise OptionError(
                "A confidence interval is for the mean of the left side as written. Remove"
                " original_units=."
            )
        if weights is not None and (kind != "prediction" or not self.sample.roles.weights):
            raise OptionError(
                "weights= belongs to the prediction interval of a weighted fit. Remove it."
            )
        if kind == "conformal":
            return super().predict_interval(data, level=level, original_units=original_units)
        new = self.new_rows(data)

        def of_block(block: FloatArray) -> FloatArray:
            kept = block[solution.kept].T
            contrasts = kept @ solution.inverse
            spread = (
                covariance.std_error(contrasts)
                if for_mean
                else np.sqrt(covariance.variance(contrasts))
            )
            df, scale = covariance.reference(kept != -solution.shift[solution.kept])
            distinct, position = np.unique(df, return_inverse=True)
            return np.array(
                [self._predict_block(block), spread, critical_t(level, distinct)[position] / scale]
            )

        parts = new.encoded.map_rows(of_block, new.rows, new.count, solution.shift, self.n_jobs)
        self._warn_if_not_estimable(parts[0])
        prediction = new.spread(parts[0], with_offset=True)
        std_error, critical = new.spread(np.where(np.isnan(parts[0]), np.nan, parts[1:]))
        margin = critical * std_error
        if not for_mean:
            noise = np.sqrt(self.stats.mse / self._new_weights(new.table, weights))
            margin = np.hypot(margin, critical_t(level, self.stats.df_resid) * noise)
            return self.interval_frame(new, prediction, margin, original_units)
        return new.table.frame(
            {
                "prediction": prediction,
                "low": prediction - margin,
                "high": prediction + margin,
                "std_error": std_error,
            }
        )

    def _new_weights(self, table: Table, weights: Vector) -> FloatArray | float:
        source = self.sample.roles.weights
        if not source:
            return 1.0
        if np.ndim(weights) == 0 and not isinstance(weights, str | None):
            return number_in("weights", weights, 0)
        needed = DataError(
            "After a weighted fit, a new row's variance depends on its weight. Pass weights="
            + ("." if source == GIVEN else f", or give the new data what {source!r} needs.")
        )
        if weights is None and source == GIVEN:
            raise needed
        try:
            column = read_roles(table, source if weights is None else weights).weights
        except ValueError as error:
            if weights is None:
                raise needed from error
            raise
        assert column is not None
        if (faulty := np.flatnonzero((column.values <= 0) | np.isinf(column.values))).size:
            raise DataError(
                f"A prediction interval needs a positive weight in {name_rows(faulty)}. Correct it."
            )
        return column.values

    @strict_options
    def with_errors(
        self,
        errors: str | None = None,
        *,
        lags: int | None = None,
        adjust: bool = False,
        cluster: Vector = None,
        time: Vector = None,
        unit: Vector = None,
        data: Data = None,
    ) -> "OLSModel":
        """The same estimates with other standard errors. The options are those of `betahat.ols`."""
        design = self.training_design(data)
        old, new = design.roles, read_roles(design.table, None, cluster, time, unit)
        leaves_clusters = lags is not None or (
            errors is not None and str(errors).upper() not in map(str.upper, CLUSTERED)
        )
        grouping = new if cluster is not None or leaves_clusters else old
        ordering = new if time is not None else old
        names = replace(
            old.names,
            cluster=grouping.names.cluster,
            time=ordering.names.time,
            unit=ordering.names.unit,
        )
        design = design.with_roles(
            replace(
                old, names=names, cluster=grouping.cluster, time=ordering.time, unit=ordering.unit
            )
        )
        choice = choose_errors(design.selection, errors, lags, adjust)
        covariance = estimate_covariance(design, self.solution, choice)
        return replace(
            self, covariance=covariance, design=design, sample=replace(self.sample, roles=names)
        )

    def test(self, *hypotheses: str | Sequence[str]) -> HypothesisTest:
        """Test linear hypotheses jointly, with the model's errors: `test("a = b", "c + 2*d = 1")`."""
        listed: list[Any] = [
            text
            for item in hypotheses
            for text in (item if isinstance(item, list | tuple) else [item])
        ]
        return linear_hypothesis(listed, self.terms, self.solution, self.covariance)

    @strict_options
    def check(self, data: Data = None, *, lags: int | None = None) -> "Checks":
        """Check the assumptions of least squares. `lags` is for the tests of autocorrelation."""
        return upward.check(self, self.training_design(data), lags)

    @strict_options
    def influence(self, data: Data = None) -> Frame:
        """For each row used: row, fitted, residual, leverage, standardized, studentized, cooks_d, dffits."""
        return upward.influence_table(self, self.training_design(data))

    @strict_options
    def dfbetas(self, data: Data = None) -> Frame:
        """For each row used, how many standard errors it adds to each coefficient."""
        return upward.dfbetas_table(self, self.training_design(data))


def fit_ols(design: Design, choice: ErrorChoice, level: float = 0.95) -> OLSModel:
    require_width(design, MAX_COLUMNS)
    if design.blueprint.width >= max(design.n_rows, 300):  # hopeless, and slow to find out
        raise too_few_rows(design)
    solution = solve(design)
    if solution.rank >= design.n_rows:
        raise too_few_rows(design)
    weights = design.selection.weights
    return OLSModel(
        blueprint=design.blueprint,
        sample=design.sample,
        design=design,
        solution=solution,
        covariance=estimate_covariance(design, solution, choice),
        level=level,
        log_weights=0.0 if weights is None else float(np.log(weights).sum()),
    )
