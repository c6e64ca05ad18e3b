"""Squared error split into bias, variance and noise, across one setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, OptionError
from betahat.core.options import number_in, strict_options, whole_number
from betahat.core.progress import progress
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.lstsq.solve import solve
from betahat.model.base import Model, offsets_at
from betahat.resampling.folds import Holdout, generator, split
from betahat.validation.complexity import sweep
from betahat.validation.curves import Curve
from betahat.validation.learners import Learner, ModelOption

_MOST_TEST_ROWS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Curve):
    """Columns bias2, variance, noise and error; on real data, bias2_and_noise in place of two.

    Penalised models add coefficient_bias2 and coefficient_variance, summed over standardised slopes.
    """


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


def _errors(learner: Learner, model: Model, design: Design, test: IntArray) -> FloatArray:
    rows = design.selection.positions[test]
    outcomes, predictions = model._comparable(
        design.response[rows],
        learner.predict(model, design, test),
        offsets_at(design.encoded, rows),
    )
    if predictions.ndim > 1:
        raise OptionError("Bias and variance need one number for each row. Use two classes.")
    return predictions - outcomes


@strict_options
def bias_variance(
    formula: str,
    data: Data,
    model: ModelOption = "ols",
    *,
    setting: str | None = None,
    values: Sequence[float] | None = None,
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
    rows, and bias cannot be told from noise.
    """
    plan = sweep(formula, data, model, setting, values, group=None, n_jobs=n_jobs)
    design = plan.design
    rng = generator(random_state)
    repeats = whole_number("repeats", repeats, 2, 10_000)
    if noise is not None and truth is None:
        raise OptionError("noise= describes the scatter around truth=. Give both or neither.")
    train, test = split(design, Holdout(min(0.25, _MOST_TEST_ROWS / design.n_rows)), random_state)[
        0
    ]
    target = (
        design if truth is None else replace(design, response=_true_values(design, data, truth))
    )
    spread = (
        float(
            np.sqrt(np.mean(np.square(design.outcome_less_offset() - target.outcome_less_offset())))
        )
        if noise is None
        else number_in("noise", noise, 0, ends="[)")
    )

    def pair() -> list[Design]:
        if truth is None:
            return [
                design.restricted(np.sort(half))
                for half in np.array_split(rng.permutation(train), 2)
            ]
        return [
            replace(
                whole, response=target.response + spread * rng.normal(size=target.response.size)
            )
            for _ in range(2)
        ]

    whole = design.restricted(train)
    if truth is not None and (family := plan.learners[0].fit(whole).family) != "gaussian":
        raise OptionError(
            f"With truth=, outcomes are drawn with normal noise, which the {family} family does"
            " not describe. Remove it."
        )
    samples = [sample for _ in range(repeats) for sample in pair()]
    spec = plan.learners[0].spec
    is_penalized = spec is not None and spec.form == "penalized"
    has_least_squares = design.blueprint.width < design.n_rows
    rows, true_slopes = [], _standard_truth(target) if is_penalized and has_least_squares else None
    with progress("Resampling", len(plan.learners)) as advance:
        for learner in plan.learners:
            models = [learner.fit(sample) for sample in samples]
            rest, variance = _decompose(
                np.array([_errors(learner, model, target, test) for model in models])
            )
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
        "On real data bias cannot be told from noise; the bias of coefficients is against least"
        " squares."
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
