"""The jackknife that leaves out each cluster, or each row. No model is refitted.

A cluster's leverage, the sum of its rows', bounds how far its move can differ from its plain
score. So among many clusters only the heavy ones are worked out, and CR1 stands in for the rest.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.design.design import Design, Grouping
from betahat.design.encoding import block_rows
from betahat.design.roles import Groups
from betahat.design.rows import Rows
from betahat.inference.clusters.gains import Gains, JackknifeVariability
from betahat.inference.scores import RowSums, copies_of, score_sums
from betahat.inference.variability import MOST_TENSOR_RANK, Landmarks
from betahat.inference.variance_estimator import VarianceEstimator
from betahat.lstsq.moments import block_moments, moments, total
from betahat.lstsq.solve import Solution

_LIGHT = 0.005  # a leverage; twice the average counts as light too
_SMALL_ROWS, _SMALL_CLUSTERS = 20_000, 500  # here the shortcut would save little
_MOST_KEPT_VALUES = 30_000_000
_MILD_INFLATION = 1e3
_DOMINANT_GAIN = 4.0  # with the effects refitted, such a cluster may prove to be the only witness


@dataclass(frozen=True, eq=False)
class Way:
    """One way to divide the rows; without `groups_of`, each row stands alone."""

    count: int
    groups_of: Grouping | None = None


@dataclass(frozen=True, eq=False)
class Jackknife:
    estimator: VarianceEstimator
    without_variance: FloatArray
    moves: FloatArray  # a row for each cluster; none where each row stands alone


def _most_worked_out(rank: int) -> int:
    """Past so many clusters, a light one has a leverage under 0.04.

    In a wide design that is 0.08, as its leverage is then spread over many directions.
    """
    return min(50 * rank, max(25 * rank, 1_000))


def jackknives(
    design: Rows, solution: Solution, ways: Sequence[Way], is_exact: bool = False
) -> list[Jackknife]:
    """One for each way, from a shared pass. With `is_exact`, every cluster is worked out."""
    parts = [_Part.of(design, solution, way, is_exact) for way in ways]
    scanned = [part for part in parts if part.light_limit >= 0]
    groupings = [part.way.groups_of for part in scanned if part.way.groups_of]
    row_limit = next((part.light_limit for part in scanned if not part.way.groups_of), None)
    sums, rows = score_sums(design, solution, groupings, row_limit) if scanned else ((), None)
    by_cluster = iter(sums)
    return [
        part.finish(
            None if part.light_limit < 0 else next(by_cluster) if part.way.groups_of else rows
        )
        for part in parts
    ]


@dataclass(frozen=True, eq=False)
class _Part:
    """The work on one way. A negative `light_limit` makes every cluster heavy."""

    design: Rows
    solution: Solution
    way: Way
    dummies: FloatArray | None
    light_limit: float

    @classmethod
    def of(cls, design: Rows, solution: Solution, way: Way, is_exact: bool) -> "_Part":
        dummies = design.crossing_dummies(way.groups_of)
        is_small = design.n_obs <= _SMALL_ROWS and way.count <= _SMALL_CLUSTERS
        is_few = way.count <= _most_worked_out(solution.rank)
        if is_exact or is_small or is_few or dummies is not None:
            return cls(design, solution, way, dummies, -1.0)
        return cls(design, solution, way, None, max(_LIGHT, 2 * solution.rank / way.count))

    @property
    def width(self) -> int:
        return self.solution.rank + (0 if self.dummies is None else len(self.dummies))

    def finish(self, sums: FloatArray | RowSums | None) -> Jackknife:
        rank, count, n_rows = self.solution.rank, self.way.count, self.design.n_obs
        light = self._light(sums)
        moves = np.zeros((count if self.way.groups_of else 0, rank))
        if isinstance(sums, np.ndarray):
            moves = sums[:, :-1]
        meat, expected, inside = light.meat, np.zeros((rank, rank)), np.zeros((rank, rank))
        n_values = min(n_rows, (count - light.count) * self.width) * self.width
        keeps_gains = n_values <= _MOST_KEPT_VALUES or rank <= MOST_TENSOR_RANK
        places = Landmarks.places(self.solution.directions)
        batches, without_variance, squares = [], [np.empty((0, rank))], np.zeros(len(places))
        for codes, gains, crosses in self._heavy(sums):
            batch_moves = gains.moves[:, :rank]
            meat = meat + batch_moves.T @ batch_moves
            expected += gains.total()[:rank, :rank]
            inside += crosses
            without_variance += [
                gains.without_variance[:, :rank],
                *self._without_variance_after_refit(codes, gains),
            ]
            if codes is not None:
                moves[codes] = batch_moves
            if keeps_gains:
                batches.append(gains)
            else:
                squares += JackknifeVariability((gains,), 0 * meat, False).squares(places)

        gram, df_resid = self.solution.gram, n_rows - self.solution.n_parameters
        outside = gram - inside if light.count else np.zeros((rank, rank))
        cr1 = count / (count - 1) * (n_rows - 1) / df_resid
        expected += outside / cr1
        exact = JackknifeVariability(tuple(batches), outside / cr1 * light.unevenness)
        # Effects that are not refitted take their share of every cluster's variance.
        kept = (
            1.0 if self.dummies is not None else 1 - self.design.crossing_share(self.way.groups_of)
        )
        estimator = VarianceEstimator(
            meat,
            expected,
            None if kept == 1 and np.array_equal(gram, np.eye(rank)) else gram / kept,
            self.solution.directions,
            float(min(count - 1, df_resid)),
            None
            if keeps_gains
            else Landmarks.of(self.solution.directions, squares + exact.squares(places), expected),
            exact if keeps_gains else None,
        )
        directions = np.concatenate(without_variance)
        return Jackknife(estimator, directions[np.linalg.norm(directions, axis=1) > 1e-7], moves)

    def _light(self, sums: FloatArray | RowSums | None) -> "_Light":
        rank = self.solution.rank
        if sums is None:
            return _Light(np.zeros((rank, rank)), 0, 0.0)
        if isinstance(sums, RowSums):
            count = self.way.count - sum(rows.shape[1] for rows in sums.heavy)
            return _Light.of(sums.meat, count, sums.leverage, sums.squared_leverage)
        is_light = sums[:, -1] <= self.light_limit
        light = sums if is_light.all() else sums[is_light]
        cross = light.T @ light
        return _Light.of(cross[:-1, :-1], len(light), light[:, -1].sum(), cross[-1, -1])

    def _heavy(self, sums: FloatArray | RowSums | None) -> Iterator["Batch"]:
        design, groups_of = self.design, self.way.groups_of
        reader = _Reader(self.solution, self.dummies, sums is not None)
        tasks: Sequence[Callable[[], Batch]]
        if groups_of is None:
            rows = sums.heavy if isinstance(sums, RowSums) else design.summed(reader.every_row)
            tasks = [functools.partial(reader.of_single_rows, block) for block in rows]
        else:
            is_heavy = np.ones(self.way.count, bool)
            if isinstance(sums, np.ndarray):
                is_heavy = sums[:, -1] > self.light_limit
            if not is_heavy.any():
                return iter(())
            if (whole := design.only_part) is None:
                return _streamed(design, reader, groups_of, np.flatnonzero(is_heavy))
            groups = groups_of(whole)
            tasks = [
                functools.partial(reader.of_members, whole, groups, members)
                for members in _members(groups, is_heavy, block_rows(self.width))
            ]
        threads = jobs_for(design.n_rows * self.width, design.n_jobs)
        return map_ordered(lambda task: task(), tasks, threads)

    def _without_variance_after_refit(
        self, codes: IntArray | None, gains: Gains
    ) -> list[FloatArray]:
        """Absorbed effects spread a lone cluster's regressor over the others, which hides it."""
        design, groups_of = self.design, self.way.groups_of
        if codes is None or groups_of is None or self.dummies is not None:
            return []
        is_dominant = np.linalg.norm(gains.scaled, axis=2).max(axis=1) > _DOMINANT_GAIN
        if not is_dominant.any() or not design.crossing_share(groups_of):
            return []
        whole = design.collected("Absorbed effects are refitted")
        to_q, without_variance = self.solution.orthonormal_map[:-1], []
        for code in codes[is_dominant]:
            # A tiny weight keeps every level in the table.
            weights = np.where(groups_of(whole).codes == code, 1e-9, 1.0)
            if whole.selection.weights is not None:
                weights *= whole.selection.weights
            left = moments(whole.with_weights(weights), self.solution.shift)
            shares, axes = np.linalg.eigh(to_q @ left @ to_q.T)
            without_variance.append(axes.T[shares < 1e-6])
        return without_variance


@dataclass(frozen=True, eq=False)
class _Light:
    meat: FloatArray
    count: int
    unevenness: float  # one over the root of their effective count

    @classmethod
    def of(cls, meat: FloatArray, count: int, leverage: float, squares: float) -> "_Light":
        return cls(meat, count, float(np.sqrt(squares) / leverage) if leverage > 0 else 0.0)


Batch = tuple[IntArray | None, Gains, FloatArray | float]
"""Some heavy clusters: their numbers, their gains, and the sum of their A where it is needed."""


def _by_cluster(rows: FloatArray, count: int) -> FloatArray:
    return rows.reshape(len(rows), count, -1).swapaxes(0, 1)


def _members(groups: Groups, is_chosen: BoolArray, rows_at_once: int) -> list[IntArray]:
    if is_chosen.all():
        return groups.batches(rows_at_once)
    rows = np.flatnonzero(is_chosen[groups.codes])
    chosen = Groups(groups.name, groups.codes[rows], groups.count)
    return [rows[members] for members in chosen.batches(rows_at_once)]


@dataclass(frozen=True, eq=False)
class _Reader:
    """From rows to gains. It may be sent to other processes."""

    solution: Solution
    dummies: FloatArray | None
    sums_moments: bool

    def _rotated(self, design: Design, part: IntArray | slice) -> FloatArray:
        rows = self.solution.orthonormal_map @ design.block(part, self.solution.shift)
        if self.dummies is None:
            return rows
        return np.vstack([rows[:-1], self.dummies[:, part], rows[-1:]])

    def _blocks(self, design: Design, members: IntArray) -> FloatArray:
        return _by_cluster(self._rotated(design, members.ravel()), len(members))

    def moments(self, design: Design, members: IntArray) -> FloatArray:
        solution = self.solution
        runs = [members[:, span] for span in spans(members.shape[1], block_rows(solution.rank))]
        if self.dummies is not None or not self._may_rotate_moments:
            return total(block_moments(self._blocks(design, run)) for run in runs)
        blocks = (_by_cluster(design.block(run.ravel(), solution.shift), len(run)) for run in runs)
        transform = solution.orthonormal_map
        return transform @ total(map(block_moments, blocks)) @ transform.T

    @functools.cached_property
    def _may_rotate_moments(self) -> bool:
        """That is cheaper than rotating rows, but loses digits to collinearity or a close fit."""
        solution = self.solution
        inflation = np.square(solution.r_inverse).sum(axis=1) * np.square(solution.r).sum(axis=0)
        explained = np.square(solution.effects).sum()
        return bool(
            inflation.max() < _MILD_INFLATION and explained < _MILD_INFLATION * solution.rss
        )

    def every_row(self, part: Design) -> list[FloatArray]:
        runs = spans(part.n_rows, block_rows(self.solution.rank))
        if (frequencies := part.selection.frequencies) is None:
            return [self._rotated(part, span) for span in runs]
        return [copies_of(self._rotated(part, span), frequencies[span]) for span in runs]

    def of_single_rows(self, rows: FloatArray) -> Batch:
        moments = block_moments(rows[:-1]) if self.sums_moments else 0.0
        return None, Gains.of_rows(rows.T[:, :, None]), moments

    def of_moments(self, codes: IntArray, cross: FloatArray) -> Batch:
        moments = cross[:, :-1, :-1].sum(axis=0) if self.sums_moments else 0.0
        return codes, Gains.of_moments(cross), moments

    def of_members(self, design: Design, groups: Groups, members: IntArray) -> Batch:
        codes = groups.codes[members[:, 0]]
        width = self.solution.rank + (0 if self.dummies is None else len(self.dummies))
        if members.shape[1] >= width:
            return self.of_moments(codes, self.moments(design, members))
        blocks = self._blocks(design, members)
        q = blocks[:, :-1]
        moments = np.tensordot(q, q, ([0, 2], [0, 2])) if self.sums_moments else 0.0
        return codes, Gains.of_rows(blocks), moments

    def moments_by_cluster(self, groups_of: Grouping, codes: IntArray, part: Design) -> FloatArray:
        groups, side = groups_of(part), self.solution.rank + 1
        is_chosen = np.zeros(groups.count, bool)
        is_chosen[codes] = True
        crosses = np.zeros((codes.size, side, side))
        for members in _members(groups, is_chosen, block_rows(side)):
            crosses[np.searchsorted(codes, groups.codes[members[:, 0]])] = self.moments(
                part, members
            )
        return crosses


def _streamed(
    design: Rows, reader: _Reader, groups_of: Grouping, heavy: IntArray
) -> Iterator[Batch]:
    """A cluster may span parts, so its moments are summed first, for as many at once as fit."""
    at_once = max(_MOST_KEPT_VALUES // (reader.solution.rank + 1) ** 2, 1)
    for codes in (heavy[span] for span in spans(heavy.size, at_once)):
        crosses = design.summed(functools.partial(reader.moments_by_cluster, groups_of, codes))
        for span in spans(codes.size, 1024):
            yield reader.of_moments(codes[span], crosses[span])
