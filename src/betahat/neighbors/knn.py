"""k-nearest-neighbour regression."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.options import flag, one_of, seed, strict_options, whole_number
from betahat.core.tags import tagged
from betahat.core.threads import spans
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE, Encoded, RowIndex, part_of
from betahat.design.magnitudes import require_squarable
from betahat.design.roles import Vector
from betahat.families.metrics import SQUARED_ERROR, Metric
from betahat.model.base import FlexibleModel, attached
from betahat.neighbors.search import Neighborhood
from betahat.resampling.folds import generator, held_out_outcome, inner_folds

MAX_COORDINATES = 500_000_000
_WEIGHTINGS = ("uniform", "distance")
_MOST_NEIGHBORS_TRIED, _VALIDATION_ROWS = 200, 5_000
_QUERY_VALUES = 2_000_000


@tagged("KnnSettings")
@dataclass(frozen=True)
class KnnSettings:
    n_neighbors: int | None
    weighting: str
    standardize: bool
    random_state: int


def _widths(blueprint: Blueprint) -> list[int]:
    return [len(variable.levels) or 1 for variable in blueprint.variables]


def _coordinates(encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
    """A row for each axis. Every level has its own, so two levels are as far apart as two
    standardised numbers are on average."""
    widths = _widths(encoded.blueprint)
    axes, start = np.empty((sum(widths), count)), 0
    for variable, values, width in zip(
        encoded.blueprint.variables, encoded.values, widths, strict=True
    ):
        taken = values[..., rows]
        if variable.kind == "factor":
            taken = np.where(taken == UNSEEN_CODE, 1 / width, taken == np.arange(width)[:, None])
        axes[start : (start := start + width)] = taken
    return axes


@tagged("Space")
@dataclass(frozen=True, eq=False)
class Space:
    centres: FloatArray
    scales: FloatArray

    def place(self, axes: FloatArray) -> FloatArray:
        axes -= self.centres[:, None]
        axes *= self.scales[:, None]
        return np.ascontiguousarray(axes.T)


@tagged("KnnModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KnnModel(FlexibleModel):
    """The model is its training rows, so a saved file holds them."""

    _settings: KnnSettings
    n_neighbors: int
    _space: Space
    _neighborhood: Neighborhood
    _tried: IntArray
    _tried_rmse: FloatArray

    kind = "knn"

    @property
    def validation(self) -> Frame:
        """The values of k that were compared: n_neighbors and rmse."""
        if not self._tried.size:
            raise OptionError("k was not chosen by validation. Fit the model without n_neighbors.")
        return make_frame(
            {"n_neighbors": self._tried.copy(), "rmse": self._tried_rmse.copy()}, self._frames
        )

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        out, ks = np.empty(count), np.array([self.n_neighbors])
        for span in spans(count, max(_QUERY_VALUES // self._space.centres.size, 1)):
            queries = self._space.place(
                _coordinates(encoded, part_of(rows, span), span.stop - span.start)
            )
            out[span] = self._neighborhood.predict(
                queries, ks, self._settings.weighting == "distance", self.n_jobs
            )[0]
        return out

    def _refit(self, design: Design) -> "KnnModel":
        return fit_knn(design, self._settings)

    def _validate(self) -> None:
        width, points = sum(_widths(self._blueprint)), self._neighborhood.points
        require_shapes(
            (points, (len(points), width)),
            (self._neighborhood.sums, (len(points), 3)),
            (self._space.centres, (width,)),
            (self._space.scales, (width,)),
        )
        if (
            not points.size
            or not np.isfinite(points).all()
            or self.n_neighbors < 1
            or not points.flags.c_contiguous
        ):
            raise ValueError("its training rows are not usable")


@strict_options
def knn(
    formula: str,
    data: Data,
    *,
    n_neighbors: int | None = None,
    weighting: str = "uniform",
    standardize: bool = True,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> KnnModel:
    """Predict by the mean outcome of the nearest rows, found exactly. Tied rows share a place.

    Unless given, `n_neighbors` is chosen by leaving one row out at a time, or by folds if there is
    a `time` or `group`. weighting="distance" weights each neighbour by 1 / distance. Numeric
    columns are divided by their SD unless `standardize` is False.
    """
    if isinstance(weights, str) and weights in _WEIGHTINGS and weights not in as_table(data):
        weights, weighting = None, weights  # as scikit-learn spells it
    design = build_design(
        formula, data, weights=weights, cluster=group, time=time, unit=unit, n_jobs=n_jobs
    )
    count = (
        None if n_neighbors is None else whole_number("n_neighbors", n_neighbors, 1, design.n_rows)
    )
    return fit_knn(
        design,
        KnnSettings(
            count,
            one_of("weighting", weighting, _WEIGHTINGS),
            flag("standardize", standardize),
            seed(random_state),
        ),
    )


def _locate(design: Design, settings: KnnSettings) -> tuple[Space, FloatArray, Neighborhood]:
    blueprint, widths = design.blueprint, _widths(design.blueprint)
    if not widths:
        raise FormulaError(f"{blueprint.formula} has no predictor to measure distance by. Add one.")
    if sum(widths) * design.n_rows > MAX_COORDINATES:
        widest = blueprint.variables[int(np.argmax(widths))].name
        raise DataError(
            f"kNN would need {sum(widths):,} coordinates for each of {design.n_rows:,} rows,"
            f" {max(widths):,} of them for {widest}. Remove it, or use a forest."
        )
    axes = _coordinates(design.encoded, design.selection.rows(slice(None)), design.n_rows)
    require_squarable(blueprint.response, design.outcome_less_offset())
    for variable, coordinates in zip(
        blueprint.variables, np.split(axes, np.cumsum(widths)[:-1]), strict=True
    ):
        require_squarable(variable.name, coordinates)
    is_number = np.repeat([variable.kind != "factor" for variable in blueprint.variables], widths)
    spaced = np.sort(axes[:, :: design.n_rows // 500 + 1], axis=1)
    centres = spaced[:, spaced.shape[1] // 2] * is_number  # a value, so that subtracting is exact
    scales = np.ones(len(axes))
    if settings.standardize:
        spreads = np.array(
            [np.std(axis - centre) for axis, centre in zip(axes, centres, strict=True)]
        )
        scales = np.where(is_number, 1 / np.where(spreads > 0, spreads, np.inf), 1.0)
    space = Space(centres, scales)
    rows = space.place(axes)
    return (
        space,
        rows,
        Neighborhood.of(rows, design.outcome_less_offset(), design.relative_weights()),
    )


def _scores_by_k(
    design: Design,
    settings: KnnSettings,
    rows: FloatArray,
    neighborhood: Neighborhood,
    metric: Metric,
) -> tuple[IntArray, FloatArray]:
    """Each k and its score, from one search for each fold."""
    outcome = design.outcome_less_offset()
    weights = design.relative_weights()
    rng = generator(settings.random_state)
    folds = inner_folds(design, 5, settings.random_state) if design.selection.is_dependent else []
    most = min(
        min((fold.train.size for fold in folds), default=design.n_rows - 1), _MOST_NEIGHBORS_TRIED
    )
    ks = np.unique(np.geomspace(1, max(most, 1), 40).round().astype(np.int64))
    by_distance = settings.weighting == "distance"
    tested, losses = [], []
    for fold in folds:
        tested.append(test := rng.permutation(fold.test)[: _VALIDATION_ROWS // len(folds)])
        part = design.restricted(fold.train)
        space, _, trained = _locate(part, settings)
        positions = design.selection.positions[test]
        queries = space.place(_coordinates(part.encoded, positions, test.size))
        predictions = trained.predict(queries, ks, by_distance, design.n_jobs)
        losses.append(metric.loss(held_out_outcome(part, positions), predictions))
    if not folds:
        tested.append(test := rng.permutation(design.n_rows)[:_VALIDATION_ROWS])
        left_out = np.column_stack([weights[test], (weights * outcome)[test]])
        predictions = neighborhood.predict(rows[test], ks, by_distance, design.n_jobs, left_out)
        losses.append(metric.loss(outcome[test], predictions))
    shares = weights[np.concatenate(tested)]
    return ks, metric.score(np.hstack(losses) @ shares / shares.sum())


def fit_knn(design: Design, settings: KnnSettings) -> KnnModel:
    space, rows, neighborhood = _locate(design, settings)
    tried, rmse = (
        (np.empty(0, np.int64), np.empty(0))
        if settings.n_neighbors
        else _scores_by_k(design, settings, rows, neighborhood, SQUARED_ERROR)
    )
    return KnnModel(
        **attached(design),
        _settings=settings,
        n_neighbors=settings.n_neighbors or int(tried[np.argmin(rmse)]),
        _space=space,
        _neighborhood=neighborhood,
        _tried=tried,
        _tried_rmse=rmse,
    )
