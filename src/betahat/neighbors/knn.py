"""k nearest neighbours, for numbers or classes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.options import flag, one_of, seed, strict_options, whole_number
from betahat.core.tags import saved_as, tagged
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
from betahat.families.metrics import LOG_LOSS, SQUARED_ERROR
from betahat.model.base import FlexibleModel, attached
from betahat.model.classes import Classifier
from betahat.model.votes import (
    NUMBERS_OR_LABELS,
    VoteCalibration,
    as_predictors,
    calibration_rows,
    check_outcome,
)
from betahat.neighbors.search import Neighborhood, row_sums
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
class KnnModel(FlexibleModel, Classifier):
    """The model is its training rows, so a saved file holds them."""

    _settings: KnnSettings
    n_neighbors: int
    _space: Space
    _neighborhood: Neighborhood
    _tried: IntArray
    _tried_scores: FloatArray = field(metadata=saved_as("tried_rmse"))
    _vote_calibration: VoteCalibration | None = None

    kind = "knn"

    @property
    def validation(self) -> Frame:
        """The values of k that were compared: n_neighbors, and rmse or log_loss."""
        if not self._tried.size:
            raise OptionError("k was not chosen by validation. Fit the model without n_neighbors.")
        return make_frame(
            {"n_neighbors": self._tried.copy(), self._metric.name: self._tried_scores.copy()},
            self._frames,
        )

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        out, ks = np.empty((len(self.classes) or 1, count)), np.array([self.n_neighbors])
        for span in spans(count, max(_QUERY_VALUES // self._space.centres.size, 1)):
            queries = self._space.place(
                _coordinates(encoded, part_of(rows, span), span.stop - span.start)
            )
            out[:, span] = self._neighborhood.predict(
                queries, ks, self._settings.weighting == "distance", self.n_jobs
            )[:, 0]
        calibration = self._vote_calibration
        return out[0] if calibration is None else as_predictors(calibration(out))

    def _refit(self, design: Design) -> "KnnModel":
        return fit_knn(design, self._settings)

    def _validate(self) -> None:
        width, points = sum(_widths(self._blueprint)), self._neighborhood.points
        require_shapes(
            (points, (len(points), width)),
            (self._neighborhood.sums, (len(points), 2 + (len(self.classes) or 1))),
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
        if self._vote_calibration is not None:
            self._vote_calibration.validate(len(self.classes))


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
    columns are divided by their SD unless `standardize` is False. For labels or booleans, the
    neighbours' votes are calibrated on the same left-out rows, to give probabilities.

    Examples:
        >>> import betahat as bh
        >>> model = bh.knn("species ~ flipper_length_mm + bill_length_mm", bh.example("penguins"))
        >>> model.predict_class({"flipper_length_mm": [220], "bill_length_mm": [48]}).tolist()
        ['Gentoo']
    """
    if isinstance(weights, str) and weights in _WEIGHTINGS and weights not in as_table(data):
        weights, weighting = None, weights  # as scikit-learn spells it
    design = build_design(
        formula,
        data,
        weights=weights,
        cluster=group,
        time=time,
        unit=unit,
        n_jobs=n_jobs,
        outcomes=NUMBERS_OR_LABELS,
    )
    check_outcome(design)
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


def _row_sums(design: Design, part: IntArray | slice) -> FloatArray:
    """With a line for the outcome, or for whether it is each class."""
    outcomes = design.outcome_less_offset(part)[None]
    if n_classes := len(design.blueprint.outcome.classes):
        outcomes = outcomes == np.arange(n_classes)[:, None]
    return row_sums(outcomes, design.relative_weights()[part])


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
    if len(blueprint.outcome.classes) * design.n_rows > MAX_COORDINATES:
        raise DataError(
            f"kNN would need {len(blueprint.outcome.classes):,} classes' votes from each of"
            f" {design.n_rows:,} rows. Merge some classes, or use a forest."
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
    return space, rows, Neighborhood.of(rows, _row_sums(design, slice(None)))


class _HeldOut(NamedTuple):
    """Some rows' outcomes and weights, and their other neighbours' means by line, k and row."""

    outcomes: FloatArray
    weights: FloatArray
    means: FloatArray


def _held_out(
    design: Design, settings: KnnSettings, rows: FloatArray, neighborhood: Neighborhood
) -> tuple[IntArray, _HeldOut]:
    """For the given k or a range of them, from one search for each fold."""
    outcome, weights = design.outcome_less_offset(), design.relative_weights()
    rng, has_classes = generator(settings.random_state), bool(design.blueprint.outcome.classes)
    folds = inner_folds(design, 5, settings.random_state) if design.selection.is_dependent else []
    most = min(
        min((fold.train.size for fold in folds), default=design.n_rows - 1), _MOST_NEIGHBORS_TRIED
    )
    spaced = np.geomspace(1, max(most, 1), 16 if has_classes else 40)
    ks = np.unique(np.rint(settings.n_neighbors or spaced).astype(np.int64))
    by_distance, found = settings.weighting == "distance", []

    def some_of(candidates: IntArray, count: int) -> tuple[IntArray, FloatArray]:
        if not has_classes:
            return (chosen := rng.permutation(candidates)[:count]), weights[chosen]
        places, standing_for = calibration_rows(outcome[candidates], weights[candidates], count)
        return candidates[places], standing_for

    for fold in folds:
        test, shares = some_of(fold.test, _VALIDATION_ROWS // len(folds))
        part = design.restricted(fold.train)
        space, _, trained = _locate(part, settings)
        positions = design.selection.positions[test]
        queries = space.place(_coordinates(part.encoded, positions, test.size))
        means = trained.predict(queries, ks, by_distance, design.n_jobs)
        found.append((held_out_outcome(part, positions), shares, means))
    if not folds:
        test, shares = some_of(np.arange(design.n_rows), _VALIDATION_ROWS)
        left_out = _row_sums(design, test)
        means = neighborhood.predict(rows[test], ks, by_distance, design.n_jobs, left_out)
        found.append((outcome[test], shares, means))
    return ks, _HeldOut(*(np.concatenate(each, axis=-1) for each in zip(*found, strict=True)))


def _judged(held_out: _HeldOut, place: int) -> tuple[float, VoteCalibration | None]:
    """The score of the k in that place; for classes, once its votes are calibrated."""
    outcomes, weights, means = held_out._replace(means=held_out.means[:, place])
    if len(means) == 1:
        return SQUARED_ERROR.of(outcomes, means[0], weights), None
    votes = np.maximum(means, 0)  # taking a row's own vote off may leave less, by rounding
    calibration = VoteCalibration.of(votes, outcomes, weights)
    return LOG_LOSS.of(outcomes, calibration(votes), weights), calibration


def fit_knn(design: Design, settings: KnnSettings) -> KnnModel:
    space, rows, neighborhood = _locate(design, settings)
    n_neighbors, calibration = settings.n_neighbors or 0, None
    tried, scores = np.empty(0, np.int64), np.empty(0)
    if not n_neighbors or design.blueprint.outcome.classes:
        ks, held_out = _held_out(design, settings, rows, neighborhood)
        judged = [_judged(held_out, place) for place in range(ks.size)]
        best = int(np.argmin([score for score, _ in judged]))
        n_neighbors, calibration = int(ks[best]), judged[best][1]
        if not settings.n_neighbors:
            tried, scores = ks, np.array([score for score, _ in judged])
    return KnnModel(
        **attached(design),
        _settings=settings,
        n_neighbors=n_neighbors,
        _space=space,
        _neighborhood=neighborhood,
        _tried=tried,
        _tried_scores=scores,
        _vote_calibration=calibration,
    )
