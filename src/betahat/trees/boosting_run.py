"""One sequence of boosted trees, which can be extended some rounds at a time."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.jit import compile_for
from betahat.core.threads import run_team
from betahat.trees.flat import Trees
from betahat.trees.kernels import boosting
from betahat.trees.kernels.boosting import Booster, boost_rounds
from betahat.trees.peers import Peers
from betahat.trees.workspace import Growth, collect

_LOSS_CODES = {
    "squared": boosting.SQUARED,
    "absolute": boosting.QUANTILE,
    "quantile": boosting.QUANTILE,
    "huber": boosting.HUBER,
}
LOSSES = tuple(_LOSS_CODES)
_ROWS_PER_LEAF_TO_CARRY = 400
_CELLS_PER_CALL = 5e8  # under a second, after which Ctrl-C gets through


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
            *(loss, problem.quantile, rate, subsample, any(growth.directions), roles is not None),
            *(
                residuals,
                nothing if problem.masses is None else problem.masses.astype(np.float64),
                np.empty(0, np.uint8) if roles is None else roles,
                np.empty(0, np.int64) if peers.numbers is None else peers.numbers,
                watched.size,
                watched,
                np.empty_like(watched),
                np.empty(3 * (n_rows // boosting.RUN + 1)),
                np.empty(n_nodes),
                nothing,
                nothing,
            ),
        )
        self.boosters = [
            shared._replace(picked=np.empty(2 * n_picked), bounds=np.empty(2 * n_nodes))
            for _ in range(team)
        ]
        self.parts: list[Trees] = []
        self.losses: list[
            FloatArray
        ] = []  # summed training and held-out loss, after 0, 1, ... trees
        cells = (peers.n_rows + 600 * growth.max_leaves) * len(growth.binned.features)
        self.rounds_per_call = max(int(_CELLS_PER_CALL / cells), 1)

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
        while rounds and not (stop and stop.is_set()):
            count = min(rounds, self.rounds_per_call)
            seeds, output = self.rng.integers(2**62, size=count), self.growth.output(count)
            losses = [np.empty((count + 1, 2)) for _ in self.growers]
            with self.growth.binned.peers.channel() as channel:
                for grower in self.growers:
                    grower.rule["channel"] = channel
                team = zip(self.growers, self.boosters, losses, strict=True)
                run_team(boost_rounds, [(*own, output, seeds, loss) for *own, loss in team])
            self.losses.append(losses[0][bool(self.parts) :])
            self.parts.append(collect(output, count))
            rounds -= count

    def trees(self, count: int) -> Trees:
        return Trees.joined(self.parts).run(0, count)
