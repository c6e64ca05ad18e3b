"""A fitted multinomial or ordinal model."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from scipy import special

from betahat.core import upward
from betahat.core.arrays import BoolArray, FloatArray, IntArray, require_shapes
from betahat.core.errors import OptionError
from betahat.core.options import confidence_level, strict_options
from betahat.core.results import HypothesisTest, critical_t, no_test
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.rows import Rows
from betahat.families.binomial import Binomial
from betahat.families.categorical import CategoricalFamily, categorical_family
from betahat.families.family import Family
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.categorical.errors import categorical_covariance
from betahat.linear.categorical.estimation import estimate, without_slopes
from betahat.linear.categorical.layout import Layout
from betahat.linear.categorical.likelihood import CategoricalLikelihood, Specification
from betahat.linear.generalized.errors import at_least, choose_glm_errors
from betahat.linear.generalized.likelihood_model import LikelihoodModel
from betahat.linear.generalized.profile import Restrictions
from betahat.linear.generalized.stats import GLMStats
from betahat.linear.ols_model import OLSModel
from betahat.lstsq.solve import Solution
from betahat.model.base import attached, offsets_at
from betahat.model.classes import Classifier
from betahat.model.lazy_rows import by_parts

if TYPE_CHECKING:
    from betahat.diagnostics.class_checks import ClassChecks
    from betahat.explain.effects import Effects
    from betahat.explain.predictions import Predictions

_PROFILE_WORK = 6.5e7  # for one pass of every profile


@tagged("CategoricalModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoricalModel(LikelihoodModel, Classifier):
    """A multinomial or ordinal regression with its inference. `betahat.glm` makes one.

    A multinomial's term "b:x" is the slope in x of the log of class b's probability over the first
    class's. In an ordinal model, P(y <= a) = F(the threshold "a|b" less the slopes' sum), so a
    positive slope favours the later classes.
    """

    _family_name: str
    stats: GLMStats
    separation: tuple[str, ...]
    _factor: Solution  # of least squares on the same columns, which finds those that are aliased
    _penalised_gain: float = 0.0  # the fall in the penalised deviance that all the slopes bring

    kind = "glm"
    _absorbed_effects = _given_parameter = None

    @functools.cached_property
    def _spec(self) -> Specification:
        family = categorical_family(self._family_name, self.link)
        layout = Layout(len(self.classes) - 1, self._factor.rank, family.shares_slopes)
        return Specification(family, layout, self._factor)

    @functools.cached_property
    def _full_layout(self) -> Layout:
        """That of `terms`, with any aliased columns."""
        return replace(self._spec.layout, width=self._blueprint.width)

    @functools.cached_property
    def _on_same_columns(self) -> OLSModel:
        """For what depends on the design alone. Its estimates and errors mean nothing."""
        return OLSModel(
            _blueprint=self._blueprint,
            _sample=self._sample,
            _rows=self._rows,
            _solution=self._factor,
            _choice=self._choice,
            _covariance=self._covariance,
            level=self.level,
            _log_weights=0.0,
        )

    @property
    def family(self) -> str:
        """Either "multinomial" or "ordinal"."""
        return self._family_name

    @property
    def _family(self) -> Family:
        """That of each comparison of two sets of classes."""
        return Binomial(self._spec.family.link)

    @property
    def _lines(self) -> dict[str, tuple[Any, ...]]:
        return {"class": self.classes}

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> NoReturn:
        self._refuse_single_prediction()

    def _refuse_single_prediction(self) -> NoReturn:
        raise OptionError(
            f"This needs one prediction for each row, and the {self.family} family gives one for"
            " each class. Use effects(), predictions() or anova(), or model one class against the"
            f" rest, as in {self._blueprint.response} == {self.classes[-1]!r}."
        )

    @functools.cached_property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients: "class:term", or the thresholds and then the slopes."""
        return self._full_layout.names(
            self._blueprint.outcome.classes, self._blueprint.column_names
        )

    @property
    def _is_slope(self) -> BoolArray:
        """For each of `terms`."""
        return np.asarray((self._full_layout.columns > 0) | (not self._blueprint.intercept))

    @property
    def absorbed(self) -> dict[str, int]:
        """Empty, since these families absorb no effects."""
        return {}

    @property
    def aliased(self) -> dict[str, tuple[str, ...]]:
        """Each coefficient that is not estimable, with the columns that its own repeats."""
        repeated, names = self._on_same_columns.aliased, self._blueprint.column_names
        columns = self._full_layout.columns
        return {self.terms[i]: repeated[names[columns[i]]] for i in self._solution.aliased}

    def design_matrix(self, data: Data = None) -> Frame:
        """The design columns, not weighted: of the rows used, or of the rows of `data`."""
        return self._on_same_columns.design_matrix(data)

    def _validate(self) -> None:
        super()._validate()
        factor, width = self._factor, self._blueprint.width
        require_shapes(
            (factor.shift, (width + 1,)),
            (factor.r, (factor.rank, factor.rank)),
            (factor.alias_matrix, (factor.rank, width - factor.rank)),
            (self._solution.estimate, (self._spec.layout.size,)),
        )

    def _refit(self, design: Design) -> "CategoricalModel":
        family, choice = self._spec.family, ErrorChoice("classical")
        return fit_categorical(design, family, choice, self._asked_method, self.level)

    # Inference

    def _choose_errors(
        self, design: Rows, errors: str | None, lags: int | None, adjust: bool
    ) -> ErrorChoice:
        return choose_glm_errors(design, True, errors, lags, adjust)

    def _estimate_covariance(self, design: Rows, choice: ErrorChoice) -> AnyCovariance:
        return _covariance_of(design, self._spec, self._solution, choice, self._penalty)

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        return super()._with_covariance(design, choice)._profiled(design)

    def _restrictions(self, rows: Rows) -> Restrictions:
        likelihood = CategoricalLikelihood(self._spec, rows, self._penalty)
        even = without_slopes(self._spec, rows, np.ones(len(self.classes)))  # thresholds must rise
        return Restrictions(likelihood, self._solution, even)

    def _profiles_afforded(self, rows: Rows) -> int:
        """Each takes about a hundred passes, whose cost is here in nanoseconds of one core."""
        depth, size, n_rows = self._spec.layout.depth, self._spec.layout.size, rows.n_rows
        one_pass = 3e5 + depth**2 * (1e4 + 60 * n_rows) + size**2 * (n_rows + size) / 2
        return int(_PROFILE_WORK / one_pass)

    def _profiled(self, rows: Rows) -> Self:
        if not self._penalty:
            return self
        gain = self._restrictions(rows).rise(*self._all_slopes)
        return replace(super()._profiled(rows), _penalised_gain=gain)

    @property
    def _all_slopes(self) -> tuple[FloatArray, FloatArray]:
        """The orthonormal basis of their coordinates, and the estimates along it."""
        solution = self._solution
        basis = np.linalg.qr(solution.directions[self._is_slope[solution.kept]].T)[0].T
        return basis, basis @ solution.effects

    @property
    def _ratio_name(self) -> str:
        return "odds ratio" if self.link == "logit" else ""

    @property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero: by likelihood ratio if the errors are classical."""
        inference, (basis, gap) = self._inference, self._all_slopes
        if not gap.size:
            return no_test(inference.test_name, "the model has no slopes")
        if self.errors != "classical":
            involved = self._is_slope[self._solution.kept]
            return inference.wald(inference.test_name, basis, gap, involved)
        gain = self.stats.null_deviance - self.stats.deviance
        return self._likelihood_ratio("", self._penalised_gain if self._penalty else gain, gap.size)

    # Prediction

    @functools.cached_property
    def _inner(self) -> FloatArray:
        return self._spec.to_inner @ self._solution.estimate

    def _predictors(self, block: FloatArray, offset: FloatArray | float) -> FloatArray:
        """The linear predictors of a block of shifted design columns; NaN where not estimable."""
        spec = self._spec
        eta = spec.layout.predictors(
            self._inner, spec.orthonormal(block[self._factor.kept]), offset
        )
        return np.where(self._factor.estimable(block), eta, np.nan)

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        spec = self._spec

        def of_block(block: FloatArray) -> FloatArray:
            return spec.layout.predictors(self._inner, spec.orthonormal(block[self._factor.kept]))

        return encoded.map_rows(of_block, rows, rows.size, self._factor.shift, self.n_jobs)

    def _comparable(
        self, outcomes: FloatArray, predictors: FloatArray, offsets: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        return outcomes, np.exp(self._spec.family.log_probabilities(predictors - offsets))

    def _probabilities(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        """A line for each class."""
        work = functools.partial(self._predictors, offset=0.0)
        eta = encoded.map_rows(work, rows, count, self._factor.shift, self.n_jobs)
        self._on_same_columns._warn_if_not_estimable(eta[0])
        return np.exp(self._spec.family.log_probabilities(eta - offsets_at(encoded, rows)))

    @strict_options
    @by_parts
    def predict(self, data: Data) -> FloatArray:  # type: ignore[override]
        """A row of probabilities for each row, with a column for each of `classes`.

        A row that lacks a needed value gives NaN, with a warning.
        """
        new = self._new_rows(data)
        return np.ascontiguousarray(
            new.spread(self._probabilities(new.encoded, new.rows, new.count)).T
        )

    @strict_options
    def predict_interval(self, data: Data, *, level: float = 0.95) -> Frame:  # type: ignore[override]
        """Confidence intervals for the probabilities, with a row for each row of `data` and class.

        The columns are row, class, prediction, low, high and std_error. For the classes that a new
        row may have, use `predict_set`.
        """
        level, new = confidence_level(level), self._new_rows(data)
        spec, shift, kept = self._spec, self._factor.shift, self._factor.kept
        covariance, to_coordinates = self._covariance.summarised, self._solution.r_inverse
        block = new.encoded.map_rows(np.asarray, new.rows, new.count, shift, self.n_jobs)
        eta = self._predictors(block, offsets_at(new.encoded, new.rows))
        self._on_same_columns._warn_if_not_estimable(eta[0])
        chances, columns = (
            np.exp(spec.family.log_probabilities(eta)),
            block[kept] + shift[kept, None],
        )
        by_class = []
        for chance, slopes in zip(chances, spec.family.probability_slopes(eta), strict=True):
            gradients = np.nan_to_num(spec.layout.row_gradients(slopes, columns).T)
            coordinates = gradients @ to_coordinates
            df, scale = covariance.reference(coordinates, gradients != 0)
            error = np.where(np.isnan(chance), np.nan, covariance.std_error(coordinates))
            # On the logit's scale an interval cannot leave the range of a probability.
            margin = (
                critical_t(level, df) * error / scale / np.maximum(chance * (1 - chance), 1e-300)
            )
            low, high = special.expit(special.logit(chance) + np.array([-margin, margin]))
            by_class.append([chance, low, high, error])
        numbers = new.spread(np.array(by_class)).transpose(1, 2, 0).reshape(4, -1)
        n_rows = new.table.n_rows
        labels = {
            "row": np.repeat(np.arange(n_rows), len(self.classes)),
            "class": list(self.classes) * n_rows,
        }
        names = ("prediction", "low", "high", "std_error")
        return make_frame(labels | dict(zip(names, numbers, strict=True)), new.table.frames)

    @property
    def fitted(self) -> FloatArray:
        """For each row used, the probability of each of `classes`."""
        design = self._given_design()
        design.table.warn_if_unordered()
        return np.ascontiguousarray(self._probabilities(design.encoded, self.rows, design.n_rows).T)

    @property
    def residuals(self) -> FloatArray:
        """For each row used and each of `classes`: 1 if the row is of it, less its probability."""
        observed = self._given_design().response[self.rows]
        return (observed[:, None] == np.arange(len(self.classes))) - self.fitted

    # Explanations and checks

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
        """Average slopes and contrasts of each class's probability, which sum to zero over classes.

        The options are those of a least-squares fit's `effects`.
        """
        level = self._level_or_own(level)
        return upward.class_effects(self, column, data, by, at, values, level)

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
        """Each class's mean probability along `column`, with a confidence band.

        The options are those of a least-squares fit's `predictions`.
        """
        level = self._level_or_own(level)
        return upward.class_predictions(self, column, data, by, at, level)

    @strict_options
    def check(self, data: Data = None) -> "ClassChecks":
        """Check the rows for each coefficient and, in an ordinal model, proportional odds."""
        return upward.check_classes(self, self._given_rows(data))


def _covariance_of(
    rows: Rows, spec: Specification, solution: Solution, choice: ErrorChoice, penalty: float
) -> AnyCovariance:
    covariance = categorical_covariance(rows, spec, solution, choice, is_expected=bool(penalty))
    if penalty and choice.kind != "classical":
        return at_least(
            covariance, solution, rows.total_weight() / rows.n_obs, rows.n_obs - solution.rank
        )
    return covariance


def fit_categorical(
    rows: Rows,
    family: CategoricalFamily,
    choice: ErrorChoice,
    method: str = "auto",
    level: float = 0.95,
) -> CategoricalModel:
    spec, solution, stats, penalty, separation = estimate(rows, family, method)
    model = CategoricalModel(
        **attached(rows),
        _solution=solution,
        _choice=choice,
        _covariance=_covariance_of(rows, spec, solution, choice, penalty),
        level=level,
        _family_name=family.name,
        link=family.link.name,
        stats=stats,
        separation=separation,
        _factor=spec.factor,
        _asked_method=method,
        _penalty=penalty,
    )
    return model if rows.is_training_fold else model._profiled(rows)
