"""Whether the residuals bend: against the fitted values (RESET), or against one predictor."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, f_test, no_test
from betahat.diagnostics.auxiliary import beyond_model, explained
from betahat.formula.design import Design
from betahat.linear.ols_model import OLSModel
from betahat.linear.scores import map_orthonormal

FITTED = "the fitted values"


@dataclass(frozen=True)
class Bend:
    """What adding one variable's square would do."""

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
    numeric = [
        (
            variable.name,
            values,
            *_standardiser(
                selection.take(values)[:: design.n_rows // 5000 + 1].astype(float), True
            ),
        )
        for variable, values in zip(blueprint.variables, design.encoded.values, strict=True)
        if variable.kind in ("number", "date") and variable.name in blueprint.column_names
    ]

    def powers(span: slice) -> FloatArray:
        columns, rows = np.empty((2 + len(numeric), span.stop - span.start)), selection.rows(span)
        columns[1] = fitted[span]
        for column, (_, values, middle, size) in zip(columns[2:], numeric, strict=True):
            np.multiply(values[rows] - middle, 1 / size, out=column)
        np.square(columns[1:], out=columns[1:])
        columns[0] = columns[1] * fitted[span]
        return columns if selection.weights is None else columns * np.sqrt(selection.weights[span])

    cross, sizes, inside = beyond_model(design, solution, powers, 2 + len(numeric))
    gain, rank = explained(cross[np.ix_([0, 1, -1], [0, 1, -1])], sizes[:2])
    rss, df = model.stats.rss, model.stats.df_resid - rank
    if not rank or df < 1:
        reset = no_test("RESET", "powers of the fitted values add nothing to this model")
    else:
        reset = f_test("RESET", gain / rank / (max(rss - gain, 1e-30 * rss) / df), (rank, df))

    candidates = 1 + np.flatnonzero(cross.diagonal()[1:-1] > 1e-9 * sizes[1:])
    if not candidates.size or df < 1:
        return reset, None

    def score_variance(q: FloatArray, weighted: FloatArray, span: slice) -> FloatArray:
        new = powers(span)[candidates] - inside[:, candidates].T @ q
        return np.asarray(np.square(new, out=new) @ np.square(weighted))

    variance = np.sum(
        list(map_orthonormal(design, solution, score_variance, len(sizes) + solution.rank)), axis=0
    )
    squared_scores = np.square(cross[-1, candidates])
    shares = squared_scores / cross.diagonal()[candidates] / rss
    p_values = special.chdtrc(1, squared_scores / np.maximum(variance, 1e-300)) * candidates.size
    # A predictor is the more useful culprit, so the fitted values must beat it clearly.
    merit = shares * np.where(candidates == 1, 0.8, 1.0) + (p_values < 0.01)
    best = int(merit.argmax())
    name = FITTED if candidates[best] == 1 else numeric[candidates[best] - 2][0]
    return reset, Bend(name, float(shares[best]), min(float(p_values[best]), 1.0))
