"""A fitted generalised linear model."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from betahat.core.arrays import EPSILON, FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import confidence_level, flag, strict_options
from betahat.core.results import HypothesisTest, f_test, no_test
from betahat.core.tags import tagged
from betahat.data.frames import Frame
from betahat.data.table import Data, Table
from betahat.design.design import Design
from betahat.design.roles import Roles, Vector
from betahat.design.rows import Rows, SameRows
from betahat.families.family import Family
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.checkable import CheckableModel
from betahat.linear.generalized.chunks import Chunks
from betahat.linear.generalized.errors import choose_glm_errors, glm_covariance
from betahat.linear.generalized.estimation import estimate, working_rows
from betahat.linear.generalized.family_model import FamilyModel, family_fields
from betahat.linear.generalized.intervals import predict_interval
from betahat.linear.generalized.likelihood import Likelihood
from betahat.linear.generalized.likelihood_model import LikelihoodModel
from betahat.linear.generalized.outcome import OutcomeSummary, require_suitable
from betahat.linear.generalized.profile import Restrictions
from betahat.linear.generalized.separation import Separation
from betahat.linear.generalized.stats import GLMStats, glm_stats
from betahat.model.base import attached
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import NewRows


@tagged("GLMRowResults")
@dataclass(frozen=True)
class RowResults:
    """What a model file keeps because it cannot be worked out again without the rows."""

    stats: GLMStats
    overall_test: HypothesisTest


@tagged("GLMModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GLMModel(LikelihoodModel, CheckableModel, FamilyModel):
    """A generalised linear model with its inference. `betahat.glm` makes one."""

    _is_whole: bool  # whether every outcome is a whole number
    _separation: Separation | None
    _corrects_bias: bool = False  # that of absorbed effects
    _known: RowResults | None = None

    kind = "glm"

    @property
    def _classifies(self) -> bool:
        return self._is_binary

    @property
    def separation(self) -> tuple[str, ...]:
        """The terms that predict some rows perfectly, so that maximum likelihood has no estimate."""
        return () if self._separation is None else self._separation.terms

    @property
    def is_exact(self) -> bool:
        size = np.square(self._solution.effects).sum()
        if not self._family.link.has_units:
            size += self._solution.r[0, 0] ** 2
        trusts_family = self._choice.kind == "classical" and not self._family.has_dispersion
        return (
            bool(self._solution.rss <= (100 * EPSILON) ** 2 * size)
            and not trusts_family
            and not self._penalty
        )

    def _validate(self) -> None:
        super()._validate()
        self._validate_link()

    def _as_saved(self) -> Self:
        return replace(super()._as_saved(), _known=RowResults(self.stats, self.overall_test))

    def _refit_with(self, design: Design, choice: ErrorChoice) -> "GLMModel":
        outcome = OutcomeSummary.of(design)
        return fit_glm(
            design,
            self._given_family,
            outcome,
            choice,
            self._asked_method,
            self.level,
            self._corrects_bias,
        )

    @property
    def _can_be_overdispersed(self) -> bool:
        """Whether the family fixes a variance that the outcome is free to exceed."""
        return not (self._family.has_dispersion or self._is_binary)

    @property
    def _fit_options(self) -> dict[str, object]:
        family, options = self._family, dict[str, object](family=self.family)
        if self.link != family.links[0]:
            options["link"] = self.link
        if self._given_parameter is not None:
            options[family.parameter_name] = self._given_parameter
        if self._asked_method != "auto":
            options["method"] = self._asked_method
        return options

    def _estimating_design(self, design: SameRows) -> SameRows:
        if self._absorbed_effects is None:
            return working_rows(design, self._family, self._solution)
        from betahat.linear.absorbed_glm.estimation import working_design

        whole = design.collected("Absorbing effects needs every row")
        return cast(
            SameRows,
            working_design(whole, self._family, self._corrects_bias, self._linear_predictor),
        )

    def _assemble_again(self, table: Table, roles: Roles) -> Design:
        design = super()._assemble_again(table, roles)
        if not self._sample.n_uninformative:
            return design
        from betahat.linear.absorbed_glm.estimation import maximum_likelihood
        from betahat.linear.absorbed_glm.informative import informative_rows

        if self._separation is None:
            return informative_rows(design, self._family)
        return maximum_likelihood(design, self._family)[0].design

    def _choose_errors(
        self, design: Rows, errors: str | None, lags: int | None, adjust: bool
    ) -> ErrorChoice:
        return choose_glm_errors(design, self._is_binary, errors, lags, adjust)

    def _estimate_covariance(self, design: Rows, choice: ErrorChoice) -> AnyCovariance:
        working = self._estimating_design(design)
        return glm_covariance(working, self._solution, self._family, choice, bool(self._penalty))

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        return replace(super()._with_covariance(design, choice), _known=None)._profiled(design)

    def _restrictions(self, rows: Rows) -> Restrictions:
        if self.absorbed:
            raise OptionError(
                "With absorbed effects there is no likelihood-ratio test. Use the Wald test."
            )
        solution = self._solution
        chunks = Chunks(rows, solution.shift, solution.kept)
        return Restrictions(Likelihood(chunks, self._family, solution.r, self._penalty), solution)

    @property
    def _ratio_name(self) -> str:
        """What the exponential of a coefficient is; empty if it is nothing in particular."""
        if self.link == "log":
            return "rate ratio" if self._family.outcome_kind == "count" else "ratio of means"
        return {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(self.link, "")

    def _linear_predictor(self, design: Design) -> FloatArray:
        """With the offset, in fitting order."""
        return self._predict_held_out(design.encoded, design.selection.positions) + design.offset()

    @functools.cached_property
    def stats(self) -> GLMStats:
        """The fit's statistics, such as `deviance`, `pseudo_r2`, `dispersion` and `aic`."""
        if self._known is not None:
            return self._known.stats
        rows = self._given_rows()
        predictor = (self if rows.only_part is not None else self._detached())._linear_predictor
        n_others = self._family.has_dispersion + (self._parameter != self._given_parameter)
        return glm_stats(rows, self._family, predictor, self._rank, self._solution.rss, n_others)

    @property
    def _rank(self) -> int:
        effects = self._absorbed_effects
        return self._solution.rank + (0 if effects is None else effects.df)

    @property
    def _df_resid(self) -> int:
        return self._sample.n_obs - self._rank

    def _likelihood_ratio(self, subject: str, rise: float, count: int) -> HypothesisTest:
        """The test of `count` restrictions that raise the deviance by `rise`."""
        name = f"Likelihood-ratio test{subject}"
        if self.is_exact:
            return no_test(name, "the fit is exact")
        if math.isnan(rise) or not self._family.has_dispersion:
            return super()._likelihood_ratio(subject, rise, count)
        statistic = rise / count / (self._solution.rss / self._df_resid)
        return f_test(name, statistic, (count, self._df_resid), self._likelihood_remarks)

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero: by likelihood ratio if the errors are classical."""
        if self._known is not None:
            return self._known.overall_test
        solution, first = self._solution, int(self._blueprint.intercept)
        count = solution.rank - first
        if self.errors != "classical" or not count or self.absorbed:
            return self._inference.overall_test(first)
        if self._penalty:
            basis, gap = np.eye(solution.rank)[first:], solution.effects[first:]
            rise = self._restrictions(self._given_rows()).rise(basis, gap)
        else:
            rise = self.stats.null_deviance - self.stats.deviance
        return self._likelihood_ratio("", rise, count)

    def _in_original_units(self, new: NewRows, predictions: FloatArray) -> FloatArray:
        raise _no_original_units()

    @strict_options
    @by_parts
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str | None = None,
        weights: Vector = None,
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high, on the outcome's scale.

        kind="confidence" is for the mean, and adds std_error; it is the default for a probability.
        "prediction", otherwise the default, is for a new outcome, with the dispersion that the fit
        found. It needs the new rows' `weights`, after a weighted fit, or their numbers of trials.
        "conformal" is calibrated on held-out rows instead; for classes, it is `predict_set`.
        """
        if flag("original_units", original_units):
            raise _no_original_units()
        if kind == "conformal" and weights is None:
            return super().predict_interval(data, level=level)
        return predict_interval(self, data, confidence_level(level), kind, weights)


def _no_original_units() -> OptionError:
    return OptionError(
        f"A glm predicts the mean of its left side as written. Remove {option('original_units')};"
        " in place of an outcome such as log(y), fit y itself with a log link."
    )


def fit_glm(
    rows: Rows,
    family: Family,
    outcome: OutcomeSummary,
    choice: ErrorChoice,
    method: str = "auto",
    level: float = 0.95,
    bias_correction: bool = True,
) -> GLMModel:
    require_suitable(rows, family, outcome)
    is_binary, effects, corrects_bias = outcome.is_one_class_each(rows, family), None, False
    working: Rows
    if rows.blueprint.absorbed:
        from betahat.linear.absorbed_glm import estimation as absorbed  # loads Numba

        corrects_bias = bias_correction and (
            is_binary or rows.blueprint.outcome.kind == "successes"
        )
        absorbed.require_absorbable(family, method, corrects_bias)
        whole, fitted, penalty = rows.collected("Absorbing effects needs every row"), family, 0.0
        used, working, solution, effects, separation = absorbed.estimate_absorbed(
            whole, family, corrects_bias
        )
        rows = rows if rows.is_training_fold else used  # validation scores every row of a fold
    else:
        solution, fitted, penalty, separation = estimate(rows, family, outcome, method)
        working = working_rows(rows, fitted, solution)
    model = GLMModel(
        **attached(rows),
        _solution=solution,
        _choice=choice,
        _covariance=glm_covariance(working, solution, fitted, choice, bool(penalty)),
        level=level,
        **family_fields(family, fitted, is_binary),
        _asked_method=method,
        _is_whole=outcome.is_whole,
        _absorbed_effects=effects,
        _corrects_bias=corrects_bias,
        _penalty=penalty,
        _separation=separation,
    )
    return model if rows.is_training_fold else model._profiled(rows)
