"""Fitting the recipes: each is boosted on inner folds until its validation loss stops falling, and
they are blended by their out-of-fold predictions.
"""

import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.progress import Advance, progress
from betahat.core.tags import tagged
from betahat.core.threads import run_all, spans, thread_count
from betahat.trees.binning.bin_mapper import Coded, Coder
from betahat.trees.binning.binned import binned_from
from betahat.trees.binning.features import Feature
from betahat.trees.boosting.folds import Folds
from betahat.trees.boosting.presets import BoostSettings, Recipe, default_recipes, plain_recipe
from betahat.trees.boosting.run import BoostingRun, Problem
from betahat.trees.distributed.all_reduce import Journal, Peers
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.boosting import HELD
from betahat.trees.engine.workspace import Growth, integer_masses

_MOST_ROUNDS = 2_000
_ROUNDS_WITHOUT_VALIDATION = 100
_CELLS_PER_THREAD = (
    20_000  # of one split; with fewer, the threads' meetings cost more than they save
)
_BLEND_STEPS = 10
_FEWEST_IN_TAIL = 5  # held-out rows; a shift from fewer is noisier than early stopping is biased


@tagged("Member")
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


class _Grown(NamedTuple):
    """What is kept of a recipe's runs, whose working memory can then go."""

    member: Member
    sequences: list[tuple[float, Trees]]  # each run's base and trees


@dataclass(frozen=True, eq=False)
class Job:
    """All that a fit needs besides its coded rows, so that it can be sent to where they are."""

    settings: BoostSettings
    coder: Coder
    folds: Folds
    rng: np.random.Generator


class _Fitter:
    """The parts of a fit that all its runs share."""

    def __init__(self, job: Job, coded: Coded, peers: Peers, n_jobs: int | None) -> None:
        self.settings, self.rng = job.settings, copy.deepcopy(job.rng)
        if len(job.folds.roles) > 1:  # their runs go on side by side, in no order to keep
            peers = replace(peers, journal=Journal())
        self.peers, self.n_jobs = peers, n_jobs
        self.binned, outcome = binned_from(job.coder, coded, n_jobs, peers), coded.outcome
        # Standard units keep the sums in range; the median is not dragged off by an outlier.
        self.centre = float(np.median(peers.gathered(outcome, peers.spaced(1000))))
        outcome -= self.centre
        self.spread = float(peers.max(max(outcome.max(), -outcome.min()))) or 1.0
        outcome /= self.spread
        masses, self.mass_unit = (
            integer_masses(coded.weights, peers) if job.coder.has_weights else (None, 1.0)
        )
        self.problem = Problem(outcome, masses, self.settings.loss, self.settings.quantile)

    def runs(self, recipe: Recipe, folds: list[Array] | list[None]) -> list[BoostingRun]:
        """Several runs have a thread each; a lone one has them all."""
        growth = Growth(
            self.binned,
            recipe.limits,
            self.mass_unit,
            recipe.l2,
            recipe.random_cuts,
            directions=self.settings.directions,
        )
        cells_per_split = growth.cells_per_tree // growth.max_leaves
        useful = cells_per_split // _CELLS_PER_THREAD + 1
        team = min(thread_count(self.n_jobs), useful) if len(folds) == 1 else 1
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

    def on_all_rows(self, recipe: Recipe, rounds: int, advance: Advance) -> _Grown:
        return self.on_folds(recipe, rounds, [None], advance)

    def on_folds(
        self, recipe: Recipe, rounds: int, folds: list[Array] | list[None], advance: Advance
    ) -> _Grown:
        runs = self.runs(recipe, folds)
        for span in spans(max(rounds, 1), runs[0].rounds_per_call):
            self._extend(runs, span.stop - span.start)
            advance(span.stop - span.start)
        return self._grown(recipe, runs, rounds)

    def _extend(self, runs: list[BoostingRun], rounds: int) -> None:
        stop = threading.Event()
        run_all(lambda run: run.extend(rounds, stop), runs, self.n_jobs, stop)

    def _grown(self, recipe: Recipe, runs: list[BoostingRun], rounds: int) -> _Grown:
        member = Member(recipe, rounds, len(runs), 1.0, self.curve(runs))
        return _Grown(member, [(run.base, run.trees(rounds)) for run in runs])

    def until_no_gain(self, recipe: Recipe, folds: list[Array], advance: Advance) -> _Grown:
        """The runs up to the round at which their joint validation loss was least."""
        runs, done = self.runs(recipe, folds), 0
        patience = int(min(3 / recipe.rate, 300))
        while True:
            more = min(max(patience, done // 4), _MOST_ROUNDS - done)
            self._extend(runs, more)
            done += more
            advance(more)
            loss = self.curve(runs)[1]
            best = int(np.argmax(loss <= loss.min() * (1 + 5e-4)))
            if done - best >= max(patience, best // 5) or done >= _MOST_ROUNDS:
                return self._grown(recipe, runs, best)

    def held_out_errors(
        self, sequences: list[tuple[float, Trees]], folds: list[Array]
    ) -> FloatArray:
        """Prediction less outcome, for the rows that each fold held out in turn."""
        pieces = []
        for (base, trees), roles in zip(sequences, folds, strict=True):
            rows = np.flatnonzero(roles == HELD)
            pieces.append(base - self.problem.outcome[rows])
            self.binned.add_trees(trees, pieces[-1], rows)
        return np.concatenate(pieces)

    def held_out_weights(self, folds: list[Array]) -> FloatArray:
        """Of the same rows. They sum to 1."""
        rows, masses = _held_out_rows(folds), self.problem.masses
        weights = np.ones(rows.size) if masses is None else masses[rows].astype(np.float64)
        return weights / self.peers.sum(weights.sum())

    def mean_loss(self, errors: FloatArray, weights: FloatArray) -> float:
        loss, level = self.settings.loss, self.settings.quantile
        if loss == "squared":
            losses = np.square(errors)
        else:
            losses = np.abs(errors) if loss == "huber" else errors * ((errors > 0) - level)
        return float(self.peers.sum(weights @ losses))


def fit_members(job: Job, coded: Coded, peers: Peers, n_jobs: int | None) -> Blend:
    """It overwrites the outcome in `coded`."""
    fitter, settings = _Fitter(job, coded, peers, n_jobs), job.settings
    passes = 2 if job.folds.roles else 1
    with progress("Boosting", settings.n_estimators and passes * settings.n_estimators) as advance:
        if job.folds.roles and settings.n_estimators is None:
            return _blend(fitter, job.folds, coded.segments, advance)
        member, [(base, trees)] = fitter.on_all_rows(
            plain_recipe(peers.n_rows).under(settings),
            settings.n_estimators or _ROUNDS_WITHOUT_VALIDATION,
            advance,
        )
        if job.folds.roles:
            folds = job.folds.by_row(coded.segments)
            sequences = fitter.on_folds(member.recipe, member.rounds, folds, advance).sequences
            errors = fitter.held_out_errors(sequences, folds)
            base += _quantile_shift(errors, fitter.held_out_weights(folds), settings.quantile)
    base = fitter.centre + fitter.spread * base
    return Blend(fitter.binned.features, trees, base, fitter.spread, (member,))


def _blend(fitter: _Fitter, plan: Folds, segments: Array, advance: Advance) -> Blend:
    binned, folds = fitter.binned, plan.by_row(segments)
    recipes = default_recipes(fitter.peers.n_rows, len(binned.features), fitter.settings.quantile)
    grown = [
        fitter.until_no_gain(recipe, folds, advance)
        for recipe in dict.fromkeys(recipe.under(fitter.settings) for recipe in recipes)
    ]
    errors = [fitter.held_out_errors(sequences, folds) for _, sequences in grown]
    row_weights = fitter.held_out_weights(folds)
    weights = _greedy_weights(
        np.array(errors), functools.partial(fitter.mean_loss, weights=row_weights)
    )
    mixed, base, parts = weights @ np.array(errors), 0.0, []
    level = fitter.settings.quantile
    if level != 0.5 and (len(folds) > 1 or mixed.size * min(level, 1 - level) >= _FEWEST_IN_TAIL):
        base = _quantile_shift(mixed, row_weights, level)
        mixed += base
    loss, held_out = float(fitter.reported(np.array(fitter.mean_loss(mixed, row_weights)))), None
    if plan.segment is None:  # rows that came in parts are calibrated on a sample instead
        held_out = np.full(fitter.peers.n_rows, np.nan)
        held_out[_held_out_rows(folds)] = mixed * fitter.spread
    del errors, row_weights, mixed  # the runs below need the room
    for (member, sequence), weight in zip(grown, weights, strict=True):
        if weight and len(folds) == 1:
            # The held-out rows, the latest perhaps, are too good to waste.
            sequence = fitter.on_all_rows(member.recipe, member.rounds, advance).sequences
        for own_base, trees in sequence if weight else []:
            base += own_base * weight / len(sequence)
            parts.append(replace(trees, values=trees.values * (weight / len(sequence))))
    return Blend(
        binned.features,
        Trees.joined(parts),
        fitter.centre + fitter.spread * base,
        fitter.spread,
        tuple(
            replace(member, weight=float(weight))
            for (member, _), weight in zip(grown, weights, strict=True)
        ),
        loss,
        held_out,
    )


def _held_out_rows(folds: list[Array]) -> IntArray:
    return np.concatenate([np.flatnonzero(roles == HELD) for roles in folds])


def _quantile_shift(errors: FloatArray, weights: FloatArray, level: float) -> float:
    """What to add so that this share of new outcomes is covered: fitted quantiles lean inward.

    A new row falls under the k-th smallest of n with probability k / (n + 1).
    """
    order = np.argsort(-errors)
    shares = weights[order]
    typical = shares @ shares  # 1 / n, if all are equal
    covered = (np.cumsum(shares) + (typical - shares) / 2) / (1 + typical)
    return float(np.interp(level, covered, -errors[order]))


def _greedy_weights(errors: FloatArray, loss_of: Callable[[FloatArray], float]) -> FloatArray:
    """Add one vote at a time, each to the member that then gives the least loss."""
    votes = np.zeros(len(errors))
    for count in range(1, _BLEND_STEPS + 1):
        votes[np.argmin([loss_of((votes @ errors + own) / count) for own in errors])] += 1
    return votes / _BLEND_STEPS
