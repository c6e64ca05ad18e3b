"""A fitted generalised additive model."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.names import names_in
from betahat.core.options import confidence_level, flag, one_of, strict_options, whole_number
from betahat.core.results import HypothesisTest, no_test
from betahat.core.tags import tagged
from betahat.core.threads import single_threaded_blas
from betahat.data.column import value_text
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.families.gaussian import LEAST_SQUARES, Gaussian
from betahat.families.links import Identity
from betahat.formula.time_functions import inputs_of
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.inference import Contrast, Inference
from betahat.linear.generalized.family_model import family_fields
from betahat.linear.generalized.model import GLMModel, RowResults
from betahat.linear.generalized.outcome import OutcomeSummary, require_suitable
from betahat.linear.generalized.profile import Restrictions
from betahat.linear.generalized.stats import GLMStats
from betahat.model.base import Model, attached, offsets_at
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import NewRows
from betahat.smooths.errors import Errors, combined
from betahat.smooths.estimation import estimate
from betahat.smooths.smooth import Smooth, parametric_columns, smooths_of
from betahat.smooths.solution import PenalisedInference, PenalisedSolution

_FEWEST_CALIBRATED = 100  # rows; with fewer, held-out errors tell less than the normal law does


def _or_least_squares(family: Family) -> Family:
    """Its one instance, by which other code knows it."""
    is_same = isinstance(family, Gaussian) and isinstance(family.link, Identity)
    return LEAST_SQUARES if is_same else family


@dataclass(frozen=True)
class GAMStats(GLMStats):
    """`edf` is the whole model's effective df. `rank`, `df_model` and `df_resid` round it."""

    edf: float


@tagged("GAMModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GAMModel(GLMModel):
    """A generalised additive model with its inference. `betahat.gam` makes one.

    `coefficients` has the parametric terms. `terms`, `vcov` and `degrees_of_freedom` have the
    smooths' columns too.
    """

    _solution: PenalisedSolution
    _tests: tuple[HypothesisTest, ...]
    _is_separated: bool

    kind = "gam"

    @property  # not cached, since a pickle would hold a copy of the one instance
    def _family(self) -> Family:
        return _or_least_squares(super()._family)

    @functools.cached_property
    def _smooths(self) -> tuple[Smooth, ...]:
        return smooths_of(self._blueprint)

    @functools.cached_property
    def _parametric(self) -> IntArray:
        return parametric_columns(self._blueprint)

    @functools.cached_property
    def _inference(self) -> Inference:
        is_penalised = ~np.isin(self._solution.kept, self._parametric)
        return PenalisedInference(
            self.terms, self._solution, self._covariance, self.is_exact, is_penalised=is_penalised
        )

    def _validate(self) -> None:
        super()._validate()
        plan, rank = self._blueprint, self._solution.rank
        require_shapes((self._solution.gram, (rank, rank)))
        for index, spline in plan.splines.items():
            require_shapes((spline.knots, (len(plan.variables[index].levels) + 1,)))
        if len(self._tests) != len(self._smooths):
            raise ValueError("its tests do not match its smooths")

    def _as_saved(self) -> Self:
        stats = {name: value for name, value in vars(self.stats).items() if name != "edf"}
        return replace(super()._as_saved(), _known=RowResults(GLMStats(**stats), self.overall_test))

    def _refit_with(self, design: Design, choice: ErrorChoice) -> "GAMModel":
        return fit_gam(design, self._given_family, choice, self.level)

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Any:
        """Clusters and a time change how smooth the curves should be, so this is a new fit."""
        refit = self._refit_with(design.collected("A gam needs every row"), choice)
        return replace(refit, _deferred=replace(self._deferred, stats=None))

    def _estimate_covariance(self, design: Rows, choice: ErrorChoice) -> AnyCovariance:
        covariance: AnyCovariance = self._with_covariance(design, choice)._covariance
        return covariance

    def _restrictions(self, rows: Rows) -> Restrictions:
        raise OptionError("A penalised fit has no likelihood-ratio test. Use the Wald test.")

    @property
    def _rank(self) -> int:
        return self._solution.n_parameters

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the whole model, with its intercept."""
        return self._solution.edf

    @functools.cached_property
    def stats(self) -> GAMStats:
        """Those of a glm, and `edf`, by which `aic` and `bic` count the parameters."""
        if self._known is not None:
            return GAMStats(**vars(self._known.stats), edf=self.edf)
        stats, excess = super().stats, self.edf - self._rank
        aic, bic = stats.aic + 2 * excess, stats.bic + math.log(stats.nobs) * excess
        if self._family.has_dispersion:
            stats = replace(stats, dispersion=stats.pearson_chi2 / (stats.nobs - self.edf))
        return GAMStats(**vars(replace(stats, aic=aic, bic=bic)), edf=self.edf)

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """That no term matters: the tests of the smooths and of the slopes, by Simes's rule."""
        if self._known is not None:
            return self._known.overall_test
        slopes = np.arange(int(self._blueprint.intercept), len(self.terms))
        test = combined("Test of all terms", self._tests_among(slopes))
        return replace(test, note=f"{self._covariance.label} errors")

    def _tests_among(self, columns: IntArray) -> list[HypothesisTest]:
        """One for each smooth among the columns, and one for all the parametric ones."""
        solution, pairs = self._solution, zip(self._smooths, self._tests, strict=True)
        tests = [test for smooth, test in pairs if np.isin(smooth.columns, columns).all()]
        is_slope = np.isin(solution.kept, np.intersect1d(self._parametric, columns))
        if is_slope.any() and not self.is_exact:
            basis = np.linalg.qr(solution.r_inverse[is_slope].T)[0].T
            tests.append(self._inference.wald("", basis, basis @ solution.effects, is_slope))
        return tests

    def _test_without(self, columns: IntArray) -> HypothesisTest | None:
        is_parametric = np.isin(columns, self._parametric).all()
        return None if is_parametric else combined("", self._tests_among(columns))

    def _test_of(self, name: str) -> HypothesisTest | None:
        """That of the one smooth through which a column enters, if that is the only way."""
        nodes = self._blueprint.variable_nodes
        using = [index for index, node in enumerate(nodes) if name in inputs_of(node)]
        if len(using) != 1 or using[0] not in self._blueprint.splines:
            return None
        pairs = zip(self._smooths, self._tests, strict=True)
        return combined(name, [test for smooth, test in pairs if smooth.variable == using[0]])

    def _of_parametric(self, columns: dict[str, Any]) -> dict[str, Any]:
        shown = {key: np.asarray(values)[self._parametric] for key, values in columns.items()}
        return shown | {"term": tuple(self.terms[column] for column in self._parametric)}

    @property
    def coefficients(self) -> Frame:
        """The table of the parametric terms; `smooths` has the rest."""
        return make_frame(self._of_parametric(self._coefficient_columns()), self._frames)

    def _ratio_columns(self) -> dict[str, Any]:
        return self._of_parametric(super()._ratio_columns())

    def _watched_columns(self) -> dict[str, int]:
        """Of a smooth, the heights a quarter and three quarters along, over that in the middle."""
        every = super()._watched_columns()
        watched = {name: column for name, column in every.items() if column in self._parametric}
        for smooth in self._smooths:
            knots, count = smooth.spline.knots, smooth.columns.size
            for place in (count // 4, count - 1 - count // 4):
                ends = knots[[smooth.spline.free_knots[place], knots.size // 2]]
                at, middle = (value_text(float(f"{end:.4g}")) for end in ends)
                if (column := int(smooth.columns[place])) in every.values():
                    watched[f"{smooth.name} at {at} vs {middle}"] = column
        return watched

    def _smooth_columns(self) -> dict[str, Any]:
        edf = self._solution.edf_by_column
        return {
            "term": [smooth.name for smooth in self._smooths],
            "edf": np.array([edf[smooth.columns].sum() for smooth in self._smooths]),
            "statistic": np.array([test.statistic for test in self._tests]),
            "p_value": np.array([test.p_value for test in self._tests]),
        }

    @property
    def smooths(self) -> Frame:
        """For each smooth: term, edf (1 for a line), and the statistic and p_value of its being flat."""
        return make_frame(self._smooth_columns(), self._frames)

    def _heights(self, smooth: Smooth, x: FloatArray) -> list[Contrast]:
        gradients = np.zeros((x.size, len(self.terms)))
        gradients[:, smooth.columns] = smooth.spline(x).T
        # Where another term repeats its line, the curve is what was fitted beside that term.
        solution = self._solution
        gradients[:, solution.aliased] = gradients[:, solution.kept] @ solution.alias_matrix
        return [Contrast(self._inference.estimate_of(row), row) for row in gradients]

    def _curve(self, smooth: Smooth, x: FloatArray, level: float) -> dict[str, Any]:
        """A centred curve that is nearly straight has no variance where it crosses zero.

        The truth may bend there, so the band is nowhere narrower than at the median knot.
        """
        columns = self._infer(self._heights(smooth, np.append(x, smooth.spline.knots)), level)
        heights = columns["estimate"][: x.size]
        errors, margins = (
            np.maximum(sizes[: x.size], np.median(np.nan_to_num(sizes[x.size :])))
            for sizes in (columns["std_error"], columns["ci_high"] - columns["estimate"])
        )
        ends = {"low": heights - margins, "high": heights + margins}
        return {"x": x, "estimate": heights, "std_error": errors, **ends}

    def _chosen(self, term: object) -> list[Smooth]:
        """By their names in `smooths`, or by their column."""
        spellings: dict[str, list[Smooth]] = {}
        for smooth in self._smooths:
            node = self._blueprint.variable_nodes[smooth.variable]
            for name in {smooth.name, node.text, *node.column_names()}:
                spellings.setdefault(name, []).append(smooth)
        if not spellings:
            raise OptionError(f"{self.formula} has no smooth. Write s(x) for one.")
        names = names_in("term", term, sorted(spellings)) or spellings
        return list(dict.fromkeys(smooth for name in names for smooth in spellings[name]))

    @strict_options
    def curves(
        self, term: str | None = None, *, points: int = 100, level: float | None = None
    ) -> Frame:
        """Each smooth with its pointwise band: columns term, x, estimate, std_error, low and high.

        A curve is on the link's scale, and averages zero. For the outcome's, use `predictions`.

        Args:
            term: A smooth or its column; by default, all.
            points: How many values of x, across its range.
            level: The level of the bands; by default, the model's.

        Examples:
            >>> import betahat as bh
            >>> model = bh.gam("body_mass_g ~ s(flipper_length_mm)", bh.example("penguins"))
            >>> model.curves(points=3)["estimate"].round().to_list()
            [-949.0, -111.0, 1612.0]
        """
        level = self._level_or_own(level)
        points, smooths = whole_number("points", points, 2, 10_000), self._chosen(term)
        curves = [self._curve(smooth, smooth.grid(points), level) for smooth in smooths]
        columns = {key: np.concatenate([curve[key] for curve in curves]) for key in curves[0]}
        names = [smooth.name for smooth in smooths for _ in range(points)]
        return make_frame({"term": names} | columns, self._frames)

    @property
    def _is_calibrated(self) -> bool:
        """Whether a new outcome's interval rests on held-out errors, and not on the normal law."""
        roles = self._sample.roles
        is_plain = self._family == LEAST_SQUARES and not (roles.weights or roles.frequency_weights)
        return is_plain and self._sample.n_used >= _FEWEST_CALIBRATED

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        is_for_outcome = method == "predict_interval" and options.get("kind") != "confidence"
        is_needed = (is_for_outcome and self._is_calibrated) or options.get("original_units")
        return bool(is_needed) or super()._needs_calibration(method, options)

    def _in_original_units(self, new: NewRows, predictions: FloatArray) -> FloatArray:
        if self._family != LEAST_SQUARES:
            return super()._in_original_units(new, predictions)
        return Model._in_original_units(self, new, predictions)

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
        """Columns prediction, low and high, as for `betahat.glm`.

        For the gaussian family, a new outcome's interval is calibrated on held-out rows, so it
        follows a spread that changes; with weights, or under 100 rows, the errors count as normal.
        """
        level, original_units = confidence_level(level), flag("original_units", original_units)
        kind = kind and one_of("kind", kind, ("prediction", "confidence", "conformal"))
        is_usual = self._family == LEAST_SQUARES and kind != "confidence" and weights is None
        if original_units and not is_usual:
            raise OptionError(
                f"{option('original_units')} is for a new outcome of an unweighted gaussian fit."
                " Remove it."
            )
        if not (original_units or (is_usual and self._is_calibrated)):
            return super().predict_interval(data, level=level, kind=kind, weights=weights)
        new, calibration = self._new_rows(data), self._calibration
        predictions, _, _, of_mean = self._predict_with_margins(new, level, for_new_outcome=True)
        present = predictions[new.rows] - offsets_at(new.encoded, new.rows)
        sizes = new.spread(calibration.size(new.encoded, new.rows, present))
        # Held-out errors hold a typical row's error of the mean, but not that of one far out.
        held_out = np.square(calibration.half_width(level) * sizes)
        margins = np.sqrt(held_out * self._df_resid / self._sample.n_obs + np.square(of_mean))
        low, high = predictions - margins, predictions + margins
        return self._interval_frame(new, predictions, low, high, original_units)


def fit_gam(design: Design, family: Family, choice: ErrorChoice, level: float) -> GAMModel:
    family, outcome = _or_least_squares(family), OutcomeSummary.of(design)
    require_suitable(design, family, outcome)
    is_binary = outcome.is_one_class_each(design, family)
    # Any other outcome may vary more than its family says, which must not pass for wiggles.
    has_known_dispersion = is_binary and not (
        design.role_names.weights or design.selection.is_dependent
    )
    rows = design.repeated() if design.selection.is_dependent else design
    with single_threaded_blas():
        estimates = estimate(rows, family, outcome.mean, has_known_dispersion)
        errors = Errors.of(rows, estimates, choice)
        names = [smooth.name for smooth in smooths_of(design.blueprint)]
        model = GAMModel(
            **attached(design),
            _solution=estimates.solution,
            _choice=choice,
            _covariance=errors.covariance(design.blueprint),
            level=level,
            **family_fields(family, estimates.family, is_binary),
            _asked_method="auto",
            _is_whole=outcome.is_whole,
            _penalty=0.0,
            _separation=None,
            _is_separated=estimates.is_separated,
            _tests=tuple(no_test(name, "the fit is exact") for name in names),
        )
        if model.is_exact:
            return model
        return replace(model, _tests=tuple(errors.test(*pair) for pair in enumerate(names)))
