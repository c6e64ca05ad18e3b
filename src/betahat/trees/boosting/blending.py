"""Fitting the presets: each is boosted on inner folds until its validation loss stops falling, and
they are blended by their out-of-fold predictions.
"""

import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.progress import Advance, progress
from betahat.core.tags import saved_as, tagged
from betahat.core.threads import run_all, spans, thread_count
from betahat.trees.binning.bin_mapper import BinMapper, CodedRows
from betahat.trees.binning.binned import binned_from
from betahat.trees.binning.features import Feature
from betahat.trees.boosting.folds import Folds
from betahat.trees.boosting.presets import BoostSettings, Preset, default_presets, plain_preset
from betahat.trees.boosting.run import BoostingRun, Problem
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.booster import VALIDATION
from betahat.trees.engine.workspace import Growth, integer_weights
from betahat.trees.network import Checkpoints, Network

_MOST_ROUNDS = 2_000
_ROUNDS_WITHOUT_VALIDATION = 100
_CELLS_PER_THREAD = 20_000  # of one split; with fewer, barriers cost more than threads save
_BLEND_STEPS = 10
_FEWEST_IN_TAIL = 5  # held-out rows; a shift from fewer is noisier than early stopping is biased


@tagged("Member")
@dataclass(frozen=True, eq=False)
class Member:
    """One preset's part in the model. `curve` has its training and validation loss by round."""

    preset: Preset = field(metadata=saved_as("recipe"))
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
    """What is kept of a preset's runs, whose working memory can then go."""

    member: Member
    sequences: list[tuple[float, Trees]]  # each run's base and trees


@dataclass(frozen=True, eq=False)
class Job:
    """All that a fit needs besides its coded rows, so that it can be sent to where they are."""

    settings: BoostSettings
    mapper: BinMapper
    folds: Folds
    rng: np.random.Generator


class _Fitter:
    """The parts of a fit that all its runs share."""

    def __init__(self, job: Job, coded: CodedRows, network: Network, n_jobs: int | None) -> None:
        self.settings, self.rng = job.settings, copy.deepcopy(job.rng)
        if len(job.folds.roles) > 1:  # their runs go on side by side, in no order to keep
            network = replace(network, checkpoints=Checkpoints())
        self.network, self.n_jobs = network, n_jobs
        self.binned, outcome = binned_from(job.mapper, coded, n_jobs, network), coded.outcome
        self.loss, self.centre, self.spread = job.settings.objective, 0.0, 1.0
        if self.loss.is_of_residuals:
            # Standard units keep the sums in range; the median is not dragged off by an outlier.
            self.centre = float(np.median(network.gathered(outcome, network.spaced(1000))))
            outcome -= self.centre
            self.spread = network.largest_size(outcome) or 1.0
            outcome /= self.spread
        weights, self.hessian_unit = None, 1.0
        if job.mapper.has_weights or self.loss.has_hessian:
            given = coded.weights if job.mapper.has_weights else np.ones(outcome.size)
            weights, self.hessian_unit = integer_weights(given, network)
        self.problem = Problem(outcome, weights, self.loss)

    def runs(self, preset: Preset, folds: list[Array] | list[None]) -> list[BoostingRun]:
        """Several runs have a thread each; a lone one has them all."""
        growth = Growth(
            self.binned,
            preset.limits,
            self.hessian_unit,
            preset.l2,
            preset.random_cuts,
            directions=self.settings.directions,
        )
        cells_per_split = growth.cells_per_tree // growth.max_leaves
        useful = cells_per_split // _CELLS_PER_THREAD + 1
        team = min(thread_count(self.n_jobs), useful) if len(folds) == 1 else 1
        runs = [
            BoostingRun(
                self.problem,
                growth,
                preset.rate,
                preset.subsample,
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
        return self.spread * self.loss.reported(mean_loss)

    def curve(self, runs: list[BoostingRun]) -> FloatArray:
        """The runs' joint training loss and validation loss, by round."""
        sum_weights = sum(run.sum_weights for run in runs)
        sum_losses = sum(np.concatenate(run.losses) for run in runs)
        return self.reported(sum_losses / np.where(sum_weights, sum_weights, np.nan)).T

    def on_all_rows(self, preset: Preset, rounds: int, advance: Advance) -> _Grown:
        return self.on_folds(preset, rounds, [None], advance)

    def on_folds(
        self, preset: Preset, rounds: int, folds: list[Array] | list[None], advance: Advance
    ) -> _Grown:
        runs = self.runs(preset, folds)
        for span in spans(max(rounds, 1), runs[0].rounds_per_call):
            self._extend(runs, span.stop - span.start)
            advance(span.stop - span.start)
        return self._grown(preset, runs, rounds)

    def _extend(self, runs: list[BoostingRun], rounds: int) -> None:
        stop = threading.Event()
        run_all(lambda run: run.extend(rounds, stop), runs, self.n_jobs, stop)

    def _grown(self, preset: Preset, runs: list[BoostingRun], rounds: int) -> _Grown:
        member = Member(preset, rounds, len(runs), 1.0, self.curve(runs))
        return _Grown(member, [(run.base, run.trees(rounds)) for run in runs])

    def until_no_gain(self, preset: Preset, folds: list[Array], advance: Advance) -> _Grown:
        """The runs up to the round at which their joint validation loss was least."""
        runs, done = self.runs(preset, folds), 0
        patience = int(min(3 / preset.rate, 300))
        while True:
            more = min(max(patience, done // 4), _MOST_ROUNDS - done)
            self._extend(runs, more)
            done += more
            advance(more)
            loss = self.curve(runs)[1]
            best = int(np.argmax(loss <= loss.min() * (1 + 5e-4)))
            if done - best >= max(patience, best // 5) or done >= _MOST_ROUNDS:
                return self._grown(preset, runs, best)

    def held_out_errors(
        self, sequences: list[tuple[float, Trees]], folds: list[Array]
    ) -> FloatArray:
        """Raw prediction less outcome, for the rows that each fold held out in turn."""
        pieces = []
        for (base, trees), roles in zip(sequences, folds, strict=True):
            rows = np.flatnonzero(roles == VALIDATION)
            pieces.append(base - self.problem.outcome[rows])
            self.binned.add_trees(trees, pieces[-1], rows)
        return np.concatenate(pieces)

    def held_out_weights(self, folds: list[Array]) -> FloatArray:
        """Of the same rows. They sum to 1."""
        rows, weights = _held_out_rows(folds), self.problem.weights
        chosen = np.ones(rows.size) if weights is None else weights[rows].astype(np.float64)
        return chosen / self.network.sum(chosen.sum())

    def mean_loss(self, errors: FloatArray, outcome: FloatArray, weights: FloatArray) -> float:
        return float(self.network.sum(weights @ self.loss.row_losses(outcome, -errors)))


def fit_members(job: Job, coded: CodedRows, network: Network, n_jobs: int | None) -> Blend:
    """It overwrites the outcome in `coded`."""
    fitter, settings = _Fitter(job, coded, network, n_jobs), job.settings
    passes = 2 if job.folds.roles else 1
    with progress("Boosting", settings.n_estimators and passes * settings.n_estimators) as advance:
        if job.folds.roles and settings.n_estimators is None:
            return _blend(fitter, job.folds, coded.segments, advance)
        member, [(base, trees)] = fitter.on_all_rows(
            plain_preset(network.n_rows).under(settings),
            settings.n_estimators or _ROUNDS_WITHOUT_VALIDATION,
            advance,
        )
        if job.folds.roles:
            folds = job.folds.by_row(coded.segments)
            sequences = fitter.on_folds(member.preset, member.rounds, folds, advance).sequences
            errors = fitter.held_out_errors(sequences, folds)
            base += _quantile_shift(errors, fitter.held_out_weights(folds), settings.quantile)
    base = fitter.centre + fitter.spread * base
    return Blend(fitter.binned.features, trees, base, fitter.spread, (member,))


def _blend(fitter: _Fitter, plan: Folds, segments: Array, advance: Advance) -> Blend:
    binned, folds = fitter.binned, plan.by_row(segments)
    presets = default_presets(fitter.network.n_rows, len(binned.features), fitter.settings.quantile)
    grown = [
        fitter.until_no_gain(preset, folds, advance)
        for preset in dict.fromkeys(preset.under(fitter.settings) for preset in presets)
    ]
    errors = [fitter.held_out_errors(sequences, folds) for _, sequences in grown]
    row_weights = fitter.held_out_weights(folds)
    outcome = fitter.problem.outcome[_held_out_rows(folds)]
    mean_loss = functools.partial(fitter.mean_loss, outcome=outcome, weights=row_weights)
    weights = _greedy_weights(np.array(errors), mean_loss)
    mixed, base, parts = weights @ np.array(errors), 0.0, []
    level = fitter.settings.quantile
    if level != 0.5 and (len(folds) > 1 or mixed.size * min(level, 1 - level) >= _FEWEST_IN_TAIL):
        base = _quantile_shift(mixed, row_weights, level)
        mixed += base
    loss, held_out = float(fitter.reported(np.array(mean_loss(mixed)))), None
    if plan.segment is None:  # rows that came in parts are calibrated on a sample instead
        held_out = np.full(fitter.network.n_rows, np.nan)
        held_out[_held_out_rows(folds)] = mixed * fitter.spread
    del errors, row_weights, mixed, outcome, mean_loss  # the runs below need the room
    for (member, sequence), weight in zip(grown, weights, strict=True):
        if not weight:
            continue
        if len(folds) == 1:
            # The held-out rows, the latest perhaps, are too good to waste.
            sequence = fitter.on_all_rows(member.preset, member.rounds, advance).sequences
        for run_base, trees in sequence:
            base += run_base * weight / len(sequence)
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
    return np.concatenate([np.flatnonzero(roles == VALIDATION) for roles in folds])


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
        votes[np.argmin([loss_of((votes @ errors + member) / count) for member in errors])] += 1
    return votes / _BLEND_STEPS
