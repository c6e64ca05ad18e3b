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
from betahat.families.losses import MultinomialLoss, Pinball
from betahat.trees.binning.bin_mapper import BinMapper, CodedRows
from betahat.trees.binning.binned import BinnedFeatures, binned_from
from betahat.trees.binning.features import Feature
from betahat.trees.boosting.budget import Budget, Plan
from betahat.trees.boosting.folds import Folds
from betahat.trees.boosting.presets import BoostSettings, Preset, default_presets, plain_preset
from betahat.trees.boosting.problem import Problem, as_rates
from betahat.trees.boosting.run import BoostingRun, by_output, take_off
from betahat.trees.engine.flat import Outputs, Trees
from betahat.trees.engine.kernels.booster import VALIDATION
from betahat.trees.engine.workspace import Growth
from betahat.trees.network import Checkpoints, Network

_MOST_ROUNDS = 2_000  # at a learning rate that the caller gave
_ROUNDS_TO_JUDGE = 100
_ROUNDS_WITHOUT_VALIDATION = 100
_L2_WITHOUT_VALIDATION = 2.0  # or a few rows would give probabilities near 0 and 1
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
    output: int = 0  # which of several quantiles it is for


class Blend(NamedTuple):
    """`held_out` has each row's error, or under a link its raw prediction, from a fold without it."""

    features: tuple[Feature, ...]
    trees: Trees
    outputs: Outputs
    scale: float
    members: tuple[Member, ...]
    validation_loss: float = np.nan
    held_out: FloatArray | None = None


class _Grown(NamedTuple):
    """What is kept of a preset's runs, whose working memory can then go."""

    member: Member
    sequences: list[tuple[FloatArray, Trees]]  # each run's base and trees


@dataclass(frozen=True, eq=False)
class Job:
    """All that a fit needs besides its coded rows, so that it can be sent to where they are."""

    settings: BoostSettings
    mapper: BinMapper
    folds: Folds
    rng: np.random.Generator
    is_over_time: bool


@dataclass(frozen=True, eq=False)
class _Fitter:
    """The parts of a fit that all its runs share."""

    settings: BoostSettings
    binned: BinnedFeatures
    problem: Problem
    dispersion: float | None
    rng: np.random.Generator
    n_jobs: int | None

    def seeds(self, count: int) -> list[int]:
        return [int(self.rng.integers(2**62)) for _ in range(count)]

    def runs(
        self, preset: Preset, folds: list[Array] | list[None], seeds: list[int]
    ) -> list[BoostingRun]:
        """Several runs have a thread each; a lone one has them all."""
        growth = Growth(
            self.binned,
            preset.limits,
            self.problem.hessian_unit,
            preset.l2,
            preset.random_cuts,
            directions=self.settings.directions if any(self.settings.directions) else (),
            dispersion=self.dispersion,
        )
        cells_per_split = growth.cells_per_tree // growth.max_leaves
        useful = cells_per_split // _CELLS_PER_THREAD + 1
        team = min(thread_count(self.n_jobs), useful) if len(folds) == 1 else 1
        runs = [
            BoostingRun(self.problem, growth, preset, fold, seed, team)
            for fold, seed in zip(folds, seeds, strict=True)
        ]
        runs[0].compile()
        return runs

    def curve(self, runs: list[BoostingRun]) -> FloatArray:
        """The runs' joint training loss and validation loss, by round."""
        sum_weights = sum(run.sum_weights for run in runs)
        sum_losses = sum(np.concatenate(run.losses) for run in runs)
        return self.problem.reported(sum_losses / np.where(sum_weights, sum_weights, np.nan)).T

    def on_all_rows(self, preset: Preset, rounds: int, advance: Advance) -> _Grown:
        return self.on_folds(preset, rounds, [None], advance)

    def on_folds(
        self, preset: Preset, rounds: int, folds: list[Array] | list[None], advance: Advance
    ) -> _Grown:
        runs = self.runs(preset, folds, self.seeds(len(folds)))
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

    def _until_no_gain(
        self, runs: list[BoostingRun], most: int, rival: float, advance: Advance
    ) -> _Grown:
        """The runs up to the round at which their joint validation loss was least.

        They also stop once they have no prospect of nearing the `rival` loss.
        """
        preset, done = runs[0].preset, 0
        patience = int(min(3 / preset.rate, 300))
        while True:
            more = min(max(patience, done // 4), most - done)
            self._extend(runs, more)
            done += more
            advance(more)
            loss = self.curve(runs)[1]
            best = int(np.argmax(loss <= loss.min() * (1 + 5e-4)))
            # As if each of four more doublings of the rounds gained as much as the last did.
            prospect = loss[best] - 4 * (loss[: done // 2 + 1].min() - loss[best])
            is_beaten = done >= _ROUNDS_TO_JUDGE and prospect > 1.02 * rival
            if done - best >= max(patience, best // 5) or done >= most or is_beaten:
                return self._grown(preset, runs, best)

    def race(
        self, budget: Budget, plan: Plan, folds: list[Array], advance: Advance
    ) -> list[_Grown]:
        """Each preset in turn, from the largest trees. Work that one leaves goes to the rest."""
        seeds = {preset: self.seeds(len(folds)) for preset in plan.presets}
        waiting = sorted(plan.presets, key=functools.partial(budget.per_round, plan))
        grown, work, rival = {}, budget.total, np.inf
        while waiting:
            costs = [budget.per_round(plan, preset) for preset in waiting]
            preset = waiting.pop()
            paced, most = preset, _MOST_ROUNDS
            if self.settings.learning_rate is None:
                paced, most = budget.paced(plan, preset, work * costs[-1] / sum(costs))
            grown[preset] = self._until_no_gain(
                self.runs(paced, folds, seeds[preset]), most, rival, advance
            )
            losses = grown[preset].member.curve[1]
            work, rival = work - costs[-1] * (losses.size - 1), min(rival, losses.min())
        return [grown[preset] for preset in plan.presets]

    def held_out_errors(self, grown: _Grown, folds: list[Array]) -> FloatArray:
        """Minus the residuals of the rows that each fold held out in turn, for each output."""
        pieces = []
        for (base, trees), roles in zip(grown.sequences, folds, strict=True):
            rows = np.flatnonzero(roles == VALIDATION)
            pieces.append(self.problem.residuals(base, rows))
            take_off(trees, pieces[-1], self.binned, rows)
        return -np.hstack(pieces)

    def held_out_weights(self, folds: list[Array]) -> FloatArray:
        """Of the same rows. They sum to 1."""
        rows, weights = _held_out_rows(folds), self.problem.weights
        chosen = np.ones(rows.size) if weights is None else weights[rows].astype(np.float64)
        return chosen / self.problem.network.sum(chosen.sum())

    def mean_loss(self, errors: FloatArray, outcome: FloatArray, weights: FloatArray) -> float:
        losses = self.problem.loss.row_losses(outcome, -errors)
        return float(self.problem.network.sum(weights @ losses))

    def finished(self, base: FloatArray, trees: Trees, members: tuple[Member, ...]) -> Blend:
        trees, starts = by_output(trees, base.size)
        outputs = Outputs(self.problem.centre + self.problem.spread * base, starts)
        return Blend(self.binned.features, trees, outputs, self.problem.spread, members)


def fit_members(job: Job, coded: CodedRows, network: Network, n_jobs: int | None) -> Blend:
    """It overwrites the outcome in `coded`."""
    settings, loss = job.settings, job.settings.objective
    if job.mapper.n_classes > 2:
        loss = MultinomialLoss(float(job.mapper.n_classes))
    if len(job.folds.roles) > 1:  # their runs go on side by side, in no order to keep
        network = replace(network, checkpoints=Checkpoints())
    binned = binned_from(job.mapper, as_rates(coded, loss), n_jobs, network)
    problem = Problem.of(coded, loss, network)
    testable = map(problem.testable, job.folds.by_row(coded.segments))
    folds = [roles for roles in testable if roles is not None]
    dispersion, rounds = problem.dispersion(), settings.n_estimators
    passes = (2 if folds else 1) * max(len(settings.several_quantiles), 1)

    def fit(settings: BoostSettings, problem: Problem, advance: Advance) -> Blend:
        fitter = _Fitter(settings, binned, problem, dispersion, copy.deepcopy(job.rng), n_jobs)
        if folds and rounds is None:
            return _blend(fitter, job, folds, advance)
        return _one_sequence(fitter, folds, advance)

    with progress("Boosting", rounds and passes * rounds) as advance:
        if not settings.several_quantiles:
            return fit(settings, problem, advance)
        return _side_by_side(
            [
                fit(
                    replace(settings, quantile=level),
                    replace(problem, loss=Pinball(level)),
                    advance,
                )
                for level in settings.several_quantiles
            ]
        )


def _side_by_side(blends: list[Blend]) -> Blend:
    """One with an output for each of these."""
    outputs = Outputs(
        np.concatenate([blend.outputs.bases for blend in blends]),
        np.cumsum([0, *(len(blend.trees) for blend in blends)]),
    )
    members = [
        replace(member, output=output)
        for output, blend in enumerate(blends)
        for member in blend.members
    ]
    return blends[0]._replace(
        trees=Trees.joined([blend.trees for blend in blends]),
        outputs=outputs,
        members=tuple(members),
        validation_loss=float(np.mean([blend.validation_loss for blend in blends])),
        held_out=None,
    )


def _one_sequence(fitter: _Fitter, folds: list[Array], advance: Advance) -> Blend:
    settings = fitter.settings
    preset = plain_preset(fitter.problem.network.n_rows)
    if settings.n_estimators is None and settings.loss == "log":
        preset = replace(preset, l2=_L2_WITHOUT_VALIDATION)
    member, [(base, trees)] = fitter.on_all_rows(
        preset.under(settings),
        settings.n_estimators or _ROUNDS_WITHOUT_VALIDATION,
        advance,
    )
    if folds and settings.quantile != 0.5:
        grown = fitter.on_folds(member.preset, member.rounds, folds, advance)
        [errors] = fitter.held_out_errors(grown, folds)
        base = base + _quantile_shift(errors, fitter.held_out_weights(folds), settings.quantile)
    return fitter.finished(base, trees, (member,))


def _blend(fitter: _Fitter, job: Job, folds: list[Array], advance: Advance) -> Blend:
    problem, settings, level = fitter.problem, fitter.settings, fitter.settings.quantile
    n_rows, n_outputs, n_codes = (
        problem.network.n_rows,
        problem.loss.n_outputs,
        fitter.binned.n_codes,
    )
    presets = default_presets(n_rows, len(job.mapper.features), settings, fitter.dispersion)
    budget = Budget(n_rows, n_codes.size, int(n_codes.sum()), n_outputs)
    plan = budget.plan(
        [preset.under(settings) for preset in presets],
        len(folds),
        job.is_over_time,
        resizes=settings.limits.max_leaf_nodes is None and settings.limits.max_depth is None,
    )
    plan, folds = plan._replace(presets=list(dict.fromkeys(plan.presets))), folds[: plan.n_folds]
    grown = fitter.race(budget, plan, folds, advance)
    errors = np.array([fitter.held_out_errors(each, folds) for each in grown])
    row_weights = fitter.held_out_weights(folds)
    outcome = problem.outcome[_held_out_rows(folds)]
    mean_loss = functools.partial(fitter.mean_loss, outcome=outcome, weights=row_weights)
    weights = _greedy_weights(errors, mean_loss)
    mixed, base, parts = np.tensordot(weights, errors, 1), np.zeros(n_outputs), []
    if level != 0.5 and (len(folds) > 1 or mixed.size * min(level, 1 - level) >= _FEWEST_IN_TAIL):
        base += _quantile_shift(mixed[0], row_weights, level)
    elif problem.loss.has_link and n_outputs == 1 and len(folds) > 1:
        base += problem.balancing_shift(outcome, mixed[0], row_weights)
    mixed += base[:, None]
    loss, held_out = float(problem.reported(np.array(mean_loss(mixed)))), None
    if job.folds.segment is None:  # rows that came in parts are calibrated on a sample instead
        held_out = np.full((n_outputs, n_rows), np.nan)
        held_out[:, _held_out_rows(folds)] = mixed * problem.spread
        if problem.loss.has_link:
            held_out += problem.centre
    del errors, row_weights, mixed, outcome, mean_loss  # the runs below need the room
    for (member, sequence), weight in zip(grown, weights, strict=True):
        if not weight:
            continue
        if plan.refits:
            # The held-out rows, the latest perhaps, are too good to waste.
            sequence = fitter.on_all_rows(member.preset, member.rounds, advance).sequences
        for run_base, trees in sequence:
            base += run_base * weight / len(sequence)
            parts.append(replace(trees, values=trees.values * (weight / len(sequence))))
    members = tuple(
        replace(member, weight=float(weight))
        for (member, _), weight in zip(grown, weights, strict=True)
    )
    blend = fitter.finished(base, Trees.joined(parts), members)
    return blend._replace(validation_loss=loss, held_out=held_out)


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
        so_far = np.tensordot(votes, errors, 1)
        votes[np.argmin([loss_of((so_far + member) / count) for member in errors])] += 1
    return votes / _BLEND_STEPS
