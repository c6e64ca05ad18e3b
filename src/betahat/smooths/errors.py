"""The errors of a penalised fit, and the test of each smooth.

An estimate errs by chance, which any type of standard error measures, and by what the penalty
flattens. Taking the penalty as a prior gives the mean square of that bias (Nychka, 1988).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, no_test
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.inference.corrected import AnyCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import CLUSTERED, ErrorChoice
from betahat.linear.generalized.errors import glm_covariance
from betahat.linear.generalized.estimation import working_rows
from betahat.lstsq.solve import Solution
from betahat.smooths.estimation import Estimates
from betahat.smooths.reml import Spectrum, partialled
from betahat.smooths.row_errors import row_covariance
from betahat.smooths.smooth import smooths_of
from betahat.smooths.solution import SmoothVariance

_TESTED_RANKS = (1, 3, 7, 19)
_ROUNDING = 1e-9  # of a wiggle's information, where a level has fewer rows than wiggles
# Curves are smoother than the prior's, and with all of its bias 95% bands cover nearly 98%. Dependent
# rows need it all, as their correlation is estimated too. benchmarks/smooth_coverage.py measures it.
_BIAS_SHARE = 0.6


def _by_chance(
    design: Design, estimates: Estimates, choice: ErrorChoice, dispersion: float
) -> AnyCovariance:
    solution, family = estimates.solution, estimates.family
    if choice.kind == "classical":
        scale, df = 1.0, math.inf
        if family.has_dispersion:
            scale, df = dispersion, design.n_obs - solution.edf
        return TextbookCovariance.with_df("classical", "classical", scale * solution.gram, df)
    if choice == ErrorChoice.corrected("HC3"):
        return row_covariance(design, estimates, dispersion)
    working = working_rows(design, family, solution)
    covariance = glm_covariance(working, solution, family, choice, estimates.is_separated)
    return _with_lone_rows_trusted(covariance, estimates, dispersion)


def _with_lone_rows_trusted(
    covariance: AnyCovariance, estimates: Estimates, dispersion: float
) -> AnyCovariance:
    """A smooth passes through a row far out in its column, which must not cost the rest its errors."""
    lone, r = covariance.without_variance, estimates.solution.r
    if not lone.size:
        return covariance
    curved = [place for smooth in estimates.problem.smooths for place in smooth.places]
    parametric = np.linalg.qr(np.delete(r, curved, axis=1))[0]
    is_of_smooth = np.square(lone @ parametric).sum(axis=1) < 0.999 * np.square(lone).sum(axis=1)
    notes = () if is_of_smooth.all() else covariance.notes
    covariance = replace(covariance, without_variance=lone[~is_of_smooth], notes=notes)
    if isinstance(covariance, TextbookCovariance):  # its meat has the classical variance there
        return covariance
    added = lone[is_of_smooth].T @ lone[is_of_smooth]
    first = covariance.first
    first = replace(first, meat=first.meat + dispersion * added, expected=first.expected + added)
    return replace(covariance, first=first)


def _predictions_at_knots(plan: Blueprint, solution: Solution) -> FloatArray:
    """The coefficients' directions; for a smooth's, that of the average row moved to its knot."""
    rows = np.zeros((plan.width, plan.width))
    for smooth in smooths_of(plan):
        spline = smooth.spline
        rows[smooth.columns, 0] = plan.intercept
        rows[np.ix_(smooth.columns, smooth.columns)] = spline(spline.knots[spline.free_knots]).T
    moved = rows[np.ix_(solution.kept, solution.kept)] @ solution.r_inverse
    lengths = np.linalg.norm(moved, axis=1, keepdims=True)
    return np.divide(moved, lengths, out=solution.directions.copy(), where=lengths > 0)


@dataclass(frozen=True, eq=False)
class Errors:
    """The matrices are in the coordinates of Q."""

    estimates: Estimates
    by_chance: AnyCovariance
    biases: list[FloatArray]  # for each smooth
    doubt: FloatArray  # from not knowing the penalties
    unit: float  # the variance that stands for 1 in the reference of a corrected covariance

    @classmethod
    def of(cls, design: Design, estimates: Estimates, choice: ErrorChoice) -> "Errors":
        solution, biases = estimates.solution, []
        unit = dispersion = solution.rss / max(design.n_obs - solution.edf, 1.0)
        doubt = np.zeros((solution.rank, solution.rank))
        share = 1.0 if design.selection.is_dependent else _BIAS_SHARE
        for smooth, penalty in zip(estimates.problem.smooths, estimates.penalties, strict=True):
            inverse = solution.r_inverse[smooth.places]
            biases.append(share * penalty.dispersion * inverse.T @ penalty.matrix @ inverse)
            following = np.linalg.pinv(inverse)  # the other terms move with the smooth
            doubt += following @ penalty.doubt @ following.T
            if choice.kind in CLUSTERED:
                unit = max(unit, penalty.dispersion)
        by_chance = _by_chance(design, estimates, choice, dispersion)
        return cls(estimates, by_chance, biases, doubt, unit or 1.0)

    def _with(self, bias: FloatArray) -> AnyCovariance:
        """The bias counts as known, so a corrected variance gains df by Satterthwaite's rule."""
        covariance = replace(self.by_chance, meat=self.by_chance.meat + bias)
        if isinstance(covariance, TextbookCovariance):
            return covariance
        first, share = covariance.first, bias / self.unit
        first = replace(
            first,
            meat=first.meat + bias,
            expected=first.expected + share,
            actual=first.under_reference(np.eye(len(bias))) + share,
        )
        return replace(covariance, first=first)

    def covariance(self, plan: Blueprint) -> AnyCovariance:
        covariance = self._with(sum(self.biases, self.doubt))
        if isinstance(covariance, TextbookCovariance):
            return covariance
        landmarks = _predictions_at_knots(plan, self.estimates.solution)
        return replace(
            covariance, first=SmoothVariance(**vars(covariance.first), landmarks=landmarks)
        )

    def _wiggles(self, index: int) -> FloatArray:
        """The smooth's directions net of the other terms, from the line up, whatever its penalty."""
        problem, solution = self.estimates.problem, self.estimates.solution
        smooth, r = problem.smooths[index], solution.r
        others = problem.total(self.estimates.penalties, solution.rank, without=index)
        moments = r.T @ solution.gram @ r + others
        net, factor, shared = partialled(moments, smooth.places)
        typical = float(moments.diagonal()[smooth.places].mean()) or 1.0
        spectrum = Spectrum.of(net, smooth.shapes[-1].matrix, typical)
        is_seen = spectrum.information > 1e-6
        if not (axes := spectrum.axes[:, is_seen]).size:
            return axes
        directions = r[:, smooth.places] @ axes
        if factor.size:
            directions -= np.delete(r, smooth.places, 1) @ lapack.dtrtrs(factor, shared @ axes)[0]
        return np.asarray((directions / np.sqrt(spectrum.information[is_seen])).T)

    def test(self, index: int, name: str) -> HypothesisTest:
        """That a smooth is flat. The penalty was chosen by the data, so the test ignores it.

        Wald tests of the first few wiggles, and of ever more, are combined by Simes's rule.
        """
        places, solution = self.estimates.problem.smooths[index].places, self.estimates.solution
        if not places.size or not (wiggles := self._wiggles(index)).size:
            return no_test(name, "the other terms repeat it")
        others = (bias for other, bias in enumerate(self.biases) if other != index)
        covariance = self._with(sum(others, 0 * self.doubt))
        involved = np.isin(np.arange(solution.rank), places)
        most_df = float(
            covariance.reference(wiggles, np.tile(involved, (len(wiggles), 1))).df.max()
        )
        ranks = {min(rank, len(wiggles)) for rank in _TESTED_RANKS}
        informed = wiggles @ solution.gram @ wiggles.T
        tests = [
            covariance.wald(name, wiggles[:rank], wiggles[:rank] @ solution.effects, involved)
            for rank in sorted(ranks)
            if rank <= max(most_df / 2, _TESTED_RANKS[1])  # more would be beyond the errors
            if np.linalg.eigvalsh(informed[:rank, :rank])[0] > _ROUNDING
        ]
        return combined(name, tests) if tests else no_test(name, "the other terms repeat it")


def combined(name: str, tests: list[HypothesisTest]) -> HypothesisTest:
    """The clearest of some tests as an F test, with Simes's p-value for them all."""
    defined = sorted((test for test in tests if test.df), key=lambda test: test.p_value)
    if not defined:
        return no_test(name, tests[0].note if tests else "the model has no slopes")
    p_value = min(test.p_value * len(defined) / (place + 1) for place, test in enumerate(defined))
    best = replace(defined[0], name=name, p_value=p_value)
    if len(best.df) == 2:
        return best
    return replace(best, statistic=best.statistic / best.df[0], df=(best.df[0], math.inf))
