"""One sequence of boosted trees, which can be extended some rounds at a time."""

import threading
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import compile_for
from betahat.core.threads import run_team, spans
from betahat.trees.binning.binned import BinnedFeatures
from betahat.trees.boosting.presets import Preset
from betahat.trees.boosting.problem import LARGEST_STEP, Problem
from betahat.trees.engine.flat import Outputs, Trees
from betahat.trees.engine.kernels.booster import BLOCK, SPREAD_SAMPLE, TRAINING, VALIDATION, Booster
from betahat.trees.engine.kernels.boosting import MOST_CARRIED, boost_rounds
from betahat.trees.engine.team_size import team_size
from betahat.trees.engine.workspace import Growth, collect

_ROWS_PER_LEAF_TO_CARRY = 400
_CELLS_PER_CALL = 5e8  # under a second, after which Ctrl-C gets through
# With more, a split takes longer than a turn on a busy core, and a copy of the residuals is dear.
_MOST_ROWS_TO_GO_BACK = 10_000_000
_LEAST_PATIENCE, _PATIENCE_PER_ROW = 5e6, 20  # ns; the first is more than an idle machine's hiccups


def _can_carry(problem: Problem, growth: Growth, subsample: float) -> bool:
    """Whether each root's histograms can be made from the last tree's leaves, at a saving."""
    is_additive = problem.loss.gradient_is_residual and problem.weights is None and subsample == 1
    has_large_leaves = growth.binned.network.n_rows > _ROWS_PER_LEAF_TO_CARRY * growth.max_leaves
    return is_additive and has_large_leaves and growth.limits.max_depth is None


def by_output(trees: Trees, n_outputs: int) -> tuple[Trees, IntArray]:
    """From rounds of a tree for each output, each output's trees together, and where those start."""
    starts = np.arange(n_outputs + 1) * (len(trees) // n_outputs)
    if n_outputs == 1:
        return trees, starts
    order = np.arange(len(trees)).reshape(-1, n_outputs).T.ravel()
    sizes = np.diff(trees.starts)[order]
    firsts = np.concatenate([[0], np.cumsum(sizes)])
    nodes = np.arange(firsts[-1]) + np.repeat(trees.starts[order] - firsts[:-1], sizes)
    taken = trees.nodes.take(nodes), trees.values[nodes], trees.covers[nodes]
    return Trees(*taken, trees.subsets, firsts), starts


def take_off(
    trees: Trees, residuals: FloatArray, binned: BinnedFeatures, rows: IntArray | None = None
) -> None:
    """Subtract whole rounds of trees from `residuals`, which have a line for each output."""
    trees, starts = by_output(replace(trees, values=-trees.values), len(residuals))
    groups = Outputs(np.zeros(len(residuals)), starts).divide(trees)
    for group, line in zip(groups, residuals, strict=True):
        binned.add_trees(group, line, rows)


class _Checkpoint(NamedTuple):
    """Some rounds, with all else that the next ones depend on."""

    trees: Trees
    losses: FloatArray
    feature_order: IntArray


class BoostingRun:
    """With `roles`, it learns from the rows that train and is scored on those held out."""

    def __init__(
        self,
        problem: Problem,
        growth: Growth,
        preset: Preset,
        roles: Array | None,
        seed: int,
        team: int,
    ) -> None:
        loss, weights, network = problem.loss, problem.weights, growth.binned.network
        n_rows, n_nodes, unused = problem.outcome.size, 2 * growth.max_leaves, np.empty(0)
        self.growth = replace(growth, keeps_leaves=_can_carry(problem, growth, preset.subsample))
        self.preset, self.rng, self.rounds = preset, np.random.default_rng(seed), 0
        is_training = np.ones(n_rows, bool) if roles is None else roles == TRAINING
        self.base, self.n_outputs = problem.baseline(is_training), loss.n_outputs
        training_weight = float(network.sum_weights(weights, is_training))
        held_weight = 0 if roles is None else network.sum_weights(weights, roles == VALIDATION)
        self.sum_weights = np.array([training_weight, held_weight])
        # The kernel of several outputs needs a spare line.
        residuals = problem.residuals(np.append(self.base, 0) if self.n_outputs > 1 else self.base)
        n_targets = 0 if loss.has_link else n_rows
        targets = residuals[0] if loss.gradient_is_residual else np.empty(n_targets)
        self.growers = self.growth.growers(targets, team)
        if weights is not None:
            self.growers[0].gradients[1::2] = weights
        sampled_rows = network.places(network.spaced(SPREAD_SAMPLE))
        shared = Booster(
            gradient_kernel=loss.kernel.address,
            loss_parameter=loss.parameter,
            parameter_is_relative=loss.parameter_is_relative,
            n_outputs=self.n_outputs,
            leaf_quantile=loss.leaf_quantile or 0.0,
            largest_step=LARGEST_STEP if loss.has_link else np.inf,
            subsample=preset.subsample,
            is_monotone=any(growth.directions),
            holds_out=roles is not None,
            is_weighted=weights is not None,
            outcome=problem.outcome,
            residuals=residuals,
            weights=unused if weights is None else weights.astype(np.float64),
            roles=np.empty(0, np.uint8) if roles is None else roles,
            row_numbers=network.row_numbers,
            n_sampled=sampled_rows.size,
            sampled_rows=sampled_rows,
            sampled_sizes=np.empty_like(sampled_rows),
            block_sums=np.empty(3 * (n_rows // BLOCK + 1)),
            leaf_values=np.empty(n_nodes),
            row_losses=unused,
            row_gradients=unused,
            row_hessians=unused,
            pairs=unused,
            bounds=unused,
        )
        n_pairs = max(n_rows if loss.leaf_quantile else 0, SPREAD_SAMPLE + 1)
        self.boosters = [
            shared._replace(
                row_losses=np.zeros(BLOCK),
                row_gradients=np.empty(BLOCK),
                row_hessians=np.empty(BLOCK),
                pairs=np.empty(2 * n_pairs),
                bounds=np.empty(2 * n_nodes),
            )
            for _ in range(team)
        ]
        self.parts: list[Trees] = []
        self._skipped: list[_Checkpoint] = []  # of an earlier attempt, not yet off the residuals
        # Summed training and held-out loss, after 0, 1, ... rounds.
        self.losses: list[FloatArray] = []
        self.rounds_per_call = max(int(_CELLS_PER_CALL / growth.cells_per_tree / self.n_outputs), 1)

    def compile(self) -> None:
        compile_for(
            boost_rounds,
            self.growers[0],
            self.boosters[0],
            self.growth.output(0),
            np.empty(0, np.int64),
            np.empty(0),
            np.empty((0, 2)),
        )

    def extend(self, rounds: int, stop: threading.Event | None = None) -> None:
        checkpoints = self.growth.binned.network.checkpoints
        while rounds and not (stop and stop.is_set()):
            seeds = self.rng.integers(
                2**62, size=(min(rounds, self.rounds_per_call), self.n_outputs)
            )
            if (checkpoint := next(checkpoints.earlier, None)) is None:
                checkpoints.keep(checkpoint := self._grow(seeds))
            else:
                self._skipped.append(checkpoint)
            # Its first losses are the last part's last.
            self.losses.append(checkpoint.losses[1:] if self.parts else checkpoint.losses)
            self.parts.append(checkpoint.trees)
            rounds -= len(seeds)
            self.rounds += len(seeds)

    def _catch_up(self) -> None:
        trees = Trees.joined([checkpoint.trees for checkpoint in self._skipped])
        take_off(trees, self.boosters[0].residuals[: self.n_outputs], self.growth.binned)
        for grower in self.growers:
            grower.features[:] = self._skipped[-1].feature_order
        self._skipped.clear()

    def _grow(self, seeds: IntArray) -> _Checkpoint:
        if self._skipped:
            self._catch_up()
        # A team that gives up loses what it has grown, so it goes a few rounds at a time.
        size = MOST_CARRIED if len(self.growers) > 1 else len(seeds)
        rates = self.preset.rates(self.rounds + np.arange(len(seeds)))
        trees, losses = zip(
            *(
                self._grow_on_free_cores(seeds[span].ravel(), rates[span])
                for span in spans(len(seeds), size)
            ),
            strict=True,
        )
        joined = np.concatenate([losses[0], *(later[1:] for later in losses[1:])])
        return _Checkpoint(Trees.joined(trees), joined, self.growers[0].features.copy())

    def _grow_on_free_cores(self, seeds: IntArray, rates: FloatArray) -> tuple[Trees, FloatArray]:
        size, network = len(self.growers), self.growth.binned.network
        # Other processes could not go back with this one.
        if not network.is_alone or network.n_rows > _MOST_ROWS_TO_GO_BACK:
            return self._grow_in_team(seeds, rates, size, np.inf)
        residuals, feature_order = self.boosters[0].residuals, self.growers[0].features
        # On many rows, an uneven share of one split's work is a long wait even on idle cores.
        patience = max(_LEAST_PATIENCE, _PATIENCE_PER_ROW * network.n_rows)
        while (size := team_size.allowed(size)) > 1:
            started, before = time.monotonic(), (residuals.copy(), feature_order.copy())
            try:
                return self._grow_in_team(seeds, rates, size, patience)
            except TimeoutError:
                residuals[:], feature_order[:] = before
                team_size.note_stall(size, time.monotonic() - started)
                size //= 2
        return self._grow_in_team(seeds, rates, 1, patience)

    def _grow_in_team(
        self, seeds: IntArray, rates: FloatArray, size: int, patience: float
    ) -> tuple[Trees, FloatArray]:
        growers, output = self.growers[:size], self.growth.output(seeds.size)
        losses = [np.empty((seeds.size + 1, 2)) for _ in growers]
        growers[0].signals[:] = 0
        with self.growth.binned.network.channel() as channel:
            for grower in growers:
                grower.features[:] = growers[0].features
                team = grower.team
                team["channel"], team["size"], team["patience"] = channel, size, patience
                team["waited_until"] = team["lateness"] = 0
            calls = [
                (grower, self.boosters[rank], output, seeds, rates, losses[rank])
                for rank, grower in enumerate(growers)
            ]
            run_team(boost_rounds, calls)
        return collect(output, seeds.size), losses[0][:: self.n_outputs]

    def trees(self, rounds: int) -> Trees:
        return Trees.joined(self.parts).between(0, rounds * self.n_outputs)
