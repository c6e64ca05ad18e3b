"""Adjusted means: what the model predicts for each level of a factor, with all else made equal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.errors import counted
from betahat.core.results import Plottable
from betahat.data.column import shown_values, value_text
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.explain.contrasts import partners_of
from betahat.explain.joint import degrees_of_freedom
from betahat.explain.questions.estimates import caveats
from betahat.explain.questions.grid import ReferenceGrid
from betahat.explain.scenarios import what_is_predicted
from betahat.families.links import LINKS, Identity, Link, Reciprocal
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.categorical.model import CategoricalModel


@dataclass(frozen=True, eq=False, repr=False)
class CellTable(Plottable):
    """Estimates for the levels of `factors`, within each combination of `groups`."""

    title: str
    measure: str  # what an estimate is
    factors: tuple[str, ...]
    groups: tuple[str, ...]
    level: float
    errors: str
    notes: tuple[str, ...]
    _labels: dict[str, Any]
    _numbers: dict[str, FloatArray]
    _frames: FrameKind

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        labels, numbers = self._labels.items(), self._numbers
        return {f"{name}_" if name in numbers else name: cells for name, cells in labels} | numbers


@dataclass(frozen=True, eq=False, repr=False)
class Means(CellTable):
    """The adjusted mean of each level, with its own interval."""

    @property
    def table(self) -> Frame:
        """The factor, those of `by` and `at`, and estimate, std_error, df, ci_low and ci_high."""
        return make_frame(self._columns(), self._frames)


@dataclass(frozen=True, eq=False)
class Cells:
    """The means on the scale of `link`, in runs of `grid.n_compared` that belong to one group."""

    grid: ReferenceGrid
    link: Link
    labels: dict[str, Any]
    estimates: FloatArray
    gradients: FloatArray

    @classmethod
    def of(cls, grid: ReferenceGrid) -> "Cells":
        model, rows, offsets = grid.model, grid.design_rows(), grid.offsets()
        if isinstance(model, CategoricalModel):
            return cls._of_classes(grid, model, rows, offsets)
        labels = grid.labels()
        if (count := len(model._quantiles)) > 1:  # each has its own run of coefficients
            labels = _for_each("quantile", model._quantiles, labels)
            rows = np.asarray(np.kron(np.eye(count), rows), np.float64)
            offsets = np.tile(offsets, count)
        estimates = rows[:, model._solution.kept] @ model._solution.estimate + offsets
        estimates += _mean_of_absorbed(model)
        return cls(grid, model._family.link, labels, estimates, np.nan_to_num(rows))

    @classmethod
    def _of_classes(
        cls, grid: ReferenceGrid, model: CategoricalModel, rows: FloatArray, offsets: FloatArray
    ) -> "Cells":
        """Each class is a further group, whose mean is its probability."""
        family = model._spec.family
        eta = model._predictors((rows - model._factor.shift[:-1]).T, offsets)
        chances = np.clip(np.exp(family.log_probabilities(eta)).ravel(), 1e-300, 1 - 1e-16)
        by_class = [
            model._full_layout.row_gradients(slopes, rows.T).T
            for slopes in family.probability_slopes(eta)
        ]
        gradients = np.vstack(by_class) / (chances * (1 - chances))[:, None]
        labels = _for_each("class", model.classes, grid.labels())
        return cls(grid, LINKS["logit"], labels, special.logit(chances), np.nan_to_num(gradients))

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(name for name in self.labels if name not in self.grid.factors)

    @property
    def response(self) -> str:
        model = self.grid.model
        if isinstance(model, CategoricalModel):
            return f"the probability of {model._blueprint.response}"
        return what_is_predicted(model)

    def notes(self) -> list[str]:
        """How the other predictors were made equal, and where that hides something."""
        grid, notes = self.grid, []
        averaged = [name for name, column in grid.others.items() if column.values.size > 1]
        if every := [*averaged, *grid.model._blueprint.absorbed_names]:
            scale = "" if isinstance(self.link, Identity) else ", on the scale of the link"
            notes.append(
                f"The levels of {', '.join(every)} are averaged with equal weights{scale}."
            )
        held = [
            f"{name} = {value_text(shown_values(column)[0])}"
            for name, column in grid.others.items()
            if name not in averaged
        ]
        if held:
            notes.append(f"Held at their means: {', '.join(held)}.")
        for name in grid.factors:
            if partners := [
                other for other in partners_of(grid.model, name) if other in grid.others
            ]:
                notes.append(
                    f"{name} interacts with {', '.join(partners)}, so its differences vary and"
                    f" these may describe no group. See them by {partners[0]}."
                )
        return [*notes, *caveats(grid.model)]


def _for_each(name: str, values: Sequence[Any], labels: dict[str, Any]) -> dict[str, Any]:
    """The cells again for each of the values, which a further column names."""
    count = len(next(iter(labels.values())))
    repeated = {key: list(cells) * len(values) for key, cells in labels.items()}
    return repeated | {f"{name}_" if name in labels else name: np.repeat(values, count).tolist()}


def _mean_of_absorbed(model: ParametricModel) -> float:
    """The constant where each level of an absorbed effect counts alike."""
    if not isinstance(model, LinearPredictorModel) or (effects := model._absorbed_effects) is None:
        return 0.0
    by_factor = effects._by_factor(effects.levels[:, 0], model._blueprint)
    return effects.intercept + sum(levels[np.isfinite(levels)].mean() for levels in by_factor)


def inferred(model: ParametricModel, contrasts: Sequence[Contrast], level: float) -> dict[str, Any]:
    """The numbers of a coefficient table, with each one's degrees of freedom."""
    columns = model._infer(contrasts, level)
    columns["std_error"] = np.where(np.isnan(columns["estimate"]), np.nan, columns["std_error"])
    df = np.where(np.isnan(columns["std_error"]), np.nan, degrees_of_freedom(model, contrasts))
    return {"estimate": columns["estimate"], "std_error": columns["std_error"], "df": df} | columns


def through(link: Link, columns: dict[str, Any]) -> dict[str, Any]:
    """From the link's scale to the outcome's, whose range an interval then cannot leave."""
    eta, low, high = columns["estimate"], columns["ci_low"], columns["ci_high"]
    ends = link.inverse(low), link.inverse(high)
    if isinstance(link, Reciprocal):  # it falls, from an infinite mean at zero
        ends = ends[1], np.where(low <= 0, np.inf, ends[0])
    return columns | {
        "estimate": link.inverse(eta),
        "std_error": columns["std_error"] * np.abs(link.inverse_derivative(eta)),
        "ci_low": ends[0],
        "ci_high": ends[1],
    }


def gap_notes(columns: dict[str, Any], noun: str) -> list[str]:
    is_unknown, notes = np.isnan(columns["estimate"]), []
    if count := int(is_unknown.sum()):
        notes.append(
            f"Not estimable: {counted(count, noun)}, for want of rows in some combination of"
            " levels, or as another term repeats the factor. Hold the other factors at levels that"
            " occur, or drop a term."
        )
    if count := int((np.isnan(columns["std_error"]) & ~is_unknown).sum()):
        notes.append(f"No standard error: {counted(count, noun)}, of a single row or cluster.")
    return notes


def means(
    model: ParametricModel,
    factor: Any,
    data: Data,
    by: Any,
    at: Mapping[str, Any] | None,
    level: float,
) -> Means:
    cells = Cells.of(ReferenceGrid.of(model, factor, data, by, at))
    gradients, is_absorbed = cells.gradients, bool(model._blueprint.absorbed)
    if is_absorbed:  # the effects take up whatever the cells share
        gradients = gradients - gradients[0]
        gradients -= gradients.mean(axis=0)
    columns = inferred(model, list(map(Contrast, cells.estimates, gradients)), level)
    del columns["statistic"], columns["p_value"]
    notes = [*cells.notes(), *gap_notes(columns, "mean")]
    if is_absorbed:
        columns |= {key: np.nan * columns[key] for key in columns if key != "estimate"}
        notes.append(
            "The means rest on the absorbed effects, which have no errors. Their differences do"
            " not, and pairs gives those with intervals."
        )
    factors = tuple(cells.grid.factors)
    return Means(
        f"Adjusted means of {cells.response} by {', '.join(factors)}",
        cells.response,
        factors,
        cells.groups,
        level,
        model._covariance.label,
        tuple(notes),
        cells.labels,
        through(cells.link, columns),
        model._frames,
    )
