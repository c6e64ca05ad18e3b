"""Added-variable and partial-residual plots, as data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import OptionError
from betahat.core.names import names_in
from betahat.core.results import Plottable
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.blueprint import Term
from betahat.design.design import Design
from betahat.explain.contrasts import terms_using
from betahat.explain.effects import predictors_of
from betahat.formula.time_functions import inputs_of
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.linear.ols_model import OLSModel

_MOST_PANELS = 12


@dataclass(frozen=True, eq=False)
class PartialFit:
    """One value for each row, in fitting order; `y` less `fit` is the residual."""

    term: str
    x: FloatArray
    y: FloatArray
    fit: FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class PartialFits(Plottable):
    """Added-variable or partial-residual plots; `table` has their points."""

    is_net: bool  # whether both axes are net of the other terms, as in an added-variable plot
    response: str
    rows: IntArray
    fits: tuple[PartialFit, ...]
    _frames: FrameKind

    @property
    def kind(self) -> str:
        """The plots' name."""
        return "Added variable" if self.is_net else "Partial residuals"

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        labels = {
            "term": np.repeat([fit.term for fit in self.fits], self.rows.size),
            "row": np.tile(self.rows, len(self.fits)),
        }
        return labels | {
            key: np.concatenate([getattr(fit, key) for fit in self.fits])
            for key in ("x", "y", "fit")
        }

    @property
    def table(self) -> Frame:
        """The points of the plots: term, row, x, y and fit."""
        return make_frame(self._columns(), self._frames)


def _chosen(option: str, given: Any, choices: list[str]) -> tuple[str, ...]:
    if not choices:
        raise OptionError(
            "The model has no predictor that this plot can show. Use effects() instead."
        )
    return names_in(option, given, choices) or tuple(choices[:_MOST_PANELS])


def added_variable(model: OLSModel, design: Design, terms: Any) -> PartialFits:
    design, solution = model._estimating_design(design), model._solution
    kept = [model.terms[column] for column in solution.kept]
    names = _chosen("terms", terms, kept[model._blueprint.intercept :])
    places = [kept.index(name) for name in names]
    loadings = solution.unshifted_r_inverse[places]
    recipes = loadings / np.square(loadings).sum(axis=1, keepdims=True)
    *nets, residuals = np.hstack(
        list(map_orthonormal(design, solution, lambda q, e, _: np.vstack([recipes @ q, e])))
    )
    fits = (
        PartialFit(name, x, slope * x + residuals, slope * x)
        for name, x, slope in zip(names, nets, solution.estimate[places], strict=True)
    )
    return PartialFits(
        True,
        model._blueprint.response,
        design.selection.positions,
        tuple(fits),
        model._frames,
    )


def _own_terms(model: OLSModel, name: str) -> list[Term]:
    nodes = model._blueprint.variable_nodes
    return [
        term
        for term in terms_using(model, name)
        if all(list(inputs_of(nodes[index])) == [name] for index in term.variables)
    ]


def plottable_columns(model: OLSModel, design: Design) -> list[str]:
    return [
        name
        for name in predictors_of(model)
        if _own_terms(model, name) and not design.input(name).is_labelled
    ]


def partial_residuals(model: OLSModel, design: Design, columns: Any) -> PartialFits:
    """A column's part is the sum of the terms that use nothing else, centred."""
    solution, rows, fits = model._solution, design.selection.positions, []
    residuals = residuals_of(model._estimating_design(design), solution)
    slopes = np.nan_to_num(solution.per_column(solution.estimate))
    for name in _chosen("columns", columns, plottable_columns(model, design)):
        part = np.sum(
            [
                slopes[term.columns] @ design.encoded.product(term, rows)
                for term in _own_terms(model, name)
            ],
            axis=0,
        )
        part -= part.mean()
        fits.append(PartialFit(name, design.input(name).numbers()[rows], part + residuals, part))
    return PartialFits(False, model._blueprint.response, rows, tuple(fits), model._frames)
