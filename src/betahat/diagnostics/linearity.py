"""Whether the residuals bend: against the fitted values (RESET), or against one predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest, f_test, no_test, two_sided_p
from betahat.diagnostics.auxiliary import beyond_model, explained
from betahat.formula.design import Design
from betahat.formula.grammar import parse
from betahat.formula.syntax import quote
from betahat.linear.moments import total
from betahat.linear.ols_model import OLSModel, test_added
from betahat.linear.scores import leverage_of, map_orthonormal

FITTED = "the fitted values"
_MOST_VARIABLES = 200


@dataclass(frozen=True)
class Bend:
    """What adding one variable's square and cube would do."""

    variable: str
    share: float  # of the residual variance
    p_value: float  # robust to unequal variances, and multiplied by the number of bends tried


def _standardiser(values: FloatArray, centred: bool) -> tuple[float, float]:
    centre = float(values.mean()) if centred else 0.0
    return centre, float(np.sqrt(np.mean(np.square(values - centre)))) or 1.0


def check_linearity(
    model: OLSModel, design: Design, residuals: FloatArray
) -> tuple[HypothesisTest, Bend | None]:
    """Ramsey's RESET with squares and cubes, and the strongest single bend."""
    blueprint, selection, solution = design.blueprint, design.selection, model.solution
    fitted = design.outcome() - residuals
    centre, spread = _standardiser(fitted, blueprint.intercept)
    fitted = (fitted - centre) / spread * (solution.rank > blueprint.intercept)
    spaced = selection.rows(slice(None, None, design.n_rows // 5000 + 1))
    numeric = [
        (variable.name, values, *_standardiser(values[spaced].astype(float), True))
        for variable, values in zip(blueprint.variables, design.encoded.values, strict=True)
        if variable.kind in ("number", "date") and variable.name in blueprint.column_names
    ][:_MOST_VARIABLES]
    count = 1 + len(numeric)

    def powers(span: slice, chosen: Sequence[int] = range(count)) -> FloatArray:
        """All the squares, then all the cubes; those of the fitted values lead."""
        columns, rows = np.empty((2, len(chosen), span.stop - span.start)), selection.rows(span)
        for column, index in zip(columns[1], chosen, strict=True):
            if index:
                _, values, middle, size = numeric[index - 1]
                np.multiply(values[rows] - middle, 1 / size, out=column)
            else:
                column[:] = fitted[span]
        columns[1] *= np.square(columns[1], out=columns[0])
        return design.weigh(columns.reshape(2 * len(chosen), -1), span)

    cross, sizes, inside = beyond_model(design, solution, powers, 2 * count)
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

    own = cross.diagonal()
    square_scale = inverse_length(own[:count], sizes[:count])
    overlap = cross.diagonal(count)[:count] * square_scale
    cube_scale = inverse_length(own[count:-1] - overlap**2, sizes[count:])
    along_square = cross[-1, :count] * square_scale
    along = np.array([along_square, (cross[-1, count:-1] - overlap * along_square) * cube_scale])
    if not along.any() or df < 1:
        return reset, None

    def robust_variances(q: FloatArray, weighted: FloatArray, span: slice) -> FloatArray:
        new = (powers(span) - inside.T @ q).reshape(2, count, -1)
        new[0] *= square_scale[:, None]
        new[1] = (new[1] - overlap[:, None] * new[0]) * cube_scale[:, None]
        left = np.square(weighted - along[0, :, None] * new[0] - along[1, :, None] * new[1])
        np.square(new, out=new)
        return np.einsum(
            "kij,ij->ki", new, left / np.maximum(1 - leverage_of(q) - new[0] - new[1], 0.05)
        )

    gains = np.square(along)
    robust = total(map_orthonormal(design, solution, robust_variances, 4 * count + solution.rank))
    variances = np.maximum(robust, np.maximum(rss - gains.sum(axis=0), 1e-30 * rss) / df)
    tried = np.count_nonzero(along) - (
        np.count_nonzero(along[:, 0]) if solution.rank <= 2 and numeric else 0
    )
    p_values = np.minimum(
        two_sided_p(np.sqrt(gains / variances), df).min(axis=0) * max(tried, 1), 1.0
    )
    shares = gains.sum(axis=0) / rss
    # A predictor is the more useful culprit, so the fitted values must beat it clearly.
    best = int((shares * np.where(np.arange(count), 1.0, 0.8) + (p_values < 0.01)).argmax())
    p_value, name = float(p_values[best]), numeric[best - 1][0] if best else FITTED
    if selection.is_dependent and p_value < 0.05:
        pair = powers(slice(0, design.n_rows), [best])
        p_value = max(p_value, min(_dependent_p(model, design, pair) * max(tried // 2, 1), 1.0))
    sources = parse(name).column_names() if best else ()
    if len(sources) == 1 and any(quote(sources[0]) == own[0] for own in numeric):
        name = quote(sources[0])  # for x + I(x^2), blame x
    return reset, Bend(name, float(shares[best]), p_value)


def _dependent_p(model: OLSModel, design: Design, weighted_powers: FloatArray) -> float:
    """Errors that move together make curves by chance, so the model's own errors must agree."""
    weights = design.selection.weights
    square, cube = weighted_powers if weights is None else weighted_powers / np.sqrt(weights)
    try:
        test = test_added("", design, {"square": square, "cube": cube}, model.choice)
    except DataError:
        return 1.0
    return float(np.fmin(test.p_value, 1.0))
