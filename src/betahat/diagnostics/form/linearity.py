"""Whether the residuals bend: against the fitted values (RESET), or against one predictor."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest, f_test, no_test, two_sided_p
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics import candidates
from betahat.diagnostics.auxiliary import (
    BlockWork,
    beyond_model,
    explained,
    net_of_effects,
    sum_orthonormal,
)
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.influence import Influence
from betahat.diagnostics.refits import Refit, refit_of
from betahat.diagnostics.trials import Attempt, FixPlan, Gauge, Guard, Trial
from betahat.formula.grammar import parse
from betahat.formula.syntax import quote
from betahat.inference.scores import whole_leverage
from betahat.linear.ols_model import OLSModel, test_added
from betahat.series.stationarity.seasons import left_by

FITTED = "the fitted values"
_MOST_VARIABLES = 200
_BINS = 12


@dataclass(frozen=True)
class Bend:
    """What adding one variable's square and cube would do."""

    variable: str
    share: float  # of the residual variance
    p_value: float  # robust to unequal variances, and multiplied by the number of bends tried


def numeric_variables(design: Design) -> list[int]:
    """The places of those in which to look for a curve: numbers that are columns on their own."""
    plan = design.blueprint
    return [
        index
        for index, variable in enumerate(plan.variables)
        if variable.kind in ("number", "date") and variable.name in plan.column_names
    ][:_MOST_VARIABLES]


def _standardiser(values: FloatArray, centred: bool) -> tuple[float, float]:
    centre = float(values.mean()) if centred else 0.0
    return centre, float(np.sqrt(np.mean(np.square(values - centre)))) or 1.0


@dataclass(frozen=True)
class _Powers:
    """Squares and cubes of standardised columns: first the fitted values, then some variables."""

    variables: tuple[int, ...]
    standards: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, model: OLSModel, design: Design, residuals: FloatArray) -> "_Powers":
        plan = design.blueprint
        spaced = design.selection.rows(slice(None, None, design.n_rows // 5000 + 1))
        variables = numeric_variables(design)
        centre, spread = _standardiser(design.outcome_less_offset() - residuals, plan.has_constant)
        fitted = (centre, spread if model._solution.rank > plan.intercept else np.inf)
        return cls(
            tuple(variables),
            (
                fitted,
                *(
                    _standardiser(design.encoded.values[i][spaced].astype(float), True)
                    for i in variables
                ),
            ),
        )

    def columns(
        self, part: Design, weighted: FloatArray, span: slice, chosen: Sequence[int] | None = None
    ) -> FloatArray:
        """All the squares, then all the cubes, weighted."""
        chosen, weights = chosen or range(len(self.standards)), part.selection.weights
        columns, rows = np.empty((2, len(chosen), weighted.size)), part.selection.rows(span)
        for column, index in zip(columns[1], chosen, strict=True):
            if index:
                values = part.encoded.values[self.variables[index - 1]][rows]
            else:
                values = part.outcome_less_offset(span) - (
                    weighted if weights is None else weighted / np.sqrt(weights[span])
                )
            np.multiply(values - self.standards[index][0], 1 / self.standards[index][1], out=column)
        columns[1] *= np.square(columns[1], out=columns[0])
        return part.weigh(columns.reshape(2 * len(chosen), -1), span)


def check_linearity(
    model: OLSModel, design: Rows, sample: Design, influence: Influence
) -> tuple[HypothesisTest, Bend | None]:
    """Ramsey's RESET with squares and cubes, and the strongest single bend."""
    solution, powers = model._solution, _Powers.of(model, sample, influence.residuals)
    numeric = [design.blueprint.variables[i].name for i in powers.variables]
    count = len(powers.standards)
    cross, raw, inside = beyond_model(
        design, solution, lambda part: partial(powers.columns, part), 2 * count
    )
    sizes = raw.diagonal()[:-1]
    gain, rank = explained(cross[np.ix_([0, count, -1], [0, count, -1])], sizes[[0, count]])
    rss, df = model.stats.rss, model.stats.df_resid - 2
    if not rank or df + 2 - rank < 1:
        reset = no_test("RESET", "powers of the fitted values add nothing to this model")
    else:
        reset = f_test(
            "RESET",
            gain / rank / (max(rss - gain, 1e-30 * rss) / (df + 2 - rank)),
            (rank, df + 2 - rank),
        )

    # Make each square and cube orthonormal, with zeros for what the model already holds.
    def inverse_length(squares: FloatArray, before: FloatArray) -> FloatArray:
        return np.where(squares > 1e-9 * before, squares, np.inf) ** -0.5

    sums_of_squares = cross.diagonal()
    square_scale = inverse_length(sums_of_squares[:count], sizes[:count])
    overlap = cross.diagonal(count)[:count] * square_scale
    cube_scale = inverse_length(sums_of_squares[count:-1] - overlap**2, sizes[count:])
    along_square = cross[-1, :count] * square_scale
    along = np.array([along_square, (cross[-1, count:-1] - overlap * along_square) * cube_scale])
    if not along.any() or df < 1:
        return reset, None

    def robust_variances(part: Design) -> BlockWork:
        columns = net_of_effects(part, solution, partial(powers.columns, part))

        def on_block(q: FloatArray, weighted: FloatArray, span: slice) -> FloatArray:
            new = (columns(weighted, span) - inside.T @ q).reshape(2, count, -1)
            new[0] *= square_scale[:, None]
            new[1] = (new[1] - overlap[:, None] * new[0]) * cube_scale[:, None]
            left = np.square(weighted - along[0, :, None] * new[0] - along[1, :, None] * new[1])
            np.square(new, out=new)
            one_minus_h = 1 - whole_leverage(part, q, span) - new[0] - new[1]
            return np.asarray(np.einsum("kij,ij->ki", new, left / np.maximum(one_minus_h, 0.05)))

        return on_block

    gains = np.square(along)
    robust = sum_orthonormal(design, solution, robust_variances, 4 * count + solution.rank)
    variances = np.maximum(robust, np.maximum(rss - gains.sum(axis=0), 1e-30 * rss) / df)
    tried = np.count_nonzero(along) - (
        np.count_nonzero(along[:, 0]) if model.stats.rank <= 2 and numeric else 0
    )
    p_values = np.minimum(
        two_sided_p(np.sqrt(gains / variances), df).min(axis=0) * max(tried, 1), 1.0
    )
    shares = gains.sum(axis=0) / rss
    # A predictor is the more useful culprit, so the fitted values must beat it clearly.
    best = int((shares * np.where(np.arange(count), 1.0, 0.8) + (p_values < 0.01)).argmax())
    p_value, name = float(p_values[best]), numeric[best - 1] if best else FITTED
    if design.selection.is_dependent and p_value < 0.05:
        pair = powers.columns(sample, influence.weighted_residuals, slice(None), [best])
        p_value = max(
            p_value, min(_dependent_p(model, sample, pair) * max(int(tried) // 2, 1), 1.0)
        )
    sources = parse(name).column_names() if best else ()
    if len(sources) == 1 and quote(sources[0]) in numeric:
        name = quote(sources[0])  # for x + I(x^2), blame x
    return reset, Bend(name, float(shares[best]), p_value)


def _dependent_p(model: OLSModel, design: Design, weighted_powers: FloatArray) -> float:
    """Errors that move together make curves by chance, so the model's own errors must agree."""
    weights = design.selection.weights
    square, cube = weighted_powers if weights is None else weighted_powers / np.sqrt(weights)
    try:
        test = test_added("", design, {"square": square, "cube": cube}, model._choice)
    except DataError:
        return 1.0
    return float(np.fmin(test.p_value, 1.0))


def curve_share(trial: Attempt, along: FloatArray) -> float:
    """The share of the residual variance that their means in bins explain, less that of chance."""
    residuals, weights = trial.residuals, trial.design.relative_weights()
    edges = np.linspace(0, 1, min(_BINS, residuals.size // 4 + 1) + 1)[1:-1]
    bins = np.searchsorted(np.quantile(along[:: along.size // 50_000 + 1], edges), along)
    sizes, sums = np.bincount(bins, weights), np.bincount(bins, weights * residuals)
    share = (np.square(sums[sizes > 0]) / sizes[sizes > 0]).sum() / (weights @ np.square(residuals))
    chance = (np.count_nonzero(sizes) - 1) / residuals.size
    return max(float((share - chance) / (1 - chance)), 0.0)


def _curve_along(values: FloatArray | None) -> Gauge:
    """`values` has one for each row of the table; None stands for the fitted values."""

    def read(trial: Attempt) -> float:
        along = trial.fitted if values is None else trial.design.selection.take(values)
        return curve_share(trial, along)

    return Gauge("curve share", read, is_share=True, slight=0.05)


def _most_curved(base: Trial) -> str:
    design = base.design
    shares = {
        variable.name: curve_share(base, design.selection.take(values))
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True)
        if variable.kind == "number"
    }
    return max(shares, key=shares.__getitem__, default="")


def _advice(base: Trial, variable: str) -> str:
    """Only what the formula does not have."""
    logs = list(candidates.curves(base, variable, only_log=True))
    if shapes := [curve.name for curve in candidates.curves(base, variable) if curve not in logs]:
        return f"try {' or '.join(dict.fromkeys([shapes[0], shapes[-1]]))}"
    for interaction in candidates.interactions(base):
        return f"add {interaction.name}"
    if candidates.can_take_log(base.design):
        return "try the log of the outcome, or look for a missing interaction"
    return "look for a missing interaction or predictor"


def with_curve(fit: Examined, variable: str) -> tuple[tuple[Refit, ...], tuple[int, ...]]:
    """The fit with a cubic in the variable; and its column, if that cubic rises and falls.

    The cubic is made unrelated to the variable's own terms, which so keep their meaning.
    """
    if (base := fit.whole) is None:
        return (), ()
    design, plan = base.design, base.design.blueprint
    name = _most_curved(base) if variable == FITTED else variable
    names = [planned.name for planned in plan.variables]
    if name not in names:
        return (), ()
    values = design.selection.take(design.encoded.values[names.index(name)]).astype(np.float64)
    centre, spread = _standardiser(values, centred=True)
    x, sources = (values - centre) / spread, set(parse(name).column_names())
    column_terms = [
        term
        for term in plan.terms
        if all(set(plan.variable_nodes[i].column_names()) == sources for i in term.variables)
    ]
    rows = design.selection.positions
    held = np.vstack(
        [np.ones(x.size), *(design.encoded.product(term, rows) for term in column_terms)]
    )
    held[1:] -= held[1:].mean(axis=1, keepdims=True)
    held /= np.maximum(np.linalg.norm(held, axis=1, keepdims=True), 1e-300)
    powers = left_by(held, np.array([x * x, x * x * x]))
    powers = powers[powers.std(axis=1) > 1e-6]
    refits = refit_of(f"with a curve in {name}", base, lambda base: base.widened(powers))
    if not refits or [term.name for term in column_terms] != [name]:
        return refits, ()
    column, solution = column_terms[0].columns[0], refits[0].trial.model._solution
    estimates = np.nan_to_num(solution.per_column(solution.estimate.copy()))
    curve = estimates[column] * spread * x + estimates[plan.width :] @ powers
    cubic = np.linalg.lstsq(np.vander(x, 4), curve)[0]
    slopes = np.polyval(np.polyder(cubic), np.quantile(x, [0.15, 0.5, 0.85]))
    turns = min(slopes.max(), -slopes.min()) > 0.25 * np.abs(slopes).max()
    return refits, (column,) if turns else ()


class Linearity(Check[tuple[HypothesisTest, Bend | None]]):
    name = "linearity"
    stage = Stage.FORM
    # A share above a half cannot double, so the rise that is allowed has a cap.
    guard = Guard(_curve_along(None), least=0.03, most_rise=0.1)

    def measure(self, fit: Examined) -> tuple[HypothesisTest, Bend | None]:
        return check_linearity(fit.least_squares, fit.rows, fit.sample, fit.sample_influence)

    def tests(self, measured: tuple[HypothesisTest, Bend | None]) -> dict[str, HypothesisTest]:
        return {"reset": measured[0]}

    def grade(self, fit: Examined, measured: tuple[HypothesisTest, Bend | None]) -> Finding:
        _, bend = measured
        if bend is None:
            return Finding(self, "ok", "The model leaves no room for a curve.")
        if math.isnan(bend.p_value):
            return Finding(self, "untested", "The test of a curve is undefined for this fit.")
        if not (bend.p_value < EVIDENCE and bend.share >= 0.005):
            return Finding(self, "ok", "The residuals show no curve that matters.")
        advice = _advice(Trial(fit.model, fit.sample), bend.variable)
        refits, voided = with_curve(fit, bend.variable)
        return Finding(
            self,
            "serious" if bend.share >= 0.03 else "minor",
            f"The residuals curve with {bend.variable}: a smooth curve explains {bend.share:.1%} of"
            " their variance.",
            "The fit averages over a relation that changes, and predictions err at the ends of its"
            " range.",
            sentence(advice),
            bend.variable,
            fault="the relation does not have the shape that was fitted",
            advice=advice,
            refits=refits,
            voided=voided,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        if finding.subject == FITTED:
            subject, along = _most_curved(base), None
        else:
            names = [variable.name for variable in base.design.blueprint.variables]
            subject = finding.subject
            along = base.design.encoded.values[names.index(subject)]
        variants = itertools.chain(
            candidates.curves_and_smooth(base, subject, is_thorough=bool(finding.voided)),
            candidates.interactions(base),
            candidates.responses(base),
            candidates.log_links(base),
        )
        return FixPlan(_curve_along(along), variants)
