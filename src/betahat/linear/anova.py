"""Analysis of variance within a model, and F tests between nested ones."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import one_of, strict_options
from betahat.core.results import HypothesisTest, Result, f_test, no_test
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.design import Design
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.linear.estimation import solve_within_limits
from betahat.linear.ols_model import OLSModel


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float
    statistic: float = math.nan
    p_value: float = math.nan


@dataclass(frozen=True, repr=False)
class Anova(Result):
    """F tests, one to a row, with the residuals last."""

    title: str
    errors: str
    rows: tuple[AnovaRow, ...]
    sample: str
    frames: FrameKind

    def columns(self) -> dict[str, list[object]]:
        """The columns of `table`, by name."""
        return {
            "term": [row.term for row in self.rows],
            "df": [row.df for row in self.rows],
            "sum_sq": [row.sum_sq for row in self.rows],
            "mean_sq": [row.sum_sq / row.df for row in self.rows],
            "statistic": [row.statistic for row in self.rows],
            "p_value": [row.p_value for row in self.rows],
        }

    @property
    def table(self) -> Frame:
        """Columns term, df, sum_sq, mean_sq, statistic and p_value."""
        return make_frame(self.columns(), self.frames)


@strict_options
def anova(*models: OLSModel, type: int | str | None = None) -> Anova | HypothesisTest:
    """F tests, each with the standard errors of the largest model.

    One model gives a table of its terms: each after the earlier ones (`type=1`, the default), or
    after all others that do not contain it (`type=2`). Two nested models give one test, and more
    give a table of the steps between them.
    """
    if not models or not all(isinstance(model, OLSModel) for model in models):
        raise OptionError(
            "anova() takes one or more models from betahat.ols. For other fits, use model.test()."
        )
    if len(models) == 1:
        sequential = one_of("type", str(type or 1), ("1", "2", "I", "II")) in ("1", "I")
        return _of_terms(models[0], sequential)
    if type is not None:
        raise OptionError("type= belongs to the table of one model. Remove it to compare models.")
    if len({frozenset(model.absorbed) for model in models}) > 1:
        return _of_effects(models)
    *smaller, largest = ordered = sorted(models, key=lambda model: model._solution.rank)
    spaces = [*(_space_within(model, largest) for model in smaller), np.eye(largest._solution.rank)]
    rows = []
    for (before, small), (after, large) in itertools.pairwise(zip(spaces, ordered, strict=True)):
        basis = _beyond(before, after)
        if len(basis) != large._solution.rank - small._solution.rank or not len(basis):
            raise _not_nested(small, large)
        is_new = np.array([name not in small.terms for name in largest.terms])[
            largest._solution.kept
        ]
        test, row = _test(largest, large.formula, basis, is_new)
        rows.append(row)
    if len(models) == 2:
        name = f"F test of {smaller[0].formula} against {largest.formula}"
        return HypothesisTest(name, test.statistic, test.p_value, test.df, note=test.note)
    return _table(f"Nested models, starting from {smaller[0].formula}", largest, rows)


def _table(title: str, model: OLSModel, rows: list[AnovaRow]) -> Anova:
    residuals = AnovaRow("Residuals", model.stats.df_resid, model.stats.rss)
    return Anova(
        title, model._covariance.label, (*rows, residuals), model._sample.summary(), model._frames
    )


def _test(
    model: OLSModel, name: str, basis: FloatArray, involved: np.ndarray
) -> tuple[HypothesisTest, AnovaRow]:
    gap = basis @ _effects(model)
    test = (
        no_test(name, "the fit is exact")
        if model.is_exact
        else model._covariance.wald(name, basis, gap, involved)
    )
    return test, AnovaRow(name, len(basis), float(gap @ gap), test.statistic, test.p_value)


def _effects(model: OLSModel) -> FloatArray:
    """The outcome in the coordinates of Q, with its shift put back."""
    effects = model._solution.effects
    effects[0] += model._solution.shift[-1] * model._solution.r[0, 0]
    return effects


def _columns(model: OLSModel) -> FloatArray:
    """Every shifted design column in the coordinates of Q, aliased ones too."""
    solution = model._solution
    columns = np.empty((solution.rank, len(model.terms)))
    columns[:, solution.kept] = solution.r
    columns[:, solution.aliased] = solution.r @ solution.alias_matrix
    return columns


def _span(columns: FloatArray) -> FloatArray:
    """Orthonormal rows that span the columns."""
    sizes = np.linalg.norm(columns, axis=0)
    if not sizes.any():
        return np.empty((0, len(columns)))
    axes, lengths, _ = np.linalg.svd(columns[:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    return np.asarray(axes.T[lengths > 1e-11])


def _beyond(inner: FloatArray, outer: FloatArray) -> FloatArray:
    """Orthonormal rows for the part of the space `outer` that is not in the space `inner`."""
    _, lengths, axes = np.linalg.svd(outer - (outer @ inner.T) @ inner, full_matrices=False)
    return np.asarray(axes[lengths > 1e-6])


def _of_terms(model: OLSModel, sequential: bool) -> Anova:
    solution, terms, columns = model._solution, model._blueprint.terms, _columns(model)
    rows = []
    for term in terms:
        involved = np.isin(solution.kept, term.columns)
        if sequential:
            basis = np.eye(solution.rank)[involved]
        else:
            containing = [
                c
                for other in terms
                if set(term.variables) <= set(other.variables)
                for c in other.columns
            ]
            others = np.delete(columns, containing, axis=1)
            basis = _beyond(_span(others), _span(np.hstack([others, columns[:, term.columns]])))
        if len(basis):
            rows.append(_test(model, term.name, basis, involved)[1])
    return _table(
        f"Type {'I' if sequential else 'II'} analysis of variance: {model.formula}", model, rows
    )


def _not_nested(small: OLSModel, large: OLSModel) -> DataError:
    return DataError(
        f"The model {_described(small)} is not a restriction of {_described(large)}, so no F test "
        "applies. Compare them by their AIC, or out of sample."
    )


def _same_rows(small: OLSModel, large: OLSModel) -> tuple[Design, Design]:
    inner, outer = small._training_design(), large._training_design()
    if not np.array_equal(np.sort(inner.selection.positions), np.sort(outer.selection.positions)):
        raise DataError(
            f"The models use different rows ({inner.n_rows:,} and {outer.n_rows:,}), so they "
            "cannot be compared. Drop the rows with missing values first, and fit both again."
        )
    inner = inner.with_roles(outer.roles) if inner.roles.time or outer.roles.time else inner
    is_weighted_alike = small._sample.weights_checksum == large._sample.weights_checksum
    if not is_weighted_alike or not np.array_equal(
        inner.outcome_less_offset(), outer.outcome_less_offset()
    ):
        raise DataError(
            "The models differ in their outcome, offset or weights. Fit both with the same ones."
        )
    return inner, outer


def _of_effects(models: tuple[OLSModel, ...]) -> HypothesisTest:
    """The F test between two models that absorb different effects."""
    if len(models) > 2:
        raise OptionError("Models that absorb different effects are compared two at a time.")
    small, large = sorted(models, key=lambda model: model.stats.rank)
    if large.errors != "classical":
        raise OptionError(
            "Absorbed effects have no robust errors to be tested with. Give both models the same"
            f" {option('absorb')}, or use with_errors('classical') for the classical F test."
        )
    inner, outer = _same_rows(small, large)
    # The models are nested if the large one reproduces a random fit of the small one.
    noise = np.random.default_rng(0).normal(size=inner.n_rows)
    refit = small._estimating_design(inner.with_outcome(noise))
    fitted = noise - residuals_of(refit, solve_within_limits(refit))
    missed = solve_within_limits(large._estimating_design(outer.with_outcome(fitted))).rss
    df = large.stats.rank - small.stats.rank
    if not df or missed > 1e-10 * np.square(outer.weigh(fitted, slice(None))).sum():
        raise _not_nested(small, large)
    name = f"F test of {_described(small)} against {_described(large)}"
    if large.is_exact:
        return no_test(name, "the fit is exact")
    statistic = max(small.stats.rss - large.stats.rss, 0.0) / df / large.stats.mse
    return f_test(name, statistic, (df, large.stats.df_resid))


def _described(model: OLSModel) -> str:
    if not model.absorbed:
        return model.formula
    return f"{model.formula} (absorbing {', '.join(model.absorbed)})"


def _space_within(small: OLSModel, large: OLSModel) -> FloatArray:
    """The small model's columns as a subspace of the large one's, from a pass over the rows."""
    inner, outer = _same_rows(small, large)
    inner, outer = small._estimating_design(inner), large._estimating_design(outer)

    def overlap(q: FloatArray, _: FloatArray, span: slice) -> FloatArray:
        return (
            q @ (small._solution.orthonormal_map[:-1] @ inner.block(span, small._solution.shift)).T
        )

    coordinates = np.sum(list(map_orthonormal(outer, large._solution, overlap)), axis=0)
    if np.linalg.svd(coordinates, compute_uv=False).min() < 1 - 1e-9:
        raise _not_nested(small, large)
    return _span(coordinates)
