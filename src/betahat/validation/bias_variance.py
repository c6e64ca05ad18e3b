"""The loss split into bias, variance and noise, across one setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import number_in, strict_options, whole_number
from betahat.core.progress import progress
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.families.metrics import SQUARED_ERROR
from betahat.lstsq.solve import solve
from betahat.model.base import Model
from betahat.resampling.folds import Holdout, generator, scoring_weights, split
from betahat.resampling.strata import strata_of
from betahat.validation.complexity import sweep
from betahat.validation.curves import Curve
from betahat.validation.learners import Learner, ModelOption
from betahat.validation.target import Quantiles, Target
from betahat.validation.trials import scored_pairs, target_of

_MOST_TEST_ROWS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Curve):
    """Columns bias2, variance, noise and error; on real data, bias2_and_noise in place of two.

    Penalised models add coefficient_bias2 and coefficient_variance, summed over standardised slopes.
    """

    _loss_name: str = "squared error"


def _true_values(design: Design, data: Data, truth: Any) -> FloatArray:
    vector = truth(data) if callable(truth) else truth
    values = (
        design.table.column(vector)
        if isinstance(vector, str)
        else design.table.aligned(vector, "truth")
    ).numbers()
    if not np.isfinite(design.selection.take(values)).all():
        raise DataError("truth= must give a number for every row that is used. Fill it in.")
    return values


def _slopes(model: Model, design: Design) -> FloatArray:
    """Its estimates under the whole design's names; 0 for a level that its sample lacked."""
    by_term = dict(zip(model.terms, model.estimate, strict=True))  # type: ignore[attr-defined]
    return np.array([by_term.get(name, 0.0) for name in design.blueprint.column_names])


def _split_loss(
    target: Target, learner: Learner, models: list[Model], design: Design, test: IntArray
) -> tuple[float, float]:
    """The variance is twice what the mean of two independent fits saves, as under squared error."""
    metric, weights = target.metric, scoring_weights(design)[test]
    if metric.more_is_better:
        raise OptionError(
            f"The {metric.label} does not split into bias and variance. Remove {option('metric')}."
        )
    alone, together = [], []
    for pair in zip(models[0::2], models[1::2], strict=True):
        (outcomes, first), (_, second) = (
            scored_pairs(target, learner, model, design, design, test) for model in pair
        )
        alone += [metric.loss(outcomes, first), metric.loss(outcomes, second)]
        together.append(metric.loss(outcomes, (first + second) / 2))
    error, least = (np.average(np.mean(x, axis=0), weights=weights) for x in (alone, together))
    variance = max(2 * float(error - least), 0.0)
    return max(float(error) - variance, 0.0), variance


def _halves(design: Design, train: IntArray, rng: np.random.Generator) -> list[IntArray]:
    """Each has half of every class."""
    order = rng.permutation(train)
    if (classes := strata_of(design)) is None:
        return np.array_split(order, 2)
    order = order[np.argsort(classes[order], kind="stable")]
    return [order[0::2], order[1::2]]


@strict_options
def bias_variance(
    formula: str,
    data: Data,
    model: ModelOption = None,
    *,
    setting: str | None = None,
    values: Sequence[float] | None = None,
    family: str | None = None,
    quantile: Quantiles = None,
    metric: str | None = None,
    truth: Vector | Callable[[Data], Any] = None,
    noise: float | None = None,
    repeats: int = 20,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Bias and variance on a held-out quarter of the rows, across a setting as in `validation_curve`.

    `truth` is the true mean of the outcome: a column, an array or a function of `data`. Outcomes
    are then drawn afresh around it, with SD `noise` (by default the data's own), and all three
    parts are separated. Without it, pairs of models are fitted on disjoint halves of the other
    rows, and bias cannot be told from noise. The loss is that of `cross_validate`.

    Examples:
        >>> import betahat as bh
        >>> penguins = bh.example("penguins")
        >>> parts = bh.bias_variance("body_mass_g ~ bill_length_mm", penguins, "knn", values=[30, 1])
        >>> parts.table["variance"].sqrt().round_sig_figs(2).to_list()
        [110.0, 570.0]
    """
    aim = {"family": family, "quantile": quantile, "metric": metric}
    plan = sweep(formula, data, model, setting, values, group=None, n_jobs=n_jobs, **aim)
    design = plan.design
    rng = generator(random_state)
    repeats = whole_number("repeats", repeats, 2, 10_000)
    if noise is not None and truth is None:
        raise OptionError("noise= describes the scatter around truth=. Give both or neither.")
    train, test = split(design, Holdout(min(0.25, _MOST_TEST_ROWS / design.n_rows)), random_state)[
        0
    ]
    true = design if truth is None else replace(design, response=_true_values(design, data, truth))
    spread = (
        float(
            np.sqrt(np.mean(np.square(design.outcome_less_offset() - true.outcome_less_offset())))
        )
        if noise is None
        else number_in("noise", noise, 0, ends="[)")
    )

    def pair() -> list[Design]:
        if truth is None:
            return [design.restricted(np.sort(half)) for half in _halves(design, train, rng)]
        return [
            replace(whole, response=true.response + spread * rng.normal(size=true.response.size))
            for _ in range(2)
        ]

    whole = design.restricted(train)
    first = plan.learners[0]
    target = first.target if truth is None else target_of(first, first.fit_fold(whole))
    if truth is not None and target.metric != SQUARED_ERROR:
        raise OptionError(
            "With truth=, outcomes are drawn with normal noise and scored by squared error, not by"
            f" {target.metric.loss_name}. Remove it."
        )
    samples = [sample for _ in range(repeats) for sample in pair()]
    spec = plan.learners[0].spec
    is_penalized = spec is not None and spec.form == "penalized" and target.kind == "number"
    has_least_squares = design.blueprint.width < design.n_rows
    rows, true_slopes = [], _standard_truth(true) if is_penalized and has_least_squares else None
    with progress("Resampling", len(plan.learners)) as advance:
        for learner in plan.learners:
            models = [learner.fit_fold(sample) for sample in samples]
            target = target_of(learner, models[0])
            rest, variance = _split_loss(target, learner, models, true, test)
            row = (
                {"bias2_and_noise": rest, "variance": variance}
                if truth is None
                else {"bias2": rest, "variance": variance, "noise": spread**2}
            )
            row["error"] = sum(row.values())
            if true_slopes is not None:
                errors = (
                    np.array([_slopes(fit, design) for fit in models]) - true_slopes[0]
                ) * true_slopes[1]
                row["coefficient_bias2"], row["coefficient_variance"] = (
                    np.array(_decompose(errors)) * errors.shape[1]
                )
            rows.append(row)
            advance(1)
    note = f"Each fit has {samples[0].n_rows:,} rows. " + (
        "On real data bias cannot be told from noise"
        + ("." if true_slopes is None else "; the bias of coefficients is against least squares.")
        if truth is None
        else "Outcomes are drawn afresh around the true function."
    )
    columns = {plan.setting: plan.values} | {key: [row[key] for row in rows] for key in rows[0]}
    return BiasVariance(
        f"Bias and variance of {plan.learners[0].name} by {plan.setting}",
        plan.setting,
        columns,
        design.table.frames,
        design.sample,
        note,
        target.metric.loss_name,
    )


def _decompose(errors: FloatArray) -> tuple[float, float]:
    """The two fits of a pair are independent, so their product estimates the squared bias without any."""
    first, second = errors[0::2], errors[1::2]
    return max(float(np.mean(first * second)), 0.0), float(np.mean(np.square(first - second)) / 2)


def _standard_truth(design: Design) -> tuple[FloatArray, FloatArray]:
    """The least-squares coefficients, and the columns' SDs."""
    solution, first = solve(design), int(design.blueprint.intercept)
    spreads = np.linalg.norm(solution.r[first:], axis=0) / np.sqrt(design.n_rows)
    return np.nan_to_num(solution.per_column(solution.estimate)), np.nan_to_num(
        solution.per_column(spreads)
    )
