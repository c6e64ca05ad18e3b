"""From rows of classes to the estimates: by maximum likelihood or, where none exist, by Firth's."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError, TooFewRowsError, abbreviate
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.categorical import CategoricalFamily
from betahat.linear.categorical.layout import Layout
from betahat.linear.categorical.likelihood import Batch, CategoricalLikelihood, Specification
from betahat.linear.categorical.separation import rules_out_separation, separating_coefficients
from betahat.linear.estimation import solve_within_limits
from betahat.linear.generalized.estimation import converged
from betahat.linear.generalized.newton import Minimum, Point, minimise
from betahat.linear.generalized.stats import GLMStats
from betahat.lstsq.solve import Solution
from betahat.model.class_limits import MOST_LINEAR_CLASSES, require_plausible_classes

_MOST_COEFFICIENTS = 2_000
_USUAL_STEPS = 15  # a fit that needs more is searched for separation
_RIVAL_STEPS = 60  # from a further start, which may lead nowhere
_SAME_MINIMUM = 1e-4  # in the penalised deviance
_SAMPLE = 20_000  # rows whose fit starts that of many more


class Estimates(NamedTuple):
    spec: Specification
    solution: Solution
    stats: GLMStats
    penalty: float  # the weight of Firth's penalty, or 0
    separation: tuple[str, ...]


def _require_supported(rows: Rows, family: CategoricalFamily) -> None:
    plan, classes = rows.blueprint, rows.blueprint.outcome.classes
    if plan.absorbed:
        raise OptionError(
            f"The {family.name} family cannot absorb effects. Remove {option('absorb')}, and put"
            " them in the formula."
        )
    if plan.outcome.kind != "labels":
        raise FormulaError(
            f"The {family.name} family needs one column of classes, and {plan.response} has two."
            f" Use {option('family', 'binomial')}."
        )
    require_plausible_classes(rows, MOST_LINEAR_CLASSES)
    if family.shares_slopes and not plan.intercept:
        raise FormulaError(
            "An ordinal model's thresholds are its intercepts, and cannot be left out. Remove the"
            " 0 or -1 from the formula."
        )
    if plan.offsets and not family.shares_slopes:
        raise FormulaError(
            "A multinomial model has a linear predictor for each class, and offset() does not say"
            " to which it adds. Remove it."
        )
    size = Layout(len(classes) - 1, plan.width, family.shares_slopes).size
    if size > _MOST_COEFFICIENTS:
        raise DataError(
            f"With {len(classes)} classes, the model has {size:,} coefficients, and the limit is"
            f" {_MOST_COEFFICIENTS:,}. Merge classes, or use fewer terms."
        )


def class_counts(part: Design) -> FloatArray:
    n_classes = len(part.blueprint.outcome.classes)
    return np.bincount(
        part.observed().astype(np.int64), part.selection.frequencies, n_classes
    ).astype(float)


def _class_weights(part: Design) -> FloatArray:
    n_classes = len(part.blueprint.outcome.classes)
    return np.bincount(part.observed().astype(np.int64), part.weights(), n_classes).astype(float)


def without_slopes(spec: Specification, rows: Rows, class_weights: FloatArray) -> FloatArray:
    """Coefficients that give every row these shares of the classes, as far as any offset allows."""
    start = np.zeros(spec.layout.size)
    if rows.blueprint.intercept:
        offset = rows.first(lambda part: float(np.mean(part.offset())))
        shares = class_weights / class_weights.sum()
        start[spec.layout.columns == 0] = spec.family.intercepts(shares) + offset
    return start


def _first_point(likelihood: CategoricalLikelihood, start: FloatArray) -> Point | None:
    """For many rows, the fit of a sample saves most of the passes."""
    rows = likelihood.chunks.rows
    if rows.n_rows > 4 * _SAMPLE:
        design = rows.sampled
        sample = design.narrowed(np.arange(0, design.n_rows, max(design.n_rows // _SAMPLE, 1)))
        smaller = CategoricalLikelihood(likelihood.spec, sample)
        if (point := smaller(start)) is not None:
            fit = minimise(smaller, point, 1e-6, most_steps=_USUAL_STEPS)
            if rules_out_separation(smaller, fit):
                return likelihood(fit.coefficients) or likelihood(start)
    return likelihood(start)


def _after_steps(likelihood: CategoricalLikelihood, start: FloatArray, count: int) -> FloatArray:
    if (point := likelihood(start)) is None:
        return start
    return minimise(likelihood, point, 1e-3, most_steps=count, plain_steps=1).point.coefficients


def _firth(spec: Specification, rows: Rows, penalty: float, start: FloatArray) -> Minimum:
    """The penalised deviance may have several minima, and the nearest to `start` is often not the least.

    So the search begins again from sharper fits. A fold is spared that, as it only predicts.
    """
    penalised, fits = CategoricalLikelihood(spec, rows, penalty), list[Minimum]()

    def starts() -> Iterator[FloatArray]:
        yield start
        yield _after_steps(CategoricalLikelihood(spec, rows), start, 3)
        if fits:
            found = fits[0].coefficients
            yield _after_steps(CategoricalLikelihood(spec, rows, penalty / 2), found, _RIVAL_STEPS)
            yield start + 1.5 * (found - start)

    for point in filter(None, map(penalised, starts())):
        if fits:
            fit = minimise(penalised, point, penalised.tolerance, None, _RIVAL_STEPS, plain_steps=1)
            if fit.has_converged and fit.value < fits[-1].value - _SAME_MINIMUM:
                fits.append(fit)
        else:
            with contextlib.suppress(DataError):  # the next start may converge
                fits.append(converged(penalised, point))
        if fits and rows.is_training_fold:
            break
    return fits[-1] if fits else converged(penalised, penalised(start))


def estimate(rows: Rows, family: CategoricalFamily, method: str) -> Estimates:
    _require_supported(rows, family)
    plan, factor = rows.blueprint, solve_within_limits(rows)
    classes, class_weights = plan.outcome.classes, rows.summed(_class_weights)
    spec = Specification(
        family, Layout(len(classes) - 1, factor.rank, family.shares_slopes), factor
    )
    if not class_weights.all():
        raise TooFewRowsError(
            f"None of these rows has the class {classes[class_weights.argmin()]!r}. Merge it with"
            " another."
        )
    start, likelihood = without_slopes(spec, rows, class_weights), CategoricalLikelihood(spec, rows)
    fit, is_blamed, penalty = None, None, 0.0
    if (point := _first_point(likelihood, start)) is not None:
        fit = minimise(likelihood, point, likelihood.tolerance, most_steps=_USUAL_STEPS)
    if fit is None or not rules_out_separation(likelihood, fit):
        is_blamed = separating_coefficients(likelihood)
    names = spec.layout.names(classes, [plan.column_names[column] for column in factor.kept])
    separation = () if is_blamed is None else tuple(np.array(names)[is_blamed].tolist())
    if is_blamed is not None and method == "ml":
        raise DataError(
            f"Maximum likelihood has no finite estimate, since {abbreviate(separation)} can rule"
            f" out a class in some rows. Remove {option('method', 'ml')} for Firth's estimates, or"
            " merge or drop those terms or classes."
        )
    if is_blamed is not None or method == "firth":
        # Small weights are no fractions of a row, and must not let the penalty outweigh the data.
        penalty = min(class_weights.sum() / rows.n_obs, 1.0)
        fit = _firth(spec, rows, penalty, start)
    elif fit is None or not fit.has_converged:
        fit = converged(likelihood, None if fit is None else fit.point)
    stats = _stats(likelihood, fit.coefficients, start, class_weights)
    return Estimates(spec, _as_solution(spec, fit), stats, float(penalty), separation)


def _as_solution(spec: Specification, fit: Minimum) -> Solution:
    """Over every coefficient, with those of the aliased columns in their places."""
    factor, layout = spec.factor, spec.layout
    shift, kept, aliased = factor.shift, factor.kept, factor.aliased
    # Each column of the design, as the user knows it, in terms of the kept ones.
    in_kept = np.empty((kept.size, shift.size - 1))
    in_kept[:, kept], in_kept[:, aliased] = np.eye(kept.size), factor.alias_matrix
    in_kept[0, aliased] += shift[aliased] - shift[kept] @ factor.alias_matrix
    is_kept = np.isin(replace(layout, width=shift.size - 1).columns, kept)
    alias_matrix = layout.lifted(in_kept)[:, ~is_kept]
    estimates, no_shift = fit.coefficients, np.zeros(is_kept.size + 1)
    return Solution(
        no_shift, np.flatnonzero(is_kept), fit.point.r, estimates, estimates, alias_matrix, 0.0
    )


def _fit_sums(inner: FloatArray, spec: Specification, batch: Batch) -> FloatArray:
    """The deviance, Pearson's chi-squared, the probabilities' squared errors, and the right calls."""
    logs = spec.family.log_probabilities(spec.predictors(inner, batch))
    observed = logs[batch.y, np.arange(batch.y.size)]
    squares = np.exp(2 * logs).sum(axis=0) - 2 * np.exp(observed) + 1
    is_right = logs.argmax(axis=0) == batch.y
    return np.array([-2 * observed, np.expm1(-observed), squares, is_right]) @ batch.weights


def _null_deviance(
    likelihood: CategoricalLikelihood, start: FloatArray, class_weights: FloatArray
) -> float:
    plan, layout = likelihood.chunks.rows.blueprint, likelihood.spec.layout
    if plan.offsets:
        thresholds = np.eye(layout.size)[:, layout.columns == 0]
        return converged(likelihood, likelihood(start), thresholds).value
    if not plan.intercept:
        return 2 * float(class_weights.sum()) * math.log(class_weights.size)
    return -2 * float(class_weights @ np.log(class_weights / class_weights.sum()))


def _stats(
    likelihood: CategoricalLikelihood,
    coefficients: FloatArray,
    start: FloatArray,
    class_weights: FloatArray,
) -> GLMStats:
    """`rmse` is the root of half the Brier score, which for two classes is the binomial's."""
    spec, rows, weight = likelihood.spec, likelihood.chunks.rows, float(class_weights.sum())
    work = functools.partial(_fit_sums, spec.to_inner @ coefficients)
    deviance, pearson, squares, right = map(float, spec.summed(likelihood.chunks, work))
    null_deviance, rank = _null_deviance(likelihood, start, class_weights), spec.layout.size
    return GLMStats(
        nobs=rows.n_obs,
        rmse=math.sqrt(max(squares, 0.0) / weight / 2),
        r2=1 - squares / (weight - float(class_weights @ class_weights) / weight),
        rank=rank,
        df_model=rank - spec.layout.depth if rows.blueprint.intercept else rank,
        df_resid=rows.n_obs - rank,
        deviance=deviance,
        null_deviance=null_deviance,
        pseudo_r2=1 - deviance / null_deviance,
        pearson_chi2=pearson,
        dispersion=1.0,
        loglik=-deviance / 2,
        aic=deviance + 2 * rank,
        bic=deviance + math.log(rows.n_obs) * rank,
        log_loss=deviance / weight / 2,
        brier=squares / weight / (2 if class_weights.size == 2 else 1),
        accuracy=right / weight,
    )
