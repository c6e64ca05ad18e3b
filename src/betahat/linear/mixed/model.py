"""A fitted linear mixed model."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import advice, option
from betahat.core.errors import OptionError, abbreviate, name_rows
from betahat.core.files import FilePath
from betahat.core.options import confidence_level, flag, one_of, strict_options
from betahat.core.results import critical_t
from betahat.core.tags import tagged
from betahat.core.warning import warn
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.design import Design
from betahat.design.encoding import Encoded
from betahat.design.roles import Groups, Roles, Vector, new_weights
from betahat.design.rows import Rows, SameRows
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.satterthwaite import SatterthwaiteCovariance
from betahat.linear.checkable import CheckableModel
from betahat.linear.mixed.deletion import NetOfGroups, group_jackknife, independent_groups
from betahat.linear.mixed.effects import RandomEffects, Uncertainty
from betahat.linear.mixed.estimation import estimate_mixed
from betahat.linear.mixed.groupings import GroupRows, learn_groupings, mixed_design
from betahat.linear.mixed.stats import (
    MixedStats,
    correlation_columns,
    effect_columns,
    variance_columns,
)
from betahat.model.base import attached
from betahat.model.interval_options import require_interval_options
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import NewRows, columns_read
from betahat.model.original_units import BackTransform

ERROR_TYPES = ("classical", "jackknife")
_FEWEST_FOR_A_JACKKNIFE = 10  # groups; with fewer it has too little power to dispute anything
_NEED = "A mixed model needs every row"
_NORMAL_SCORES = special.ndtri((np.arange(9_999) + 0.5) / 9_999)


@tagged("MixedModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedModel(CheckableModel):
    """Fixed coefficients, and effects that vary by group. `betahat.mixed` makes one.

    `fitted`, `residuals` and `predict` include the groups' predicted effects. Effects, adjusted
    means and `predictions` are those of an average group.
    """

    method: str
    _covariance: SatterthwaiteCovariance
    _model_based: SatterthwaiteCovariance  # the same, unless the errors are the jackknife's
    _random: RandomEffects
    _cautious: RandomEffects | None  # at larger variances, if those are about as plausible
    _stats: MixedStats

    kind = "mixed"

    def _validate(self) -> None:
        super()._validate()
        self._model_based.validate(self._solution.rank)
        for random in filter(None, (self._random, self._cautious)):
            random.validate(self._solution.rank, len(self._model_based.changes))

    @property
    def stats(self) -> MixedStats:  # type: ignore[override]
        """The fit's statistics, such as `sigma`, `r2_marginal`, `loglik` and `aic`."""
        return self._stats

    @property
    def n_groups(self) -> dict[str, int]:
        """Each grouping, with its number of levels."""
        return {group.grouping.name: group.grouping.n_levels for group in self._random.groups}

    @property
    def is_singular(self) -> bool:
        """Whether a variance is estimated as zero, or some effects as perfectly correlated."""
        return any(group.is_singular for group in self._random.groups)

    @property
    def variance_components(self) -> Frame:
        """Columns group, term, variance and sd, with the residuals last."""
        return make_frame(variance_columns(self._random), self._frames)

    @property
    def correlations(self) -> Frame:
        """Columns group, term, other and correlation, for the pairs of a group's effects."""
        return make_frame(correlation_columns(self._random), self._frames)

    @property
    def icc_by_group(self) -> dict[str, float]:
        """Each grouping's share of the variance that the fixed effects leave."""
        variances = self._random.mean_variances(self.stats.nobs)
        shares = variances / (variances.sum() + self._random.residual_variance)
        return dict(zip(self.n_groups, shares.tolist(), strict=True))

    @property
    def icc(self) -> float:
        """The intraclass correlation: that of two rows that share all their groups.

        With random slopes it differs from row to row, and this is for the average variances.
        """
        return sum(self.icc_by_group.values())

    @property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty(self._model_based, self._random, self._cautious or self._random)

    def _effect_columns(self, index: int, term: int) -> dict[str, Any]:
        return effect_columns(self._uncertainty, index, term, self.level)

    @property
    def random_effects(self) -> Frame:
        """Each level's predicted departure from the fixed effects.

        Columns group, level, term, estimate, std_error, ci_low, ci_high and conditional_sd. The last
        is lme4's, which takes the coefficients and the variances as known; `std_error` does not.
        """
        parts = [
            self._effect_columns(index, term)
            for index, group in enumerate(self._random.groups)
            for term in range(len(group.covariance))
        ]
        columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        labels = {key: columns[key].tolist() for key in ("group", "level", "term")}
        return make_frame(columns | labels, self._frames)

    # The training rows

    @functools.cached_property
    def _own_rows(self) -> list[GroupRows]:
        assert self._design is not None
        return [rows for _, rows in learn_groupings(self._design)]

    def _net_of_groups(self, design: Design) -> NetOfGroups:
        """`design` has the training rows."""
        if self._design is None or self._design.table is not design.table:
            return self._with_rows(design)._net_of_groups(design)
        return NetOfGroups(self._solution, self._random, self._own_rows)

    def _estimating_design(self, design: SameRows) -> SameRows:
        whole = design.collected(_NEED).untransformed
        return cast(SameRows, whole.transformed(self._net_of_groups(whole)))

    def _residuals_of(self, design: Design) -> FloatArray:
        rows = [
            some.take(design.selection.positions) for some in self._net_of_groups(design).table_rows
        ]
        fixed = super()._predict_held_out(design.encoded, design.selection.positions)
        return design.outcome_less_offset() - fixed - self._random.summed("predicted", rows)

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        """Only the rows of its own table have groups. Made-up ones belong to an average group."""
        fixed = super()._predict_held_out(encoded, rows)
        if self._design is None or encoded is not self._design.encoded:
            return fixed
        return fixed + self._random.summed(
            "predicted", [some.take(rows) for some in self._own_rows]
        )

    def _assemble_again(self, table: Table, roles: Roles) -> Design:
        return mixed_design(self.formula, table, roles, self.n_jobs)

    def _design_of(self, formula: str, design: Design, roles: Roles) -> Design:
        return mixed_design(formula, design.table, roles, design.n_jobs)

    def _independent_groups(self, rows: Rows) -> Groups | None:
        return independent_groups(rows.sampled, self._net_of_groups(rows.sampled))

    def _rival_errors(self, rows: Rows) -> tuple[str, ...]:
        groups = self._independent_groups(rows)
        has_enough = groups is not None and groups.count >= _FEWEST_FOR_A_JACKKNIFE
        return ERROR_TYPES if has_enough or self.errors == "jackknife" else ("classical",)

    def _refit_with(self, design: Design, choice: ErrorChoice) -> "MixedModel":
        return fit_mixed(design, self.method, choice, self.level)

    @property
    def _fit_options(self) -> dict[str, object]:
        return {} if self.method == "REML" else {"method": self.method}

    def _choose_errors(
        self, design: Rows, errors: str | None, lags: int | None, adjust: bool
    ) -> ErrorChoice:
        roles = design.role_names
        if lags is not None or adjust or roles.cluster or roles.time:
            raise OptionError(
                "A mixed model's groups are those of its formula, so it takes no clusters, time or"
                f" lags. For errors that trust the model less, use {option('errors', 'jackknife')}."
            )
        return ErrorChoice(one_of("errors", errors or "classical", ERROR_TYPES))

    def _estimate_covariance(self, design: Rows, choice: ErrorChoice) -> Any:
        if choice.kind == "classical":
            return self._model_based
        if choice.kind == "jackknife":
            whole = design.collected(_NEED).untransformed
            return group_jackknife(whole, self._net_of_groups(whole), self._model_based)
        return super()._estimate_covariance(design, choice)

    # New rows

    @property
    def _other_columns(self) -> list[str]:
        return [name for group in self._random.groups for name in group.grouping.columns_read]

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        return False

    def _new_groups(self, data: Data, groups: bool) -> tuple[NewRows, list[GroupRows]]:
        table = as_table(data, [*columns_read(self._blueprint), *self._other_columns])
        new, rows = self._new_rows(table), []
        for grouping in (group.grouping for group in self._random.groups):
            absent = [name for name in grouping.level_columns if name not in new.table]
            if flag("groups", groups) and absent:
                warn(
                    f"The new data has no column {abbreviate(absent)}, so each row is predicted for a"
                    f" new {grouping.name}. " + advice("Add it, or pass {groups:False}.", "Add it.")
                )
            rows.append(grouping.on(new.table, groups and not absent).take(new.rows))
        is_lacking = np.any([np.isnan(some.columns).any(axis=0) for some in rows], axis=0)
        if is_lacking.any():
            named = name_rows(
                np.arange(new.table.n_rows)[new.rows][is_lacking], new.table.row_names
            )
            warn(
                f"The prediction lacks a random slope's value, and is NaN, in {named}. Fill it in."
            )
        return new, rows

    def _predict_new(self, new: NewRows, rows: Sequence[GroupRows]) -> FloatArray:
        fixed = self._predict_encoded(new.encoded, new.rows, new.count)
        return new.spread(fixed + self._random.summed("predicted", rows), with_offset=True)

    def _mean_of_original(self, predictions: FloatArray, variances: FloatArray) -> FloatArray:
        inverse = BackTransform.of(self._blueprint.response)
        return inverse.mean(predictions, np.sqrt(variances), _NORMAL_SCORES)

    def _unexplained(self, new: NewRows, rows: Sequence[GroupRows], weights: Vector) -> FloatArray:
        """The variance of an outcome about its prediction, if the estimates were exact."""
        weights = new_weights(self._sample.roles.weights, new.table, weights)
        effects = self._random.known_variance(rows) + self._random.new_variance(rows)[0]
        return new.spread(effects) + self._random.residual_variance / weights

    @strict_options
    @by_parts
    def predict(
        self, data: Data, *, groups: bool = True, original_units: bool = False
    ) -> FloatArray:
        """One prediction for each row, with its group's effect; a new or missing group has none.

        With groups=False every row is of a new group, and the data needs no column of groups. For
        an outcome such as log(y), `original_units` gives the mean of y, if the errors are normal.
        """
        new, rows = self._new_groups(data, groups)
        predictions = self._predict_new(new, rows)
        if flag("original_units", original_units):
            return self._mean_of_original(predictions, self._unexplained(new, rows, None))
        return predictions

    def _coordinates(self, new: NewRows) -> FloatArray:
        """The rows' fixed columns, as contrasts."""
        solution = self._solution

        def of_block(block: FloatArray) -> FloatArray:
            return solution.r_inverse.T @ block[solution.kept]

        return new.encoded.map_rows(of_block, new.rows, new.count, solution.shift, self.n_jobs).T

    @strict_options
    @by_parts
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        groups: bool = True,
        weights: Vector = None,
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high. A new group's interval allows for its unknown effects.

        kind="prediction" is for a new outcome; after a weighted fit it needs the new rows' weights,
        by default from the same column. "confidence" is for the mean in the row's group, and adds
        std_error. Both take the effects and the errors to be normal. `groups` is as in `predict`.
        """
        level = confidence_level(level)
        kind = one_of("kind", kind, ("prediction", "confidence"))
        require_interval_options(kind, original_units, weights, bool(self._sample.roles.weights))
        for_mean = kind == "confidence"
        new, rows = self._new_groups(data, groups)
        predictions = self._predict_new(new, rows)
        noise = np.zeros(new.table.n_rows)
        if not for_mean:
            noise += 1 / new_weights(self._sample.roles.weights, new.table, weights)
        errors, df = map(
            new.spread, self._uncertainty.errors(rows, self._coordinates(new), noise[new.rows])
        )
        margins = critical_t(level, df) * errors
        columns = {"low": predictions - margins, "high": predictions + margins}
        if flag("original_units", original_units):
            inverse = BackTransform.of(self._blueprint.response)
            columns = {key: inverse(values) for key, values in columns.items()}
            predictions = self._mean_of_original(predictions, self._unexplained(new, rows, weights))
        if for_mean:
            columns["std_error"] = errors
        return new.table.frame({"prediction": predictions} | columns)

    @strict_options
    def save(self, path: FilePath, *, calibrate: bool = True) -> None:
        """Write the model, without its training rows, to a file that `betahat.load` opens.

        Its intervals need no calibration, so `calibrate` changes nothing.
        """
        super().save(path, calibrate=False)


def fit_mixed(design: Design, method: str, choice: ErrorChoice, level: float) -> MixedModel:
    """The random terms are those of the design's formula."""
    design = design.untransformed
    fields = estimate_mixed(design, method == "REML")
    model = MixedModel(
        **attached(design),
        **fields,
        _choice=ErrorChoice("classical"),
        level=level,
        method=method,
    )
    if choice.kind == "classical":
        return model
    return replace(model, _choice=choice, _covariance=model._estimate_covariance(design, choice))
