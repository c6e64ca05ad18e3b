"""One sequence of boosted trees, which can be extended some rounds at a time."""

import threading
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.jit import compile_for
from betahat.core.threads import run_team, spans
from betahat.trees.distributed.all_reduce import Peers
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels import boosting
from betahat.trees.engine.kernels.boosting import Booster, boost_rounds
from betahat.trees.engine.team_size import team_size
from betahat.trees.engine.workspace import Growth, collect

_LOSS_CODES = {
    "squared": boosting.SQUARED,
    "absolute": boosting.QUANTILE,
    "quantile": boosting.QUANTILE,
    "huber": boosting.HUBER,
}
LOSSES = tuple(_LOSS_CODES)
_ROWS_PER_LEAF_TO_CARRY = 400
_CELLS_PER_CALL = 5e8  # under a second, after which Ctrl-C gets through
_LEAST_PATIENCE, _PATIENCE_PER_ROW = 5e6, 20  # ns; the first is more than an idle machine's hiccups


@dataclass(frozen=True, eq=False)
class Problem:
    """The outcome in standard units, with the rows' masses if they have any."""

    outcome: FloatArray
    masses: IntArray | None
    loss: str
    quantile: float

    def start(self, where: BoolArray, peers: Peers) -> float:
        """The best constant for these rows."""
        if self.loss == "squared":
            return peers.mean(self.outcome, self.masses, where)
        return peers.quantile(self.outcome, self.masses, where, self.quantile)


class _Stretch(NamedTuple):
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
        rate: float,
        subsample: float,
        roles: Array | None,
        seed: int,
        team: int,
    ) -> None:
        n_rows, nothing, peers = problem.outcome.size, np.empty(0), growth.binned.peers
        is_additive = problem.loss == "squared" and problem.masses is None and subsample == 1
        if (
            is_additive
            and growth.limits.max_depth is None
            and peers.n_rows > _ROWS_PER_LEAF_TO_CARRY * growth.max_leaves
        ):
            growth = replace(growth, keeps_leaves=True)
        self.growth, self.rng = growth, np.random.default_rng(seed)
        trains = np.ones(n_rows, bool) if roles is None else roles == boosting.TRAINED
        self.base = problem.start(trains, peers)
        held = 0 if roles is None else peers.mass(problem.masses, roles == boosting.HELD)
        self.masses = np.array([peers.mass(problem.masses, trains), held], np.float64)
        residuals = problem.outcome - self.base
        self.growers = growth.growers(
            residuals if problem.loss == "squared" else np.empty(n_rows), team
        )
        if problem.masses is not None:
            self.growers[0].amounts[1::2] = problem.masses
        watched = peers.places(peers.spaced(boosting.HUBER_SAMPLE))
        n_nodes, loss = 2 * growth.max_leaves, _LOSS_CODES[problem.loss]
        n_picked = {boosting.QUANTILE: n_rows, boosting.HUBER: boosting.HUBER_SAMPLE + 1}.get(
            loss, 0
        )
        shared = Booster(
            loss=loss,
            quantile=problem.quantile,
            rate=rate,
            subsample=subsample,
            is_monotone=any(growth.directions),
            holds_out=roles is not None,
            residuals=residuals,
            masses=nothing if problem.masses is None else problem.masses.astype(np.float64),
            roles=np.empty(0, np.uint8) if roles is None else roles,
            numbers=np.empty(0, np.int64) if peers.numbers is None else peers.numbers,
            n_watched=watched.size,
            watched=watched,
            sizes=np.empty_like(watched),
            run_sums=np.empty(3 * (n_rows // boosting.RUN + 1)),
            leaf_values=np.empty(n_nodes),
            picked=nothing,
            bounds=nothing,
        )
        self.boosters = [
            shared._replace(picked=np.empty(2 * n_picked), bounds=np.empty(2 * n_nodes))
            for _ in range(team)
        ]
        self.parts: list[Trees] = []
        self._skipped: list[_Stretch] = []  # taken from the journal, and not yet off the residuals
        # Summed training and held-out loss, after 0, 1, ... trees.
        self.losses: list[FloatArray] = []
        self.rounds_per_call = max(int(_CELLS_PER_CALL / growth.cells_per_tree), 1)

    def compile(self) -> None:
        compile_for(
            boost_rounds,
            self.growers[0],
            self.boosters[0],
            self.growth.output(0),
            np.empty(0, np.int64),
            np.empty((0, 2)),
        )

    def extend(self, rounds: int, stop: threading.Event | None = None) -> None:
        journal = self.growth.binned.peers.journal
        while rounds and not (stop and stop.is_set()):
            seeds = self.rng.integers(2**62, size=min(rounds, self.rounds_per_call))
            if (stretch := next(journal.earlier, None)) is None:
                journal.keep(stretch := self._grow(seeds))
            else:
                self._skipped.append(stretch)
            self.losses.append(stretch.losses[bool(self.parts) :])
            self.parts.append(stretch.trees)
            rounds -= seeds.size

    def _catch_up(self) -> None:
        trees = Trees.joined([stretch.trees for stretch in self._skipped])
        self.growth.binned.add_trees(
            replace(trees, values=-trees.values), self.boosters[0].residuals
        )
        for grower in self.growers:
            grower.features[:] = self._skipped[-1].feature_order
        self._skipped.clear()

    def _grow(self, seeds: IntArray) -> _Stretch:
        if self._skipped:
            self._catch_up()
        # A team that gives up loses what it has grown, so it goes a few rounds at a time.
        size = boosting.MOST_CARRIED if len(self.growers) > 1 else seeds.size
        trees, losses = zip(
            *(self._grow_on_free_cores(seeds[span]) for span in spans(seeds.size, size)),
            strict=True,
        )
        joined = np.concatenate([losses[0], *(later[1:] for later in losses[1:])])
        return _Stretch(Trees.joined(trees), joined, self.growers[0].features.copy())

    def _grow_on_free_cores(self, seeds: IntArray) -> tuple[Trees, FloatArray]:
        size, peers = len(self.growers), self.growth.binned.peers
        if peers.exchange is not None:  # other processes could not go back with this one
            return self._grow_in_team(seeds, size, np.inf)
        residuals, feature_order = self.boosters[0].residuals, self.growers[0].features
        # On many rows, an uneven share of one split's work is a long wait even on idle cores.
        patience = max(_LEAST_PATIENCE, _PATIENCE_PER_ROW * peers.n_rows)
        while (size := team_size.allowed(size)) > 1:
            started, before = time.monotonic(), (residuals.copy(), feature_order.copy())
            try:
                return self._grow_in_team(seeds, size, patience)
            except TimeoutError:
                residuals[:], feature_order[:] = before
                team_size.note_stall(size, time.monotonic() - started)
                size //= 2
        return self._grow_in_team(seeds, 1, patience)

    def _grow_in_team(
        self, seeds: IntArray, size: int, patience: float
    ) -> tuple[Trees, FloatArray]:
        growers, output = self.growers[:size], self.growth.output(seeds.size)
        losses = [np.empty((seeds.size + 1, 2)) for _ in growers]
        growers[0].signals[:] = 0
        with self.growth.binned.peers.channel() as channel:
            for grower in growers:
                grower.features[:] = growers[0].features
                rule = grower.rule
                rule["channel"], rule["team"], rule["patience"] = channel, size, patience
                rule["is_carried"] = rule["waited_until"] = rule["lateness"] = 0
            team = zip(growers, self.boosters, losses, strict=False)
            run_team(boost_rounds, [(*own, output, seeds, loss) for *own, loss in team])
        return collect(output, seeds.size), losses[0]

    def trees(self, count: int) -> Trees:
        return Trees.joined(self.parts).run(0, count)
