"""Iteratively reweighted least squares, in which every step takes the effects out again."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.design.design import Design
from betahat.families.family import Family
from betahat.linear.absorbed_glm.informative import informative_rows, limits_of_levels, without
from betahat.linear.absorbed_glm.short_panels import UnbiasedLogit
from betahat.linear.absorbed_glm.working import Equation, Working, WorkingRows, likelihood_equation
from betahat.linear.estimation import solve_within_limits
from betahat.linear.generalized.chunks import prior_weights
from betahat.linear.generalized.newton import MOST_STEPS
from betahat.linear.generalized.separation import Separation
from betahat.lstsq.absorbing import AbsorbedEffects, absorbing
from betahat.lstsq.size import MAX_COLUMNS, require_width
from betahat.lstsq.solve import Solution
from betahat.lstsq.within import level_codes, take_out_effects

_SMALL_TABLE = 200_000  # rows up to which a further step costs too little to save
_MOST_HALVINGS = 30
_LONGEST_MOVE = 10.0  # of a linear predictor in one step, unless some are larger than that already
_SEPARATED = 1e-8  # of the mean working weight


class Step(NamedTuple):
    """One weighted regression, and how far its fit moves the linear predictor."""

    working: Working
    rows: Design
    solution: Solution
    move: FloatArray


class AbsorbedEstimates(NamedTuple):
    design: Design  # the rows that carry information
    working: Design
    solution: Solution
    effects: AbsorbedEffects
    separation: Separation | None


def require_absorbable(family: Family, method: str, corrects_bias: bool) -> None:
    if method == "firth":
        raise OptionError(
            f"{option('method', 'firth')} does not go with {option('absorb')}. Remove it, or put"
            " the effects in the formula, with factor()."
        )
    if family.parameter_name and family.parameter is None:
        raise OptionError(
            f"Absorbed effects bias the estimate of {family.parameter_name}. Use"
            f" {option('family', 'poisson')}, whose default errors allow for overdispersion, or"
            f" give {option(family.parameter_name)}."
        )
    if corrects_bias and family.link.name != "logit":
        raise OptionError(
            f"Absorbed effects bias the slopes of a {family.link.name} model, and only a logit's"
            f" can be corrected. Remove {option('link')}, or accept the bias with"
            f" {option('bias_correction', False)}."
        )


def _equation(design: Design, family: Family, corrects_bias: bool) -> Equation:
    if corrects_bias:
        return UnbiasedLogit(design)
    return functools.partial(likelihood_equation, design, family)


def working_design(
    design: Design, family: Family, corrects_bias: bool, predictor: Callable[[Design], FloatArray]
) -> Design:
    """The rows whose weighted least squares has a fitted model's bread, scores and leverages."""
    working_of = functools.partial(_working_at, family, corrects_bias, predictor)
    design = design.untransformed
    return absorbing(design.transformed(WorkingRows(working_of, working_of(design))))


def _working_at(
    family: Family, corrects_bias: bool, predictor: Callable[[Design], FloatArray], design: Design
) -> Working:
    return _equation(design, family, corrects_bias)(predictor(design))


class _Iteration:
    def __init__(self, design: Design, family: Family) -> None:
        self.design, self.family, self.levels = design, family, level_codes(design)
        self.likelihood = _equation(design, family, corrects_bias=False)
        # The errors keep about one digit more than this, and the estimates twice as many.
        self.tolerance = 1e-8 if design.n_rows <= _SMALL_TABLE else 1e-4
        self.first_kept: np.ndarray | None = None

    def start(self) -> FloatArray:
        """Each row's mean starts half way from that of its groups to its own outcome."""
        design, link = self.design, self.family.link
        y, given = np.clip(design.observed(), *link.mean_range), prior_weights(design)
        weights = np.ones(y.size) if given is None else given
        if link.name != "log":
            return link((y + weights @ y / weights.sum()) / 2)
        offset = design.offset()
        totals, means = weights * y, np.exp(offset - np.max(offset)) * weights + 1e-300
        for codes in self.levels.codes:
            means *= (np.bincount(codes, totals) / np.maximum(np.bincount(codes, means), 1e-300))[
                codes
            ]
        return link((y + means / weights) / 2)

    def regress(self, working: Working, slopes: Solution | None = None) -> Step:
        """With `slopes`, only the effects are fitted."""
        rows = self.design.with_outcome(working.response).with_weights(working.weights)
        rows = rows.transformed(take_out_effects(rows, self.levels))
        solution = slopes or solve_within_limits(rows)
        move = np.empty(rows.n_rows)

        def of_block(block: FloatArray, span: slice) -> None:
            fitted = working.response[span] - solution.residual_map @ block
            np.subtract(fitted + self.design.offset(span), working.eta[span], out=move[span])

        list(rows.map_blocks(of_block, solution.shift, weighted=False))
        return Step(working, rows, solution, move)

    def solve(
        self, equation: Equation, eta: FloatArray, slopes: Solution | None = None
    ) -> tuple[Step, BoolArray | None]:
        """The last step, and any rows that the predictor is chasing to infinity."""
        step = self.regress(equation(eta), slopes)
        if self.first_kept is None:
            self.first_kept = step.solution.kept
        first_weight, last_gain = float(step.working.weights.sum()), math.inf
        for count in range(MOST_STEPS):
            gain = float(step.working.weights @ np.square(step.move))
            scale = min(float(step.working.weights.sum()), max(step.solution.rss, 0.0))
            is_rounding = last_gain <= gain <= 1e-12 * scale or gain <= 1e-24 * first_weight
            is_done = gain <= self.tolerance**2 * scale or is_rounding
            if equation is self.likelihood and (is_done or gain <= _SEPARATED * first_weight):
                is_moving = self._is_moving(step) if count else np.zeros(eta.size, bool)
                has_vanished = step.working.weights < _SEPARATED * first_weight / eta.size
                if slopes is None and (is_moving & has_vanished).any():
                    return step, is_moving & has_vanished
                is_done = is_done and (slopes is not None or not is_moving.any())
            if is_done:
                return step, None
            # The start is no fit of the model, so it is nothing to improve on.
            later = self._descend(equation, step, gain, must_improve=count > 0)
            step, last_gain = self.regress(later, slopes), gain
        raise self._not_converged()

    def residuals(self, working: Working) -> FloatArray:
        return working.response + self.design.offset() - working.eta

    def _is_moving(self, step: Step) -> BoolArray:
        """Rows at a limit, of whose residuals a step still takes half: see `rules_out_separation`."""
        residuals = self.residuals(step.working)
        is_taken = step.move * np.sign(residuals) >= np.abs(residuals) / 2
        return is_taken & self.family.is_at_limit(self.design.observed())

    def _descend(self, equation: Equation, step: Step, gain: float, must_improve: bool) -> Working:
        """The step, halved until it does not overshoot."""
        before, move = step.working, step.move
        rounding = 1e-13 * float(before.weights.sum())
        if must_improve and not self.family.link.has_units:
            reach = max(before.eta.max(), -before.eta.min(), _LONGEST_MOVE)
            if (length := max(move.max(), -move.min())) > reach:
                move = move * (reach / length)
        for _ in range(_MOST_HALVINGS):
            later = equation(before.eta + move)
            if math.isnan(before.deviance):  # there is only a slope to go by
                slope = (later.weights * self.residuals(later)) @ step.move
                is_better = bool(slope > -0.5 * gain - rounding)
            else:
                is_better = later.deviance <= before.deviance + 1e-10 * before.deviance + rounding
            if (is_better or not must_improve) and math.isfinite(later.weights @ later.response):
                return later
            move = move / 2
        raise self._not_converged()

    def _not_converged(self) -> DataError:
        return DataError(
            f"The {self.family.name} fit of {self.design.blueprint.formula} with absorbed effects"
            " did not converge, so it has no estimates. Look for extreme values in the predictors"
            " and any offset, or absorb fewer effects."
        )


def maximum_likelihood(
    design: Design, family: Family
) -> tuple[_Iteration, Step, Separation | None]:
    """On the rows that are left once none can be fitted perfectly (Correia and others, 2020)."""
    require_width(design, MAX_COLUMNS)
    iteration = _Iteration(informative_rows(design, family), family)
    step, is_separated = iteration.solve(iteration.likelihood, iteration.start())
    if is_separated is None:
        return iteration, step, None
    names, kept, n_before = (
        design.blueprint.column_names,
        iteration.first_kept,
        iteration.design.n_rows,
    )
    assert kept is not None
    try:
        iteration, step, _ = maximum_likelihood(without(iteration.design, is_separated), family)
    except DataError as error:
        raise DataError(
            f"Separation: with the absorbed effects, {abbreviate([names[i] for i in kept])} can"
            " predict some rows perfectly, and the other rows give no estimate. Drop or merge"
            " terms, or put the effects in the formula for Firth's estimates."
        ) from error
    lost = tuple(names[column] for column in np.setdiff1d(kept, step.solution.kept))
    return iteration, step, Separation(lost, n_before - iteration.design.n_rows)


def estimate_absorbed(design: Design, family: Family, corrects_bias: bool) -> AbsorbedEstimates:
    iteration, step, separation = maximum_likelihood(design, family)
    with_effects = step
    if corrects_bias:
        # From the exaggerated estimates, Newton's steps would overshoot.
        offset = np.zeros(iteration.design.n_rows) + iteration.design.offset()
        step, _ = iteration.solve(UnbiasedLogit(iteration.design), offset - offset.mean())
        # Predictions need the effects that go with the corrected slopes.
        with_effects, _ = iteration.solve(iteration.likelihood, step.working.eta, step.solution)
    effects = AbsorbedEffects.of(with_effects.rows, step.solution, keeps_columns=True)
    assert effects is not None
    if (is_dropped := np.isnan(effects.levels[:, 0])).any():
        effects.levels[is_dropped, 0] = limits_of_levels(design, family, effects.factors)[
            is_dropped
        ]
    solution = step.solution
    if corrects_bias:
        final = with_effects.working
        residuals = iteration.residuals(final)
        solution = replace(solution, rss=float(final.weights @ np.square(residuals)))
    return AbsorbedEstimates(iteration.design, step.rows, solution, effects, separation)
