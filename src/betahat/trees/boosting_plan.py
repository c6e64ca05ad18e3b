"""What boosting does about everything that the caller leaves out.

No one kind of tree suits all data: smooth, nearly additive signals want tiny trees with random
cuts, and sharp interactions want large, greedy ones. So a few recipes are each boosted on inner
folds until their validation loss stops falling, and blended by their out-of-fold predictions.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.progress import Advance, progress
from betahat.core.threads import run_all, spans, thread_count
from betahat.formula.design import Design
from betahat.resampling.folds import Fold, Holdout, generator, inner_folds, split
from betahat.trees.binning import Binned, bin_features
from betahat.trees.boosting_run import BoostingRun, Problem
from betahat.trees.features import Feature
from betahat.trees.flat import Trees
from betahat.trees.limits import Limits
from betahat.trees.workspace import Growth, integer_masses

_MOST_ROUNDS = 2_000
_ROUNDS_WITHOUT_VALIDATION = 100
_MOST_ROWS_FOR_FOLDS = 15_000
_FEWEST_ROWS_FOR_VALIDATION = 10
_CELLS_PER_THREAD = 5_000
_BLEND_STEPS = 10


@dataclass(frozen=True)
class BoostSettings:
    limits: Limits
    n_estimators: int | None
    learning_rate: float | None
    subsample: float | None
    l2: float | None
    loss: str
    quantile: float
    directions: tuple[int, ...]
    random_state: int


@dataclass(frozen=True)
class Recipe:
    limits: Limits
    rate: float
    subsample: float = 1.0
    l2: float = 0.0
    random_cuts: bool = False

    def under(self, settings: BoostSettings) -> "Recipe":
        """With whatever the caller fixed."""
        own = (
            self.limits
            if settings.limits.max_depth is None
            else replace(self.limits, max_leaf_nodes=None)
        )
        l2 = self.l2 if settings.l2 is None else settings.l2
        rate, subsample = settings.learning_rate or self.rate, settings.subsample or self.subsample
        return Recipe(settings.limits.filled(own), rate, subsample, l2, self.random_cuts)


@dataclass(frozen=True, eq=False)
class Member:
    """One recipe's part in the model. `curve` has its training and validation loss by round."""

    recipe: Recipe
    rounds: int
    n_runs: int
    weight: float
    curve: FloatArray


class Blend(NamedTuple):
    features: tuple[Feature, ...]
    trees: Trees
    base: float
    scale: float
    members: tuple[Member, ...]
    validation_loss: float = np.nan
    held_out_errors: FloatArray | None = None


def _plain_recipe(n_rows: int) -> Recipe:
    return Recipe(Limits(max_leaf_nodes=31, min_samples_leaf=min(max(n_rows // 20, 1), 20)), 0.1)


def _recipes(n_rows: int, n_features: int, quantile: float) -> list[Recipe]:
    tail_rows = (
        0 if quantile == 0.5 else round(2 / min(quantile, 1 - quantile))
    )  # a leaf needs some beyond it

    def limits(leaves: int, min_leaf: int, share: float) -> Limits:
        return Limits(
            None,
            leaves,
            min(max(min_leaf, tail_rows), max(n_rows // 20, 1)),
            None,
            int(np.ceil(share * n_features)),
        )

    if n_rows > _MOST_ROWS_FOR_FOLDS:
        return [
            Recipe(limits(48, 20, 0.5), 0.08, l2=5.0),
            Recipe(limits(12, 10, 1.0), 0.2, l2=3.0, random_cuts=True),
        ]
    return [
        Recipe(limits(2, 2, 1.0), 0.2, l2=2.0, random_cuts=True),
        Recipe(limits(8, 2, 1.0), 0.08, l2=3.0, random_cuts=True),
        Recipe(limits(24, 4, 0.4), 0.06, l2=5.0),
    ]


class _Fitter:
    """The parts of a fit that all its runs share."""

    def __init__(self, design: Design, settings: BoostSettings) -> None:
        self.design, self.settings, self.rng = design, settings, generator(settings.random_state)
        self.binned: Binned = bin_features(design, "bytes", self.rng)
        outcome = design.outcome()
        # Standard units keep the sums in range; the median is not dragged off by an outlier.
        self.centre = float(np.median(outcome[:: design.n_rows // 1000 + 1]))
        standard = outcome - self.centre
        self.spread = float(max(standard.max(), -standard.min())) or 1.0
        standard /= self.spread
        masses, self.mass_unit = (
            (None, 1.0)
            if design.selection.weights is None
            else integer_masses(design.relative_weights())
        )
        self.problem = Problem(standard, masses, settings.loss, settings.quantile)

    def runs(self, recipe: Recipe, folds: list[Fold] | list[None]) -> list[BoostingRun]:
        """Several runs have a thread each; a lone one has them all."""
        growth = Growth(
            self.binned,
            recipe.limits,
            self.mass_unit,
            recipe.l2,
            recipe.random_cuts,
            directions=self.settings.directions,
        )
        team = (
            min(
                thread_count(self.design.n_jobs),
                self.binned.by_column.size // _CELLS_PER_THREAD + 1,
            )
            if len(folds) == 1
            else 1
        )
        runs = [
            BoostingRun(
                self.problem,
                growth,
                recipe.rate,
                recipe.subsample,
                fold,
                int(self.rng.integers(2**62)),
                team,
            )
            for fold in folds
        ]
        runs[0].compile()
        return runs

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        """A mean loss in the outcome's units."""
        loss = self.settings.loss
        return self.spread * (
            np.sqrt(mean_loss)
            if loss == "squared"
            else mean_loss * (2 if loss == "absolute" else 1)
        )

    def curve(self, runs: list[BoostingRun]) -> FloatArray:
        masses = sum(run.masses for run in runs)
        return self.reported(
            sum(np.concatenate(run.losses) for run in runs) / np.where(masses, masses, np.nan)
        ).T

    def on_all_rows(self, recipe: Recipe, rounds: int, advance: Advance) -> BoostingRun:
        (run,) = self.runs(recipe, [None])
        for span in spans(max(rounds, 1), run.rounds_per_call):
            run.extend(span.stop - span.start)
            advance(span.stop - span.start)
        return run

    def until_no_gain(
        self, recipe: Recipe, folds: list[Fold], advance: Advance
    ) -> tuple[list[BoostingRun], int]:
        """The runs, and the rounds at which their joint validation loss was least."""
        runs, done, stop = self.runs(recipe, folds), 0, threading.Event()
        patience = int(min(3 / recipe.rate, 300))
        while True:
            more = min(max(patience, done // 4), _MOST_ROUNDS - done)
            run_all(lambda run, more=more: run.extend(more, stop), runs, self.design.n_jobs, stop)  # type: ignore[misc]
            done += more
            advance(more)
            loss = self.curve(runs)[1]
            best = int(np.argmax(loss <= loss.min() * (1 + 5e-4)))
            if done - best >= max(patience, best // 5) or done >= _MOST_ROUNDS:
                return runs, best

    def mean_loss(self, errors: FloatArray, weights: FloatArray) -> float:
        loss, level = self.settings.loss, self.settings.quantile
        if loss == "squared":
            return float(weights @ np.square(errors))
        return float(
            weights @ (np.abs(errors) if loss == "huber" else errors * ((errors > 0) - level))
        )


def fit_members(design: Design, settings: BoostSettings) -> Blend:
    fitter, n_rows = _Fitter(design, settings), design.n_rows
    features, folds = fitter.binned.features, []
    if settings.n_estimators is None and n_rows >= _FEWEST_ROWS_FOR_VALIDATION:
        folds = inner_folds(design, 6, settings.random_state)
        if folds and (design.selection.periods is not None or n_rows > _MOST_ROWS_FOR_FOLDS):
            folds = split(design, Holdout(0.2 if n_rows < 100_000 else 0.1), settings.random_state)
    with progress("Boosting", settings.n_estimators) as advance:
        if folds:
            return _blend(fitter, folds, advance)
        recipe, rounds = (
            _plain_recipe(n_rows).under(settings),
            settings.n_estimators or _ROUNDS_WITHOUT_VALIDATION,
        )
        run = fitter.on_all_rows(recipe, rounds, advance)
    member = Member(recipe, rounds, 1, 1.0, fitter.curve([run]))
    return Blend(
        features,
        run.trees(rounds),
        fitter.centre + fitter.spread * run.base,
        fitter.spread,
        (member,),
    )


def _blend(fitter: _Fitter, folds: list[Fold], advance: Advance) -> Blend:
    design, binned = fitter.design, fitter.binned
    tested = np.concatenate([fold.test for fold in folds])
    matrices = [binned.training_matrix(design, fold.test) for fold in folds]
    members, sequences, errors = [], [], []
    for recipe in dict.fromkeys(
        r.under(fitter.settings)
        for r in _recipes(design.n_rows, len(binned.features), fitter.settings.quantile)
    ):
        runs, rounds = fitter.until_no_gain(recipe, folds, advance)
        members.append(Member(recipe, rounds, len(runs), 0.0, fitter.curve(runs)))
        sequences.append([(run.base, run.trees(rounds)) for run in runs])
        predictions = [
            base + trees.total(matrix)
            for (base, trees), matrix in zip(sequences[-1], matrices, strict=True)
        ]
        errors.append(np.concatenate(predictions) - fitter.problem.outcome[tested])
    row_weights = design.relative_weights()[tested]
    row_weights /= row_weights.sum()
    weights = _greedy_weights(np.array(errors), lambda mixed: fitter.mean_loss(mixed, row_weights))
    mixed, base, parts = weights @ np.array(errors), 0.0, []
    if (
        fitter.settings.loss == "quantile" and len(folds) > 1
    ):  # fitted quantiles lean toward the middle
        base = float(
            np.quantile(
                -mixed, fitter.settings.quantile, weights=row_weights, method="inverted_cdf"
            )
        )
        mixed += base
    for member, sequence, weight in zip(members, sequences, weights, strict=True):
        if (
            weight and len(folds) == 1
        ):  # the held-out rows, the latest perhaps, are too good to waste
            run = fitter.on_all_rows(member.recipe, member.rounds, advance)
            sequence = [(run.base, run.trees(member.rounds))]
        for own_base, trees in sequence if weight else []:
            base += own_base * weight / len(sequence)
            parts.append(replace(trees, values=trees.values * (weight / len(sequence))))
    held_out = np.full(design.n_rows, np.nan)
    held_out[tested] = mixed * fitter.spread
    return Blend(
        binned.features,
        Trees.joined(parts),
        fitter.centre + fitter.spread * base,
        fitter.spread,
        tuple(
            replace(member, weight=float(weight))
            for member, weight in zip(members, weights, strict=True)
        ),
        float(fitter.reported(np.array(fitter.mean_loss(mixed, row_weights)))),
        held_out,
    )


def _greedy_weights(errors: FloatArray, loss_of: Callable[[FloatArray], float]) -> FloatArray:
    """Add one vote at a time, each to the member that then gives the least loss."""
    votes = np.zeros(len(errors))
    for count in range(1, _BLEND_STEPS + 1):
        votes[np.argmin([loss_of((votes @ errors + own) / count) for own in errors])] += 1
    return votes / _BLEND_STEPS
